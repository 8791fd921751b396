"""From the messages of ShareGPT and of the providers' APIs to those that a chat template prints.

A template passes over, in silence, whatever it has no place for. So that is given to it as the text of a turn.
"""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from selector.formats.chats import CONTENT_KEYS
from selector.text.counters import CALL_ID, Prints

Message = dict[str, Any]

SHAREGPT_ROLES = {"human": "user", "gpt": "assistant", "chatgpt": "assistant", "model": "assistant"}
ANSWERERS = ("observation", "function", "function_response")
CALLS = ("tool_use", "server_tool_use", "function_call")  # types of block
ANSWERS = ("tool_result", "function_call_output")
WORDED_KEYS = ("title", "context", "summary", "text", "refusal", "content", "output", "source")


def for_template(messages: list[Message], system: Any, prints: Prints) -> list[Message]:
    """`system` is a prompt that the record has beside its messages."""
    turns = [turn for message in messages for turn in _turns(_with_role(message), prints)]
    if prompt := words_of(system):
        turns = _with_prompt(turns, prompt, prints)
    if prints.blocks and not prints.strings:
        return [turn | {"content": _as_blocks(turn.get("content"))} for turn in turns]
    return turns


def _with_prompt(turns: list[Message], prompt: str, prints: Prints) -> list[Message]:
    role, first = turns[0]["role"], turns[0].get("content") or ""
    if role == "system" and words_of(first) == prompt:
        return turns
    if role != "system" and prints.system:
        return [{"role": "system", "content": prompt}, *turns]
    joined = [_text_block(prompt), *first] if isinstance(first, list) else f"{prompt}\n\n{first}"
    return [turns[0] | {"content": joined}, *turns[1:]]


def words_of(content: Any) -> str:
    """Return the text of some content, with that of its documents. Pictures, sounds and PDFs have none."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(words_of, content)))
    if isinstance(content, dict):
        data = content.get("data") if content.get("type") == "text" else None
        return words_of([data, *map(content.get, WORDED_KEYS), content.get("parts")])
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
            said.append(_text_block(as_text(_call(block))))
        elif kind == "thinking":
            thoughts.append(block.get("thinking"))
        else:
            said.append(_text_block(words) if (words := words_of(block)) else block)
    if said or calls or not has_answered:
        keeps_blocks = prints.blocks and isinstance(content, list) and said
        added = {"tool_calls": calls, "reasoning_content": words_of(thoughts)}
        yield message | {"content": said if keeps_blocks else words_of(said)} | {k: v for k, v in added.items() if v}


def _as_blocks(content: Any) -> list[Message]:
    parts = content if isinstance(content, list) else [content] if content else []
    return [_typed(part) if isinstance(part, dict) else _text_block(as_text(part)) for part in parts]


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
    return [_text_block(as_text(value))]


def _call(block: Message) -> Message:
    arguments: Any = next((block[key] for key in ("arguments", "input", "args", "parameters") if block.get(key)), {})
    return {"name": block.get("name"), "arguments": _parsed(arguments)}


def _answer(block: Message) -> str:
    value = block.get("content") or block.get("output") or ""
    has_blocks = isinstance(value, list) and all(isinstance(each, dict) and "type" in each for each in value)
    return words_of(value) if has_blocks else as_text(value)


def _parsed(value: Any) -> Any:
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
