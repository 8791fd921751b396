"""Labelled data sets, whole and in memory, and the rows that are written for their records."""

import contextlib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from selector.corpus.corpus import Corpus
from selector.errors import DataError
from selector.formats.fields import TEXT_OPTIONS, BadField, field_of, find_column, text_of
from selector.formats.score_files import Object
from selector.progress import log

MAX_BYTES = 256 << 20
MAX_CLASSES = 200
ADDED = ("origin", "alpha", "beta", "weight")
KEPT = "original_"


@dataclass(frozen=True)
class Labelled:
    """Aligned lists. Bad records that were skipped are in none of them."""

    objects: list[Object]
    texts: list[str]
    labels: list[Any]  # as stored; None if they were not asked for

    def __len__(self) -> int:
        return len(self.texts)

    @classmethod
    def read(cls, corpus: Corpus | None, role: str, label_field: str | None) -> "Labelled":
        found, nbytes, skipped = cls([], [], []), 0, 0
        for batch in corpus.batches(f"reading the {role}", whole_records=True) if corpus else ():
            chunk, texts = batch.chunks[0], batch.texts()[0].texts()
            nbytes += chunk.records.nbytes
            if corpus and max(nbytes, corpus.size or 0) > MAX_BYTES:
                raise DataError(f"the {role} is over {MAX_BYTES >> 20} MiB; cut it first with `selector select`")
            for row, each in enumerate(chunk.format.objects(chunk)):
                label = None
                if label_field and row not in chunk.skipped:
                    try:
                        label = label_of(each, label_field)
                    except BadField as problem:
                        chunk.reject(row, str(problem))
                if row not in chunk.skipped:
                    found.objects.append(each)
                    found.texts.append(texts[row])
                    found.labels.append(label)
            skipped += len(chunk.skipped)
        if corpus and not any(map(str.strip, found.texts)):
            raise DataError(f"the {role} is empty: {corpus.name} has no records with text")
        if skipped:
            log.warning(f"left out {skipped:,} bad records of the {role}")
        return found


@dataclass(frozen=True)
class Columns:
    """The names under which every row has its text and its label: the source's, if they are plain."""

    text: str
    label: str

    @classmethod
    def of(cls, first: Object, fields: list[str], label_field: str) -> "Columns":
        return cls((len(fields) == 1 and _key_of(first, fields[0])) or "text", _key_of(first, label_field) or "label")

    def check(self, records: Iterable[Object]) -> None:
        added = {*ADDED, KEPT + self.text, KEPT + self.label}
        taken = added.intersection(name for record in records for name in record)
        if taken:
            raise DataError(f"the records already have a field '{min(taken)}', which would be overwritten; rename it")

    def row(self, record: Object, text: str, label: Any, origin: str, *numbers: float) -> Object:
        """A field of one of those names that holds something else is kept under another."""
        spelled = {_key_of(record, key): key for key in (self.text, self.label)}
        own = {spelled.get(name, name): value for name, value in record.items()}
        row = {self.text: text} | own | {self.label: label}
        if self.text in own and not _reads_as(own[self.text], text):
            row |= {self.text: text, KEPT + self.text: own[self.text]}
        if self.label in own and (origin == "unlabelled" or class_name(own[self.label]) != class_name(label)):
            row[KEPT + self.label] = own[self.label]
        return row | dict(zip(ADDED, (str(origin), *(float(f"{number:.7g}") for number in numbers))))


def _reads_as(value: Any, text: str) -> bool:
    with contextlib.suppress(BadField):
        return unicodedata.normalize("NFC", text_of(value)).rstrip("\r\n") == text.rstrip("\r\n")
    return False


def _key_of(record: Object, field: str) -> str | None:
    """How this record spells a field that is not nested."""
    with contextlib.suppress(BadField):
        return list(record)[find_column(field, list(record))]
    return None


def label_of(record: Object, field: str) -> Any:
    key = _key_of(record, field)
    try:
        label = record[key] if key else field_of(record, field)
    except BadField as problem:
        raise BadField(str(problem).replace(TEXT_OPTIONS, "--label-field")) from None
    if isinstance(label, list | dict) or not text_of(label).strip():
        raise BadField(f"'{field}' must hold one label; give the record one")
    return label


def classes_of(source: list[Any], *others: list[Any]) -> dict[str, Any]:
    """Each class's name, and its label as the source stores it."""
    classes = {class_name(label): label for label in reversed(source + others[0])}
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise DataError(f"there are {len(classes):,} different labels, not 2 to {MAX_CLASSES}; check --label-field")
    for part in filter(len, others):
        own, known = set(map(class_name, part)), set(map(class_name, source))
        if not own & known:
            raise DataError(
                f"the source has the labels {sorted(known)[:5]} but the target {sorted(own)[:5]}; match them"
            )
        if own - known:
            log.warning(f"the source has no record with the labels {sorted(own - known)[:5]}")
    return classes


def class_name(label: Any) -> str:
    """The same for a label however a format stores it: 1, "1" and "1.0", or true and "TRUE"."""
    name = str(label).strip()
    return name.lower() if name.lower() in ("true", "false") else name.removesuffix(".0")
