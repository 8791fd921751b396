"""Encoders: their vectors beside their makers', what they find, and the index.

Vectors are compared over some hundred lines, for all-MiniLM-L6-v2 with mean and with CLS pooling,
distiluse-base-multilingual-cased-v2 (a Dense layer), sentence-t5-base and e5-small-v2 (a prompt). Across languages,
nine domains are looked for in 3,600 lines with paraphrase-multilingual-MiniLM-L12-v2.

The index is of Parquet rows with --vector-field. The target has its vectors too; embedding it would add some seconds.
"""

import random
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import SELECTOR, Haystack, arguments, measure, ranking, read_lines, table, warm
from quality import Task, precision

import selector
from selector import Selector
from selector.encoders.encoder import DEFAULT_ENCODER, Encoder, unit
from selector.text.text import Text

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MIXED_LINES, REAL_LINES, BEST = 6000, 80_000, 10_000


def agreement(options: Namespace) -> None:
    """The CLS-pooled model is the default's transformer with that pooling."""
    from sentence_transformers import SentenceTransformer

    lines = [line for line in read_lines(options.corpora / "haystack/pool.txt")[:400] if len(line.encode()) < 300]

    def row(kind: str, name: str, prompt: str | None = None) -> list[str]:
        theirs = unit(SentenceTransformer(name, device="cpu").encode(lines, prompt=prompt))
        ours = Encoder.asked({"encoder": name, "device": "cpu"}).vectors(Text.of(lines))
        return [kind, Path(name).name, f"{(ours * theirs).sum(axis=1).min():.5f}"]

    with tempfile.TemporaryDirectory() as folder:
        by_first_token = SentenceTransformer(DEFAULT_ENCODER, device="cpu")
        by_first_token[1].pooling_mode = "cls"
        by_first_token.save(f"{folder}/all-MiniLM-L6-v2", create_model_card=False)
        models = [
            ("mean", DEFAULT_ENCODER),
            ("CLS", f"{folder}/all-MiniLM-L6-v2"),
            ("Dense", "sentence-transformers/distiluse-base-multilingual-cased-v2"),
            ("T5, Dense", "sentence-transformers/sentence-t5-base"),
            ("prompt", "intfloat/e5-small-v2", "query: "),
        ]
        table(["kind", "model", "lowest cosine"], (row(*model) for model in models))


def _second_haystack(corpora: Path, domain: str) -> Task:
    """The pool is drawn from the lines of both haystacks alike, from the halves that no setting was chosen on."""
    folder, first = corpora / "second/haystack", Haystack(corpora / "haystack")
    planted = list(zip(read_lines(folder / "planted.txt"), read_lines(folder / "planted-labels.txt")))
    others = list(zip(read_lines(first.pool), first.labels()))
    pool, labels = zip(*random.Random(0).sample(planted[::2] + others[: len(others) // 2], MIXED_LINES))
    return Task(read_lines(folder / f"target/{domain}.txt"), list(pool), np.array(labels) == domain)


def genres(options: Namespace) -> None:
    tasks = [_second_haystack(options.corpora, domain) for domain in ("health_consumer", "dialogue_phone")]
    table(
        ["`bert-cosine`", "health_consumer", "dialogue_phone"],
        (
            [layers, *(precision(task, "bert-cosine", cache=options.cache, layers=layers) for task in tasks)]
            for layers in ("all", "last")
        ),
    )


def _across_languages(corpora: Path) -> Iterator[Task]:
    """An English target for each domain, and a German pool that has none of its translations."""
    paths = sorted(corpora.glob("parallel/*.de"))
    own = [random.Random(0).sample(lines[len(lines) // 2 :], 400) for lines in map(read_lines, paths)]
    for number, path in enumerate(paths):
        english = read_lines(path.with_suffix(".en"))
        target = random.Random(0).sample(english[: len(english) // 2], 200)
        yield Task(target, sum(own, []), np.repeat(np.arange(len(paths)) == number, 400))


def languages(options: Namespace) -> None:
    neural = {"cache": options.cache, "encoder": MULTILINGUAL}
    settings: dict[str, dict[str, Any]] = {
        "`blend`": {"method": "blend"},
        "`bert-cosine`": {"method": "bert-cosine", **neural},
        "`bert-cosine --layers last`": {"method": "bert-cosine", "layers": "last", **neural},
        "`bert-classifier`": {"method": "bert-classifier", **neural},
        "`--teacher bert-cosine`": {"method": "blend", "teacher": "bert-cosine", **neural},
    }
    tasks = list(_across_languages(options.corpora))
    rows = ([name, float(np.mean([precision(task, **own) for task in tasks]))] for name, own in settings.items())
    table(["", "R-precision"], rows)


def _write_with_vectors(path: Path, texts: list[str], blocks: Iterator[np.ndarray]) -> None:
    done, writer = 0, None
    for vectors in blocks:
        cells = pa.FixedSizeListArray.from_arrays(vectors.astype(np.float32).ravel(), vectors.shape[1])
        rows = pa.table({"text": texts[done : done + len(vectors)], "vector": cells})
        writer = writer or pq.ParquetWriter(path, rows.schema, use_dictionary=False)
        writer.write_table(rows)
        done += len(vectors)
    assert writer
    writer.close()


def index(options: Namespace) -> None:
    """Embedding a million lines takes an hour on two cores, so each vector mixes those of two lines of a source."""
    haystack, rng = Haystack(options.corpora / "haystack"), np.random.default_rng(0)
    encoder = Encoder.asked({"cache": options.cache}, all_layers=True)
    lines, sources = read_lines(haystack.pool)[:REAL_LINES], haystack.labels()[:REAL_LINES]
    real, by_source = encoder.vectors(Text.of(lines)), np.argsort(sources, kind="stable")
    starts, ends = (np.searchsorted(sources[by_source], sources, side) for side in ("left", "right"))
    first = rng.integers(REAL_LINES, size=options.records)
    second = by_source[rng.integers(starts[first], ends[first])]
    blocks = np.array_split(np.arange(options.records), options.records // 20_000)

    with tempfile.TemporaryDirectory() as name:
        pool, folder, target, model = (Path(name, each) for each in ("pool.parquet", "index", "t.parquet", "model"))
        texts = [f"{lines[row]} {number}" for number, row in enumerate(first)]
        _write_with_vectors(pool, texts, (real[first[own]] + 0.7 * real[second[own]] for own in blocks))
        made = selector.index(pool=pool, vector_field="vector", output=folder)
        print(made, f"Codes: {(folder / 'search.faiss').stat().st_size / options.records:.0f} bytes a record.\n")

        def row(domain: str) -> list[object]:
            examples = read_lines(haystack.target(domain))[:1000]
            _write_with_vectors(target, examples, iter([encoder.vectors(Text.of(examples))]))
            warm(folder), warm(pool)
            command = [*SELECTOR, "select", "-q", "--index", folder, "--target", target, "-k", BEST]
            whole, by_turns = measure(command, repeats=2), measure([*command, "--per-example"])
            selector.fit(index=folder, target=target, output=model)
            fitted, start = Selector.load(model), time.perf_counter()
            exact = ranking(fitted.score(pool, index=folder))[:BEST]
            seconds = time.perf_counter() - start
            recall = np.isin(fitted.select(pool, k=BEST, index=folder).indices, exact).mean()
            times = (f"{each:.1f}" for each in (whole.seconds, by_turns.seconds, seconds))
            return [domain, float(recall), *times, round(whole.megabytes)]

        def peak_with_fewer() -> float:
            """Of the last target's selection from a fifth of the pool, which shows what does not grow with it."""
            few = blocks[: len(blocks) // 5]
            _write_with_vectors(pool, texts, (real[first[own]] + 0.7 * real[second[own]] for own in few))
            selector.index(pool=pool, vector_field="vector", output=f"{folder}-small")
            command = [*SELECTOR, "select", "-q", "--index", f"{folder}-small", "--target", target, "-k", BEST]
            return measure(command).megabytes

        header = ["target", "of the exact best", "seconds", "with `--per-example`", "to score all", "peak MB"]
        table(header, map(row, options.targets))
        print(f"\nWith a fifth of the records: {peak_with_fewer():.0f} MB.")


if __name__ == "__main__":
    cache = Path(tempfile.gettempdir(), "selector-benchmark-vectors")
    targets = ["tweets", "law_statutes", "reviews"]
    arguments(__doc__, agreement, genres, languages, index, cache=cache, records=1_000_000, targets=targets)
