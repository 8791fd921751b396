"""Brief fine-tuning of a network, without its embedding tables, which would be most of a saved model."""

import contextlib
import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from selector.encoders.network import RUNNING, Network
from selector.progress import progress

STEP_TOKENS = 512
RATE = 1e-4
HEAD_RATE = 1e-2


def finetune(
    base: Network,
    windows: list[list[int]],
    loss: Callable[[Any, dict[str, Any], np.ndarray], Any],
    epochs: int,
    seed: int,
    head: Sequence[Any] = (),
) -> Network:
    """loss(model, batch, rows of the batch's windows) is minimised. `head` has further parameters that it uses."""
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
