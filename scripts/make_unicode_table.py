"""Write selector/formats/unicode.json from this Python's Unicode database.

The table is shipped rather than built at run time, so that a saved model tokenises alike under every Python.
Changing it changes scores.
"""

import itertools
import json
import sys
import unicodedata
from collections.abc import Callable
from pathlib import Path

HAN_AND_KANA = [
    (0x3005, 0x3007), (0x3041, 0x30FF), (0x31F0, 0x31FF), (0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF),
    (0xFF66, 0xFF9F), (0x1AFF0, 0x1B16F), (0x20000, 0x323AF),
]  # fmt: skip
CHARACTERS = [chr(code) for code in range(sys.maxunicode + 1)]


def category(character: str) -> str:
    general = unicodedata.category(character)
    if character.isspace():
        return "space"
    if any(low <= ord(character) <= high for low, high in HAN_AND_KANA):
        return "ideograph"
    if general in ("Lu", "Lt"):
        return "upper"
    return "lower" if character == "_" else {"L": "lower", "M": "lower", "N": "digit"}.get(general[0], "symbol")


def lower_case_shift(character: str) -> int:
    """Text is lower-cased in place, so the few letters whose lower case has another length stay as they are."""
    lower = character.lower()
    same_length = lower != character and len(lower) == 1 and len(lower.encode()) == len(character.encode())
    return ord(lower) - ord(character) if same_length else 0


def second_parts() -> set[str]:
    """The characters that NFC may merge into the one before."""
    found = {chr(code) for code in [*range(0x1161, 0x1176), *range(0x11A8, 0x11C3)]}  # Hangul
    for character in CHARACTERS:
        parts = unicodedata.decomposition(character).split()
        if len(parts) == 2 and not parts[0].startswith("<") and unicodedata.is_normalized("NFC", character):
            found.add(chr(int(parts[1], 16)))
    return found


def runs(value: Callable[[str], object]) -> list[tuple[object, int]]:
    return [(key, len(list(group))) for key, group in itertools.groupby(CHARACTERS, value)]


if __name__ == "__main__":
    merging = second_parts()
    table = {
        "version": unicodedata.unidata_version,
        "category": runs(category),
        "lower": runs(lower_case_shift),
        "nfc": runs(
            lambda c: 255 if c in merging or not unicodedata.is_normalized("NFC", c) else unicodedata.combining(c)
        ),
    }
    path = Path(__file__).parent.parent / "selector/formats/unicode.json"
    path.write_text(json.dumps(table, separators=(",", ":")) + "\n")
