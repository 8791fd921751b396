"""`selector mix`: how much of each source to take, and the corpus that takes that much.

The shares are those under which the target is likeliest, by EM over a language model of each source.
"""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from selector.corpus.corpus import Corpus, Data, input_files
from selector.corpus.excerpt import Excerpt, Limits
from selector.corpus.sampling import ALL
from selector.divergence.samples import Sample, named
from selector.errors import DataError, UsageError, check_range, flag
from selector.files.folders import MIXTURE
from selector.files.outputs import Outputs
from selector.files.places import OutputFolder
from selector.keywords import Options, checked, pick, read_count
from selector.model.inputs import Inputs, about
from selector.options import MethodChoice, MixCommand, RunningOptions
from selector.pipeline.invocation import named_files
from selector.pipeline.plan import SelectionPlan
from selector.pipeline.provenance import Provenance, paths_of
from selector.pipeline.records import write_records
from selector.pipeline.state import SelectorState
from selector.pipeline.subset import Subset
from selector.progress import log
from selector.scan.counts import MIN_COPY_TOKENS
from selector.scan.rows import Rows
from selector.strategies.strata import apportion
from selector.summary import as_json
from selector.text.counting import distinct, frequent, is_among, vocabulary_of
from selector.text.language_models import estimate
from selector.text.tokens import Tokens
from selector.threads import one_blas_thread, ordered_map

FOR_LENGTHS = Limits(records=5000, nbytes=16 << 20, bytes_of_each=ALL)
ORDER = 2
TARGET_TOKENS = 200_000
SOURCE_TOKENS, LEAST_SOURCE_TOKENS = 300_000, 20_000  # a smaller source does not cut the others down to its size
BLOCKS, RESAMPLES = 100, 200
MOST_STEPS, TOLERANCE = 500, 1e-6
NEGLIGIBLE = 0.001
MOST_OF = 0.8  # a quota; less is warned of
Entry = dict[str, Any]


@checked
def mix(target: Data | Corpus, sources: Sequence[Any] | dict[str, Any], **options: Unpack[MixCommand]) -> list[Entry]:
    """Return, in the order given, each source's `weight`: its share of the tokens of the mixture that suits the target.

    `low` and `high` bound that, and `probability` is its share of the records. With `tokens` and an `output` folder,
    the mixture is written, and each entry says what was `written` of its source.
    """
    given: Options = options
    budget = _budget_asked(given)
    state, wanted = SelectorState.asked(options), Corpus.of_target(target, options)
    listed = named(sources, "source")
    if len(listed) < 2:
        raise UsageError("give two or more sources to mix")
    corpora = [Corpus.of(data, options) for _, data in listed]
    files = input_files([wanted, *corpora]) + named_files(options)
    with Outputs(files, workers=state.resources.workers) as outputs, contextlib.closing(state.resources):
        folder = outputs.claim_folder(given["output"]) if budget else None
        shares = _find_shares(wanted, corpora, state.settings.seed, state.resources.workers)
        records = shares.weights / [_mean_tokens(corpus, state) for corpus in corpora]
        columns = zip(listed, shares.weights, shares.low, shares.high, records / records.sum())
        entries: list[Entry] = [
            {"source": name} | dict(zip(("weight", "low", "high", "probability"), map(float, numbers)))
            for (name, _), *numbers in columns
        ]
        if folder:
            parts = [
                Part.of(number, str(entry["source"]), entry["weight"], source, wanted, state, budget)
                for number, (entry, source) in enumerate(zip(entries, corpora), 1)
                if entry["weight"]
            ]
            written = _write_parts(parts, budget, given.get("max_epochs", 1), folder, outputs)
            entries = [entry | {"written": written.get(number)} for number, entry in enumerate(entries, 1)]
            paths = [path for _, data in listed for path in paths_of(data)]
            asked = Provenance(MixCommand).given(given, target=paths_of(target), source=paths, output=given["output"])
            first = entries[0] | {"provenance": asked.reading({"target": [wanted], "source": corpora}, given).as_dict()}
            outputs.open(folder.path_of(MIXTURE)).write(as_json([first, *entries[1:]]).encode() + b"\n")
        return entries


def _budget_asked(options: Options) -> int:
    """Return how many tokens to write, or 0."""
    if ("tokens" in options) != ("output" in options):
        raise UsageError("to write the mixture, give both --tokens and an -o folder")
    if "tokens" in options:
        check_range("tokens", budget := read_count(options["tokens"]), 1)
        check_range("max_epochs", options.get("max_epochs"), 1, 1000)
        return budget
    for name in [*pick(options, MethodChoice), "max_epochs"]:
        if name in options and name not in RunningOptions.__annotations__:
            raise UsageError(f"{flag(name)} is for writing the mixture; give --tokens and -o, or leave it out")
    return 0


def _mean_tokens(corpus: Corpus, state: SelectorState) -> float:
    sample = Excerpt.read(corpus, "source", state.settings.seed, FOR_LENGTHS)
    return float(sample.sides[0].counts.sum() / (len(sample) + sample.blank))


@dataclass(frozen=True)
class Shares:
    """Of the target's tokens, one for each source, with the ends of 95% intervals."""

    weights: np.ndarray
    low: np.ndarray
    high: np.ndarray


def _find_shares(target: Corpus, sources: list[Corpus], seed: int, workers: int) -> Shares:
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


@dataclass(frozen=True)
class Part:
    """A source that has a share, and as many of its best records as the whole budget would take."""

    number: int  # among all the sources, from 1
    name: str
    weight: float
    best: Subset

    @classmethod
    def of(
        cls, number: int, name: str, weight: float, source: Corpus, target: Corpus, state: SelectorState, tokens: int
    ) -> "Part":
        with about(name):
            fitted = state.fitted_to(Inputs([target], None, None, source))
            return cls(number, name, weight, Subset.chosen(fitted, source, SelectionPlan.asked({"tokens": tokens})))

    @property
    def size(self) -> int:
        """The tokens of the whole source."""
        return self.best.run.counts.totals["tokens"]

    @property
    def mean_length(self) -> float:
        return self.size / self.best.run.counts.totals["records"]

    def rows(self, tokens: int) -> Iterator[Rows]:
        """Yield whole epochs, and then the best records, up to so many tokens."""
        epochs, left = divmod(tokens, self.size)
        yield from itertools.chain(*[self.best.records] * epochs)
        for block in self.best.records:
            totals = np.cumsum(block["tokens"], dtype=np.int64)
            yield from filter(len, [block.where(totals <= left)])
            left -= int(totals[-1])
            if left <= 0:
                return

    def write(self, tokens: int, folder: OutputFolder, outputs: Outputs) -> dict[str, Any] | None:
        """Return what was written, if any record fits."""
        counts = [(len(block), int(block["tokens"].sum())) for block in self.rows(tokens)]
        if not counts:
            return None
        seen, (records, written) = self.best.run.scan.formats, map(sum, zip(*counts))
        file_name = f"{self.number}-{_stem(self.name)}{seen.to_write()[0].suffix}"
        with outputs.open_briefly(folder.path_of(file_name)) as file:
            write_records(self.rows(tokens), seen, 0, file)
        return {"file": file_name, "records": records, "tokens": written, "epochs": written / self.size}


def _write_parts(parts: list[Part], budget: int, epochs: int, folder: OutputFolder, outputs: Outputs) -> dict[int, Any]:
    """Return what was written of each part, by its number."""
    written, unspent = {}, 0
    # Records are not cut, so each source leaves some of its quota to the next. Short records can use that best.
    for part, quota in sorted(zip(parts, _quotas(parts, budget, epochs)), key=lambda each: -each[0].mean_length):
        written[part.number] = own = part.write(min(quota + unspent, part.size * epochs), folder, outputs)
        tokens = own["tokens"] if own else 0
        unspent += quota - tokens
        if tokens < MOST_OF * quota:
            log.warning(
                f"{part.name} has such long records that {tokens:,} of its {quota:,} tokens fit; raise --tokens"
            )
    return written


def _quotas(parts: list[Part], budget: int, epochs: int) -> list[int]:
    """What a source cannot give within its epochs goes to the others, in proportion."""
    weights = np.array([part.weight for part in parts])
    quotas = apportion(budget, weights, np.array([part.size * epochs for part in parts]))
    if (quotas < weights * budget - 1).any():
        outcome = "the others give more" if quotas.sum() == budget else f"the mixture has only {quotas.sum():,} tokens"
        short = parts[int(np.argmin(quotas / weights))].name
        log.warning(f"{short} is too small for its share, so {outcome}; a higher --max-epochs lets records repeat")
    return quotas.tolist()


def _stem(name: str) -> str:
    """Return a source's name as part of a file's."""
    return re.sub(r"\W+", "-", os.path.basename(name.rstrip("/")).partition(".")[0]).strip("-")[:60] or "source"
