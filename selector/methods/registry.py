"""From a method's name, or a user's own function or object, to the method."""

import dataclasses
import pkgutil
from importlib.metadata import entry_points
from typing import Any

from selector.errors import UsageError, flag, nearest
from selector.keywords import Options
from selector.methods import METHODS
from selector.methods.base import Method
from selector.methods.blend import old_junk  # noqa: F401 - a model file may hold its detector
from selector.methods.own import own_method
from selector.options import AnyMethod
from selector.storage import ENTRY_POINTS

# All are imported, since a model file may hold the scorers of any.
BUILT_IN: dict[str, Any] = {name: pkgutil.resolve_name(home) for name, home in METHODS.items()}


def name_of(method: AnyMethod) -> str:
    """Return the name by which summaries and messages know a method."""
    if isinstance(method, str):
        return method
    named: Any = method if hasattr(method, "__qualname__") else type(method)
    return f"{named.__module__}.{named.__qualname__}"


def options_of(method: AnyMethod) -> list[str]:
    """Return a built-in method's options. A user's own has none."""
    if name_of(method) not in BUILT_IN:
        return []
    return [field.name for field in dataclasses.fields(BUILT_IN[name_of(method)]) if not field.name.startswith("_")]


def make_methods(methods: list[AnyMethod], options: Options) -> list[Method]:
    """Make each method, with those of the options that it has. An option that none has is refused."""
    made = [
        _make(method, {name: options[name] for name in options_of(method) if name in options}) for method in methods
    ]
    unused = [name for name in options if not any(name in options_of(method) for method in methods)]
    if unused:
        owners = ", ".join(method for method in BUILT_IN if unused[0] in options_of(method))
        chosen = " or ".join(map(name_of, methods))
        raise UsageError(f"{flag(unused[0])} is not an option of {chosen}; it belongs to {owners}")
    return made


def _make(method: AnyMethod, options: Options) -> Method:
    if not isinstance(method, str):
        return own_method(method, name_of(method))
    if method in BUILT_IN:
        return BUILT_IN[method](**options)
    installed = entry_points(group=ENTRY_POINTS)
    if method not in installed.names:
        known = [*BUILT_IN, *sorted(installed.names - BUILT_IN.keys())]
        raise UsageError(f"there is no method '{method}'{nearest(method, known)}; choose from {', '.join(known)}")
    try:
        return own_method(installed[method].load(), method)
    except (ImportError, AttributeError) as error:
        raise UsageError(f"the method '{method}' cannot be loaded ({error}); install its package again") from error
