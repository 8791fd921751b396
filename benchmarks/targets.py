"""Targets of pages, instructions and test questions, what each piece of `blend` is worth, and the cut-off.

A target is 20 web pages on a subject, 30 of a genre, 30 instructions of a type, 20 news items, or three subjects with
42, 12 and 6 records. Test questions are from MMLU, GSM8K, MATH and HumanEval, and the wanted records are pages or code
on their subject. About 5% of a pool is wanted, or 12% with three subjects. The labels are noisy, and the settings were
chosen mainly on other labels of the same sets. In the second haystack, a domain is 0.5% to 4% of the pool.

In `worth`, a column has one to six cases, and pools of sentences have 16,000 lines at most. The rule for absent
subjects is for a pool that has nothing wanted, and the check of kinship keeps one subject from being split.
"""

import contextlib
import functools
import itertools
import json
import random
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import subject
from common import Haystack, arguments, r_precision, ranking, read_lines, table
from quality import Task, document_task

from selector import DataError, Selector
from selector.methods import blend, wanted
from selector.methods.blend import expert_mix, experts, spaces, subjects, word_space
from selector.model import cross_fit
from selector.text.text import Text

SHARE = 0.06  # of the pool is wanted, at most
Rows = list[dict[str, str]]


@functools.cache
def rows_of(corpora: Path, name: str) -> Rows:
    rows = map(json.loads, read_lines(corpora / f"third/{name}.jsonl"))
    return [{"group": str(number)} | row for number, row in enumerate(rows)]


def texts(rows: Rows) -> list[str]:
    return [row["text"] for row in rows]


def planted(target: list[str], own: Rows, others: Rows) -> Task:
    own = own[: int(len(others) * SHARE / (1 - SHARE))]
    return Task(target, texts(own + others), np.arange(len(own + others)) < len(own))


def by_labels(corpora: Path, name: str, sizes: dict[str, int]) -> Task:
    """Target and pool have no host or template in common. A target has four of those at least."""
    rows, target = rows_of(corpora, name), []
    for label, size in sizes.items():
        own = [row for row in rows if row["label"] == label]
        groups = list(dict.fromkeys(row["group"] for row in own))
        firsts = ([row for row in own if row["group"] in groups[:count]] for count in itertools.count(4))
        target += next(some for some in firsts if len(some) >= size)[:size]
    used = {row["group"] for row in target}
    rest = [row for row in rows if row["group"] not in used]
    own, others = ([row for row in rest if (row["label"] in sizes) == is_own] for is_own in (True, False))
    if len(sizes) == 1:
        return planted(texts(target), own, others)
    return Task(texts(target), texts(rest), np.array([row["label"] in sizes for row in rest]))


def each_label(size: int, **labels: str) -> Callable[[Path], Iterator[Task]]:
    return lambda corpora: (by_labels(corpora, name, {each: size}) for name in labels for each in labels[name].split())


def test_questions(corpora: Path) -> Iterator[Task]:
    exams = [line.split("\t", 1) for line in read_lines(corpora / "topics/exams.tsv")]
    pages = rows_of(corpora, "web_topics")
    for topic, exam in {"religion": "world_religions", "health": "nutrition", "finance_business": "marketing"}.items():
        own, others = ([row for row in pages if (row["label"] == topic) == is_own] for is_own in (True, False))
        yield planted([text for name, text in exams if name == exam][:200], own, others)
    around = pages + rows_of(corpora, "algorithms_java")[:150]
    for test, own_set in {
        "gsm8k": "openstax",
        "math_competition": "planetmath",
        "humaneval": "algorithms_python",
    }.items():
        yield planted(texts(rows_of(corpora, test))[:200], rows_of(corpora, own_set), around)


def three_subjects(corpora: Path) -> Iterator[Task]:
    for name, labels in [
        ("web_topics", "sports_fitness food_dining religion"),
        ("web_topics", "software_dev health travel"),
        ("zh_headlines", "sports realty game"),
        ("p3", "imdb sciq wiki_bio"),
    ]:
        yield by_labels(corpora, name, dict(zip(labels.split(), (42, 12, 6))))


PAGES = {
    "subject": each_label(20, web_topics="health crime_law software_dev history industrial"),
    "genre": each_label(30, web_formats="tutorial knowledge_article user_review q_a", core_en="how_to opinion"),
    "test questions": test_questions,
    "instructions": each_label(30, dolly="brainstorming creative_writing classification", p3="sciq social_i_qa xsum"),
    "not English": each_label(
        20, ar_news="finance", zh_headlines="science", tr_news="saglik", yo_news="health", ko_sentences="sports"
    ),
    "three subjects": three_subjects,
}


def shortened(tasks: Iterator[Task], step: int = 1) -> Iterator[Task]:
    return (
        Task(task.target, task.pool[:16_000], task.wanted[:16_000]) for task in itertools.islice(tasks, 0, None, step)
    )


SENTENCES = {
    "same source": lambda corpora: shortened(subject.same_source(corpora), 2),
    "typed otherwise": lambda corpora: shortened(subject.typed_otherwise(corpora), 3),
    "another source": lambda corpora: shortened(subject.other_source(corpora), 2),
    "10 examples": lambda corpora: shortened(subject.few_examples(corpora, 10), 3),
    "a third wanted": lambda corpora: [document_task(corpora)],
}


def f1(kept: np.ndarray, is_wanted: np.ndarray) -> float:
    return float(2 * is_wanted[kept].sum() / (len(kept) + is_wanted.sum()))


def kept_by(selector: Selector, pool: list[str]) -> np.ndarray:
    with contextlib.suppress(DataError):
        return selector.select(pool).indices
    return np.arange(0)


def families(options: Namespace) -> None:
    def judged(task: Task, method: str) -> tuple[float, float]:
        selector = Selector(method).fit(task.target, task.pool)
        return r_precision(selector.score(task.pool), task.wanted), f1(kept_by(selector, task.pool), task.wanted)

    def row(method: str) -> list[object]:
        means = [np.mean([judged(task, method) for task in make(options.corpora)], axis=0) for make in PAGES.values()]
        return [method, *(f"{ranked:.2f} / {cut:.2f}" for ranked, cut in means)]

    table(["R-precision / F1 of the cut-off", *PAGES], map(row, options.methods))


def without_expert(name: str) -> dict[str, Any]:
    return {
        "BY_SUBJECT": expert_mix.BY_SUBJECT | {name: 0},
        "BY_WORDS": tuple(set(expert_mix.BY_WORDS) - {name}),
        "AS_TYPED": tuple(set(expert_mix.AS_TYPED) - {name}),
    } | {"bayes": {"COMMON": (2, 3)}, "meaning": {"OUTSTANDING": 0}}.get(name, {})


# What is left out, the module whose names are patched for that, and their values.
WITHOUT: dict[str, tuple[Any, dict[str, Any]]] = {
    "nothing": (expert_mix, {"RIDGE": expert_mix.RIDGE}),
    **{f"expert `{name}`": (expert_mix, without_expert(name)) for name in experts.Experts._fields},
    "the check of depth": (expert_mix, {"DEPTHS": dict.fromkeys(expert_mix.DEPTHS, (-2, -1))}),
    "the check of typing": (expert_mix, {"MATCHES": (1e-9, 1e-8)}),
    "the rule for large domains": (expert_mix, {"COMMON": (2, 3)}),
    "the rule for absent subjects": (expert_mix, {"OUTSTANDING": 0}),
    "caution with tiny targets": (expert_mix, {"TINY": 0}),
    "parts": (experts, {"find_subjects": lambda *given: np.zeros(len(given[-1]), int)}),
    "the check of the parts' kinship": (subjects, {"LEAST_EVIDENCE": ((0, 1), (11, 11))}),
    "steadying by the pool": (word_space, {"ROUNDS": 0}),
    "the charge on length": (spaces, {"LENGTH_CHARGE": 0}),
}
CUT_WITHOUT: dict[str, dict[str, Any]] = {
    "nothing": {"GAP_WEIGHT": wanted.GAP_WEIGHT},
    "drawing the target's scores in": {"DEPTHS": (0, 0)},
    "the wider reading": {"NEAR": 2},
    "the pull of a gap": {"GAP_WEIGHT": 0},
    "the least recall": {"LEAST_RECALL": 0},
}


def each_left_out(task: Task) -> list[float]:
    """Return the R-precisions, and then the cut-off's F1s. Whatever a patch leaves as it was is worked out once."""
    pool, target, memory = Text.of(task.pool), Text.of(task.target), {}

    def once(owner: Any, name: str) -> Any:
        real = getattr(owner, name)
        return mock.patch.object(
            owner, name, lambda *given: memory.get(owner) or memory.setdefault(owner, real(*given))
        )

    def fitted(module: Any, values: dict[str, Any]) -> cross_fit.Fitted:
        with contextlib.ExitStack() as stack:
            stack.enter_context(mock.patch.multiple(module, **values))
            stack.enter_context(mock.patch.multiple(blend.Blend, has_two_steps=False, guards_against_junk=False))
            stack.enter_context(once(experts.WordSpace, "of"))
            if module is expert_mix:
                stack.enter_context(once(blend.ExpertTrainer, "of"))
                stack.enter_context(once(blend, "_train"))
            return cross_fit.fit(blend.Blend(), target.take(np.flatnonzero(target.counts)), pool, None, 0, 1)

    def cut(whole: cross_fit.Fitted, values: dict[str, Any]) -> float:
        with mock.patch.multiple(wanted, **values):
            threshold = wanted.estimate_wanted(whole.target_scores, whole.sample_scores).threshold
        return f1(np.flatnonzero(whole.sample_scores >= threshold), task.wanted)

    fits = [fitted(*patch) for patch in WITHOUT.values()]
    return [r_precision(each.sample_scores, task.wanted) for each in fits] + [
        cut(fits[0], values) for values in CUT_WITHOUT.values()
    ]


def worth(options: Namespace) -> None:
    """The first row of each table has the figures, and the others the change. The first step and junk play no part."""
    makers = {name: lambda corpora, make=make: shortened(make(corpora), 2) for name, make in PAGES.items()} | SENTENCES
    with ProcessPoolExecutor(options.processes) as processes:
        found = [processes.map(each_left_out, make(options.corpora)) for make in makers.values()]
        means = np.array([np.mean(list(each), axis=0) for each in found]).T
    for names, own in zip((WITHOUT, CUT_WITHOUT), np.split(means, [len(WITHOUT)])):
        cells = [
            [f"{value:.2f}" for value in own[0]],
            *([f"{value:+.2f}" for value in row - own[0]] for row in own[1:]),
        ]
        table(["without", *makers], ([name, *row] for name, row in zip(names, cells)))


def seeds(options: Namespace) -> None:
    """The first two cases of each family, with five seeds."""

    def spread(task: Task) -> float:
        counts = [len(kept_by(Selector(seed=seed).fit(task.target, task.pool), task.pool)) for seed in range(5)]
        return max(counts) / max(min(counts), 1)

    rows = ([name, *map(spread, itertools.islice(make(options.corpora), 2))] for name, make in PAGES.items())
    table(["most kept / least kept", "first", "second"], rows)


def second_haystack(options: Namespace) -> None:
    """Eight more domains, of 0.5% to 4%, shuffled into the haystack."""
    first, folder = Haystack(options.corpora / "haystack"), options.corpora / "second/haystack"
    lines = read_lines(first.pool) + read_lines(folder / "planted.txt")
    order = random.Random(0).sample(range(len(lines)), len(lines))
    pool = [lines[number] for number in order]
    labels = np.append(first.labels(), read_lines(folder / "planted-labels.txt"))[order]

    def judged(method: str, path: Path) -> list[float]:
        selector, is_wanted = Selector(method).fit(path, pool), labels == path.stem
        found = np.cumsum(is_wanted[ranking(selector.score(pool))])
        best = (2 * found / (np.arange(1, len(found) + 1) + is_wanted.sum())).max()
        return [found[is_wanted.sum() - 1] / is_wanted.sum(), f1(kept_by(selector, pool), is_wanted), best]

    means = (np.mean([judged(method, path) for path in folder.glob("target/*")], axis=0) for method in options.methods)
    rows = ([method, *map(float, own), float(own[1] / own[2])] for method, own in zip(options.methods, means))
    table(["", "R-precision", "automatic F1", "best F1", "ratio"], rows)


if __name__ == "__main__":
    arguments(__doc__, families, worth, seeds, second_haystack, methods=["blend", "ce-diff"], processes=2)
