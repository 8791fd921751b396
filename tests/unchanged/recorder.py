"""Run one side's commands for compare.py in this process, and keep all that each of them gave.

A case's result has a numbered folder per command, with its status, its two streams and the files that it changed.
"""

import contextlib
import faulthandler
import json
import logging
import os
import shlex
import shutil
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from cases import PIPED, REFUSED, Case
from inputs import inputs_of

STATUS = "status"
OUTPUT = "stdout"
MESSAGES = "stderr"
LISTING = "listing"
HANG_SECONDS = 900


def stop_what_varies() -> None:
    """Fix elapsed times and the ids and dates in pictures, so that no output needs masking afterwards."""
    import matplotlib

    matplotlib.rcParams["svg.hashsalt"] = "unchanged"
    os.environ["SOURCE_DATE_EPOCH"] = "0"
    logging.getLogger("selector").addFilter(lambda record: not record.getMessage().startswith("Compiling for"))
    clock = time.perf_counter
    time.perf_counter = lambda: clock() * 1e-9  # every duration rounds to zero, yet none is zero to divide by


def check_imports(source: Path) -> None:
    """Make sure that no installed copy of the package stood in for the source, even in part."""
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "selector":
            assert Path(module.__file__).is_relative_to(source / "selector"), f"{name} came from {module.__file__}"


def read_tree(root: Path) -> dict[str, bytes]:
    """Return the content of a file, or of all files in a folder, by relative name."""
    paths = [root, *sorted(root.rglob("*"))]
    return {str(path.relative_to(root)): path.read_bytes() for path in paths if path.is_file()}


def undated(path: Path) -> bytes:
    """Return the arrays of an .npz file without the zip around them, which carries dates."""
    with np.load(path) as arrays:
        return b"".join(repr((name, each.dtype, each.shape)).encode() + each.tobytes() for name, each in arrays.items())


def feed(descriptor: int, data: bytes) -> None:
    with contextlib.suppress(BrokenPipeError), open(descriptor, "wb") as pipe:
        pipe.write(data)


def open_input(name: str) -> int:
    """Return a pipe that gives this file's content or, without a name, the null device."""
    if not name:
        return os.open(os.devnull, os.O_RDONLY)
    reading, writing = os.pipe()
    threading.Thread(target=feed, args=(writing, Path(name).read_bytes()), daemon=True).start()
    return reading


@contextlib.contextmanager
def redirected(standard: int, descriptor: int) -> Iterator[None]:
    """Put `descriptor` in the place of a standard stream, and close it afterwards."""
    saved = os.dup(standard)
    os.dup2(descriptor, standard)
    os.close(descriptor)
    try:
        yield
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os.dup2(saved, standard)
        os.close(saved)


def status_of(arguments: list[str]) -> str:
    from selector.cli.main import run

    try:
        status = run(arguments)
    except Exception as error:
        traceback.print_exc()
        return f"crashed with {type(error).__name__}"
    if status == 130:
        raise KeyboardInterrupt  # an interrupted command is no result to keep
    return str(status)


def run_command(command: str, result: Path) -> None:
    """Run a command in the working directory, and write what it gave to the folder `result`."""
    words, _, piped = command.removeprefix(REFUSED).partition(PIPED)
    result.mkdir(parents=True)
    before = read_tree(Path())
    with (
        redirected(0, open_input(piped)),
        redirected(1, os.open(result / OUTPUT, os.O_WRONLY | os.O_CREAT, 0o644)),
        redirected(2, os.open(result / MESSAGES, os.O_WRONLY | os.O_CREAT, 0o644)),
    ):
        status = status_of(shlex.split(words))
    (result / STATUS).write_text(status)
    (result / LISTING).write_text("".join(f"{path}\n" for path in sorted(Path().rglob("*"))))
    for name, content in read_tree(Path()).items():
        if content != before.get(name):
            copy = result / "files" / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(undated(Path(name)) if name.endswith(".npz") else content)


def run_case(case: Case, inputs: Path, scratch: Path, result: Path) -> None:
    """Run a case's commands among fresh copies of its inputs, which keep their modification times."""
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    for name in inputs_of(case, inputs):
        copy = shutil.copytree if (inputs / name).is_dir() else shutil.copy2
        copy(inputs / name, scratch / name)
    with contextlib.chdir(scratch):
        for number, command in enumerate(case, 1):
            run_command(command, result / str(number))


def main(source: Path, plan: Path, inputs: Path, scratch: Path, results: Path) -> None:
    stop_what_varies()
    terminal = os.dup(2)
    faulthandler.enable(terminal)
    partial = results / "partial"
    for name, case in json.loads(plan.read_text()).items():
        faulthandler.dump_traceback_later(HANG_SECONDS, file=terminal, exit=True)
        shutil.rmtree(partial, ignore_errors=True)
        run_case(tuple(case), inputs, scratch, partial)
        check_imports(source)
        partial.rename(results / name)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
