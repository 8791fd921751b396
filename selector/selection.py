"""`Selection`: a subset in Python, to write or to take as a table."""

import os
from typing import Any, Unpack

import numpy as np

from selector.errors import UsageError
from selector.evaluation.report import open_report
from selector.evaluation.sizes import Sizes, sizes_asked
from selector.files.outputs import Outputs
from selector.keywords import checked, pick
from selector.options import (
    AnnotationOptions,
    Output,
    SelectCommand,
    WriteOptions,
)
from selector.pipeline.plan import check_only_cleaning
from selector.pipeline.provenance import FROM_PYTHON, Provenance
from selector.pipeline.records import WriteChoices, as_table
from selector.pipeline.subset import Subset
from selector.pipeline.write import SubsetWriter, refuse_what_needs_one_target
from selector.scan.rows import column
from selector.summary import Summary


class Selection:
    """A subset. Its arrays, and the records that `write` writes, are in the same order."""

    def __init__(self, subset: Subset, inputs: list[os.stat_result], provenance: Provenance) -> None:
        """`Selector` makes these, from what a run has chosen and the files that no output may replace."""
        self._subset, self._inputs, self._provenance = subset, inputs, provenance
        self._sizes: Sizes | None = None

    def __repr__(self) -> str:
        run = self._subset.run
        return f"<Selection of {len(self):,} of the {run.counts.population():,} records of {run.pool.name}>"

    def __len__(self) -> int:
        return len(self._subset)

    @property
    def indices(self) -> np.ndarray:
        """Each record's position in the pool, from 0."""
        return column(self._subset.numbers, "index", np.int64)

    @property
    def scores(self) -> np.ndarray:
        return column(self._subset.numbers, "score", np.float32)

    @property
    def weights(self) -> np.ndarray:
        return np.concatenate([np.empty(0, np.float32), *map(self._subset.weights_of, self._subset.numbers)])

    @property
    def summary(self) -> Summary:
        """It has `sizes` once `write` has been asked for those or for a report."""
        return self._summary(self._provenance)

    def _summary(self, provenance: Provenance) -> Summary:
        facts = self._subset.summary(with_weights=True) | ({"sizes": self._sizes.rows} if self._sizes else {})
        return Summary.of(facts | {"provenance": provenance.as_dict()}, self._subset.fixed_scale)

    @checked
    def write(self, output: Output, **options: Unpack[WriteOptions]) -> None:
        """Write the records in the pool's format. The files appear together and whole, or not at all.

        An `output` that is a folder, or ends in a slash, gets a shard for each file of the pool.
        """
        if self._subset.run.plan.only_cleans:
            check_only_cleaning(options)
        if self._subset.target.name is not None:
            refuse_what_needs_one_target(options)
        with Outputs(self._inputs, workers=self._subset.run.state.resources.workers) as outputs:
            for side in self._subset.run.pool.whole.sides:
                outputs.keep_out_of(side.searched, side.sources)
            asked = WriteChoices(**pick(options, WriteChoices))
            writer = SubsetWriter(output, asked, self._subset.run.pool, self._subset.run.plan, outputs)
            report = open_report(options, outputs)
            is_whole = self._provenance.group is SelectCommand and self._subset.target.name is None
            provenance = self._provenance.given(options, output=output if is_whole else FROM_PYTHON)
            writer.write(self._subset, provenance.as_dict)
            self._sizes = self._sizes or sizes_asked(self._subset, options)
            if report:
                report.write(self._subset, self._summary(provenance), self._sizes)

    @checked
    def to_arrow(self, **options: Unpack[AnnotationOptions]) -> Any:
        """Return the records as a pyarrow Table, with all their fields. `annotate` adds scores and weights."""
        subset, asked = self._subset, WriteChoices(**pick(options, WriteChoices))
        if len(subset.run.pool.sides) == 2:
            raise UsageError("the pool is a pair of corpora, which one table cannot hold; use .indices, or .write")
        annotations = asked.annotations(subset.run.pool)
        blocks = subset.with_weights(subset.records) if asked.annotate else subset.records
        named = annotations and annotations.with_targets(subset.target.part_names)
        return as_table(blocks, subset.run.scan.formats, named)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Let Polars, pandas and DuckDB take a selection as they take one another's tables."""
        return self.to_arrow().__arrow_c_stream__(requested_schema)
