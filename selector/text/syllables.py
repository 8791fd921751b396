"""Cut Thai, Lao, Khmer and Burmese, which put no spaces between words, into clusters of about a syllable.

A cluster is a letter with the vowels and marks that cannot stand without it. No word ends inside one, so n-grams of
clusters find words without a dictionary.
"""

import functools
import unicodedata

import numpy as np

from selector.formats.unicode import read_character
from selector.native import kernel

SCRIPTS = (range(0x0E00, 0x0F00), range(0x1000, 0x10A0), range(0x1780, 0x1800))  # Thai and Lao, Burmese, Khmer
ZERO_WIDTH_SPACE = 0x200B  # some writers put it between words

# The bits of a character's role.
FOLLOWS, LEADS, CLOSES = 1, 2, 4
FOLLOWING_VOWELS = "ะาำๅະາຳຽ"
LEADERS = "เแโใไເແໂໃໄ\u0e31\u0eb1\u0ebb\u1039\u17d2"  # vowels that need a letter after them; stacking signs
CLOSERS = "\u0e4c\u0ecc\u103a\u17cb"  # they make their letter the end of the syllable before


@functools.cache
def roles() -> np.ndarray:
    """Each character's role, up to the last of these scripts."""
    table = np.zeros(SCRIPTS[-1].stop, np.uint8)
    for code in (code for script in SCRIPTS for code in script):
        character = chr(code)
        follows = unicodedata.category(character).startswith("M") or character in FOLLOWING_VOWELS
        table[code] = FOLLOWS * follows | LEADS * (character in LEADERS) | CLOSES * (character in CLOSERS)
    return table


@kernel
def mark_clusters(data: np.ndarray, kinds: np.ndarray, roles: np.ndarray, unspaced: int, opens: int) -> None:
    """In runs of bytes whose kind has the bit `unspaced`, give the bit `opens` to each cluster's first byte.

    All the letters of these scripts take three bytes.
    """
    at = 0
    while at < len(data):
        if not kinds[at] & unspaced:
            at += 1
            continue
        before = -1
        while kinds[at] & unspaced:
            role = roles[read_character(data, at)[0]]
            after = roles[read_character(data, at + 3)[0]] if kinds[at + 3] & unspaced else 0
            if before < 0 or not (role & FOLLOWS or before & LEADS or after & CLOSES):
                kinds[at] |= opens
            before = role
            at += 3
        if data[at] >= 0x80 and read_character(data, at)[0] == ZERO_WIDTH_SPACE:
            kinds[at] = kinds[at + 1] = kinds[at + 2] = 0
        elif kinds[at]:
            kinds[at] |= opens
