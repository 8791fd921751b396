"""The default method finds the subject, however the target was typed."""

import logging
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from samples import COURT, KITCHEN, POOL, TARGET, WANTED, read_lines, sentences
from tokenizers import Tokenizer, models, pre_tokenizers

from selector import DataError, Selector, UsageError
from selector.encoders.static import load_static_model
from selector.methods.examples import without_frames
from selector.text.text import Text

EXAMPLES = Path(__file__).parent.parent / "examples"


def prose(lines):
    return [line.replace(" ,", ",").capitalize() + "." for line in lines]


def precision(scores, wanted):
    return np.asarray(wanted)[np.argsort(-scores)[: sum(wanted)]].mean()


def bare(target, pool=("an unrelated line",)):
    return [line.strip() for line in without_frames(Text.of(target), Text.of(pool)).texts()]


LINES = ["Stir the soup.", "Bake it well.", "Chop two onions.", "Salt to taste.", "Whisk eggs hard."]


@pytest.mark.parametrize(
    "frame",
    [
        "Question: {} Answer:",
        "- {}",
        "{number}. {}",
        "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant",
        "[INST] {} [/INST]",
        "Translate this into French {}",
        "### Instruction:\n{}\n\n### Response:",
        "问题：{}答案：",
    ],
)
def test_a_shared_frame_is_removed(frame):
    assert bare([frame.format(line, number=n) for n, line in enumerate(LINES)])[:-1] == LINES


def test_labels_between_the_parts_of_a_record_are_removed():
    framed = [f"{one} Answer: {other} <sep> {one}" for one, other in zip(LINES, LINES[::-1])]
    assert bare(framed)[:-1] == [f"{one} {other} {one}" for one, other in zip(LINES, LINES[::-1])]


def test_each_of_several_templates_is_removed():
    templates = ["Please rewrite this line: {}", "What does this mean? {}"]
    lines = [f"{one} {other}." for one, other in zip(KITCHEN[:12], COURT)]
    assert bare([templates[n % 2].format(line) for n, line in enumerate(lines)])[:-1] == lines


@pytest.mark.parametrize("pattern", ["Excel {}", "{} in C++ {}", "{}"])
def test_a_shared_subject_stays(pattern):
    lines = [pattern.format(line, line) for line in LINES]
    assert bare(lines)[:-1] == lines


def test_a_frame_goes_from_the_pool_too_unless_most_of_it_has_one():
    framed = [f"Question: {line}" for line in LINES]
    assert bare(framed, ["Question: Why?", "One.", "Two."])[5:] == ["Why?", "One.", "Two."]
    assert bare(framed, ["Question: Why?", "Question: How?", "Question: Who?", "Two."])[:5] == framed


STYLES = {
    "template": lambda line: f"Question: {line} Answer:",
    "tokenised": lambda line: line.lower().replace(",", " ,").replace(".", " ."),
    "without a stop": lambda line: line.rstrip("."),
    "shouted": str.upper,
}


@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
def test_records_that_are_merely_typed_like_the_target_do_not_win(style):
    wanted, others = prose(sentences(KITCHEN, 150, 2)), prose(sentences(COURT, 2000, 3))
    pool = wanted + others + [style(line) for line in prose(sentences(COURT, 150, 4))]
    scores = Selector().fit([style(line) for line in prose(TARGET)], pool).score(pool)
    assert precision(scores, np.arange(len(pool)) < len(wanted)) >= 0.97


def test_typography_counts_where_the_pool_bears_it_out():
    lines = sentences(KITCHEN, 1500, 5)
    target, wanted = ([line.upper() for line in part] for part in (lines[:400], lines[400:1150]))
    pool = wanted + lines[1150:] + sentences(COURT, 1000, 6)
    assert precision(Selector().fit(target, pool).score(pool), np.arange(len(pool)) < len(wanted)) >= 0.95


def test_a_record_matches_without_sharing_a_word_with_the_target_or_the_sample():
    target = ["doctor treats fever", "nurse gives medicine", "hospital admits patient", "surgeon heals wound"]
    selector = Selector().fit(target, read_lines(EXAMPLES / "pool.txt"))
    related = ["physician diagnosed cancer", "clinic prescribes therapy", "disease symptoms infection"]
    unrelated = ["guitar drums concert", "mountain river forest", "senator election campaign"]
    assert np.median(selector.score(related)) > selector.score(unrelated).max() + 0.1


def test_vectors_learned_from_the_pool_link_words_of_any_language():
    rng = random.Random(0)
    words = [chr(0x10428 + first) + chr(0x10428 + second) for first in range(20) for second in range(20)]  # Deseret
    rng.shuffle(words)
    topics = [words[first : first + 40] for first in range(0, 400, 40)]
    pool = [" ".join(rng.sample(topic, 8)) for topic in topics for _ in range(200)]
    selector = Selector().fit([" ".join(rng.sample(topics[0][:12], 6)) for _ in range(5)], pool)
    unshared = [" ".join(rng.sample(topic[12:], 8)) for topic in topics for _ in range(20)]
    assert precision(selector.score(unshared), np.arange(200) < 20) >= 0.95


def test_fitting_leaves_the_root_logger_alone_and_downloads_nothing(monkeypatch):
    monkeypatch.setattr("socket.socket.connect", None)
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    Selector().fit(TARGET, POOL)
    assert not logging.getLogger().handlers


def save_static_model(folder, vectors, name="embeddings", **tensors):
    Path(folder).mkdir(parents=True)
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(["?", *vectors])}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(f"{folder}/tokenizer.json")
    table = np.array([[0, 0], *vectors.values()], np.float32)
    save_file({name: table} | tensors, f"{folder}/model.safetensors")


@pytest.mark.parametrize("layout", [("", "embeddings"), ("/0_StaticEmbedding", "embedding.weight")])
def test_own_word_vectors_decide_what_is_related_and_a_model_does_without_them(cli, layout):
    probes = ["zork blip frob", "quux narf plugh"]
    for near, far in (probes, probes[::-1]):
        vectors = dict.fromkeys(KITCHEN + near.split(), [1, 0]) | dict.fromkeys(COURT + far.split(), [-1, 0.1])
        save_static_model("own" + layout[0], vectors, layout[1])
        Path("few.txt").write_text("\n".join(TARGET[:10]))
        cli("fit --target few.txt --pool pool.txt --word-vectors own -o own.model")
        shutil.rmtree("own")
        selector = Selector.load("own.model")
        assert selector.score([near])[0] > selector.score([far])[0]
        assert precision(selector.score(POOL), np.isin(POOL, WANTED)) >= 0.95


def test_shared_rows_and_weights_of_a_model2vec_model_are_applied(folder):
    extra = {"mapping": np.array([0, 2, 2]), "weights": np.array([1, 3, 0.5])}
    save_static_model("own", {"a": [1, 0], "b": [2, 4]}, **extra)
    assert load_static_model("own").table.tolist() == [[0, 0], [6, 12], [1, 2]]


def test_unusable_word_vectors_are_refused_by_name(folder):
    save_static_model("bert", {"a": [1, 0]}, "encoder.layer.weight")
    save_static_model("torn", {"a": [1, 0]})
    Path("torn/model.safetensors").write_bytes(b"version https://git-lfs")
    save_static_model("holed", {"a": [np.nan, 0]})
    Path("empty").mkdir()
    for name, cause in {"bert": "not a static", "torn": "cannot be read", "holed": "finite", "empty": "has no"}.items():
        with pytest.raises(DataError, match=f"{name} .*{cause}"):
            Selector(word_vectors=name).fit(TARGET, POOL)
    with pytest.raises(UsageError, match="no folder './no/such/folder'"):
        Selector(word_vectors="./no/such/folder")
    with pytest.raises(UsageError, match="--word-vectors is not an option of ce-diff; it belongs to blend"):
        Selector("ce-diff", word_vectors="empty")


def test_a_work_directory_notices_other_word_vectors(cli):
    command = "score --target target.txt --pool pool.txt --work-dir work --word-vectors own"
    save_static_model("own", dict.fromkeys(KITCHEN, [1, 0]))
    cli(command)
    shutil.rmtree("own")
    save_static_model("own", dict.fromkeys(COURT, [1, 0]))
    assert "--word-vectors has changed" in cli(command, status=1).err


@pytest.mark.parametrize("size", [1, 5, 20])
def test_a_tiny_pool_is_ranked_the_right_way_round(size):
    pool = WANTED[:size] + sentences(COURT, size, 3)
    scores = Selector().fit(TARGET, pool).score(pool)
    assert scores[:size].min() > scores[size:].max() and abs(scores).max() < 1000


def test_a_pool_that_is_half_wanted_is_ranked_by_domain_and_not_by_accident():
    pool = sentences(KITCHEN, 500, 2) + sentences(COURT, 500, 3)
    assert precision(Selector().fit(TARGET, pool).score(pool), np.arange(1000) < 500) >= 0.98
