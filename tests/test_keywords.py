"""Options are declared once, and are checked by mypy and at run time."""

import dataclasses
import inspect
import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from samples import POOL, TARGET

import selector
from selector import Corpus, Selector, UsageError, divergence, integrations
from selector.adaptation.heuristics import Heuristics
from selector.cli.main import commands
from selector.divergence.samples import Settings
from selector.keywords import declared
from selector.methods.registry import BUILT_IN, options_of
from selector.model.weights import Flattening
from selector.options import MethodOptions
from selector.strategies.schedule import Schedule

FUNCTIONS = {"divergence": divergence.table, "predict-drop": divergence.predict_drop, "cluster": divergence.cluster}
PRINTING = {"h", "json", "csv", "quiet", "no_header", "matrix"}
PLURALS = {"source": "sources", "subset": "subsets", "measure": "measures"}


@pytest.mark.parametrize("name", [name for name in commands.commands if name != "review"])
def test_every_flag_is_a_keyword_of_the_commands_function(name):
    keywords = inspect.signature(FUNCTIONS.get(name) or getattr(selector, name)).parameters
    flags = {option.name for option in commands.commands[name].params} - PRINTING
    assert {flag for flag in flags if flag not in keywords and PLURALS.get(flag) not in keywords} == set()


def test_no_public_signature_hides_its_keywords():
    public = [getattr(module, name) for module in (selector, divergence) for name in module.__all__]
    public += [integrations.add_scores, integrations.filter_dataset]
    public += [getattr(cls, name) for cls in (Selector, selector.Selection) for name in vars(cls) if name[0] != "_"]
    functions = [each for each in public if inspect.isroutine(each) or each in (Selector, Corpus)]
    kinds = {parameter.kind for each in functions for parameter in inspect.signature(each).parameters.values()}
    assert len(functions) > 40 and inspect.Parameter.VAR_KEYWORD not in kinds


def test_the_methods_options_are_the_declared_ones():
    assert {option for method in BUILT_IN for option in options_of(method)} == set(declared(MethodOptions))


def test_the_defaults_in_help_are_the_real_ones():
    owners = [*BUILT_IN.values(), Flattening, Schedule, Heuristics, Settings]
    real = {field.name: field.default for owner in owners for field in dataclasses.fields(owner)}
    flags = {option.name: option.help for command in commands.commands.values() for option in command.params}
    stated = {name: re.search(r"\[default: ([\d.]+)\]", help) for name, help in flags.items() if name in real}
    numbers = {name: float(found[1]) for name, found in stated.items() if found}
    assert len(numbers) > 15 and numbers == {name: real[name] for name in numbers}


@pytest.fixture(scope="module")
def fitted():
    return Selector("tvo").fit(TARGET, POOL)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: Selector(ngram_ordr=3), "Selector has no option 'ngram_ordr' .did you mean ngram_order"),
        (lambda s: Selector(wokers=3), "did you mean workers"),
        (lambda s: Selector.load("x", min_es=1), "did you mean min_ess"),
        (lambda s: Corpus("x", feild="a"), "did you mean field"),
        (lambda s: s.fit(TARGET, POOL, target_feild="a"), "did you mean target_field"),
        (lambda s: s.select(POOL, k=1, dedupe=True), "did you mean dedup"),
        (lambda s: s.select(POOL, k=1).write("x", weight="w"), "did you mean weights"),
        (lambda s: s.score(POOL, k=1), "Selector.score has no option 'k'; give it to Selector.select"),
        (lambda s: selector.compare(TARGET, POOL, method=["js"]), "did you mean methods"),
        (lambda s: selector.adapt([], [], label="y"), "did you mean label_field"),
        (lambda s: divergence.js(TARGET, POOL, token=500), "did you mean tokens"),
        (lambda s: divergence.js([1, 2], [2, 1], alpha=0.5), "js of arrays takes no 'alpha'"),
        (lambda s: s.select(POOL, k=1, order="rnak"), "did you mean rank"),
        (lambda s: s.select(POOL, k=1, dedup="no"), "dedup must be True or False, not 'no'"),
        (lambda s: s.select(POOL, threshold="0.5"), "threshold must be a number"),
        (lambda s: s.select(POOL, k=1, stratify=True), "stratify must be a field's name"),
        (lambda s: s.select(POOL, k=1).write("x", weights=True), "weights must be a path"),
        (lambda s: Selector("ce-diff", ngram_order=2.5), "ngram_order must be a whole number"),
        (lambda s: s.schedule(POOL, "3"), "epochs must be a whole number"),
        (lambda s: s.explain(["eggs"]), "text must be a string"),
        (lambda s: s.select(POOL, k=1).write(io.StringIO()), "open for bytes"),
        (lambda s: selector.select(target=TARGET, pool=POOL, output=None), "output must be a path"),
        (lambda s: Selector(3), "a method is a name, a function"),
    ],
)
def test_a_wrong_keyword_is_refused_with_the_right_one(fitted, folder, call, message):
    with pytest.raises(UsageError, match=message):
        call(fitted)


def test_none_and_false_are_not_given_and_numbers_may_be_of_any_kind(fitted):
    plain = fitted.select(POOL, k=9, min_tokens=8).indices
    others = {"dedup": np.False_, "cover": 0, "have": None, "max_tokens": float("inf")}
    for length in ("8", 7.5, np.int64(8)):
        assert (fitted.select(POOL, k=9, min_tokens=length, **others).indices == plain).all()


def test_numpys_numbers_and_whole_floats_are_taken(folder):
    numbers = {"seed": np.int64(3), "min_ess": np.float32(0.25), "ngram_order": 2.0}
    selector.score(method="ce-diff", target=TARGET, pool=POOL, output="s", seed=3)
    summary = selector.fit(method="ce-diff", target=TARGET, pool=POOL, output="m", summary="s.json", **numbers)
    assert {name: summary["settings"][name] for name in numbers} == {"seed": 3, "min_ess": 0.25, "ngram_order": 2}
    assert (Selector.load("m").score(POOL) == np.loadtxt("s", np.float32)).all()


def test_max_weight_none_lifts_a_saved_models_cap(folder):
    Selector("ce-diff", min_ess=0, max_weight=2).fit(TARGET, POOL).save("m")
    assert Selector.load("m").weights(POOL).max() <= 2 < Selector.load("m", max_weight=None).weights(POOL).max()


PROGRAM = """
import selector
from selector import Corpus, Selector, divergence
s = Selector("ce-diff", ngram_order=3, field="body").fit("t", Corpus("p", header=False), target_field=2)
s.select(["a"], k="10k", dedup=True, exclude=Corpus("x"), order="pool").write("o", weights="w", report="r")
Selector(lambda texts: [0.0] * len(texts), rerank="js")
selector.select(target="t", pool="p", output="o", fraction="5%")
Selector(ngram_ordr=3)  # wrong
Selector(workers="two")  # wrong
Selector.load("m", ngram_order=3)  # wrong
Corpus("p", feild="a")  # wrong
s.select("p", dedup="yes")  # wrong
s.select("p", order="best")  # wrong
s.select("p").write("o", weight="w")  # wrong
selector.weights(model="m", pool="p", output="o", k=3)  # wrong
selector.compare("t", "p", token=5)  # wrong
selector.adapt("s", "t", prun=5)  # wrong
selector.Selecter  # wrong
divergence.js("a", "b", vocab=5)  # wrong
"""


def test_mypy_finds_each_wrong_keyword(folder, monkeypatch):
    Path("program.py").write_text(PROGRAM)
    monkeypatch.setenv("MYPYPATH", str(Path(selector.__file__).parent.parent))
    Path("mypy.ini").write_text("[mypy]\nfollow_imports = skip\n[mypy-selector.*]\nfollow_imports = silent\n")
    printed = subprocess.run([sys.executable, "-m", "mypy", "program.py"], capture_output=True, text=True).stdout
    wrong = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(r"program.py:(\d+): error", printed))) == wrong, printed
