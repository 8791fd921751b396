"""Fit a model as on any pool, but with the sample's vectors from the pool's index."""

from dataclasses import replace

import numpy as np

from selector.corpus.corpus import Corpus
from selector.corpus.excerpt import Excerpt
from selector.encoders.encoder import Encoder, GivenVectors, VectorSource, read_vectors
from selector.errors import DataError, UsageError
from selector.indexes.store import Index, IndexedPool
from selector.keywords import Options
from selector.methods.bert_cosine import EmbeddingMethod
from selector.model.checks import warn_of_mistakes
from selector.model.inputs import Inputs
from selector.model.preparing import as_plain_as, without_repeats
from selector.model.settings import FitSettings, sample_limits
from selector.model.training import Trained
from selector.options import EncoderOptions
from selector.progress import log
from selector.text.counting import distinct
from selector.text.text import Text
from selector.threads import Executor

SAME_VECTOR = 0.99  # a cosine
MOST_ALIKE = 0.2  # of the sample


def train_on_index(
    settings: FitSettings, inputs: Inputs, pool: IndexedPool, executor: Executor
) -> tuple[Trained, Options]:
    """Return what was trained, and its settings."""
    method = _method_for_index(settings, inputs)
    encoder, corpus = _encoder_of(pool.index, settings.options), inputs.targets[0]
    target = without_repeats(Excerpt.read(corpus, "target", settings.seed))
    sample = Excerpt.read(pool, "pool", settings.seed, sample_limits(method, target, settings.sample_size), executor)
    rows = pool.index.rows_of(sample.sides[0].identities)
    if (rows < 0).all() or (rows < 0).sum() > pool.index.records["skipped"].sum():
        raise DataError(f"{pool.name} has records that {pool.index.name} lacks; make a new index")
    sample, rows = sample.take(np.flatnonzero(rows >= 0)), rows[rows >= 0]  # the others have bad vectors
    encoder.assume(sample.sides[0], pool.index.vectors(rows))
    if isinstance(encoder, GivenVectors):
        _check_told_apart(sample.sides[0], encoder, pool.name)
        encoder.assume(target.sides[0], _given_vectors(corpus, target.sides[0], encoder))
    else:
        if isinstance(encoder, Encoder) and encoder.all_layers and not (method.prefers_all_layers or method.layers):
            log.warning("the index has the vectors of all layers, where a scan with --centroid would use the last")
        target = as_plain_as(target, sample, "target")
        warn_of_mistakes([target], sample, pool, replace(method, encoder=encoder.name))
    trained = Trained.of(replace(method, _encoder=encoder), target, sample, None, settings.seed, executor.workers)
    remembered = settings.remembered() | {"encoder": encoder.name}
    if isinstance(encoder, Encoder):
        remembered |= {"prompt": encoder.network.prompt, "layers": "all" if encoder.all_layers else "last"}
    return trained, remembered


def _method_for_index(settings: FitSettings, inputs: Inputs) -> EmbeddingMethod:
    method = settings.methods()[0]
    if not isinstance(method, EmbeddingMethod) or settings.rerank or settings.options.get("finetune"):
        raise UsageError("--index serves bert-cosine and bert-classifier, without --finetune, --rerank or --teacher")
    if inputs.shares or inputs.names or inputs.general or inputs.avoid:
        raise UsageError("--index takes one --target, and none of --share, --each, --general and --avoid")
    if not inputs.targets:
        raise UsageError("give a --target, or a --model that `selector fit` made")
    return method


def _encoder_of(index: Index, options: Options) -> VectorSource:
    """Return the index's encoder, or the same one from where the options say that it is now."""
    own = index.encoder(options)
    if isinstance(own, GivenVectors):
        if options.keys() & EncoderOptions.__annotations__:
            raise UsageError(f"{index.name} has the vectors of {own.name}, so no encoder runs; leave its options out")
        return own
    assert isinstance(own, Encoder)
    encoder = Encoder.asked({"encoder": own.name, "prompt": own.network.prompt, **options}, own.all_layers)
    index.check_encoder(encoder)
    return encoder


def _check_told_apart(sample: Text, given: GivenVectors, name: str) -> None:
    """Records with one text are held out together, so nothing could be if most had the same."""
    texts, vectors = distinct(sample.identities), given.vectors(sample)
    differs = np.einsum("ij,ij->i", vectors, vectors[texts.firsts[texts.ids]]) < SAME_VECTOR
    if np.bincount(texts.ids, differs).max() > MOST_ALIKE * len(sample):
        raise DataError(
            f"many records of {name} have one text but different vectors; index it with a --field that tells them apart"
        )


def _given_vectors(corpus: Corpus, target: Text, given: GivenVectors) -> np.ndarray:
    """Read the target again, for the vectors of the records that were kept."""
    wanted, found = set(target.identities.tolist()), dict[int, np.ndarray]()
    for batch in corpus.batches(None, whole_records=True):
        vectors = read_vectors(batch.chunks[0], given.field, given.width)
        for row, identity in enumerate(Text(batch.texts()[0]).identities.tolist()):
            if identity in wanted and found.setdefault(identity, vectors[row]) @ vectors[row] < SAME_VECTOR:
                raise DataError(
                    f"{batch.chunks[0].where(row)}: an earlier record has the same text but another vector; "
                    "name a --field that tells the records apart"
                )
    if len(found) < len(wanted):
        raise DataError(f"some records of {corpus.name} have no vector in {given.name}; mend them, or leave them out")
    return np.array([found[identity] for identity in target.identities.tolist()])
