"""How the declarations in `options.py` are written, and how they check the keywords of a call."""

import functools
import inspect
import operator
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal, SupportsFloat, SupportsIndex, TypeVar, cast, get_args, get_origin

from selector.errors import SelectorError, UsageError, check_choice, flag, nearest

Options = Mapping[str, Any]
Function = TypeVar("Function", bound=Callable[..., Any])
Group = TypeVar("Group", bound=type)
_TAKEN_BY: dict[str, list[str]] = {}  # the keywords of each checked function
_FACTORS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9, "t": 10**12}
_SIZES = {"kib": 2**10, "mib": 2**20, "gib": 2**30, "kb": 10**3, "mb": 10**6, "gb": 10**9}
_AMOUNT = re.compile(r"((?:\d{1,3}(?:[,_]\d{3})+|\d+)(?:\.\d+)?(?:e\d\d?)?) ?([a-z]*)")


def read_count(value: object) -> int:
    """Read it as people write it: 10k, 2.5M, 1B, 64MiB."""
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


@dataclass(frozen=True)
class Kind:
    """What an option may hold."""

    described: str
    types: tuple[type, ...]
    metavar: str | None  # None for a flag that takes no value
    parse: Callable[[str], Any] = str
    repeats: bool = False  # on the command line
    absent: tuple[Any, ...] = (None,)  # values that mean that the option is not given
    is_local: bool = False  # so a URL is refused, before some library's error can show its secrets

    def is_absent(self, value: Any) -> bool:
        value = _plain(value)
        return any(value is each for each in self.absent) or (not self.metavar and False in self.absent and value == 0)

    def read(self, name: str, value: Any) -> Any:
        """Return the value as a plain one, or as the amount that it spells, as "10k" does."""
        value = _plain(value)
        if self.parse is int and isinstance(value, float) and value.is_integer():
            return int(value)
        if not isinstance(value, self.types) or (isinstance(value, bool) and bool not in self.types):
            raise UsageError(f"{name} must be {self.described}, not {value!r:.60}")
        if self.is_local and "://" in str(value):
            raise UsageError(f"{flag(name)} cannot be a URL; download what it names, and give the path")
        try:
            return self.parse(value) if isinstance(value, str) else value
        except SelectorError:
            raise
        except ValueError:
            raise UsageError(f"{name} must be {self.described}, not {value!r:.60}") from None


def _plain(value: Any) -> Any:
    """Return a NumPy scalar as Python's own, which JSON can hold."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


@dataclass
class Flag:
    """How an option appears on the command line. An option without one is for Python alone."""

    help: str
    metavar: str | None = None
    section: str | None = None


def number_or_word(text: str) -> int | float | str:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text


PATH = (str, os.PathLike)
CORPUS = Kind("a path, texts or a Corpus", (object,), "PATH")
INTEGER = Kind("a whole number", (SupportsIndex,), "N", int)
Bool = Annotated[bool | None, Kind("True or False", (bool, SupportsFloat), None)]
Switch = Annotated[bool | None, Kind("True or False", (bool, SupportsFloat), None, absent=(None, False))]
Integer = Annotated[int | None, INTEGER]
Number = Annotated[float | None, Kind("a number", (SupportsFloat,), "N", float)]
Count = Annotated[float | str | None, Kind("a count such as 500 or '10k'", (SupportsFloat, str), "N", read_count)]
Fraction = Annotated[float | str | None, Kind("a share such as 0.05 or '5%'", (SupportsFloat, str), "F", read_fraction)]
Name = Annotated[str | None, Kind("a string", (str,), "NAME")]
File = Annotated[str | os.PathLike[str] | None, Kind("a name or a path", PATH, "FILE")]
LocalFile = Annotated[str | os.PathLike[str] | None, Kind("a name or a path", PATH, "FILE", is_local=True)]


@dataclass(frozen=True)
class Declaration:
    kind: Kind
    flag: Flag | None
    choices: tuple[str, ...]

    @classmethod
    def of(cls, annotation: Any) -> "Declaration":
        """Read `Annotated[type, Kind(...), Flag(...)]`. A `Literal` needs no kind."""
        allowed, *notes = get_args(annotation)
        choices = get_args(allowed) if get_origin(allowed) is Literal else ()
        found = {type(note): note for note in notes}
        return cls(found.get(Kind) or Kind("a string", (str,), "|".join(choices)), found.get(Flag), choices)

    def read(self, name: str, value: Any) -> Any:
        if self.choices:
            check_choice(name, value, *self.choices)
        return self.kind.read(name, value)


def declared(group: type) -> dict[str, Declaration]:
    return {name: Declaration.of(annotation) for name, annotation in group.__annotations__.items()}


def section(title: str) -> Callable[[Group], Group]:
    """Put a group's own flags under this title in --help."""

    def entitle(group: Group) -> Group:
        for declaration in declared(group).values():
            if declaration.flag and not declaration.flag.section:
                declaration.flag.section = title
        # From Python 3.14, each subclass would evaluate the annotations anew, and get flags without titles.
        titled = group.__annotations__
        group.__annotate__ = lambda format: titled  # type: ignore[attr-defined]
        return group

    return entitle


def pick(options: Options, group: type) -> dict[str, Any]:
    """Return those of the group's options that are given."""
    return {name: value for name, value in options.items() if name in group.__annotations__ and value is not None}


def checked(function: Function) -> Function:
    """Check each call's keywords against the function's `Unpack[...]`, and list them in its signature.

    The function gets only the options that are given: none that is None, and no switch that is off.
    """
    signature = inspect.signature(function)
    parameters = signature.parameters.values()
    named = [each for each in parameters if each.kind is not each.VAR_KEYWORD]
    arguments = {
        each.name: Declaration.of(each.annotation) for each in named if get_origin(each.annotation) is Annotated
    }
    groups = [get_args(each.annotation)[0] for each in parameters if each.kind is each.VAR_KEYWORD]
    options = declared(groups[0]) if groups else {}
    names = [each.name for each in named] + list(options)
    title = function.__qualname__.removesuffix(".__init__")
    _TAKEN_BY[title] = names

    @functools.wraps(function)
    def call(*values: Any, **keywords: Any) -> Any:
        if not (keywords or arguments):
            return function(*values)
        for name in keywords:
            if name not in names:
                raise UsageError(f"{title} has no option '{name}'{_hint(name, title)}")
        bound = signature.bind(*values, **{name: value for name, value in keywords.items() if name not in options})
        bound.arguments |= _read(bound.arguments, arguments)
        return function(*bound.args, **bound.kwargs, **_read(keywords, options))

    spelt_out = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in options]
    call.__signature__ = signature.replace(parameters=named + spelt_out)  # type: ignore[attr-defined]
    return cast(Function, call)


def _read(values: Options, declarations: dict[str, Declaration]) -> dict[str, Any]:
    """Check those of the values that are declared and given."""
    return {
        name: declarations[name].read(name, value)
        for name, value in values.items()
        if name in declarations and not declarations[name].kind.is_absent(value)
    }


def _hint(name: str, title: str) -> str:
    """Point to a method of `Selector` or `Selection` that takes the option, or else to the nearest name."""
    takers = [other for other, names in _TAKEN_BY.items() if name in names and other.startswith("Select")]
    return f"; give it to {takers[0]}" if takers and title.startswith("Select") else nearest(name, _TAKEN_BY[title])
