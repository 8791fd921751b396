"""An output is in the format that its name says. A name that says none, such as best.de, suits any."""

from typing import IO

from selector.errors import UsageError
from selector.files.signatures import SUFFIXES, kind_named, suffix_of

# The formats that no corpus is written in.
OTHER_SUFFIXES = (
    "npy npz html htm xml yaml yml pdf png svg jpg jpeg xls xlsx ods docx orc avro pkl pickle joblib pt pth "
    "safetensors onnx h5 hdf5 mat sqlite duckdb tfrecord msgpack zip tar tgz 7z rar lz4 lzma br snappy"
).split()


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
        *others, last = (next((s for s, kind in SUFFIXES.items() if kind == each), f".{each}") for each in formats)
        suffixes = f"{', '.join(others)} or {last}" if others else last
        raise UsageError(f"{name} is named as {named}, which {what} cannot be; end its name in {suffixes}")
