"""Which domains there are: how well given corpora separate, and the clusters within a pool."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import IO, Any, SupportsIndex, Unpack

import numpy as np

from selector.corpus.corpus import Corpus
from selector.divergence.formulas import cosine
from selector.divergence.samples import (
    TOKENS_PER_VECTOR,
    Input,
    Sample,
    Settings,
    files_of,
    first_pieces,
    named,
    with_name,
)
from selector.encoders.encoder import unit
from selector.errors import DataError, UsageError, check_range
from selector.files.outputs import Outputs
from selector.formats.strings import Strings
from selector.keywords import Options, checked
from selector.model.ranker import Ranking
from selector.options import ClusterCommand
from selector.pictures import map_of_groups, open_picture, save
from selector.pipeline.records import write_records
from selector.progress import log
from selector.scan.piece import ScanPlan
from selector.scan.resources import Resources
from selector.scan.rows import Rows, with_records
from selector.scan.scan import Scan
from selector.text.counting import distinct, word_counts
from selector.text.text import Text, has_tokens
from selector.text.tokens import WORDS

DIMENSIONS = 50
MOST_CLUSTERS = 12  # of those tried when no number is given
RECORDS_PER_CLUSTER = 10
POOL_VECTORS, TARGET_VECTORS = 2000, 300
TYPICAL_WORDS, EXAMPLES = 10, 3
MAPPED = 3000
Labeller = Callable[[np.ndarray], np.ndarray]  # gives any vectors their clusters, of which 0 is the largest


@dataclass(frozen=True)
class Membership(Ranking):
    """Scores a record by the number of its cluster, from 1, which it finds as for a sampled record."""

    label: Callable[[Text], np.ndarray]  # from 0
    record_bytes: int

    rules, languages = WORDS, 1

    def score(self, sides: list[Text]) -> np.ndarray:
        numbers = np.full(len(sides[0]), -np.inf, np.float32)
        pieces, records = first_pieces(Text(sides[0].strings.shorten(self.record_bytes)))
        if len(records):
            numbers[records] = self.label(pieces) + 1
        numbers[~has_tokens(sides)] = -np.inf
        return numbers


@checked
def cluster(
    pool: Any = None, *, sources: Any = (), target: Any = None, **options: Unpack[ClusterCommand]
) -> dict[str, Any]:
    """Find the Gaussian-mixture clusters of a `pool`, or else the silhouettes of `sources`.

    With `pick`, all the pool's records in the clusters of those numbers are written to `output`.
    """
    asked: Options = options
    corpora = named(sources, "source")
    if len(corpora) == 1 or (pool is None) == (not corpora) or (corpora and "clusters" in asked):
        raise UsageError("give a --pool to find clusters in, or else two or more --source corpora to compare")
    check_range("clusters", asked.get("clusters"), 2, 100)
    picked = _picked(asked, has_pool=pool is not None)
    settings = Settings.asked(options if corpora else {"vectors": POOL_VECTORS, **options})
    wanted = settings.open([] if target is None else [with_name(target, "target")], "target")
    inputs = settings.open(corpora or [with_name(pool, "pool")], "source")
    with Outputs(files_of(wanted + inputs), workers=settings.workers) as outputs:
        if picked:
            for side in inputs[0].data.whole.sides:
                outputs.keep_out_of(side.searched, side.sources)
        picture = open_picture(asked.get("picture"), outputs)
        file = outputs.open(asked["output"]) if picked else None
        result, membership = _groups(wanted, inputs, settings, asked)
        if file and membership:
            _check_found(picked, len(result["groups"]))
            records = _write_members(membership, picked, inputs[0].data, file, settings.workers)
            result["picked"] = {"clusters": picked, "records": records}
        if picture:
            shown = 0 if pool is None else 3
            groups = [(" ".join([each["name"], *each["words"][:shown]]), each["points"]) for each in result["groups"]]
            save(map_of_groups(groups, result.get("target_points")), picture)
    return result


def _picked(asked: Options, has_pool: bool) -> list[int]:
    if ("pick" in asked) != ("output" in asked):
        raise UsageError("--pick and --output go together: the number of a cluster, and a file for its records")
    if "pick" not in asked:
        return []
    if not has_pool:
        raise UsageError("--pick takes the records of a cluster from a --pool, and not from --source corpora")
    numbers = list(asked["pick"]) if isinstance(asked["pick"], Iterable) else [asked["pick"]]
    if not numbers or not all(isinstance(number, SupportsIndex) and int(number) > 0 for number in numbers):
        raise UsageError("--pick takes the numbers of clusters, which start at 1")
    picked = sorted(set(map(int, numbers)))
    _check_found(picked, asked.get("clusters", picked[-1]))
    return picked


def _check_found(picked: list[int], clusters: int) -> None:
    if picked[-1] > clusters:
        raise UsageError(f"there is no cluster {picked[-1]}; --pick one from 1 to {clusters}, or give more --clusters")


def _groups(
    wanted: list[Input], corpora: list[Input], settings: Settings, asked: Options
) -> tuple[dict[str, Any], Membership | None]:
    """Describe the corpora if there are several. Else describe the clusters of the one, and say how to tell them."""
    are_given = len(corpora) > 1
    samples = settings.read(wanted + corpora, settings.vectors * TOKENS_PER_VECTOR)
    size = min(settings.vectors, *(len(sample.text) for sample in samples[len(wanted) :]))
    sizes = [min(size, TARGET_VECTORS)] * len(wanted) + [size] * len(corpora)
    texts = list(map(_one_per_record, samples, sizes))
    embed = _latent_semantics(texts, settings.seed) if "lexical" in asked else settings.embedder()
    sets, membership = list(map(embed, texts)), None

    text, rows = Text(Strings.concat([each.strings for each in texts[len(wanted) :]])), np.vstack(sets[len(wanted) :])
    if are_given:
        labels, names = np.repeat(np.arange(len(corpora)), size), [each.name for each in corpora]
        populations = [sample.population for sample in samples[len(wanted) :]]
    else:
        label = _labeller(rows, asked.get("clusters"), settings.seed)
        membership = Membership(lambda pieces: label(embed(pieces)), samples[-1].record_bytes)
        labels = label(rows)
        names = [f"cluster {number + 1}" for number in range(labels.max() + 1)]
        populations = [round(count / len(labels) * samples[-1].population) for count in np.bincount(labels).tolist()]
    silhouettes, groups = _silhouettes(rows, labels), []
    for number, (name, words) in enumerate(zip(names, _typical_words(text, labels))):
        members = np.flatnonzero(labels == number)
        central = members[np.argsort(-rows[members] @ rows[members].mean(axis=0), kind="stable")]
        groups.append(
            {
                "name": name,
                "records": populations[number],
                "share": len(members) / len(labels),
                "silhouette": float(silhouettes[members].mean()),
                "distance_to_target": cosine(rows[members], sets[0]) if wanted else None,
                "words": words,
                "examples": list(dict.fromkeys(text.strings.take(central).texts()))[:EXAMPLES],
            }
        )
    result = {"sampled": len(labels), "silhouette": float(silhouettes.mean()), "groups": groups}
    if "with_map" in asked or "picture" in asked:
        parts = [rows[labels == number] for number in range(len(groups))] + sets[: len(wanted)]
        for owner, points in zip([*groups, result], _map(parts, settings.seed)):
            owner["target_points" if owner is result else "points"] = points.tolist()
    return result, membership


def _one_per_record(sample: Sample, size: int) -> Text:
    """First pieces of records come first, so that shares are of records as far as they can be."""
    later = np.ones(len(sample.records), bool)
    later[np.unique(sample.records, return_index=True)[1]] = False
    return sample.text.take(np.argsort(later, kind="stable")[:size])


def _latent_semantics(texts: list[Text], seed: int) -> Callable[[Text], np.ndarray]:
    from sklearn.utils.extmath import randomized_svd

    from selector.methods.tfidf import Featurizer

    words = Text(Strings.concat([text.strings for text in texts])).words
    featurize = Featurizer(words)
    directions = randomized_svd(featurize(words), DIMENSIONS, random_state=seed)[2].T.copy()
    return lambda text: unit(featurize(text.words) @ directions)


def _reducer(rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return the projection on the rows' principal components, as many as they can bear."""
    mean = rows.mean(axis=0)
    components = np.linalg.svd(rows - mean, full_matrices=False)[2][: int(np.clip(len(rows) // 40, 2, DIMENSIONS))]
    return lambda others: (others - mean) @ components.T


def _labeller(rows: np.ndarray, clusters: int | None, seed: int) -> Labeller:
    """Find clusters in the rows. Without a number of them, the best silhouette chooses."""
    from sklearn.cluster import KMeans
    from sklearn.mixture import GaussianMixture

    different = len(np.unique(rows.round(5), axis=0))
    if different < max(2 * RECORDS_PER_CLUSTER, 2 * (clusters or 0)):
        raise DataError(f"the pool's sample has only {different} different records; give more, or fewer --clusters")
    reduce = _reducer(rows)
    reduced = reduce(rows)
    tried = [clusters] if clusters else range(2, min(MOST_CLUSTERS, different // RECORDS_PER_CLUSTER) + 1)

    def fitted(count: int) -> Labeller:
        # The mixture's own start is one run of k-means, which often splits a large domain and joins two small ones.
        start = KMeans(count, n_init=10, random_state=seed).fit(reduced).cluster_centers_
        mixture = GaussianMixture(count, max_iter=150, init_params="random", means_init=start, random_state=seed)
        sizes = np.bincount(mixture.fit_predict(reduced), minlength=count)
        ranks = np.argsort(np.argsort(-sizes, kind="stable"))
        return lambda others: ranks[mixture.predict(reduce(others))]

    return max(map(fitted, tried), key=lambda label: _silhouettes(rows, label(rows)).mean())


def _silhouettes(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    from sklearn.metrics import silhouette_samples

    return silhouette_samples(rows, labels, metric="cosine") if len(set(labels)) > 1 else np.zeros(len(rows))


def _typical_words(text: Text, labels: np.ndarray) -> list[list[str]]:
    """For each group, the words that many of its records have and few of the others'."""
    places = np.flatnonzero(word_counts(text.words))
    found, owners = distinct(text.words.hashes[places]), np.repeat(labels, text.words.counts + 1)[places]
    spellings, typical = np.array(text.spans.spell(places[found.firsts]), object), []
    for number, size in enumerate(np.bincount(labels)):
        own = np.bincount(found.ids[owners == number], minlength=len(found.keys))
        inside, outside = own / size, (found.counts - own + 1) / (len(labels) - size + 1)
        merit = np.where(own > 1, np.sqrt(inside) * np.log(np.maximum(inside / outside, 1)), 0)
        best = np.argsort(-merit, kind="stable")
        typical.append([word for word in spellings[best[merit[best] > 0]] if word.isalnum()][:TYPICAL_WORDS])
    return typical


def _map(parts: list[np.ndarray], seed: int) -> list[np.ndarray]:
    from sklearn.manifold import TSNE

    parts = [part[:: sum(map(len, parts)) // MAPPED + 1] for part in parts]
    rows = np.vstack(parts)
    tsne = TSNE(perplexity=min(30, (len(rows) - 1) / 3), max_iter=500, init="random", random_state=seed)
    return np.split(tsne.fit_transform(_reducer(rows)(rows)), np.cumsum(list(map(len, parts)))[:-1])


def _write_members(membership: Membership, picked: list[int], pool: Corpus, file: IO[bytes], workers: int) -> int:
    """Write them in the pool's order, and return how many there are."""
    scan, counts = Scan(pool, ScanPlan(membership, keeps_records=True), Resources(workers)), []

    def members(block: Rows) -> Rows:
        own = block.where(np.isin(block["score"], picked))
        counts.append(len(own))
        return own

    write_records(itertools.starmap(with_records, scan.with_batches(map(members, scan.rows()))), scan.formats, 0, file)
    if not sum(counts):
        log.warning("no record starts with text of that cluster; split the pool's long records, or --pick another")
    return sum(counts)
