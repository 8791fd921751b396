"""Two sides in several files are matched file by file."""

import gzip
from pathlib import Path

import pytest
from samples import POOL, TARGET, WANTED, read_lines, write_lines

from selector import Corpus, DataError, Selector


def write_sides(names, others, size=50):
    for number, (name, other) in enumerate(zip(names.split(), others.split(), strict=True)):
        texts = POOL[number * size :][:size]
        write_lines(name, texts)
        write_lines(other, [text[::-1] for text in texts])
        if other.endswith(".gz"):
            Path(other).write_bytes(gzip.compress(Path(other).read_bytes()))


def pairs_in_step(corpus):
    sides = ([side.texts() for side in batch.texts()] for batch in corpus.batches(None))
    return [one[::-1] == other for both in sides for one, other in zip(*both, strict=True)]


@pytest.mark.parametrize(
    ("names", "others", "glob", "other_glob"),
    [
        ("news.en news.dev.en", "news.de news.dev.de", "*.en", "*.de"),
        ("a.de-en.en a.de-en.dev.en", "b/a.de-en.de.gz b/a.de-en.dev.de", "*.en", "b"),
        ("en/x-2 en/x-10", "de/X-02 de/X-10", "en", "de"),
        ("x/en/1/2 x/en/2/1", "x/de/1/2 x/de/2/1", "x/en", "x/de"),
        ("a_src.txt a_t_src.txt", "a_tgt.txt a_t_tgt.txt", "*src.txt", "*tgt.txt"),
    ],
)
def test_files_are_matched_by_name_however_they_sort(folder, caplog, names, others, glob, other_glob):
    write_sides(names, others)
    assert pairs_in_step(Corpus(glob, pair=other_glob)) == [True] * 100
    assert pairs_in_step(Corpus(names.split(), pair=others.split()[::-1])) == [True] * 100
    assert not caplog.text


def test_the_outputs_are_in_step(cli):
    write_sides("news.en news.dev.en", "news.de news.dev.de")
    cli("select --method ce-diff --target target.txt --pool *.en --pool-pair *.de -k 60 -o a --output-pair b")
    assert [line[::-1] for line in read_lines("a")] == read_lines("b") and len(read_lines("a")) == 60


def test_unlike_names_are_matched_in_order(folder, caplog):
    write_sides("en/books en/talks", "de/buecher de/reden")
    assert all(pairs_in_step(Corpus(["en/talks", "en/books"], pair=["de/reden", "de/buecher"]))) and not caplog.text
    assert all(pairs_in_step(Corpus("en", pair="de"))) and "en/books with de/buecher" in caplog.text


def test_one_file_may_stand_against_its_parts(folder):
    write_sides("en/0 en/1", "de/0 de/1")
    write_lines("all.de", read_lines("de/0") + read_lines("de/1"))
    assert pairs_in_step(Corpus("en", pair="all.de")) == pairs_in_step(Corpus("all.de", pair="en")) == [True] * 100


@pytest.mark.parametrize("moved", [1, 50])
def test_each_file_must_have_as_many_records_as_its_partner(folder, moved):
    write_sides("en/a en/b", "de/a de/b")
    first, second = read_lines("de/a"), read_lines("de/b")
    write_lines("de/a", first[moved:])
    write_lines("de/b", second + first[:moved])
    with pytest.raises(DataError, match=f"en/a has 50 records but its pair de/a has {50 - moved}"):
        pairs_in_step(Corpus("en", pair="de"))


def test_a_file_without_a_partner_is_named(folder):
    write_sides("en/part-0 en/part-1 en/part-3", "de/part-0 de/part-2 de/part-3")
    with pytest.raises(DataError, match="no file for en/part-1 or de/part-2"):
        Corpus("en", pair="de")
    Path("de/part-2").unlink()
    with pytest.raises(DataError, match="no file for en/part-1;"):
        Corpus("en", pair="de")


def test_each_target_gets_its_own_pair(folder):
    for stem, texts in (("news", TARGET[:100]), ("news.dev", WANTED)):
        write_lines(f"{stem}.en", texts)
        write_lines(f"{stem}.de", [text[::-1] for text in texts])
    pool = Corpus("pool.txt", pair=write_lines("other.txt", [text[::-1] for text in POOL]))
    each = Selector("ce-diff").fit("*.en", pool, target_pair="*.de", each=True)
    alone = Selector("ce-diff").fit("news.en", pool, target_pair="news.de")
    assert each.score(pool)[:, each.targets.index("news")] == pytest.approx(alone.score(pool))


def test_listed_files_keep_an_order_that_no_name_contradicts(folder):
    write_sides("news.en law.en", "news.de recht.de")
    assert pairs_in_step(Corpus(["news.en", "law.en"], pair=["news.de", "recht.de"])) == [True] * 100
    with pytest.raises(DataError, match="no file for law.en"):
        Corpus(["news.en", "law.en"], pair=["recht.de", "news.de"])


def test_no_file_is_its_own_partner_in_a_corpus_of_both_directions(folder):
    write_sides("a.en", "a.de")
    assert pairs_in_step(Corpus(["a.en", "a.de"], pair=["a.de", "a.en"])) == [True] * 100


def test_each_share_gets_its_own_pair(folder):
    write_sides("news.en news.dev.en", "news.de news.dev.de")
    pool = Corpus("pool.txt", pair=write_lines("other.txt", [text[::-1] for text in POOL]))
    right, swapped = (
        Selector("ce-diff").fit(["news.en", "news.dev.en"], pool, target_pair=pairs, share=[3, 1]).score(pool)
        for pairs in (["news.de", "news.dev.de"], ["news.dev.de", "news.de"])
    )
    assert (right == swapped).all()
