"""What tells an input from another of its name and size. Each fingerprint starts with how it was taken."""

import hashlib
from collections.abc import Iterable
from typing import Any

from selector.files.sources import File, Pipe, Source

WHOLE_BYTES = 128 << 20  # of an input that is read whole; more would slow a run down
BLOCKS, BLOCK_BYTES = 32, 4096  # of each file of a larger one


def fingerprint(source: Source, whole: bool) -> str | None:
    """Return None for a remote file of which its store tells only the size."""
    if isinstance(source, Pipe):
        return f"sha256:{source.digest.hexdigest()}"
    if not isinstance(source, File):
        return f"store:{sha256([repr(source.version).encode()])[:32]}" if any(source.version[1:]) else None
    with source.open(again=True) as file:
        size = source.size or 0
        if whole or size <= BLOCKS * BLOCK_BYTES:
            return f"sha256:{sha256(iter(lambda: file.read(1 << 20), b''))}"
        blocks = []
        for number in range(BLOCKS):
            file.seek((size - BLOCK_BYTES) * number // (BLOCKS - 1))
            blocks.append(file.read(BLOCK_BYTES))
        return f"sampled-sha256:{sha256(blocks)}"


def sha256(blocks: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for block in blocks:
        digest.update(block)
    return digest.hexdigest()
