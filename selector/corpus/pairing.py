"""The two sides of a parallel corpus: which file goes with which, and which record with which."""

import functools
import operator
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from selector.corpus.side import Side
from selector.errors import DataError
from selector.files.compression import without_codec
from selector.formats.chunk import Chunk
from selector.formats.reading import Reading

Stream = Iterator[tuple[int, Chunk]]
Chunks = Iterator[tuple[int, tuple[Chunk, ...]]]
Key = tuple[str | int, ...]
WORD = re.compile(r"\d+|[^\W\d_]+")
REMEDY = "name the files of both sides alike, or join each side into one file"


def matched(first: Side, second: Side, reading: Reading) -> list[Side]:
    """Return both sides, with the files of the second in the order of their partners."""
    if not _has_file_pairs(first, second):
        return [first, second]
    names, others = ([source.name for source in side.sources] for side in (first, second))
    are_listed = not (first.searched or second.searched)
    order = partner_files(names, others, are_listed)
    if order:
        second = replace(second, parts=[replace(second.parts[own], file=file) for file, own in enumerate(order)])
    elif not are_listed:
        reading.warn_once(
            "pairing",
            f"the names of the two sides' files differ, so they are matched in order: {names[0]} with {others[0]}, "
            f"{names[1]} with {others[1]}...; to choose the order, list the files",
        )
    return [first, second]


def partner_files(paths: Sequence[str], others: Sequence[str], are_listed: bool) -> list[int] | None:
    """A corpus may be given in both directions, and then the names would match each file with itself."""
    is_both_ways = len(paths) == len(others) and not set(paths).isdisjoint(others)
    return None if is_both_ways else partners(paths, others, are_listed)


def partners(names: Sequence[str], others: Sequence[str], are_listed: bool) -> list[int] | None:
    """Return the place among the others of each name's partner, or None if only their order can match them.

    Two sides need not sort alike: news.dev.en comes before news.en, but news.dev.de after news.de.
    Files that `are_listed` one by one keep their order if no name contradicts it.
    """
    keys, other_keys = _keys(names, others)
    is_telling = len(set(keys)) == len(keys) and len(set(other_keys)) == len(other_keys)
    shared = set(keys) & set(other_keys)
    is_in_order = all(key == other or key not in shared for key, other in zip(keys, other_keys))
    if are_listed and is_in_order and len(names) == len(others):
        return None
    if is_telling and shared:
        alone = [name for name, key in zip([*names, *others], keys + other_keys) if key not in shared]
        if alone:
            raise DataError(f"the other side has no file for {' or '.join(alone[:2])}; {REMEDY}")
        places = {key: place for place, key in enumerate(other_keys)}
        return [places[key] for key in keys]
    if len(names) != len(others):
        raise DataError(
            f"the side of {names[0]} has {len(names):,} files, but that of {others[0]} has {len(others):,}; {REMEDY}"
        )
    return None


def _keys(*sides: Sequence[str]) -> list[list[Key]]:
    """Reduce each name to its words, less those that mark its side, such as a language."""
    words = list(map(_words, sides))
    one, other = (functools.reduce(operator.and_, map(Counter, side)) for side in words)
    marks = (one - other) + (other - one)
    return [[tuple(word for word in name if word not in marks) for name in side] for side in words]


def _words(names: Sequence[str]) -> list[Key]:
    """Leave out the folder that all are in. Numbers count by their value."""
    shared = len(os.path.dirname(os.path.commonprefix(list(names))))
    found = (WORD.findall(without_codec(name)[shared:].casefold()) for name in names)
    return [tuple(int(word) if word.isdecimal() else word for word in name) for name in found]


def _has_file_pairs(first: Side, second: Side) -> bool:
    """One file or stream may stand against several, from which it was joined."""
    return len(first.parts) > 1 and len(second.parts) > 1


def in_step(sides: list[Side], read: Callable[[Side], Stream]) -> Chunks:
    """Yield a chunk of each side at a time, after the number of the first one's file."""
    if len(sides) == 1:
        yield from ((file, (chunk,)) for file, chunk in read(sides[0]))
    elif _has_file_pairs(*sides):
        for parts in zip(sides[0].parts, sides[1].parts, strict=True):
            yield from _aligned([Side(part.source.name, [part]) for part in parts], read)
    else:
        yield from _aligned(sides, read)


def _aligned(sides: list[Side], read: Callable[[Side], Stream]) -> Chunks:
    streams = list(map(read, sides))
    heads = [next(stream, None) for stream in streams]
    done = 0
    while heads[0] and heads[1]:
        both = heads[0], heads[1]
        count = min(len(chunk) for _, chunk in both)
        yield both[0][0], tuple(chunk.take(np.arange(count)) for _, chunk in both)
        done += count
        heads = [
            (file, chunk.take(np.arange(count, len(chunk)))) if len(chunk) > count else next(stream, None)
            for (file, chunk), stream in zip(both, streams)
        ]
    if any(heads):
        first, second = (
            done + (len(head[1]) if head else 0) + sum(len(chunk) for _, chunk in stream)
            for head, stream in zip(heads, streams)
        )
        raise DataError(
            f"{sides[0].name} has {first} records but its pair {sides[1].name} has {second}; "
            "the two sides must be aligned line by line"
        )
