"""Load a Hugging Face checkpoint whole, or say why that cannot be done."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from selector.errors import DataError, UsageError, import_extra

MAX_WINDOW = 512
DPR_ENCODERS = ("DPRContextEncoder", "DPRQuestionEncoder")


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
