"""Show that a refactoring changed no result: run the same commands with an older commit and with this checkout.

Exit statuses, standard output and every file must agree byte for byte. Differences in standard error are shown, but do
not fail. The commands are in cases.py. The commit's results are kept in the temporary folder for next time.
"""

import argparse
import difflib
import fcntl
import hashlib
import importlib.metadata
import io
import itertools
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from cases import CASES, REFUSED, Case
from inputs import inputs_of, write_inputs
from recorder import MESSAGES, STATUS, read_tree

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
RECORDER = HERE / "recorder.py"
DIFF_LINES = 8
DIFF_WIDTH = 200
FILES_SHOWN = 5


@dataclass(frozen=True)
class Side:
    """A source tree, and the folder that holds what each case gave with it."""

    source: Path
    results: Path


def git(*arguments: str) -> bytes:
    done = subprocess.run(["git", "-C", CHECKOUT, *arguments], stdout=subprocess.PIPE)
    if done.returncode:
        sys.exit(f"git {' '.join(arguments)} failed")
    return done.stdout


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


def cache_of(commit: str) -> Path:
    """Return the commit's folder. Code is run from there, so nobody else may own it."""
    root = Path(tempfile.gettempdir(), f"selector-unchanged-{os.getuid()}")
    root.mkdir(mode=0o700, exist_ok=True)
    if root.lstat().st_uid != os.getuid():
        sys.exit(f"{root} belongs to another user; set TMPDIR to another folder")
    (root / commit).mkdir(exist_ok=True)
    return root / commit


def unpack(commit: str, folder: Path) -> None:
    if folder.exists():
        return
    partial = folder.with_suffix(".partial")
    with tarfile.open(fileobj=io.BytesIO(git("archive", commit))) as archive:
        archive.extractall(partial, filter="data")
    partial.rename(folder)


def result_names(cases: list[Case], inputs: Path) -> dict[Case, str]:
    """Name each case by all that its result depends on besides the source, so that none is reused when stale."""
    packages = sorted({f"{each.name} {each.version}" for each in importlib.metadata.distributions()})
    setting = digest(RECORDER.read_bytes(), sys.version.encode(), repr(packages).encode())
    contents = {entry.name: digest(*read_tree(entry).values()) for entry in inputs.iterdir()}
    names = {}
    for case in cases:
        used = [contents[name] for name in inputs_of(case, inputs)]
        names[case] = digest(repr([setting, case, used]).encode())
    return names


def environment(source: Path) -> dict[str, str]:
    return os.environ | {
        "PYTHONPATH": os.pathsep.join([str(source), *filter(None, [os.environ.get("PYTHONPATH")])]),
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }


def record(side: Side, names: dict[Case, str], cache: Path) -> None:
    """Run the cases that this side has no result for, all in one process."""
    missing = {name: case for case, name in names.items() if not (side.results / name).exists()}
    if not missing:
        return
    print(f"Running {len(missing)} cases with {side.source}", flush=True)
    started = time.perf_counter()
    plan = cache / "plan.json"
    plan.write_text(json.dumps(missing))
    command = [sys.executable, RECORDER, side.source, plan, cache / "inputs", cache / "scratch", side.results]
    done = subprocess.run(command, cwd=side.source, env=environment(side.source), stdin=subprocess.DEVNULL)
    if done.returncode:
        stopped_at = next((case for name, case in missing.items() if not (side.results / name).exists()), ())
        sys.exit(f"The run ended with status {done.returncode} at: {' ; '.join(stopped_at)}")
    print(f"That took {time.perf_counter() - started:.0f} s.", flush=True)


def short_diff(old: bytes | None, new: bytes | None) -> list[str]:
    if old is None:
        return ["only the checkout has it"]
    if new is None:
        return ["only the commit has it"]
    if b"\0" in old + new:
        return [f"binary, of {len(old):,} and {len(new):,} bytes"]
    old_lines = old.decode(errors="backslashreplace").split("\n")
    new_lines = new.decode(errors="backslashreplace").split("\n")
    # Comparing long files whole would take quadratic time, so start where they part.
    start = len(os.path.commonprefix([old_lines, new_lines]))
    window = slice(start, start + 10 * DIFF_LINES)
    diff = difflib.unified_diff(old_lines[window], new_lines[window], n=0, lineterm="")
    changed = (line for line in itertools.islice(diff, 2, None) if not line.startswith("@@"))
    return [line[:DIFF_WIDTH] for line in itertools.islice(changed, DIFF_LINES)]


@dataclass(frozen=True)
class Comparison:
    """What one case gave on both sides."""

    case: Case
    old: Path
    new: Path

    def differences(self, *, messages: bool) -> dict[str, list[str]]:
        """Return a short diff for each file that differs, among either the messages or the results."""
        old = read_tree(self.old)
        new = read_tree(self.new)
        names = [name for name in sorted(old | new) if (name.partition("/")[2] == MESSAGES) == messages]
        return {name: short_diff(old.get(name), new.get(name)) for name in names if old.get(name) != new.get(name)}

    def surprises(self) -> dict[str, list[str]]:
        """Return the commands that the commit did not end as the matrix says. Their agreement would prove little."""
        found = {}
        for number, command in enumerate(self.case, 1):
            step = self.old / str(number)
            status = (step / STATUS).read_text()
            expected = ("1", "2") if command.startswith(REFUSED) else ("0",)
            if status not in expected:
                found[f"{number}/{STATUS}"] = [status, *(step / MESSAGES).read_text().splitlines()[-1:]]
        return found

    def show(self, heading: str, findings: dict[str, list[str]]) -> None:
        if not findings:
            return
        print(f"\n{heading} ({self.old.name}):")
        for number, command in enumerate(self.case, 1):
            print(f"  {number}. {command}")
        for name, lines in itertools.islice(findings.items(), FILES_SHOWN):
            print(f"    {name}")
            for line in lines:
                print(f"      {line}")
        if len(findings) > FILES_SHOWN:
            print(f"    and {len(findings) - FILES_SHOWN} more")


def report(comparisons: list[Comparison]) -> bool:
    """Print what differs, the gravest last, and return whether all results agree."""
    sections = {
        "messages differ": [each.differences(messages=True) for each in comparisons],
        "unexpected status at the commit": [each.surprises() for each in comparisons],
        "results differ": [each.differences(messages=False) for each in comparisons],
    }
    for heading, findings in sections.items():
        for comparison, found in zip(comparisons, findings):
            comparison.show(heading, found)
    commands = sum(len(each.case) for each in comparisons)
    print(f"\n{len(comparisons)} cases of {commands} commands")
    for heading, findings in sections.items():
        print(f"  {heading}: {sum(map(bool, findings))}")
    return not any(sections["results differ"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", help="the commit to compare this checkout with")
    parser.add_argument("only", nargs="?", default="", help="run only the cases with this text, as in: -- --cover")
    options = parser.parse_args()
    cases = [case for case in CASES if any(options.only in command for command in case)]
    if not cases:
        parser.error(f"no case contains '{options.only}'")

    commit = git("rev-parse", "--verify", f"{options.commit}^{{commit}}").decode().strip()
    cache = cache_of(commit)
    old = Side(cache / "source", cache / "old")
    new = Side(CHECKOUT, cache / "new")
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # all runs share one scratch folder, since results may hold its name
        unpack(commit, old.source)
        write_inputs(CHECKOUT / "examples", cache / "inputs")
        names = result_names(cases, cache / "inputs")
        shutil.rmtree(new.results, ignore_errors=True)
        record(old, names, cache)
        record(new, names, cache)
        agree = report([Comparison(case, old.results / name, new.results / name) for case, name in names.items()])
    print(f"The results are in {old.results} and {new.results}.")
    sys.exit(0 if agree else 1)


if __name__ == "__main__":
    main()
