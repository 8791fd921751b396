"""`selector mix`: whether it finds a planted mixture, and whether its output trains a better language model.

Planted shares are from 0.05 to 0.4. For training, the target is 500 lines, and the next 500 are held out.
"""

import random
import tempfile
from argparse import Namespace
from pathlib import Path

import numpy as np
from common import Haystack, arguments, read_lines, table
from peers import WORD
from subsets import trigram_perplexity

import selector

TOKENS = 100_000
SHARES = (0.4, 0.25, 0.2, 0.1, 0.05)


def _sources(corpora: Path) -> dict[str, list[str]]:
    haystack = Haystack(corpora / "haystack")
    lines, labels = np.array(read_lines(haystack.pool), object), haystack.labels()
    return {str(label): list(lines[labels == label]) for label in np.unique(labels)}


def _words(line: str) -> list[str]:
    return WORD.findall(line.lower())


def _start(lines: list[str], tokens: float) -> list[str]:
    return lines[: np.searchsorted(np.cumsum([len(_words(line)) for line in lines]), tokens, "right")]


def planted(options: Namespace) -> None:
    """Targets of 20,000 tokens, from other stretches of five sources. A sixth source is not in them."""
    haystack, sources = Haystack(options.corpora / "haystack"), _sources(options.corpora)

    def row(seed: int) -> list[object]:
        names = random.Random(seed).sample(haystack.domains, len(SHARES) + 1)
        parts = (_start(read_lines(haystack.heldout(name)), 20_000 * share) for name, share in zip(names, SHARES))
        found = selector.mix(sum(parts, []), {name: sources[name] for name in names})
        cells = [f"{each['source']} {each['weight']:.3f}" for each in found]
        return [*cells, max(abs(each["weight"] - share) for each, share in zip(found, (*SHARES, 0)))]

    table([*map(str, SHARES), "0", "largest error"], map(row, range(5)))


def training(options: Namespace) -> None:
    """The haystack's twenty sources, and targets from none of them. A target's second half is held out."""
    sources = _sources(options.corpora)
    sizes = {name: sum(len(_words(line)) for line in lines) for name, lines in sources.items()}
    vocabulary = len({word for lines in sources.values() for line in lines for word in _words(line)})

    def drawn(shares: dict[str, float]) -> list[str]:
        total = sum(shares.values())
        return [line for name, share in shares.items() for line in _start(sources[name][:9000], TOKENS * share / total)]

    def row(name: str) -> list[str]:
        lines = read_lines(options.corpora / f"cross/{name}.txt")
        target, held = lines[: len(lines) // 2], lines[len(lines) // 2 :]
        with tempfile.TemporaryDirectory() as folder:
            found = selector.mix(target, sources, tokens=TOKENS, output=folder)
            written = [line for path in Path(folder).glob("*.txt") for line in read_lines(path)]
        weights = {each["source"]: each["weight"] for each in found}
        mixtures = [drawn(dict.fromkeys(sources, 1.0)), drawn(sizes), drawn(weights), written]
        return [name, *(f"{trigram_perplexity(each, held, 1 / vocabulary):.0f}" for each in mixtures)]

    table(["target", "uniform", "by size", "`mix`'s weights", "`mix`'s output"], map(row, options.targets))


if __name__ == "__main__":
    targets = ["biomed_abstracts.emea", "news_reuters.bbc", "reviews.ewt"]
    arguments(__doc__, planted, training, targets=targets)
