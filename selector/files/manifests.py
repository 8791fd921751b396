"""The files by which selector knows the folders that it wrote."""

import json
from collections.abc import Iterable

SHARDS = "_manifest.json"  # of a subset. Readers of the folder pass over names that start so
CARD = ".huggingface.yaml"  # `load_dataset` does not, but takes from this file which ones are data
MIXTURE = "_mix.json"
LISTING = ".selector-files.json"  # of any other output. It is hidden, so that `epochs/*` gives only the epochs
UNFINISHED = ".selector-unfinished.json"  # lists the old files and the new, while those replace these
MANIFESTS = (SHARDS, MIXTURE, LISTING, UNFINISHED)

WORK_LOCK = "selector.lock"  # stays in a work directory or an index, all of which is selector's
OUTPUT_LOCK = ".selector.lock"
MARKS = (*MANIFESTS, WORK_LOCK, OUTPUT_LOCK)
PARTIAL = ".selector-{}.partial"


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


def side_files(name: str, data: bytes) -> set[str]:
    """Return the names of the files that went into a subset's folder beside its shards, such as their weights."""
    return set(json.loads(data).get("files", ())) if name == SHARDS and files_listed(name, data) else set()
