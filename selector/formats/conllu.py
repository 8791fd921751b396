"""The text and metadata of one CoNLL-U sentence."""

import re

from selector.formats.fields import BadField

COLUMNS = 10
WORD_ID = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9})|(\.[0-9]+))?")  # a word, a range of words, or an empty node


def parse_sentence(block: str) -> dict[str, str]:
    """Return `text` and each `# name = value` comment. Without a `# text`, the text is made from the forms."""
    comments, rows = {}, []
    for line in block.split("\n"):
        if not line.startswith("#"):
            rows.append(line.split("\t"))
        elif "=" in line:
            name, value = line[1:].split("=", 1)
            comments[name.strip()] = value.strip()
    forms = _surface(rows)  # which also checks the rows
    return {"text": comments.pop("text", "") or forms, **comments}


def _surface(rows: list[list[str]]) -> str:
    """Join the tokens as they were written: a contraction stands for its words, and empty nodes are left out."""
    pieces, words, contracted_until = [], 0, 0
    for cells in rows:
        word_id = WORD_ID.fullmatch(cells[0])
        if not word_id or len(cells) != COLUMNS:
            raise BadField(f"a line of the CoNLL-U sentence is not an ID and {COLUMNS - 1} more cells; mend its tabs")
        number, last, is_empty_node = word_id.groups()
        if is_empty_node:
            continue
        if int(number) != words + 1:
            raise BadField(f"CoNLL-U word {number} comes where word {words + 1} is due; check the blank lines")
        if int(number) > contracted_until:
            pieces += [cells[1], "" if "SpaceAfter=No" in cells[-1].split("|") else " "]
        if last:
            contracted_until = int(last)
        else:
            words += 1
    if not words:
        raise BadField("the CoNLL-U sentence has no words; remove the blank line after its comments")
    return "".join(pieces[:-1])
