"""What Click lacks: options that take all the paths after them, and help in sections."""

import logging
from collections.abc import Callable
from typing import Any

import click

from selector.amounts import read_count, read_fraction
from selector.errors import UsageError
from selector.progress import log

JOINER = "\0"  # the one character that no argument can hold


class Option(click.Option):
    section = "Options"


class Words(Option):
    """Takes all the words after it. Its value has one list of them for each time that it was given."""

    def __init__(self, names: list[str], help: str, metavar: str, required: bool = False) -> None:
        super().__init__(
            names,
            multiple=True,
            metavar=f"{metavar}...",
            type=lambda value: value.split(JOINER),
            help=help,
            required=required,
        )


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        greedy = {name for option in self.params if isinstance(option, Words) for name in option.opts}
        joined: list[str] = []
        waiting = gathering = False
        for argument in args:
            if argument.startswith("-") and argument != "-":
                name, equals, _ = argument.partition("=")
                if waiting:
                    raise click.UsageError(f"{joined[-1]} needs a value.", ctx)
                gathering = name in greedy
                waiting = gathering and not equals
                joined.append(argument)
            elif gathering and not waiting:
                joined[-1] += JOINER + argument
            else:
                joined.append(argument)
                waiting = False
        return super().parse_args(ctx, joined)

    def invoke(self, ctx: click.Context) -> Any:
        """The callback gets only the options that were given, so that defaults live in the library alone."""
        given = click.core.ParameterSource.COMMANDLINE
        ctx.params = {name: value for name, value in ctx.params.items() if ctx.get_parameter_source(name) is given}
        if ctx.params.pop("no_header", False):
            ctx.params["header"] = False
        if ctx.params.pop("quiet", False):
            log.setLevel(logging.WARNING)
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                sections.setdefault(getattr(parameter, "section", "Running"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def option(names: str, help: str, metavar: str | None = None, **settings: Any) -> Option:
    """Without a metavar or a type, it is a flag."""
    return Option(names.split(), help=help, metavar=metavar, is_flag=not (metavar or settings) or None, **settings)


def paths(names: str, help: str, required: bool = False) -> Option:
    return Words(names.split(), help, "PATH", required)


def as_paths(groups: list[list[str]]) -> list[Any]:
    """The value of a `paths` option, as the library's one list of paths."""
    from selector.corpus.corpus import Verbatim

    return [Verbatim(path) for group in groups for path in group]


def section(title: str, *options: Option) -> list[click.Parameter]:
    for each in options:
        each.section = title
    return list(options)


def _reader(read: Callable[[object], Any]) -> Callable[[str], Any]:
    def convert(value: str) -> Any:
        try:
            return read(value)
        except UsageError as error:
            raise click.BadParameter(f"{error}.") from None

    return convert


COUNT, FRACTION = _reader(read_count), _reader(read_fraction)
