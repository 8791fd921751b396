"""`selector mix`: how much of each source to take, and the corpus that takes that much."""

import contextlib
from collections.abc import Sequence
from typing import Any, Unpack

from selector.amounts import read_count
from selector.corpus.corpus import Corpus, Data, input_files
from selector.corpus.excerpt import Excerpt, Limits
from selector.corpus.sampling import ALL
from selector.divergence.mix_writing import Part, write_parts
from selector.divergence.mixture import find_shares
from selector.divergence.samples import named
from selector.errors import UsageError, check_range, flag
from selector.files.folders import MIXTURE
from selector.files.outputs import Outputs
from selector.keywords import Options, checked, pick
from selector.options import MethodChoice, MixCommand, RunningOptions
from selector.pipeline.engine import Engine
from selector.pipeline.job import named_files
from selector.summary import as_json

FOR_LENGTHS = Limits(records=5000, nbytes=16 << 20, bytes_of_each=ALL)
Entry = dict[str, Any]


@checked
def mix(target: Data | Corpus, sources: Sequence[Any] | dict[str, Any], **options: Unpack[MixCommand]) -> list[Entry]:
    """Return, in the order given, each source's `weight`: its share of the tokens of the mixture that suits the target.

    `low` and `high` bound that, and `probability` is its share of the records. With `tokens` and an `output` folder,
    the mixture is written, and each entry says what was `written` of its source.
    """
    _check(options)
    engine, wanted = Engine.asked(options), Corpus.of_target(target, options)
    listed = named(sources, "source")
    if len(listed) < 2:
        raise UsageError("give two or more sources to mix")
    corpora = [Corpus.of(data, options) for _, data in listed]
    files = input_files([wanted, *corpora]) + named_files(options)
    with Outputs(files, workers=engine.running.workers) as outputs, contextlib.closing(engine.running):
        if "output" in options:
            outputs.claim_folder(options["output"] or "")
        shares = find_shares(wanted, corpora, engine.recipe.seed, engine.running.workers)
        records = shares.weights / [_mean_tokens(corpus, engine) for corpus in corpora]
        columns = zip(listed, shares.weights, shares.low, shares.high, records / records.sum())
        entries = [
            {"source": name} | dict(zip(("weight", "low", "high", "probability"), map(float, numbers)))
            for (name, _), *numbers in columns
        ]
        if "output" in options:
            _write(entries, wanted, corpora, engine, options, outputs)
        return entries


def _check(options: Options) -> None:
    if ("tokens" in options) != ("output" in options):
        raise UsageError("to write the mixture, give both --tokens and an -o folder")
    for_writing = [name for name in pick(options, MethodChoice) if name not in RunningOptions.__annotations__]
    for_writing += ["max_epochs"] * ("max_epochs" in options)
    if for_writing and "output" not in options:
        raise UsageError(f"{flag(for_writing[0])} is for writing the mixture; give --tokens and -o, or leave it out")
    check_range("tokens", read_count(options.get("tokens", 1)), 1)
    check_range("max_epochs", options.get("max_epochs"), 1, 1000)


def _mean_tokens(corpus: Corpus, engine: Engine) -> float:
    sample = Excerpt.read(corpus, "source", engine.recipe.seed, FOR_LENGTHS)
    return float(sample.sides[0].counts.sum() / (len(sample) + sample.blank))


def _write(
    entries: list[Entry], target: Corpus, sources: list[Corpus], engine: Engine, options: Options, outputs: Outputs
) -> None:
    budget, folder = read_count(options["tokens"]), outputs.claim_folder(options["output"])
    parts = [
        Part.of(number, str(entry["source"]), entry["weight"], source, target, engine, budget)
        for number, (entry, source) in enumerate(zip(entries, sources), 1)
        if entry["weight"]
    ]
    written = write_parts(parts, budget, options.get("max_epochs", 1), folder, outputs)
    for number, entry in enumerate(entries, 1):
        entry["written"] = written.get(number)
    outputs.open(folder.path_of(MIXTURE)).write(as_json(entries).encode() + b"\n")
