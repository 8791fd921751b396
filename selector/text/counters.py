"""The tokenisers of models that are to be trained, which serve only to count tokens."""

import functools
import importlib.util
import os
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selector.errors import DataError, SelectorError, UsageError, import_extra

REMEDY = "give a Hugging Face tokeniser's name, folder or tokenizer.json, or a SentencePiece model"
PROBE = "selector_probe"
CALL_ID = "call00001"  # Mistral's templates insist on nine characters
_LOADING = threading.Lock()


class NoTemplate(Exception):
    """Why a tokeniser has no chat template, and the remedy."""


class RefusedChat(Exception):
    """What a chat template said of a chat that it would not take."""


@dataclass(frozen=True)
class Chat:
    messages: list[dict[str, Any]]
    arguments: dict[str, Any]  # for the template, such as `tools`


@dataclass(frozen=True)
class Prints:
    """What a chat template has a place for."""

    system: bool = False
    strings: bool = True  # content that is one; the templates of some vision models take none
    blocks: bool = False  # content that is a list of typed parts
    calls: bool = False  # of tools
    answers: bool = False


class Counter(ABC):
    """Counts with the special tokens that the tokeniser adds by default, and neither truncates nor pads."""

    prints = Prints()

    @abstractmethod
    def count(self, texts: list[str], special_tokens: bool = True) -> list[int]: ...

    def count_chat(self, chat: Chat) -> int:
        raise NoTemplate("a single file has no chat template; give the tokeniser's name or folder")


class PieceCounter(Counter):
    def __init__(self, path: str) -> None:
        import sentencepiece

        self._processor: Any = sentencepiece.SentencePieceProcessor(model_file=path)

    def count(self, texts: list[str], special_tokens: bool = True) -> list[int]:
        return list(map(len, self._processor.encode(texts, num_threads=1)))


class FileCounter(Counter):
    def __init__(self, path: str) -> None:
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(path)
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()

    def count(self, texts: list[str], special_tokens: bool = True) -> list[int]:
        return list(map(len, self._tokenizer.encode_batch_fast(texts, add_special_tokens=special_tokens)))


class BareCounter(FileCounter):
    """The tokenizer.json of a name or folder, where Transformers is not installed."""

    def __init__(self, place: str) -> None:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

        path = os.path.join(place, "tokenizer.json")
        try:
            path = path if os.path.isdir(place) else hf_hub_download(place, "tokenizer.json")
        except LocalEntryNotFoundError:  # the hub was not reached, so the file may well be there
            raise
        except EntryNotFoundError:
            pass
        if not os.path.exists(path):
            raise _needs_transformers(f"{place} has no tokenizer.json, and its other files need")
        super().__init__(path)

    def count_chat(self, chat: Chat) -> int:
        raise _needs_transformers("the records are chats, and a chat template needs")


class TransformersCounter(Counter):
    def __init__(self, place: str) -> None:
        transformers = import_extra("transformers", "tokens")
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(place, trust_remote_code=False)
        # From a model's configuration alone, Transformers makes a tokeniser that has no vocabulary.
        if len(self._tokenizer.get_vocab().keys() - set(self._tokenizer.all_special_tokens)) < 2:
            raise ValueError("it has no vocabulary")
        self.count(["a"])  # the first call switches truncation and padding off, which threads must not do at once
        if self._tokenizer.chat_template:
            self.prints = self._probe()

    def _probe(self) -> Prints:
        def shows(*messages: dict[str, Any]) -> bool:
            try:
                text = self._tokenizer.apply_chat_template(list(messages), tokenize=False)
            except Exception:  # a template is a program, and may raise anything
                return False
            return PROBE in text and f"'{PROBE}'" not in text  # as Python would print a list

        def call(name: str) -> dict[str, Any]:
            function = {"name": name, "arguments": {"a": 1}}
            calls = [{"type": "function", "id": CALL_ID, "function": function}]
            return {"role": "assistant", "content": "", "tool_calls": calls}

        question, reply = {"role": "user", "content": "a"}, {"role": "assistant", "content": "a"}
        return Prints(
            system=shows({"role": "system", "content": PROBE}, question, reply),
            strings=shows({"role": "user", "content": PROBE}),
            blocks=shows({"role": "user", "content": [{"type": "text", "text": PROBE}]}),
            calls=shows(question, call(PROBE)),
            answers=shows(question, call("a"), {"role": "tool", "tool_call_id": CALL_ID, "content": PROBE}),
        )

    def count(self, texts: list[str], special_tokens: bool = True) -> list[int]:
        encoded = self._tokenizer(
            texts, add_special_tokens=special_tokens, truncation=False, padding=False, verbose=False
        )
        return list(map(len, encoded["input_ids"]))

    def count_chat(self, chat: Chat) -> int:
        if not self._tokenizer.chat_template:
            raise NoTemplate("it has no chat template; give the tokeniser of a chat model")
        import_extra("jinja2", "tokens")
        try:
            encoded = self._tokenizer.apply_chat_template(
                chat.messages, tokenize=True, return_dict=True, tokenizer_kwargs={"verbose": False}, **chat.arguments
            )
        except Exception as error:  # a template is a program, and may raise anything
            raise RefusedChat(_first_line(error)) from error
        return len(encoded["input_ids"])


@dataclass(frozen=True)
class CounterSource:
    """Where a tokeniser is and what reads it. This is what travels to workers, so that all of them count alike."""

    place: str
    kind: type[Any]
    changed: tuple[int, ...] = ()  # when its files were, so that a process never counts with an older one

    @classmethod
    def find(cls, given: str | os.PathLike[str]) -> "CounterSource":
        path = Path(given).absolute()
        if path.is_file():
            with open(path, "rb") as file:
                is_json = path.suffix == ".json" or file.read(1) == b"{"
            return cls(str(path), FileCounter if is_json else PieceCounter, (path.stat().st_mtime_ns,))
        kind = TransformersCounter if _has_transformers() else BareCounter
        if path.is_dir() and os.fspath(given):
            return cls(str(path), kind, tuple(each.lstat().st_mtime_ns for each in sorted(path.iterdir())))
        if not isinstance(given, str) or path.suffix in (".json", ".model") or not _is_hub_name(given):
            raise UsageError(f"--count-with: there is no file or folder '{given}'; {REMEDY}")
        return cls(given, kind)

    def load(self) -> Counter:
        """Return the counter, which each process loads once."""
        with _LOADING:
            return _load(self)


@functools.lru_cache(maxsize=4)
def _load(source: CounterSource) -> Counter:
    try:
        return source.kind(source.place)
    except SelectorError:
        raise
    except Exception as error:  # `tokenizers` raises nothing narrower
        problem = (
            "is not a tokeniser" if os.path.exists(source.place) else "is no file or folder, and cannot be fetched"
        )
        raise DataError(f"--count-with: '{source.place}' {problem} ({_first_line(error)}); {REMEDY}") from error


def _has_transformers() -> bool:
    return importlib.util.find_spec("transformers") is not None


def _is_hub_name(name: str) -> bool:
    from huggingface_hub.errors import HFValidationError
    from huggingface_hub.utils import validate_repo_id

    try:
        validate_repo_id(name)
    except HFValidationError:
        return False
    return True


def _needs_transformers(cause: str) -> SelectorError:
    return SelectorError(f"--count-with: {cause} Transformers; install it with: pip install 'corpus-selector[tokens]'")


def _first_line(error: Exception) -> str:
    return str(error).strip().split("\n")[0][:200].strip() or type(error).__name__
