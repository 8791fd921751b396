"""ARPA files of the language models behind `ce-diff` and `ce`."""

from pathlib import Path

from selector.corpus.outputs import Outputs
from selector.errors import UsageError
from selector.methods.ce_diff import CrossEntropy
from selector.methods.fitting import Fitted
from selector.ngrams.arpa import write_arpa
from selector.ngrams.counting import distinct


def export_arpa(fits: list[Fitted], folder: Path, outputs: Outputs) -> None:
    for fitted, suffix in zip(fits, (".arpa", "-pair.arpa")):
        method, split = fitted.method, fitted.split
        if not isinstance(method, CrossEntropy) or any(method.own_models().values()):
            raise UsageError("--arpa needs --method ce-diff or ce, with language models that selector estimates")
        outputs.make_folder(folder)
        spelling: dict[int, str] = {}
        for text in (split.target, split.pool):
            words = distinct(method._tokenizer.tokenize(text).hashes)
            spelling |= zip(words.keys.tolist(), method._tokenizer.spell(text, words.firsts))
        texts, vocabulary = method.training_data(split)
        for role, tokens in texts.items():
            (model,) = method.language_models([tokens], vocabulary)
            write_arpa(
                model, [spelling[key] for key in vocabulary[2:].tolist()], outputs.open(folder / (role + suffix))
            )
