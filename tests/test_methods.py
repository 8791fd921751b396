"""What every method promises."""

import math
import random
from collections import Counter

import numpy as np
import pytest
from samples import COMMON, COURT, KITCHEN, POOL, TARGET, WANTED, sentences
from scipy.spatial.distance import jensenshannon
from sklearn.feature_extraction.text import TfidfVectorizer

from selector import Selector, UsageError
from selector.methods import METHODS
from selector.native import chain_arrays
from selector.text.counting import word_counts
from selector.text.features import SIZE, Features, record_weights
from selector.text.text import Text
from selector.text.tokens import hash_words

LEXICAL = [name for name in METHODS if not name.startswith(("bert", "neural"))]
IS_WANTED = np.isin(POOL, WANTED)


def precision(scores):
    return IS_WANTED[np.argsort(-scores)[: len(WANTED)]].mean()


def blurred(own, other, count, seed):
    """Lines in which a quarter of the telling words are the other domain's, so that no method ranks them all right."""
    rng = random.Random(seed)
    lines = []
    for _ in range(count):
        words = []
        for _ in range(rng.randint(3, 10)):
            words.append(rng.choice(COMMON))
            words.append(rng.choice(own if rng.random() < 0.75 else other))
        lines.append(" ".join(words))
    return lines


# Each is 0.01 to 0.03 below the least precision that the method reached with four seeds. Chance is 0.2.
BARS = {
    "blend": 0.80,
    "ce-diff": 0.80,
    "classifier": 0.76,
    "wvv": 0.69,
    "tvo": 0.63,
    "dsir": 0.61,
    "tfidf-cosine": 0.53,
    "ce": 0.53,
    "js": 0.37,
    "random": 0.17,
}
MAX_SLACK = 0.07


@pytest.mark.parametrize("method", LEXICAL)
def test_ranks_blurred_domains_as_well_as_its_own_bar(method):
    target = blurred(KITCHEN, COURT, 200, seed=1)
    lines = blurred(KITCHEN, COURT, 1000, seed=2) + blurred(COURT, KITCHEN, 4000, seed=3)
    order = np.random.default_rng(0).permutation(len(lines))
    pool = [lines[number] for number in order]
    is_wanted = order < 1000
    scores = Selector(method).fit(target, pool).score(pool)
    reached = is_wanted[np.argsort(-scores, kind="stable")[:1000]].mean()
    assert method in BARS, f"give {method} a bar just below {reached}"
    assert reached >= BARS[method]
    assert reached <= BARS[method] + MAX_SLACK, "the bar is too low to catch a loss; raise it"


@pytest.mark.parametrize("method", LEXICAL)
def test_finds_the_domain_and_survives_saving(method, tmp_path):
    selector = Selector(method).fit(TARGET, POOL)
    scores = selector.score(POOL)
    assert 0.1 < precision(scores) < 0.35 if method == "random" else precision(scores) >= 0.97
    selector.save(tmp_path / "model")
    assert (Selector.load(tmp_path / "model").score(POOL[::-1]) == scores[::-1]).all()
    assert (Selector(method, workers=1).fit(TARGET, POOL).score(POOL) == scores).all()
    assert selector.score(["", POOL[7], " \t"]).tolist() == [-np.inf, scores[7], -np.inf]


@pytest.mark.parametrize("method", LEXICAL)
@pytest.mark.parametrize(
    ("target", "pool"),
    [
        (["salt"], POOL),
        (["salt"] * 50, POOL),
        (TARGET[:2], POOL[:1]),
        (["<s> </s>", "<unk>", "\0"], ["."] * 9),
        (POOL, POOL),
    ],
    ids=["one word", "one repeated word", "one pool line", "odd", "the pool itself"],
)
def test_any_target_gives_finite_scores_and_weights(method, target, pool):
    selector = Selector(method).fit(target, pool)
    assert np.isfinite(selector.score(POOL)).all()
    assert selector.weights(pool).mean() == pytest.approx(1, rel=1e-4)


@pytest.mark.parametrize("method", LEXICAL)
def test_a_pair_scores_the_sum_of_its_sides(method):
    target, pool = ([line[::-1] for line in lines] for lines in (TARGET, POOL))
    both = Selector(method).fit(TARGET, POOL, target_pair=target, pool_pair=pool).score(POOL, pool_pair=pool)
    sides = Selector(method).fit(TARGET, POOL).score(POOL) + Selector(method).fit(target, pool).score(pool)
    assert both == pytest.approx(sides, abs=1e-4)


@pytest.mark.parametrize("tokenizer", ["whitespace", "char", "sentencepiece"])
def test_other_tokenisers_find_the_domain(tokenizer):
    assert precision(Selector("ce-diff", tokenizer=tokenizer, ngram_order=3).fit(TARGET, POOL).score(POOL)) >= 0.9


def test_sentencepiece_trains_on_almost_nothing_and_takes_a_model_file(tmp_path):
    selector = Selector("ce-diff", tokenizer="sentencepiece").fit(["\0"], ["b"])
    selector._state.model.ranker.scorers[0].main.tokenizer.model.tofile(tmp_path / "own.model")
    assert precision(Selector("ce-diff", tokenizer=tmp_path / "own.model").fit(TARGET, POOL).score(POOL)) >= 0.9


@pytest.mark.parametrize("general", [False, True])
@pytest.mark.parametrize("shrink", [0, 3])
def test_lines_that_the_pool_model_saw_are_not_penalised(general, shrink):
    lines, others = (sentences(KITCHEN + COURT, 2000, seed) for seed in (5, 6))
    seen, unseen = (
        Selector("ce-diff", ngram_order=4, shrink=shrink).fit(TARGET, pool, general=pool if general else None)
        for pool in (lines, others)
    )
    assert abs(seen.score(lines).mean() - unseen.score(lines).mean()) < 0.1


def test_gibberish_and_single_words_stay_off_the_top():
    rich_in_rare_words = [f"{line} x{n} y{n} z{n}" for n, line in enumerate(TARGET)]
    junk = ["qzx vvk jjq wwx kkz", "qq " * 40, "salt", "whisk", COMMON[0]]
    for method in ("blend", "ce-diff", "ce"):
        chosen = Selector(method).fit(rich_in_rare_words, junk + POOL).select(junk + POOL, k=20).indices
        assert not {0, 1} & set(chosen)
        assert method == "ce" or chosen.min() >= len(junk)


def test_a_wrong_option_or_method_is_named():
    with pytest.raises(UsageError, match="--min-count is not an option of ce; it belongs to ce-diff"):
        Selector("ce", min_count=3)
    with pytest.raises(UsageError, match="did you mean ce-diff"):
        Selector("cediff")


GENERAL = sentences(KITCHEN + COURT, 300, 7)


def shares(lines):
    counts = Counter(" ".join(lines).split())
    return Counter({word: count / counts.total() for word, count in counts.items()})


def test_js_matches_scipy():
    words, target = COMMON + KITCHEN + COURT, shares(TARGET)
    rows = [[[each[word] for word in words] for each in (shares([line]), target)] for line in POOL]
    assert Selector("js").fit(TARGET, POOL).score(POOL) == pytest.approx(
        [1 - jensenshannon(*row, 2) ** 2 for row in rows], abs=1e-6
    )


def fitted_half(selector):
    """The pool text that the main scorer saw, and that scorer's scores of POOL."""
    side = selector._state.fit.trained.sides[0]
    return side.split.pool.strings.texts(), side.scorer.main.score(Text.of(POOL))


def test_tfidf_matches_scikit_learn():
    pool, scores = fitted_half(Selector("tfidf-cosine").fit(TARGET, GENERAL))
    vectorizer = TfidfVectorizer(analyzer=str.split, vocabulary=COMMON + KITCHEN + COURT).fit(pool)
    expected = vectorizer.transform(POOL) @ vectorizer.transform([" ".join(TARGET)]).T
    assert scores == pytest.approx(expected.toarray().ravel(), abs=1e-6)


def test_tvo_matches_its_definition():
    pool, scores = fitted_half(Selector("tvo", min_ratio=1.3).fit(TARGET, GENERAL))
    telling = {word for word, share in shares(TARGET).items() if share >= 1.3 * shares(pool)[word]}
    assert telling and scores == pytest.approx(
        [len(telling & set(s)) / (len(set(s)) + 2) for s in map(str.split, POOL)]
    )


def test_dsir_matches_its_definition():
    def buckets(line):
        words = hash_words(line.split())
        return [(key >> 32) * 10_000 >> 32 for key in [*words.tolist(), *chain_arrays(words[:-1], words[1:]).tolist()]]

    pool, scores = fitted_half(Selector("dsir").fit(TARGET, GENERAL))
    p, q = (Counter(bucket for line in lines for bucket in buckets(line)) for lines in (TARGET, pool))
    weight = [math.log((p[b] / p.total() + 1e-8) / (q[b] / q.total() + 1e-8)) for b in range(10_000)]
    assert scores == pytest.approx([sum(weight[b] for b in buckets(line)) for line in POOL], abs=1e-3)


def test_word_counts_match_a_counter():
    rng = np.random.default_rng(0)
    lines = [[f"w{n}" for n in rng.integers(0, 3000, size)] for size in (0, 5000, 3, 0, 700, 1)]
    expected = []
    for line in lines:
        left = Counter(line)
        expected += [*(left.pop(word, 0) for word in line), 0]
    assert word_counts(Text.of(map(" ".join, lines)).words).tolist() == expected


def test_features_are_equal_exactly_where_their_plain_descriptions_are():
    def describe(word, before):
        raw, kinds = word.lower().encode(), ["A" if c.isupper() else "9" if c.isdigit() else "a" for c in word[:8]]
        affix = 3 if raw[0] < 128 else 6
        shape = kinds[0], frozenset(kinds[1:])
        return [raw, (raw, shape), (before.lower(), raw), raw[:affix], raw[-affix:]]

    words = np.random.default_rng(0).choice(
        ["Walking", "walking", "talking", "WALK", "wa1k", "a", "internationalising"], 3000
    )
    text = Text.of([" ".join(words)])
    indices = Features.of(text).indices
    for template, described in enumerate(zip(*map(describe, words, ["", *words]))):
        pairs = set(zip(described, indices[:, template].tolist()))
        assert len(pairs) == len(set(described)) == len({index for _, index in pairs})
    weights = np.random.default_rng(1).integers(-127, 128, SIZE, np.int8)
    text = Text.of(" ".join(words[:size]) for size in (1023, 0, 1022, 3000, 0, 5))
    by_token = weights[Features.of(text).indices].sum(axis=1)
    assert record_weights(text, weights).tolist() == np.add.reduceat(by_token, text.words.offsets[:-1]).tolist()


def test_the_classifier_reads_the_shape_of_words_it_never_saw():
    rng = np.random.default_rng(0)
    lines = [" ".join("".join(rng.choice(list("abcdefgh"), 7)) for _ in range(6)) for _ in range(900)]
    selector = Selector("classifier").fit([line.upper() for line in lines[:200]], lines[200:800])
    assert selector.score([line.upper() for line in lines[800:]]).min() > selector.score(lines[800:]).max()


def test_sentences_find_documents_whatever_their_length():
    rng = np.random.default_rng(0)
    sizes, wanted = rng.integers(3, 80, 300), rng.random(300) < 0.2
    documents = [
        ". ".join(sentences(KITCHEN if w else COURT, n, seed)) for seed, (n, w) in enumerate(zip(sizes, wanted), 50)
    ]
    scores = Selector("blend").fit(TARGET, documents).score(documents)
    assert scores[wanted].min() > scores[~wanted].max()
    assert abs(np.corrcoef(sizes[wanted], scores[wanted])[0, 1]) < 0.4


@pytest.mark.parametrize("shortlist", [None, 150])
def test_reranking_reorders_only_the_shortlist(shortlist, tmp_path):
    first = Selector("js").fit(TARGET, POOL).score(POOL)
    selector = Selector("js", rerank="ce-diff", shortlist=shortlist).fit(TARGET, POOL)
    scores = selector.score(POOL)
    moved = scores != first
    assert moved.sum() == shortlist or shortlist is None and 150 < moved.sum() < 260
    assert first[moved].min() > first[~moved].max() < scores[moved].min()
    assert precision(scores) >= precision(first)
    assert set(selector.select(POOL, k=30).indices) <= set(np.argsort(-first)[: shortlist or 60])
    selector.save(tmp_path / "model")
    assert (Selector.load(tmp_path / "model", shortlist=shortlist).weights(POOL) == selector.weights(POOL)).all()
