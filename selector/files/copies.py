"""Files that repeat a shard or a part of one: unfinished downloads, and copies left beside their original."""

import os
import re
from collections.abc import Iterator

from selector.files.compression import without_codec
from selector.files.signatures import DATA_SUFFIX
from selector.files.sources import Pipe, Source

COMPARED_BYTES = 1 << 16
# What a file is called until it is whole, by browsers, Hadoop, gsutil, rclone, the Hub's client and others.
TEMPORARY = re.compile(
    r"""(?ix) (?P<final>.+?)
    ( (\.[0-9a-f]{8})?\.partial | _?\.gstmp
    | \.(part|filepart|(cr|op)?download|te?mp|incomplete|inprogress|unfinished|_copying_|!qb|!ut) )"""
)
RSYNC = re.compile(rf"\.(?P<final>.+{DATA_SUFFIX})\.[A-Za-z0-9]{{6}}")
AWS = re.compile(rf"(?P<final>.+{DATA_SUFFIX})\.(?!\d+$)[0-9A-Fa-f]{{8}}")  # digits alone are a date
# These tools write under the final name, and keep such a file beside it until they are done.
PROGRESS = re.compile(r"(?P<final>.+)\.(aria2|lftp-pget-status)")
# What is put into the name of a second download or a duplicate: a (1).txt, a copy.txt.
ADDED = re.compile(r"(?i) ?\(\d+\)(?=\.|$)|( -)? copy( \(?\d+\)?)?(?=\.|$)")


def final_name(path: str) -> str | None:
    """Return what an unfinished copy will be called, or None for any other file."""
    folder, name = os.path.split(path)
    found = RSYNC.fullmatch(name) or TEMPORARY.fullmatch(name) or AWS.fullmatch(name)
    return os.path.join(folder, found["final"]) if found else None


def leftovers(sources: list[Source]) -> list[Source]:
    """Return the unfinished copies of files that are there whole. A browser keeps the final name with an empty file."""
    whole = {without_codec(source.name) for source in sources if source.size != 0}
    return [source for source in sources if without_codec(final_name(source.name) or "") in whole]


def faults(sources: list[Source]) -> Iterator[str]:
    """Say which files are not whole, and which repeat another."""
    files = {source.name: source for source in sources if not isinstance(source, Pipe)}
    unpacked: dict[str, str] = {}
    for name, source in files.items():
        if final := final_name(name):
            yield f"{name} is an unfinished copy of {os.path.basename(final)}; finish the transfer, or remove it"
        elif (found := PROGRESS.fullmatch(name)) and found["final"] in files:
            yield f"{found['final']} is unfinished, as {name} shows; finish the download"
        elif (twin := unpacked.setdefault(without_codec(name), name)) != name:
            yield f"{twin} and {name} look like one shard twice, packed differently; remove one"
        for original in _originals(name) & files.keys():
            if _start_alike(files[original], source):
                yield f"{name} starts as {original} does, and looks like a copy of it; remove one"


def _originals(path: str) -> set[str]:
    """Return the files of which this may be a copy, as a.txt.1 may be of a.txt."""
    folder, name = os.path.split(path)
    shorter = os.path.splitext(name)[0], name.removesuffix("~"), ADDED.sub("", name)
    return {os.path.join(folder, each) for each in shorter} - {path, without_codec(path)}


def _start_alike(*sources: Source) -> bool:
    shorter, longer = sorted(map(_start, sources), key=len)
    return bool(shorter) and longer.startswith(shorter)


def _start(source: Source) -> bytes:
    with source.open(again=True) as stream:
        return stream.read(COMPARED_BYTES)
