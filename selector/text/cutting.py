"""Cut long texts: into passages at the strongest breaks that there are, and into windows to be tokenised.

A very long text is tokenised a window at a time, since its spans would take several times its own memory.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import int64

from selector.formats.strings import CR, LF, Strings
from selector.formats.unicode import read_character
from selector.native import GOLDEN, chain_arrays, inline, kernel
from selector.text.tokens import (
    DIGIT,
    IDENTITY_TOKENS,
    IDEOGRAPH,
    LOWER,
    UPPER,
    WORDS,
    Rules,
    Spans,
    hash_spans,
    rolled,
)

LONG_BYTES = 4 << 20  # of one text
WINDOW_BYTES = 1 << 20
EDGE_TOKENS = 4  # at a window's end, which may be cut short

# How strong the break before a token is. A weak stop may be an abbreviation's.
NONE, SPACE, WEAK_STOP, SENTENCE, LINE, PARAGRAPH = range(6)
SHORTEST, STANDS_ALONE, LONGEST = 0.25, 0.5, 1.5  # times the size asked for
POINT = ord(".")
STOPS = np.array(list(map(ord, "!?…؟۔।॥።")))
UNSPACED_STOPS = np.array(list(map(ord, "。！？｡។။")))  # no space follows these
CLOSERS = np.array(list(map(ord, "\"')]”’»」』）")))  # may come between a stop and the sentence's end


class Window(NamedTuple):
    start: int  # in the texts' bytes
    data: np.ndarray
    spans: Spans
    own: slice  # the tokens that are this window's; the others are its neighbours'

    @property
    def starts(self) -> np.ndarray:
        return self.spans.starts[self.own].astype(np.int64) + self.start


def has_long_text(texts: Strings) -> bool:
    return len(texts.data) > LONG_BYTES and texts.sizes.max() > LONG_BYTES


def windows(texts: Strings, rules: Rules) -> Iterator[Window]:
    """Each but the first starts with the last word of the one before, past which nothing looks back."""
    start, width, total = 0, WINDOW_BYTES, int(texts.offsets[-1])
    while True:
        end = min(start + width, total)
        data = texts.data[start:end].copy()
        data[-1] = LF
        inner = texts.offsets[(texts.offsets > start) & (texts.offsets < end)]
        spans = rules.split(Strings(data, np.concatenate([[start], inner, [end]]) - start))
        first = 1 if start else 0
        if end == total:
            yield Window(start, data, spans, slice(first, None))
            return
        words = np.flatnonzero(spans.kinds[spans.starts[:-EDGE_TOKENS]] & (LOWER | UPPER | DIGIT | IDEOGRAPH))
        if words.max(initial=0) > 0:
            yield Window(start, data, spans, slice(first, words[-1] + 1))
            start, width = start + int(spans.starts[words[-1]]), WINDOW_BYTES
        else:
            width *= 2


def summarize(texts: Strings, rules: Rules) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each text's count of tokens, identity and fingerprint, as its `Tokens` would give them."""
    counts = np.zeros(len(texts), np.int64)
    identities, fingerprints = np.zeros((2, len(texts)), np.uint64)
    for window in windows(texts, rules):
        spans = window.spans
        hashes = hash_spans(spans.folded, spans.starts[window.own], spans.ends[window.own])
        owners = np.searchsorted(texts.offsets, window.starts, "right") - 1
        _roll_in(hashes, owners, counts, identities, fingerprints)
    golden = np.full(len(texts), GOLDEN)
    return counts - 1, chain_arrays(identities, golden), chain_arrays(fingerprints, golden)


@kernel
def _roll_in(
    hashes: np.ndarray, owners: np.ndarray, counts: np.ndarray, identities: np.ndarray, totals: np.ndarray
) -> None:
    """Do as `fingerprint_runs` does, from where the last window left off."""
    for token in range(len(hashes)):
        row = owners[token]
        totals[row] = rolled(totals[row], hashes[token])
        counts[row] += 1
        if counts[row] <= IDENTITY_TOKENS:
            identities[row] = totals[row]


class Cuts(NamedTuple):
    """Passage i is data[starts[i] : ends[i]]. Every text has one at least, and `firsts` has each text's first."""

    starts: np.ndarray
    ends: np.ndarray
    firsts: np.ndarray

    @property
    def owners(self) -> np.ndarray:
        """The text of each passage."""
        return np.repeat(np.arange(len(self.firsts)), np.diff(self.firsts, append=len(self.starts)))

    def passages(self, texts: Strings) -> Strings:
        return Strings.from_spans(texts.data, self.starts, self.ends)

    def runs(self, nbytes: int) -> list[np.ndarray]:
        """Return the passages' numbers, in runs that span about this many bytes."""
        return np.split(np.arange(len(self.starts)), np.flatnonzero(np.diff(self.starts // nbytes)) + 1)


def cut(texts: Strings, size: int) -> Cuts:
    """The texts must be valid UTF-8. Passages hold every token once, and only white space lies between them."""
    if has_long_text(texts):
        return _cut_by_window(texts, size)
    spans = WORDS.split(texts)
    breaks = _breaks(texts.data, spans.kinds, spans.starts, spans.ends)
    opening, closing, firsts = _cut(breaks, spans.offsets, size)
    starts, ends = spans.starts[opening].astype(np.int64), spans.ends[closing]
    return Cuts(starts, np.where(closing < opening, starts, ends), firsts)


def _cut_by_window(texts: Strings, size: int) -> Cuts:
    """Keep only the tokens' breaks, and then tokenise again to find where the cuts are."""
    breaks, offsets = [], np.zeros_like(texts.offsets)
    for window in windows(texts, WORDS):
        spans = window.spans
        breaks.append(_breaks(window.data, spans.kinds, spans.starts, spans.ends)[window.own])
        offsets += np.searchsorted(window.starts, texts.offsets)
    opening, closing, firsts = _cut(np.concatenate(breaks), offsets, size)

    starts, ends, done = np.zeros_like(opening), np.zeros_like(closing), 0
    for window in windows(texts, WORDS):
        own_starts, own_ends = window.spans.starts[window.own], window.spans.ends[window.own]
        for places, tokens, own in ((starts, opening, own_starts), (ends, closing, own_ends)):
            low, high = np.searchsorted(tokens, [done, done + len(own)])
            places[low:high] = own[tokens[low:high] - done].astype(np.int64) + window.start
        done += len(own_starts)
    return Cuts(starts, np.where(closing < opening, starts, ends), firsts)


@inline
def _character(data: np.ndarray, at: int) -> int:
    return int64(data[at]) if data[at] < 0x80 else read_character(data, at)[0]


@inline
def _is_among(code: int, codes: np.ndarray) -> bool:
    for each in codes:  # noqa: SIM110 - Numba has no `any`
        if each == code:
            return True
    return False


@inline
def _line_ends(data: np.ndarray, start: int, end: int) -> int:
    count = 0
    for at in range(start, end):
        count += data[at] == LF or (data[at] == CR and data[at + 1] != LF)
    return count


@kernel
def _breaks(data: np.ndarray, kinds: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the strength of the break before each token."""
    breaks = np.zeros(len(starts), np.uint8)
    stop, needs_space = NONE, True  # what the tokens so far would make of a break
    for token in range(1, len(starts)):
        before, gap, after = int64(starts[token - 1]), int64(ends[token - 1]), int64(starts[token])
        if kinds[before] & (LOWER | UPPER):
            stop = NONE
        else:
            code = _character(data, before)
            if code == POINT:
                follows_initial = token > 1 and kinds[starts[token - 2]] & UPPER and before - starts[token - 2] < 4
                stop, needs_space = WEAK_STOP if follows_initial else SENTENCE, True
            elif _is_among(code, STOPS) or _is_among(code, UNSPACED_STOPS):
                stop, needs_space = SENTENCE, _is_among(code, STOPS)
            elif not _is_among(code, CLOSERS):
                stop = NONE

        strength = SPACE if after > gap else NONE
        if stop:
            code = _character(data, after)
            if strength or not (needs_space or _is_among(code, CLOSERS)):
                strength = WEAK_STOP if code < 0x80 and kinds[after] & LOWER else stop
        if after > gap + 1 or data[gap] <= CR:
            lines = _line_ends(data, gap, after)
            strength = PARAGRAPH if lines > 1 else LINE if lines else strength
        breaks[token] = strength
    return breaks


@inline
def _next_cut(breaks: np.ndarray, start: int, end: int, size: int) -> int:
    """Return the token at which the passage ends: of the strongest breaks in range, the nearest to the size."""
    shortest = max(int(SHORTEST * size), 1)
    low, high = start + shortest, min(start + int(LONGEST * size), end)
    if low >= end:
        return end
    strongest = 0
    for at in range(low, high + 1):
        strongest = max(strongest, breaks[at])

    previous, best = start, start
    for at in range(low, high + 1):
        if breaks[at] == strongest:
            # A long paragraph or line is a passage of its own, since its neighbours may be about something else.
            is_apart = strongest >= LINE and max(best - previous, at - best) >= STANDS_ALONE * size
            if best > start and (is_apart or abs(at - start - size) >= abs(best - start - size)):
                break
            previous, best = best, at
    return end if high == end and end - best < shortest else best


@kernel
def _cut(breaks: np.ndarray, offsets: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each passage's first and last token, and each text's first passage. An empty one has last < first."""
    most = len(breaks) // max(int(SHORTEST * size), 1) + len(offsets)
    opening, closing = np.empty(most, np.int64), np.empty(most, np.int64)
    firsts = np.empty(len(offsets) - 1, np.int64)
    count = 0
    for row in range(len(firsts)):
        start, end = offsets[row], offsets[row + 1] - 1  # the last token is the text's end
        firsts[row] = count
        breaks[end] = LINE  # as strong as any break within the text, and no stronger
        for at in range(start + 1, end):
            breaks[end] = max(breaks[end], breaks[at])
        is_short = end - start <= size
        while True:
            cut = end if is_short else _next_cut(breaks, start, end, size)
            opening[count], closing[count] = start, cut - 1
            count, start = count + 1, cut
            if start == end:
                break
    return opening[:count], closing[:count], firsts
