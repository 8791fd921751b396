"""TMX translation memories: a unit is a record, and its languages are fields."""

import contextlib
import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from typing import IO, Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from selector.errors import DataError, UsageError
from selector.formats.blocks import HEAD_BYTES, Described
from selector.formats.chunk import NOTHING, Added, Chunk
from selector.formats.fields import BadField, match_name, missing, text_of
from selector.formats.reading import Reading
from selector.formats.strings import Strings
from selector.formats.tmx_stream import Unit, UnitReader, language_of, plain_tag

SAMPLED_UNITS = 1000  # so many show which attributes and properties the file has
LANGUAGE_TAG = re.compile(r"[a-z]{2,3}(-[a-z0-9]+)*")

NATIVE_CODES = ("bpt", "ept", "it", "ph", "ut")  # these hold the markup of the document that was translated
BREAKS = ("lb", "cb", "pb")  # the types of `<ph>` for line, column and page breaks


class Tmx(Described):
    """A stored record is a `<tu>` element as it was written, but in UTF-8, and an LF."""

    kind = "tmx"

    def __init__(self, name: str, reading: Reading) -> None:
        super().__init__(name, reading)
        self.implied_languages: list[str] = []  # the sides, if no option names them
        self._languages: set[str] = set()  # of the first megabyte
        self._opening = b""
        self._inherited: dict[str, str] = {}  # what the opening says that changes the meaning of a unit

    @property
    def sides(self) -> list[list[str]]:
        return [[language] for language in self.implied_languages] or self.reading.sides

    @property
    def layout(self) -> object:
        return self.kind, self.sides, self._inherited

    def chunks(self, stream: Any) -> Iterator[Chunk]:
        if self.reading.field is None and self.reading.pair_field is not None:
            raise UsageError(f"{self.name} is TMX, so --pair-field needs --field, as in --field en --pair-field de")
        reader = UnitReader(self)
        blocks = filter(None, reader.read(stream))
        first = _first_megabyte(blocks)
        self._learn(reader, [unit for unit in first if unit.start < first[0].start + HEAD_BYTES])
        languages: set[str] = set()
        for units in itertools.chain([first] if first else [], blocks):
            for unit in units:
                if not unit.languages <= languages:
                    languages |= unit.languages
                    self._check_implied(languages - {""}, unit.line)
            records = Strings.from_bytes([unit.xml + b"\n" for unit in units])
            yield Chunk(self, records, np.array([unit.line for unit in units]))
        if first:
            self._check_named(languages - {""})

    def _learn(self, reader: UnitReader, units: list[Unit]) -> None:
        """Settle the sides and the known fields, from the first units."""
        self._opening = reader.opening
        self._inherited = {name: value for name, value in reader.root.items() if name.startswith("xmlns")}
        self._inherited["srclang"] = _primary(plain_tag(reader.header.get("srclang", "")))
        self._languages = {language for unit in units for language in unit.languages} - {""}
        self.known = self._fields_of(units[:SAMPLED_UNITS])
        if self.reading.field is not None or not units:
            return
        if not self._languages:
            raise DataError(f"{self.name}, line {units[0].line}: no <tuv> says its language; add xml:lang")
        primaries = {_primary(language) for language in self._languages}
        # Sorted, so that files agree whatever their srclang. Two variants of one language are a pair too.
        self.implied_languages = sorted(primaries if len(primaries) > 1 else self._languages)
        if len(self.implied_languages) > 2:
            raise DataError(f"{self.name} has the languages {_with_remedy(self._languages)}")
        if len(self.implied_languages) == 2:
            first, second = self.implied_languages
            self.reading.warn_once(
                f"tmx {first} {second}",
                f"{self.name} is read as with --field {first} --pair-field {second}; give those options to choose",
            )

    def _fields_of(self, units: list[Unit]) -> list[str]:
        fields: dict[str, Any] = {}
        for unit in units:
            with contextlib.suppress(BadField):  # reported when the unit is scored
                fields |= self.parse(unit.xml)
        return list(fields)

    def _check_implied(self, languages: set[str], line: int) -> None:
        """Refuse a language that would have changed the sides, had it come within the first megabyte."""
        covered = {tag for language in self.implied_languages for tag in _variants(language, languages)}
        if self.implied_languages and covered != languages:
            raise DataError(f"{self.name}, line {line}: the languages are {_with_remedy(languages)}")

    def _check_named(self, languages: set[str]) -> None:
        """Refuse a language that no unit of the whole file has."""
        for name in itertools.chain(*self.sides):
            if self._is_language(name) and not _variants(self._tag(name), languages):
                raise DataError(f"{self.name}: {missing(name, sorted(languages))}")

    def _is_language(self, name: str) -> bool:
        """Whether a field's name stands for a language, and not for an attribute or a property."""
        if _variants(self._tag(name), self._languages):
            return True
        is_side = any(name in side for side in self.sides)
        return is_side and bool(LANGUAGE_TAG.fullmatch(plain_tag(name))) and match_name(name, self.known) is None

    def _tag(self, name: str) -> str:
        """Return the tag to look for. That is `en` for `en-US`, in a file that knows no region for English."""
        tag = plain_tag(name)
        return _primary(tag) if _variants(_primary(tag), self._languages) == [_primary(tag)] else tag

    def parse(self, record: bytes) -> dict[str, Any]:
        unit = parse_unit(record)
        texts = texts_of(unit)
        return texts | {self._field_name(name, texts): value for name, value in metadata_of(unit).items()}

    def _field_name(self, name: str, languages: Collection[str]) -> str:
        """Keep metadata from being taken for a text: `id` is also Indonesian."""
        return f"tu:{name}" if name in languages or name in self._languages else name

    def column(self, chunk: Chunk, name: str) -> Strings:
        if not self._is_language(name):
            return super().column(chunk, name)
        tag = self._tag(name)
        others = [self._tag(other) for side in self.sides for other in side if other != name]
        if tag in others:
            raise UsageError(f"{self.name}: two of the fields named both stand for '{tag}'; name different languages")

        def read(numbered: tuple[int, bytes]) -> str:
            row, record = numbered
            return self._text(chunk, row, texts_of(parse_unit(record)), tag, others)

        return Strings.from_texts(chunk.read_each(read, enumerate(chunk.records), ""))

    def _text(self, chunk: Chunk, row: int, texts: dict[str, Any], tag: str, others: list[str]) -> str:
        """Return a unit's text in one language. Tags that the `others` name exactly are theirs."""
        found = [tag] if tag in texts else [variant for variant in _variants(tag, texts) if variant not in others]
        if len(found) > 1:
            raise BadField(f"the unit has {' and '.join(found)}; name one with --field or --pair-field")
        if not found:
            self.reading.warn_once("tmx", f"units without '{tag}' count as empty, such as {chunk.where(row)}")
            return ""
        return text_of(texts[found[0]])

    def write(self, blocks: Iterable[Strings], file: IO[bytes], added: Added = NOTHING) -> None:
        if not self._opening:  # the file was empty
            return
        file.write(b'<?xml version="1.0" encoding="UTF-8"?>\n' + self._opening + b"<body>\n")
        super().write(blocks, file)
        file.write(b"</body>\n</tmx>\n")


def _first_megabyte(blocks: Iterator[list[Unit]]) -> list[Unit]:
    units: list[Unit] = []
    for block in blocks:
        units += block
        if units[-1].start >= units[0].start + HEAD_BYTES:
            break
    return units


def _primary(tag: str) -> str:
    return tag.partition("-")[0]


def _variants(tag: str, languages: Iterable[str]) -> list[str]:
    """Return those of the languages that are `tag`, or `tag` with a region or script."""
    return [language for language in languages if language == tag or language.startswith(f"{tag}-")]


def _with_remedy(languages: set[str]) -> str:
    tags = sorted(languages)
    return f"{', '.join(tags[:30])}; name those to score, as in --field {tags[0]} --pair-field {tags[-1]}"


def parse_unit(xml: bytes) -> Element:
    """Parse without namespaces, since a unit may use a prefix that only its file's root declares."""
    builder, parser = TreeBuilder(), expat.ParserCreate("utf-8")
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(xml, True)
    except expat.ExpatError as error:
        raise BadField(f"broken XML ({expat.ErrorString(error.code)}); mend the unit") from None
    unit = builder.close()
    if unit.tag != "tu":
        raise BadField(f"a <{unit.tag}> is outside any <tu>; mend the file")
    return unit


def texts_of(unit: Element) -> dict[str, Any]:
    """Return the text in each language."""
    texts = []
    for variant in unit.findall("tuv"):
        language = language_of(variant.attrib)
        if not language:
            raise BadField("a <tuv> does not say its language; add xml:lang")
        texts += [(language, "".join(_prose(segment))) for segment in variant.findall("seg")]
    return _grouped(texts)


def metadata_of(unit: Element) -> dict[str, Any]:
    """Return the attributes, properties and notes. Those of one language are named as in `en:note`."""
    pairs = [*unit.attrib.items(), *_remarks(unit)]
    for variant in unit.findall("tuv"):
        attributes = [pair for pair in variant.attrib.items() if pair[0] not in ("xml:lang", "lang")]
        language = language_of(variant.attrib)
        pairs += [(f"{language}:{name}", value) for name, value in (*attributes, *_remarks(variant))]
    return _grouped(pairs)


def _remarks(element: Element) -> Iterator[tuple[str, str]]:
    for child in element:
        if child.tag in ("prop", "note"):
            yield child.get("type", child.tag), child.text or ""


def _prose(element: Element) -> Iterator[str]:
    """Yield the text of a segment or of a part of one, without native codes."""
    yield element.text or ""
    for child in element:
        yield from _prose_in_code(child) if child.tag in NATIVE_CODES else _prose(child)
        yield child.tail or ""


def _prose_in_code(code: Element) -> Iterator[str]:
    """Yield a space for a break, and any `<sub>`, which is text of its own, such as a footnote."""
    if code.get("type") in BREAKS:
        yield " "
    for sub in code.findall("sub"):
        yield from (" ", *_prose(sub), " ")


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """A name that repeats gets a list of its values."""
    groups: dict[str, list[str]] = {}
    for name, value in pairs:
        groups.setdefault(name, []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in groups.items()}
