"""The rows of a pool's pieces, saved as they are made, so that a run can go on where it stopped."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from selector import storage
from selector.corpus.batch import Batch
from selector.corpus.corpus import Corpus
from selector.files.outputs import Outputs
from selector.scan.rows import Rows, matched, record_hashes
from selector.text.text import Text

SAVE_SECONDS, SAVE_BYTES = 3, 8 << 20
READING = 2  # counts the ways in which releases have made a text of a record; 0.1.0 did not store its 1
READ_OTHERWISE = (
    "part of the pool is scored again: 0.1.0, which began the work directory, read some records otherwise, "
    "such as chats with system prompts"
)
UNSEALED_COLUMNS: dict[str, type] = {
    "file": np.int32,
    "skipped": np.bool_,
    "tokens": np.int32,
    "first_hash": np.uint64,
    "hash": np.uint64,
    "score": np.float32,
}


class SavedRun(NamedTuple):
    rows: Rows
    is_last: bool  # of its piece
    is_earlier: bool  # from another `READING`


@dataclass(frozen=True)
class RowStore:
    """Each file holds a run of a piece's rows, and is named by the piece and its first row."""

    folder: Path
    is_all_earlier: bool = False  # then nothing will be scored, so no two readings can meet

    def _path(self, piece: Corpus, first: int) -> Path:
        part = piece.sides[0].parts[0]
        start, end = part.extent.spans[0] if part.extent else (0, "end")
        return self.folder / f"{part.file:06}-{start}-{end}-{first}.npz"

    def saved(self, piece: Corpus) -> Iterator[SavedRun]:
        """Yield the piece's runs, up to its last or to one that is missing or damaged."""
        done, is_last = 0, False
        while not is_last:
            try:
                table, is_last, reading = self._read(piece, done)
            except (FileNotFoundError, storage.Damaged, *storage.MALFORMED):
                return
            columns = {name: table[name].copy() for name in table.dtype.names or ()}
            yield SavedRun(Rows(**columns, index=done + np.arange(len(table))), is_last, reading != READING)
            done += len(table)

    def is_whole_and_earlier(self, piece: Corpus) -> bool:
        return any(run.is_last for run in itertools.takewhile(lambda run: run.is_earlier, self.saved(piece)))

    def _read(self, piece: Corpus, first: int) -> tuple[np.ndarray, bool, int]:
        path = self._path(piece, first)
        with path.open("rb") as file, np.load(file) as arrays:
            table, is_last, seal = arrays["rows"], bool(arrays["last"]), arrays.get("seal")
            reading = int(arrays.get("reading", 1))
        if seal is None:
            _check_unsealed(table, is_last, piece, first)
        else:
            storage.require(str(seal) == _seal(path, table, is_last), "the checksum")
        return table, is_last, reading

    def save(self, piece: Corpus, first: int, blocks: list[Rows], is_last: bool) -> None:
        table = np.empty(0)
        if blocks:
            columns = Rows.concat(blocks).without("index").columns
            types = [(name, each.dtype, each.shape[1:]) for name, each in columns.items()]
            table = np.rec.fromarrays(list(columns.values()), types)
        path = self._path(piece, first)
        with Outputs() as outputs:
            np.savez(outputs.open(path), rows=table, last=is_last, reading=READING, seal=_seal(path, table, is_last))


class Checkpoint:
    """The progress of one piece: how many of its rows are in the store, and those that wait to be put there."""

    def __init__(self, store: RowStore, piece: Corpus, patience: float = SAVE_SECONDS) -> None:
        self.piece, self._store, self._patience = piece, store, patience
        self.is_whole = False
        self.saved_rows = 0
        self._waiting: list[Rows] = []
        self._due = 0.0

    def restore(self) -> Iterator[Rows]:
        """Yield the rows that were saved. Another release's join new ones only if they are of the same texts."""
        is_checked = False
        for run in self._store.saved(self.piece):
            if run.is_earlier and not self._store.is_all_earlier:
                if not (is_checked := is_checked or self._is_read_alike()):
                    self.piece.reading.warn_once("earlier", READ_OTHERWISE)
                    return
                self._store.save(self.piece, self.saved_rows, [run.rows] if run.rows else [], run.is_last)
            self.is_whole = run.is_last
            if run.rows:
                self.saved_rows += len(run.rows)
                yield run.rows

    def _is_read_alike(self) -> bool:
        earlier = (run.rows for run in self._store.saved(self.piece) if run.is_earlier)
        found = matched(earlier, self.piece.batches(None), self.piece.name)
        return all(np.array_equal(rows["hash"], record_hashes(list(map(Text, batch.texts())))) for rows, batch in found)

    def unsaved(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """Once it is restored, yield the rest of the piece's batches. None is read if the piece is whole."""
        first = self.saved_rows
        for batch in () if self.is_whole else batches:
            if batch.indices[0] >= first:
                yield batch
            elif batch.indices[-1] >= first:
                yield batch.take(np.flatnonzero(batch.indices >= first))

    def add(self, rows: Rows) -> None:
        if not self._waiting:
            self._due = time.monotonic() + self._patience
        self._waiting.append(rows)
        if sum(block.nbytes for block in self._waiting) >= SAVE_BYTES or time.monotonic() >= self._due:
            self._save(is_last=False)

    def finish(self) -> None:
        if not self.is_whole:
            self._save(is_last=True)

    def _save(self, is_last: bool) -> None:
        self._store.save(self.piece, self.saved_rows, self._waiting, is_last)
        self.saved_rows += sum(map(len, self._waiting))
        self._waiting = []


def _seal(path: Path, table: np.ndarray, is_last: bool) -> str:
    return f"{path.name} {is_last} {storage.seal(table)}"


def _check_unsealed(table: np.ndarray, is_last: bool, piece: Corpus, first: int) -> None:
    """The first release saved no checksum, so its rows are held against the piece's records, which are counted."""
    storage.require(table.ndim == 1 and (len(table) or is_last), "the shape")
    if len(table):
        scores = {name: np.float32 for name in table.dtype.names or () if name.startswith("score")}
        for name, dtype in (UNSEALED_COLUMNS | scores).items():
            storage.require_array(table[name], name, dtype, None)
        storage.require(np.isin(table["file"], [part.file for part in piece.sides[0].parts]).all(), "a file's number")
    if is_last:
        storage.require(first + len(table) == sum(map(len, piece.batches(None))), "the number of rows")
