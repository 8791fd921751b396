"""Vectors by the hash of their text, so that a text is embedded once whatever file or run it turns up in."""

import contextlib
import hashlib
import os
import sqlite3
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from selector.errors import DataError
from selector.files.urls import local_folder

MEMORY_VECTORS = 40_000  # without a folder, enough to spare the sample a second embedding


class VectorCache:
    """One SQLite file per network. The caller keeps threads apart; SQLite keeps processes apart."""

    def __init__(self, folder: str | os.PathLike[str] | None, digest: str) -> None:
        self._path = Path(local_folder(folder, "--cache"), f"vectors-v1-{digest}.sqlite") if folder else None
        self._room = float("inf") if folder else MEMORY_VECTORS
        if self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._explained():
            self._db = sqlite3.connect(self._path or ":memory:", timeout=600, check_same_thread=False)
            weakref.finalize(self, self._db.close)
            self._db.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")

    def fetch(self, texts: list[str], compute: Callable[[list[str]], np.ndarray], width: int) -> np.ndarray:
        """Return unit vectors of this width. Those that are missing or damaged are computed, and kept."""
        keys = {text: hashlib.blake2b(text.encode(), digest_size=16).digest() for text in texts}
        with self._explained(), self._db:
            query = "SELECT vector FROM vectors WHERE key = ?"
            found = {text: row[0] for text, key in keys.items() for row in self._db.execute(query, (key,))}
            found = {text: vector for text, vector in found.items() if _is_whole(vector, width)}
            if new := [text for text in keys if text not in found]:
                found |= zip(new, (vector.tobytes() for vector in compute(new).astype("<f4")))
                if self._room > 0:
                    self._db.executemany(
                        "INSERT OR REPLACE INTO vectors VALUES (?, ?)", ((keys[t], found[t]) for t in new)
                    )
                    self._room -= len(new)
        return np.frombuffer(bytearray().join(map(found.__getitem__, texts)), "<f4").reshape(len(texts), -1)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise DataError(f"cannot use the cache {self._path} ({error}); delete it, or choose another") from error


def _is_whole(stored: object, width: int) -> bool:
    if not isinstance(stored, bytes) or len(stored) != 4 * width:
        return False
    return abs(np.linalg.norm(np.frombuffer(stored, "<f4").astype(float)) - 1) < 1e-3
