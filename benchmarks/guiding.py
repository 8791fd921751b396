"""What a query, labels and a judge gain, whether the judge's interval holds, and how fast a review is.

Labels go to the best records that have none, ten and then forty. The settings were chosen on other labels. The interval
is checked in 20 whole runs with a budget of 150. SmolLM2 was served by `transformers serve`, and asked about 50 of
SIB-200's English sentences for "health and medicine".
"""

import json
import shlex
import sys
import tempfile
import time
import zlib
from argparse import Namespace
from pathlib import Path

import numpy as np
from common import SELECTOR, Haystack, arguments, grow, measure, r_precision, ranking, table
from quality import Task
from targets import PAGES, by_labels, f1, kept_by

import selector
from selector import Selector

QUERIES = {  # model-written
    "health": "Pages about health, medicine and treatments.",
    "crime_law": "Anything on crime, courts and legal matters.",
    "software_dev": "programming, code and software engineering",
    "history": "Articles that discuss history.",
    "industrial": "Pages about factories, mining, farming and construction.",
}
FAMILIES = ("subject", "genre", "test questions")
JUDGE = """
import json, sys, unicodedata
answers = {unicodedata.normalize("NFC", text).strip(): label for text, label in json.load(open(sys.argv[1])).items()}
for line in sys.stdin:
    print(answers[json.loads(line)["text"].strip()], flush=True)
"""


def judge_for(texts: list[str], labels: np.ndarray, folder: str) -> dict[str, str]:
    """Return the options for a judge that gives these labels, and that has no saved answers."""
    known, answers = Path(folder, "known.json"), Path(folder, "answers.jsonl")
    known.write_text(json.dumps(dict(zip(texts, labels.astype(int).tolist()))))
    answers.unlink(missing_ok=True)
    return {"judge": shlex.join([sys.executable, "-c", JUDGE, str(known)]), "labelled": str(answers)}


def queries(options: Namespace) -> None:
    def judged(label: str) -> list[float]:
        task = by_labels(options.corpora, "web_topics", {label: 20})
        ways = Selector().fit(task.target, task.pool), Selector().fit(None, task.pool, query=QUERIES[label])
        return [r_precision(each.score(task.pool), task.wanted) for each in ways]

    table(["20 pages", "one sentence"], [np.mean(list(map(judged, QUERIES)), axis=0).tolist()])


def corrections(options: Namespace) -> None:
    """Labels and the judge see the pool's even rows, and the figures are of its odd ones."""

    def judged(task: Task, folder: str) -> list[tuple[float, float]]:
        seen, unseen, is_wanted = task.pool[::2], task.pool[1::2], task.wanted[::2]
        fits, rows = [Selector().fit(task.target, seen)], np.arange(0)
        for count in (10, 40):
            best = ranking(fits[-1].score(seen))
            rows = np.append(rows, best[~np.isin(best, rows)][:count])
            labels = [{"text": seen[row], "label": bool(is_wanted[row])} for row in rows]
            fits.append(Selector().fit(task.target, seen, labelled=labels))
        is_wrong = np.array([zlib.crc32(text.encode()) % 10 == 0 for text in seen])
        asking = judge_for(seen, is_wanted ^ is_wrong, folder)
        fits.append(
            Selector(judge=asking["judge"], teacher_budget=150).fit(task.target, seen, labelled=asking["labelled"])
        )
        truth = task.wanted[1::2]
        return [(r_precision(each.score(unseen), truth), f1(kept_by(each, unseen), truth)) for each in fits]

    with tempfile.TemporaryDirectory() as folder:
        found = [np.array([judged(task, folder) for task in PAGES[name](options.corpora)]) for name in FAMILIES]
    falls = np.vstack([each[:, :, 0] - each[:, :1, 0] for each in found]).min(axis=0)
    rows = (
        [way, *("{:.2f} / {:.2f}".format(*each[:, number].mean(axis=0)) for each in found), f"{falls[number]:.2f}"]
        for number, way in enumerate(("the target alone", "10 labels", "50 labels", "150 answers of a judge"))
    )
    table(["R-precision / F1 of the cut-off", *FAMILIES, "worst change"], rows)


def intervals(options: Namespace) -> None:
    """Whole runs with a judge that is never wrong."""
    covered, widths = [], []
    with tempfile.TemporaryDirectory() as folder:
        for label in QUERIES:
            task, subset = by_labels(options.corpora, "web_topics", {label: 20}), Path(folder, "subset.jsonl")
            pool = [{"text": text, "wanted": bool(wanted)} for text, wanted in zip(task.pool, task.wanted)]
            Path(folder, "pool.jsonl").write_text("".join(json.dumps(each) + "\n" for each in pool))
            for seed in range(options.seeds):
                asking = judge_for(task.pool, task.wanted, folder)
                job = {"query": QUERIES[label], "pool": Path(folder, "pool.jsonl"), "k": 50 * (seed + 2), "seed": seed}
                low, high = selector.select(**job, **asking, teacher_budget=150, output=subset)["precision"]["interval"]
                covered.append(low <= np.mean([json.loads(line)["wanted"] for line in subset.open()]) <= high)
                widths.append(high - low)
    table(["runs", "covered", "mean width"], [[len(covered), int(sum(covered)), float(np.mean(widths))]])


def speed(options: Namespace) -> None:
    """Reviews of 2 GB of lines, and then scans of those by the model with their labels and by one without."""
    import pexpect

    haystack = Haystack(options.corpora / "haystack")
    starts = {
        "a query": ["--query", "medical research"],
        "a target": ["--target", str(haystack.target("biomed_abstracts"))],
    }
    with tempfile.TemporaryDirectory() as folder:
        pool, labels = grow(haystack.pool, options.megabytes, Path(folder, "pool.txt")), Path(folder, "labels.jsonl")

        # A first run compiles the kernels.
        measure([*SELECTOR, "score", "-q", *starts["a query"], "--pool", haystack.target("tweets")])

        def waits(start: list[str]) -> list[float]:
            labels.unlink(missing_ok=True)
            program, *words = map(str, [*SELECTOR, "review", *start, "--pool", pool, "--labelled", labels])
            seconds, asked, terminal = [], time.perf_counter(), pexpect.spawn(program, words, timeout=120)
            terminal.delaybeforesend = None
            for _ in range(60):
                terminal.expect(r"\[q\]uit")
                seconds.append(time.perf_counter() - asked)
                time.sleep(0.2)
                asked = time.perf_counter()
                terminal.send("y" if b"patients" in terminal.before else "n")
            terminal.close(force=True)
            return [seconds[0], float(np.median(seconds[1:])), max(seconds[1:])]

        table(
            ["seconds", "first record", "next: median", "most"], [[name, *waits(own)] for name, own in starts.items()]
        )

        def rate(*more: object) -> float:
            model = Path(folder, "model")
            measure([*SELECTOR, "fit", "-q", *starts["a target"], "--pool", pool, *more, "-o", model])
            scan = [*SELECTOR, "select", "-q", "--model", model, "--pool", pool, "-k", "10k"]
            return options.megabytes / measure(scan, repeats=2).seconds

        table(["MB/s without labels", "with them"], [[rate(), rate("--labelled", labels)]])


if __name__ == "__main__":
    arguments(__doc__, queries, corrections, intervals, speed, megabytes=2000, seeds=4)
