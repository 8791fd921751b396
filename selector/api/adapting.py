"""From labelled source, labelled target and unlabelled target to one weighted training set."""

import dataclasses
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from selector.api.labelled import ADDED, Columns, Labelled, class_name
from selector.api.selector import Selector, pop_options
from selector.corpus.corpus import Corpus, Data
from selector.corpus.objects import Object, write_objects
from selector.corpus.outputs import Destination, Outputs
from selector.corpus.reading import READING_OPTIONS, Fields, for_target
from selector.errors import DataError, UsageError
from selector.evaluation.classifier import Featurizer, classifier, judge
from selector.ngrams.text import Text
from selector.progress import log
from selector.weighting.estimator import InstanceWeighting
from selector.weighting.flattening import warn_if_concentrated
from selector.weighting.heuristics import AUTO, Heuristics
from selector.weighting.objective import ORIGINS
from selector.weighting.tuning import MIN_LABELLED, PLAIN

LEAKED = 0.05  # of a test set; a smaller share is stock phrases
HEURISTIC_OPTIONS = {field.name for field in dataclasses.fields(Heuristics)}
MAX_CLASSES = 200


@dataclass(frozen=True)
class Adaptation:
    """`rows` is the training set. `summary` has the heuristics chosen, those tried, and any results on a test set."""

    rows: list[Object]
    summary: dict[str, Any]
    _inputs: list[os.stat_result] = dataclasses.field(repr=False)

    def write(self, output: Destination) -> None:
        """As JSON Lines, or in the format that the name's suffix says."""
        with Outputs(self._inputs) as outputs:
            write_objects(self.rows, outputs.open(output))


def adapt(
    source: Data | Corpus,
    target_labelled: Data | Corpus | None = None,
    target: Data | Corpus | None = None,
    *,
    test: Data | Corpus | None = None,
    label_field: str | int = "label",
    target_field: Fields = None,
    **options: Any,
) -> Adaptation:
    """Weigh the records by Jiang & Zhai's objective. Other keywords are `InstanceWeighting`'s and `Selector`'s."""
    if target is None and target_labelled is None:
        raise UsageError("give a --target without labels, a --target-labelled, or both")
    reading, asked = pop_options(options, READING_OPTIONS), pop_options(options, HEURISTIC_OPTIONS)
    Heuristics(**asked)
    selector, own, label_field = Selector(**options), for_target(reading, target_field), str(label_field)
    origin = Corpus.of(source, **reading)
    corpora = [origin, *(None if data is None else Corpus.of(data, **own) for data in (target_labelled, target, test))]
    roles = {"source": label_field, "labelled target": label_field, "target": None, "test set": label_field}
    *parts, held = (Labelled.read(corpus, *role) for corpus, role in zip(corpora, roles.items()))
    classes = _classes(parts[0], parts[1], held)
    columns = Columns.of(parts[0].objects[0], origin.reading.sides[0], label_field)
    columns.check(record for part in parts for record in part.objects)

    text = Text.of(text for part in parts for text in part.texts)
    origins, live = np.repeat(ORIGINS, list(map(len, parts))), np.flatnonzero(text.words.counts)
    featurize, labels = (
        Featurizer(text.words),
        np.array(["" if each is None else class_name(each) for part in parts for each in part.labels]),
    )
    data = {"X": featurize(text.words)[live], "y": labels[live], "origin": origins[live]}
    if asked.get("use_beta", AUTO):
        beta = selector.fit(parts[1].texts + parts[2].texts, parts[0].texts).weights(parts[0].texts)
        data["beta"] = np.append(beta, np.ones(len(labels) - len(beta)))[live]
    model = InstanceWeighting(classifier(len(classes), selector.seed), random_state=selector.seed, **asked).fit(**data)
    _warn_of_choices(model, asked)

    examples = {"label": labels.astype(object), "origin": origins}
    examples |= {"alpha": np.ones(len(labels)), "beta": np.ones(len(labels)), "weight": np.zeros(len(labels))}
    for name, column in examples.items():
        column[live] = model.examples_[name]
    summary = {"chosen": model.chosen_, "trials": model.trials_, "origins": _by_origin(examples)}
    if len(held):
        if (seen := len(set(held.texts) & {*parts[0].texts, *parts[1].texts})) > LEAKED * len(held):
            log.warning(f"{seen:,} texts of the test set are in the labelled training data, which flatters the table")
        features, truth = featurize(Text.of(held.texts).words), np.array(list(map(class_name, held.labels)))
        variants = [*_variants(model, data), ("as written", model)]
        summary["test"] = [{"training": name, **judge(each, features, truth)} for name, each in variants]
    records = (both for part in parts for both in zip(part.objects, part.texts))
    rows = [
        columns.row(record, own, classes.get(label), *added)
        for (record, own), label, *added in zip(records, *(examples[name] for name in ("label", *ADDED)))
    ]
    return Adaptation(rows, summary, [file for corpus in corpora if corpus for file in corpus.files])


def _warn_of_choices(model: InstanceWeighting, asked: dict[str, Any]) -> None:
    if "bootstrap" not in asked and model.chosen_["bootstrap"] != "none" and not model.trials_:
        log.warning(
            f"bootstrapping can hurt, and it takes {MIN_LABELLED} records of --target-labelled to check; "
            "--bootstrap none turns it off"
        )
    if asked.get("use_beta") is True and not model.chosen_["use_beta"]:
        log.warning("β is the same for all records, since none of the source is like the target; try --min-ess 0")
    weights = model.examples_["weight"]
    warn_if_concentrated(*np.unique(weights[weights > 0], return_counts=True), "try a lower --target-weight")


def _classes(source: Labelled, *others: Labelled) -> dict[str, Any]:
    """Each class's name, and its label as the source stores it."""
    classes = {class_name(label): label for label in reversed(source.labels + others[0].labels)}
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise DataError(f"there are {len(classes):,} different labels, not 2 to {MAX_CLASSES}; check --label-field")
    for part in filter(len, others):
        own, known = set(map(class_name, part.labels)), set(map(class_name, source.labels))
        if not own & known:
            raise DataError(
                f"the source has the labels {sorted(known)[:5]} but the target {sorted(own)[:5]}; match them"
            )
        if own - known:
            log.warning(f"the source has no record with the labels {sorted(own - known)[:5]}")
    return classes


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
        settings |= {"β": {"use_beta": True}}
    if len(unlabelled):
        settings |= {f"{kind} bootstrap": {"bootstrap": kind} for kind in ("standard", "balanced")}
    for name, own in settings.items():
        yield name, clone(model).set_params(**PLAIN | {"lambdas": None} | own).fit(**data)
