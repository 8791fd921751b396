"""Our estimator against a model that KenLM's lmplz made from the same text."""

import io
from argparse import Namespace

from common import arguments, read_lines, table

from selector.text.counting import distinct, vocabulary_of
from selector.text.language_models import estimate, write_arpa
from selector.text.text import Text
from selector.text.tokenizers import RuleTokenizer


def entries(arpa: list[str]) -> dict[str, tuple[float, float]]:
    rows = (line.split("\t") + ["0"] for line in arpa if "\t" in line)
    return {row[1]: (float(row[0]), float(row[2])) for row in rows}


def against_lmplz(options: Namespace) -> None:
    text, tokenizer = Text.of(read_lines(options.corpora / "kenlm/fiction.tok.txt")), RuleTokenizer("whitespace")
    tokens, file = tokenizer.tokenize(text), io.BytesIO()
    words = [word for word in tokenizer.spell(text, distinct(tokens.hashes).firsts) if word != "\n"]
    write_arpa(estimate([tokens], vocabulary_of(tokens.hashes), 4)[0], words, file)
    ours = entries(file.getvalue().decode().split("\n"))
    theirs = entries(read_lines(options.corpora / "kenlm/fiction.4.arpa"))
    gap = max(abs(a - b) for gram in ours.keys() & theirs.keys() for a, b in zip(ours[gram], theirs[gram]))
    table(
        ["n-grams", "in only one model", "largest log10 gap"],
        [[len(theirs), len(ours.keys() ^ theirs.keys()), f"{gap:.1e}"]],
    )


if __name__ == "__main__":
    arguments(__doc__, against_lmplz)
