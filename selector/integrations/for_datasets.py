"""Hugging Face `datasets`: add scores and weights to a data set, or keep its best rows."""

from typing import Any

from selector.api.selector import Selector
from selector.corpus.reading import Fields
from selector.errors import UsageError
from selector.runners.writing import ANNOTATIONS


def add_scores(dataset: Any, selector: Selector, field: Fields = None) -> Any:
    """With `score` and `weight` columns, as `selector.score` and `selector.weights` give. A stream stays a stream."""
    if _has_length(dataset):
        return _with_columns(dataset, *selector._score_and_weigh(dataset, field=field))

    def annotate(batch: dict[str, list[Any]]) -> dict[str, Any]:
        _check_free(list(batch))
        rows = [dict(zip(batch, values)) for values in zip(*batch.values())]
        return dict(zip(ANNOTATIONS, selector._score_and_weigh(rows, field=field)))

    return dataset.map(annotate, batched=True)


def filter_dataset(dataset: Any, selector: Selector, **options: Any) -> Any:
    """The rows that `selector.select(dataset, **options)` chooses, with their `score` and `weight`."""
    if not _has_length(dataset):
        raise UsageError("a streamed data set has no budget to spend; call add_scores, and filter by its score")
    selection = selector.select(dataset, **options)
    return _with_columns(dataset.select(selection.indices), selection.scores, selection.weights)


def _has_length(dataset: Any) -> bool:
    if isinstance(dataset, dict):
        raise UsageError(f"give one split of the data set: {', '.join(dataset)}")
    _check_free(dataset.column_names or [])
    return hasattr(dataset, "__len__")


def _check_free(columns: list[str]) -> None:
    for name in set(ANNOTATIONS) & set(columns):
        raise UsageError(f"the data set already has a column '{name}'; rename or remove it")


def _with_columns(dataset: Any, *columns: Any) -> Any:
    for name, values in zip(ANNOTATIONS, columns):
        dataset = dataset.add_column(name, values)
    return dataset
