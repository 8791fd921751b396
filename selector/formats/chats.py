"""The text of chat messages, however trainers and APIs store them.

Pictures, sounds and films tell records apart, but their paths and Base64 are not text.
"""

import ast
import contextlib
import json
import re
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from selector.formats.strings import Strings

SPEAKER_KEYS = ("role", "from")
TOOLS = ("tool", "function", "function_call", "observation", "ipython")  # speakers whose content may be JSON
# The speakers, and the fields beside the messages, that set a chat up and are no part of its dialogue.
PROMPT_KEYS = (
    *("system", "developer", "system_prompt", "system_message", "system_instruction", "systeminstruction"),
    *("tools", "available_tools", "functions"),
)
SPEAKERS = (*TOOLS, "system", "developer", "user", "human", "prompter", "assistant", "gpt", "chatgpt", "model", "bot")
CONTENT_KEYS = ("content", "value", "text")  # a message has one of these
REASONING_KEYS = ("reasoning_content", "reasoning", "thinking", "summary")
NESTED_KEYS = ("parts", "refusal", "tool_calls", "function_call", "function", "functionCall", "functionResponse")
ARGUMENT_KEYS = ("arguments", "args", "input", "output", "response")  # of a tool's call or answer: any JSON
TEXT_KEYS = (*REASONING_KEYS, *CONTENT_KEYS, *NESTED_KEYS, *ARGUMENT_KEYS)
PACKED = re.compile(r"""\s*(\[\s*)?\{\s*(?=["'])(?s:.*?)["'](role|from)["']\s*:""")
CHAT_START = re.compile(r"""\s*\[\s*\{\s*["'](role|from|content)["']\s*:""")
# A system prompt that a template wrote into the text: from a mark that names the system, up to one that names the user.
RENDERED_PROMPT = re.compile(
    r"\A(?:<[^<>]{1,30}>|[\s#\[])*?(?:<\|)?system[:<|\]\n].*?(?=(?:<\||\|>|\n[ #\[]*)(?:user|human)[:<|\]\n])"
    r"|<<SYS>>.*?<</SYS>>|\[SYSTEM_PROMPT\].*?\[/SYSTEM_PROMPT\]",
    re.DOTALL | re.IGNORECASE,
)
_keeps_prompts = ContextVar("keeps_prompts", default=False)
MAX_PADDING = 8
IS_PADDING = np.isin(np.arange(256), list(" \t\xa0".encode()))
IS_BRACKET = np.isin(np.arange(256), list(b"[{"))
MISSING_COMMA = re.compile(r"\}\s+\{'")  # NumPy prints arrays without

SUFFIXES = "jpg jpeg png gif webp bmp tif tiff heic avif wav mp3 flac ogg opus m4a aac mp4 webm avi mov mkv".split()
_KINDS = "image|img|picture|photo|screenshot|audio|video|media|multimedia|inline_?data|file_?data"
_ASPECTS = r"url|uri|path|file|name|id|data|bytes|b64|base64|\d+"
MEDIA_NAME = re.compile(rf"(input_|output_)?({_KINDS}|{'|'.join(SUFFIXES)})s?(_?({_ASPECTS})s?)*", re.IGNORECASE)
MEDIA_FILE = re.compile(rf"\S+\.({'|'.join(SUFFIXES)})", re.IGNORECASE | re.ASCII)
BASE64 = re.compile(r"(?=.*?\d)(?=.*?[a-z])(?=.*?[A-Z])[\w+/-]{200,}=*", re.ASCII)  # a genome has no such mixture
MEDIA_INLINE = re.compile(r"data:[\w.+-]+/[\w.+-]+;base64,[\w+/=-]*|<(img|image|audio|video)>[^<>\s]+</\1>", re.ASCII)


class NotAMessage(Exception):
    """The text would be lost, since it is under none of the known keys."""


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and any(key in value for key in SPEAKER_KEYS) and _has_text_key(value)


def is_chat(value: Any) -> bool:
    """Whether a value is plainly one or more messages, and not other JSON that has keys such as `from` and `value`."""
    messages = value if isinstance(value, list) else [value]
    if not all(map(is_message, messages)):
        return False
    return any(speaker_of(message) in SPEAKERS or {"role", "content"} <= message.keys() for message in messages)


def is_prompt(value: Any) -> bool:
    """Whether a value is a message with a system prompt or a list of tools."""
    if not isinstance(value, dict):
        return False
    speaker = value.get("role") or value.get("from") or value.get("speaker") or value.get("type")
    return str(speaker).lower() in PROMPT_KEYS


def dialogue(messages: Any) -> list[Any]:
    """Return the messages without their prompts, which many chats share, unless there is nothing else."""
    return [message for message in messages if _keeps_prompts.get() or not is_prompt(message)] or list(messages)


@contextlib.contextmanager
def with_prompts() -> Iterator[None]:
    """Read chats on this thread as 0.1.0 did, to know a text again by the digest that it stored."""
    token = _keeps_prompts.set(True)
    try:
        yield
    finally:
        _keeps_prompts.reset(token)


def _has_text_key(value: dict[str, Any]) -> bool:
    return any(key in value for key in TEXT_KEYS)


def lines_of(message: dict[str, Any]) -> Iterator[str]:
    """Yield what a message or a typed part says, in the order of writing: reasoning, content, and calls of tools."""
    if is_media_part(message):
        return
    if not _has_text_key(message) and "type" not in message:
        unread = [key for key in message if key not in (*SPEAKER_KEYS, "name") and not is_media_name(key)]
        unread = [key for key in unread if message[key]]
        if unread or not any(key in message for key in SPEAKER_KEYS):
            raise NotAMessage(", ".join(map(str, message))[:200])
    reasoning = next((message[key] for key in REASONING_KEYS if _is_given(message.get(key))), None)
    content = next((message[key] for key in CONTENT_KEYS if _is_given(message.get(key))), None)
    is_a_tools = speaker_of(message) in TOOLS or message.get("type") == "tool_result"
    yield from _prose(reasoning)
    yield from _leaves(parsed(content)) if is_a_tools and isinstance(content, str) else _prose(content)
    for value in (parsed(message.get(key)) for key in NESTED_KEYS):
        yield from _prose(value)
    for key in ARGUMENT_KEYS:
        yield from _leaves(parsed(message.get(key)))


def speaker_of(message: dict[str, Any]) -> str:
    return str(message.get("role") or message.get("from")).lower()


def _is_given(value: Any) -> bool:
    """A table gives every message all the keys, and leaves those that it lacks null or empty."""
    return value is not None and not (isinstance(value, str) and not value)


def _prose(value: Any) -> Iterator[str]:
    if isinstance(value, dict) and (_has_text_key(value) or "type" in value):
        yield from lines_of(value)
    elif is_list(value):
        for item in value:
            yield from _prose(item)
    else:
        yield from _leaves(value)


def _leaves(value: Any) -> Iterator[str]:
    """Yield the strings and numbers in any JSON value, without its keys, syntax and media."""
    if isinstance(value, str):
        yield without_media(value)
    elif isinstance(value, dict) and not (is_media_part(value) and value.keys() & {"source", "data", "url"}):
        yield from _leaves([item for key, item in value.items() if not is_media_name(key)])
    elif is_list(value):
        for item in value:
            yield from _leaves(item)
    elif isinstance(value, int | float) and value == value:
        yield str(value)


def parsed(value: Any) -> Any:
    """Return what a string holds as JSON, or else the value."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value, parse_int=str, parse_float=str)
    return value


def rows_that_may_be_packed(cells: Strings) -> np.ndarray:
    """Rule out, without a look at each, the cells that do not start with a bracket after a little padding."""
    firsts = cells.data.take(cells.offsets[:-1])
    padded = np.flatnonzero(IS_PADDING.take(firsts))
    for depth in range(1, MAX_PADDING + 1):
        if not len(padded):
            break
        firsts[padded] = cells.data[cells.offsets[padded] + depth]  # a cell's last byte, a line end, is no padding
        padded = padded[IS_PADDING[firsts[padded]]]
    return np.flatnonzero(IS_BRACKET.take(firsts))


def unpacked(cell: str) -> Any:
    """Return the messages that a cell holds as JSON, or as pandas writes them to CSV; or else the cell."""
    if not PACKED.match(cell):
        return cell
    value = parsed(cell.strip())
    if isinstance(value, str):
        with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            value = ast.literal_eval(_WithoutArrays().visit(ast.parse(MISSING_COMMA.sub("}, {'", value), mode="eval")))
    return value if is_chat(value) else cell


class _WithoutArrays(ast.NodeTransformer):
    """Turns NumPy's `array([...], dtype=object)` into the list. Nothing is ever called."""

    def visit_Call(self, call: ast.Call) -> ast.AST:
        return self.visit(call.args[0]) if getattr(call.func, "id", None) == "array" and call.args else call


def is_list(value: Any) -> bool:
    """Data frames keep lists as arrays."""
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1


def is_media_name(name: Any) -> bool:
    return isinstance(name, str) and bool(MEDIA_NAME.fullmatch(name))


def is_media_part(part: dict[str, Any]) -> bool:
    return is_media_name(part.get("type"))


def is_media_file(text: str) -> bool:
    return " " not in text and bool(MEDIA_FILE.fullmatch(text))


def media_in(text: str) -> list[str]:
    """Return the parts of a message's text that stand for media."""
    if is_media_file(text) or (" " not in text and BASE64.fullmatch(text)):
        return [text]
    return [found[0] for found in MEDIA_INLINE.finditer(text)] if ";base64," in text or "</" in text else []


def without_media(text: str) -> str:
    for found in media_in(text):
        text = text.replace(found, " ", 1)
    return text
