"""Corpora whose documents are scored by their passages."""

import copy
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from selector.amounts import read_count
from selector.corpus.batch import Batch, Chunk, Format, Records, Stretches
from selector.corpus.corpus import Corpus
from selector.corpus.strings import Strings
from selector.corpus.unicode import repaired
from selector.errors import UsageError, check_range
from selector.keywords import Options
from selector.ngrams.cutting import cut

MIN_TOKENS, MAX_TOKENS = 4, 10**9
NO_PAIRS = "--passages cannot cut pairs, whose languages would no longer be aligned"
Kind = TypeVar("Kind", bound=Corpus)


def with_passages(corpus: Corpus, options: Options) -> Corpus:
    """Return the corpus as --passages and --keep ask for it."""
    if "passages" not in options:
        if "keep" in options:
            raise UsageError("--keep needs --passages")
        return corpus
    keeps_documents = options.get("keep") == "documents"
    if len(corpus.sides) > 1 or len(corpus.reading.sides) > 1:
        raise UsageError(NO_PAIRS)
    if len(corpus.reading.sides[0]) > 1 and not keeps_documents:
        raise UsageError("a passage takes the place of one --field; name only that, or give --keep documents")
    wrapped = as_kind(Documents if keeps_documents else Passages, corpus)
    wrapped.passage_tokens = read_count(options["passages"])
    check_range("passages", wrapped.passage_tokens, MIN_TOKENS, MAX_TOKENS)
    return wrapped


def as_for_fitting(corpus: Corpus, options: Options) -> Corpus:
    """Return a target, or the like, to be cut as the pool is. It is never written, so any fields will do."""
    return with_passages(corpus, {**options, "keep": "documents"}) if "passages" in options else corpus


def as_kind(kind: type[Kind], corpus: Corpus) -> Kind:
    other: Any = copy.copy(corpus)
    other.__class__, other.formats = kind, []
    return other


class Documents(Corpus):
    """Its records are whole documents, but a model is fitted on their passages and scores those."""

    passage_tokens: int

    def uncut(self) -> Corpus:
        return as_kind(Corpus, self)

    def versions(self) -> dict[str, Any]:
        return super().versions() | {"--passages": self.passage_tokens, "--keep": type(self).__name__}


class Passages(Documents):
    """Its records are the passages, numbered through the whole corpus."""

    def batches(self, label: str | None, **how: Any) -> Iterator[Batch]:
        start = 0
        for batch in super().batches(label, **how):
            (documents,) = batch.chunks
            if len(documents.format.sides) > 1:
                raise UsageError(NO_PAIRS)
            chunk = PassageChunk.of(documents, self.passage_tokens)
            yield Batch((chunk,), batch.file, np.arange(start, start + len(chunk)))
            start += len(chunk)

    def meet(self, formats: list[Format], to_write: bool) -> None:
        super().meet([format.for_passages for format in formats], to_write)


class PassageChunk(Chunk):
    """A record is its document with the passage in place of the text. Few are wanted, so they are made on demand."""

    stretches: Stretches

    def __init__(self, documents: Chunk, stretches: Stretches) -> None:
        self._documents = documents
        lines = documents.lines[stretches.owners]
        vars(self).update(format=documents.format.for_passages, lines=lines, skipped=set(), stretches=stretches)
        self._note_skipped()

    def _note_skipped(self) -> None:
        is_bad = np.isin(self.stretches.owners, list(self._documents.skipped))
        self.skipped.update(np.flatnonzero(is_bad).tolist())

    @classmethod
    def of(cls, documents: Chunk, size: int) -> "PassageChunk":
        texts, not_utf8 = repaired(documents.stored_text(documents.format.sides[0]))
        documents.warn_of_encoding(not_utf8)
        cuts = cut(texts, size)
        return cls(documents, Stretches(texts, cuts.owners, cuts.starts, cuts.ends))

    @property
    def nbytes(self) -> int:
        return self._documents.nbytes + self.stretches.texts.nbytes

    def take(self, rows: np.ndarray) -> "PassageChunk":
        texts, owners, starts, ends = self.stretches
        needed, new_owners = np.unique(owners[rows], return_inverse=True)
        documents, kept = self._documents.take(needed), texts.take(needed)
        documents.skipped.update(np.flatnonzero(np.isin(needed, list(self._documents.skipped))).tolist())
        shifts = kept.offsets[new_owners] - texts.offsets[owners[rows]]
        return PassageChunk(documents, Stretches(kept, new_owners, starts[rows] + shifts, ends[rows] + shifts))

    def documents(self) -> tuple[Chunk, np.ndarray]:
        return self._documents, self.stretches.owners

    @property
    def _passages(self) -> Strings:
        return Strings.from_spans(self.stretches.texts.data, self.stretches.starts, self.stretches.ends)

    def stored_text(self, fields: list[str]) -> Strings:
        if fields == self.format.sides[0]:
            return self._passages
        others = self._documents.stored_text(fields).take(self.stretches.owners)
        self._note_skipped()
        return others

    @property
    def records(self) -> Records:  # type: ignore[misc]
        passages = [line[:-1].decode() for line in self._passages]
        return self._documents.format.with_passages(self._documents, self.stretches.owners, passages)

    def places(self) -> dict[str, np.ndarray]:
        """Add where each passage lies in its document's text, in characters."""
        texts, owners, starts, ends = self.stretches
        characters = np.append(0, np.cumsum(texts.data & 0xC0 != 0x80))
        before = characters[texts.offsets[owners]]
        return super().places() | {"start": characters[starts] - before, "end": characters[ends] - before}
