"""The files that the cases of compare.py read, all made from the two texts in examples/."""

import csv
import gzip
import io
import json
import os
import random
import re
import shutil
from pathlib import Path
from typing import Any

from cases import Case

MODIFIED = 1_000_000_000  # work directories record the modification times of their inputs
POOL_RECORDS = 600
LARGE_RECORDS = 70_000  # enough to be read in several chunks
Record = dict[str, Any]


def varied(lines: list[str], count: int, seed: int) -> list[str]:
    """Return lines with some words dropped and a few borrowed from another line."""
    rng = random.Random(seed)
    made = []
    for _ in range(count):
        kept = [word for word in rng.choice(lines).split() if rng.random() < 0.85]
        borrowed = rng.choice(lines).split()[: rng.randrange(5)]
        made.append(" ".join(kept + borrowed))
    return made


def untidy(lines: list[str]) -> list[str]:
    """Return the lines shuffled among repeats, near repeats, empty lines, a long one and other scripts."""
    repeats = lines[:40] + lines[:10]
    near_repeats = [line.upper().replace(" ", "  ") for line in lines[30:60]]
    odd = ["", " ", "salt", " ".join(lines[:12]), 'Crème brûlée, "味" <b>&</b> 😋']
    mixed = lines + repeats + near_repeats + odd
    random.Random(0).shuffle(mixed)
    return mixed


def translated(lines: list[str]) -> list[str]:
    return [line[::-1] for line in lines]


def labelled(lines: list[str]) -> list[Record]:
    """Give each line a label that its words predict, a kind of uneven shares that they do not, and a translation."""
    rng = random.Random(0)
    return [
        {
            "id": number,
            "text": line,
            "label": "joined" if " and " in line else "single",
            "kind": rng.choices(["web", "book", "chat"], [12, 5, 1])[0],
            "other": other,
        }
        for number, (line, other) in enumerate(zip(lines, translated(lines)))
    ]


def as_text(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def as_jsonl(records: list[Record]) -> bytes:
    return as_text([json.dumps(record, ensure_ascii=False) for record in records])


def as_csv(records: list[Record], delimiter: str = ",") -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(records[0]), delimiter=delimiter, lineterminator="\n")
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue().encode()


def as_parquet(records: list[Record]) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records), file, row_group_size=200)
    return file.getvalue()


def contents(examples: Path) -> dict[str, bytes]:
    recipes = (examples / "target.txt").read_text(encoding="utf-8").splitlines()
    mixed = (examples / "pool.txt").read_text(encoding="utf-8").splitlines()
    target = recipes + varied(recipes, 60, seed=1)
    pool = untidy(varied(mixed + recipes, POOL_RECORDS, seed=2))
    general = varied(mixed, 300, seed=3)
    records = labelled(pool)
    rng = random.Random(4)
    return {
        "target.txt": as_text(target),
        "target.pair": as_text(translated(target)),
        "target.jsonl": as_jsonl(labelled(target)),
        "second.txt": as_text(varied([line for line in mixed if line[:1].islower()], 50, seed=5)),
        "heldout.txt": as_text(varied(recipes, 40, seed=6)),
        "heldout.jsonl": as_jsonl(labelled(varied(recipes, 40, seed=6))),
        "few.jsonl": as_jsonl(labelled(varied(recipes, 30, seed=7))),
        "general.txt": as_text(general),
        "general.pair": as_text(translated(general)),
        "test.txt": as_text(pool[:120]),
        "owned.txt": as_text(recipes[:15]),
        "tiny-target.txt": as_text(recipes[:10]),
        "tiny-pool.txt": as_text(mixed[:20]),
        "empty.txt": b"",
        "pool.txt": as_text(pool),
        "pool.pair": as_text(translated(pool)),
        "pool.txt.gz": gzip.compress(as_text(pool), mtime=0),
        "pool.utf16": as_text(pool).decode().encode("utf-16"),
        "pool.jsonl": as_jsonl(records),
        "pool.json": json.dumps(records).encode(),
        "pool.csv": as_csv(records),
        "pool.tsv": as_csv(records, "\t"),
        "pool.parquet": as_parquet(records),
        "bad.jsonl": as_jsonl(records[:200]) + b'{"text": \n{"id": 1}\n\xff\xfe\n' + as_jsonl(records[200:]),
        "shards/a.jsonl": as_jsonl(records[:300]),
        "shards/b.jsonl.gz": gzip.compress(as_jsonl(records[300:302]), mtime=0),
        "shards/deeper/c.jsonl": as_jsonl(records[302:]),
        "large.jsonl": as_jsonl(labelled(varied(mixed + recipes, LARGE_RECORDS, seed=8))),
        "given.scores": as_text([f"{rng.gauss(0, 1):.1f}" for _ in pool]),  # rounded, so that many are tied
    }


def write_inputs(examples: Path, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    for name, content in contents(examples).items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        os.utime(path, (MODIFIED, MODIFIED))


def inputs_of(case: Case, folder: Path) -> list[str]:
    """Return the names of the files and folders in `folder` that a case mentions."""
    words = re.findall(r"[\w.-]+", " ".join(case))
    return sorted(set(words) & set(os.listdir(folder)))
