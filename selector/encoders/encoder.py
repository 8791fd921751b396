"""Text to unit vectors."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from selector import storage
from selector.encoders.cache import VectorCache
from selector.encoders.definition import prompt_of
from selector.encoders.network import RUNNING, Network
from selector.errors import UsageError, import_extra
from selector.files.urls import local_folder
from selector.keywords import Options
from selector.storage import added, storable
from selector.text.text import Text

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
LAST_LAYER = 0.5  # the length of its vector, beside that of the other layers together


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
    all_layers: bool = added(False)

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
