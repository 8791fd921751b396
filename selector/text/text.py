"""Records' text, with whatever has been worked out from it so far."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from selector.formats.strings import Strings
from selector.formats.unicode import Mended, normalize
from selector.text import sweeping
from selector.text.counting import distinct
from selector.text.cutting import has_long_text, summarize
from selector.text.sweeping import Sweeper, Swept, cells_of, screen_runs
from selector.text.tokens import END, IDENTITY_TOKENS, WORDS, Rules, Spans, Tokens

Derived = TypeVar("Derived")
BLOCK_BYTES = 2 << 20


class Text:
    def __init__(self, strings: Strings, rules: Rules = WORDS) -> None:
        """`strings` are UTF-8 in NFC, and `rules` say what their words are."""
        self._strings, self.rules = strings, rules
        self._derived: dict[Any, Any] = {}
        self._spans: Spans | None = None

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Text":
        return cls(normalize(Strings.from_texts(texts))[0])

    @classmethod
    def of_stored(cls, stored: Strings, rules: Rules, sweeper: Sweeper | None = None) -> tuple["Text", np.ndarray]:
        """Check any bytes while splitting them. Return also the rows that were not UTF-8.

        Give a `sweeper` if its sums are all that will be asked of most records' tokens.
        """
        if sweeper and len(stored.data) >= sweeping.LEAST_BYTES:
            swept, mended = sweeper.sweep(stored, rules)
            return _SweptText(stored, rules, sweeper, swept, mended), mended.not_utf8
        if has_long_text(stored):
            strings, not_utf8 = normalize(stored)
            text = cls(strings, rules)
            text._derived = dict(zip((_counts, _identities, _fingerprints), summarize(strings, rules)))
            return text, not_utf8
        strings, spans, not_utf8 = rules.split_stored(stored)
        text = cls(strings, rules)
        text._spans = spans
        return text, not_utf8

    def __len__(self) -> int:
        return len(self._strings)

    @property
    def strings(self) -> Strings:
        return self._strings

    def _strings_of(self, rows: np.ndarray) -> Strings:
        return self._strings.take(rows)

    def under(self, rules: Rules) -> "Text":
        """The same records, with their words found by these rules."""
        return self if rules == self.rules else Text(self.strings, rules)

    def or_else(self, original: "Text") -> "Text":
        """These records, but the original of each that an edit has left without tokens."""
        emptied = np.flatnonzero(self.words.counts == 0)
        return Text(self.strings.replace(emptied, original.strings.take(emptied))) if len(emptied) else self

    def derive(self, function: Callable[["Text"], Derived]) -> Derived:
        """function(self), computed once. It gives an array with a row per record, or something with `take`."""
        if function not in self._derived:
            self._derived[function] = function(self)
        return self._derived[function]

    def assume(self, function: Callable[["Text"], Derived], value: Derived) -> None:
        """Have `derive` give this, which is known from elsewhere."""
        self._derived[function] = value

    def take(self, rows: np.ndarray) -> "Text":
        taken = Text(self._strings_of(rows), self.rules)
        for function, value in list(self._derived.items()):
            taken._derived[function] = value[rows] if isinstance(value, np.ndarray) else value.take(rows)
        return taken

    def each_once(self) -> "Text":
        """The first record of each identity."""
        return self.take(distinct(self.identities).firsts)

    def swept_sums(self, weights: object) -> np.ndarray | None:
        """Return each record's sum of these weights, if that was made while it was tokenised."""
        return None

    def screened(self, screen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each record's echoes and marks, as `screen_runs` has them."""
        echoes, marks = np.empty((2, len(self)), np.int64)
        screen_runs(self.words.hashes, self.words.offsets, screen, echoes, marks)
        return echoes, marks

    @property
    def spans(self) -> Spans:
        # Not a cached_property: in Python 3.11 that holds one lock for all instances, and so for all threads.
        spans = self._spans  # read once, since another thread may forget them
        if spans is None:
            self._spans = spans = self.rules.split(self.strings)
        return spans

    def forget_spans(self) -> None:
        """They take four times the memory of the text, and are found again if they are needed."""
        self._spans = None

    @property
    def words(self) -> Tokens:
        """By the default tokeniser."""
        return self.derive(_words)

    @property
    def counts(self) -> np.ndarray:
        """Of each record's words."""
        return self.derive(_counts)

    @property
    def identities(self) -> np.ndarray:
        """A hash by which a sampled record is known again, though the sample holds only its start."""
        return self.derive(_identities)

    @property
    def fingerprints(self) -> np.ndarray:
        """A hash of all the tokens."""
        return self.derive(_fingerprints)


class _SweptText(Text):
    """Few of its records are looked at again, so the mended ones are put in place only among those."""

    def __init__(self, stored: Strings, rules: Rules, sweeper: Sweeper, swept: Swept, mended: Mended) -> None:
        super().__init__(stored, rules)
        self._sweeper, self._swept, self._mended = sweeper, swept, mended
        self._derived = {_counts: swept.counts, _identities: swept.identities, _fingerprints: swept.fingerprints}

    @property
    def strings(self) -> Strings:
        if len(self._mended.rows):
            self._strings = self._strings.replace(self._mended.rows, self._mended.strings)
            self._mended = self._mended._replace(rows=np.empty(0, np.int64))
        return self._strings

    def _strings_of(self, rows: np.ndarray) -> Strings:
        taken, places = self._strings.take(rows), np.flatnonzero(np.isin(rows, self._mended.rows))
        if not len(places):
            return taken
        return taken.replace(places, self._mended.strings.take(np.searchsorted(self._mended.rows, rows[places])))

    def swept_sums(self, weights: object) -> np.ndarray | None:
        return next((sums for own, sums in zip(self._sweeper.weights, self._swept.sums) if own is weights), None)

    def screened(self, screen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if screen is self._sweeper.screen:
            return self._swept.echoes, self._swept.marks
        if (marks := self.swept_sums(screen)) is None:
            return super().screened(screen)
        return self._swept.echoes, marks - screen[cells_of(np.array(END))]


def has_tokens(sides: list[Text]) -> np.ndarray:
    """Whether each record has some in all its languages."""
    return functools.reduce(np.logical_and, (side.counts > 0 for side in sides))


def in_blocks(function: Callable[[Text], np.ndarray], text: Text) -> np.ndarray:
    """Return function(text), which has a row for each record. While it is worked on, a text takes far more memory."""
    blocks = np.array_split(np.arange(len(text)), min(len(text.strings.data) // BLOCK_BYTES + 1, len(text)))
    return np.concatenate([function(text.take(rows)) for rows in blocks])


def _words(text: Text) -> Tokens:
    return text.spans.tokens()


def _counts(text: Text) -> np.ndarray:
    return text.words.counts


def _fingerprints(text: Text) -> np.ndarray:
    return text.identities if text.counts.max(initial=0) < IDENTITY_TOKENS else text.words.fingerprints()


def _identities(text: Text) -> np.ndarray:
    return text.words.fingerprints(IDENTITY_TOKENS)
