"""`selector review`: the terminal's side of it."""

import re
import shlex
import sys
import textwrap
from typing import TYPE_CHECKING, Any

import click

from selector.cli.parsing import command, with_piped_pool
from selector.cli.printing import show
from selector.errors import UsageError
from selector.files.urls import without_secrets
from selector.options import ReviewCommand
from selector.progress import log
from selector.result_tables import printable

if TYPE_CHECKING:
    from selector.evaluation.review import Progress, Question, Review

ANSWERS = {"y": True, "n": False, "s": None}
LEAVING = ("q", "c-c", "c-d")
KEYS = "[y]es  [n]o  [s]kip  [u]ndo  [q]uit"
OTHER_LINES, FEWEST_LINES, WIDEST = 9, 5, 120  # beside a record's, on the screen; of those; and columns
READ_CHARACTERS = 100_000


@command(ReviewCommand)
def review(**options: Any) -> None:
    """Label pool records in the terminal, to correct a target or a query.

    Each answer is saved at once in the --labelled file, and the same command goes on from there.

    \b
    Example:
      selector review --query "lessons in mathematics" --pool cc.txt --labelled labels.jsonl
    """
    import asyncio

    from selector.evaluation.review import Review

    if not _has_terminal():
        raise UsageError("review needs a terminal; to have a program answer, give select or fit a --judge")
    with Review.opened(with_piped_pool(options)) as session:
        asyncio.run(_Screen(session).run())
        done, share = session.progress(), session.budget_needed()
    log.info(f"{done.labels:,} labels are saved, {done.wanted:,} of them yes. To select with them:")
    _, *arguments = map(without_secrets, click.get_current_context().find_root().obj)
    budget = ["--fraction", f"{share:.0%}"] if share else []
    show(printable(shlex.join(["selector", "select", *arguments, *budget])))


def _has_terminal() -> bool:
    return any(stream and stream.isatty() for stream in (sys.stdout, sys.stderr))


class _Screen:
    """Records scroll by, so that earlier ones can still be read."""

    def __init__(self, session: "Review") -> None:
        import asyncio

        from prompt_toolkit.input import create_input
        from prompt_toolkit.output import create_output

        self._session, self._keys = session, asyncio.Queue[str]()
        self._input, self._output = create_input(always_prefer_tty=True), create_output(always_prefer_tty=True)

    async def run(self) -> None:
        with self._input.raw_mode(), self._input.attach(self._read_keys):
            while question := self._session.question():
                key = await self._ask(question)
                if key in LEAVING:
                    return
                if key == "u":
                    self._session.undo(question)
                else:
                    self._session.answer(question, ANSWERS[key])
            self._print(("", "No record of the pool's sample is left."))

    def _read_keys(self) -> None:
        for press in self._input.read_keys():
            self._keys.put_nowait(getattr(press.key, "value", press.key).lower())
        if self._input.closed:
            self._keys.put_nowait("q")

    async def _ask(self, question: "Question") -> str:
        size = self._output.get_size()
        lines, page = _wrapped(question.text, min(size.columns - 1, WIDEST)), max(size.rows - OTHER_LINES, FEWEST_LINES)
        self._print(("reverse", f"\n {question.kind} "))
        while True:
            shown, lines = lines[:page], lines[page:]
            self._print(*_highlighted("\n".join(shown), question.toward))
            self._print(("ansigreen", f"\nFor: {printable(', '.join(question.toward))}"))
            self._print(("ansired", f"Against: {printable(', '.join(question.away))}"))
            self._print(("", _in_words(self._session.progress())))
            self._print(("bold", f"Wanted?  {KEYS}{f'  [m]ore ({len(lines)} lines)' if lines else ''}  "), end="")
            while (key := await self._keys.get()) not in (*ANSWERS, *LEAVING, "u", *(["m"] if lines else [])):
                pass
            self._print(("", "q" if key in LEAVING else key))
            if key != "m":
                return key

    def _print(self, *pieces: tuple[str, str], end: str = "\n") -> None:
        from prompt_toolkit import print_formatted_text
        from prompt_toolkit.formatted_text import FormattedText

        print_formatted_text(FormattedText(pieces), end=end, output=self._output, include_default_pygments_style=False)


def _wrapped(text: str, width: int) -> list[str]:
    """Nothing that is not printable is left."""
    lines = (printable(re.sub(r"\s", " ", line.expandtabs(4))) for line in text[:READ_CHARACTERS].split("\n"))
    return [part for line in lines for part in textwrap.wrap(line, max(width, 20))]


def _highlighted(text: str, words: list[str]) -> list[tuple[str, str]]:
    pattern = rf"\b({'|'.join(map(re.escape, words)) or '(?!)'})\b"
    parts = re.split(pattern, text, flags=re.IGNORECASE)
    return [("bold ansigreen" if number % 2 else "", part) for number, part in enumerate(parts)]


def _in_words(done: "Progress") -> str:
    said = [f"{done.labels:,} labels, {done.wanted:,} yes."]
    if done.likely:
        yes, asked = sum(done.likely), len(done.likely)
        said.append(f"Precision of the top: about {yes / asked:.0%} ({yes} of the last {asked}).")
    if done.is_settled:
        said.append("More labels have stopped helping: the top hardly changes.")
    elif done.changed is not None:
        said.append(f"Recent labels changed {done.changed:.0%} of it.")
    return " ".join(said)
