"""The corpora that a fit reads."""

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from selector.amounts import read_fraction
from selector.corpus.corpus import Corpus, Data, input_files
from selector.corpus.pairing import partner_files, partners
from selector.corpus.passages import as_for_fitting
from selector.errors import UsageError, flag
from selector.files.urls import without_secrets
from selector.keywords import Options
from selector.model.languages import has_pair_field
from selector.model.targets import each_target

SIDES = ("target", "target_pair")
NOT_WITH_LABELS = ("target", "target_pair", "general", "general_pair", "avoid", "share", "each", "model", "use_scores")


@dataclass(frozen=True)
class Inputs:
    targets: list[Corpus]
    shares: Sequence[float] | None  # one for each target, if they stay separate
    general: Corpus | None
    pool: Corpus | None
    avoid: Corpus | None = None
    names: list[str] = field(default_factory=list)  # one for each target, with --each
    labelled: Corpus | None = None
    label_field: str = "label"

    @classmethod
    def open(cls, options: Options, pool: Corpus | None) -> "Inputs":
        for role in ("target", "general"):
            if f"{role}_pair" in options and options.get(role) is None:
                raise UsageError(f"each {flag(role)}-pair needs {flag(role)}")
        if "labelled" in options:
            return cls._of_labels(options, pool)
        if "label_field" in options:
            raise UsageError("--label-field needs --labelled")
        general = _general(options) if "general" in options else None
        shares = list(map(read_fraction, options["share"])) if "share" in options else None
        if "avoid" in options and ("model" in options or "use_scores" in options or options.get("target") is None):
            raise UsageError("--avoid is an option of the fit: it needs a --target, and no --model or --use-scores")
        avoid = _like_target(options["avoid"], options, alone=False) if "avoid" in options else None
        cut = functools.partial(as_for_fitting, options=options)
        each = _each(options) if "each" in options and "model" not in options else {}
        targets = list(map(cut, each.values() or _targets(options, shares)))
        return cls(targets, shares, general and cut(general), pool, avoid and cut(avoid), list(each))

    @classmethod
    def _of_labels(cls, options: Options, pool: Corpus | None) -> "Inputs":
        for other in NOT_WITH_LABELS:
            if options.get(other) is not None:
                raise UsageError(f"--labelled takes the place of a target, and cannot be combined with {flag(other)}")
        if "passages" in options and not pool:
            raise UsageError(
                "--passages cuts the pool's records, and not labelled ones; give a --pool, or leave it out"
            )
        labelled = Corpus.of_target(options["labelled"], {**options, "pair_field": None})
        return cls([], None, None, pool, labelled=labelled, label_field=str(options.get("label_field", "label")))

    def files(self, *others: Corpus) -> list[os.stat_result]:
        return input_files([*self.targets, self.general, self.avoid, self.labelled, self.pool, *others])


def _targets(options: Options, shares: list[float] | None) -> list[Corpus]:
    target, pair = options.get("target"), options.get("target_pair")
    if shares is None:
        return [] if target is None else [_like_target(target, options, pair)]
    pairs = pair or [None] * len(shares)
    if not isinstance(target, list | tuple) or not len(target) == len(shares) == len(pairs):
        raise UsageError("give one --share, and one --target-pair if any, for each --target")
    if not all(0 < share < float("inf") for share in shares):
        raise UsageError("each --share must be above 0")
    if pair and all(isinstance(each, str | os.PathLike) for each in (*target, *pair)):
        names, others = ([without_secrets(os.fspath(each)) for each in side] for side in (target, pair))
        pairs = [pair[own] for own in partner_files(names, others, are_listed=True) or range(len(pair))]
    return [_like_target(each, options, its_pair, alone=False) for each, its_pair in zip(target, pairs)]


def _each(options: Options) -> dict[str, Corpus]:
    for other in ("share", "use_scores"):
        if other in options:
            raise UsageError(f"--each and {flag(other)} cannot be combined")
    targets = each_target(options.get("target"))
    if "target_pair" not in options:
        return {name: _like_target(data, options) for name, data in targets.items()}
    pairs = each_target(options["target_pair"])
    if len(pairs) != len(targets):
        raise UsageError("with --each, give one --target-pair for each --target")
    listed = list(pairs.values())
    are_listed = all(isinstance(options[role], list | tuple) and len(options[role]) == len(pairs) for role in SIDES)
    order = partners(list(targets), list(pairs), are_listed) or range(len(listed))
    return {name: _like_target(data, options, listed[own]) for (name, data), own in zip(targets.items(), order)}


def _like_target(data: Data | Corpus, options: Options, pair: Data | None = None, alone: bool = True) -> Corpus:
    return _in_its_languages(lambda reading: Corpus.of_target(data, reading, pair, alone), options)


def _general(options: Options) -> Corpus:
    return _in_its_languages(
        lambda reading: Corpus.of(options["general"], reading, options.get("general_pair")), options
    )


def _in_its_languages(open_with: Callable[[Options], Corpus], options: Options) -> Corpus:
    """Open a corpus with --pair-field if it has that field, which may be meant for the pool alone."""
    if options.get("pair_field") is None:
        return open_with(options)
    single = open_with({name: value for name, value in options.items() if name != "pair_field"})
    if len(single.sides) == 2:
        return open_with(options)
    if not single.sources:  # texts in memory have one field
        return single

    def paired() -> Corpus:
        """A pipe cannot be opened anew."""
        return single.changed({"pair_field": options["pair_field"]}) if single.is_one_shot else open_with(options)

    probe = paired()
    return paired() if probe is not single and has_pair_field(probe) else single
