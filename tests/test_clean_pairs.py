"""`--clean-pairs`, on two made-up languages that translate word for word."""

import random
from collections import Counter, defaultdict

import numpy as np
import pytest
from samples import read_lines, read_objects, write_lines
from translations import SPOILERS, noisy, translations

from selector import DataError, Selector, UsageError
from selector.filters.pairs.translations import ROUNDS, SMOOTHING, UNALIGNED, link_probabilities, possible_links
from selector.text.text import Text

CLEAN = translations(3000, seed=0)
POOL, KINDS = noisy(CLEAN, share=0.25)
SELECT = "select --method ce-diff --target in.de --pool all.de --pool-pair all.en --clean-pairs"


def save(pairs):
    write_lines("in.de", [first for first, _ in translations(100, seed=1)])
    for name, side in zip(("all.de", "all.en"), zip(*pairs)):
        write_lines(name, side)


def kept(pairs):
    first, second = map(list, zip(*pairs))
    options = {"use_scores": np.zeros(len(pairs)), "fraction": 1.0, "clean_pairs": True}
    return Selector().select(first, pool_pair=second, **options).indices


def test_each_kind_of_noise_goes_under_its_own_reason_and_the_budget_is_met(cli):
    save(POOL)
    run = cli(f"{SELECT} -k 1500 --dropped d.jsonl -o best.de --output-pair best.en")
    chosen = list(zip(read_lines("best.de"), read_lines("best.en")))
    assert len(chosen) == 1500 and len(set(chosen) - set(CLEAN)) <= 15
    dropped = read_objects("d.jsonl")
    assert all(each["text"] == POOL[each["line"] - 1][0] for each in dropped)
    found = Counter((KINDS[each["index"]], each["reason"]) for each in dropped)
    for kind in SPOILERS:
        assert found[kind, kind] >= 0.8 * KINDS.count(kind)
    assert sum(KINDS[each["index"]] == "clean" for each in dropped) <= 0.02 * KINDS.count("clean")
    assert "not translations of each other" in run.err


def test_the_verdicts_do_not_depend_on_batches_or_threads(cli, request):
    save(POOL)
    command = f"{SELECT} --fraction 100% --order pool --output-pair /dev/null"
    whole = cli(command).out
    request.getfixturevalue("tiny_blocks")
    assert cli(command, "--workers", 1).out == whole


def test_a_clean_pool_loses_next_to_nothing():
    assert len(kept(CLEAN)) >= 0.99 * len(CLEAN)


def test_copies_of_a_misaligned_pair_do_not_vouch_for_each_other():
    wrong = next(pair for pair, kind in zip(POOL, KINDS) if kind == "misaligned")
    assert kept(CLEAN + [wrong] * 200).max() < len(CLEAN)


def test_sides_that_are_out_of_step_are_an_error():
    first, second = zip(*CLEAN)
    with pytest.raises(DataError, match="out of step"):
        kept(list(zip(first, second[1:])))


@pytest.mark.parametrize(("size", "unchecked"), [(50, "drops only copies"), (400, "one side translates the other")])
def test_a_small_pool_says_what_is_not_checked(caplog, size, unchecked):
    left = kept([*CLEAN[:size], ("the same words here", "The same words here!")])
    assert unchecked in caplog.text and size - 4 <= len(left) and size not in left


def test_a_pool_in_one_language_is_refused():
    with pytest.raises(UsageError, match="needs a pool of pairs"):
        Selector().select(["a b"], use_scores=[0], k=1, clean_pairs=True)


def test_em_is_that_of_ibm_model_1_in_plain_python():
    rng = random.Random(0)
    pairs = [[rng.choices(letters, k=rng.randint(1, 6)) for letters in ("abcde", "vwxyz")] for _ in range(30)]
    table = defaultdict(lambda: 0.01)
    for _ in range(ROUNDS + 1):
        counts, totals, expected = Counter(), Counter(), []
        for given, produced in pairs:
            for one in given:
                for other in produced:
                    share = table[one, other] / (sum(table[each, other] for each in given) + UNALIGNED)
                    counts[one, other] += share
                    totals[one] += share
                    expected.append(share)
        table = {both: count / (totals[both[0]] + SMOOTHING) for both, count in counts.items()}

    first, second = (Text.of(map(" ".join, side)).words for side in zip(*pairs))
    at_first, at_second, keys = possible_links(first.hashes, first.offsets, second.hashes, second.offsets)
    _, firsts, entries = np.unique(keys, return_index=True, return_inverse=True)
    words = np.unique(first.hashes[at_first[firsts]], return_inverse=True)[1]
    found = link_probabilities(entries, words, at_second, np.ones(len(entries), np.float32))
    assert found.tolist() == pytest.approx(expected, rel=1e-4)
