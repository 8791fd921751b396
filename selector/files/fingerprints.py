"""What tells an input from another of its name and size. Each fingerprint starts with how it was taken."""

import hashlib
from collections.abc import Iterable
from typing import Any

from selector.files.sources import File, Pipe, Source

WHOLE_BYTES = 128 << 20  # of an input that is read whole; more would slow a run down
BLOCK_BYTES = 4096
BLOCKS_OF_INPUT, BLOCKS_OF_FILE = 4096, (2, 32)  # that are read of a larger one; the least and the most


def fingerprints(sources: list[Source]) -> list[str | None]:
    """Return one for each file of an input, or None for a remote one of which its store tells only the size."""
    is_small = sum(source.size or 0 for source in sources) <= WHOLE_BYTES
    least, most = BLOCKS_OF_FILE
    blocks = None if is_small else min(max(BLOCKS_OF_INPUT // len(sources), least), most)
    return [_fingerprint(source, blocks) for source in sources]


def _fingerprint(source: Source, blocks: int | None) -> str | None:
    if isinstance(source, Pipe):
        return f"sha256:{source.digest.hexdigest()}"
    if not isinstance(source, File):
        return f"store:{sha256([repr(source.version).encode()])[:32]}" if any(source.version[1:]) else None
    with source.open(again=True) as file:
        size = source.size or 0
        if not blocks or size <= blocks * BLOCK_BYTES:
            return f"sha256:{sha256(iter(lambda: file.read(1 << 20), b''))}"
        read = []
        for number in range(blocks):
            file.seek((size - BLOCK_BYTES) * number // (blocks - 1))
            read.append(file.read(BLOCK_BYTES))
        return f"sampled-sha256:{sha256(read)}"


def of_blocks(blocks: Iterable[Any]) -> tuple[int | None, str]:
    """Return the size and fingerprint of these bytes or, if they are many, only that of their start."""
    digest, size = hashlib.sha256(), 0
    for block in blocks:
        digest.update(block[: WHOLE_BYTES - size])
        size += len(block)
        if size > WHOLE_BYTES:
            return None, f"start-sha256:{digest.hexdigest()}"
    return size, f"sha256:{digest.hexdigest()}"


def sha256(blocks: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for block in blocks:
        digest.update(block)
    return digest.hexdigest()
