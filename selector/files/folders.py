"""Which of the files in a data set's folder hold its records."""

import json
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from selector.errors import DataError
from selector.files.sources import Source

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
    shared = len(os.path.dirname(os.path.commonprefix([source.name for source in sources])))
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
    with source.open(again=True) as stream:
        data = stream.read()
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
