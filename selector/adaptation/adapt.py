"""From labelled source, labelled target and unlabelled target to one weighted training set."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack

import numpy as np
from sklearn.base import clone

from selector.adaptation.estimator import InstanceWeighting
from selector.adaptation.heuristics import AUTO, MIN_LABELLED, ORIGINS, PLAIN, Heuristics
from selector.adaptation.labelled import ADDED, Columns, Labelled, class_name, classes_of
from selector.adaptation.text_classifier import classifier, judge
from selector.corpus.corpus import Corpus, Data, input_files
from selector.errors import DataError, UsageError
from selector.files.outputs import Destination, Outputs
from selector.formats.score_files import Object, kind_for_objects, write_objects
from selector.keywords import Options, checked, pick
from selector.methods.tfidf import Featurizer
from selector.model.inputs import Inputs
from selector.model.weights import MILD, warn_if_concentrated
from selector.options import AdaptCommand, HeuristicOptions
from selector.pipeline.invocation import named_files
from selector.pipeline.plan import SelectionPlan
from selector.pipeline.run import PoolRun
from selector.pipeline.state import SelectorState
from selector.progress import log
from selector.text.text import Text


@dataclass(frozen=True, repr=False)
class Adaptation:
    """`rows` is the training set. `summary` has the heuristics chosen, those tried, and any results on a test set."""

    rows: list[Object]
    summary: dict[str, Any]
    _inputs: list[os.stat_result]

    def __repr__(self) -> str:
        return f"<Adaptation of {len(self.rows):,} rows, by {self.summary['chosen']}>"

    def write(self, output: Destination) -> None:
        """As JSON Lines, or in the format that the name's suffix says."""
        with Outputs(self._inputs) as outputs:
            write_objects(self.rows, outputs.open(output))


class Parts(NamedTuple):
    """The training data, in the order of ORIGINS."""

    source: Labelled
    target: Labelled
    unlabelled: Labelled


@checked
def adapt(
    source: Data | Corpus,
    target_labelled: Data | Corpus | None = None,
    target: Data | Corpus | None = None,
    **options: Unpack[AdaptCommand],
) -> Adaptation:
    """Weigh the records by Jiang & Zhai's objective, and write them if there is an `output`."""
    if target is None and target_labelled is None:
        raise UsageError("give a --target without labels, a --target-labelled, or both")
    given: Options = options
    asked, state = pick(given, HeuristicOptions), SelectorState.asked(given)
    Heuristics(**asked)
    label_field, origin = str(given.get("label_field", "label")), Corpus.of(source, given)
    labelled, unlabelled, test = (
        None if data is None else Corpus.of_target(data, given, alone=False)
        for data in (target_labelled, target, given.get("test"))
    )
    inputs = input_files([origin, labelled, unlabelled, test]) + named_files(given)
    with Outputs(inputs) as outputs:
        file = outputs.open(given["output"]) if "output" in given else None
        if file:
            kind_for_objects(file)
        parts = Parts(
            Labelled.read(origin, "source", label_field),
            Labelled.read(labelled, "labelled target", label_field),
            Labelled.read(unlabelled, "target", None),
        )
        held = Labelled.read(test, "test set", label_field)
        classes = classes_of(parts.source.labels, parts.target.labels, held.labels)
        held = _unseen(held, parts.source.texts + parts.target.texts)
        columns = Columns.of(parts.source.objects[0], origin.reading.sides[0], label_field)
        columns.check(record for part in parts for record in part.objects)

        examples, summary = _weigh(parts, held, len(classes), state, asked)
        records = (both for part in parts for both in zip(part.objects, part.texts))
        rows = [
            columns.row(record, text, classes.get(label), *added)
            for (record, text), label, *added in zip(records, *(examples[name] for name in ("label", *ADDED)))
        ]
        if file:
            write_objects(rows, file)
    return Adaptation(rows, summary, inputs)


def _unseen(held: Labelled, trained_on: list[str]) -> Labelled:
    """Return the test set without the texts whose labels the classifier is given, since they would flatter it."""
    if not len(held):
        return held
    rows = np.flatnonzero(~np.isin(Text.of(held.texts).fingerprints, Text.of(trained_on).fingerprints))
    if not len(rows):
        raise DataError("every text of the test set is in the labelled training data; give a --test of other records")
    if len(rows) < len(held):
        log.warning(f"left out {len(held) - len(rows):,} records of the test set that the labelled training data has")
    return Labelled(*([column[row] for row in rows] for column in vars(held).values()))


def _weigh(
    parts: Parts, held: Labelled, classes: int, state: SelectorState, asked: dict[str, Any]
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return each record's label, origin, α, β and weight as columns, and the summary."""
    words = Text.of(text for part in parts for text in part.texts).words
    live = np.flatnonzero(words.counts)
    origins = np.repeat(ORIGINS, list(map(len, parts)))
    labels = np.array(["" if each is None else class_name(each) for part in parts for each in part.labels])
    featurize = Featurizer(words)
    data = {"X": featurize(words)[live], "y": labels[live], "origin": origins[live]}
    if asked.get("use_beta", AUTO):
        data["beta"] = np.append(_beta(parts, state), np.ones(len(labels) - len(parts.source)))[live]
    seed, min_ess = state.settings.seed, MILD if state.flattening.min_ess is None else 0  # else it is shaped already
    model = InstanceWeighting(classifier(classes, seed), min_ess=min_ess, random_state=seed, **asked).fit(**data)
    _warn_of_choices(model, asked)

    examples = {"label": labels.astype(object), "origin": origins}
    examples |= {"alpha": np.ones(len(labels)), "beta": np.ones(len(labels)), "weight": np.zeros(len(labels))}
    for name, values in examples.items():
        values[live] = model.examples_[name]
    summary = {"chosen": model.chosen_, "trials": model.trials_, "origins": _by_origin(examples)}
    if len(held):
        features, truth = featurize(Text.of(held.texts).words), np.array(list(map(class_name, held.labels)))
        variants = [*_variants(model, data), ("as written", model)]
        summary["test"] = [{"training": name, **judge(each, features, truth)} for name, each in variants]
    return examples, summary


def _beta(parts: Parts, state: SelectorState) -> np.ndarray:
    """Weigh the source's texts as a pool, against all of the target's."""
    pool = Corpus.of(parts.source.texts)
    fitted = state.fitted_to(Inputs.open({"target": parts.target.texts + parts.unlabelled.texts}, pool))
    run = PoolRun(fitted, pool, SelectionPlan())
    return run.joined(run.weigh(run.every_record(), "sample").weights)


def _warn_of_choices(model: InstanceWeighting, asked: dict[str, Any]) -> None:
    if "bootstrap" not in asked and model.chosen_["bootstrap"] != "none" and not model.trials_:
        log.warning(
            f"bootstrapping can hurt, and it takes {MIN_LABELLED} records of --target-labelled to check; "
            "--bootstrap none turns it off"
        )
    if asked.get("use_beta") is True and not model.chosen_["use_beta"]:
        log.warning("the source's weights are all equal, since no part of it is more like the target; try --min-ess 0")
    weights = model.examples_["weight"]
    warn_if_concentrated(*np.unique(weights[weights > 0], return_counts=True), "try a lower --target-weight")


def _by_origin(examples: dict[str, np.ndarray]) -> dict[str, dict[str, Any]]:
    weights = {origin: examples["weight"][examples["origin"] == origin] for origin in ORIGINS}
    return {
        origin: {"records": len(own), "used": int((own > 0).sum()), "lambda": own.sum() / examples["weight"].sum()}
        for origin, own in weights.items()
        if len(own)
    }


def _variants(model: InstanceWeighting, data: dict[str, Any]) -> Iterator[tuple[str, InstanceWeighting]]:
    """Each heuristic alone, beside the baselines."""
    labelled, unlabelled = (data["y"][data["origin"] == origin] for origin in ORIGINS[1:])
    settings: dict[str, dict[str, Any]] = {"source only": {"lambdas": (1, 0, 0)}}
    if len(labelled):
        settings |= {"pooled": {}} | {f"target × {a}": {"target_weight": a} for a in (5, 10, 20)}
        settings |= {"target balanced": {"target_weight": "balanced"}}
    if len(set(labelled)) > 1:
        settings |= {"target only": {"lambdas": (0, 1, 0)}, "prune all": {"prune": "all"}}
    if "beta" in data:
        settings |= {"weighted source": {"use_beta": True}}
    if len(unlabelled):
        settings |= {f"{kind} bootstrap": {"bootstrap": kind} for kind in ("standard", "balanced")}
    for name, own in settings.items():
        yield name, clone(model).set_params(**PLAIN | {"lambdas": None} | own).fit(**data)
