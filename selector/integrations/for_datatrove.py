"""datatrove: a pipeline step that keeps the documents which a saved model scores well."""

import functools
import os
from typing import Any

import numpy as np

from selector.corpus.corpus import Corpus
from selector.errors import DataError, UsageError, import_extra
from selector.files.urls import is_remote, local_path, without_secrets
from selector.model.model import ONE_TARGET, Mixture
from selector.model.ranker import Ranker
from selector.model.reranking import Reranker
from selector.model.weights import Scale
from selector.pipeline.plan import SelectionPlan
from selector.pipeline.run import PoolRun
from selector.pipeline.state import SelectorState
from selector.progress import log
from selector.scan.budget import Budget
from selector.scan.rows import column

base_filter: Any = import_extra("datatrove.pipeline.filters.base_filter", "datatrove")

BATCH_SIZE = 1000


class _Loaded:
    """The model. datatrove writes a step's attributes to its logs, as JSON and as a pickle."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._is_secret = path != without_secrets(path)

    def __getstate__(self) -> dict[str, Any]:
        """Each worker loads the model for itself, unless it would need a secret for that."""
        return {"_is_secret": self._is_secret} | ({"state": self.state} if self._is_secret else {"_path": self._path})

    @functools.cached_property
    def state(self) -> SelectorState:
        return SelectorState.load(self._path, {"workers": 1})  # the executor runs a task on each core

    @functools.cached_property
    def scale(self) -> Scale:
        return self.state.model.scale(self.state.flattening)


class SelectorFilter(base_filter.BaseFilter):
    """Keeps documents that score at least `threshold`, or else that reach the model's automatic cut-off.

    `score_field` and `weight_field` name the keys of the metadata that get a document's score and weight. With
    `passages`, a document scores as its best passage of about so many tokens, as it does by default
    if the model was fitted on passages.
    """

    name = "Selector"

    def __init__(
        self,
        model: str | os.PathLike[str],
        threshold: float | None = None,
        *,
        passages: int | None = None,
        score_field: str | None = None,
        weight_field: str | None = None,
        batch_size: int = BATCH_SIZE,
        exclusion_writer: Any = None,
    ) -> None:
        if batch_size < 1:
            raise UsageError(f"batch_size must be at least 1, not {batch_size}")
        if score_field and score_field == weight_field:
            raise UsageError("score_field and weight_field must differ")
        super().__init__(exclusion_writer, batch_size)
        path = os.fspath(model) if is_remote(model) else os.path.abspath(local_path(model))
        self.model = without_secrets(path)
        self._loaded = _Loaded(path)
        self.score_field, self.weight_field = score_field, weight_field
        self._cutting = {} if passages is None else {"passages": passages, "keep": "documents"}
        self._check_model()
        self._budget = Budget(threshold=self._cutoff() if threshold is None else threshold)

    @property
    def threshold(self) -> float | None:
        return self._budget.threshold

    def _check_model(self) -> None:
        state = self._loaded.state
        if state.each:
            raise UsageError(ONE_TARGET)
        ranker = state.model.parts[0].ranker
        if isinstance(ranker, Reranker):
            if state.settings.shortlist:
                raise UsageError("a --shortlist is of a whole pool, which this step never sees; fit without one")
            ranker = ranker.first
        if isinstance(ranker, Ranker) and len(ranker.scorers) == 2:
            raise UsageError("the model is for sentence pairs, but a document has one text; fit it on one language")

    def _cutoff(self) -> float:
        model = self._loaded.state.model
        if isinstance(model.ranker, Mixture):
            raise UsageError("a model of several targets has no automatic cut-off; give a threshold")
        try:
            cutoff = model.cutoff()
        except DataError as error:
            raise DataError(f"{str(error).split(';')[0]}; give a threshold") from None
        if cutoff.warning:
            log.warning(f"the fitted pool has little like the target: {cutoff.comparison}; read what this step keeps")
        return cutoff.threshold

    def filter(self, doc: Any) -> bool | tuple[bool, str]:
        return self.filter_batch([doc])[0]

    def filter_batch(self, batch: list[Any]) -> list[bool | tuple[bool, str]]:
        state, texts = self._loaded.state, Corpus.of([{"text": doc.text} for doc in batch], {})
        pool = texts.with_passages(self._cutting, state.model.passages)
        blocks = list(PoolRun(state, pool, SelectionPlan()).every_record())
        scores = column(blocks, "score", np.float32)
        if self.score_field:
            # JSON has no -inf, which is the score of a document without tokens.
            _record(batch, self.score_field, [score if score > -np.inf else None for score in scores.tolist()])
        if self.weight_field:
            each = (self._loaded.scale.weights(state.model.standing_in(block.columns)) for block in blocks)
            _record(batch, self.weight_field, [weight for weights in each for weight in weights.tolist()])

        reasons = np.where(scores > -np.inf, "below_threshold", "without_tokens").tolist()
        return [True if kept else (False, reason) for kept, reason in zip(scores >= self._budget.lowest_key, reasons)]


def _record(batch: list[Any], key: str, values: list[Any]) -> None:
    for doc, value in zip(batch, values):
        if key in doc.metadata:
            raise DataError(f"document {doc.id} already has '{key}' in its metadata; name another field")
        doc.metadata[key] = value
