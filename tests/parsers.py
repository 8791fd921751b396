"""Each parser beside a plain reference. A check makes one random input from its generator, and compares the two.

test_parsers.py runs a few hundred seeds of each. To fuzz for longer: python tests/parsers.py CHECK SECONDS
"""

import csv
import gzip
import io
import itertools
import json
import logging
import random
import re
import sys
import time
import unicodedata
from unittest import mock

import conftest  # noqa: F401 - switches bounds checking on

from selector import DataError
from selector.formats.delimited import Delimited, Header
from selector.formats.detect import read_chunks
from selector.formats.fields import BadField, field_of, text_of
from selector.formats.json_documents import JsonArray
from selector.formats.json_lines import JsonLines
from selector.formats.lines import Lines
from selector.formats.reading import Reading
from selector.formats.strings import encode
from selector.formats.unicode import decode
from selector.text.text import Text

LETTERS = [*'ab ,;"\\/\t\r\n\0{}[]:é€😀', "e\u0301", "\ud83d", "\ude00", "x" * 70, '""']
NOISE = [bytes([b]) for b in b'"\\,;:{}[]\n\r\t 0-.eu\0\x80\xc3\xe2\xf0\xff'] + [b"\\ud83d", b"\\u12", b"null", b"1e+"]


def words(rng):
    return "".join(rng.choices(LETTERS, k=rng.choice([0, 1, 3, 9])))


def damaged(rng, data):
    for _ in range(rng.choice([0, 0, 1, 1, 2, 5])):
        at = rng.randint(0, len(data))
        data = data[:at] + rng.choice([b"", *NOISE]) + data[at + rng.choice([0, 0, 1, 3]) :]
    return data


def read(rng, chunks, field="text"):
    """(line, bytes, text or None if bad) of each record, with the input cut into batches anywhere."""
    found = []
    with mock.patch("selector.formats.lines.CHUNK_BYTES", rng.choice([1, 7, 64, 100, 5000])):
        for chunk in chunks:
            text = chunk.text([field])
            assert (Text(text).words.counts >= 0).all()
            for row, (line, record, value) in enumerate(zip(chunk.lines, chunk.records, text, strict=True)):
                found.append((line, record, None if row in chunk.skipped else value[:-1].decode()))
    return found


def plain_lines(data):
    return [line.removesuffix(b"\n") + b"\n" for line in re.findall(rb"[^\n]*\n|[^\n]+", data)]


def nfc(text):
    return unicodedata.normalize("NFC", encode(text).decode())


def check_lines(rng):
    data = rng.randbytes(rng.randint(0, 200)) if rng.random() < 0.3 else damaged(rng, encode(words(rng) + words(rng)))
    expected = [(n, line, nfc(decode(line[:-1]))) for n, line in enumerate(plain_lines(data), 1)]
    assert read(rng, Lines("f", Reading()).chunks(io.BytesIO(data))) == expected, data


def json_value(rng, depth):
    kind = rng.random() if depth else 1
    if kind < 0.45 or depth > 3:
        return json.dumps(words(rng), ensure_ascii=rng.random() < 0.5)
    if kind < 0.6:
        return rng.choice(["null", "true", "-0.5e+3", "12", "0", "NaN", "-Infinity", "false"])
    values, space = [json_value(rng, depth + 1) for _ in range(rng.randint(0, 3))], rng.choice(["", " ", "\t \r"])
    if kind < 0.7:
        return "[" + f",{space}".join(values) + "]"
    keys = rng.choices(["text", "text", "a", "t\\u0065xt", "Text", "a.text", "", "tex"], k=len(values))
    return "{" + ",".join(f'{space}"{key}"{space}:{space}{value}' for key, value in zip(keys, values)) + space + "}"


def loads(text):
    return json.loads(text, parse_int=str, parse_float=str, parse_constant=lambda _: None)


def check_json(rng):
    path, values = rng.choice(["text", "a.text", "a.a.text"]), [json_value(rng, 0) for _ in range(rng.randint(1, 4))]

    def reference(line):
        try:
            value = loads(decode(line))
            return nfc(text_of(value if line.lstrip().startswith(b'"') else field_of(value, path)))
        except (ValueError, BadField):
            return None

    data = damaged(rng, encode("\n".join(values)))
    expected = [(n, line, reference(line)) for n, line in enumerate(plain_lines(data), 1) if line.strip(b" \t\r\n")]
    assert read(rng, JsonLines("f", Reading(on_error="skip")).chunks(io.BytesIO(data)), path) == expected, data

    data = b"[" + damaged(rng, encode(",\n".join(values) + "]"))
    try:
        items = loads(decode(data))
    except ValueError:
        items = None
    try:
        got = read(rng, JsonArray("f", Reading(on_error="skip")).chunks(io.BytesIO(data)), path)
    except DataError:
        assert items is None, data
    else:
        assert [loads(decode(record)) for _, record, _ in got] == items, data


def check_tables(rng):
    separator, width, buffer = rng.choice(",;\t"), rng.randint(1, 3), io.StringIO()
    rows = [[words(rng) for _ in range(width)] for _ in range(rng.randint(0, 5))]
    csv.writer(buffer, delimiter=separator, quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])).writerows(rows)
    clean, column, quoted = encode(buffer.getvalue()), rng.randrange(width), rng.random() < 0.8
    data = damaged(rng, clean)
    blank = f"{separator} \t\r\n{chr(34) * quoted}"
    header = Header(b"", tuple("abc"[:width]), ord(separator), 10, quoted, 0, 1)
    try:
        got = read(rng, Delimited("f", Reading(on_error="skip"), header).chunks(io.BytesIO(data)), "abc"[column])
    except DataError as error:
        assert quoted and data != clean and "never closed" in str(error), data
        return
    if quoted and data == clean:
        assert [text for _, _, text in got] == [nfc(row[column]) for row in rows if "".join(row).strip(blank)], data
    lines = dict(enumerate(plain_lines(data), 1))
    for line, record, text in got:
        assert record == b"".join(lines.pop(line + n) for n in range(record.count(b"\n"))), data
        if not quoted and text is not None:
            assert text == nfc(
                decode(record[:-1].removesuffix(b"\r").split(separator.encode(), -(width > 1))[column])
            ), data
    assert not b"".join(lines.values()).strip(blank.encode()), data  # nothing is lost


def check_detection(rng):
    """Whatever a file holds and is called, it is refused with a message, or read alike however it is cut or packed."""
    header = rng.choice(
        ["", "id,text\n", "title\n\nText;n\r\n", '"text"\tb\n', "text\r", '{"text": "a"}\n', '[{"text":']
    )
    body = header + "".join(
        rng.choice([words(rng), "1,a\n", "a\tb\n", '"b"}]', "a;1\r\n"]) for _ in range(rng.randint(0, 5))
    )
    data = damaged(rng, body.encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "utf-32"]), "replace"))
    name, field = "f" + rng.choice(["", ".txt", ".csv", ".tsv", ".json", ".jsonl"]), rng.choice(["text", "text", "2"])
    options = {"field": field, "on_error": "skip", "encoding": rng.choice([None, None, None, "cp1251", "shift_jis"])}

    def outcome(stored):
        try:
            return read(rng, read_chunks(name, io.BytesIO(stored), Reading(**options)), field)
        except DataError:
            return None

    assert outcome(data) == outcome(gzip.compress(data, 1)), (name, options, data)


CHECKS = {name.removeprefix("check_"): check for name, check in globals().items() if name.startswith("check_")}

if __name__ == "__main__":
    logging.disable()
    for seed in itertools.count(1000):
        if time.process_time() > float(sys.argv[2]):
            sys.exit(print(f"{seed - 1000:,} inputs, no fault"))
        try:
            CHECKS[sys.argv[1]](random.Random(seed))
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
