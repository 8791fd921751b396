"""Jiang & Zhai's three experiments. Each domain in turn is the target, and the others are the source.

There are three seeds. The paper's gains for entity types are for speech and for blogs, and for POS its factor is 20.
"""

import random
from argparse import Namespace
from collections import defaultdict
from typing import Any

import numpy as np
import tasks
from common import arguments, mean_and_error, table
from sklearn.metrics import roc_auc_score
from tasks import Data

from selector import adapt
from selector.integrations import InstanceWeighting

PLAIN = {"prune": 0, "target_weight": 1, "bootstrap": "none"}
SOURCE_ONLY, POOLED = "source only", "source and labelled target"
# For each row: whether it has the labelled target, the unlabelled, its baseline, and its settings.
ROWS: dict[str, tuple[bool, bool, str, dict[str, Any]]] = {
    SOURCE_ONLY: (False, False, SOURCE_ONLY, {}),
    "prune all disagreements": (True, False, SOURCE_ONLY, {"prune": "all", "lambdas": (1, 0, 0)}),
    "standard bootstrap": (False, True, SOURCE_ONLY, {"bootstrap": "standard"}),
    "balanced bootstrap": (False, True, SOURCE_ONLY, {"bootstrap": "balanced"}),
    "balanced, no quotas": (False, True, SOURCE_ONLY, {"bootstrap": "balanced", "quotas": False}),
    POOLED: (True, False, POOLED, {}),
    "target × 10": (True, False, POOLED, {"target_weight": 10}),
    "target balanced": (True, False, POOLED, {"target_weight": "balanced"}),
    "target × 10, pruned": (True, False, POOLED, {"target_weight": 10, "prune": "all"}),
    "chosen by cross-validation": (True, False, POOLED, {"target_weight": "auto", "prune": "auto"}),
}
# Texts of source, labelled target and unlabelled target.
SIZES = {"pos": (1200, 40, 400), "entity_types": (4000, 100, 1500), "spam": (4500, 100, 1500)}
SIZES |= {"sentiment": (4500, 100, 1400)}


def results(task: tasks.Task, sizes: tuple[int, int, int], seeds: int) -> dict[str, np.ndarray]:
    """For each row, accuracy and AUC by target, averaged over seeds."""
    found = defaultdict(list)
    for whole, target, test in task.leave_one_out():
        for seed in range(seeds):
            order = np.random.default_rng(seed).permutation(np.unique(target.owners))
            labelled, unlabelled = np.split(order, [sizes[1], sizes[1] + sizes[2]])[:2]
            parts = {"source": whole.draw(sizes[0], seed), "target": target.take(labelled)}
            parts["unlabelled"] = target.take(unlabelled)
            for name, (*given, _, settings) in ROWS.items():
                used = {origin: part for (origin, part), kept in zip(parts.items(), [True, *given]) if kept}
                data, origin = Data.concat([*used.values()]), [o for o, part in used.items() for _ in part.labels]
                features, columns = data.features, np.unique(data.features.indices)  # the rest only cost time
                labels = np.where(np.array(origin) == "unlabelled", data.labels[0], data.labels)
                model = InstanceWeighting(task.model(seed), **PLAIN | settings).fit(
                    features[:, columns], labels, origin
                )
                held = test.features[:, columns]
                auc = roc_auc_score(test.labels, model.decision_function(held)) if len(model.classes_) == 2 else np.nan
                found[name].append([model.score(held, test.labels), auc])
    return {name: 100 * np.reshape(values, (-1, seeds, 2)).mean(axis=1) for name, values in found.items()}


def experiments(options: Namespace) -> None:
    """Baselines are given as they are, and the rows below each as gains over it."""
    columns = {}
    for name in options.tasks:
        found = results(getattr(tasks, name)(options.corpora), SIZES[name], options.seeds)
        shown = [found[row] - (found[baseline] if row != baseline else 0) for row, (_, _, baseline, _) in ROWS.items()]
        columns[name] = [mean_and_error(each[:, 0]) for each in shown]
        if name == "spam":
            columns["spam, AUC"] = [mean_and_error(each[:, 1]) for each in shown]
    table(["accuracy, %", *columns], zip(ROWS, *columns.values()))


def whole_command(options: Namespace) -> None:
    """`adapt` on the whole spam sets, with its own classifier and no target labels."""
    sets = [tasks.read_rows(path) for path in sorted((options.corpora / "spam").glob("*.jsonl"))]

    def gains(own: list[tasks.Row], seed: int) -> list[float]:
        source, own = (
            [row for other in sets if other is not own for row in other],
            random.Random(seed).sample(own, len(own)),
        )
        found = adapt(source, target=own[900:], test=own[:900], bootstrap="none", use_beta=False, seed=seed)
        plain, *others = found.summary["test"][:3]
        return [100 * (each[name] - plain[name]) for each in others for name in ("accuracy", "auc")]

    by_target = np.array([np.mean([gains(own, seed) for seed in range(options.seeds)], axis=0) for own in sets])
    cells = list(map(mean_and_error, by_target.T))
    table(["gain on spam", "accuracy", "AUC"], [["standard", *cells[:2]], ["balanced", *cells[2:]]])


if __name__ == "__main__":
    arguments(__doc__, experiments, whole_command, tasks=list(SIZES), seeds=3)
