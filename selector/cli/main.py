"""The entry points, and the one place where failures become messages and exit codes."""

import gc
import logging
import os
import signal
import sys
from typing import Any, NoReturn, cast

import click

from selector import __version__
from selector.cli.adapting import adapt, tune
from selector.cli.evaluating import compare, evaluate, explain
from selector.cli.measuring import cluster, divergence, mix, predict_drop
from selector.cli.printing import guard_standard_streams
from selector.cli.reviewing import review
from selector.cli.selecting import fit, index, schedule, score, select, weights
from selector.errors import SelectorError, UsageError
from selector.files.urls import without_secrets
from selector.progress import log
from selector.result_tables import printable


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """The usual ones come first, where Click would go by the alphabet."""
        return list(self.commands)


@click.group(cls=_InOrder, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="selector")
def commands() -> None:
    """Choose and weigh training text by its closeness to a target.

    \b
    Examples:
      selector select --target tweets.txt --pool cc.txt -o subset.txt
      cat cc.txt | selector select --target tweets.txt -k 100k --weights w.txt > subset.txt
    """


for command in (select, score, weights, fit, review, schedule, index):
    commands.add_command(command)
for command in (evaluate, compare, explain, tune, adapt, divergence, mix, predict_drop, cluster):
    commands.add_command(command)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        clear = "\r\x1b[K" if sys.stderr.isatty() else ""  # a progress bar may be on the line
        sys.stderr.write(f"{clear}{prefix}{printable(record.getMessage())}\n")


def run(arguments: list[str]) -> int:
    log.handlers, log.propagate = [_Messages()], False
    log.setLevel(logging.INFO)
    try:
        with commands.make_context("selector", list(arguments), obj=arguments) as context:
            commands.invoke(context)
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.UsageError as error:
        return _fail(2, f"{error.format_message()} See `{error.ctx.command_path if error.ctx else 'selector'} --help`.")
    except SelectorError as error:
        return _fail(2 if isinstance(error, UsageError) else 1, str(error))
    except BrokenPipeError:
        return 0
    except OSError as error:
        return _fail(1, f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error))
    except MemoryError:
        return _fail(1, "out of memory; try fewer --workers or a smaller --sample-size")
    except KeyboardInterrupt:
        return 130
    except SystemError as error:  # Numba wraps what a signal handler raises during a call
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__ or cause.__context__
        if not isinstance(cause, KeyboardInterrupt | SystemExit):
            raise
        return 130 if isinstance(cause, KeyboardInterrupt) else cast(int, cause.code)
    return 0


def _fail(status: int, message: str) -> int:
    log.error(without_secrets(message))
    return status


def _terminate(number: int, frame: Any) -> NoReturn:
    raise SystemExit(128 + number)  # unwinds, so that partial outputs are removed


def _hang_up(number: int, frame: Any) -> NoReturn:
    signal.signal(number, signal.SIG_IGN)  # both a terminal and its shell send one; the second must not stop clean-up
    _terminate(number, frame)


def main(*command: str) -> NoReturn:
    guard_standard_streams()
    signal.signal(signal.SIGTERM, _terminate)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, _hang_up)
    # The scan has its own threads; a BLAS pool beside them only spins.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    status = run([*command, *sys.argv[1:]])
    gc.freeze()
    sys.exit(status)


def main_select() -> NoReturn:
    main("select")
