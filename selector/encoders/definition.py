"""What a sentence-transformers model's files say about making a vector: its prompt, pooling and further layers."""

import functools
import logging
import operator
import os
import re
from dataclasses import dataclass, field
from typing import Any

from selector.encoders.checkpoints import loading, settings_file
from selector.errors import UsageError, import_extra

# E5's files state no prompt. Its model card asks for this one wherever texts are compared with their like.
E5_NAME, E5_PROMPT = re.compile(r"(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?"), "query: "
DOCUMENT_PROMPTS = ("document", "passage", "corpus")
# The library's name for each thing that its modules take, and the keys that lead to it in the transformer's output.
Taken = dict[str, list[str | int]]
LAST_LAYER: Taken = {"token_embeddings": ["last_hidden_state"]}


@dataclass(frozen=True)
class Definition:
    """By default, the mean of the last layer."""

    subfolder: str = ""  # of the transformer
    lower_case: bool = False
    head: Any = None  # the library's own modules after the transformer, unless they only take the mean
    taken: Taken = field(default_factory=LAST_LAYER.copy)
    width: int | None = None  # to which the vector is cut

    @classmethod
    def of(cls, name: str, last_layer: bool = False) -> "Definition":
        """With `last_layer`, the modules get that whatever they ask for, and the vector is not cut."""
        modules = settings_file(name, "modules.json")
        if not modules:
            return cls()
        first, *others = modules
        if _kind(first) != "Transformer":
            raise UsageError(
                f"{name} starts with a {_kind(first)}, but --encoder takes a transformer; "
                "static models are for --word-vectors"
            )
        settings = settings_file(name, "sentence_bert_config.json", first["path"]) or {}
        taken, width = LAST_LAYER, None
        if not last_layer and _makes_sentence_vectors(name):
            taken, width = _taken(name, settings, modules), _model_settings(name).get("truncate_dim")
        head = None if taken == LAST_LAYER and _is_plain_mean(name, others) else _head(name)
        return cls(first["path"], bool(settings.get("do_lower_case")), head, taken, width)

    def takes(self, output: str) -> bool:
        return any(output in keys for keys in self.taken.values())

    @property
    def is_mean(self) -> bool:
        return not self.head and self.taken == LAST_LAYER

    @property
    def has_own_output(self) -> bool:
        return self.taken != LAST_LAYER or self.width is not None

    def vectors(self, output: Any, inputs: dict[str, Any]) -> Any:
        """Run the modules on what they take of the transformer's output, and on its inputs."""
        features = {name: functools.reduce(operator.getitem, keys, output) for name, keys in self.taken.items()}
        features = self.head(inputs | features)
        if "sentence_embedding" not in features:
            raise UsageError("the --encoder's modules give no vector for a whole text; choose one that has a pooling")
        return features["sentence_embedding"]

    def fingerprint(self) -> bytes:
        """Return what tells this definition from others. It is empty for the default."""
        parts = [b"lower case"] if self.lower_case else []
        if self.has_own_output:
            parts.append(f"{self.taken} {self.width}".encode())
        for module in self.head or ():
            settings = sorted(map(str, module.get_config_dict().values()))  # their names differ between releases
            parts.append(f"{type(module).__name__} {settings}".encode())
            parts += [values.detach().cpu().numpy().tobytes() for values in module.parameters()]
        return b"".join(parts)


def prompt_of(name: str) -> str:
    """Return the prompt with which a model compares texts of one kind.

    That is its default. Failing one, a model that has a prompt even for documents gets that for queries.
    """
    settings = _model_settings(name)
    prompts = settings.get("prompts") or {}
    if settings.get("default_prompt_name"):
        return prompts.get(settings["default_prompt_name"]) or ""
    if any(map(prompts.get, DOCUMENT_PROMPTS)):
        return prompts.get("query") or ""
    return E5_PROMPT if E5_NAME.fullmatch(os.path.basename(name)) else ""


def _model_settings(name: str) -> dict[str, Any]:
    return settings_file(name, "config_sentence_transformers.json") or {}


def _makes_sentence_vectors(name: str) -> bool:
    """Of its other models, such as rerankers, the library too takes only the transformer."""
    return _model_settings(name).get("model_type", "SentenceTransformer") == "SentenceTransformer"


def _taken(name: str, settings: dict[str, Any], modules: list[dict[str, str]]) -> Taken:
    taken = LAST_LAYER
    if ways := settings.get("modality_config"):
        is_plain = settings.get("transformer_task", "feature-extraction") == "feature-extraction"
        if not is_plain or "message" in ways or ways.get("text", {}).get("method") != "forward":
            raise UsageError(
                f"{name} makes its vectors through a chat template, a task's head or a method of its own, which "
                "--encoder cannot do; put them in a field of the records, for `selector index --vector-field`"
            )
        keys = ways["text"]["method_output_name"] or []
        taken = {settings["module_output_name"]: [keys] if isinstance(keys, str) else keys}
    if "WeightedLayerPooling" in map(_kind, modules):
        config = settings_file(name, "config.json", modules[0]["path"]) or {}
        if config.get("output_hidden_states"):  # without which that module does nothing
            return taken | {"all_layer_embeddings": ["hidden_states"]}
    return taken


def _kind(module: dict[str, str]) -> str:
    return module["type"].rpartition(".")[2] if module["type"].startswith("sentence_transformers.") else module["type"]


def _is_plain_mean(name: str, modules: list[dict[str, str]]) -> bool:
    """Most models are, and are spared the seconds that importing the library takes."""
    if list(map(_kind, modules)) not in (["Pooling"], ["Pooling", "Normalize"]):
        return False
    pooling = settings_file(name, "config.json", modules[0]["path"]) or {}
    modes = {key: value for key, value in pooling.items() if key.startswith("pooling_mode") and value}
    is_mean = modes in ({"pooling_mode": "mean"}, {"pooling_mode_mean_tokens": True})
    return is_mean and pooling.get("include_prompt", True)


def _head(name: str) -> Any:
    library, torch = import_extra("sentence_transformers", "embed"), import_extra("torch", "embed")
    its_log = logging.getLogger("sentence_transformers")
    level = its_log.level
    its_log.setLevel(logging.ERROR)  # its advice is about a copy of the transformer that is not used
    try:
        with loading(name):
            _, *modules = library.SentenceTransformer(name, device="cpu", trust_remote_code=False)
    finally:
        its_log.setLevel(level)
    return torch.nn.Sequential(*modules).float().eval().requires_grad_(False)
