"""Unit vectors for texts, from a network and its cache or from the records' own field, and their whitening."""

import contextlib
import hashlib
import json
import os
import sqlite3
import statistics
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from selector import storage
from selector.encoders.network import RUNNING, Network
from selector.encoders.pretrained import prompt_of
from selector.errors import DataError, UsageError, import_extra
from selector.files.urls import local_folder
from selector.formats.chunk import Chunk
from selector.formats.in_memory import InMemory
from selector.keywords import Options
from selector.storage import require_array, storable
from selector.text.text import Text

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
LAST_LAYER = 0.5  # the length of its vector, beside that of the other layers together

MEMORY_VECTORS = 40_000  # without a folder, enough to spare the sample a second embedding

STRENGTH = 0.25  # of whitening: the share of the pool's covariance, at most, in its mix with a sphere


class VectorSource(ABC):
    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def identity(self) -> str:
        """Return what is the same for sources that give the same vectors."""

    def vectors(self, text: Text) -> np.ndarray:
        return text.derive(self._vectors)

    def assume(self, text: Text, vectors: np.ndarray) -> None:
        """Take these for the text's vectors, as an index has them."""
        text.assume(self._vectors, vectors)

    @abstractmethod
    def _vectors(self, text: Text) -> np.ndarray: ...


@storable
@dataclass(eq=False)
class Encoder(VectorSource):
    """The vector that the network's makers define. It says what a text is about, and the other layers how it is put."""

    network: Network
    cache: str | None = None
    all_layers: bool = False

    @classmethod
    def asked(cls, options: Options, all_layers: bool = False) -> "Encoder":
        """`all_layers` is the default for --layers, where the network allows it."""
        folder = os.path.abspath(local_folder(options["cache"], "--cache")) if options.get("cache") else None
        name = locate(options.get("encoder", DEFAULT_ENCODER))
        prompt = prompt_of(name) if options.get("prompt") is None else options["prompt"]
        device, batch_size = options.get("device"), options.get("batch_size")
        network = Network(name, device=device, as_defined=True, prompt=prompt, batch_size=batch_size).load()
        if options.get("layers") == "all" and not network.takes_the_mean:
            raise UsageError(f"--layers all is for encoders that take a plain mean, which {name} does not")
        wanted = options["layers"] == "all" if options.get("layers") else all_layers
        return cls(network, folder, wanted and network.takes_the_mean)

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.network, self.cache, self.all_layers)

    @property
    def name(self) -> str:
        return self.network.name

    def identity(self) -> str:
        tuned = f"-{storage.digest(self.network.tuned)}" if self.network.tuned else ""
        return f"{self.network.digest}{'-all' if self.all_layers else ''}{tuned}"

    def width(self) -> int:
        """Measure the length of the vectors, which configurations give under many names."""
        network = self.network.load()
        with RUNNING, import_extra("torch", "embed").inference_mode():
            windows, _ = network.windows(["a"])
            results = network.batching.results(lambda _: self.measure(network.model, network.pad(windows)), np.ones(1))
            return next(results)[1].shape[1]

    def _vectors(self, text: Text) -> np.ndarray:
        with RUNNING:
            if not hasattr(self, "_cache"):
                self._width = self.width()
                self._cache = VectorCache(self.cache, self.identity())
            return self._cache.fetch(text.strings.texts() or [""], self._embed, self._width)[: len(text)]

    def _embed(self, texts: list[str]) -> np.ndarray:
        return unit(self.network.sum_over(texts, self.measure)[0])

    def measure(self, model: Any, batch: dict[str, Any]) -> Any:
        """Return each window's vector, with a length in proportion to its tokens."""
        from torch.nn.functional import normalize

        if not self.all_layers:
            return self.network.pooled(model, batch)
        output, mask = model(**batch, output_hidden_states=True), batch["attention_mask"]
        weights = mask[:, None, :].to(output.last_hidden_state.dtype)
        *inner, last = (normalize((weights @ states)[:, 0].float()) for states in output.hidden_states[1:])
        mixed = normalize(sum(inner[1:], inner[0])) + LAST_LAYER * last if inner else last
        return mixed * mask.sum(dim=1, keepdim=True)


def locate(name: str | os.PathLike[str]) -> str:
    """A folder is remembered by its full path, so that a saved model works from anywhere."""
    return os.path.abspath(name) if os.path.isdir(name) else os.fspath(name)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


class VectorCache:
    """Vectors by the hash of their text, so that a text is embedded once whatever file or run it turns up in.

    There is one SQLite file per network. The caller keeps threads apart; SQLite keeps processes apart.
    """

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


@storable
@dataclass(eq=False)
class GivenVectors(VectorSource):
    """Stands in for an encoder that selector does not have."""

    field: str
    width: int

    @property
    def name(self) -> str:
        return f"the field '{self.field}'"

    def identity(self) -> str:
        return f"{self.width} numbers in {self.name}"

    def _vectors(self, text: Text) -> np.ndarray:
        raise UsageError(
            f"the model's vectors came from {self.name}, so it cannot score other text; use it with its --index, and "
            "without --report or explanations, or name the --encoder that made them to `selector index`"
        )


def read_vectors(chunk: Chunk, field: str, width: int | None) -> np.ndarray:
    """Return unit vectors, as wide as most are unless `width` is given. Records without one are rejected."""
    if chunk.format.kind == "text" and not isinstance(chunk.format, InMemory):
        raise UsageError(f"{chunk.format.name} is plain text, so it has no vectors in a field '{field}'; give records")
    with chunk.reading_for("--vector-field") as chunk:
        cells = list(map(_as_vector, chunk.format.values(chunk, field)))
    width = width or statistics.mode([len(cell) for cell in cells if len(cell)] or [0])
    vectors = np.zeros((len(chunk), width))
    for row, cell in enumerate(cells):
        if len(cell) == width:
            vectors[row] = cell
    norms = np.linalg.norm(vectors, axis=1)
    for row in np.flatnonzero(~(np.isfinite(norms) & (norms > 0))).tolist():
        vectors[row] = 0
        if row not in chunk.skipped:
            size = f"{width} " if width else ""
            chunk.reject(row, f"'{field}' must hold a list of {size}finite numbers, not all 0; mend the record")
    return unit(vectors).astype(np.float32)


def _as_vector(cell: Any) -> np.ndarray:
    """A table's cell spells it as JSON does. What is no vector gives an empty one."""
    with contextlib.suppress(ValueError, TypeError):
        vector = np.asarray(json.loads(cell) if isinstance(cell, str) else cell)
        if vector.ndim == 1 and vector.dtype.kind in "fiu":
            return vector
    return np.empty(0)


def whitening_of(pool: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pool's centre, and a symmetric matrix that plays down the axes along which the pool varies most.

    For no vectors, they change nothing.
    """
    count, width = pool.shape
    centre = pool.sum(axis=0) / max(count, 1)
    spreads, axes = np.linalg.eigh(((pool - centre).T @ (pool - centre)).astype(float))
    strength = STRENGTH * (count / (count + width)) ** 2  # the main axes of a small sample are mostly its accidents
    scales = (strength * spreads.clip(0) / max(spreads.mean(), 1e-6) + 1 - strength) ** -0.5
    return centre, (axes * scales @ axes.T).astype(np.float32)


def directions(vectors: np.ndarray, centre: np.ndarray, whitening: np.ndarray | None) -> np.ndarray:
    """Return unit vectors from the centre toward these."""
    if vectors.shape[1] != len(centre):
        raise DataError("the model is damaged (its vectors do not fit its encoder); fit again")
    return unit(vectors - centre if whitening is None else (vectors - centre) @ whitening)


def check_whitening(centre: np.ndarray, whitening: np.ndarray | None) -> None:
    require_array(centre, "the centre", np.float32, None)
    if whitening is not None:
        require_array(whitening, "the whitening", np.float32, len(centre), len(centre))
