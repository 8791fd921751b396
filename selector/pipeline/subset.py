"""A chosen subset, which lives on disk until it is written."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from selector.corpus.corpus import Corpus
from selector.errors import UsageError
from selector.files.spool import Spool
from selector.filters.dedup import repeated_share
from selector.formats.chunk import Chunk, Format
from selector.formats.strings import Strings
from selector.model.weights import Scale
from selector.pipeline.plan import SelectionPlan
from selector.pipeline.records import Origins, origins_of
from selector.pipeline.run import PoolRun, TargetRun
from selector.pipeline.select import select
from selector.pipeline.state import SelectorState
from selector.scan.budget import tokens_of
from selector.scan.counts import READ, Counts, Entry
from selector.scan.rows import RECORD_COLUMNS, Rows, each_once, in_pool_order, regroup
from selector.text.counting import highest_first
from selector.text.text import Text

MANY_REPEATS = 0.1
NO_WEIGHTS = "weights come from a model's own scores, which --use-scores and cleaning alone lack; leave them out"
EXAMPLES, EXAMPLE_BYTES = 3, 1000
SELECTED = "selected"


def texts_of(block: Rows, formats: list[Format]) -> Strings:
    """Return the text of rows that have their records, in the first language."""
    return Chunk(formats[0], block["record"], block["index"] + 1).text(formats[0].sides[0])


class Subset:
    """Takes a run's chosen rows as they come. Their numbers are always kept, and their records on request."""

    def __init__(self, target: TargetRun, rows: Iterable[Rows], fixed_scale: bool = False) -> None:
        """With `fixed_scale`, weights have mean 1 over the fitted sample and not over these rows."""
        self.target, self.run, self.fixed_scale = target, target.run, fixed_scale
        self.numbers: Spool[Rows] = Spool()
        self.records: Spool[Rows] = Spool()
        self._origins = Origins(self.run.pool)
        self.glance = Glance(target)
        self._pending = filter(len, rows)

    @classmethod
    def chosen(cls, state: SelectorState, pool: Corpus, plan: SelectionPlan) -> "Subset":
        """Select for the one target, and keep the records."""
        run = PoolRun(state, pool, plan)
        return cls(run.target, select(run)[0]).finish()

    def __len__(self) -> int:
        return self.numbers.length

    def stream(self, keep_records: bool) -> Iterator[Rows]:
        """Yield the rows that have not been taken yet."""
        before = len(self)
        for block in self._pending:
            self.numbers.append(block.without(*RECORD_COLUMNS, "line", "first_byte"))
            if "record" in block.columns:
                self.glance.see(block)
            if keep_records:
                self.records.append(block)
            yield block
        is_deduplicated = any(each.reason in ("repeats", "near_repeats") for each in self.run.plan.filters)
        if len(self) > before and not (is_deduplicated or self.run.plan.strategy.repeats_records):
            share = repeated_share(self.numbers)
            if share > MANY_REPEATS:
                message = f"{share:.0%} of the subset repeats itself; --dedup drops repeats"
                self.run.pool.reading.warn_once("repeats", message)

    def finish(self, keep_records: bool = True) -> "Subset":
        for _ in self.stream(keep_records):
            pass
        return self

    def texts(self, block: Rows) -> Strings:
        return texts_of(block, self.run.scan.formats.first)

    def origins(self, block: Rows) -> dict[str, np.ndarray]:
        """Return the `file` and `line` of some of `records` and, if there are several targets, the `target`."""
        return origins_of(block, self._origins, self.target.part_names)

    @property
    def weighs_as_it_reads(self) -> bool:
        return self.fixed_scale and not self.run.plan.strategy.weighs

    def weights_of(self, block: Rows) -> np.ndarray:
        if not self.run.plan.uses_model:
            raise UsageError(NO_WEIGHTS)
        if self.run.plan.strategy.weighs:
            return (block["weight"] / self._mean_weight).astype(np.float32)
        return self._scale.weights(self.target.model.standing_in(block.columns))

    def with_weights(self, blocks: Iterable[Rows]) -> Iterator[Rows]:
        return (block.plus(weight=self.weights_of(block)) for block in blocks)

    @functools.cached_property
    def _mean_weight(self) -> float:
        return sum(block["weight"].sum(dtype=float) for block in self.numbers) / len(self)

    @functools.cached_property
    def _scale(self) -> Scale:
        model = self.target.model
        if self.fixed_scale:
            return model.scale(self.run.state.flattening)
        return model.scale(
            self.run.state.flattening, Spool(model.standing_in(block.columns) for block in regroup(self.numbers))
        )

    def summary(self, with_weights: bool) -> dict[str, Any]:
        tokens = sum(int(tokens_of(block).sum()) for block in self.numbers)
        scored = () if self.run.plan.only_cleans else self.numbers
        lowest = min((float(block["score"].min()) for block in scored), default=None)
        summary = self.glance.with_counts(self.target.facts())
        summary |= {"selected": {"records": len(self), "tokens": tokens, "lowest_score": lowest}}
        summary["accounts"] = accounts(self.target, self.numbers)
        has_scale = len(self) and self.run.plan.uses_model and not self.run.plan.strategy.weighs
        if with_weights and has_scale:  # the gain is that of weighing the whole pool
            summary["weights"] = replace(self._scale, gain=None).describe()
        return summary


class Glance:
    """What a look at the chosen records tells: which part of the target each serves, and what the cut-off lets in."""

    def __init__(self, target: TargetRun) -> None:
        self._target = target
        self._scorer = target.model.subject_scorer() if target.run.plan.uses_model else None
        self._counts: list[np.ndarray] = []
        self._ends: list[tuple[float, str]] = []  # the best and the last so far, in order

    def see(self, block: Rows) -> None:
        """The rows have their records."""
        formats = self._target.run.scan.formats.first
        if self._scorer:
            parts = self._scorer.by_subject(Text(texts_of(block, formats))).argmax(axis=1)
            self._counts.append(np.bincount(parts, minlength=len(self._scorer.subjects)))
        if self._target.cutoff:
            ends = block.take(np.union1d(*(highest_first(sign * block["score"], EXAMPLES) for sign in (1, -1))))
            texts = (text[:EXAMPLE_BYTES].decode(errors="ignore") for text in texts_of(ends, formats))
            known = sorted([*self._ends, *zip(ends["score"].tolist(), texts)], reverse=True)
            self._ends = known[:EXAMPLES] + known[EXAMPLES:][-EXAMPLES:]

    def with_counts(self, facts: dict[str, Any]) -> dict[str, Any]:
        if not self._counts:
            return facts
        counts = np.sum(self._counts, axis=0).tolist()
        return facts | {"parts": [part | {"selected": count} for part, count in zip(facts["parts"], counts)]}

    def examples(self) -> dict[str, list[str]]:
        """Return texts by their heading."""
        texts = [text for _, text in self._ends]
        found = {"The best": texts[:EXAMPLES], "The last that were kept": texts[EXAMPLES:]}
        return {heading: own for heading, own in found.items() if own}


def accounts(target: TargetRun, chosen: Spool[Rows]) -> dict[str, Any]:
    """Every record and token that was read is dropped, selected or not selected.

    Tokens are the default tokeniser's, and a record that was drawn several times counts once.
    """
    run, counts = target.run, Counts()
    counts.records, counts.tokens = target.counts.records.copy(), target.counts.tokens.copy()
    for block in each_once(in_pool_order(chosen)) if run.plan.strategy.repeats_records else chosen:
        counts.add(block, SELECTED)

    reasons = sorted({entry.fate for entry in counts.records} - {READ, SELECTED})
    files = sorted({part.file for part in run.pool.sides[0].parts}) or [0]
    names = Origins(run.pool).names(np.array(files))
    found = _balance(counts, files, reasons)
    found["files"] = [{"file": name, **_balance(counts, [file], reasons)} for file, name in zip(files, names)]
    return found | {"targets": _selected_for_each(target.part_names, chosen)} if target.part_names else found


def _balance(counts: Counts, files: list[int], reasons: list[str]) -> dict[str, Any]:
    def total(fate: str) -> dict[str, int]:
        entries = [Entry(file, fate) for file in files]
        return {
            "records": sum(counts.records[entry] for entry in entries),
            "tokens": sum(counts.tokens[entry] for entry in entries),
        }

    read, selected, dropped = total(READ), total(SELECTED), {reason: total(reason) for reason in reasons}
    left = {unit: read[unit] - selected[unit] - sum(each[unit] for each in dropped.values()) for unit in read}
    return {"read": read, "dropped": dropped, "not_selected": left, "selected": selected}


def _selected_for_each(names: list[str], chosen: Iterable[Rows]) -> list[dict[str, Any]]:
    """These tokens are the budget's, as the shares are."""
    records, tokens = Counter[int](), Counter[int]()
    for block in regroup(chosen):
        for number in range(len(names)):
            is_own = block["target"] == number
            records[number] += int(is_own.sum())
            tokens[number] += int(tokens_of(block)[is_own].sum())
    return [
        {"target": name, "selected": {"records": records[number], "tokens": tokens[number]}}
        for number, name in enumerate(names)
    ]
