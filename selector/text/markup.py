"""Marks that other tools leave in text that they have prepared, and that cut its words apart."""

import re
import shlex
from dataclasses import dataclass

from selector.formats.reading import Reading
from selector.formats.strings import Strings
from selector.text.text import Text

MIN_RECORDS = 3
SAMPLE_BYTES = 1 << 16
MOSES_ESCAPES = {"&apos;": "'", "&quot;": '"', "&#91;": "[", "&#93;": "]", "&#124;": "|", "&lt;": "<", "&gt;": ">"}


@dataclass(frozen=True)
class Markup:
    name: str
    sign: str  # a pattern
    share: float  # of the records, that must show the sign
    repairs: dict[str, str]  # replacements, in order

    def is_in(self, strings: Strings) -> bool:
        records = strings.thinned(SAMPLE_BYTES).texts()
        showing = sum(bool(re.search(self.sign, record)) for record in records)
        return showing >= max(self.share * len(records), MIN_RECORDS)

    def undone(self, text: Text) -> Text:
        """A record that would be left without tokens stays as it is."""
        records = text.strings.texts()
        for old, new in self.repairs.items():
            records = [record.replace(old, new) for record in records]
        return Text.of(records).or_else(text)

    @property
    def command(self) -> str:
        """A shell command that makes the same repairs."""
        steps = ("s/{}/{}/g".format(old, new.replace("&", r"\&")) for old, new in self.repairs.items())
        return f"sed {shlex.quote('; '.join(steps))}"


MARKUPS = (
    Markup("SentencePiece's ▁", r"^▁[^▁].* ▁", 0.1, {" ": "", "▁": " "}),
    Markup("BPE's @@", r"\w@@ \w", 0.05, {"@@ ": ""}),
    Markup("WordPiece's ##", r"\w ##[^\W\d]", 0.1, {" ##": ""}),
    Markup(
        "Moses escapes (&apos; @-@)",
        r"&apos;| &quot;( |$)|&#9[13]; | @-@ ",
        0.03,
        MOSES_ESCAPES | {"&amp;": "&", " @-@ ": "-"},
    ),
)


def warn_of_markup(reading: Reading, sides: list[Strings]) -> bool:
    """Returns whether these records of the pool have any. A pool is never rewritten, since that would slow the scan."""
    found = [markup for markup in MARKUPS if markup.name in reading.warned or any(map(markup.is_in, sides))]
    for markup in found:
        reading.warn_once(
            markup.name,
            f"the pool has {markup.name}, and may rank worse than its plain text; score that, which "
            f"`{markup.command}` gives line for line, and cut the pool with --use-scores",
        )
    return bool(found)
