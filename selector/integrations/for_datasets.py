"""Hugging Face `datasets`: add scores and weights to a data set, or keep its best rows."""

from collections.abc import Sized
from typing import Any, Unpack

from selector.api import ScoresAndWeights, Selector
from selector.errors import UsageError
from selector.keywords import checked
from selector.model.model import ONE_TARGET
from selector.options import Amount, Fields, SelectOptions
from selector.pipeline.records import checked_names


def add_scores(
    dataset: Any, selector: Selector, field: Fields = None, *, score_field: str = "score", weight_field: str = "weight"
) -> Any:
    """Add columns of what `selector.score` and `selector.weights` give. A stream stays a stream."""
    names = checked_names(score_field, weight_field)
    if selector.targets:
        raise UsageError(ONE_TARGET)

    def columns_of(rows: Any) -> ScoresAndWeights:
        columns = selector.score_and_weigh(rows, field=field)
        _check_rows_are_records(rows, len(columns.scores))
        return columns

    if _has_length(dataset, names):
        return _with_columns(dataset, names, *columns_of(dataset))

    def annotate(batch: dict[str, list[Any]]) -> dict[str, Any]:
        _check_free(list(batch), names)
        rows = [dict(zip(batch, values)) for values in zip(*batch.values())]
        return dict(zip(names, columns_of(rows)))

    return dataset.map(annotate, batched=True)


@checked
def filter_dataset(
    dataset: Any,
    selector: Selector,
    k: Amount = None,
    *,
    score_field: str = "score",
    weight_field: str = "weight",
    **options: Unpack[SelectOptions],
) -> Any:
    """Return the rows that `selector.select(dataset, **options)` chooses, with their scores and weights."""
    names = checked_names(score_field, weight_field)
    if not _has_length(dataset, names):
        raise UsageError("a streamed data set has no budget to spend; call add_scores, and filter by its score")
    selection = selector.select(dataset, k, **options)
    _check_rows_are_records(dataset, selection.summary["pool"]["records"])
    return _with_columns(dataset.select(selection.indices), names, selection.scores, selection.weights)


def _check_rows_are_records(rows: Sized, records: int) -> None:
    if records != len(rows):
        raise UsageError('passages are not rows of the data set; give keep="documents", or write a selection to a file')


def _has_length(dataset: Any, names: list[str]) -> bool:
    if isinstance(dataset, dict):
        raise UsageError(f"give one split of the data set: {', '.join(dataset)}")
    _check_free(dataset.column_names or [], names)
    return hasattr(dataset, "__len__")


def _check_free(columns: list[str], names: list[str]) -> None:
    taken = [name for name in names if name in columns]
    if taken:
        raise UsageError(f"the data set already has a column '{taken[0]}'; give another score_field or weight_field")


def _with_columns(dataset: Any, names: list[str], *columns: Any) -> Any:
    for name, values in zip(names, columns):
        dataset = dataset.add_column(name, values)
    return dataset
