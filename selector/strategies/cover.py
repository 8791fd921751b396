"""The strategy that covers the target's n-grams with the wanted records, after Axelrod's cynical selection.

A record is worth the fall in the target's cross-entropy that its words and pairs of words would bring,
Σ p(g) log((C(g) + c(g) + ε) / (C(g) + ε)), per token. A record's worth only shrinks, so it is recomputed lazily.
"""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from selector.corpus.corpus import Corpus
from selector.errors import UsageError
from selector.files.spool import Spool
from selector.filters.dedup import Dedup
from selector.keywords import Options, pick
from selector.native import kernel, random_uniform
from selector.scan.budget import Budget, Limit
from selector.scan.candidates import Candidates
from selector.scan.rows import Rows, in_pool_order, regroup, sort, split_at, without_rows
from selector.strategies.base import Context, Strategy, check_apart, check_needs
from selector.text.counting import bigrams
from selector.text.text import Text
from selector.text.tokens import Tokens

ROUND_TOKENS = 3_000_000
SHORTLIST = 5  # times the budget, at most
SCRAPS = 0.05  # of the budget are not worth going on for; more is left where records are too long to fit
BEYOND = 2  # times what the wanted records leave of the budget

ORDERS, BITS = 2, 22
SMOOTHING = np.array([0.002, 0.02])  # ε for words and for pairs; small, so that a first sighting is worth most


class Shortlist(Strategy):
    def spend(self, rows: Candidates, limit: Limit, context: Context) -> Iterator[Rows]:
        return rows.best(replace(limit, amount=SHORTLIST * limit.amount))


@dataclass(frozen=True)
class Cover(Strategy):
    """Chooses from the best-scoring records those that add most to what has been chosen, or is already owned."""

    have: Corpus | None = None

    @classmethod
    def asked(cls, options: Options) -> "Cover | None":
        check_apart(options, "cover", "sample", "stratify")
        check_needs(options, "have", "cover")
        return cls(**pick(options, cls)) if "cover" in options else None

    @property
    def contenders(self) -> Strategy:
        return Shortlist()

    def check(self, context: Context) -> None:
        if not len(context.target_words):
            raise UsageError("--cover needs a --target to cover")

    def spend(self, rows: Candidates, limit: Limit, context: Context) -> Iterator[Rows]:
        shortlist = Spool(regroup(context.with_words(Spool(regroup(Shortlist().spend(rows, limit, context))))))
        coverage, owned = Coverage(_to_cover(shortlist, context)), Spool[np.ndarray]()
        batches = self.have.batches("reading what you have", again=True) if self.have else ()
        for text in (Text(strings) for batch in batches for strings in batch.texts()):
            words = text.under(context.rules).words
            coverage.add(words)
            owned.append(words.fingerprints())

        chosen = Spool[Rows]()

        def left() -> Limit:
            return replace(limit, amount=limit.amount - limit.cost_of(chosen))

        for number, tier in enumerate(_tiers(shortlist, owned, context.least_wanted(), left)):
            before = chosen.length
            for block in coverage.choose(tier, left(), context.seed):
                chosen.append(block.without("words").plus(key=block["key"] - number))
            if chosen.length - before < tier.length and left().amount <= SCRAPS * limit.amount:
                break
        return in_pool_order(chosen)


def _tiers(
    shortlist: Spool[Rows], owned: Spool[np.ndarray], least: float, left: Callable[[], Limit]
) -> Iterator[Spool[Rows]]:
    """Yield the wanted records, then the next best, then the rest. Each is drawn on only when those before are used up.

    Text on another subject has the most new words, so coverage alone would prefer it to the last of the wanted.
    """
    listed = Spool(regroup(block.without("words") for block in shortlist))

    def with_words(rows: Iterable[Rows]) -> Spool[Rows]:
        return Spool(regroup(without_rows(shortlist, without_rows(listed, rows))))

    fresh = Candidates.of(without_rows(listed, _copies(shortlist, owned)))
    wanted = fresh.passing(Budget(threshold=least))
    yield with_words(wanted)
    others = Candidates.of(without_rows(fresh, wanted))
    next_best = Spool(others.best(replace(left(), amount=BEYOND * left().amount)))
    yield with_words(next_best)
    yield with_words(without_rows(without_rows(listed, wanted), next_best))


def _copies(shortlist: Spool[Rows], owned: Spool[np.ndarray]) -> Iterator[Rows]:
    """Yield the rows with the very words of an earlier one, or of a record that is owned."""
    had = (Rows(index=np.full(len(each), -1), identity=each) for each in owned)
    listed = (Rows(index=block["index"], identity=block["words"].fingerprints()) for block in shortlist)
    both = (block.plus(key=np.zeros(len(block), np.float32)) for block in itertools.chain(had, listed))
    return (block.where((block["key"] < 0) & (block["index"] >= 0)) for block in Dedup().judge(Spool(regroup(both))))


def _to_cover(shortlist: Spool[Rows], context: Context) -> np.ndarray:
    """A small target lacks most of its domain's rarer n-grams, which records of its kind supply."""
    target, similar = _no_counts(), _no_counts()
    _count(context.target_words, target)
    ceiling = max((context.log_ratios(block).max() for block in shortlist), default=0.0)
    for block in shortlist:
        _count(block["words"], similar, np.exp(context.log_ratios(block) - ceiling).astype(np.float32))
    return target / max(target.sum(), 1) + similar / max(similar.sum(), 1)


class Coverage:
    """The n-grams that have been seen, against a distribution to cover."""

    def __init__(self, wanted: np.ndarray) -> None:
        self._wanted, self._have = wanted, _no_counts()

    def add(self, words: Tokens) -> None:
        _count(words, self._have)

    def choose(self, rows: Spool[Rows], limit: Limit, seed: int) -> Iterator[Rows]:
        """Rows need `words`. Those chosen get a `key` that falls from 0 to -1 in the order chosen.

        Many rows are dealt at random into rounds, each of which spends its share of the budget.
        """
        left, supply = limit.amount, limit.cost_of(rows)
        for block in _deal(rows, sum(int(block["tokens"].sum()) for block in rows) // ROUND_TOKENS + 1, seed):
            words, costs = block["words"], limit.costs(block).astype(np.int64)
            cost = int(costs.sum())
            share, supply = min(round(left * cost / supply), cost), supply - cost
            chosen = greedy(ngram_slots(words.hashes), words.offsets, costs, share, self._wanted, self._have)
            left -= int(costs[chosen].sum())
            yield block.take(chosen).plus(key=-np.linspace(0, 1, len(chosen), endpoint=False, dtype=np.float32))


def _no_counts() -> np.ndarray:
    return np.zeros(ORDERS << BITS, np.float32)


def _count(words: Tokens, into: np.ndarray, weights: np.ndarray | None = None) -> None:
    weights = np.ones(len(words), np.float32) if weights is None else weights
    np.add.at(into, ngram_slots(words.hashes).ravel(), weights.repeat(ORDERS * (words.counts + 1)))


def _deal(rows: Iterable[Rows], rounds: int, seed: int) -> Iterator[Rows]:
    dealt = (block.plus(round=(random_uniform(block["index"], seed, b"cover") * rounds).astype(int)) for block in rows)
    for _, group in split_at(sort(dealt, lambda block: block["round"]), range(rounds), "round"):
        yield Rows.concat(list(group)).without("round")


def ngram_slots(hashes: np.ndarray) -> np.ndarray:
    """Return a row for each token: where it is counted, and where the pair that it ends is."""
    words, pairs = ((keys >> (64 - BITS)).astype(np.uint32) for keys in (hashes, bigrams(hashes)))
    return np.column_stack([words, pairs + (1 << BITS)])


@kernel
def _gain(slots: np.ndarray, wanted: np.ndarray, have: np.ndarray) -> float:
    """The counts are raised as it goes, so that a word repeated in the record gains less each time."""
    gain = 0.0
    for slot in slots:
        gain += wanted[slot] * np.log(np.float32(1 + 1 / (have[slot] + SMOOTHING[slot >> BITS])))
        have[slot] += 1
    for slot in slots:
        have[slot] -= 1
    return gain


@kernel
def greedy(
    slots: np.ndarray,
    offsets: np.ndarray,
    costs: np.ndarray,
    budget: int,
    wanted: np.ndarray,
    have: np.ndarray,
) -> np.ndarray:
    heap = [(-np.inf, row) for row in range(len(costs))]
    chosen, count = np.empty(len(costs), np.int64), 0
    while heap and budget > 0:
        row = heapq.heappop(heap)[1]
        if costs[row] > budget:
            continue
        own = slots[offsets[row] : offsets[row + 1]].ravel()
        entry = (-_gain(own, wanted, have) / len(own), row)
        if heap and entry > heap[0]:
            heapq.heappush(heap, entry)
            continue
        for slot in own:
            have[slot] += 1
        chosen[count], count, budget = row, count + 1, budget - costs[row]
    return chosen[:count]
