"""A Hugging Face model and its tokeniser: run it over windows of text, and fine-tune it briefly."""

import contextlib
import copy
import hashlib
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from selector.encoders.pretrained import (
    Definition,
    is_pooler,
    load_checkpoint,
    not_causal,
    require_known_modules,
    window_of,
)
from selector.errors import DataError, UsageError, check_range, import_extra
from selector.progress import log, progress
from selector.storage import require, storable

BATCH_TOKENS = {"cpu": 1024, "mps": 8192, "cuda": 32768}  # on a CPU, small batches stay in the cache
OUT_OF_MEMORY = re.compile("out of memory|can't allocate memory|ALLOC_FAILED")  # only CUDA has a class for it

RUNNING = threading.RLock()  # PyTorch has its own threads, and tokenisers must not be shared between ours
OWN_OUTPUT = "-own"  # ends the digest of a network whose vector is cut, or does not come from its last layer

# Fine-tuning.
STEP_TOKENS = 512
RATE = 1e-4
HEAD_RATE = 1e-2


@dataclass
class Batching:
    """Batches of windows of like length, as large as the device's memory allows."""

    size: int | None  # in windows, if the user has set it
    tokens: float  # at most, with padding

    def results(self, run: Callable[[np.ndarray], Any], lengths: np.ndarray) -> Iterator[tuple[np.ndarray, Any]]:
        """Yield each batch's rows, and `run` of them. The longest windows come first, so that trouble shows at once."""
        waiting = np.argsort(-lengths, kind="stable")
        while len(waiting):
            longest = lengths[waiting[0]]
            rows = waiting[: int(np.clip(self.tokens / longest, 1, self.size or np.inf))]
            try:
                result = run(rows)
            except RuntimeError as error:
                if not OUT_OF_MEMORY.search(str(error)):
                    raise
                self._halve(len(rows), longest)
                continue
            yield rows, result
            waiting = waiting[len(rows) :]

    def _halve(self, count: int, length: int) -> None:
        if count == 1:
            raise DataError(
                "the network ran out of memory on a single text; try a smaller --encoder or another --device"
            )
        self.tokens = count // 2 * length
        log.warning(f"the network ran out of memory on {count:,} texts of {length} tokens; going on with half as many")


def pick_device(wanted: str | None) -> Any:
    torch = import_extra("torch", "embed")
    if wanted in (None, "auto"):
        wanted = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.zeros(1, device=wanted).device
    except (RuntimeError, AssertionError, ImportError):
        raise UsageError(f"PyTorch cannot use the device '{wanted}' here; try --device cpu") from None


@storable
@dataclass(eq=False)
class Network:
    """Saved as the name, a digest of the pretrained weights, and any weights that fine-tuning changed."""

    name: str
    causal: bool = False
    device: str | None = None
    digest: str | None = None
    tuned: dict[str, np.ndarray] = field(default_factory=dict)
    as_defined: bool = False  # with the pooling and layers that its makers give it
    prompt: str = ""
    batch_size: int | None = None

    def __post_init__(self) -> None:
        check_range("batch_size", self.batch_size, 1)
        self.model: Any = None
        self.seconds, self.nbytes = 0.0, 0  # of inference so far

    def check_stored(self) -> None:
        for name, values in self.tuned.items():
            require(values.dtype == np.float32, f"the type of {name}")

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, tuple(getattr(self, each.name) for each in fields(self))

    def load(self) -> "Network":
        with RUNNING:
            if self.model is None:
                self.model = self._load()
        return self

    def _load(self) -> Any:
        device, torch = pick_device(self.device), import_extra("torch", "embed")
        last_layer = self.digest is not None and not self.digest.endswith(OWN_OUTPUT)  # a saved model keeps its vectors
        self.definition = Definition.of(self.name, last_layer) if self.as_defined else Definition()
        uses_pooler = self.definition.takes("pooler_output")
        self.tokenizer, model = load_checkpoint(self.name, self.causal, self.definition.subfolder, uses_pooler)
        if self.as_defined and self.digest is None:  # a saved model has its digest to go by
            require_known_modules(self.name)
        if self.causal and self.start_token is None:
            raise not_causal(self.name)
        self.window = window_of(self.name, self.tokenizer, model.config, self.definition.subfolder)
        tokens = np.inf if self.batch_size else BATCH_TOKENS.get(device.type, BATCH_TOKENS["mps"])
        self.batching = Batching(self.batch_size, tokens)
        if len(self._ids([self.prompt])[0]) > self.window // 2:
            raise UsageError(f"--prompt takes over half of the {self.window} tokens that {self.name} reads; shorten it")

        digest = self._digest_of(model, uses_pooler)
        if self.digest not in (None, digest):
            raise DataError(f"{self.name} is not the network that the model was fitted with; fit again")
        self.digest = digest
        shapes = {name: tuple(values.shape) for name, values in model.state_dict().items()}
        if any(shapes.get(name) != values.shape for name, values in self.tuned.items()):
            raise DataError(f"the model is damaged (its fine-tuned weights do not fit {self.name}); fit again")
        model.load_state_dict({name: torch.tensor(values) for name, values in self.tuned.items()}, strict=False)
        if self.definition.head:
            self.definition.head.to(device)
        return model.to(device).eval()

    def _digest_of(self, model: Any, uses_pooler: bool) -> str:
        digest = hashlib.sha256(f"{self.window}{self.prompt}".encode() + self.definition.fingerprint())
        for name, values in model.named_parameters():
            if uses_pooler or not is_pooler(name):
                digest.update(values.detach().flatten()[::101].numpy().tobytes())
        return digest.hexdigest()[:16] + (OWN_OUTPUT if self.definition.has_own_output else "")

    def pace(self) -> float:
        """Seconds per byte of text, so far."""
        return self.seconds / max(self.nbytes, 1)

    @property
    def start_token(self) -> int | None:
        return self.tokenizer.eos_token_id if self.tokenizer.bos_token_id is None else self.tokenizer.bos_token_id

    def _ids(self, texts: list[str]) -> list[list[int]]:
        texts = list(map(str.lower, texts)) if self.definition.lower_case else texts
        only_ids = {"return_attention_mask": False, "return_token_type_ids": False}
        return self.tokenizer(texts, add_special_tokens=False, verbose=False, **only_ids)["input_ids"] if texts else []

    def _marks(self) -> tuple[list[Any], list[int]]:
        """Return the tokens that open a window, and those that close it."""
        if self.causal:
            return [self.start_token], []
        bare, marked = (self.tokenizer("a", add_special_tokens=both)["input_ids"] for both in (False, True))
        start = marked.index(bare[0])
        return marked[:start], marked[start + len(bare) :]

    def windows(self, texts: list[str]) -> tuple[list[list[int]], np.ndarray]:
        """Token ids that cover all of every text, and the text that each window is from. Each has the prompt."""
        opening, closing = self._marks()
        prompted = len(self._ids([self.prompt.rstrip()])[0])  # a last space may belong to the text's first token
        room = self.window - len(opening) - prompted - len(closing)
        windows, owners = [], []
        for number, ids in enumerate(self._ids([self.prompt + text for text in texts])):
            for at in range(prompted, max(len(ids), prompted + 1), room):
                windows.append(opening + ids[:prompted] + ids[at : at + room] + closing or [0])
                owners.append(number)
        return windows, np.array(owners, np.int64)

    @property
    def takes_the_mean(self) -> bool:
        return not (self.definition.head or self.definition.has_own_output or self.model.config.model_type == "dpr")

    def pooled(self, model: Any, batch: dict[str, Any]) -> Any:
        """Return each window's vector, times its number of tokens."""
        definition, mask = self.definition, batch["attention_mask"]
        output = model(**batch, output_hidden_states=definition.takes("hidden_states"))
        tokens = mask.sum(dim=1, keepdim=True)
        if not definition.is_mean:
            prompted = {"prompt_length": len(self._marks()[0] + self._ids([self.prompt])[0])} if self.prompt else {}
            vectors = definition.vectors(output, batch | prompted) * tokens
        elif model.config.model_type == "dpr":
            vectors = output.pooler_output * tokens
        else:
            vectors = (output.last_hidden_state * mask[:, :, None]).sum(dim=1)
        return vectors[:, : definition.width]

    def pad(self, windows: list[list[int]]) -> dict[str, Any]:
        import torch

        lengths = np.array(list(map(len, windows)))
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.full(mask.shape, self.tokenizer.pad_token_id or 0)
        ids[mask] = np.concatenate(windows)
        arrays = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
        return {name: torch.from_numpy(array).to(self.model.device) for name, array in arrays.items()}

    def sum_over(
        self, texts: list[str], measure: Callable[[Any, dict[str, Any]], Any]
    ) -> tuple[np.ndarray, np.ndarray]:
        """measure(model, batch) gives a row per window. Returns each text's sum of those, and its tokens."""
        torch = import_extra("torch", "embed")
        with RUNNING, torch.inference_mode():
            self.load()
            started = time.perf_counter()
            windows, owners = self.windows(texts)
            lengths = np.array(list(map(len, windows)))

            def run(rows: np.ndarray) -> Any:
                return measure(self.model, self.pad([windows[row] for row in rows]))

            order, results = [], []
            with progress("running the network", len(windows), " windows") as advance:
                for rows, values in self.batching.results(run, lengths):
                    order.append(rows)
                    results.append(values)  # left on the device, which works while the next batch is padded
                    advance(len(rows))
            by_window = torch.cat(results).float().cpu().numpy()[np.argsort(np.concatenate(order))]
            sums = np.add.reduceat(by_window, np.searchsorted(owners, np.arange(len(texts))))
            self.seconds += time.perf_counter() - started
            self.nbytes += sum(len(text.encode()) for text in texts)
        return sums, np.bincount(owners, lengths)


def finetune(
    base: Network,
    windows: list[list[int]],
    loss: Callable[[Any, dict[str, Any], np.ndarray], Any],
    epochs: int,
    seed: int,
    head: Sequence[Any] = (),
) -> Network:
    """loss(model, batch, rows of the batch's windows) is minimised. `head` has further parameters that it uses.

    The embedding tables stay as they are, since they would be most of a saved model.
    """
    import torch

    with RUNNING, _seeded(base.load().model.device, seed):
        model = copy.deepcopy(base.model).train()
        for module in model.modules():
            if isinstance(module, torch.nn.Embedding):
                module.requires_grad_(False)
        trained = {name: values for name, values in model.named_parameters() if values.requires_grad}
        groups: list[dict[str, Any]] = [{"params": list(trained.values())}, {"params": head, "lr": HEAD_RATE}]
        optimizer = torch.optim.AdamW(groups, RATE)
        rng = np.random.default_rng(seed)
        steps = [rows for _ in range(epochs) for rows in _batches(np.array(list(map(len, windows))), rng)]
        warm = len(steps) // 10 + 1
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: min((n + 1) / warm, 1 - n / len(steps)))
        with progress("fine-tuning", len(steps), " steps") as advance:
            for rows in steps:
                loss(model, base.pad([windows[row] for row in rows]), rows).backward()
                torch.nn.utils.clip_grad_norm_(trained.values(), 1.0)
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()
                advance(1)
    changed = {name: values.detach().cpu().numpy() for name, values in trained.items() if values in optimizer.state}
    tuned = copy.copy(base)
    vars(tuned).update(vars(base), tuned=changed, model=model.eval(), seconds=0.0, nbytes=0)
    return tuned


@contextlib.contextmanager
def _seeded(device: Any, seed: int) -> Iterator[None]:
    """Seed the generators of the CPU and this device, and then put them back. `torch.manual_seed` seeds every GPU's."""
    import torch

    accelerators = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(accelerators, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        for each in accelerators:
            getattr(torch, each.type).set_rng_state(torch.Generator(each).manual_seed(seed).get_state(), each)
        yield


def _batches(lengths: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Windows of roughly one length go together, to spare padding."""
    order = np.argsort(lengths * rng.uniform(0.7, 1.3, len(lengths)))
    batches = np.split(order, np.flatnonzero(np.diff(np.cumsum(lengths[order]) // STEP_TOKENS)) + 1)
    return [batches[n] for n in rng.permutation(len(batches))]
