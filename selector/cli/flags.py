"""Click options from the declarations in `selector.options`, and the flags that only the command line has."""

from collections.abc import Callable
from typing import Any

import click

from selector.cli.arguments import parser_of
from selector.cli.parsing import Option, Words
from selector.errors import UsageError, flag
from selector.keywords import CORPUS, Declaration, declared
from selector.methods import METHODS

MEASURE_NAMES = (
    "Over words: js, kl, renyi, bhattacharyya, tvo, wvv, perplexity, pad. Over vectors: cosine, euclidean, manhattan, "
    "wasserstein, mmd-gaussian, mmd-laplacian, mmd-rq, mmd-energy, coral, cmd, pad-vectors"
)
METHOD_NAMES = ", ".join(METHODS)
# These come first in their sections of --help, in this order.
LEADING = """
    target pool model each target_pair pool_pair output_pair weights scores report annotate method avoid rerank
    shortlist teacher teacher_budget dedup dedup_near exclude exclude_ngram cover have sample replace max_epochs
    min_ess max_weight labelled label_field use_scores field target_field format target_format encoding
    target_encoding encoder workers
""".split()
SHORT = {"top_k": ["-k"], "output": ["-o"]}

JSON = Option(["--json"], "Print JSON.", None, "Output")
QUIET = Option(["-q", "--quiet"], "Print only warnings and errors.", None, "Running")
NO_HEADER = Option(["--no-header"], "With numbered columns: the first row is a record.", None, "Reading")


def output(help: str, metavar: str = "FILE", **settings: Any) -> Option:
    return Option(["-o", "--output"], help, metavar, "Output", **settings)


def corpus(name: str, help: str, required: bool = False) -> Option:
    """Make the flag for a corpus that Python takes as an argument."""
    return Words([name], help, "PATH", "Input", required)


def flags(group: type, *own: Option) -> list[click.Parameter]:
    """Return a command's own flags, and one for each of the group's options that is not among them."""
    taken = {option.name for option in own}
    shared = [_flag(name, each) for name, each in declared(group).items() if each.flag and name not in taken]
    shared.sort(key=lambda option: LEADING.index(option.name) if option.name in LEADING else len(LEADING))
    shared.insert([option.name for option in shared].index("header") + 1, NO_HEADER)
    return [*own, *shared, QUIET]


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
    parse = bool if metavar == "yes|no" else _with_clicks_errors(parser_of(kind))
    return Option(names, help, metavar, shown.section, type=parse, multiple=kind.repeats, nargs=len(metavar.split()))


def _with_clicks_errors(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    def convert(value: str) -> Any:
        try:
            return parse(value)
        except UsageError as error:
            raise click.BadParameter(f"{error}.") from None

    return parse if isinstance(parse, type) else convert
