"""The commands that take a target and a pool, and write files."""

import sys
from typing import Any

import selector
from selector.cli.parsing import Option, command, output, with_piped_pool
from selector.cli.printing import SHOWN_CHARACTERS
from selector.options import FitCommand, IndexCommand, ScheduleCommand, ScoreCommand, SelectCommand, WeightsCommand
from selector.progress import log

SUBSET = output("The subset, in the pool's format; DIR/ gets a shard per file. [default: standard output]")
NUMBERS = output("A .txt, .npy, .csv, .jsonl, .parquet or .arrow file. [default: standard output]")
EPOCHS = Option(["--epochs"], "How many subsets to write.", "N", "Schedule", type=int, required=True)
FOLDER = output("The folder for epoch-01 and so on.", "DIR", required=True)


@command(SelectCommand, SUBSET)
def select(output: str = "-", **options: Any) -> None:
    """Write the pool records that are closest to the target.

    With filters and nothing to rank by, write all the records that pass them, in the pool's order.

    \b
    Examples:
      selector select --target good.jsonl --pool crawl/ --fraction 5% -o subset/
      selector select --query "maths lessons" --pool pages.jsonl --where "year > 2020" -k 10k -o maths.jsonl
      cat cc.txt | selector select --target tweets.txt -k 100k --weights w.txt > subset.txt
      selector select --pool pages.jsonl --dedup-near 0.8 --exclude test.jsonl -o clean.jsonl
      selector select --target domains/*.txt --each --pool cc.txt -k 100k -o subsets
      selector select --target in.de --target-pair in.en --pool all.de --pool-pair all.en \\
          --fraction 5% -o best.de --output-pair best.en
    """
    _tell(selector.select(output=output, **with_piped_pool(options)))


@command(ScoreCommand, NUMBERS)
def score(output: str = "-", **options: Any) -> None:
    """Write one score per pool record, in order.

    Higher is closer to the target. A record without tokens scores -inf.

    \b
    Examples:
      selector score --target tweets.txt --pool cc.txt -o scores.npy
      selector score --model tweets.model --pool pages.parquet --id-field id -o scores.parquet
      cat cc.txt | selector score --model tweets.model > scores.txt
    """
    _tell(selector.score(output=output, **with_piped_pool(options)))


@command(WeightsCommand, NUMBERS)
def weights(output: str = "-", **options: Any) -> None:
    """Write one training weight per pool record, in order.

    The weight is p_target / p_pool, flattened to the strength that helps a language model most, and scaled to mean
    1: over the pool or, with --model, over the sample that the model was fitted on. For a classifier, give --min-ess.

    \b
    Examples:
      selector weights --target tweets.txt --pool cc.txt -o weights.txt
      selector weights --model tweets.model --pool shard-07.txt --min-ess 0.5
    """
    _tell(selector.weights(output=output, **with_piped_pool(options)))


@command(FitCommand, output("The model file.", required=True))
def fit(**options: Any) -> None:
    """Save a model, to score many pools or shards alike.

    \b
    Examples:
      selector fit --target tweets.txt --pool cc.txt -o tweets.model
      selector fit --labelled rated.jsonl --label-field stars -o quality.model
      cat more.txt | selector select --model tweets.model --threshold 0
    """
    _tell(selector.fit(**with_piped_pool(options)))


@command(IndexCommand, output("The folder for the index.", "DIR", required=True))
def index(**options: Any) -> None:
    """Embed a pool once, to search it for any target.

    If it is stopped, the same command goes on from there.

    \b
    Examples:
      selector index --pool cc.txt -o cc.index
      selector select --index cc.index --target tweets.txt -k 10k
    """
    _tell(selector.index(**with_piped_pool(options)))


@command(ScheduleCommand, EPOCHS, FOLDER)
def schedule(**options: Any) -> None:
    """Write one subset per epoch.

    The strategies are those of van der Wees et al. (2017).

    \b
    Example:
      selector schedule --target tweets.txt --pool cc.txt --epochs 16 -o epochs
    """
    _tell(selector.schedule(**with_piped_pool(options)))


def _tell(summary: "selector.Summary") -> None:
    for line in str(summary).splitlines():
        log.info(line)
    for heading, texts in summary.examples.items() if sys.stderr.isatty() else ():
        log.info(f"{heading}:")
        for text in texts:
            log.info(f"  {' '.join(text.split())[:SHOWN_CHARACTERS]}")
