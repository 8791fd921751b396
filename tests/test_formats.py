"""However a pool is stored, it scores as the clean text does and its records come out as they went in."""

import bz2
import csv
import functools
import gzip
import http.server
import io
import json
import lzma
import os
import subprocess
import threading
import unicodedata
from pathlib import Path

import fsspec
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import POOL, SELECTOR, TARGET, read_lines, snapshot, write_lines

from selector import Corpus, DataError, Selector
from selector.files.compression import zstd

TEXTS = [*POOL[:60], 'salt, "pepper"; and more', '"Stir," she said', *POOL[60:120]]
OBJECTS = [{"id": n, "text": text} for n, text in enumerate(TEXTS)]
PACKERS = {"gz": gzip, "xz": lzma, "bz2": bz2, "zst": zstd}


def joined(lines, end="\n"):
    return "".join(line + end for line in lines).encode()


def jsonl(objects=OBJECTS, end="\n"):
    return joined(map(json.dumps, objects), end)


def table(header=("id", "text"), **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows([header, *enumerate(TEXTS)])
    return buffer.getvalue().encode()


def parquet(data=None, **options):
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(OBJECTS) if data is None else data, buffer, row_group_size=50, **options)
    return buffer.getvalue()


@functools.cache
def clean():
    return Selector("ce-diff").fit(TARGET, TEXTS).score(TEXTS).tolist()


def scores(pool, **reading):
    return Selector("ce-diff").fit(TARGET, pool, **reading).score(pool).tolist()


RAW_TSV = [f"{n}\t{text}" for n, text in enumerate(TEXTS)]
MESSAGES = [
    [{"role": "user", "content": text[: text.index(" ")]}, {"from": "gpt", "value": text[text.index(" ") :]}]
    for text in TEXTS
]
SAVED = {
    "crlf.txt": joined(TEXTS, "\r\n"),
    "cr.txt": joined(TEXTS, "\r"),
    "unended.txt": joined(TEXTS)[:-1],
    "nfd.txt": unicodedata.normalize("NFD", "\n".join(TEXTS)).encode(),
    **{f"{name}.txt": "\n".join(TEXTS).encode(name) for name in ("utf-8-sig", "utf-16", "utf-32", "utf-16-be")},
    "gb.txt": ("\n".join(TEXTS).encode("gb18030"), {"encoding": "gb18030"}),
    "gb.csv": (table().decode().encode("gb18030"), {"encoding": "gb18030"}),
    "a.jsonl": jsonl(),
    "gaps.jsonl": b"\xef\xbb\xbf\r\n" + jsonl(end="\r\n \r\n"),
    "unnamed-jsonl": jsonl(),
    "lines.json": jsonl(),
    "array.json": json.dumps(OBJECTS, indent=2).encode(),
    "strings.json": json.dumps(TEXTS).encode(),
    "unnamed-array": json.dumps(OBJECTS).encode(),
    "nested.jsonl": (jsonl({"text": "no", "a": {"b": text}} for text in TEXTS), {"field": "a.b"}),
    "two.jsonl": (jsonl(dict(zip("qa", text.split(" ", 1))) for text in TEXTS), {"field": ["q", "a"]}),
    "chat.jsonl": (jsonl({"messages": each} for each in MESSAGES), {"field": "messages"}),
    "a.csv": table(),
    "unnamed-csv": table(),
    "semicolons.csv": table((" ID", " Text "), delimiter=";"),
    "column.csv": joined(["text", *TEXTS]),
    "array.jsonl": json.dumps(OBJECTS).encode(),
    "mac.csv": table(lineterminator="\r"),
    "titled.csv": b"sep=,\r\nMy export,\r\n\r\n" + table().replace(b"\r\n", b"\r\n,\r\n"),
    "numbered.csv": (table(), {"field": 2}),
    "raw.tsv": joined(["id\ttext", *RAW_TSV]),
    "headless.tsv": (joined(RAW_TSV), {"field": 2}),
    "excel.txt": table(delimiter="\t").decode().encode("utf-16"),
    "a.parquet": parquet(),
    "unnamed-parquet": gzip.compress(parquet()),
    "large.parquet": parquet(pa.table({"Text": pa.array(TEXTS, pa.large_string())})),
    "nested.parquet": (parquet(pa.table({"a": [{"b": text} for text in TEXTS]})), {"field": "a.b"}),
    "chat.parquet": (parquet(pa.table({"m": MESSAGES})), {"field": "m"}),
    **{
        f"members.{end}": codec.compress(jsonl()[:999]) + codec.compress(jsonl()[999:])
        for end, codec in PACKERS.items()
    },
    "window.zst": zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31}),
}
SAVED["window.zst"] = SAVED["window.zst"].compress(jsonl()) + SAVED["window.zst"].flush()


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.slow
def test_scores_as_the_clean_text_and_the_subset_reads_back(folder, tiny_blocks, name):
    data, reading = SAVED[name] if isinstance(SAVED[name], tuple) else (SAVED[name], {})
    Path(name).write_bytes(data)
    assert scores(name, **reading) == clean()
    selector = Selector("ce-diff", **reading).fit(TARGET, name)
    for budget in ({"k": 200}, {"fraction": 0.5}):
        selection = selector.select(name, **budget)
        selection.write(f"out-{name}")
        assert selector.score(f"out-{name}").tolist() == sorted(clean(), reverse=True)[: len(selection)]
    assert (Selector(**reading).fit(name, POOL).score(POOL) == Selector().fit(TEXTS, POOL).score(POOL)).all()


def test_table_shards_come_out_under_one_header(cli):
    rows = [f'{n},"{text}\nand, ""more"""\r\n'.encode() for n, text in enumerate(POOL)]
    for name, part in (("a.csv", rows[:100]), ("b.csv", rows[100:])):
        Path(name).write_bytes(b"id,text\r\n" + b"".join(part))
    command = "select --target target.txt --pool a.csv b.csv -k 500 --order pool"
    assert cli(command).out == b"id,text\r\n" + b"".join(rows)
    write_lines("b.csv", ["text,id", "salt,1"])
    assert "a.csv and b.csv differ in their columns" in cli(command, status=1).err


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("a.jsonl", functools.partial(pandas.read_json, lines=True)),
        ("array.json", pandas.read_json),
        ("a.csv", pandas.read_csv),
        ("a.parquet", pandas.read_parquet),
    ],
)
def test_annotating_keeps_every_field_and_never_overwrites(cli, name, load):
    Path(name).write_bytes(SAVED[name])
    cli(f"select --target target.txt --pool {name} -k 200 --annotate -o out-{name} --weights w.txt --scores s.txt")
    frame = load(f"out-{name}")
    assert frame.sort_values("id")[["id", "text"]].to_dict("records") == OBJECTS
    for column in ("weight", "score"):
        assert frame[column].tolist() == pytest.approx([float(line) for line in read_lines(f"{column[0]}.txt")])
    assert "would overwrite" in cli(f"select --target target.txt --pool out-{name} -k 5 --annotate", status=1).err


def test_pairs_may_be_two_columns(folder):
    for name, lines in (("t.tsv", TARGET), ("p.tsv", POOL)):
        write_lines(name, ["de\ten", *(f"{line}\t{line[::-1]}" for line in lines)])
    other = {"target_pair": [line[::-1] for line in TARGET], "pool_pair": [line[::-1] for line in POOL]}
    expected = Selector().fit(TARGET, POOL, **other).score(POOL)
    assert (Selector(field="de", pair_field="en").fit("t.tsv", "p.tsv").score("p.tsv") == expected).all()


GOOD = jsonl(OBJECTS[:2])
REFUSED = {
    "broken.jsonl": (GOOD + b'\n{"text": "cut\n', "line 4: broken JSON"),
    "tail.jsonl": (GOOD + b'{"text": "a"} {"text": "b"}\n', "line 3: broken JSON"),
    "keys.jsonl": (b'{"title": "a", "body": "b"}\n', "no field 'text' (it has: title, body)"),
    "deep.jsonl": (b'{"text": "a", "b": ' + b"[" * 100_000, "nested more than 200"),
    "deep.json": (b"[" * 100_000, "nested more than 200"),
    "cut.json": (b'[\n{"text": "a"},\n{"text"', "line 3: broken JSON"),
    "ragged.csv": (b'id,text\n1,"a\nb"\n2,b,c\n', "line 4: the row has 3 cells"),
    "open.csv": (b'id,text\n1,a\n2,"b\n3,c\n', "line 3: a quoted cell is never closed"),
    "runaway.csv": (b'id,text\n1,"a\n2,"b"\n', "line 2: a cell opens a quote"),
    "columns.csv": (b"id,body\n1,a\n2,text\n3,b\n", "no field 'text' (it has: id, body)"),
    "header.csv": (b"id,text\n", "the pool is empty"),
    "columns.parquet": (parquet(pa.table({"body": ["a"]})), "(it has: body)"),
    "cut.parquet": (parquet()[:-50], "truncated"),
    "sheet.xlsx": (b"PK\x03\x04....", "export it as CSV"),
    "noise.bin": (bytes(range(256)) * 4, "is a binary file"),
    "half.txt": ("salt\nand".encode("utf-16")[:-1], "line 2: broken utf-16"),
    "nothing.gz": (b"", "truncated"),
    **{f"cut.{end}": (codec.compress(jsonl())[:-3], "truncated") for end, codec in PACKERS.items()},
    **{
        f"second.{end}": (codec.compress(GOOD) + b"?" + codec.compress(GOOD)[1:], "corrupt")
        for end, codec in PACKERS.items()
    },
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_is_named_with_its_cause(cli, name):
    Path(name).write_bytes(REFUSED[name][0])
    before = snapshot()
    said = cli(f"select --target target.txt --pool {name} -k 5 -o out", status=1).err
    assert name in said and REFUSED[name][1] in said and said.count("\n") == 1
    assert snapshot() == before


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("a.jsonl", ['{"text": "salt"}', '{"text', '{"id": 1}', '{"text": null}', '{"text": "pan"}']),
        ("a.csv", ["id,text", "1,salt", '2,"open', "3,a,b", "4,", '5,"pan"']),
    ],
)
def test_skipped_records_keep_their_place_and_are_counted(cli, name, lines):
    run = cli("score --target target.txt --on-error skip --pool", write_lines(name, lines))
    assert [line == "-inf" for line in run.lines] == [False, True, True, True, False]
    assert "skipped 2 bad records" in run.err and "1 without tokens" in run.err


def test_windows_1252_scores_as_utf8_with_one_warning(folder, tiny_blocks, caplog):
    texts = [text for text in POOL if max(text) < "\u3000"]
    assert scores(write_lines("old.txt", texts, encoding="cp1252")) == scores(texts)
    assert caplog.text.count("Windows-1252") == 1


def test_likely_mistakes_get_a_warning(cli):
    Path("json.txt").write_bytes(jsonl())
    assert "looks like JSON" in cli("score --target target.txt --pool json.txt", status=1).err
    assert "JSON" not in cli("score --target target.txt --pool json.txt --format text").err
    assert len(cli("score --target target.txt --pool", write_lines("a.txt", ['{"a": 1}', *POOL])).lines) == 501
    prose = write_lines("prose.txt", [line.replace(" ,", ",").capitalize() + "." for line in POOL])
    said = cli("score --target target.txt --pool", prose).err
    assert "target is lower-cased" in said and "target is tokenised" in said
    assert (
        "warning"
        not in cli(
            "score --target",
            write_lines("few.txt", [line.replace(" ,", ",").capitalize() + "." for line in TARGET]),
            "--pool",
            prose,
        ).err
    )


@pytest.mark.parametrize("name", ["a.csv", "members.zst", "a.parquet", "utf-16.txt"])
def test_a_fifo_is_read_once(folder, name):
    os.mkfifo("fifo")
    threading.Thread(target=Path("fifo").write_bytes, args=[SAVED[name]], daemon=True).start()
    assert scores("fifo") == clean()


def test_a_pipe_is_detected_and_the_locale_changes_nothing(cli):
    Path("a.csv").write_bytes(table())
    cli("fit --target target.txt --pool a.csv -o model")
    command, ascii_only = "select --model model -k 9", {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    piped = subprocess.check_output(
        [*SELECTOR, *command.split()], input=gzip.compress(table()), env=os.environ | ascii_only
    )
    assert piped == cli(f"{command} --pool a.csv").out


def test_urls(folder, monkeypatch):
    monkeypatch.setattr("selector.files.remote.FIRST_WAIT", 0)

    class Handler(http.server.SimpleHTTPRequestHandler):
        def copyfile(self, source, out):
            out.write(source.read(99 if "cut" in self.path else -1))

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        for name in ("members.gz", "a.parquet", "crlf.txt"):
            Path(name).write_bytes(SAVED[name])
            assert scores(f"{url}/{name}") == clean()
        for path in ("missing.txt?key=secret", "crlf.txt?cut"):
            with pytest.raises(DataError, match="cannot read http") as caught:
                scores(f"{url}/{path}")
            assert "secret" not in str(caught.value)
        with Selector("random", work_dir="work").fit("target.txt", f"{url}/crlf.txt"):
            os.utime("crlf.txt", (1, 1))
        with pytest.raises(DataError, match="crlf.txt .* has changed"):
            Selector("random", work_dir="work").fit("target.txt", f"{url}/crlf.txt")
        server.shutdown()
    parts = {"/shards/b": jsonl(OBJECTS[50:]), "/shards/a": jsonl(OBJECTS[:50]), "/shards/_SUCCESS": b"done"}
    fsspec.filesystem("memory").pipe(parts)
    assert scores("memory://shards") == scores(Corpus(["memory://shards/[ab]"])) == clean()


def test_pandas_and_datasets():
    import datasets

    frame, dataset = pandas.DataFrame(OBJECTS, index=range(7, 7 + len(TEXTS))), datasets.Dataset.from_list(OBJECTS)
    assert scores(frame["text"]) == scores(frame) == scores(dataset["text"]) == scores(dataset) == clean()
    assert scores(pandas.Series(["salt", None], dtype="string"))[1] == float("-inf")
