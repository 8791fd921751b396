"""The ways to score a record. A new method is one file, and one line here."""

import dataclasses
import difflib
from typing import Any

from selector.errors import UsageError, flag
from selector.methods.base import Method
from selector.methods.ce_diff import CrossEntropy, CrossEntropyDifference

METHODS: dict[str, Any] = {
    "ce-diff": CrossEntropyDifference,
    "ce": CrossEntropy,
}
DEFAULT_METHOD = "ce-diff"


def options_of(name: str) -> list[str]:
    if name not in METHODS:
        hint = "".join(f" (did you mean {near}?)" for near in difflib.get_close_matches(str(name), METHODS, 1))
        raise UsageError(f"there is no method '{name}'{hint}; choose from {', '.join(METHODS)}")
    return [field.name for field in dataclasses.fields(METHODS[name]) if not field.name.startswith("_")]


def make_method(name: str, options: dict[str, Any]) -> Method:
    for option in options.keys() - options_of(name):
        owners = [other for other in METHODS if option in options_of(other)]
        hint = f"it belongs to {', '.join(owners)}" if owners else "check its spelling"
        raise UsageError(f"{flag(option)} is not an option of {name}; {hint}")
    return METHODS[name](**options)
