"""Fit once, then score, weigh or select."""

import dataclasses
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from selector import storage
from selector.amounts import read_count
from selector.api.choice import CHOICE_OPTIONS, Choice
from selector.api.choosing import Chooser
from selector.api.mistakes import warn_of_mistakes
from selector.api.model import Model
from selector.api.picking import Picker
from selector.api.preparing import as_plain_as, without_repeats
from selector.api.recipe import Recipe
from selector.api.running import Running
from selector.api.selection import Selection
from selector.api.training import Trained
from selector.corpus.compression import Decompressed, codec_of
from selector.corpus.corpus import Corpus, Data
from selector.corpus.outputs import Destination, Outputs
from selector.corpus.reading import READING_OPTIONS, Fields, for_target
from selector.corpus.spool import Spool
from selector.corpus.strings import Strings
from selector.errors import DataError, UsageError, check_range, flag
from selector.evaluation.explanation import Explanation, explain
from selector.methods import DEFAULT_METHOD
from selector.methods.export import export_arpa
from selector.ngrams.text import Text
from selector.runners.excerpt import Excerpt
from selector.runners.runner import Runner
from selector.selection.rows import column, regroup
from selector.selection.schedule import Schedule
from selector.threads import usable_cores
from selector.weighting.flattening import Flattening

FLATTENING_OPTIONS = {field.name for field in dataclasses.fields(Flattening)}
SCHEDULE_OPTIONS = {field.name for field in dataclasses.fields(Schedule)}
FILTER_OPTIONS = {"min_tokens", "max_tokens", "dedup", "exclude", "exclude_ngram", "order"}


class Selector:
    """Scores pool records by their closeness to a target.

    >>> s = Selector("ce-diff").fit("tweets.txt", "pool.txt")
    >>> s.select("pool.txt", k=1000).write("subset.txt", weights="weights.txt")

    A `str` or `Path` is a path, a list of `Path` is files, any other iterable is texts, and a `Corpus` is files with
    options for reading them. Keywords are the command line's options. The method's go to the constructor; those for
    reading go there too, or to each call.
    """

    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        *,
        seed: int = 0,
        workers: int | None = None,
        min_ess: float = Flattening.min_ess,
        max_weight: float | None = None,
        sample_size: int | str | None = None,
        rerank: str | None = None,
        shortlist: int | str | None = None,
        ray: str | None = None,
        work_dir: str | os.PathLike[str] | None = None,
        shard: str | None = None,
        **options: Any,
    ) -> None:
        self._reading = pop_options(options, READING_OPTIONS)
        listed, sampled = (None if size is None else read_count(size) for size in (shortlist, sample_size))
        self._recipe = Recipe(method, rerank, listed, seed, sampled, options)
        self._running = Running(usable_cores() if workers is None else workers, ray, work_dir, shard)
        self._flattening = Flattening(min_ess, max_weight)
        self.method, self.seed = method, seed
        self._fitted: Model | None = None
        self._targets: list[Excerpt] = []
        self._trained: Trained | None = None
        self._inputs: list[os.stat_result] = []
        self._last_pool: tuple[Any, dict[str, Any], Corpus] | None = None

    def close(self) -> None:
        """Give up the work directory, and leave the Ray cluster. A `with` block does this at its end."""
        self._running.close()

    def __enter__(self) -> "Selector":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def fit(
        self,
        target: Data | Corpus | None,
        pool: Data | Corpus | None = None,
        *,
        general: Data | Corpus | None = None,
        target_pair: Data | None = None,
        pool_pair: Data | None = None,
        general_pair: Data | None = None,
        target_field: Fields = None,
        share: Sequence[float] | None = None,
        **reading: Any,
    ) -> "Selector":
        """Learn from the target and a sample of the pool, or from `general` in place of that sample.

        With `share`, `target` and `target_pair` are lists with one entry per share, and the targets stay separate.
        """
        if target is None and any(method.needs_target for method in self._recipe.methods):
            raise UsageError("give a --target, or a --model that `selector fit` made")
        if pool is None and general is None:
            raise UsageError("give a --pool, or pipe one in")
        pool_corpus = None if pool is None else self._pool(pool, reading | {"pool_pair": pool_pair})
        own = for_target(self._reading | reading, target_field)
        targets = [Corpus.of(data, pair=pair, **own) for data, pair in _separate(target, target_pair, share)]
        general_corpus = None if general is None else Corpus.of(general, pair=general_pair, **self._reading | reading)
        self._inputs = [file for corpus in (*targets, general_corpus, pool_corpus) if corpus for file in corpus.files]

        wanted = [Excerpt.read(corpus, "target", self.seed) for corpus in targets]
        given = Excerpt.read(general_corpus, "general text", self.seed) if general_corpus else None
        work_dir = self._runner(pool_corpus).work_dir
        if not (work_dir and pool_corpus and pool_corpus.is_files):
            return self._fit(wanted, pool_corpus, given, share)
        facts: dict[str, Any] = {
            "the target": [each.digest() for each in wanted],
            "the general text": given and given.digest(),
        }
        facts |= self._recipe.versions() | {"--share": share} | pool_corpus.versions()
        self._fitted = work_dir.fitted(
            facts, lambda: self._fit(wanted, pool_corpus, given, share)._model, self._recipe.options
        )
        self._targets = wanted
        return self

    def _fit(
        self,
        targets: list[Excerpt],
        pool: Corpus | None,
        general: Excerpt | None = None,
        share: Sequence[float] | None = None,
    ) -> "Selector":
        targets = [without_repeats(target) for target in targets]
        limits = self._recipe.sample_limits(targets)
        sample = Excerpt.read(pool, "pool", self.seed, *limits, runner=self._runner(pool)) if pool else general
        assert sample
        targets = [as_plain_as(target, sample, "target") for target in targets]
        general = general and as_plain_as(general, sample, "general text")
        warn_of_mistakes(targets, sample, pool)
        self._fitted, self._trained = self._recipe.train(targets, sample, general, share, self._running.workers)
        self._targets = targets
        return self

    def score(self, pool: Data | Corpus, **reading: Any) -> np.ndarray:
        """One score per record. Higher is closer to the target; a record without tokens gets -inf."""
        return column(self._chooser(self._pool(pool, reading)).scan(), "score", np.float32)

    def weights(self, pool: Data | Corpus, **reading: Any) -> np.ndarray:
        """One β per record, on the scale fixed at `fit`: its mean over the pool sample is 1."""
        return self._score_and_weigh(pool, **reading)[1]

    def _score_and_weigh(self, pool: Data | Corpus, **reading: Any) -> tuple[np.ndarray, np.ndarray]:
        chooser = self._chooser(self._pool(pool, reading))
        blocks = [(block["score"], block["tokens"]) for block in chooser.scan()]
        scores, tokens = map(np.concatenate, zip((np.empty(0, np.float32), np.empty(0, np.int32)), *blocks))
        return scores, chooser.model.scale(self._flattening).weights(chooser.model.evidence_of(scores, tokens))

    def select(self, pool: Data | Corpus, k: int | str | None = None, **options: Any) -> Selection:
        """The best records, within one budget: `k`, `fraction`, `tokens` or `threshold`.

        With none, the automatic cut-off decides. The selection's weights have mean 1 over the selected records.
        """
        choice = Choice(k, **pop_options(options, CHOICE_OPTIONS))
        return self._select(self._pool(pool, options), choice, fixed_scale=False)._finish()

    def schedule(self, pool: Data | Corpus, epochs: int, **options: Any) -> list[Selection]:
        """One subset per epoch: an ever smaller top of the ranking, or with strategy="sample" a fresh draw."""
        schedule = Schedule(epochs, **pop_options(options, SCHEDULE_OPTIONS))
        choice = Choice(fraction=schedule.start, **pop_options(options, FILTER_OPTIONS))
        chooser = self._chooser(self._pool(pool, options), choice)
        best = chooser.chosen(Picker(chooser.model, chooser.pool, choice, self.seed, self._flattening, chooser.runner))
        rows = Spool(regroup(best))
        subsets = (schedule.subset(rows, epoch, chooser.tally.counts["records"], self.seed) for epoch in range(epochs))
        return [Selection(subset, chooser, self._flattening, False, self._inputs)._finish() for subset in subsets]

    def explain(self, text: str | None = None, top: int = 20) -> Explanation:
        """The words and pairs that pull most toward and away from the target: in `text`, or overall."""
        check_range("top", top, 1)
        scorer = self._model.first_scorer()
        if text is not None:
            return explain(scorer, Text.of([text]).under(self._model.rules), top, single=True)
        if not self._trained:
            raise UsageError("a saved model holds no spellings; give a --text, or --target in place of --model")
        split = self._trained.sides[0].split
        return explain(scorer, Text(Strings.concat([split.target.strings, split.held_pool.strings])), top, single=False)

    def save(self, path: Destination) -> None:
        with Outputs(self._inputs) as outputs:
            outputs.open(path).write(storage.dumps(self._model))

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> "Selector":
        """`options` may change what does not affect scores, such as `workers` and `min_ess`."""
        data = Path(path).read_bytes()
        if codec := codec_of(data):
            data = Decompressed(io.BytesIO(data), codec, os.fspath(path)).readall()
        model = storage.load(io.BytesIO(data), os.fspath(path), options)
        if not isinstance(model, Model):
            raise DataError(f"{path} is not a selector model; make one with `selector fit`")
        for name in (
            options.keys()
            - READING_OPTIONS
            - {"workers", "ray", "work_dir", "shard", "seed", "shortlist", *FLATTENING_OPTIONS}
            - storage.LOCAL_FIELDS
        ):
            raise UsageError(f"{flag(name)} was fixed when {path} was fitted; leave it out, or fit again")
        kept = {name: model.settings[name] for name in ("method", "rerank", "seed", *FLATTENING_OPTIONS)}
        loaded = cls(**kept | {name: value for name, value in options.items() if name not in storage.LOCAL_FIELDS})
        loaded._fitted, loaded._inputs = model, [os.stat(path)]
        return loaded

    def export_arpa(self, folder: str | os.PathLike[str]) -> None:
        """Write the language models of a newly fitted `ce-diff` or `ce` as target.arpa and pool.arpa."""
        if not self._trained:
            raise UsageError("language models can be exported only right after fitting")
        with Outputs(self._inputs) as outputs:
            export_arpa(self._trained.sides, Path(folder), outputs)

    # The command line streams through the methods below, where the public ones would collect arrays.

    @property
    def _model(self) -> Model:
        if not self._fitted:
            raise UsageError("the selector is not fitted yet; call fit(target, pool) or Selector.load(path)")
        return dataclasses.replace(self._fitted, settings=self._fitted.settings | vars(self._flattening))

    def _runner(self, pool: Corpus | None) -> Runner:
        return self._running.runner(pool, self._recipe.is_neural)

    def _pool(self, data: Data | Corpus, options: dict[str, Any]) -> Corpus:
        """A pool that is passed again keeps its options, and its copy on disk if it was a pipe or an iterator."""
        options = {name: value for name, value in options.items() if value is not None}
        for name in options.keys() - READING_OPTIONS - {"pool_pair"}:
            raise UsageError(f"there is no option '{name}' here; check its spelling")
        last, last_options, earlier = self._last_pool or (None, {}, None)
        if not (data is last or (isinstance(data, str | os.PathLike) and type(last) is type(data) and data == last)):
            last_options, earlier = {}, None
        if earlier and earlier.is_one_shot:
            return earlier
        options = last_options | options
        reading = self._reading | options
        corpus = Corpus.of(data, pair=reading.pop("pool_pair", None), **reading)
        corpus.reading.warned |= earlier.reading.warned if earlier else {}
        self._last_pool = data, options, corpus
        return corpus

    def _chooser(self, pool: Corpus, choice: Choice | None = None) -> Chooser:
        reading = for_target(self._reading | {"pair_field": None}, None)
        if self._running.shard and (self._recipe.shortlist or choice and choice.needs_whole_pool):
            raise UsageError(
                "a --shard can be cut only by --threshold; `selector score` the shards into one --work-dir, "
                "and then select without --shard"
            )
        choice = choice or Choice()
        others: Any = {
            name: Corpus.of(getattr(choice, name), **reading) for name in ("exclude", "have") if choice.has(name)
        }
        self._inputs += [file for corpus in others.values() for file in corpus.files]
        model = (
            Model.blank({"method": "saved scores"}) if choice.has("use_scores") and not self._fitted else self._model
        )
        runner = self._runner(pool)
        if runner.work_dir and pool.is_files and not choice.has("use_scores"):
            runner.work_dir.expect(pool, model.ranker)
        return Chooser(
            model, self._running.own_part(pool), dataclasses.replace(choice, **others), runner, self._recipe.shortlist
        )

    def _select(self, pool: Corpus, choice: Choice, fixed_scale: bool, with_records: bool = True) -> Selection:
        chooser = self._chooser(pool, choice)
        picker = Picker(chooser.model, chooser.pool, chooser.choice, self.seed, self._flattening, chooser.runner)
        return Selection(chooser.chosen(picker, with_records), chooser, self._flattening, fixed_scale, self._inputs)


def _separate(target: Any, pair: Any, shares: Sequence[float] | None) -> list[tuple[Any, Any]]:
    if shares is None:
        return [] if target is None else [(target, pair)]
    if not isinstance(target, list | tuple) or len(target) != len(shares) or len(pair or target) != len(target):
        raise UsageError("give one --share, and one --target-pair if any, for each --target")
    if not all(0 < share < float("inf") for share in shares):
        raise UsageError("each --share must be above 0")
    return list(zip(target, pair or [None] * len(target)))


def pop_options(options: dict[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: options.pop(name) for name in names & options.keys()}
