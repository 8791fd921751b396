"""What Click lacks: options that take all the paths after them, and help in sections."""

import logging
import os
from typing import Any

import click

from selector.progress import log

JOINER = "\0"  # the one character that no argument can hold
# By their first words, in the order of --help: what most runs need comes first.
SECTIONS = (
    "Input Objective Budget Schedule Output Search Heuristics Measures Clustering Method Cleaning Choosing".split()
)
SECTIONS += "Reading Weights Several Sentence Long Scores Language Neural Other Running".split()


class Option(click.Option):
    """Without a metavar, it is a flag that takes no value."""

    def __init__(self, names: list[str], help: str, metavar: str | None, section: str, **settings: Any) -> None:
        super().__init__(names, help=help, metavar=metavar, is_flag=not metavar or None, **settings)
        self.section = section


class Words(Option):
    """Takes all the words after it. The callback gets them as one list of paths."""

    def __init__(self, names: list[str], help: str, metavar: str, section: str, required: bool = False) -> None:
        super().__init__(
            names,
            help,
            f"{metavar}...",
            section,
            multiple=True,
            type=lambda text: text.split(JOINER),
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
        for option in self.params:
            if isinstance(option, Words) and option.name in ctx.params:
                separate = "share" in ctx.params and option.name in ("target", "target_pair")
                ctx.params[option.name] = _as_paths(ctx.params[option.name], separate)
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
        for title, records in sorted(sections.items(), key=lambda each: SECTIONS.index(each[0].split()[0])):
            with formatter.section(title):
                formatter.write_dl(records)


def each_path(paths: Any) -> list[str]:
    """Return the paths of a corpus flag as they were typed."""
    return [path for each in paths for path in (each_path(each) if isinstance(each, list) else [os.fspath(each)])]


def _as_paths(groups: list[list[str]], separate: bool) -> list[Any]:
    """Mark the words as paths, where Python would take strings for texts. `separate` keeps the groups apart."""
    from selector.corpus.corpus import Verbatim

    marked = [list(map(Verbatim, group)) for group in groups]
    return marked if separate else [path for group in marked for path in group]
