"""Tables whose log says which of their Parquet files and rows are live: Delta Lake, Iceberg and Hudi."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator

from selector.files.signatures import kind_named

LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/[v0-9]*.metadata.json": "an Iceberg"}
Finder = Callable[[str, str], bool]  # whether a folder has something that matches a glob


def has_locally(folder: str, pattern: str) -> bool:
    return any(glob.iglob(os.path.join(glob.escape(folder), pattern)))


def faults(paths: Iterable[str], has: Finder = has_locally) -> Iterator[str]:
    """Say which tables these files are part of. The paths start at the root of their file system."""
    seen = set[str]()
    for path in paths:
        if kind_named(path) != "parquet":
            continue
        while (path := os.path.dirname(path)) not in seen:
            seen.add(path)
            for log, kind in LOGS.items():
                if has(path, log):
                    yield (
                        f"{path} is {kind} table, whose files also hold deleted and outdated rows; "
                        "export it as plain Parquet"
                    )
