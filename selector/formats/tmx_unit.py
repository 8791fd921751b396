"""The texts and metadata of one TMX translation unit."""

from collections.abc import Iterable, Iterator
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from selector.formats.fields import BadField
from selector.formats.tmx_stream import language_of

NATIVE_CODES = ("bpt", "ept", "it", "ph", "ut")  # these hold the markup of the document that was translated
BREAKS = ("lb", "cb", "pb")  # the types of `<ph>` for line, column and page breaks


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
