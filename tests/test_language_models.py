import functools
import io
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import COURT, KITCHEN, POOL, TARGET, sentences, write_lines

from selector import Selector
from selector.text.counting import distinct, vocabulary_of
from selector.text.language_models import estimate, write_arpa
from selector.text.text import Text


def train(lines, order):
    text = Text.of(lines)
    (model,) = estimate([text.words], vocabulary_of(text.words.hashes), order)
    words = [word for word in text.spans.spell(distinct(text.words.hashes).firsts) if word != "\n"]
    file = io.BytesIO()
    write_arpa(model, words, file)
    return model, file.getvalue()


def plain_kneser_ney(lines, order):
    """p(word, context), straight from the definition."""
    padded = [("<s>", *line.split(), "</s>") for line in lines]
    raw = Counter(line[i : i + n] for line in padded for n in range(1, order + 1) for i in range(len(line) - n + 1))
    before = Counter(gram[1:] for gram in raw)
    counts = {g: c if len(g) == order or g[0] == "<s>" else before[g] for g, c in raw.items() if g != ("<s>",)}

    @functools.cache
    def discounts(n):
        t = Counter(count for gram, count in counts.items() if len(gram) == n)
        if t[1] and t[2] and t[3]:
            found = [k - (k + 1) * t[1] / (t[1] + 2 * t[2]) * t[k + 1] / t[k] for k in (1, 2, 3)]
            if min(found) > 0:
                return [0, *found]
        return [0, 0.5, 1, 1.5]

    def p(word, context):
        lower = p(word, context[1:]) if context else 1 / (sum(len(gram) == 1 for gram in counts) + 1)
        after = {gram[-1]: count for gram, count in counts.items() if gram[:-1] == context}
        if not after:
            return lower
        taken = {w: discounts(len(context) + 1)[min(count, 3)] for w, count in after.items()}
        return (after.get(word, 0) - taken.get(word, 0) + sum(taken.values()) * lower) / sum(after.values())

    return p


def test_lmplz_check_values():
    rows = [line.split("\t") for line in train(["a a b a", "b a a b"], 3)[1].decode().split("\n") if "\t" in line]
    got = {row[1]: 10 ** float(row[0]) for row in rows}
    expected = {"<unk>": 0.125, "a": 0.339286, "</s>": 0.267857, "<s> a": 0.419643, "b a": 0.502976}
    expected |= {"<s> a a": 0.709821, "a a b": 0.629464, "b a </s>": 0.379464}
    assert {gram: got[gram] for gram in expected} == pytest.approx(expected, abs=1e-6)


lines = st.lists(st.lists(st.sampled_from("abcdefg"), max_size=9).map(" ".join), min_size=1, max_size=25)


@given(lines, lines, st.integers(1, 6))
def test_the_table_gives_the_probabilities_of_the_definition(training, probes, order):
    p = plain_kneser_ney(training, order)
    probes = [*probes[:3], training[0], "a z b"]
    padded = [("<s>", *probe.split(), "</s>") for probe in probes]
    expected = [sum(math.log2(p(s[i], s[max(0, i - order + 1) : i])) for i in range(1, len(s))) for s in padded]
    assert train(training, order)[0].table().sum_ngrams(Text.of(probes).words, order) == pytest.approx(
        expected, abs=1e-4
    )


def test_models_estimated_together_equal_those_estimated_alone():
    texts, probes = [Text.of(TARGET).words, Text.of(POOL).words], Text.of(sentences(KITCHEN + COURT, 50, 9)).words
    vocabulary = vocabulary_of(texts[0].hashes)
    for text, together in zip(texts, estimate(texts, vocabulary, 4)):
        alone = estimate([text], vocabulary, 4)[0]
        assert together.table().sum_ngrams(probes, 4) == pytest.approx(alone.table().sum_ngrams(probes, 4), abs=1e-3)


@pytest.mark.parametrize("order", range(2, 7))
def test_the_kernel_matches_kenlm_reading_our_arpa(order, tmp_path):
    kenlm = pytest.importorskip("kenlm")
    model, arpa = train(TARGET, order)
    (tmp_path / "lm.arpa").write_bytes(arpa)
    oracle, probes = kenlm.Model(str(tmp_path / "lm.arpa")), Text.of(POOL + TARGET)
    ours = model.table().sum_ngrams(probes.words, order) * math.log10(2)
    theirs = np.array([oracle.score(line) for line in POOL + TARGET])
    assert (abs(ours - theirs) / (probes.words.counts + 1)).max() < 1e-5


@pytest.mark.parametrize("tokenizer", ["default", "whitespace", "char", "sentencepiece"])
def test_exported_models_give_the_same_scores_back(cli, tokenizer):
    pytest.importorskip("kenlm")
    write_lines("target.txt", [*TARGET, *["<s> was </s> <unk> nul\0here"] * 3])
    write_lines("general.txt", sentences(KITCHEN + COURT, 300, 7))
    write_lines("pool.txt", [*POOL, "salt <s> </s> <unk> nul\0here"])
    shared = f"--method ce-diff --shrink 0 --tokenizer {tokenizer} --general general.txt --target target.txt"
    cli(f"fit {shared} --ngram-order 3 -o ours.model --arpa lm")
    cli(f"fit {shared} --target-lm lm/target.arpa --pool-lm lm/pool.arpa -o theirs.model")
    ours, theirs = (cli(f"score --model {name}.model --pool pool.txt").numbers for name in ("ours", "theirs"))
    assert theirs == pytest.approx(ours, abs=1e-4)


PRUNED = (
    "\\data\\\nngram 1=5\nngram 2=1\n\n\\1-grams:\n-2\t<unk>\t0\n0\t<s>\t-0.5\n-1\t</s>\t0\n-0.3\tsalt\t-0.2\n"
    "-0.7\tRARE\t0\n\n\\2-grams:\n-0.1\t<s> salt\n\n\\end\\\n"
)


def test_a_pruned_model_needs_no_target(cli, folder):
    pytest.importorskip("kenlm")
    (folder / "lm.arpa").write_text(PRUNED)
    write_lines("pool.txt", ["salt", "judge"])
    command = "score --method ce --target-lm lm.arpa --pool pool.txt --shrink 0"
    assert cli(command).numbers == pytest.approx(np.array([-1.3, -3.5]) / 2 * math.log2(10))
    assert cli(command, "--unknown-word", "RARE").numbers == pytest.approx(np.array([-1.3, -2.2]) / 2 * math.log2(10))
    assert "target.txt" in cli("score --method ce --target-lm target.txt --pool pool.txt", status=1).err


@pytest.mark.parametrize("role", ["target", "pool"])
def test_one_own_model_is_paired_with_an_estimated_one(folder, role):
    pytest.importorskip("kenlm")
    ours = Selector("ce-diff").fit(TARGET, POOL)
    ours.export_arpa("lm")
    mixed = Selector("ce-diff", **{f"{role}_lm": f"lm/{role}.arpa"}).fit(TARGET, POOL)
    assert np.corrcoef(mixed.score(POOL), ours.score(POOL))[0, 1] > 0.95
