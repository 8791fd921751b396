"""Public names that are imported on first use, so that nobody waits for a library that they do not need."""

import importlib
from collections.abc import Callable
from typing import Any


def importer(package: str, homes: dict[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`. `homes` has, for each module of selector, the names that it gives."""
    modules = {name: module for module, names in homes.items() for name in names.split()}

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module '{package}' has no attribute '{name}'")
        return getattr(importlib.import_module(f"selector.{modules[name]}"), name)

    return find
