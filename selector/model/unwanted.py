"""Check the examples of `--avoid`, and learn to tell their kind from the target's.

`blend` is fitted once to the target and once to the examples. Held-out records of both show how to weigh those two
scores against each other.
"""

from dataclasses import dataclass, replace

import numpy as np

from selector.corpus.corpus import Corpus
from selector.corpus.excerpt import Excerpt
from selector.errors import DataError, UsageError
from selector.methods.base import Method, Scorer
from selector.methods.blend import Blend
from selector.methods.wanted import rising_logistic, separation
from selector.model.cross_fit import Fitted, fit
from selector.model.languages import check_language
from selector.model.preparing import as_plain_as, without_repeats
from selector.model.ranker import LOG_ODDS, Contrast
from selector.model.teaching import Taught
from selector.progress import log
from selector.text.counting import distinct
from selector.text.table import Table
from selector.text.text import Text

ROLE = "text to avoid"
MIN_AUC = 0.65
MIN_JUDGED = 10  # records on each side, for an AUC that means anything

SPARED = 0.9  # of the target keeps its scores, at least, if there is a single example
RIDGE = 1.0


def check_sides(examples: Excerpt, sample: Excerpt, pool: Corpus | None) -> None:
    if len(examples.sides) > len(sample.sides):
        raise UsageError("--avoid has pairs but the pool does not; name one of its languages with --target-field")
    if len(examples.sides) < len(sample.sides):
        check_language(examples.sides[0].words, ROLE, sample.sides, pool)


def prepared(examples: Excerpt, targets: list[Excerpt], sample: Excerpt) -> Excerpt:
    """Return the examples as plain text, each once, and without those that a target has too."""
    examples = without_repeats(as_plain_as(examples, sample, ROLE))
    wanted = np.concatenate([np.empty(0, np.uint64), *(target.identities for target in targets)])
    is_wanted = np.isin(examples.sides[0].identities, wanted)
    if is_wanted.all():
        raise DataError("every example of --avoid is in the target too; take them out of the target, or give others")
    if is_wanted.any():
        log.warning(
            f"the target has {is_wanted.sum():,} of the {len(examples):,} examples of --avoid, so those count as "
            "wanted; take them out of one or the other"
        )
    return examples.take(np.flatnonzero(~is_wanted))


@dataclass(frozen=True)
class FittedContrast:
    """A contrast, and what it says of records that it was not trained on."""

    contrast: Contrast
    target_odds: np.ndarray
    example_odds: np.ndarray
    sample_unwantedness: np.ndarray

    @classmethod
    def of(cls, to_target: Fitted, to_examples: Fitted, sample: Text) -> "FittedContrast":
        target, examples = to_target.split.target, to_examples.split.target
        like_unwanted = replace(to_examples.scorer, guard=None)  # or junk would escape by scoring low
        of_target = _held_out(to_target), like_unwanted.score(target)
        of_examples = to_target.scorer.score(examples), _held_out(to_examples)

        inputs = np.hstack([of_target, of_examples]).T * [-1, 1]
        is_example = np.arange(len(inputs)) >= len(target)
        # Both sides weigh the same, since their sizes say nothing of what the pool holds.
        weight = 2 / (1 / len(target) + 1 / len(examples))
        hits, misses = is_example * weight / len(examples), ~is_example * weight / len(target)
        coefficients = rising_logistic(inputs, hits, misses, RIDGE)
        if len(examples) == 1:  # its own score flatters it, so only the target's can show how far it reaches
            odds = coefficients[0] + inputs[~is_example] @ coefficients[1:]
            coefficients[0] -= max(np.quantile(odds, SPARED) - LOG_ODDS[0], 0)

        identities = Table.of_rows(distinct(examples.identities).keys)
        contrast = Contrast(to_target.scorer, like_unwanted, coefficients, identities)
        of_sample = replace(contrast, like_target=None).unwantedness(sample, to_target.sample_scores)
        return cls(contrast, contrast.log_odds(*of_target), contrast.log_odds(*of_examples), of_sample)

    def beside(self, scorer: Scorer) -> Contrast:
        """Return the contrast for a ranker with this scorer, which the scan then need not run twice."""
        return replace(self.contrast, like_target=None) if scorer is self.contrast.like_target else self.contrast


def _held_out(fitted: Fitted) -> np.ndarray:
    """A single record cannot be held out, so it gets its score as it is."""
    is_held = np.isfinite(fitted.target_scores)
    return fitted.target_scores if is_held.all() else fitted.scorer.score(fitted.split.target)


def fit_contrasts(
    methods: list[Method],
    fitted: list[Fitted],
    examples: Excerpt,
    sample: Excerpt,
    general: Excerpt | None,
    workers: int,
) -> list[FittedContrast]:
    """Return one for each language of the examples. `fitted` is the first of the `methods`, by language."""
    untaught = [method.student if isinstance(method, Taught) else method for method in methods]
    blend = next((method for method in untaught if isinstance(method, Blend)), Blend())
    contrasts = []
    for side, (own, unwanted) in enumerate(zip(fitted, examples.sides)):
        background = sample.sides[side], general.sides[side] if general else None, own.split.seed, workers
        to_target = own if methods[0] is blend else fit(blend, own.split.target, *background)
        contrasts.append(FittedContrast.of(to_target, fit(blend, unwanted, *background), sample.sides[side]))
    _warn_if_alike(contrasts)
    return contrasts


def _warn_if_alike(contrasts: list[FittedContrast]) -> None:
    if min(len(contrasts[0].example_odds), len(contrasts[0].target_odds)) < MIN_JUDGED:
        return
    auc = max(separation(each.example_odds, each.target_odds) for each in contrasts)
    if auc < MIN_AUC:
        log.warning(
            f"the examples of --avoid can hardly be told from the target (only {auc:.0%} of the time, where 50% is "
            "chance), so little but their copies is avoided; give more of them, or take their kind out of the target"
        )
