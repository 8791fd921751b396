"""The mixture of sources under which a target is likeliest, by EM over a language model of each."""

from dataclasses import dataclass

import numpy as np

from selector.corpus.corpus import Corpus
from selector.divergence.samples import Sample
from selector.errors import DataError
from selector.progress import log
from selector.scan.counts import MIN_COPY_TOKENS
from selector.text.counting import distinct, frequent, is_among, vocabulary_of
from selector.text.language_models import estimate
from selector.text.tokens import Tokens
from selector.threads import one_blas_thread, ordered_map

ORDER = 2
TARGET_TOKENS = 200_000
SOURCE_TOKENS, LEAST_SOURCE_TOKENS = 300_000, 20_000  # a smaller source does not cut the others down to its size
BLOCKS, RESAMPLES = 100, 200
MOST_STEPS, TOLERANCE = 500, 1e-6
NEGLIGIBLE = 0.001


@dataclass(frozen=True)
class Shares:
    """Of the target's tokens, one for each source, with the ends of 95% intervals."""

    weights: np.ndarray
    low: np.ndarray
    high: np.ndarray


def find_shares(target: Corpus, sources: list[Corpus], seed: int, workers: int) -> Shares:
    wanted = Sample.read(target, "target", TARGET_TOKENS, seed)
    samples = ordered_map(lambda source: Sample.read(source, "source", SOURCE_TOKENS, seed), sources, workers)
    texts = _equally_long([_without_repeats(_without_copies(sample, wanted)) for sample in samples], sources)
    vocabulary = vocabulary_of(frequent(_without_repeats(Tokens.concat([wanted.text.words, *texts])).hashes, 2))

    def bits(text: Tokens) -> np.ndarray:
        return estimate([text], vocabulary, ORDER)[0].table().sum_ngrams(wanted.text.words, ORDER)

    # Neighbouring records share a document, so they are resampled together.
    blocks = np.argsort(np.argsort(wanted.records, kind="stable")) * BLOCKS // len(wanted.records)
    return shares_of(np.column_stack(list(ordered_map(bits, texts, workers))), wanted.text.counts, blocks, seed)


def _without_copies(sample: Sample, target: Sample) -> Tokens:
    """The target must be new to every model, or a source that holds it would take all the weight."""
    is_copy = is_among(sample.text.identities, target.text.identities) & (sample.text.counts >= MIN_COPY_TOKENS)
    if is_copy.all():
        raise DataError(f"{sample.name} has nothing but the target's own text; leave it out of the sources")
    return sample.text.words.take(np.flatnonzero(~is_copy))


def _without_repeats(text: Tokens) -> Tokens:
    """Repeats make rare words look known, and a model that has met no unknown word expects none in the target."""
    is_kept = text.counts < MIN_COPY_TOKENS
    is_kept[distinct(text.fingerprints()).firsts] = True
    return text.take(np.flatnonzero(is_kept))


def _equally_long(texts: list[Tokens], sources: list[Corpus]) -> list[Tokens]:
    """A model of more text predicts everything better."""
    sizes = [int(text.counts.sum()) for text in texts]
    size = int(np.clip(min(sizes), LEAST_SOURCE_TOKENS, SOURCE_TOKENS))
    for own, source in zip(sizes, sources):
        if own < min(size, max(sizes)) / 2:
            log.warning(f"{source.name} has only {own:,} tokens to learn from, so its weight may come out too low")
    return [text.head(size) for text in texts]


@one_blas_thread
def shares_of(log_likelihoods: np.ndarray, lengths: np.ndarray, blocks: np.ndarray, seed: int) -> Shares:
    """Each row, a piece of the target, is taken to come from one source. Its logs are to base 2."""
    likelihoods = np.exp2(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True)).clip(1e-30)
    sources = likelihoods.shape[1]
    [weights] = _likeliest(likelihoods, lengths[:, None], np.full((1, sources), 1 / sources))

    kinds, members = np.unique(blocks, return_inverse=True)
    draws = np.random.default_rng(seed).multinomial(len(kinds), np.full(len(kinds), 1 / len(kinds)), RESAMPLES)
    starts = np.tile(weights + NEGLIGIBLE, (RESAMPLES, 1))
    resampled = _likeliest(likelihoods, draws.T[members] * lengths[:, None], starts, tolerance=NEGLIGIBLE / 10)
    low, high = np.quantile(resampled, [0.025, 0.975], axis=0)

    weights[weights < min(NEGLIGIBLE, weights.max())] = 0
    weights /= weights.sum()
    return Shares(weights, np.minimum(low, weights), np.maximum(high, weights))


def _likeliest(
    likelihoods: np.ndarray, counts: np.ndarray, weights: np.ndarray, tolerance: float = TOLERANCE
) -> np.ndarray:
    """Run EM from each row of weights. The pieces count as often as that row's column of `counts` says."""
    counts = counts / counts.sum(axis=0)
    for _ in range(MOST_STEPS):
        before, weights = weights, weights * ((counts / (likelihoods @ weights.T)).T @ likelihoods)
        if np.abs(weights - before).max() < tolerance:
            break
    return weights
