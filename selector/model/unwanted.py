"""Check the examples of `--avoid`, and learn to tell their kind from the target's."""

import numpy as np

from selector.corpus.corpus import Corpus
from selector.corpus.excerpt import Excerpt
from selector.errors import DataError, UsageError
from selector.methods.avoiding import FittedContrast
from selector.methods.base import Method
from selector.methods.blend import Blend
from selector.methods.fitting import Fitted, fit
from selector.methods.mixing import separation
from selector.methods.teaching import Taught
from selector.model.languages import check_language
from selector.model.preparing import as_plain_as, without_repeats
from selector.progress import log

ROLE = "text to avoid"
MIN_AUC = 0.65
MIN_JUDGED = 10  # records on each side, for an AUC that means anything


def check_sides(examples: Excerpt, sample: Excerpt, pool: Corpus | None) -> None:
    if len(examples.sides) > len(sample.sides):
        raise UsageError("--avoid has pairs but the pool does not; name one of its languages with --target-field")
    if len(examples.sides) < len(sample.sides):
        check_language(examples.sides[0].words, ROLE, sample.sides, pool)


def prepared(examples: Excerpt, targets: list[Excerpt], sample: Excerpt) -> Excerpt:
    """Return the examples as plain text, each once, and without those that a target has too."""
    examples = without_repeats(as_plain_as(examples, sample, ROLE))
    wanted = np.concatenate([target.identities for target in targets])
    is_wanted = np.isin(examples.sides[0].identities, wanted)
    if is_wanted.all():
        raise DataError("every example of --avoid is in the target too; take them out of the target, or give others")
    if is_wanted.any():
        log.warning(
            f"the target has {is_wanted.sum():,} of the {len(examples):,} examples of --avoid, so those count as "
            "wanted; take them out of one or the other"
        )
    return examples.take(np.flatnonzero(~is_wanted))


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
            f"the examples of --avoid can hardly be told from the target (AUC {auc:.2f}, where 0.5 is chance), so "
            "little but their copies is avoided; give more of them, or take their kind out of the target"
        )
