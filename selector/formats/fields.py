"""Find a field by its name, and turn its value into text."""

import base64
import json
import numbers
import re
from collections.abc import Iterable, Sequence
from typing import Any

from selector.formats.chats import CONTENT_KEYS, NotAMessage, dialogue, is_message, lines_of
from selector.summary import finite

TEXT_OPTIONS = "--field or --target-field"
ALL_LACK = "no record has the field '{}', which is read as empty; check its spelling"


class BadField(Exception):
    """What is wrong with one record, and the remedy. The format adds where."""


class MissingField(BadField):
    """The record lacks the field, which it may if it has another of those that make up the text."""


def plain_name(name: str) -> str:
    return re.sub(r"[\s_]+", " ", name).strip().casefold()


def match_name(wanted: str, names: Sequence[str]) -> int | None:
    """The exact name or, failing that, the one that differs only in case and spacing."""
    for same in (str, plain_name):
        if len(found := [n for n, name in enumerate(names) if same(str(name)) == same(wanted)]) > 1:
            raise BadField(f"several fields are named '{wanted}'; rename all but one")
        if found:
            return found[0]
    return None


def find_column(wanted: str, names: Sequence[str]) -> int:
    """By name, or by number from 1."""
    if (found := match_name(wanted, names)) is not None:
        return found
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    raise missing(wanted, names)


def missing(wanted: str, names: Iterable[Any]) -> MissingField:
    listed = ", ".join(str(name)[:40] for name in list(names)[:20]) or "none"
    return MissingField(f"there is no field '{wanted}' (it has: {listed}); name one with {TEXT_OPTIONS}")


def field_of(record: Any, path: str) -> Any:
    """`path` is a key, or keys and list positions joined by dots."""
    try:
        value = record
        for key in path.split("."):
            value = _step(value, key)
        return value
    except BadField:
        if isinstance(record, dict) and path in record:
            return record[path]
        raise


def field_or_none(record: Any, path: str) -> Any:
    try:
        return field_of(record, path)
    except BadField:
        return None


def _step(value: Any, key: str) -> Any:
    if value is None:
        return None
    if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
        return value[int(key)]
    if not isinstance(value, dict):
        raise BadField(f"expected an object with the field '{key}'; mend the record")
    if key in value:
        return value[key]
    if (found := match_name(key, list(value))) is None:
        raise missing(key, value)
    return list(value.values())[found]


def with_text(value: Any, path: str, text: str) -> Any:
    """Return a copy of the value, with this text in place of the string at the path."""
    if not path:
        if not isinstance(value, str | None):
            raise BadField("the text is not one string, so no passage can take its place; give --keep documents")
        return text
    if isinstance(value, dict) and path in value:
        return value | {path: with_text(value[path], "", text)}
    key, _, rest = path.partition(".")
    if isinstance(value, list):
        if not (key.isdecimal() and int(key) < len(value)):
            return with_text(value, "", text)
        return [*value[: int(key)], with_text(value[int(key)], rest, text), *value[int(key) + 1 :]]
    fields = value if isinstance(value, dict) else {}  # a bare string becomes an object
    found = match_name(key, list(fields))
    key = key if found is None else list(fields)[found]
    return fields | {key: with_text(fields.get(key), rest, text)}


def text_of(value: Any) -> str:
    """A list, such as the messages of a chat, gives one line per item."""
    if isinstance(value, str):
        return value
    if value is None or type(value).__name__ == "NAType" or (isinstance(value, float) and value != value):
        return ""
    if isinstance(value, numbers.Number):
        return str(value)
    if isinstance(value, list) or getattr(value, "ndim", 0) == 1:
        return "\n".join(_said(item) if isinstance(item, dict) else text_of(item) for item in dialogue(value))
    if is_message(value):
        return _said(value)
    if isinstance(value, dict):
        raise BadField(f"the field is an object (it has: {', '.join(map(str, value))[:200]}); name one, as in a.b")
    raise BadField(f"a {type(value).__name__} is not text; give strings")


def _said(message: dict[str, Any]) -> str:
    try:
        return "\n".join(lines_of(message))
    except NotAMessage as keys:
        raise BadField(
            f"a message has none of the keys {', '.join(CONTENT_KEYS)} (it has: {keys}); rename the one with its text"
        ) from None


def as_json(value: Any) -> str:
    return json.dumps(finite(value), ensure_ascii=False, default=_as_string)


def _as_string(value: Any) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)
