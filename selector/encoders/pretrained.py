"""Load a Hugging Face checkpoint whole, with what its files say about making a vector, or say what is wrong."""

import contextlib
import functools
import json
import logging
import operator
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from selector.errors import DataError, UsageError, import_extra

MAX_WINDOW = 512
DPR_ENCODERS = ("DPRContextEncoder", "DPRQuestionEncoder")

# E5's files state no prompt. Its model card asks for this one wherever texts are compared with their like.
E5_NAME, E5_PROMPT = re.compile(r"(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?"), "query: "
DOCUMENT_PROMPTS = ("document", "passage", "corpus")
# The library's name for each thing that its modules take, and the keys that lead to it in the transformer's output.
Taken = dict[str, list[str | int]]
LAST_LAYER: Taken = {"token_embeddings": ["last_hidden_state"]}


def load_checkpoint(name: str, causal: bool, subfolder: str = "", uses_pooler: bool = False) -> tuple[Any, Any]:
    """Return the tokeniser and the model. Of an encoder-decoder, that is the encoder."""
    transformers = import_extra("transformers", "embed")
    place = {"subfolder": subfolder, "trust_remote_code": False}
    with loading(name):
        config = transformers.AutoConfig.from_pretrained(name, **place)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **place)
        kind = getattr(transformers, _class_for(name, config, causal))
        whole, report = kind.from_pretrained(name, output_loading_info=True, **place)
    # The configuration of a T5 that was saved without its decoder no longer says that it has one.
    has_both = config.is_encoder_decoder or (hasattr(whole, "encoder") and hasattr(whole, "decoder"))
    model = whole.get_encoder() if has_both else whole

    used = set(model.parameters())
    weights = whole.named_parameters(remove_duplicate=False)
    missing = [key for key, values in weights if key in report["missing_keys"] and values in used]
    missing = [key for key in missing if uses_pooler or not is_pooler(key)]
    if missing:
        raise DataError(
            f"{name} lacks {len(missing)} of the weights of a {type(model).__name__}, such as {missing[0]}, which "
            "would be random; give a whole checkpoint"
        )
    return tokenizer, model.float()


def _class_for(name: str, config: Any, causal: bool) -> str:
    if causal:
        if config.model_type.endswith(("bert", "berta", "dpr", "t5")) or config.is_encoder_decoder:
            raise not_causal(name)
        return "AutoModelForCausalLM"
    if config.model_type != "dpr":
        return "AutoModel"
    # AutoModel takes every DPR checkpoint for a question encoder.
    own = (config.architectures or [""])[0]
    if own not in DPR_ENCODERS:
        raise UsageError(f"{name} is not one of DPR's encoders; give a context or a question encoder")
    return own


def not_causal(name: str) -> UsageError:
    return UsageError(f"{name} is not a causal language model; try --encoder distilbert/distilgpt2")


def is_pooler(weight: str) -> bool:
    """BERT's pooler plays no part in most vectors, and is random where the checkpoint has none."""
    return weight.startswith("pooler")


def window_of(name: str, tokenizer: Any, config: Any, subfolder: str = "") -> int:
    """Return the most tokens to read at once. Sentence encoders state that in a file of their own."""
    trained_on = settings_file(name, "sentence_bert_config.json", subfolder) or {}
    positions = getattr(config, "max_position_embeddings", MAX_WINDOW)
    return min(filter(None, [MAX_WINDOW, tokenizer.model_max_length, positions, trained_on.get("max_seq_length")]))


def settings_file(name: str, file: str, subfolder: str = "") -> Any:
    """Return what one of a model's JSON files holds, or None if it has no such file."""
    try:
        path = import_extra("transformers", "embed").utils.cached_file(name, file, subfolder=subfolder)
    except OSError:
        return None
    with loading(name):
        return path and json.loads(Path(path).read_bytes())


def require_known_modules(name: str) -> None:
    """Refuse a model if the hub has said neither what its modules.json holds nor that there is none."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if os.path.isdir(name) or try_to_load_from_cache(name, "modules.json") is not None:
        return
    try:
        hf_hub_download(name, "modules.json")  # a mirror's "no such file" is not remembered in the cache
    except OSError as error:
        response = getattr(error.__cause__, "response", None)
        if response is None or response.status_code != 404:
            folder = os.path.dirname(str(try_to_load_from_cache(name, "config.json")))
            raise DataError(
                f"the hub cannot be asked how {name} makes a vector; run once online, or if that is the mean of its "
                f"last layer, give --encoder {folder}"
            ) from error


@contextlib.contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn the libraries' failures into ours, and silence their reports of the heads that we mean to leave out.

    They fill new layers at random, which must not use up the caller's random numbers.
    """
    torch = import_extra("torch", "embed")
    logging = import_extra("transformers", "embed").utils.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    except UsageError:
        raise
    except Exception as error:  # safetensors and tokenizers raise nothing narrower
        reason = str(error).split("\n")[0][:200]
        raise DataError(f"cannot load '{name}' ({reason}); give a Hugging Face name or folder") from error
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


@dataclass(frozen=True)
class Definition:
    """A sentence-transformers model's pooling and further layers. By default, the mean of the last layer."""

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
