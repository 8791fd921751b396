"""Amounts as people write them: 10k, 2.5M, 1B, 5%, 64MiB."""

import operator
import re
from decimal import Decimal

from selector.errors import UsageError

_FACTORS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9, "t": 10**12}
_SIZES = {"kib": 2**10, "mib": 2**20, "gib": 2**30, "kb": 10**3, "mb": 10**6, "gb": 10**9}
_AMOUNT = re.compile(r"((?:\d{1,3}(?:[,_]\d{3})+|\d+)(?:\.\d+)?(?:e\d\d?)?) ?([a-z]*)")


def read_count(value: object) -> int:
    if hasattr(value, "__index__"):
        return operator.index(value)
    found = _AMOUNT.fullmatch(str(value).strip().lower())
    if found and (factor := (_FACTORS | _SIZES).get(found[2])):
        amount = Decimal(re.sub("[,_]", "", found[1])) * factor
        if amount == int(amount):
            return int(amount)
    raise UsageError(f"'{value}' is not a whole number such as 500, 10k, 2.5M or 1B")


def read_fraction(value: object) -> float:
    text = str(value).strip()
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise UsageError(f"'{value}' is not a share such as 0.05 or 5%") from None
