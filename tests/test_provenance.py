"""A run's record holds its version and inputs, and a command that gives the same bytes."""

import hashlib
import html
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from samples import COURT, NEW, POOL, SELECTOR, TARGET, sentences, snapshot, write_lines, write_objects

import selector
from selector import Corpus, Selector
from selector.corpus.corpus import Verbatim
from selector.options import SelectCommand
from selector.pipeline.provenance import Provenance


@pytest.fixture
def files(folder):
    write_objects("my pages/a.jsonl", [{"body": text, "n": n, "url": "http://a/?b=1"} for n, text in enumerate(POOL)])
    write_lines("court.txt", sentences(COURT, 80, 5)), write_lines("test.txt", POOL[:9])
    write_lines("long.txt", [" ".join(TARGET[start : start + 20]) for start in range(0, 200, 20)])
    write_objects("labels.jsonl", NEW)


def recorded(name="summary.json"):
    return json.loads(Path(name).read_text())["provenance"]


def in_model(name):
    return selector.explain(model=name).model["provenance"]


def outputs():
    return {path: data for path, data in snapshot().items() if path.parts[0].startswith("out")}


def clear_outputs():
    for path in Path().glob("out*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def repeat(command, cli):
    for each in command.split(" && "):
        cli("", *shlex.split(each)[1:])


PLAIN = "--target target.txt --pool pool.txt"
RUNS = [
    *(f"fit {PLAIN} --method {name} -o out.model" for name in "blend ce-diff ce classifier tvo wvv dsir js".split()),
    f"select {PLAIN} -o out.txt --weights out.npy --seed 3 --workers 1",
    f"select {PLAIN} --method ce-diff --ngram-order 3 --rerank tvo --threshold -0.5 --exclude test.txt -o out.txt",
    f"select {PLAIN} --method ce-diff -k 5% --sample --replace --max-weight 3 --dedup -o out/",
    "select --target target.txt --share 2 --target court.txt --share 1 --method dsir --pool pool.txt -k 50 -o out.txt",
    "select --target target.txt court.txt --each --method ce-diff --pool pool.txt -k 1k -o out",
    "select --query butter --query oven --pool pool.txt -k 9 -o out.txt",
    "select --pool pool.txt --dedup-near 0.3 --min-tokens 9 -o out.txt --dropped out.jsonl",
    "score --target long.txt --pool pool.txt --method ce-diff -o out.txt",
    f"score {PLAIN} --method ce-diff --tokenizer sentencepiece --pieces 300 -o out.txt",
    f"score {PLAIN} --teacher tvo --avoid court.txt -o out.txt",
    "fit --labelled labels.jsonl --pool pool.txt -o out.model",
    pytest.param(f"score {PLAIN} --method bert-cosine --rerank bert-classifier -o out.txt", marks=pytest.mark.slow),
    f"weights {PLAIN} --method ce-diff --min-ess 0.9 --passages 6 --keep documents -o out.csv",
    f"schedule {PLAIN} --method ce-diff --epochs 3 --every 1 -o out",
]


@pytest.mark.parametrize("run", RUNS)
def test_the_recorded_command_gives_the_same_bytes(run, files, cli):
    cli(f"{run} --summary summary.json")
    first, provenance = outputs(), recorded()
    clear_outputs()
    repeat(provenance["command"], cli)
    assert first and outputs() == first and recorded() == provenance


def test_so_does_that_of_a_mixture_and_of_a_tuned_model(files, cli):
    cli("mix --target target.txt --source pool.txt court.txt --tokens 900 --method ce-diff -o out")
    cli(f"tune {PLAIN} -k 50 --trials 3 --features length entropy -o out.model")
    first = outputs()
    records = json.loads(Path("out/_mix.json").read_text())[0]["provenance"], in_model("out.model")
    clear_outputs()
    for each in records:
        repeat(each["command"], cli)
    assert outputs() == first


def test_secrets_stay_out():
    secret = "https://me:hunter2@example.org/a.txt?signature=hunter2"
    options = {"target": Verbatim(secret), "pool": secret, "model": secret, "judge": "KEY=hunter2 ./judge"}
    command = Provenance(SelectCommand).given(options, output="s3://me:hunter2@bucket/a.txt").command
    assert "hunter2" not in command and command.count("https://example.org/a.txt") == 3


def test_a_shell_takes_it_as_it_stands(files, cli):
    where = "n % 2 = 0 AND url = 'http://a/?b=1' AND body <> '$(touch out.txt)'"
    cli("select --target target.txt --method ce-diff --field body -k 7 -o out/", "--pool", "my pages", "--where", where)
    first, command = outputs(), recorded("out/_manifest.json")["command"]
    clear_outputs()
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    subprocess.run(["sh", "-c", command], check=True, env=os.environ | {"PATH": path}, stdin=subprocess.DEVNULL)
    assert outputs() == first
    assert "--ngram-order 2" in command and "--seed 0" in command


def test_all_four_places_hold_it(files, cli):
    cli(f"fit {PLAIN} --method ce-diff -o a.model")
    cli("select --model a.model --pool pool.txt --exclude test.txt -k 9 -o out/ --summary summary.json --report r.html")
    provenance = recorded()
    assert provenance == recorded("out/_manifest.json") and provenance["version"] == selector.__version__
    assert provenance["model"] == in_model("a.model")
    inputs = provenance["inputs"] + provenance["model"]["inputs"]
    assert [each["option"] for each in inputs] == ["--model", "--pool", "--exclude", "--target", "--pool"]
    page = html.unescape(Path("r.html").read_text())
    for each in inputs:
        data = Path(each["name"]).read_bytes()
        assert (each["bytes"], each["fingerprint"]) == (len(data), f"sha256:{hashlib.sha256(data).hexdigest()}")
        assert each["fingerprint"] in page
    assert provenance["command"] in page


def test_a_pipe_is_known_by_what_it_gave(files):
    data, command = Path("pool.txt").read_bytes(), [*SELECTOR, "score", "--summary", "summary.json"]
    Selector("dsir").fit(TARGET, POOL).save("a.model")
    for source in (["--model", "a.model"], ["--target", "target.txt", "--method", "dsir"]):
        subprocess.run([*command, *source], input=data, check=True, capture_output=True)
        pool = recorded()["inputs"][-1]
        assert (pool["bytes"], pool["fingerprint"]) == (len(data), f"sha256:{hashlib.sha256(data).hexdigest()}")
        assert "--pool - " in recorded()["command"]


def test_a_large_input_is_sampled_from_end_to_end(files, cli, monkeypatch):
    monkeypatch.setattr("selector.files.fingerprints.WHOLE_BYTES", 1000)
    found = set()
    for lines in (["a", *POOL * 9, "a"], ["b", *POOL * 9, "a"], ["a", *POOL * 9, "b"]):
        cli(f"select --pool {write_lines('big.txt', lines)} --min-tokens 15 --summary summary.json")
        found.add(recorded()["inputs"][0]["fingerprint"])
    assert len(found) == 3 and all(each.startswith("sampled-sha256:") for each in found)


def test_pythons_calls_are_recorded_as_commands(files, cli):
    pool = Corpus("my pages", field="body")
    fitted = Selector("ce-diff", min_count=1, min_ess=0.8).fit(Path("target.txt"), pool, where="n > 99")
    fitted.save("out.model")
    best = fitted.select(pool, 25, dedup=True, max_tokens=12)
    best.write("out/", weights="out.txt")
    first, commands = outputs(), [in_model("out.model")["command"], recorded("out/_manifest.json")["command"]]
    clear_outputs()
    for command in commands:
        repeat(command, cli)
    assert {path: data for path, data in outputs().items() if path.name != "_manifest.json"} == {
        path: data for path, data in first.items() if path.name != "_manifest.json"
    }
    loaded = Selector.load("out.model").select("pool.txt", 5).summary["provenance"]
    assert "--model out.model" in loaded["command"] and loaded["model"] == in_model("out.model")


def test_what_a_command_cannot_hold_is_marked(files):
    fitted = Selector("dsir").fit("target.txt", "pool.txt", general=Corpus("my pages", field="body"))
    command = fitted.select("pool.txt", 5, sample=True).summary["provenance"]["command"]
    assert "--general '<python>'" in command and "--scale" not in command


def test_texts_from_python_are_fingerprinted_as_their_file_is(files):
    provenance = Selector("dsir").fit(TARGET, POOL).select(pa.array(POOL), 3).summary["provenance"]
    fingerprints = [each["fingerprint"] for each in provenance["model"]["inputs"] + provenance["inputs"]]
    digests = [hashlib.sha256(Path(name).read_bytes()).hexdigest() for name in ("target.txt", "pool.txt", "pool.txt")]
    assert fingerprints == [f"sha256:{digest}" for digest in digests]
    assert "--target '<python>'" in provenance["command"] and TARGET[0] not in json.dumps(
        provenance, ensure_ascii=False
    )


def test_explain_says_what_a_model_is(files, cli):
    cli("fit --target target.txt court.txt --each --pool pool.txt --method ce-diff -o a.model")
    said = cli("explain --model a.model").out.decode()
    assert all(part in said for part in ("method=ce-diff", selector.__version__, "--target court.txt, ", "sha256:"))
    assert json.loads(cli("explain --model a.model --json").out)["provenance"] == in_model("a.model")
    old = Path(__file__).parent / "stored" / "thai-1.model"
    assert b"does not record" in cli("explain --model", old).out
