from collections.abc import Iterator
from typing import Any

import click

from selector.cli import options as shared
from selector.cli.parsing import COUNT, Command, option, paths, section
from selector.cli.tables import as_json, as_table, printable, show

INPUT = section(
    "Input",
    paths("--pool", "A corpus to find clusters in."),
    paths("--source", "Or else corpora, one per path, to see how well they separate."),
    paths("--target", "Give each group's distance to this text."),
)
OWN = section(
    "Clustering",
    option("--clusters", "How many. [default: the best silhouette from 2 to 12]", "K", type=int),
    option("--vectors", "Records to sample. [default: 2000 of a pool, 500 of each source]", "N", type=COUNT),
    option("--lexical", "Make vectors from tf-idf, which needs no encoder."),
)
OUTPUT = section("Output", option("--picture", "Draw a t-SNE map as .png, .svg or .pdf.", "FILE"))
OPTIONS = [*INPUT, *shared.JSON, *OUTPUT, *OWN, *shared.ENCODING, *shared.READING, *shared.RUNNING]


@click.command("cluster", cls=Command, params=OPTIONS)
def command(
    pool: tuple[list[str], ...] = (),
    source: tuple[list[str], ...] = (),
    target: list[list[str]] | None = None,
    json: bool = False,
    picture: str | None = None,
    **options: Any,
) -> None:
    """Find a pool's domains, or see how corpora separate.

    \b
    Examples:
      selector cluster --pool cc.txt --target tweets.txt --picture map.png
      selector cluster --source news.txt forums.txt books.txt
    """
    from selector.cli.job import Comparison
    from selector.divergence import cluster
    from selector.evaluation.pictures import Picture

    with Comparison(options, target, [path for group in source for path in group], pool) as job:
        drawing = Picture(job.open(picture)) if picture else None
        result = cluster(job.pool, sources=job.sources, target=job.target, with_map=bool(picture), **options)
        if drawing:
            names = [" ".join([each["name"], *each["words"][: 3 * bool(pool)]]) for each in result["groups"]]
            drawing.scatter(
                [(n, each["points"]) for n, each in zip(names, result["groups"])], result.get("target_points")
            )
        show(as_json(result) if json else "\n".join(_describe(result, bool(target))))


def _describe(result: dict[str, Any], with_target: bool) -> Iterator[str]:
    groups = sorted(result["groups"], key=lambda each: each["distance_to_target"] or 0)
    rows = (
        [each["name"], f"{each['records']:,}", f"{each['share']:.1%}", f"{each['silhouette']:.3f}"]
        + [f"{each['distance_to_target'] or 0:.3f}"] * with_target
        + [" ".join(each["words"])]
        for each in groups
    )
    yield as_table(["", "records", "of sample", "silhouette", *["to target ↓"] * with_target, "typical words"], rows)
    for each in groups:
        yield f"\n{printable(each['name'])}"
        yield from ("  " + printable(" ".join(text.split())[:116]) for text in each["examples"])
    yield f"\nMean silhouette {result['silhouette']:.3f} over {result['sampled']:,} records: 1 is apart, 0 is mixed."
