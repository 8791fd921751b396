"""Records that are chats, in the form that a chat template takes."""

import contextlib
import json
from dataclasses import dataclass
from typing import Any

from selector.filters.chat_turns import as_text, for_template, words_of
from selector.formats.chats import PACKED, is_chat, is_message, unpacked
from selector.formats.fields import BadField, field_of, text_of
from selector.text.counters import Chat, Prints

SYSTEM_KEYS = ("system", "system_prompt", "system_message", "systemInstruction", "system_instruction", "instructions")
SAID_KEYS = ("reasoning_content", "reasoning", "thinking", "content", "tool_calls")


@dataclass(frozen=True)
class ChatRecord:
    chat: Chat
    other_text: str  # of the chosen fields that hold no messages

    @property
    def text(self) -> str:
        """All that a template would be given, without its markup."""
        said = [message.get(key) for message in self.chat.messages for key in SAID_KEYS]
        parts = [self.chat.arguments["tools"], self.chat.arguments["documents"], *said, self.other_text]
        return "\n".join(as_text(part) for part in parts if part)


def values_in(record: dict[str, Any], fields: list[str]) -> list[Any]:
    """Return the values of those fields that the record has."""
    values = []
    for name in fields:
        with contextlib.suppress(BadField):
            values.append(field_of(record, name))
    return values


def chat_in(record: dict[str, Any], fields: list[str], prints: Prints) -> ChatRecord | None:
    """Join the messages of all the fields, such as a prompt and its completion. Return None if there are none."""
    values = {name: _unpacked(value) for name in fields for value in values_in(record, [name])}
    chats = {name: value for name, value in values.items() if _has_messages(value)}
    if not chats:
        return None
    # A request in a batch file has its system prompt and tools beside the messages, as in params.messages.
    parents = values_in(record, [next(iter(chats)).rpartition(".")[0]])
    request = record | next((parent for parent in parents if isinstance(parent, dict)), {})
    system = next(filter(words_of, (_without_arrays(request.get(key)) for key in SYSTEM_KEYS)), None)
    messages = [message for chat in chats.values() for message in (chat if isinstance(chat, list) else [chat])]
    others = [text_of(value) for name, value in values.items() if name not in chats and value != system]
    chat = Chat(for_template(messages, system, prints), _template_arguments(request))
    return ChatRecord(chat, "\n".join(filter(None, others)))


def _has_messages(value: Any) -> bool:
    """Among messages there may be typed items without a speaker, such as calls of tools."""
    if isinstance(value, list):
        return is_chat([item for item in value if is_message(item) or not (isinstance(item, dict) and "type" in item)])
    return is_chat(value)


def _unpacked(value: Any) -> Any:
    """Numbers stay numbers here, unlike in the text that is scored, since a template prints them without quotes."""
    if not isinstance(value, str):
        return _without_arrays(value)
    if PACKED.match(value):
        with contextlib.suppress(ValueError, RecursionError):
            parsed = json.loads(value)
            return parsed if _has_messages(parsed) else value
    return unpacked(value)


def _without_arrays(value: Any) -> Any:
    """A DataFrame has NumPy arrays in place of lists."""
    if isinstance(value, dict):
        return {key: _without_arrays(each) for key, each in value.items()}
    if isinstance(value, list) or getattr(value, "ndim", 0) == 1:
        return list(map(_without_arrays, value))
    return value


def _template_arguments(record: dict[str, Any]) -> dict[str, Any]:
    """The fields that trainers hand to the template along with the messages."""
    arguments = _json_field(record, "chat_template_kwargs", dict) or {}
    # A record may set a template's variables, but not replace the template or say how tokens are counted.
    reserved = ("chat_template", "truncation", "padding", "max_length")
    allowed = {name: value for name, value in arguments.items() if name not in reserved}
    tools = _json_field(record, "tools", list) or _objects_in(record, "functions")
    return {"tools": tools, "documents": _objects_in(record, "documents"), **allowed}


def _objects_in(record: dict[str, Any], name: str) -> list[Any] | None:
    """A field of this name that holds anything else is not meant for the template."""
    value = _without_arrays(record.get(name))
    return value if isinstance(value, list) and value and all(isinstance(each, dict) for each in value) else None


def _json_field(record: dict[str, Any], name: str, kind: type) -> Any:
    value = _without_arrays(record.get(name))
    if isinstance(value, str) and value.strip():
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            raise BadField(f"the field '{name}' is not JSON; mend it") from None
    if isinstance(value, list | dict) and value and not isinstance(value, kind):
        raise BadField(f"the field '{name}' should be a JSON {'array' if kind is list else 'object'}; mend it")
    return value if isinstance(value, kind) and value else None
