"""The filter that counts candidates with the tokeniser of the model to be trained, and applies the length limits.

A chat is counted as the tokeniser's template prints it, so the messages of ShareGPT and of the providers' APIs are
converted first. A template passes over, in silence, whatever it has no place for; that is given to it as text.
"""

import contextlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from selector.files.spool import Spool
from selector.filters.length import LengthLimits
from selector.formats.chats import CONTENT_KEYS, PACKED, is_chat, is_message, unpacked
from selector.formats.chunk import Chunk
from selector.formats.fields import BadField, field_or_none, text_of
from selector.formats.in_memory import InMemory
from selector.formats.json_lines import JsonLines
from selector.formats.unicode import decode
from selector.keywords import Options
from selector.scan.rows import Rows, dropping
from selector.scan.stages import CandidateFilter, Column, Records
from selector.text.counters import CALL_ID, Chat, CounterSource, NoTemplate, Prints, RefusedChat

TEXTS_AT_ONCE = 256  # a tokeniser's output takes about a hundred bytes for each token

SYSTEM_KEYS = ("system", "system_prompt", "system_message", "systemInstruction", "system_instruction", "instructions")
SAID_KEYS = ("reasoning_content", "reasoning", "thinking", "content", "tool_calls")

Message = dict[str, Any]

SHAREGPT_ROLES = {"human": "user", "gpt": "assistant", "chatgpt": "assistant", "model": "assistant"}
ANSWERERS = ("observation", "function", "function_response")
CALLS = ("tool_use", "server_tool_use", "function_call")  # types of block
ANSWERS = ("tool_result", "function_call_output")
WORDED_KEYS = ("title", "context", "summary", "text", "refusal", "content", "output", "source")


@dataclass(frozen=True)
class ChatRecord:
    chat: Chat
    other_text: str  # of the chosen fields that hold no messages

    @property
    def text(self) -> str:
        """All that a template would be given, without its markup."""
        said = [message.get(key) for message in self.chat.messages for key in SAID_KEYS]
        parts = [self.chat.arguments["tools"], self.chat.arguments["documents"], *said, self.other_text]
        return "\n".join(_as_text(part) for part in parts if part)


@dataclass(frozen=True)
class CountWith(CandidateFilter):
    source: CounterSource
    limits: LengthLimits

    reason = LengthLimits.reason

    @classmethod
    def asked(cls, options: Options) -> "CountWith | None":
        if "count_with" not in options:
            return None
        limits, source = LengthLimits.given(options), CounterSource.find(options["count_with"])
        source.load()  # to refuse a wrong one before the scan
        return cls(source, limits)

    @property
    def columns(self) -> Mapping[str, Column]:  # type: ignore[override]
        return {"counted": self._column}

    def judge(self, rows: Spool[Rows]) -> Iterator[Rows]:
        for block in rows:
            # A record that the tokeniser makes nothing of, or that was skipped as bad, goes whatever the limits.
            dropped = self.limits.outside(block["counted"]) | (block["counted"] == 0)
            yield dropping(block, dropped)

    def _column(self, records: Records) -> np.ndarray:
        """Return each record's tokens, in the first language of a pair."""
        chunk = records.batch.chunks[0]
        starts = range(0, len(chunk), TEXTS_AT_ONCE)
        parts = (chunk.take(np.arange(start, min(start + TEXTS_AT_ONCE, len(chunk)))) for start in starts)
        return np.array([count for part in parts for count in self._counts(part)], np.int32)

    def _counts(self, chunk: Chunk) -> list[int]:
        fields = chunk.format.sides[0]
        objects, prints = _objects(chunk), self.source.load().prints
        counts = {}
        for row, record in enumerate(objects):
            try:
                if found := _chat_in(record, fields, prints):
                    counts[row] = self._count_chat(found, chunk)
            except RefusedChat as reason:
                counts[row] = 0
                chunk.reject(row, f"the chat template of --count-with refuses this chat ({reason}); mend it")
            except BadField as problem:
                counts[row] = 0
                chunk.reject(row, str(problem))

        plain = [row for row in range(len(chunk)) if row not in counts]
        if plain:
            texts = _texts(chunk, objects, fields)
            counts.update(zip(plain, self.source.load().count([texts[row] for row in plain])))
        return [counts[row] for row in range(len(chunk))]

    def _count_chat(self, record: ChatRecord, chunk: Chunk) -> int:
        counter = self.source.load()
        others = counter.count([record.other_text], special_tokens=False) if record.other_text else []
        try:
            return counter.count_chat(record.chat) + sum(others)
        except NoTemplate as reason:
            chunk.format.reading.warn_once(
                "template", f"--count-with counts only the text of the chats, without their markup, since {reason}"
            )
            return counter.count([record.text])[0]


def _objects(chunk: Chunk) -> list[dict[str, Any]]:
    """Return each record whole. One that is a bare text or list of messages is put under the field's name."""
    format, name = chunk.format, chunk.format.sides[0][0]
    if type(chunk) is not Chunk:  # passages, which are plain text whatever they were cut from
        return [{}] * len(chunk)
    if isinstance(format, InMemory):
        return [item if isinstance(item, dict) else {name: item} for item in format.parsed(chunk)]
    objects = format.objects(chunk)
    if isinstance(format, JsonLines) and not all(objects):
        return [record or {name: decode(line)} for record, line in zip(objects, format.as_utf8(chunk))]
    return objects


def _texts(chunk: Chunk, objects: list[dict[str, Any]], fields: list[str]) -> list[str]:
    """Return each record's text as it is stored."""
    texts = [decode(line[:-1]) for line in chunk.stored_text(fields)]
    if isinstance(chunk.format, InMemory):
        # A string's last line break is text, which its place in the batch does not show.
        lasts = (field_or_none(record, fields[-1]) for record in objects)
        return [text + "\n" * (isinstance(last, str) and last.endswith("\n")) for text, last in zip(texts, lasts)]
    return [text.removesuffix("\r") for text in texts] if chunk.format.kind == "text" else texts


def _chat_in(record: dict[str, Any], fields: list[str], prints: Prints) -> ChatRecord | None:
    """Join the messages of all the fields, such as a prompt and its completion. Return None if there are none."""
    values = {name: _unpacked(field_or_none(record, name)) for name in fields}
    chats = {name: value for name, value in values.items() if _has_messages(value)}
    if not chats:
        return None
    # A request in a batch file has its system prompt and tools beside the messages, as in params.messages.
    parent = field_or_none(record, next(iter(chats)).rpartition(".")[0])
    request = record | parent if isinstance(parent, dict) else record
    system = next(filter(_words_of, (_without_arrays(request.get(key)) for key in SYSTEM_KEYS)), None)
    messages = [message for chat in chats.values() for message in (chat if isinstance(chat, list) else [chat])]
    others = [text_of(value) for name, value in values.items() if name not in chats and value != system]
    chat = Chat(_for_template(messages, system, prints), _template_arguments(request))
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
    if PACKED.match(value) and (parsed := _parsed(value)) is not value:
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


def _for_template(messages: list[Message], system: Any, prints: Prints) -> list[Message]:
    """`system` is a prompt that the record has beside its messages."""
    turns = [turn for message in messages for turn in _turns(_with_role(message), prints)]
    if prompt := _words_of(system):
        turns = _with_prompt(turns, prompt, prints)
    if prints.blocks and not prints.strings:
        return [turn | {"content": _as_blocks(turn.get("content"))} for turn in turns]
    return turns


def _with_prompt(turns: list[Message], prompt: str, prints: Prints) -> list[Message]:
    role, first = turns[0]["role"], turns[0].get("content") or ""
    if role == "system" and _words_of(first) == prompt:
        return turns
    if role != "system" and prints.system:
        return [{"role": "system", "content": prompt}, *turns]
    joined = [_text_block(prompt), *first] if isinstance(first, list) else f"{prompt}\n\n{first}"
    return [turns[0] | {"content": joined}, *turns[1:]]


def _words_of(content: Any) -> str:
    """Return the text of some content, with that of its documents. Pictures, sounds and PDFs have none."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(_words_of, content)))
    if isinstance(content, dict):
        data = content.get("data") if content.get("type") == "text" else None
        return _words_of([data, *map(content.get, WORDED_KEYS), content.get("parts")])
    return content if isinstance(content, str) else ""


def _with_role(message: Message) -> Message:
    # A table gives every message all the keys, and a template may only ask whether one is there.
    own = {key: value for key, value in message.items() if value is not None or key == "content"}
    if "role" not in own and "from" not in own:  # an item of OpenAI's Responses API
        return {"role": "user" if own.get("type") in ANSWERS else "assistant", "content": [own]}
    keys = [key for key in (*CONTENT_KEYS, "parts") if own.get(key)]
    if own.get("role") and keys[:1] in ([], ["content"]):
        return own
    speaker = own.pop("from", None) or own.get("role")
    content = own.pop(keys[0]) if keys else ""
    return own | {"role": SHAREGPT_ROLES.get(str(speaker).lower(), speaker), "content": content}


def _turns(message: Message, prints: Prints) -> Iterator[Message]:
    role, content = message["role"], message.get("content")
    if role == "function_call":
        message, blocks = {"role": "assistant"}, _call_blocks(content)
    elif role in ANSWERERS:
        message, blocks = {"role": "user"}, [{"type": "tool_result", "content": content}]
    elif "function_call" in message:
        message, blocks = {"role": role}, [*_as_blocks(content), *_call_blocks(message["function_call"])]
    elif isinstance(content, list):
        blocks = _as_blocks(content)
    else:
        yield message
        return

    said, calls, thoughts, has_answered = [], [], [], False
    for block in blocks:
        kind = block.get("type")
        if kind in ANSWERS and prints.answers:
            has_answered = True
            yield {"role": "tool", "tool_call_id": CALL_ID, "content": _answer(block)}
        elif kind in ANSWERS:
            said.append(_text_block(_answer(block)))
        elif kind in CALLS and prints.calls:
            calls.append({"type": "function", "id": CALL_ID, "function": _call(block)})
        elif kind in CALLS:
            said.append(_text_block(_as_text(_call(block))))
        elif kind == "thinking":
            thoughts.append(block.get("thinking"))
        else:
            said.append(_text_block(words) if (words := _words_of(block)) else block)
    if said or calls or not has_answered:
        keeps_blocks = prints.blocks and isinstance(content, list) and said
        added = {"tool_calls": calls, "reasoning_content": _words_of(thoughts)}
        yield message | {"content": said if keeps_blocks else _words_of(said)} | {k: v for k, v in added.items() if v}


def _as_blocks(content: Any) -> list[Message]:
    parts = content if isinstance(content, list) else [content] if content else []
    return [_typed(part) if isinstance(part, dict) else _text_block(_as_text(part)) for part in parts]


def _typed(block: Message) -> Message:
    """Gemini's parts have no type."""
    if isinstance(call := block.get("functionCall") or block.get("function_call"), dict):
        return call | {"type": "function_call"}
    if isinstance(answer := block.get("functionResponse") or block.get("function_response"), dict):
        return {"type": "tool_result", "content": answer.get("response")}
    return block


def _text_block(text: str) -> Message:
    return {"type": "text", "text": text}


def _call_blocks(value: Any) -> list[Message]:
    """Take one call or several, perhaps as JSON. Anything else is what the assistant said."""
    parsed = _parsed(value)
    calls = parsed if isinstance(parsed, list) else [parsed]
    if all(isinstance(call, dict) and "name" in call for call in calls):
        return [call | {"type": "function_call"} for call in calls]
    return [_text_block(_as_text(value))]


def _call(block: Message) -> Message:
    arguments: Any = next((block[key] for key in ("arguments", "input", "args", "parameters") if block.get(key)), {})
    return {"name": block.get("name"), "arguments": _parsed(arguments)}


def _answer(block: Message) -> str:
    value = block.get("content") or block.get("output") or ""
    has_blocks = isinstance(value, list) and all(isinstance(each, dict) and "type" in each for each in value)
    return _words_of(value) if has_blocks else _as_text(value)


def _parsed(value: Any) -> Any:
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
