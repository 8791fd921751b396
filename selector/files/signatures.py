"""What a file is, by its name and by its first bytes.

An output is in the format that its name says. A name that says none, such as best.de, suits any.
"""

import functools
import os
import re
from typing import IO, Literal, NamedTuple

from selector.errors import UsageError
from selector.files.compression import CODECS, without_codec


class Kind(NamedTuple):
    """A format of records, and how its files are known."""

    suffixes: tuple[str, ...] = ()
    start: bytes = b""  # a pattern that tells it whatever the name
    # Its `Format`, which is imported when it is first met. Those without one are told apart by their text.
    reader: str = ""
    # What that is given: UTF-8 or `--encoding` in lines; the bytes as they are; or the file, for `Columnar.read`.
    takes: Literal["text", "bytes", "file"] = "text"


XML = rb"(?is)\s*(<\?xml[^>]*>\s*)?(?>(<!--.*?-->\s*))*+"
WIKI_START = rb"\s*<doc[ \t]+[\w:.-]+ ?=(?![^\r\n]*</doc>)[^\r\n]*(?<!/)>[ \t]*[\r\n]"
CONLLU_START = rb"\s*(#[^\r\n]*[\r\n]+)*+1(-\d+)?(\t[^\t\r\n]+){9}(\r\n?+|\n)(#|[\d.-]+\t|[\r\n])"
ARROW_START = rb"(?s)ARROW1\0\0|\xff\xff\xff\xff..\0\0"
# Every format, by its name for `--format`.
KINDS = {
    "text": Kind((".txt",)),
    "jsonl": Kind((".jsonl", ".ndjson")),
    "json": Kind((".json",)),
    "csv": Kind((".csv",)),
    "tsv": Kind((".tsv", ".tab")),
    "parquet": Kind((".parquet", ".pq"), rb"PAR1[\x00-\x1f](?<![\t\n\r])", "selector.formats.parquet:Parquet", "file"),
    "arrow": Kind((".arrow", ".feather"), ARROW_START, "selector.formats.arrow:Arrow", "file"),
    "wet": Kind((".wet", ".warc"), rb"\s*WARC/\d\.\d+\r?\n", "selector.formats.wet:Wet", "bytes"),
    "tmx": Kind((".tmx",), XML + rb"<(!DOCTYPE\s+)?tmx[\s>]", "selector.formats.tmx:Tmx", "bytes"),
    "paragraphs": Kind(reader="selector.formats.blocks:Paragraphs"),
    "conllu": Kind((".conllu",), CONLLU_START, "selector.formats.blocks:Conllu"),
    "wiki": Kind((), WIKI_START, "selector.formats.blocks:WikiDocuments"),
}
SUFFIXES = {suffix: name for name, kind in KINDS.items() for suffix in kind.suffixes}
PACKED = [suffix for codec in CODECS for suffix in codec.suffixes]
DATA_SUFFIX = f"(?:{'|'.join(map(re.escape, [*SUFFIXES, *PACKED]))})"

PATH = rb"[\w./:=%%+@~\\-]+%b" % DATA_SUFFIX.encode()
EXPORT = "export its records as Parquet or JSON Lines"

# The formats that no corpus is written in.
OTHER_SUFFIXES = (
    "npy npz html htm xml yaml yml pdf png svg jpg jpeg xls xlsx ods docx orc avro pkl pickle joblib pt pth "
    "safetensors onnx h5 hdf5 mat sqlite duckdb tfrecord msgpack zip tar tgz 7z rar lz4 lzma br snappy"
).split()


class Signature(NamedTuple):
    """A start that tells a file's format, whatever its name, or else why it cannot be read."""

    start: bytes
    kind: str | None = None
    refusal: str | None = None
    may_be_text: bool = True  # if --format says so
    suffixes: tuple[str, ...] = ()  # for a format whose start does not always tell


SIGNATURES = [
    *(Signature(kind.start, name) for name, kind in KINDS.items() if kind.start),
    Signature(
        rb"version https://git-lfs\.github\.com/spec/",
        refusal="a Git LFS pointer, and not the file that it stands for; run `git lfs pull`",
        may_be_text=False,
    ),
    Signature(
        XML + rb"(<(!DOCTYPE\s+html|html|head|body)[\s>]|(<(title|h1|center)>\s*)+(error\s*)?[45]\d\d\b)",
        refusal="an HTML page, such as a server sends in place of a download; "
        "get the file again, or to score its lines pass --format text",
    ),
    Signature(
        XML + rb"<(\w+:)?Error(Response)?(\s[^>]*)?>\s*<",
        refusal="an XML error page, which a server sent in place of the download; get the file again",
        may_be_text=False,
    ),
    Signature(rb"\s*<\?xml\s", refusal="an XML document; extract its text first"),
    Signature(
        rb"PK\x03\x04|\xd0\xcf\x11\xe0",
        refusal="a binary file, a zip archive or an Office file; unpack it, or export it as CSV or text",
    ),
    Signature(rb"(?s).{257}ustar(\0|  \0)", refusal="a binary file, a tar archive; unpack it and give the folder"),
    Signature(rb"%PDF-\d", refusal="a binary file, a PDF; extract its text first"),
    Signature(rb"(?s)ORC.{0,8}[\0-\x08]", refusal=f"a binary file, in ORC; {EXPORT}", suffixes=(".orc",)),
    Signature(rb"Obj\x01", refusal=f"a binary file, in Avro; {EXPORT}"),
    Signature(
        rb"\x80[\x02-\x05]|[]}]q[\0\x01]|\(+[ld]p[01]\r?\n|ccopy_reg\r?\n",
        refusal=f"a Python pickle, which is not loaded since it can run code; {EXPORT}",
        suffixes=(".pkl", ".pickle"),
    ),
    Signature(rb"(?s)SQLite format 3\0|.{8}DUCK.\0", refusal=f"a binary file, a SQLite or DuckDB database; {EXPORT}"),
    Signature(
        rb"\x93NUMPY|\x89HDF|SEQ\x06|(RDX\d\n)?X\n\0\0\0|<stata_dta>|\$FL[23]@",
        refusal=f"a binary file, of arrays or serialised records; {EXPORT}",
        suffixes=(".tfrecord", ".tfrecords", ".msgpack", ".bson", ".cbor", ".mds", ".lance", ".dta", ".sas7bdat"),
    ),
    Signature(
        rb"\x04\x22\x4d\x18|\xff\x06\0\0sNaPpY|7z\xbc\xaf|Rar!\x1a|\x89LZO|LZIP\x01|\x1f\x9d",
        refusal="a binary file, packed otherwise than with gzip, zstd, xz or bzip2; unpack it",
        suffixes=(".snappy", ".lz4", ".deflate"),
    ),
    Signature(
        rb"\s*((%b\r?\n){10}|(%b(\s+|\Z))++\Z)" % (PATH, PATH),
        refusal="a list of files' paths, and not their text; give those files, "
        "or to score the paths themselves pass --format text",
        suffixes=(".paths",),
    ),
]


@functools.lru_cache
def kind_named(name: str) -> str | None:
    return SUFFIXES.get(suffix_of(name))


def signature_of(head: bytes) -> Signature | None:
    return next((each for each in SIGNATURES if re.match(each.start, head)), None)


def signature_named(name: str) -> Signature | None:
    suffix = suffix_of(name)
    return next((each for each in SIGNATURES if suffix in each.suffixes), None)


def suffix_of(name: str) -> str:
    """In lower case, and before any compression's."""
    return os.path.splitext(without_codec(name))[1].lower()


def name_of(file: IO[bytes]) -> str:
    return str(getattr(file, "name", ""))


def format_named(name: str) -> str | None:
    """Return the kind of corpus, or else the well-known suffix, that comes before any compression's."""
    suffix = suffix_of(name)[1:]
    return kind_named(name) or (suffix if suffix in OTHER_SUFFIXES else None)


def names_a_language(name: str) -> bool:
    """For records, .pt is Portuguese and not PyTorch's. .br is Breton or Brazil's, but Brotli after a format."""
    named = format_named(name)
    return named == "pt" or (named == "br" and not kind_named(name[: name.lower().rindex(".br")]))


def check_name(name: str, what: str, *formats: str) -> None:
    """Refuse a name that says any other format."""
    named = format_named(name)
    if named not in (None, *formats):
        *others, last = (KINDS[each].suffixes[0] if each in SUFFIXES.values() else f".{each}" for each in formats)
        suffixes = f"{', '.join(others)} or {last}" if others else last
        raise UsageError(f"{name} is named as {named}, which {what} cannot be; end its name in {suffixes}")
