import unicodedata
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selector.formats.strings import Strings
from selector.formats.unicode import normalize
from selector.text.counting import distinct
from selector.text.sweeping import SCREEN_CELLS, WORD_CELLS, JointCells, Sweeper, sum_cells
from selector.text.table import Table
from selector.text.text import Text
from selector.text.tokens import CHARACTERS, END, WHITESPACE, WORDS, Rules, hash_words

ALPHABET = "abcXYZ019_ \t\r\n\0\x1c.,'-<>éÉßΩжЖ٣\u0301\u0323\u00a0\u2028€日本かカ한😀𐐀ⅫⒶ"
texts = st.lists(st.text(ALPHABET, max_size=150) | st.text("abcdefghij", max_size=70), max_size=8)


def plain_words(text):
    tokens, joining = [], False
    for character in text:
        joins = (character == "_" or unicodedata.category(character)[0] in "LMN") and character not in "日本かカ"
        if joins and joining:
            tokens[-1] += character.lower()
        elif not character.isspace():
            tokens.append(character.lower())
        joining = joins
    return tokens


TWINS = [
    (WORDS, plain_words),
    (WHITESPACE, str.split),
    (CHARACTERS, lambda text: [c.lower() for c in text if not c.isspace()]),
]


@pytest.mark.parametrize(("rules", "twin"), TWINS)
@given(texts)
def test_tokenisers_match_their_plain_twins(rules, twin, texts):
    spans = rules.split(Strings.from_texts(texts))
    tokens = spans.tokens()
    expected = [token for text in texts for token in [*twin(text), "\n"]]
    assert spans.spell(np.arange(len(tokens.hashes))) == expected
    assert tokens.counts.tolist() == [len(twin(text)) for text in texts]
    assert tokens.hashes.tolist() == hash_words(expected).tolist()
    assert len(set(tokens.hashes.tolist())) == len(set(expected))
    assert (tokens.hashes[tokens.offsets[1:] - 1] == END).all()


@pytest.mark.parametrize(
    "clusters",
    [
        "เพื่ อ น กิ น ข้า ว ผัด",
        "โจ ทก์ ยื่ น คำ ร้ อ ง",
        "ເຂົ້າ ແກ ງ",
        "ខ្ញុំ ច្បាប់",
        "ထ မင်း စား",
        "abc กิ น xyz ๑๒ ก",
    ],
)
def test_scripts_without_spaces_are_cut_into_clusters(clusters):
    def spelled(rules, text):
        spans = rules.split(Strings.from_texts([text]))
        return spans.spell(np.arange(len(spans.starts) - 1))

    phrase = clusters.replace("z ๑", "z.๑").replace(" ", "")
    assert [token for token in spelled(WORDS, phrase) if token != "."] == clusters.split()
    assert spelled(Rules(clusters=False), phrase.replace(".", "")) == [phrase.replace(".", "")]


@given(st.lists(st.text("กเั์าๆ๑฿ခ်္ាក្\u200b a1.\u0301", max_size=40), max_size=4))
def test_clusters_lose_no_character_and_do_not_depend_on_the_batch(texts):
    spans = WORDS.split(Strings.from_texts(texts))
    spelled = "".join(spans.spell(np.arange(len(spans.starts))))
    assert spelled.replace("\u200b", "") == "".join(text + "\n" for text in texts).replace(" ", "").replace(
        "\u200b", ""
    )
    alone = [WORDS.split(Strings.from_texts([text])).tokens().hashes.tolist() for text in texts]
    assert spans.tokens().hashes.tolist() == sum(alone, [])


def test_every_byte_of_a_long_word_reaches_its_hash():
    words = ["a" * n + "b" + "a" * (size - n - 1) for size in range(1, 60) for n in range(size)]
    assert len(set(hash_words(words).tolist())) == len(words)


def test_hashes_never_change():
    """Saved models hold them."""
    assert Text.of(["Selector internationalisation 語"]).words.hashes.tolist() == [
        2963960801345150443,
        5755768703528467633,
        12209363494051188842,
        12713356862177325844,
    ]


def test_fingerprints_see_order_but_not_case_or_spacing():
    a, b, c = Text.of(["Red, green", "red ,  GREEN", "green, red"]).words.fingerprints()
    assert a == b != c


pieces = st.sampled_from(
    [b"\xed\xa0\x80", b"\xc0\x80", b"\xf4\x90\x80\x80", b"\xe2\x82", "\u1100\u1161\u212b".encode()]
)


@given(st.lists(st.lists(st.binary(max_size=3) | pieces | st.text(ALPHABET).map(str.encode)).map(b"".join), max_size=5))
def test_normalising_matches_python(lines):
    def plain(line):
        escaped = line.decode(errors="surrogateescape")
        mended = (
            bytes([ord(c) - 0xDC00]).decode("cp1252", "ignore") or chr(ord(c) - 0xDC00)
            if 0xDC80 <= ord(c) <= 0xDCFF
            else c
            for c in escaped
        )
        return unicodedata.normalize("NFC", "".join(mended)).encode() + b"\n"

    strings, not_utf8 = normalize(Strings.from_bytes([line + b"\n" for line in lines]))
    assert list(strings) == [plain(line) for line in lines]
    assert not_utf8.tolist() == [n for n, line in enumerate(lines) if line.decode(errors="ignore").encode() != line]


@given(st.lists(st.text("a é\n\u0301\u0323\u0316\u0305\u064e\u0651\u1100\u1161", max_size=30), min_size=1, max_size=4))
def test_marks_in_any_order_are_normalised_while_splitting_and_in_pieces(lines):
    with mock.patch("selector.formats.unicode.MENDED_BYTES", 3):
        strings, _, _ = WORDS.split_stored(Strings.from_texts(lines))
    assert strings.texts() == [unicodedata.normalize("NFC", line) for line in lines]


@given(texts)
def test_summing_cells_matches_python(lines):
    cells, words = np.random.default_rng(0).integers(-(2**15), 2**15, WORD_CELLS, np.int16), Text.of(lines).words
    runs = (words.hashes[start:end].tolist() for start, end in zip(words.offsets, words.offsets[1:]))
    expected = [sum(int(cells[token % WORD_CELLS]) for token in run) for run in runs]
    assert sum_cells(words.hashes, words.offsets, cells).tolist() == expected


TABLES = list(np.random.default_rng(1).integers(-(2**15), 2**15, (9, WORD_CELLS), np.int16))
SCREENS = list(np.random.default_rng(2).integers(-30, 8, (9, SCREEN_CELLS), np.int8))
SWEEPERS = [Sweeper.of_cells(table)._replace(screen=screen) for table, screen in zip(TABLES, SCREENS)]
JOINT = JointCells(SWEEPERS)
LONG_LINES = st.sampled_from([b"a b " * 1023 + b"c", b"a b " * 1024, b"e\xcc\x81 " * 30_000])


@settings(max_examples=40)
@given(st.lists(st.binary(max_size=5) | st.text(ALPHABET).map(str.encode) | LONG_LINES, min_size=1, max_size=8))
def test_a_sweep_gives_what_the_tokens_do(lines):
    stored = Strings.from_bytes([line + b"\n" for line in lines])
    strings, not_utf8 = normalize(stored)
    plain, rows = Text(strings), np.arange(len(lines))[::-2]
    for sweeper, count in (SWEEPERS[0], 1), (JOINT.sweeper(with_screens=True), 9):
        with mock.patch("selector.text.sweeping.LEAST_BYTES", 0):
            text, bad = Text.of_stored(stored, WORDS, sweeper)
        for table, screen in zip(TABLES[:count], SCREENS):
            assert np.array_equal(text.swept_sums(table), sum_cells(plain.words.hashes, plain.words.offsets, table))
            assert np.array_equal(text.screened(screen), plain.screened(screen))
        for name in "counts", "identities", "fingerprints":
            assert np.array_equal(getattr(text, name), getattr(plain, name))
        assert text._spans is None and np.array_equal(bad, not_utf8)
        assert list(text.take(rows).strings) == list(strings.take(rows)) and list(text.strings) == list(strings)


@pytest.mark.parametrize("size", [0, 1, 2, 77, 5000, 200_000])
def test_a_table_is_a_dictionary(size):
    keys = np.random.default_rng(size).integers(0, 2**64, 2 * size + 5, np.uint64)
    assert Table.of_rows(keys[:size]).rows(keys).tolist() == [*range(size), *[-1] * (size + 5)]


def test_distinct_matches_a_dictionary():
    rng = np.random.default_rng(0)
    values = rng.choice(rng.integers(0, 2**64, 30_000, np.uint64), 100_000)
    found = distinct(values)
    assert found.keys.tolist() == list(dict.fromkeys(values.tolist()))
    assert (found.keys[found.ids] == values).all()
