"""A work directory: the fitted model and the scores so far, kept so that a run can go on where it stopped."""

import contextlib
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from selector import storage
from selector.corpus.corpus import Corpus
from selector.errors import DataError, UsageError
from selector.files.folders import WORK_LOCK
from selector.files.outputs import Outputs, remove_partial_files
from selector.files.places import locked
from selector.formats.chats import with_prompts
from selector.keywords import Options
from selector.progress import log
from selector.scan.saved_rows import READING, RowStore

FORMAT_VERSION = 1
Facts = dict[str, Any]
TEXT_FACTS = {"the target", "the general text", "the text to avoid", "--labelled", "--target-labelled", "--exclude"}
READ_OTHERWISE = ", or has records that selector 0.1.0 read otherwise, such as chats with media"
WHOLE_LOCK = "whole.lock"
DOOR_SECONDS = 120  # a thousand jobs may start at once
LATER_FACTS = ["the number of the target's records"]  # which the first release did not record


class Shard(NamedTuple):
    number: int  # from 1
    total: int

    @classmethod
    def read(cls, text: str) -> "Shard":
        found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise UsageError(f"--shard must be I/N with I from 1 to N, as in 1/8, not '{text}'")
        return cls(int(found[1]), int(found[2]))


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

    def scores_of(self, ranker: Any, pool: Corpus) -> RowStore:
        folder = self.path / f"scores-{storage.digest(ranker)}"
        folder.mkdir(exist_ok=True)
        return RowStore(folder, all(map(RowStore(folder).is_whole_and_earlier, pool.whole.pieces())))


def _is_same(name: str, stored: Any, current: Any) -> bool:
    """Earlier releases knew a remote file by five marks, to which some stores now add their own."""
    is_file = name.endswith("of the pool)") and current is not None
    return stored == current or (is_file and stored == current[:5])
