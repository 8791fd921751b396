"""The filter for pairs that are not fit to train a translation model on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from selector.errors import DataError, UsageError
from selector.filters.pairs.surface_checks import COPY_SHARE, Languages, Lengths, compared, shared_words
from selector.filters.pairs.translations import Translations, stems
from selector.keywords import Options
from selector.progress import log
from selector.scan.rows import Rows
from selector.scan.stages import Needs, PoolSample, RecordFilter, Records
from selector.summary import finite
from selector.text.counting import distinct
from selector.text.text import Text
from selector.text.tokens import WORDS

REASONS = ("untranslated", "wrong_language", "unequal_lengths", "misaligned")  # a pair gets the first that applies
SAMPLE_PAIRS = 60_000
SAMPLE_BYTES = 12 << 20
FEWEST_PAIRS = 100  # to learn languages and lengths from
FEWEST_TRANSLATIONS = 1000
LEAST_LEAD = 0.55  # 0.5 is chance


@dataclass(frozen=True)
class CleanPairs(RecordFilter):
    """A check is made once what it needs has been learned from the pool."""

    languages: Languages | None = None
    lengths: Lengths | None = None
    translations: Translations | None = None

    reason = "unclean_pairs"

    @classmethod
    def asked(cls, options: Options) -> "CleanPairs | None":
        return cls() if options.get("clean_pairs") else None

    @property
    def needs(self) -> Needs:  # type: ignore[override]
        return Needs(columns={"pair_fault": self._faults}, words=True)

    def prepared(self, sample: PoolSample) -> "CleanPairs":
        """Learn each check from the pairs that pass those before it."""
        texts = sample(SAMPLE_PAIRS, SAMPLE_BYTES)
        if len(texts) < 2:
            raise UsageError(
                "--clean-pairs needs a pool of pairs; give its other language as --pool-pair or --pair-field"
            )
        texts = CleanPairs().passing(_without_repeats(texts))
        if len(texts[0]) < FEWEST_PAIRS:
            _warn_of_few(len(texts[0]), FEWEST_PAIRS, "languages, lengths or translations, and drops only copies")
            return CleanPairs()
        languages = Languages.learn(compared(texts))
        texts = CleanPairs(languages).passing(texts)
        lengths = Lengths.learn(texts)
        texts = CleanPairs(None, lengths).passing(texts)
        if len(texts[0]) < FEWEST_TRANSLATIONS:
            _warn_of_few(len(texts[0]), FEWEST_TRANSLATIONS, "whether one side translates the other")
            return CleanPairs(languages, lengths)
        translations = Translations.learn(texts, lengths)
        if translations.lead < LEAST_LEAD:
            raise DataError(
                "--clean-pairs cannot learn from this pool, since most of its pairs match no better than shuffled "
                "ones; see whether its two languages are out of step"
            )
        return CleanPairs(languages, lengths, translations)

    def _examine(self, texts: list[Text]) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """Return a mask of the pairs for each reason, and the figures on which those rest."""
        texts = [text.under(WORDS) for text in texts]
        sides = compared(texts)
        figures = {"shared_words": shared_words(sides)}
        faults = {"untranslated": figures["shared_words"] >= COPY_SHARE}
        if self.languages:
            faults["wrong_language"], figures["foreign_words"] = self.languages.check(sides)
        if self.lengths:
            faults["unequal_lengths"], figures["length_factor"] = self.lengths.check(texts)
        if self.translations:
            figures["translation_margin"] = self.translations.scores(texts) - self.translations.threshold
            faults["misaligned"] = figures["translation_margin"] < 0
        return faults, figures

    def rejects(self, block: Rows) -> np.ndarray:
        return block["pair_fault"] >= 0

    def verdicts(self, block: Rows) -> dict[str, np.ndarray]:
        return {reason: block["pair_fault"] == number for number, reason in enumerate(REASONS)}

    def details(self, records: Records) -> list[dict[str, Any]]:
        _, figures = self._examine(records.sides)
        columns = [finite(values.astype(float).round(3).tolist()) for values in figures.values()]
        return [dict(zip(figures, row)) for row in zip(*columns)]

    def _faults(self, records: Records) -> np.ndarray:
        """Return the number of each pair's reason, or -1."""
        faults, _ = self._examine(records.sides)
        return np.select(list(faults.values()), [REASONS.index(reason) for reason in faults], -1).astype(np.int8)

    def passing(self, texts: list[Text]) -> list[Text]:
        faults, _ = self._examine(texts)
        rows = np.flatnonzero(~np.any(list(faults.values()), axis=0))
        return [text.take(rows) for text in texts]


def _without_repeats(texts: list[Text]) -> list[Text]:
    """Keep one pair for each sentence, or the copies of a misaligned pair would vouch for each other."""
    for number in range(2):
        rows = distinct(texts[number].derive(stems).fingerprints()).firsts
        texts = [text.take(rows) for text in texts]
    return texts


def _warn_of_few(count: int, needed: int, unchecked: str) -> None:
    log.warning(
        f"--clean-pairs has {count:,} distinct, usable pairs to learn from and needs {needed:,}, "
        f"so it does not check {unchecked}; give it a larger pool"
    )
