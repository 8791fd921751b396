"""With --each: a run for every target, and the one scan that serves them all."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from selector.corpus.corpus import Corpus
from selector.errors import UsageError
from selector.files.spool import Spool
from selector.model.fit import Fit
from selector.model.ranker import OWN_COLUMNS, Joint
from selector.model.targets import about
from selector.model.weights import Scale, Standing
from selector.pipeline.engine import Engine
from selector.pipeline.plan import Plan
from selector.pipeline.run import Run
from selector.scan.counts import Tally
from selector.scan.piece import Scan
from selector.scan.rows import Rows


class _Part(Run):
    """One target's run. It shares the joint run's pool and runner, and what its filters have learned."""

    is_one_of_many = True

    def __init__(self, joint: Run, engine: Engine) -> None:
        self.engine, self.model = engine, engine.model
        self.runner, self.pool, self.plan = joint.runner, joint.pool, joint.plan
        self.tally = Tally.of([self.model.target_words], joint.tally.filters)
        self.find_shortlist()


class JointRun(Run):
    """Its `parts`, by name, are the runs that the targets would have alone."""

    serves_each = True

    def __init__(self, engine: Engine, pool: Corpus, plan: Plan) -> None:
        if not plan.source.uses_model:
            raise UsageError("--each cannot be combined with --use-scores, which has one score for each record")
        super().__init__(engine, pool, plan)
        self.parts = {name: self._part(number) for number, name in enumerate(engine.each)}
        rankings = (part.for_records(part.model.ranker) for part in self.parts.values())
        self.ranking = Joint(list(filter(None, rankings)))

    def _part(self, number: int) -> Run:
        fit = Fit(self.model.parts[number], self.engine.files)
        return _Part(self, replace(self.engine, fit=fit, target_names=None))

    def facts(self) -> dict[str, Any]:
        return self.model.facts() | {"pool": dict(self.tally.counts)}

    def every_record(self) -> Iterator[Rows]:
        blocks = self.runner.scan(Scan(self.ranking), self.pool, again=False)
        return self.tally.reported(map(self.tally.count, blocks), self.pool)

    def scores_in(self, block: Rows) -> np.ndarray:
        """Return a column for each target."""
        return np.column_stack([block[f"score{number}"] for number in range(len(self.parts))])

    def stacked(self, blocks: Iterable[np.ndarray]) -> np.ndarray:
        return np.concatenate([np.empty((0, len(self.parts)), np.float32), *blocks])

    def weigh(self, rows: Iterator[Rows], scale_on: str) -> tuple[dict[str, Scale], Iterator[np.ndarray]]:
        """Do as `weighing.weigh` does, with a column for each target."""
        models, flattening = [part.model for part in self.parts.values()], self.engine.flattening
        standings: Iterator[Any] = (
            [model.standing_in(block.columns | own_columns(block, number)) for number, model in enumerate(models)]
            for block in rows
        )
        spools = [Spool[Standing]() for _ in models]
        if scale_on != "sample":
            for columns in standings:
                for spool, column in zip(spools, columns):
                    spool.append(column)
            standings = zip(*spools)
        scales = {}
        for name, model, spool in zip(self.parts, models, spools):
            with about(name):
                scales[name] = model.scale(flattening, None if scale_on == "sample" else spool)
        weights = ([scale.weights(own) for scale, own in zip(scales.values(), columns)] for columns in standings)
        return scales, map(np.column_stack, weights)


def own_columns(block: Rows, number: int) -> dict[str, np.ndarray]:
    """Return one target's columns of a joint scan, under the names that they have in a run alone."""
    return {name: block[f"{name}{number}"] for name in OWN_COLUMNS if f"{name}{number}" in block.columns}
