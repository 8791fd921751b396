"""Which of the files in a folder or glob hold its records.

Side files do not, nor do unfinished downloads, copies left beside their original, or what selector itself wrote there.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from selector.errors import DataError
from selector.files.compression import without_codec
from selector.files.signatures import DATA_SUFFIX
from selector.files.sources import File, Pipe, Source

Warn = Callable[[str], None]

MAX_LISTING_BYTES = 16 << 20
# Files with these names are rarely data, but may be. The user is told that they were passed over.
PROSE = re.compile(r"(?i).*\.(md|markdown|rst)")
DOUBTFUL = re.compile(
    r"""(?ix) .*\.(py|pyc|ipynb|sh|ya?ml|toml|cfg|ini|lock|cff|bib|log|pdf)
    | .*\.\w+\.(bak|old) | .*~ | ~\$.* | \#.*\#
    | (readme|licen[cs]e|copying|notice|citation|changelog|authors|requirements|makefile|dockerfile)(\.txt)?
    | (config|metadata|manifest|croissant|stats|statistics|schema|datapackage|dataset[-_]metadata)\.json
    | (.*[-_.])?(checksums?|(md5|sha\d+)(sums?)?)\.(txt|json|csv|tsv)
    | dummy_data\.zip"""
)
CACHE = re.compile(r"cache-[0-9a-f]{16}.*\.arrow")  # what `datasets` leaves of a `map` or a `filter`
TRAIN = re.compile(r"(?i)(?<![a-z])train(ing)?(?![a-z])")
HELD_OUT = re.compile(r"(?i)(?<![a-z])(test(ing)?|eval(uation)?|valid(ation)?|val|dev)(?![a-z])")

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

SHARDS = "_manifest.json"  # of a subset. Readers of the folder pass over names that start so
CARD = ".huggingface.yaml"  # `load_dataset` does not, but takes from this file which ones are data
MIXTURE = "_mix.json"
LISTING = ".selector-files.json"  # of any other output. It is hidden, so that `epochs/*` gives only the epochs
UNFINISHED = ".selector-unfinished.json"  # lists the old files and the new, while those replace these
MANIFESTS = (SHARDS, MIXTURE, LISTING, UNFINISHED)

WORK_LOCK = "selector.lock"  # stays in a work directory or an index, all of which is selector's
OUTPUT_LOCK = ".selector.lock"
OWN_MARKS = (*MANIFESTS, WORK_LOCK, OUTPUT_LOCK)
PARTIAL = ".selector-{}.partial"


def data_files(folder: str, sources: list[Source], warn: Warn, may_be_empty: bool = False) -> list[Source]:
    """Return the files of a folder that hold records, out of those that `is_data` has let through."""
    sources = _as_listed(sources, warn)
    data = [source for source in sources if not (_matches(PROSE, source) or _matches(DOUBTFUL, source))]
    has_loading_script = any(source.name.endswith(".py") for source in sources)
    if not data and not has_loading_script:
        data = [source for source in sources if _matches(PROSE, source)]
    others = without(sources, data)
    if not data and not may_be_empty:
        remedy = f"; to read files such as {others[0].name}, give them by name or glob" if others else ""
        raise DataError(f"the folder {folder} holds no files to read{remedy}")
    if others:
        warn(passed_over([source.name for source in others]))
    return data


def passed_over(names: Sequence[str], reason: str = "not data") -> str:
    shown = ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")
    return f"passed over as {reason}: {shown}; to read such a file, give it by name"


def warn_of_splits(path: str, sources: list[Source], warn: Warn) -> None:
    """Warn if a folder or glob has files for training and files to hold out. What all their paths share is ignored."""
    shared = len(_common_folder(sources))
    held_out = [source for source in sources if _split_of(source.name[shared:]) is HELD_OUT]
    train = [source for source in sources if _split_of(source.name[shared:]) is TRAIN]
    if train and held_out:
        warn(
            f"{path} mixes train and test splits, such as {train[0].name} and {held_out[0].name}; "
            "all are read, so name one split's files to keep them apart"
        )


def _split_of(path: str) -> re.Pattern[str] | None:
    """Return the pattern that matches last, so that the file's own name outranks its folders'."""
    found = [match for pattern in (TRAIN, HELD_OUT) for match in pattern.finditer(path)]
    return max(found, key=re.Match.start).re if found else None


def _as_listed(sources: list[Source], warn: Warn) -> list[Source]:
    """Drop the listings that `save_to_disk` writes, and the Arrow files that are left over from other work."""
    dropped = [source for source in sources if _matches(CACHE, source)]
    stale: list[Source] = []
    for source in sources:
        folder, name = os.path.split(source.name)
        listing = _read_listing(source) if name in ("state.json", "dataset_dict.json") else {}
        listed = listing.get("_data_files" if name == "state.json" else "splits")
        if not isinstance(listed, list):
            continue
        if listing.get("_indices_data_files"):
            raise DataError(f"{source.name} picks its rows by an index; load the data set and save it again")
        names = [str(each.get("filename") if isinstance(each, dict) else each) for each in listed]
        stale += _unlisted(source, names, sources)
        dropped = [each for each in dropped if _entry(folder, each) not in names] + [source]
    stale = without(list(dict.fromkeys(stale)), dropped)
    if stale:
        warn(passed_over([source.name for source in stale]))
    return without(sources, dropped + stale)


def _unlisted(listing: Source, names: list[str], sources: list[Source]) -> list[Source]:
    """Check that the listed shards or splits are beside the listing, and return the Arrow files that are not theirs."""
    folder = os.path.dirname(listing.name)
    entries = {source: _entry(folder, source) for source in sources}
    missing = set(names) - set(entries.values())
    if missing:
        raise DataError(f"{listing.name} lists {min(missing)}, which is missing; get a new copy of the folder")
    unlisted = set(entries.values()) - {*names, None}
    return [source for source in sources if entries[source] in unlisted and source.name.endswith(".arrow")]


def _entry(folder: str, source: Source) -> str | None:
    """Return the name of the folder's entry that is or holds the source, if there is one."""
    path = source.name.replace(os.sep, "/")
    prefix = folder.replace(os.sep, "/") + "/" if folder else ""
    return path.removeprefix(prefix).split("/")[0] if path.startswith(prefix) else None


def _read_listing(source: Source) -> dict[str, Any]:
    """Return nothing for a file that only has the name of a listing."""
    if (source.size or 0) > MAX_LISTING_BYTES:
        return {}
    data = _read(source)
    try:
        listing = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return listing if isinstance(listing, dict) else {}


def _matches(pattern: re.Pattern[str], source: Source) -> bool:
    return bool(pattern.fullmatch(os.path.basename(source.name)))


def without(sources: list[Source], others: list[Source]) -> list[Source]:
    unwanted = set(others)
    return [source for source in sources if source not in unwanted]


def final_name(path: str) -> str | None:
    """Return what an unfinished copy will be called, or None for any other file."""
    folder, name = os.path.split(path)
    found = RSYNC.fullmatch(name) or TEMPORARY.fullmatch(name) or AWS.fullmatch(name)
    return os.path.join(folder, found["final"]) if found else None


def leftovers(sources: list[Source]) -> list[Source]:
    """Return the unfinished copies of files that are there whole. A browser keeps the final name with an empty file."""
    whole = {without_codec(source.name) for source in sources if source.size != 0}
    return [source for source in sources if without_codec(final_name(source.name) or "") in whole]


def copy_faults(sources: list[Source]) -> Iterator[str]:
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
            shorter, longer = sorted((_read(each, COMPARED_BYTES) for each in (files[original], source)), key=len)
            if shorter and longer.startswith(shorter):
                yield f"{name} starts as {original} does, and looks like a copy of it; remove one"


def _originals(path: str) -> set[str]:
    """Return the files of which this may be a copy, as a.txt.1 may be of a.txt."""
    folder, name = os.path.split(path)
    shorter = os.path.splitext(name)[0], name.removesuffix("~"), ADDED.sub("", name)
    return {os.path.join(folder, each) for each in shorter} - {path, without_codec(path)}


def _read(source: Source, most: int = -1) -> bytes:
    with source.open(again=True) as stream:
        return stream.read(most)


def listing_of(names: Iterable[str]) -> bytes:
    return json.dumps({"version": 1, "files": sorted(names)}, indent=1).encode() + b"\n"


def files_listed(name: str, data: bytes) -> set[str]:
    """Return the names in a manifest, with its own. There are none if it is another program's file of that name."""
    try:
        manifest = json.loads(data)
        if name == MIXTURE:
            return {name, *(entry["written"]["file"] for entry in manifest if entry["written"])}
        if name == SHARDS:
            shards = [shard["name"] for shard in manifest["shards"] if "source_records" in shard]
            return {name, CARD, *shards, *manifest.get("files", ())} if shards else set()
        return {name, *manifest["files"]}
    except (ValueError, KeyError, TypeError, RecursionError):
        return set()


def marks_around(sources: list[Source]) -> list[Source]:
    """Return the manifests and locks in the folders that hold these local files."""
    top = _common_folder(sources)
    parents = {os.path.dirname(source.name) for source in sources}
    folders = {top, *(folder for parent in parents for folder in _up_to(top, parent))}
    paths = (os.path.join(folder, name) for folder in sorted(folders) for name in OWN_MARKS)
    return [File(path) for path in paths if os.path.isfile(path)]


def without_own_outputs(found: list[Source], warn: Warn) -> list[Source]:
    """Take out the marks, and the outputs that they tell of, unless those are just what was asked for.

    They are if they lie in the topmost folder, or if there is nothing else.
    """
    sources = [source for source in found if os.path.basename(source.name) not in OWN_MARKS]
    top = _common_folder(sources)
    listed, beside_shards, work = set[tuple[str, str]](), set[tuple[str, str]](), set[str]()
    for mark in found:
        folder, name = os.path.split(mark.name)
        if name == WORK_LOCK:
            work.add(folder)
        elif name == SHARDS or (name in MANIFESTS and folder != top):
            data = _read(mark)
            names = files_listed(name, data)
            listed.update((folder, each) for each in names if folder != top)
            if name == SHARDS and names:  # it also lists the files that are not shards, such as their weights
                beside_shards.update((folder, each) for each in json.loads(data).get("files", ()))

    def is_work(source: Source) -> bool:
        return bool(work) and not work.isdisjoint(_up_to(top, os.path.dirname(source.name)))

    data_files = [each for each in sources if os.path.split(each.name) not in beside_shards and not is_work(each)]
    kept = [each for each in data_files if os.path.split(each.name) not in listed] or data_files or sources or found
    if len(kept) < len(sources):
        warn(passed_over([source.name for source in without(sources, kept)], "selector's own output"))
    return kept


def _common_folder(sources: Iterable[Source]) -> str:
    return os.path.dirname(os.path.commonprefix([source.name for source in sources]))


def _up_to(top: str, folder: str) -> Iterator[str]:
    """Yield the folder and those above it, short of the top."""
    while len(folder) > len(top):
        yield folder
        folder = os.path.dirname(folder)
