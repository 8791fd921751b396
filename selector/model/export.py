"""ARPA files of the language models behind `ce-diff` and `ce`."""

import os

from selector.errors import UsageError
from selector.files.outputs import Outputs
from selector.methods.ce_diff import CrossEntropy
from selector.model.fit import Fit
from selector.text.language_models import write_arpa


def export_language_models(fit: Fit | None, folder: str | os.PathLike[str], outputs: Outputs) -> None:
    if fit and fit.model.settings.get("method") == "labelled":
        raise UsageError("a fit to --labelled has no language models; leave out --arpa")
    if not (fit and fit.trained):
        raise UsageError("language models can be exported only right after fitting")
    for fitted, suffix in zip(fit.trained.sides, (".arpa", "-pair.arpa")):
        method, split = fitted.method, fitted.split
        if not isinstance(method, CrossEntropy) or any(method.own_models().values()):
            raise UsageError("--arpa needs --method ce-diff or ce, with language models that selector estimates")
        spelling = method.spellings(split)
        texts, vocabulary = method.training_data(split)
        for role, tokens in texts.items():
            (model,) = method.language_models([tokens], vocabulary)
            file = outputs.open(outputs.claim_folder(folder).path_of(role + suffix))
            write_arpa(model, [spelling[key] for key in vocabulary[2:].tolist()], file)
