"""The texts in a record of a test set, and which of them may be a bare answer."""

import enum
import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from selector.formats.chats import (
    PROMPT_KEYS,
    RENDERED_PROMPT,
    dialogue,
    is_chat,
    is_list,
    is_media_name,
    speaker_of,
    unpacked,
    without_media,
)
from selector.formats.fields import text_of
from selector.formats.strings import encode
from selector.formats.unicode import decode

FASTTEXT_LABEL = re.compile(r"__label__\S+")
ESCAPE = re.compile(r"\\(?=[nrtNRT])")  # or the start of `\times`
TAG = re.compile(r"<\|?/?[A-Za-z][^<>\n]{0,200}>|\[/?INST\]")  # of markup or of a chat template, or else a part of code
ADDRESS = re.compile(r"\w+://\S+")
LONGEST_LABEL = 7  # words. Some test sets call a whole answer its label, or a motion its topic.
ANSWERING = ("assistant", "gpt", "model", "bot")


class Role(enum.Enum):
    """What a field's name says of it, by the last of its words that says anything."""

    LABEL = (
        "id ids idx index uid uuid guid key hash url link label labels class category categories subcategory subject "
        "topic tag tags type level difficulty split subset domain dataset lang language license licence author date "
        "concept"
    )
    ANSWER = (
        "a answer answers solution solutions output outputs response responses completion target targets reference "
        "references choice choices option options ending endings distractor distractors alias aliases title"
    )
    QUESTION = (
        "q question questions query prompt problem instruction input inputs sentence premise hypothesis text stem"
    )
    PASSAGE = "context contexts ctx passage passages paragraph paragraphs article story document documents"
    UNKNOWN = ""


ROLES = {word: role for role in Role for word in role.value.split()}
VAGUE = (Role.UNKNOWN, Role.PASSAGE)  # a single word under such a name is a label
LANGUAGE = re.compile(r"[a-z]{2}([-_][A-Za-z]{2,4})?")


class Field(NamedTuple):
    text: str
    is_answer: bool  # or another text that a clean record may well mention, if it is short
    is_passage: bool  # by its name, and so no instruction, however many items share it


def items_in(record: Any, is_named: bool = False, is_asked: bool = False) -> Iterator[list[Field]]:
    """Yield a record's item, and those that it nests. If the user has named its fields, none is passed over.

    It `is_asked` if a record around it has the question, so that this one may be a mere source or setting.
    """
    nested: list[Any] = []
    if is_named:
        texts = [each for name, value in record.items() for each in _texts(value, _named_role(name), nested)]
    else:
        texts = _without_labels(list(_texts(record, Role.UNKNOWN, nested)))
    asking = [n for n, (_, role) in enumerate(texts) if role is Role.QUESTION]
    if texts:
        asking = asking if asking or is_asked or nested else _likely_question(texts)
        fields = [Field(text, n not in asking, role is Role.PASSAGE) for n, (text, role) in enumerate(texts)]
        yield fields + [each._replace(text=bare) for each in fields if (bare := _bare(each.text)) != each.text]
    for each in nested:
        yield from items_in(each, is_asked=is_asked or bool(asking))


def _bare(text: str) -> str:
    """Escapes and tags may be a text's own, so it is looked for both with them and without."""
    return TAG.sub("\n", ESCAPE.sub(" ", text))


def _texts(value: Any, role: Role, nested: list[Any]) -> Iterator[tuple[str, Role]]:
    """Records inside a record, such as the questions on a passage, go to `nested`."""
    value = decode(value) if isinstance(value, bytes) and b"\0" not in value else value
    value = unpacked(value) if isinstance(value, str) else list(value) if is_list(value) else value
    may_nest = role not in (Role.ANSWER, Role.LABEL)
    if isinstance(value, str):
        if text := without_media(FASTTEXT_LABEL.sub("", RENDERED_PROMPT.sub("", value))).strip():
            yield text, Role.UNKNOWN if role is not Role.LABEL and ADDRESS.fullmatch(text) else role
    elif is_chat(value):
        for number, turn in enumerate(dialogue(value if isinstance(value, list) else [value])):
            is_opening = not number and speaker_of(turn) not in ANSWERING
            yield from _texts(text_of(turn), Role.QUESTION if is_opening else Role.ANSWER, nested)
    elif isinstance(value, list | dict):
        items = list(value.values()) if isinstance(value, dict) else value
        if may_nest and items and all(isinstance(item, dict) and not is_chat(item) for item in items):
            nested += items
        elif isinstance(value, list):
            yield from (each for item in value for each in _texts(item, role, nested))
        else:
            for name, item in value.items():
                if str(name).lower() not in PROMPT_KEYS and not is_media_name(name):
                    own = _role(str(name))
                    yield from _texts(item, own if may_nest or own is Role.LABEL else role, nested)


@functools.lru_cache(1 << 10)
def _role(name: str) -> Role:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)]
    known = [word for word in words if word in ROLES]
    roles = [ROLES[word] for word in [word for word in known if word != "text"] or known]  # as in `label_text`
    return roles[-1] if roles else Role.QUESTION if LANGUAGE.fullmatch(name) else Role.UNKNOWN


def _named_role(name: str) -> Role:
    return Role.UNKNOWN if _role(name) is Role.LABEL else _role(name)


def _without_labels(texts: list[tuple[str, Role]]) -> list[tuple[str, Role]]:
    texts = [(text, role) for text, role in texts if role is not Role.LABEL or _words(text) > LONGEST_LABEL]
    return [(text, role) for text, role in texts if role not in VAGUE or _words(text) > 1] or texts


def _likely_question(texts: list[tuple[str, Role]]) -> list[int]:
    """Return the first text that may be one, or else the first of all."""
    likely = [n for n, (text, role) in enumerate(texts) if role is Role.UNKNOWN and _words(text) > 2]
    return likely[:1] or [0]


def _words(text: str) -> int:
    """Count as far as a label goes, and roughly, since some scripts have no spaces."""
    spaced = len(text.split(maxsplit=LONGEST_LABEL))
    return spaced if text.isascii() else max(spaced, len(encode(text)) // 6)
