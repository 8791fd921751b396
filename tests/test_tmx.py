"""TMX gives a pair per unit, whatever its encoding and its order of languages, and comes out as TMX."""

import gzip
import io
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st
from published import objects_of, read, texts_of, written
from samples import POOL, TARGET, write_lines

from selector import DataError, UsageError
from selector.formats.detect import read_chunks
from selector.formats.reading import Reading


def unit(attribute="xml:lang", **texts):
    variants = (f'<tuv {attribute}="{language}"><seg>{text}</seg></tuv>' for language, text in texts.items())
    return f"<tu>{''.join(variants)}</tu>\n"


def tmx(*units, declared="UTF-8", doctype="", source="en"):
    return (
        f'<?xml version="1.0" encoding="{declared}"?>\n{doctype}<tmx version="1.4">\n'
        f'<header srclang="{source}"><note>é</note></header>\n<body>\n{"".join(units)}</body>\n</tmx>\n'
    )


def sides(text, encode="utf-8", **options):
    chunks = read("a.tmx", text.encode(encode), **options)
    return [texts_of(chunks, name) for (name,) in chunks[0].format.sides]


PAIR = unit(en="tea", de="Tee")
THREE = unit(EN_US="tea", de="Tee", fr="thé")
TEXT = st.lists(st.sampled_from(["a ", "é", "😋", "\n", "&", "</tu>", "<tu>", '"']), max_size=6).map("".join)


@given(
    st.lists(st.tuples(TEXT, TEXT, st.booleans()), min_size=1, max_size=6),
    st.sampled_from(["utf-8", "utf-16", "utf-16-be", "utf-32", "gb18030"]),
    st.sampled_from(["", "<!-- <tu> -->", "\r\n"]),
    st.integers(1, 300),
)
def test_units_are_found_across_any_boundary_and_written_back(entries, encoding, gap, chunk_bytes):
    units = [
        unit(en=escape(en), de=escape(de)) if english_first else unit(DE=f"<![CDATA[{de}]]>", en_GB=escape(en))
        for en, de, english_first in entries
    ]
    chunks = read("a.tmx", tmx(gap.join(units), declared=encoding).encode(encoding), chunk_bytes)
    assert chunks[0].format.sides == [["de"], ["en"]]
    assert list(zip(texts_of(chunks, "en"), texts_of(chunks, "de"))) == [entry[:2] for entry in entries]
    assert written(chunks).decode() == tmx(*units)


@pytest.mark.parametrize(
    ("segment", "text"),
    [
        ('a <bpt i="1">&lt;b&gt;</bpt>bo<ept i="1">&lt;/b&gt;</ept>ld', "a bold"),
        ('<it pos="begin">{\\i</it>a<ph>%s</ph><ut>}</ut> <hi>b <hi>c</hi></hi> d', "a b c d"),
        ("a<ph>{\\footnote <sub>b <ph>x</ph>c</sub>}</ph>d", "a b c d"),
        ('a<ph type="lb"/>b &amp;amp; &#233;', "a b &amp; é"),
    ],
)
def test_native_codes_are_not_text(segment, text):
    assert sides(tmx(unit(en=segment))) == [[text]]


def test_languages_are_named_loosely():
    assert sides(tmx(THREE), field="en", pair_field="FR") == [["tea"], ["thé"]]
    assert sides(tmx(THREE), field="en-us") == [["tea"]]
    assert sides(tmx(PAIR), field="en_GB") == [["tea"]]
    assert sides(tmx(unit("lang", EN="tea", DE="Tee"))) == [["Tee"], ["tea"]]
    assert sides(tmx(unit(en_US="color", en_GB="colour"))) == [["colour"], ["color"]]
    assert sides(tmx(unit(pt="a", pt_BR="b"), unit(pt_BR="c")), field="pt", pair_field="pt-BR") == [
        ["a", ""],
        ["b", "c"],
    ]


@pytest.mark.parametrize(
    ("units", "options", "message"),
    [
        ([THREE], {}, "has the languages de, en-us, fr; name those to score"),
        ([THREE], {"field": "es"}, r"no field 'es' \(it has: de, en-us, fr\)"),
        ([THREE], {"field": "en-GB"}, "no field 'en-GB'"),
        ([THREE], {"field": "text"}, "no field 'text'"),
        ([PAIR], {"pair_field": "de"}, "--pair-field needs --field"),
        ([PAIR], {"field": "en-US", "pair_field": "en-GB"}, "both stand for 'en'"),
        ([unit(en_US="a", en_GB="b", de="c")], {}, "line 5: the unit has en-us and en-gb"),
        ([PAIR, unit("x", en="a")], {}, "line 6: a <tuv> does not say its language"),
    ],
)
def test_unclear_languages_are_refused(units, options, message):
    with pytest.raises((DataError, UsageError), match=message):
        sides(tmx(*units), **options)


def test_a_language_may_first_come_late(monkeypatch):
    monkeypatch.setattr("selector.formats.tmx.HEAD_BYTES", 10)
    assert sides(tmx(PAIR, THREE), field="fr") == [["", "thé"]]
    with pytest.raises(DataError, match="line 6: the languages are de, en, en-us, fr"):
        sides(tmx(PAIR, THREE))


def test_a_unit_without_a_language_stays_in_its_place():
    text = tmx(unit(en="a"), "<tu/>", unit("x", en="b"), PAIR)
    assert sides(text, on_error="skip") == [["", "", "", "Tee"], ["a", "", "", "tea"]]


def test_attributes_and_properties_are_fields():
    rich = (
        '<tu tuid="7" x:by="me"><prop type="domain">food</prop><prop type="id">p</prop><note>a</note><note>b</note>'
        '<tuv xml:lang="EN"><prop type="url">u</prop><seg>tea</seg></tuv><tuv xml:lang="id"><seg>teh</seg></tuv></tu>'
    )
    chunks = read("a.tmx", tmx(rich, unit(en="a", id="b")).encode())
    assert objects_of(chunks)[0] == {
        "en": "tea",
        "id": "teh",
        "tuid": "7",
        "x:by": "me",
        "domain": "food",
        "tu:id": "p",
        "note": ["a", "b"],
        "en:url": "u",
    }
    assert texts_of(chunks, "Domain") == ["food", ""]


@pytest.mark.parametrize(
    ("text", "encode", "options"),
    [
        (tmx(THREE, declared="ISO-8859-1"), "latin-1", {}),
        (tmx(THREE, declared="ISO-8859-1"), "utf-8-sig", {}),
        (tmx(THREE, declared="UTF-16"), "utf-8", {}),
        (tmx(THREE), "utf-16", {}),
        (tmx(THREE), "cp850", {"encoding": "cp850"}),
        ("\n\n" + tmx(THREE).replace("\n", "\r\n").rstrip(), "utf-8", {}),
    ],
)
def test_a_file_saved_again_reads_the_same(text, encode, options):
    assert sides(text, encode, field="fr", **options) == [["thé"]]


def test_no_dtd_is_read_and_no_entity_expanded(folder):
    Path("tmx14.dtd").write_text('<!ENTITY leak "secret">')
    external = '<!DOCTYPE tmx SYSTEM "tmx14.dtd">\n'
    assert sides(tmx(PAIR, doctype=external)) == [["Tee"], ["tea"]]
    for doctype in (
        external,
        '<!DOCTYPE tmx [<!ENTITY leak "secret">]>',
        '<!DOCTYPE tmx [<!ENTITY leak SYSTEM "pool.txt">]>',
    ):
        with pytest.raises(DataError, match="the XML entity 'leak' is not expanded"):
            sides(tmx(unit(en="&leak;"), doctype=doctype))
    assert sides(tmx(unit(en="&leak;"), PAIR, doctype=external), on_error="skip") == [["", "Tee"], ["", "tea"]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (tmx(PAIR, PAIR).encode()[:-30], "line 6: the file is truncated"),
        (tmx(PAIR).encode()[:-7], "the file is truncated"),
        (tmx(PAIR, unit(en="a & b"), PAIR).encode()[:-30], "line 7: the file is truncated"),
        (tmx(PAIR).encode() * 2, "line 8: broken XML"),
        (tmx(unit(en="<hi>" * 300)).encode(), "nested more than 200 deep"),
        (tmx(PAIR).encode("cp1252"), "line 3: broken UTF-8"),
        (tmx(PAIR, declared="klingon").encode(), "'klingon' is unknown"),
        (b"<tmx><header/></tmx>", "no <body>"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(data, message):
    with pytest.raises(DataError, match=message):
        read("a.tmx", data, on_error="skip")


BAD_UNITS = {
    unit(en="a & b"): "broken XML",
    unit(en="a\x0b"): "broken XML",
    unit(en="a&nbsp;b"): "broken XML",
    unit(en="<b>a"): "broken XML",
    unit(en="a < b"): "broken XML",
    unit(en="caf\udce9"): "broken UTF-8",
    PAIR.replace("<tu>", '<tu tuid="a&b">'): "broken XML",
    PAIR.replace("</tu>", ""): "a <tu> starts within another",
    PAIR.replace("<tu>", ""): "TMX has no <tuv> in this place",
    PAIR.upper(): "TMX has no <TU> in this place",
}


@pytest.mark.parametrize("bad", BAD_UNITS)
def test_a_bad_unit_stops_the_run_and_is_named(bad):
    with pytest.raises(DataError, match=f"line [67]: {BAD_UNITS[bad]}.*--on-error skip"):
        read("a.tmx", tmx(PAIR, bad, PAIR).encode(errors="surrogateescape"))


@given(
    st.lists(st.sampled_from([None, *BAD_UNITS]), max_size=4),
    st.sampled_from(["", "<!-- <tu> -->"]),
    st.integers(0, 1),
    st.integers(1, 300),
)
def test_a_skipped_unit_keeps_its_place_and_costs_no_other(kinds, gap, start, chunk_bytes):
    units, expected = [], []
    for number, bad in enumerate(kinds):
        units += [unit(en=f"a{number}"), gap + bad if bad else unit(en="b")]
        expected += [f"a{number}", "" if bad else "b"]
    units, expected = [*units[start:], unit(en="z")], [*expected[start:], "z"]
    chunks = read("a.tmx", tmx(*units).encode(errors="surrogateescape"), chunk_bytes, field="en", on_error="skip")
    assert texts_of(chunks, "en") == expected
    assert sum(len(chunk.skipped) for chunk in chunks) == expected.count("")
    assert [line for chunk in chunks for line in chunk.lines] == list(range(5, 5 + len(units)))


@pytest.mark.parametrize("bad", [unit(en="<![CDATA[a"), unit(en="<!-- a"), unit(en="a & b")])
def test_what_is_selected_beside_a_bad_unit_is_whole_xml(cli, bad):
    Path("a.tmx").write_text(tmx(bad, *(unit(en=text) for text in POOL), bad), encoding="utf-8")
    cli("select --method ce-diff --target target.txt --pool a.tmx --field en --on-error skip -k 600 -o b.tmx")
    assert sorted(seg.text for seg in ElementTree.parse("b.tmx").iter("seg")) == sorted(POOL)


@pytest.mark.parametrize("size", [2000, 20_000_000])
def test_a_long_unit_is_refused_before_it_is_all_read(size):
    file = io.BytesIO(tmx(PAIR, unit(en="x" * size)).encode())
    with pytest.raises(DataError, match="line 6: the record is longer than 1,000 bytes"):
        list(read_chunks("a.tmx", file, Reading(max_record_size=1000)))
    assert file.tell() < 6 << 20


def test_a_memory_scores_as_two_files_of_lines(cli, tiny_blocks):
    Path("mine.tmx").write_bytes(tmx(*(unit(de=t[::-1], EN_US=t) for t in TARGET), source="de").encode("utf-16"))
    Path("all.tmx").write_bytes(tmx(*(unit(en=t, de=t[::-1]) for t in POOL)).encode())
    Path("all.tmx.gz").write_bytes(gzip.compress(Path("all.tmx").read_bytes()))
    write_lines("target.de", [text[::-1] for text in TARGET])
    write_lines("pool.de", [text[::-1] for text in POOL])
    plain = "--method ce-diff --target target.de --target-pair target.txt --pool pool.de --pool-pair pool.txt"
    memory = "--method ce-diff --target mine.tmx --pool"
    assert cli(f"score {memory} all.tmx --work-dir work").out == cli(f"score {plain}").out

    best = cli("select --method ce-diff --target target.txt --pool pool.txt -k 20 --order pool").lines
    cli(f"select {memory} all.tmx.gz --field en -k 20 --order pool -o out/")
    root = ElementTree.fromstring(gzip.decompress(Path("out/all.tmx.gz").read_bytes()))
    assert root.find("header").attrib == {"srclang": "en"}
    assert [[seg.text for seg in each.iter("seg")] for each in root.iter("tu")] == [[t, t[::-1]] for t in best]


@pytest.mark.parametrize(
    "inputs",
    [
        "--target de.tmx --pool fr.tmx",
        "--target de.tmx --pool de.tmx fr.tmx",
        "--target target.txt --target-pair target.txt --pool de.tmx",
    ],
)
def test_implied_sides_are_not_matched_with_others(cli, inputs):
    for language in ("de", "fr"):
        Path(f"{language}.tmx").write_bytes(tmx(*(unit(en=t, **{language: t[::-1]}) for t in TARGET)).encode())
    assert "name the languages with --field" in cli(f"score --method ce-diff {inputs}", status=1).err


def test_a_model_keeps_the_languages_that_its_files_implied(cli):
    for name, texts, other in (("t", TARGET, "de"), ("p", POOL, "de"), ("french", POOL, "fr")):
        units = (unit(en=escape(text), **{other: escape(text[::-1])}) for text in texts[:200])
        Path(f"{name}.tmx").write_text(tmx(*units), "utf-8")
    cli("fit --method ce-diff --target t.tmx --pool p.tmx -o m")
    score = "score --model m --pool"
    assert cli(f"{score} p.tmx").out == cli(f"{score} p.tmx --field de --pair-field en").out
    assert "fitted on de and en" in cli(f"{score} p.tmx --field EN-us --pair-field de", status=2).err
    assert "'de'" in cli(f"{score} french.tmx", status=1).err
