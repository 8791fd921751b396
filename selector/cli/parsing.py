"""Click's commands and options, made from the declarations in `selector.options`.

It adds what Click lacks: options that take all the paths after them, and help in sections.
"""

import inspect
import logging
import os
import re
import stat
import sys
import textwrap
from collections.abc import Callable
from typing import Any

import click

from selector.errors import UsageError, flag
from selector.keywords import CORPUS, Declaration, Kind, declared
from selector.methods import METHODS
from selector.progress import log

JOINER = "\0"  # the one character that no argument can hold
# By their first words, in the order of --help: what most runs need comes first.
SECTIONS = """
    Input Objective Budget Schedule Output Search Heuristics Measures Clustering Method Guiding Cleaning Choosing
    Reading Weights Several Sentence Long Scores Language Neural Other Running
""".split()
MEASURE_NAMES = (
    "Over words: js, kl, renyi, bhattacharyya, tvo, wvv, perplexity, pad. Over vectors: cosine, euclidean, manhattan, "
    "wasserstein, mmd-gaussian, mmd-laplacian, mmd-rq, mmd-energy, coral, cmd, pad-vectors"
)
METHOD_NAMES = ", ".join(METHODS)
# These come first in their sections of --help, in this order.
LEADING = """
    target query pool model each target_pair pool_pair output_pair weights scores report annotate method rerank
    shortlist labelled label_field avoid judge judge_model teacher teacher_budget where dedup dedup_near exclude
    exclude_ngram cover have sample replace max_epochs min_ess max_weight use_scores field target_field format
    target_format encoding target_encoding encoder workers
""".split()
# What -h shows, in this order, of a command that has more than the MOST.
USUAL = """
    target query pool model source sources target_labelled target_unlabelled output top_k fraction tokens field where
    dedup_near exclude weights report id_field method methods measure measures text test trials clusters pick strategy
    vector_field source_score json
""".split()
MOST = 18
SHORT = {"top_k": ["-k"], "output": ["-o"]}


class Option(click.Option):
    """Without a metavar, it is a flag that takes no value."""

    def __init__(self, names: list[str], help: str, metavar: str | None, section: str, **settings: Any) -> None:
        super().__init__(names, help=help, metavar=metavar, is_flag=not metavar or None, **settings)
        self.section = section


class Words(Option):
    """Takes all the words after it. The callback gets them as one list of paths."""

    def __init__(self, names: list[str], help: str, metavar: str, section: str, required: bool = False) -> None:
        super().__init__(names, help, f"{metavar}...", section, multiple=True, required=required)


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

    def get_help_option_names(self, ctx: click.Context) -> list[str]:
        return ["--help"]

    def format_brief_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Give the first sentence, two examples and the usual options."""
        text, _, examples = inspect.cleandoc(self.help or "").partition("\b")
        heading, *commands = re.split(r"\n(?=  \S)", examples.strip())
        self.format_usage(ctx, formatter)
        formatter.write(f"\n  {text.splitlines()[0]}\n\n  {heading}")
        formatter.write(textwrap.indent("\n" + "\n".join(commands[:2]) + "\n", "  "))
        options = [each for each in self.params if isinstance(each, Option) and each is not BRIEF]
        usual = [each for each in options if each.name in USUAL or each.required] if len(options) > MOST else options
        usual.sort(key=lambda each: USUAL.index(each.name) if each.name in USUAL else -1)
        with formatter.section("The usual options"):
            formatter.write_dl([record for each in usual if (record := each.get_help_record(ctx))])
        formatter.write(f"\n`{ctx.command_path} --help` lists all {len(options)}.\n")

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


def _as_paths(groups: list[str], separate: bool) -> list[Any]:
    """Mark the words as paths, where Python would take strings for texts. `separate` keeps the groups apart."""
    from selector.corpus.corpus import Verbatim

    marked = [list(map(Verbatim, group.split(JOINER))) for group in groups]
    return marked if separate else [path for group in marked for path in group]


def _show_brief_help(ctx: click.Context, option: click.Parameter, is_asked: bool) -> None:
    if is_asked and isinstance(ctx.command, Command):
        formatter = ctx.make_formatter()
        ctx.command.format_brief_help(ctx, formatter)
        click.echo(formatter.getvalue(), nl=False)
        ctx.exit()


BRIEF = Option(
    ["-h"],
    "Show only the usual options.",
    None,
    "Running",
    is_eager=True,
    expose_value=False,
    callback=_show_brief_help,
)
JSON = Option(["--json"], "Print JSON.", None, "Output")
QUIET = Option(["-q", "--quiet"], "Print only warnings and errors.", None, "Running")
NO_HEADER = Option(["--no-header"], "With numbered columns: the first row is a record.", None, "Reading")


def output(help: str, metavar: str = "FILE", **settings: Any) -> Option:
    return Option(["-o", "--output"], help, metavar, "Output", **settings)


def corpus(name: str, help: str, required: bool = False) -> Option:
    """Make the flag for a corpus that Python takes as an argument."""
    return Words([name], help, "PATH", "Input", required)


def command(group: type, *own: Option) -> Callable[[Callable[..., None]], Command]:
    """Make a function a command, with its own flags and one for each of the group's options that is not among them."""
    taken = {option.name for option in own}
    shared = [_flag(name, each) for name, each in declared(group).items() if each.flag and name not in taken]
    shared.sort(key=lambda option: LEADING.index(option.name) if option.name in LEADING else len(LEADING))
    shared.insert([option.name for option in shared].index("header") + 1, NO_HEADER)
    return click.command(cls=Command, params=[*own, *shared, QUIET, BRIEF])


def _flag(name: str, declaration: Declaration) -> Option:
    kind, shown = declaration.kind, declaration.flag
    assert shown and shown.section
    names = [*SHORT.get(name, ()), flag(name)]
    help = shown.help.format(methods=METHOD_NAMES, measures=MEASURE_NAMES)
    metavar = shown.metavar or kind.metavar
    if kind is CORPUS:
        return Words(names, help, "PATH", shown.section)
    if not metavar:
        return Option(names, help, None, shown.section)
    parse = bool if metavar == "yes|no" else _parser_of(kind)
    return Option(names, help, metavar, shown.section, type=parse, multiple=kind.repeats, nargs=len(metavar.split()))


def _parser_of(kind: Kind) -> Callable[[str], Any]:
    """Text is read as UTF-8 where the locale could not decode it. A path keeps its bytes, or it would not open."""
    if kind.parse is str and os.PathLike not in kind.types:
        return lambda argument: argument.encode(errors="surrogateescape").decode(errors="surrogateescape")

    def convert(value: str) -> Any:
        try:
            return kind.parse(value)
        except UsageError as error:
            raise click.BadParameter(f"{error}.") from None

    return kind.parse if isinstance(kind.parse, type) else convert


def with_piped_pool(options: dict[str, Any]) -> dict[str, Any]:
    """Make standard input the pool, if none is given and nothing else reads it."""
    is_taken = any("-" in each_path(options.get(name, ())) for name in ("target", "general", "avoid", "labelled"))
    has_data = sys.stdin and not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)  # not a terminal or /dev/null
    return {"pool": "-", **options} if has_data and not is_taken and "index" not in options else options
