"""--clean-pairs: the noise that it keeps out of a subset, and the clean pairs that it costs.

The spoiled pairs are copied, in a wrong language, cut or padded, or misaligned. The settings were chosen on four other
domains.
"""

import argparse
import random
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from common import SELECTOR, Haystack, arguments, measure, read_lines, table

import selector

TUNING = ["chat", "it", "koran", "ted"]  # the settings were chosen on a pool of these alone
REPORTED = ["law", "lectures", "medical", "subtitles", "tatoeba"]
KINDS = ["copy", "language", "length", "misaligned"]
TARGET_PAIRS = 500


@dataclass(frozen=True)
class Pair:
    de: str
    en: str
    domain: str
    kind: str = "clean"  # as published, which some real noise is too


def domain_pairs(corpora: Path, domain: str) -> list[Pair]:
    sides = (read_lines(corpora / "parallel" / f"{domain}.{language}") for language in ("de", "en"))
    return [Pair(de, en, domain) for de, en in zip(*sides)]


def foreign_lines(corpora: Path) -> list[str]:
    haystack = Haystack(corpora / "haystack")
    labelled = zip(read_lines(haystack.pool), haystack.labels())
    return [line for line, label in labelled if label in ("fr_web", "zh_web")]


def spoiled(pair: Pair, following: list[Pair], foreign: str, kind: str, rng: random.Random) -> Pair:
    side, other = rng.sample(["de", "en"], 2)
    words, neighbour = getattr(pair, side).split(), rng.choice(following[:3])
    as_long = min(
        (getattr(each, side) for each in following), key=lambda text: abs(len(text) - len(getattr(pair, side)))
    )
    ways = {
        "copy": [{side: getattr(pair, other)}],
        "language": [{side: foreign}, {"de": pair.en, "en": pair.de}, {side: getattr(neighbour, other)}],
        "length": [
            {side: " ".join(words[: max(len(words) // 3, 1)])},
            {side: " ".join(words + getattr(neighbour, side).split() * 2)},
        ],
        "misaligned": [{side: getattr(neighbour, side)}, {side: as_long}],
    }
    changed = replace(pair, **rng.choice(ways[kind]))
    return pair if changed == pair else replace(changed, kind=kind)


def noisy_pool(corpora: Path, domains: list[str], noise: float, size: int | None = None) -> list[Pair]:
    """Shuffle the domains, less their targets.

    A misaligned pair has a side from one to three lines further on, or the one most like it in length of the next ten.
    """
    rng, foreign, pool = random.Random(0), foreign_lines(corpora), []
    for domain in domains:
        pairs = domain_pairs(corpora, domain)[TARGET_PAIRS:]
        for number, pair in enumerate(pairs):
            following = [pairs[(number + step) % len(pairs)] for step in range(1, 11)]
            is_noise = rng.random() < noise
            pool.append(spoiled(pair, following, rng.choice(foreign), rng.choice(KINDS), rng) if is_noise else pair)
    return rng.sample(pool, size or len(pool))


def write_pairs(pairs: list[Pair], stem: Path) -> list[Path]:
    paths = [stem.with_suffix(".de"), stem.with_suffix(".en")]
    for path in paths:
        path.write_text("".join(getattr(pair, path.suffix[1:]) + "\n" for pair in pairs), encoding="utf-8")
    return paths


def compare(corpora: Path, pool: list[Pair], domains: list[str]) -> None:
    """For each domain, select half as many pairs as the pool has of it, without the filter and with it."""
    kinds = np.array([pair.kind for pair in pool])
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        de, en = write_pairs(pool, Path(folder, "pool"))
        for domain in domains:
            target, target_pair = write_pairs(domain_pairs(corpora, domain)[:TARGET_PAIRS], Path(folder, "target"))
            model = selector.Selector().fit(target, de, target_pair=target_pair, pool_pair=en)
            size = sum(pair.domain == domain for pair in pool) // 2
            before = model.select(de, pool_pair=en, k=size).indices
            after = model.select(de, pool_pair=en, k=size, clean_pairs=True).indices
            lost = np.mean(~np.isin(before[kinds[before] == "clean"], after))
            left = Counter(kinds[after])
            noise = [np.mean(kinds[chosen] != "clean") for chosen in (before, after)]
            rows.append([domain, size, *noise, *(left[kind] / size for kind in KINDS), lost])
    means = np.mean([row[2:] for row in rows], axis=0)
    rows.append(["mean", "", *means])
    header = ["Target", "Pairs", "Noise without", "Noise with", *KINDS, "Clean pairs lost"]
    table(header, ([*row[:2], *(f"{share:.1%}" for share in row[2:])] for row in rows))


def tuning(options: argparse.Namespace) -> None:
    compare(options.corpora, noisy_pool(options.corpora, TUNING, 0.25), TUNING)


def noisy(options: argparse.Namespace) -> None:
    compare(options.corpora, noisy_pool(options.corpora, TUNING + REPORTED, 0.25), REPORTED)


def small(options: argparse.Namespace) -> None:
    compare(options.corpora, noisy_pool(options.corpora, REPORTED, 0.25, 4000), REPORTED)


def clean(options: argparse.Namespace) -> None:
    compare(options.corpora, noisy_pool(options.corpora, TUNING + REPORTED, 0), REPORTED)


def speed(options: argparse.Namespace) -> None:
    pool = noisy_pool(options.corpora, TUNING + REPORTED, 0.25) * options.copies
    with tempfile.TemporaryDirectory() as folder:
        de, en = write_pairs(pool, Path(folder, "pool"))
        target = write_pairs(domain_pairs(options.corpora, "law")[:TARGET_PAIRS], Path(folder, "target"))
        command = [*SELECTOR, "select", "--target", target[0], "--target-pair", target[1], "-k", "10k", "--quiet"]
        command += [
            "--pool",
            de,
            "--pool-pair",
            en,
            "-o",
            Path(folder, "out.de"),
            "--output-pair",
            Path(folder, "out.en"),
        ]
        runs = {"without": measure(command, 2), "with": measure([*command, "--clean-pairs"], 2)}
        size = (de.stat().st_size + en.stat().st_size) / 1e6
    rows = ([name, f"{size:.0f}", f"{run.seconds:.1f}", f"{run.megabytes:.0f}"] for name, run in runs.items())
    table(["--clean-pairs", "Pool, MB", "Seconds", "Peak memory, MB"], rows)


if __name__ == "__main__":
    arguments(__doc__, tuning, noisy, small, clean, speed, copies=50)
