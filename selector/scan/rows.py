"""Blocks of scored records, and sorting more of them than memory holds."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from selector.corpus.batch import Batch
from selector.errors import DataError
from selector.files.spool import Spool
from selector.formats.strings import Strings
from selector.native import chain_arrays
from selector.text.text import Text
from selector.text.tokens import Tokens

BLOCK_BYTES = 1 << 20
SORT_BYTES = 24 << 20
FAN_OUT = 48
RECORD_COLUMNS = ("record", "pair")


class Rows:
    """Aligned columns.

    The scan gives `index` (in the pool), `file`, `score`, `tokens` and `hash`, and the columns that stages ask for.
    Chosen rows get their `record` and `pair`. Cuts rank by `key`, which starts as the score. With --count-with,
    `counted` takes the place of `tokens` in budgets.
    """

    def __init__(self, **columns: Any) -> None:
        self.columns = columns

    def __getitem__(self, name: str) -> Any:
        return self.columns[name]

    def __len__(self) -> int:
        return len(self["index"])

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.columns.values())

    def plus(self, **columns: Any) -> "Rows":
        return Rows(**self.columns | columns)

    def only(self, *names: str) -> "Rows":
        return Rows(**{name: self[name] for name in names})

    def without(self, *names: str) -> "Rows":
        return Rows(**{name: column for name, column in self.columns.items() if name not in names})

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(**{name: column.take(rows) for name, column in self.columns.items()})

    def where(self, mask: np.ndarray) -> "Rows":
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def shifted(self, start: int) -> "Rows":
        """A worker numbers rows within its piece, whose `start` is known only once those before it are done."""
        return self.plus(index=self["index"] + start)

    @staticmethod
    def concat(blocks: Sequence["Rows"]) -> "Rows":
        return Rows(**{name: concat_column([block[name] for block in blocks]) for name in blocks[0].columns})


def concat_column(parts: list[Any]) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    if isinstance(parts[0], Strings | Tokens):
        return parts[0].concat(parts)
    from selector.formats.columnar import joined

    return joined(parts)


def regroup(blocks: Iterable[Rows], nbytes: int | None = None) -> Iterator[Rows]:
    """Join small blocks, and drop empty ones."""
    waiting, size = [], 0
    for block in filter(len, blocks):
        waiting.append(block)
        size += block.nbytes + 1000  # what a block costs beyond its arrays
        if size >= (nbytes or BLOCK_BYTES):
            yield Rows.concat(waiting)
            waiting, size = [], 0
    if waiting:
        yield Rows.concat(waiting)


def column(blocks: Iterable[Rows], name: str, dtype: type) -> np.ndarray:
    return np.concatenate([np.empty(0, dtype), *(block[name] for block in blocks)])


def dropping(block: Rows, mask: np.ndarray) -> Rows:
    """Return the block with a `key` of -inf for these rows, which no budget takes."""
    return block.plus(key=np.where(mask, np.float32(-np.inf), block["key"]))


def each_once(blocks: Iterable[Rows]) -> Iterator[Rows]:
    """Drop the repeats of rows that are in pool order."""
    last = -1
    for block in regroup(blocks):
        yield block.where(np.diff(block["index"], prepend=last) > 0)
        last = block["index"][-1]


def with_those_of(blocks: Iterable[Rows], others: Iterable[Rows]) -> Iterator[tuple[Rows, Rows | None]]:
    """Pair each block with those of the other rows that lie up to its end. Both are in pool order."""
    source, waiting = filter(len, others), list[Rows]()
    for block in filter(len, blocks):
        last = block["index"][-1]
        while (not waiting or waiting[-1]["index"][-1] < last) and (more := next(source, None)):
            waiting.append(more)
        if not waiting:
            yield block, None
            continue
        joined = Rows.concat(waiting)
        is_inside = joined["index"] <= last
        yield block, joined.where(is_inside)
        waiting = [] if is_inside.all() else [joined.where(~is_inside)]


def without_rows(blocks: Iterable[Rows], taken: Iterable[Rows]) -> Iterator[Rows]:
    """Both are in pool order."""
    for block, gone in with_those_of(blocks, (block.only("index") for block in taken)):
        yield block.where(~np.isin(block["index"], gone["index"])) if gone else block


def matched(
    blocks: Iterable[Rows], batches: Iterator[Batch], name: str, start: int = 0
) -> Iterator[tuple[Rows, Batch]]:
    """Give rows with their records, which are among the batches. Both are in order."""
    batch = None
    for block in blocks:
        done, indices = 0, block["index"] - start
        while done < len(block):
            while not batch or batch.indices[-1] < indices[done]:
                if not (batch := next(batches, None)):
                    raise DataError(f"{name} got shorter while it was being read; run again")
            end = int(np.searchsorted(indices, batch.indices[-1], "right"))
            yield block.take(np.arange(done, end)), batch.take(np.searchsorted(batch.indices, indices[done:end]))
            done = end


def with_records(rows: Rows, batch: Batch) -> Rows:
    return with_places(rows, batch).plus(**{name: chunk.records for name, chunk in zip(RECORD_COLUMNS, batch.chunks)})


def with_places(rows: Rows, batch: Batch) -> Rows:
    return rows.plus(**batch.chunks[0].places())


def record_hashes(sides: list[Text]) -> np.ndarray:
    return functools.reduce(chain_arrays, (side.fingerprints for side in sides))


def split_at(
    blocks: Iterable[Rows], starts: Sequence[int] | np.ndarray, name: str = "index"
) -> Iterator[tuple[int, Iterator[Rows]]]:
    """Rows that rise in a column, grouped by the last of `starts` that they reach."""

    def runs(block: Rows) -> Iterator[tuple[int, Rows]]:
        numbers = np.searchsorted(edges, block[name], "right") - 1
        for rows in np.split(np.arange(len(block)), np.flatnonzero(np.diff(numbers)) + 1):
            yield int(numbers[rows[0]]), block if len(rows) == len(block) else block.take(rows)

    edges = np.asarray(starts)
    for number, group in itertools.groupby(
        (run for block in filter(len, blocks) for run in runs(block)), itemgetter(0)
    ):
        yield number, map(itemgetter(1), group)


def sort(blocks: Iterable[Rows], key: Callable[[Rows], np.ndarray]) -> Iterator[Rows]:
    """Stable and ascending. What is too large for memory is dealt into ranges of the key, each sorted in turn."""
    spool = blocks if isinstance(blocks, Spool) else Spool(regroup(blocks))
    if not spool.length:
        return
    if spool.nbytes <= SORT_BYTES:
        whole = Rows.concat(list(spool))
        order = np.argsort(key(whole), kind="stable")
        yield from map(whole.take, np.array_split(order, min(whole.nbytes // BLOCK_BYTES + 1, len(order))))
        return
    pivots = _pivots(spool, key)
    if not len(pivots):
        yield from spool
        return
    parts = _dealt(spool, key, pivots)
    del spool, blocks
    while parts:
        yield from sort(parts.pop(0), key)


def _dealt(spool: Spool[Rows], key: Callable[[Rows], np.ndarray], pivots: np.ndarray) -> list[Spool[Rows]]:
    parts: list[Spool[Rows]] = [Spool() for _ in range(len(pivots) + 1)]
    for block in regroup(spool, SORT_BYTES // 4):
        numbers = np.searchsorted(pivots, key(block)).astype(np.uint8)
        order = np.argsort(numbers, kind="stable")
        for part, rows in zip(parts, np.split(order, np.searchsorted(numbers[order], range(1, len(parts))))):
            if len(rows):
                part.append(block.take(rows))
    return parts


def _pivots(spool: Spool[Rows], key: Callable[[Rows], np.ndarray]) -> np.ndarray:
    """Keys that each end a range. None is the largest key, so every range is smaller than the whole."""
    step, seen = spool.length // 10_000 + 1, 0
    samples: list[np.ndarray] = []
    extremes: list[Any] = []
    for keys in map(key, filter(len, spool)):
        samples.append(keys[-seen % step :: step].copy())
        extremes = [min([keys.min(), *extremes]), max([keys.max(), *extremes])]
        seen += len(keys)
    sample = np.sort(np.concatenate(samples))
    ranges = min(FAN_OUT, 2 * spool.nbytes // SORT_BYTES + 1)
    pivots = np.unique(sample[np.arange(1, ranges) * len(sample) // ranges])
    pivots = pivots[pivots < extremes[1]]
    if len(pivots) or extremes[0] == extremes[1]:
        return pivots
    return np.array([sample[sample < extremes[1]].max(initial=extremes[0])])


def best_first(blocks: Iterable[Rows]) -> Iterator[Rows]:
    return sort(blocks, lambda block: -block["key"])


def in_pool_order(blocks: Iterable[Rows]) -> Iterator[Rows]:
    return sort(blocks, lambda block: block["index"])
