"""A work directory: the fitted model and the scores so far, kept so that a run can go on where it stopped."""

import contextlib
import itertools
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from selector import storage
from selector.corpus.corpus import Corpus
from selector.errors import DataError, UsageError
from selector.files.folders import WORK_LOCK
from selector.files.outputs import Outputs, remove_partial_files
from selector.files.places import locked
from selector.formats.chats import with_prompts
from selector.keywords import Options
from selector.progress import log
from selector.scan.rows import Rows

FORMAT_VERSION = 1
READING = 2  # counts the ways in which releases have made a text of a record; 0.1.0 did not store its 1
Facts = dict[str, Any]
TEXT_FACTS = {"the target", "the general text", "the text to avoid", "--labelled", "--target-labelled", "--exclude"}
READ_OTHERWISE = ", or has records that selector 0.1.0 read otherwise, such as chats with media"
WHOLE_LOCK = "whole.lock"
DOOR_SECONDS = 120  # a thousand jobs may start at once
LATER_FACTS = ["the number of the target's records"]  # which the first release did not record
UNSEALED_COLUMNS: dict[str, type] = {
    "file": np.int32,
    "skipped": np.bool_,
    "tokens": np.int32,
    "first_hash": np.uint64,
    "hash": np.uint64,
    "score": np.float32,
}


class Shard(NamedTuple):
    number: int  # from 1
    total: int


class SavedRun(NamedTuple):
    rows: Rows
    is_last: bool  # of its piece
    is_earlier: bool  # from another `READING`


class WorkDir:
    """Locked until it is closed or its process ends. Only jobs for different shards may use it together."""

    def __init__(self, path: str | os.PathLike[str], shard: Shard | None) -> None:
        self.name, self.path, self._shard = os.fspath(path), Path(path).absolute(), shard
        self.path.mkdir(parents=True, exist_ok=True)
        if (names := os.listdir(self.path)) and WORK_LOCK not in names:
            raise UsageError(f"{self.name} holds other files; give a new or empty folder as --work-dir")
        complaint = f"another run is using {self.name}; wait for it, or give another --work-dir"
        own = self.path / (f"shard-{shard.number}-of-{shard.total}.lock" if shard else WHOLE_LOCK)
        # filelock has no shared locks. So runs come in one at a time, and each tries the locks of those it cannot join.
        with locked(self.path / WORK_LOCK, complaint, DOOR_SECONDS), contextlib.ExitStack() as locks:
            locks.enter_context(locked(own, complaint))
            for rival in self.path.glob(WHOLE_LOCK if shard else "shard-*.lock"):
                with locked(rival, complaint):
                    pass
            if not shard:
                remove_partial_files(self.path)
            self._locks = locks.pop_all()

    def close(self) -> None:
        self._locks.close()

    def claim(self, stage: str, facts: Facts, read_again: Callable[[], Facts] = dict) -> bool:
        """Record what a stage depends on, or check that it is what was recorded. Say whether 0.1.0 recorded it.

        `read_again` gives the facts anew, for when their texts must be read as 0.1.0 read them.
        """
        text = json.dumps({"version": FORMAT_VERSION, "reading": READING, "facts": facts}, default=str)
        path = self.path / f"{stage}.json"
        if not path.exists():
            with Outputs() as outputs:
                outputs.open(path).write(text.encode())
        try:
            stored, facts = json.loads(path.read_bytes()), json.loads(text)["facts"]
            if stored["version"] > FORMAT_VERSION:
                raise DataError(f"{self.name} was made by a newer selector; upgrade it")
            old = {name: facts.get(name) for name in LATER_FACTS} | stored["facts"]
            changed = [name for name in facts | old if not _is_same(name, old.get(name), facts.get(name))]
        except (ValueError, KeyError, TypeError):
            raise DataError(f"{path} is damaged; delete {self.name} to start afresh") from None
        is_earlier = "reading" not in stored
        if is_earlier and TEXT_FACTS.intersection(changed):
            with with_prompts(), contextlib.suppress(DataError):
                again = read_again()
                changed = [name for name in changed if name not in again or again[name] != old.get(name)]
        if changed:
            doubt = READ_OTHERWISE if is_earlier and changed[0] in TEXT_FACTS else ""
            raise DataError(
                f"{changed[0]} has changed since {self.name} was begun{doubt}; "
                "delete that folder, or give another --work-dir"
            )
        return is_earlier

    def withdraw(self, stage: str) -> None:
        """Forget the claim of a stage that saved nothing, since nothing depends on an attempt that failed."""
        (self.path / f"{stage}.json").unlink(missing_ok=True)

    def saved_model(self, facts: Facts, read_again: Callable[[], Facts], local: Options) -> Any:
        """Return the model that was fitted here before, if there is one. It must have come from the same `facts`."""
        path = self.path / "model"
        if not path.exists():
            self.withdraw("fit")
            return None
        self.claim("fit", facts, read_again)
        log.info(f"Going on from the work in {self.name}.")
        with path.open("rb") as file:
            return storage.load(file, str(path), local)

    def save_model(self, facts: Facts, model: Any) -> None:
        self.claim("fit", facts)
        with Outputs() as outputs:
            outputs.open(self.path / "model").write(storage.dumps(model))

    def expect(self, pool: Corpus, ranker: Any) -> None:
        """Scores here are of this pool, and of this ranker or its parts."""
        if not self._shard and not any(self.path.glob("scores-*/*.npz")):
            self.withdraw("scan")
        self.claim("scan", pool.whole.versions() | {"the model": storage.digest(ranker)})

    def shelf(self, ranker: Any, pool: Corpus) -> "Shelf":
        folder = self.path / f"scores-{storage.digest(ranker)}"
        folder.mkdir(exist_ok=True)
        return Shelf(folder, all(map(Shelf(folder).is_whole_and_earlier, pool.whole.pieces())))


def _is_same(name: str, stored: Any, current: Any) -> bool:
    """Earlier releases knew a remote file by five marks, to which some stores now add their own."""
    is_file = name.endswith("of the pool)") and current is not None
    return stored == current or (is_file and stored == current[:5])


@dataclass(frozen=True)
class Shelf:
    """One ranker's rows. Each file holds a run of a piece's rows, and is named by the piece and its first row."""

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
            table = np.rec.fromarrays(list(columns.values()), [(name, each.dtype) for name, each in columns.items()])
        path = self._path(piece, first)
        with Outputs() as outputs:
            np.savez(outputs.open(path), rows=table, last=is_last, reading=READING, seal=_seal(path, table, is_last))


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
