"""Hive partitions: columns whose values are in the names of folders, as in source=news/year=2024/part-0.parquet."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

NULL = "__HIVE_DEFAULT_PARTITION__"
NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # only what is written the same when it has been read as an integer


class Partition(NamedTuple):
    name: str
    value: str | int | None
    is_number: bool


def partitions_of(paths: Sequence[str]) -> list[tuple[Partition, ...]]:
    """Return the partitions of each file. All get the same columns and types, with null where a path has no value."""
    found = [_values(path) for path in paths]
    columns = []
    for name in dict.fromkeys(name for values in found for name in values):
        cells = [values.get(name) for values in found]
        known = [cell for cell in cells if cell is not None]
        is_number = bool(known) and all(map(NUMBER.fullmatch, known))
        columns.append([Partition(name, int(cell) if cell and is_number else cell, is_number) for cell in cells])
    return list(zip(*columns)) or [()] * len(paths)


def _values(path: str) -> dict[str, str | None]:
    """Return the values in the unbroken run of `name=value` folders that ends at the file."""
    values: dict[str, str | None] = {}
    for folder in reversed(os.path.normpath(path).split(os.sep)[:-1]):
        name, equals, value = folder.partition("=")
        if not (name and equals):
            break
        values.setdefault(unquote(name), None if value == NULL else unquote(value))
    return dict(reversed(values.items()))
