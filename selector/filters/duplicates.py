"""Repeats: records with the same tokens in the one spelling, and the same prompts and media."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np

from selector.files.spool import Spool
from selector.filters import spelling
from selector.filters.settings import Settings
from selector.keywords import Options
from selector.native import chain_arrays
from selector.scan.rows import Rows, dropping, in_pool_order, sort
from selector.scan.stages import Needs, PoolFilter, Records
from selector.text.text import Text

COUNTED_HASHES = 1 << 20


def _identities(records: Records) -> np.ndarray:
    hashes = functools.reduce(chain_arrays, map(spelling.fingerprints, records.sides))
    settings = Settings.of(records.batch)
    own = chain_arrays(spelling.fingerprints(Text(settings.prompts)), settings.media)
    hashes[settings.rows] = chain_arrays(hashes[settings.rows], own)
    return hashes


class Dedup(PoolFilter):
    """Keeps the earliest of each group of repeats."""

    reason = "repeats"
    grouped_by = "identity"
    needs = Needs(columns={"identity": _identities}, all_fields=True, every_record=True)

    @classmethod
    def asked(cls, options: Options) -> "Dedup | None":
        return cls() if options.get("dedup") else None

    def judge(self, rows: Spool[Rows]) -> Iterator[Rows]:
        by_hash = sort(rows, lambda block: block["identity"])
        return in_pool_order(_matched_with_firsts(by_hash))


def _matched_with_firsts(by_hash: Iterable[Rows]) -> Iterator[Rows]:
    last_hash, last_first = None, -1
    for block in filter(len, by_hash):
        hashes = block["identity"]
        is_first = np.append(hashes[0] != last_hash, hashes[1:] != hashes[:-1])
        firsts = np.append(last_first, block["index"][is_first])[np.cumsum(is_first)]
        yield dropping(block, ~is_first).plus(matched=np.where(is_first, -1, firsts))
        last_hash, last_first = hashes[-1], firsts[-1]


def repeated_share(rows: Spool[Rows]) -> float:
    """Of many rows, estimated from a slice of the hash values."""
    step = np.uint64(rows.length // COUNTED_HASHES + 1)
    seen = [np.unique(block["hash"][block["hash"] % step == 0]) for block in rows]
    return 1 - len(np.unique(np.concatenate(seen))) * int(step) / rows.length if seen else 0.0
