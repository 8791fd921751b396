"""What a selector gives depends on its constructor, its fit and the call, and not on other calls."""

import itertools
import pickle
from pathlib import Path

import datasets
import numpy as np
import pytest
import torch
from samples import POOL, TARGET, WANTED, write_lines, write_objects

import selector
from selector import Corpus, DataError, Selector, UsageError

TITLES = POOL[::-1]


@pytest.fixture
def fitted(folder):
    for name in ("a.jsonl", "b.jsonl"):
        write_objects(name, [{"text": text, "title": title} for text, title in zip(POOL, TITLES)])
    return Selector("ce-diff").fit(TARGET, POOL)


def test_a_field_in_the_call_is_obeyed_for_a_corpus_too(fitted):
    for pool in ("a.jsonl", Corpus("a.jsonl"), Corpus("a.jsonl", field="text")):
        assert (fitted.score(pool, field="title") == fitted.score(TITLES)).all()
        assert (fitted.score(pool) == fitted.score(POOL)).all()
    with pytest.raises(DataError, match="missing"):
        fitted.score(Corpus("a.jsonl"), field="missing")


def test_other_functions_obey_it_too(fitted):
    expected = selector.evaluate(TARGET, TITLES, [TITLES[:50]])
    assert selector.evaluate(TARGET, Corpus("a.jsonl"), [TITLES[:50]], field="title") == expected
    by_field = Selector("ce-diff").fit(Corpus("a.jsonl"), TARGET, target_field="title")
    assert (by_field.score(POOL) == Selector("ce-diff").fit(TITLES, TARGET).score(POOL)).all()


@pytest.mark.parametrize(
    "make",
    [
        lambda: Selector("ce-diff", field="title").fit(TARGET, Corpus("a.jsonl")),
        lambda: Selector("ce-diff").fit(TARGET, "a.jsonl", field="title"),
        lambda: Selector("ce-diff").fit(TARGET, Corpus("a.jsonl"), field="title"),
        lambda: Selector("ce-diff").fit(TARGET, Corpus("a.jsonl", field="title")),
    ],
)
def test_the_fits_field_holds_for_later_pools(fitted, make):
    s, expected = make(), Selector("ce-diff").fit(TARGET, TITLES).score(TITLES)
    s.score("b.jsonl", field="text")
    for pool in ("b.jsonl", "a.jsonl", Corpus("b.jsonl")):
        assert (s.score(pool) == expected).all()
        assert (pickle.loads(pickle.dumps(s)).score(pool) == expected).all()
    assert (s.score(Corpus("b.jsonl", field="text")) == expected[::-1]).all()


@pytest.mark.parametrize(
    "fit",
    [
        "--target target.txt --pool a.jsonl --method ce-diff",
        "--target target.txt --general a.jsonl --method ce-diff",
        "--target target.txt --pool a.jsonl --method ce-diff --work-dir work",
        "--target target.txt --pool a.jsonl --method ce-diff --each",
        "--labelled labels.jsonl",
    ],
)
def test_a_saved_model_scores_the_field_that_it_was_fitted_on(cli, fitted, fit):
    write_objects("labels.jsonl", [{"title": text, "label": text in WANTED} for text in POOL])
    cli(f"fit {fit} --field title -o m")
    titles, texts = (cli(f"score --model m --pool {name}").out for name in (write_lines("t.txt", TITLES), "pool.txt"))
    assert cli("score --model m --pool b.jsonl").out == titles != texts
    assert cli("score --model m --pool b.jsonl --field text").out == texts
    write_objects("c.jsonl", [{"text": text} for text in POOL])
    assert "no field 'title'" in cli("score --model m --pool c.jsonl", status=1).err

    loaded = Selector.load("m")
    assert (loaded.score("b.jsonl") == loaded.score(TITLES)).all()
    assert (loaded.score([{"text": POOL[0], "title": TITLES[0]}]) == loaded.score(TITLES[:1])).all()
    assert (loaded.score(Corpus("b.jsonl", field="text")) == loaded.score(POOL)).all()
    assert (Selector.load("m", field="text").score("b.jsonl") == loaded.score(POOL)).all()


def test_a_saved_model_of_pairs_keeps_both_fields_in_their_order(cli, fitted):
    s = Selector("ce-diff").fit(
        Corpus("target.txt", pair=write_lines("t", POOL[:200])), "a.jsonl", field="title", pair_field="text"
    )
    s.save("m")
    expected = s.score(TITLES, pool_pair=POOL)
    assert (Selector.load("m").score("b.jsonl") == expected).all()
    assert (Selector.load("m").score(TITLES, pool_pair=POOL) == expected).all()
    for pool in ("b.jsonl", f"{write_lines('t.txt', TITLES)} --pool-pair pool.txt"):
        assert cli(f"score --model m --pool {pool}").numbers == pytest.approx(expected)


def test_a_second_fit_forgets_the_first(fitted):
    s = Selector("ce-diff").fit(TARGET, "a.jsonl", field="title").fit(TARGET, POOL)
    assert (s.score("b.jsonl") == fitted.score(POOL)).all()


def test_the_format_of_the_fits_pool_holds_for_that_pool_alone(folder):
    write_objects("objects.txt", [{"text": text} for text in POOL])
    s = Selector("ce-diff").fit(TARGET, "objects.txt", format="jsonl")
    assert (s.score("pool.txt") == s.score("objects.txt")).all()


def test_no_option_of_a_call_holds_for_the_next(fitted):
    write_objects("body.jsonl", [{"body": text} for text in POOL])
    fitted.score("body.jsonl", field="body")
    with pytest.raises(DataError, match="'text'"):
        fitted.score("body.jsonl")
    write_lines("bad.jsonl", ['{"text": "fine"}', "{"])
    fitted.score("bad.jsonl", on_error="skip")
    with pytest.raises(DataError, match="line 2"):
        fitted.score("bad.jsonl")


@pytest.mark.parametrize("make", [lambda: "pool.txt", lambda: POOL, lambda: iter(POOL), lambda: Corpus("pool.txt")])
@pytest.mark.parametrize("make_pair", [list, iter])
def test_a_pair_holds_for_its_call_alone(fitted, make, make_pair):
    pool, blanks = make(), make_pair([""] * len(POOL))
    for _ in range(2):
        assert (fitted.score(pool, pool_pair=blanks) == -np.inf).all()
    assert (fitted.score(pool) == fitted.score(POOL[:])).all()


def test_a_pair_of_pools_does_not_take_the_fits_pair_field(fitted):
    s = Selector("ce-diff").fit("a.jsonl", "b.jsonl", pair_field="title")
    texts = iter(POOL)
    s.score(texts, pool_pair=POOL)
    assert (s.score(texts, pool_pair=TITLES) == s.score("a.jsonl")).all()


def test_a_test_set_is_read_with_the_calls_field(fitted):
    write_objects("test.jsonl", [{"text": "nothing", "title": text} for text in WANTED])
    assert not {TITLES[n] for n in fitted.select("a.jsonl", 9, field="title", exclude="test.jsonl").indices} & {*WANTED}


def test_a_loaded_selector_fits_again_with_its_settings(folder):
    first = Selector("ce-diff", ngram_order=3).fit(TARGET, POOL)
    first.save("m")
    assert (Selector.load("m").fit(TARGET, POOL).score(POOL) == first.score(POOL)).all()


def test_an_iterator_serves_again_but_not_with_another_field(fitted):
    rows = iter([{"text": text, "title": "x"} for text in POOL])
    s = Selector("ce-diff").fit(TARGET[:9], rows).fit(TARGET, rows)
    assert (s.score(rows) == fitted.score(POOL)).all()
    with pytest.raises(UsageError, match="pass a list"):
        s.score(rows, field="title")


def test_a_summary_and_a_manifest_do_not_depend_on_earlier_calls(fitted):
    calls = [lambda best: best.weights, lambda best: best.write("o.txt", weights="w.txt"), lambda best: best.summary]
    seen = []
    for earlier in [(), *itertools.permutations(calls, 2)]:
        best = fitted.select("pool.txt", k=40)
        for call in earlier:
            call(best)
        best.write("out/")
        seen.append((best.summary, Path("out/_manifest.json").read_text()))
    assert all(each == seen[0] for each in seen) and "weights" in seen[0][0]


def test_one_selections_test_set_is_no_input_of_the_next(fitted):
    write_lines("test.txt", POOL[:5])
    with pytest.raises(UsageError, match="is an input"):
        fitted.select(POOL, k=5, exclude="test.txt").write("test.txt")
    fitted.select(POOL, k=5).write("test.txt")


@pytest.mark.parametrize("method", ["blend", "ce-diff", "dsir", "wvv"])
def test_a_pickle_is_the_size_of_the_model_and_holds_no_text(folder, method):
    pool = [text + " zzyzx" for text in POOL]
    with Selector(method, work_dir="work").fit(TARGET, write_lines("pool.txt", pool)) as s:
        scores = s.score(iter(pool))
        s.save("m")
        packed = pickle.dumps(s)
        assert len(packed) < 1.05 * Path("m").stat().st_size + 3000
        assert b"zzyzx" not in packed and TARGET[0].encode() not in packed
        assert (pickle.loads(packed).score(pool) == scores).all()


def test_it_works_in_the_processes_of_datasets(fitted):
    data = datasets.Dataset.from_dict({"text": POOL})
    scored = data.map(lambda rows: {"score": fitted.score(rows["text"])}, batched=True, batch_size=100, num_proc=2)
    assert (np.float32(scored["score"]) == fitted.score(POOL)).all()


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_it_works_in_the_workers_of_a_data_loader(fitted, start):
    loader = torch.utils.data.DataLoader(
        POOL, 250, collate_fn=fitted.weights, num_workers=1, multiprocessing_context=start
    )
    assert (np.concatenate(list(loader)) == fitted.weights(POOL)).all()


def test_a_saved_model_scores_documents_by_the_passages_that_it_was_fitted_on(cli):
    pages = [". ".join(POOL[start : start + 20]) for start in range(0, 1000, 20)]
    write_lines("pages.txt", pages)
    cli("fit --method ce-diff --target target.txt --pool pages.txt --passages 20 -o m")
    by_best = cli("score --model m --pool pages.txt --passages 20 --keep documents").out
    assert cli("score --model m --pool pages.txt").out == by_best
    assert Selector.load("m").score(pages[:3]) == pytest.approx(np.float32(by_best.split()[:3]), abs=1e-4)
    passages = cli("score --model m --pool pages.txt --passages 20").out
    assert cli("score --model m --pool pages.txt --keep passages").out == passages != by_best
