"""Make a target fit to learn from: as plain text, and with each record once."""

import re
from dataclasses import dataclass, replace

import numpy as np

from selector.corpus.strings import Strings
from selector.native import chain_arrays
from selector.ngrams.counting import distinct
from selector.ngrams.text import Text
from selector.progress import log
from selector.runners.excerpt import Excerpt

SAMPLE_BYTES = 1 << 17
RETWEET = re.compile(rb"^\s*(?:RT @ ?\w+ ?:? )+")
MOSES_ESCAPES = {"&apos;": "'", "&quot;": '"', "&#91;": "[", "&#93;": "]", "&#124;": "|", "&lt;": "<", "&gt;": ">"}


@dataclass(frozen=True)
class Markup:
    """What another tool leaves in text that it has prepared."""

    name: str
    sign: str  # a pattern
    share: float  # of the records, that must show the sign
    repairs: dict[str, str]  # replacements, in order
    command: str  # that makes them too

    def is_in(self, text: Text) -> bool:
        records = text.strings.thinned(SAMPLE_BYTES).texts()
        return sum(bool(re.search(self.sign, record)) for record in records) >= self.share * len(records)

    def undone(self, text: Text) -> Text:
        """A record that would be left without tokens stays as it is."""
        records = text.strings.texts()
        for old, new in self.repairs.items():
            records = [record.replace(old, new) for record in records]
        plain = Text.of(records)
        emptied = np.flatnonzero(plain.words.counts == 0)
        return Text(plain.strings.replace(emptied, text.strings.take(emptied))) if len(emptied) else plain


MARKUPS = (
    Markup("SentencePiece's ▁", r"^▁\S.* ▁|^▁ .* ▁", 0.1, {" ": "", "▁": " "}, "sed 's/ //g; s/▁/ /g'"),
    Markup("BPE's @@", r"\w@@ \w", 0.05, {"@@ ": ""}, "sed 's/@@ //g'"),
    Markup("WordPiece's ##", r"\w ##[^\W\d]", 0.1, {" ##": ""}, "sed 's/ ##//g'"),
    Markup(
        "Moses escapes (&apos; @-@)",
        r"&apos;|&quot; | &quot;$|&#9[13]; | @-@ ",
        0.03,
        MOSES_ESCAPES | {"&amp;": "&", " @-@ ": "-"},
        "sacremoses detokenize",
    ),
)


def as_plain_as(excerpt: Excerpt, sample: Excerpt, role: str) -> Excerpt:
    """The excerpt without any markup that the pool's sample lacks."""
    sides = list(excerpt.sides)
    for number, pool in enumerate(sample.sides[: len(sides)]):
        for markup in MARKUPS:
            if markup.is_in(sides[number]) and not markup.is_in(pool):
                log.warning(f"the {role} has {markup.name} but the pool does not, so it is read as the plain text")
                sides[number] = markup.undone(sides[number])
    return replace(excerpt, sides=sides)


def without_repeats(target: Excerpt) -> Excerpt:
    """Records are the same if their tokens are. A retweet is the same as its original, which is the one kept."""
    keys, is_retweet = np.zeros(len(target), np.uint64), np.zeros(len(target), bool)
    for side in target.sides:
        bare = _without_retweet_marks(side)
        keys = chain_arrays(keys, bare.fingerprints)
        is_retweet |= bare.strings.sizes < side.strings.sizes
    originals_first = np.argsort(is_retweet, kind="stable")
    rows = np.sort(originals_first[distinct(keys[originals_first]).firsts])
    return target.take(rows) if len(rows) < len(target) else target


def _without_retweet_marks(text: Text) -> Text:
    if b"RT @" not in text.strings.data.tobytes():
        return text
    return Text(Strings.from_bytes([RETWEET.sub(b"", record) for record in text.strings]))
