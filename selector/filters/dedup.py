"""Repeats: records with the same tokens in the one spelling, and the same prompts and media."""

import functools
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from selector.corpus.batch import Batch
from selector.files.spool import Spool
from selector.filters import spelling
from selector.formats.chats import (
    ARGUMENT_KEYS,
    PROMPT_KEYS,
    SPEAKER_KEYS,
    SUFFIXES,
    is_list,
    is_media_file,
    is_media_name,
    is_media_part,
    is_prompt,
    media_in,
    parsed,
    rows_that_may_be_packed,
    unpacked,
)
from selector.formats.chunk import Chunk
from selector.formats.strings import Strings, encode
from selector.formats.unicode import normalize
from selector.keywords import Options
from selector.native import chain_arrays
from selector.scan.rows import Rows, dropping, in_pool_order, sort
from selector.scan.stages import Needs, PoolFilter, Records
from selector.text.counting import distinct_strings
from selector.text.text import Text

COUNTED_HASHES = 1 << 20

ATTACHED_TYPES = ("file", "input_file", "document")
DECODED_KEYS = ("bytes", "array")  # where `datasets` keeps a picture or a sound
FILE_ENDINGS = tuple(f".{suffix}" for suffix in SUFFIXES)
LONGEST_PATH = 255
# The first or last four bytes of a string that may be a medium, or a prompt's speaker.
OPENINGS = np.frombuffer(b"data", "<u4")
ENDINGS = np.frombuffer("".join(each[-4:] for each in (*FILE_ENDINGS, "system", "developer")).encode(), "<u4")


def _identities(records: Records) -> np.ndarray:
    hashes = functools.reduce(chain_arrays, map(spelling.fingerprints, records.sides))
    extras = PromptsAndMedia.of(records.batch)
    own = chain_arrays(spelling.fingerprints(Text(extras.prompts)), extras.media)
    hashes[extras.rows] = chain_arrays(hashes[extras.rows], own)
    return hashes


class Dedup(PoolFilter):
    """Keeps the earliest of each group of repeats."""

    reason = "repeats"
    grouped_by = "identity"
    needs = Needs(columns={"identity": _identities}, all_fields=True, every_record=True)

    @classmethod
    def asked(cls, options: Options) -> "Dedup | None":
        return cls() if options.get("dedup") else None

    def judge(self, rows: Spool[Rows]) -> Iterator[Rows]:
        by_hash = sort(rows, lambda block: block["identity"])
        return in_pool_order(_matched_with_firsts(by_hash))


def _matched_with_firsts(by_hash: Iterable[Rows]) -> Iterator[Rows]:
    last_hash, last_first = None, -1
    for block in filter(len, by_hash):
        hashes = block["identity"]
        is_first = np.append(hashes[0] != last_hash, hashes[1:] != hashes[:-1])
        firsts = np.append(last_first, block["index"][is_first])[np.cumsum(is_first)]
        yield dropping(block, ~is_first).plus(matched=np.where(is_first, -1, firsts))
        last_hash, last_first = hashes[-1], firsts[-1]


def repeated_share(rows: Spool[Rows]) -> float:
    """Of many rows, estimated from a slice of the hash values."""
    step = np.uint64(rows.length // COUNTED_HASHES + 1)
    seen = [np.unique(block["hash"][block["hash"] % step == 0]) for block in rows]
    return 1 - len(np.unique(np.concatenate(seen))) * int(step) / rows.length if seen else 0.0


@dataclass(frozen=True)
class PromptsAndMedia:
    """What records have beside their text that makes them other records. Only the rows that have any are listed."""

    rows: np.ndarray
    prompts: Strings  # system prompts and lists of tools
    media: np.ndarray  # a hash, or 0

    @classmethod
    def of(cls, batch: Batch) -> "PromptsAndMedia":
        found: dict[int, list[tuple[bool, bytes]]] = {}
        for chunk in batch.chunks:
            documents, owners = chunk.documents()
            suspects = _rows_to_look_at(documents)
            records = documents.take(suspects).parsed() if len(suspects) else []
            by_document = {row: list(_pieces(record, in_chat=False)) for row, record in zip(suspects, records)}
            for row in np.flatnonzero(np.isin(owners, [row for row, own in by_document.items() if own])).tolist():
                found.setdefault(row, []).extend(by_document[owners[row]])
        prompts = [b" ".join(text for is_text, text in own if is_text) + b"\n" for own in found.values()]
        hashes = [_hash([data for is_text, data in own if not is_text]) for own in found.values()]
        texts = normalize(Strings.from_bytes(prompts))[0]
        return cls(np.array(list(found), np.int64), texts, np.array(hashes, np.uint64))


def _rows_to_look_at(chunk: Chunk) -> np.ndarray:
    """Rule out most records without parsing them."""
    contents = chunk.contents()
    is_suspect = np.zeros(len(chunk), bool)
    names = contents.names.take(distinct_strings(contents.names).firsts).texts()
    if any(name in SPEAKER_KEYS or name.lower() in PROMPT_KEYS or _may_hold_media(name) for name in names):
        is_suspect[:] = True
    else:
        texts = contents.texts
        for starts, signs in ((texts.offsets[:-1], OPENINGS), (texts.offsets[1:] - 5, ENDINGS)):
            four = texts.data.take(starts[:, None] + np.arange(4), mode="clip") | np.uint8(32)
            is_suspect[contents.owners[np.isin(four.view("<u4").ravel(), signs)]] = True
        is_suspect[contents.owners[rows_that_may_be_packed(texts)]] = True
    is_suspect[list(chunk.skipped)] = False
    return np.flatnonzero(is_suspect)


@functools.lru_cache(1 << 10)
def _may_hold_media(name: str) -> bool:
    """Also as `source_image`: a wrong guess costs nothing unless the values differ."""
    words = name.split("_")
    return name in DECODED_KEYS or any(is_media_name("_".join(words[n:])) for n in range(len(words)))


def _pieces(value: Any, in_chat: bool, in_list: bool = False) -> Iterator[tuple[bool, bytes]]:
    """Yield each piece of a prompt after True, and each of a medium after False."""
    if isinstance(value, str):
        inner = unpacked(value)
        inner = parsed(value) if inner is value and value.startswith(("[", "{")) else inner
        if not isinstance(inner, str):
            yield from _pieces(inner, in_chat)
        elif len(value) <= LONGEST_PATH and value.lower().endswith(FILE_ENDINGS):
            yield False, encode(value)
        elif in_chat or value.startswith("data:") or is_media_file(value):
            yield from ((False, encode(found)) for found in media_in(value))
    elif is_list(value):
        for item in value:
            yield from _pieces(item, in_chat, in_list=True)
    elif isinstance(value, dict):
        in_chat = in_chat or any(key in value for key in SPEAKER_KEYS)
        if in_chat and (is_media_part(value) or value.get("type") in ATTACHED_TYPES):
            yield from ((False, leaf) for leaf in _leaves(value))
            return
        is_a_prompt = is_prompt(value) and (in_chat or in_list)
        is_a_call = in_chat and not value.keys().isdisjoint(ARGUMENT_KEYS)  # whose tool's name is not in the text
        for name in sorted(value.keys() - set(SPEAKER_KEYS), key=str):
            is_text = is_a_prompt or str(name).lower() in PROMPT_KEYS
            if is_text or _may_hold_media(str(name)) or (is_a_call and name == "name"):
                yield from ((is_text, leaf) for leaf in _leaves(value[name]))
            else:
                yield from _pieces(value[name], in_chat)


def _leaves(value: Any) -> Iterator[bytes]:
    if isinstance(value, dict):
        for name in sorted(value, key=str):
            yield from _leaves(value[name])
    elif isinstance(value, bytes):
        yield value
    elif hasattr(value, "tobytes") and getattr(value, "dtype", None) != np.dtype(object):  # an array, or a picture
        yield value.tobytes()
    elif is_list(value):
        for item in value:
            yield from _leaves(item)
    elif value is not None and value != "" and value == value:
        yield encode(str(value))


def _hash(pieces: list[bytes]) -> int:
    return int.from_bytes(hashlib.blake2b(b"\0".join(pieces), digest_size=8).digest()) if pieces else 0
