"""Spend a budget on candidates: on the best, by lot or for coverage, and per label or target."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from selector.api.choice import Choice
from selector.api.model import Mixture, Model
from selector.corpus.batch import Batch
from selector.corpus.corpus import Corpus
from selector.corpus.spool import Spool
from selector.errors import UsageError
from selector.ngrams.text import Text, texts_of
from selector.runners.runner import Runner
from selector.selection.budget import Budget, eligible, keep_best
from selector.selection.cover import cover
from selector.selection.draws import all_arrivals, first_arrivals, with_residual_weights
from selector.selection.rows import Rows, in_pool_order, regroup, without_rows
from selector.selection.strata import apportion, keep_best_of_each
from selector.threads import ordered_map
from selector.weighting.flattening import Flattening

COVER_SHORTLIST = 5  # times the budget


@dataclass(frozen=True)
class Picker:
    model: Model
    pool: Corpus
    choice: Choice
    seed: int
    flattening: Flattening
    runner: Runner

    def __post_init__(self) -> None:
        if self.choice.cover and not len(self.model.parts[0].target_words):
            raise UsageError("--cover needs a --target to cover")

    @property
    def is_plain(self) -> bool:
        return len(self.model.parts) == 1 and not any(map(self.choice.has, ("cover", "sample", "stratify")))

    def pick(self, candidates: Iterable[Rows], budget: Budget, population: Callable[[], int]) -> Iterator[Rows]:
        """In pool order, with a `key` that gives the order of rank."""
        if self.is_plain:
            return budget.cut(candidates, population)
        rows = Spool(regroup(map(eligible, candidates)))
        # A threshold says how many to take; the way of picking says which.
        limit = budget.limit(population()) if budget.is_size else sum(map(len, budget.cut(rows, population)))
        if not isinstance(self.model.ranker, Mixture):
            return self._for_target(self.model, rows, limit, bool(budget.tokens))
        return in_pool_order(self._for_targets(self.model.ranker, rows, limit, bool(budget.tokens)))

    def _for_targets(self, mixture: Mixture, rows: Spool[Rows], limit: int, by_tokens: bool) -> Iterator[Rows]:
        """In the order given, each from what the others have left."""
        for number, (model, quota) in enumerate(zip(mixture.models, apportion(limit, mixture.shares))):
            own = Spool(block.plus(mixed=block["score"], score=block[f"score{number}"]) for block in rows)
            chosen = Spool(regroup(self._for_target(model, own, int(quota), by_tokens)))
            yield from (block.plus(score=block["mixed"], key=block["mixed"]) for block in chosen)
            rows = Spool(regroup(without_rows(rows, chosen)))

    def _for_target(self, model: Model, rows: Spool[Rows], limit: int, by_tokens: bool) -> Iterator[Rows]:
        if self.choice.cover:
            return in_pool_order(self._cover(model, rows, limit, by_tokens))
        if not self.choice.sample:
            return self._keep((block.plus(key=block["score"]) for block in rows), limit, by_tokens)
        scale = model.scale(self.flattening)
        weighted = Spool(b.plus(weight=scale.weights(model.evidence_of(b["score"], b["tokens"]))) for b in rows)
        if self.choice.replace:
            drawn = self._keep(all_arrivals(weighted, limit, by_tokens, self.seed), limit, by_tokens)
        else:
            kept = Spool(regroup(self._keep((first_arrivals(b, self.seed) for b in weighted), limit, by_tokens)))
            drawn = iter(kept) if kept.length == rows.length else with_residual_weights(kept)
        return (block.plus(key=block["score"]) for block in drawn)

    def _keep(self, blocks: Iterable[Rows], limit: int, by_tokens: bool) -> Iterator[Rows]:
        if self.choice.has("stratify"):
            return keep_best_of_each(Spool(regroup(blocks)), limit, by_tokens, self.choice.equal_strata)
        return keep_best(blocks, lambda: limit, by_tokens, prune=True)

    def _cover(self, model: Model, rows: Spool[Rows], limit: int, by_tokens: bool) -> Iterator[Rows]:
        best = Spool(regroup(self._keep((b.plus(key=b["score"]) for b in rows), COVER_SHORTLIST * limit, by_tokens)))

        def log_ratios(block: Rows) -> np.ndarray:
            return model.calibration.log_ratio(model.evidence_of(block["score"], block["tokens"]))

        ceiling = max((log_ratios(block).max() for block in best), default=0.0)

        def prepare(both: tuple[Rows, Batch]) -> Rows:
            block, batch = both
            belief = np.ones(len(block)) if self.choice.has("use_scores") else np.exp(log_ratios(block) - ceiling)
            return block.plus(words=Text(batch.texts()[0], model.rules).words, belief=belief.astype(np.float32))

        shortlist = Spool(
            regroup(ordered_map(prepare, self.runner.revisit(best, self.pool, again=True), self.runner.workers))
        )
        owned = () if self.choice.have is None else texts_of(Corpus.of(self.choice.have), "reading what you have")
        owned_words = (text.under(model.rules).words for text in owned)
        for block in cover(shortlist, model.target_words, owned_words, limit, by_tokens, self.seed):
            yield block.without("words", "belief")
