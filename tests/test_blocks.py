"""Paragraphs, CoNLL-U sentences and WikiExtractor's documents are a record each."""

import gzip
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from published import objects_of, read, texts_of, written
from samples import POOL

from selector import DataError
from selector.formats.detect import read_chunks
from selector.formats.reading import Reading

LINE = st.sampled_from(["a", " é b ", "# c", "<b>", "\0", "x" * 70, "\u2028"])
DOCUMENTS = st.lists(st.lists(LINE, min_size=1, max_size=4).map("\n".join), min_size=1, max_size=8)
GAP = st.sampled_from(["\n\n", "\n \t\n", "\n\n\n\f\n"])
LINE_END = st.sampled_from(["\n", "\r\n", "\r"])
SIZES = st.integers(1, 200)


def word(number, form, misc="_"):
    return f"{number}\t{form}\t_\tX\t_\t_\t0\tdep\t_\t{misc}\n"


def sentence(text):
    return f"# text = {text}\n" + "".join(word(n, form) for n, form in enumerate(text.split(), 1)) + "\n"


def article(text, number=1, title="Page"):
    return f'<doc id="{number}" url="https://example.org/?curid={number}" title="{title}">\n{text}\n\n</doc>\n'


def saved(text, end):
    return text.replace("\n", end).encode()


@given(
    DOCUMENTS, GAP, st.sampled_from(["", "\n", "\n ", "\n\n"]), st.sampled_from(["", "\ufeff", "\n"]), LINE_END, SIZES
)
def test_paragraphs_are_found_across_any_boundary(documents, gap, last, first, end, chunk_bytes):
    chunks = read("a.txt", saved(first + gap.join(documents) + last, end), chunk_bytes, format="paragraphs")
    assert texts_of(chunks) == documents
    assert objects_of(chunks) == [{"text": text} for text in documents]
    if last:
        assert written(chunks) == saved("".join(text + "\n\n" for text in documents), end)


@given(st.lists(st.sampled_from(["a", "é = b", "# c d"]), min_size=1, max_size=8), st.booleans(), LINE_END, SIZES)
def test_sentences_are_found_across_any_boundary(texts, with_comments, end, chunk_bytes):
    blocks = [sentence(text) if with_comments else sentence(text).partition("\n")[2] for text in texts]
    data = saved("".join(blocks), end)
    chunks = read("a.conllu", data, chunk_bytes)
    assert texts_of(chunks) == texts
    assert written(chunks) == data
    assert texts_of(read("a.conllu", data.rstrip(), chunk_bytes)) == texts


@given(st.lists(DOCUMENTS.map("\n\n".join), min_size=1, max_size=4), st.sampled_from(["", "\n"]), LINE_END, SIZES)
def test_articles_are_found_across_any_boundary(texts, gap, end, chunk_bytes):
    data = saved(gap.join(map(article, texts)), end)
    assert texts_of(read("wiki_00", data.rstrip(), chunk_bytes, format="wiki")) == texts
    chunks = read("wiki_00", data, chunk_bytes, format="wiki")
    assert texts_of(chunks) == texts
    assert written(chunks) == saved("".join(map(article, texts)), end)


def test_forms_are_joined_as_they_were_written():
    rows = [("1", "Vamos"), ("2-3", "al"), ("2", "a"), ("3", "el"), ("3.1", "ir"), ("4", "mar", "A=b|SpaceAfter=No")]
    block = "# newdoc id = d1\n# text_en = To the sea!\n" + "".join(word(*row) for row in rows) + word(5, "!")
    chunks = read("a.conllu", (block + "\n" + sentence("next")).encode())
    assert objects_of(chunks)[0] == {"text": "Vamos al mar!", "newdoc id": "d1", "text_en": "To the sea!"}
    assert texts_of(chunks, "newdoc_id") == ["d1", ""]


def test_an_article_has_its_attributes():
    data = (article("Title\n\nBody", 7, 'The "A" > B') + article("", 8)).encode()
    first, second = objects_of(read("wiki_00", data))
    assert first == {"text": "Title\n\nBody", "id": "7", "url": "https://example.org/?curid=7", "title": 'The "A" > B'}
    assert second["text"] == ""


@pytest.mark.parametrize(
    ("tag", "fields"),
    [
        ('<doc title="A b" url="u" id="7">', {"title": "A b", "url": "u", "id": "7"}),
        ('<doc url="u?a=1"  id="7" >', {"url": "u?a=1", "id": "7"}),
        ("<doc xml:lang='en' title='It's' n=7>", {"xml:lang": "en", "title": "It's", "n": "7"}),
        ('<doc id="7" text="no">', {"id": "7", "doc:text": "no"}),
    ],
)
def test_attributes_may_come_in_any_order(tag, fields):
    data = f"{tag}\nOne\nTwo\n</doc>\n".encode() * 2
    assert objects_of(read("wiki_00", data)) == [{"text": "One\nTwo", **fields}] * 2


def test_documents_of_one_line_each_are_lines():
    assert len(texts_of(read("a.txt", b'<doc id="1">One</doc>\n<doc id="2">Two</doc>\n'))) == 2


@pytest.mark.parametrize(
    ("name", "good", "bad", "message"),
    [
        ("a.conllu", sentence, sentence("b")[:-1] + sentence("c"), "line 4: CoNLL-U word 1 comes where word 2"),
        ("a.conllu", sentence, sentence("b").replace("\t", " "), "line 4: a line of the CoNLL-U sentence"),
        ("a.conllu", sentence, "# text = b\n\n", "line 4: the CoNLL-U sentence has no words"),
        ("wiki_00", article, "stray\ntext\n", "line 5: the text is outside"),
        ("wiki_00", article, article("b")[:-7], "line 5: the <doc> block is cut short"),
    ],
)
def test_a_bad_block_stops_the_run_or_is_skipped(name, good, bad, message):
    for after in ([], ["z"]):
        data = "".join([good("a"), bad, *map(good, after)]).encode()
        with pytest.raises(DataError, match=message):
            texts_of(read(name, data))
        assert texts_of(read(name, data, 7, on_error="skip")) == ["a", "", *after]


BLOCKS = {"paragraphs": lambda text: text + "\n\n", "conllu": sentence, "wiki": article}


@pytest.mark.parametrize("kind", BLOCKS)
def test_options_are_obeyed_or_refused(kind):
    text = BLOCKS[kind]("привет мир")
    assert texts_of(read("a", text.encode("cp1251"), format=kind, encoding="cp1251")) == ["привет мир"]
    assert texts_of(read("a", text.encode("utf-16"), format=kind)) == ["привет мир"]
    with pytest.raises(DataError, match="line 1: the record is not ascii"):
        texts_of(read("a", text.encode(), format=kind, encoding="ascii"))
    with pytest.raises(DataError, match="no field 'body'"):
        texts_of(read("a", text.encode(), format=kind), "body")
    with pytest.raises(DataError, match="line 1: the record is longer than 10 bytes"):
        read("a", text.encode(), format=kind, max_record_size=10)


@pytest.mark.parametrize("kind", BLOCKS)
def test_a_long_record_is_refused_before_it_is_all_read(kind):
    file = io.BytesIO(b"word\n" * 4_000_000)
    with pytest.raises(DataError, match="line 1: the record is longer"):
        list(read_chunks("a", file, Reading(format=kind, max_record_size=1000)))
    assert file.tell() < 4 << 20


@pytest.mark.parametrize("kind", BLOCKS)
def test_commands_treat_blocks_as_lines_of_the_same_text(cli, tiny_blocks, kind):
    data = "".join(map(BLOCKS[kind], POOL)).encode()
    Path("plain").write_bytes(data)
    Path("packed.gz").write_bytes(gzip.compress(data))
    common = "--target target.txt --method ce-diff --pool"
    scores = cli(f"score {common} pool.txt").out
    assert cli(f"score {common} plain --format {kind} --work-dir work").out == scores
    best = cli(f"select {common} pool.txt -k 20 --order pool").lines
    cli(f"select {common} packed.gz --format {kind} -k 20 --order pool -o out/")
    assert gzip.decompress(Path("out/packed.gz").read_bytes()).decode() == "".join(map(BLOCKS[kind], best))
