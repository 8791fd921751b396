"""Use the selector that is installed beside this Python, as a new user would. The argument is the examples' folder."""

import hashlib
import platform
import subprocess
import sys
from pathlib import Path

import selector
from selector.encoders.static import DEFAULT_VECTORS, find_static_model

# The default method must not differ between installs.
VECTORS_DIGEST, TOKENISER_DIGEST = "64b47a2dc493cb8e", "bf467c9e0f536bda"
RECIPE_WORDS = ("bake", "butter", "cook", "flour", "garlic", "onion", "oven", "pan", "salt", "sauce", "stir")
EXAMPLES = Path(sys.argv[1])
PACKAGE = Path(selector.__file__).parent
SOURCE = Path(__file__).parent.parent / "selector"


def expect(condition: object, failure: str) -> None:
    if not condition:
        sys.exit(f"Python {platform.python_version()}: {failure}")


def run(program: str, *arguments: str | Path) -> list[str]:
    command = [Path(sys.executable).with_name(program), *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    expect(done.returncode == 0, done.stderr)
    return done.stdout.splitlines()


def files(folder: Path) -> set[str]:
    found = (path for path in folder.rglob("[!.]*") if path.is_file() and "__pycache__" not in path.parts)
    return {str(path.relative_to(folder)) for path in found}


expect(PACKAGE.is_relative_to(sys.prefix), f"selector came from {PACKAGE}")
missing = files(SOURCE) - files(PACKAGE)
expect(not missing, f"the wheel lacks {sorted(missing)}")

vectors, tokeniser = (path.read_bytes() for path in find_static_model(DEFAULT_VECTORS))
expect(hashlib.sha256(vectors).hexdigest().startswith(VECTORS_DIGEST), "the default word vectors have changed")
expect(hashlib.sha256(tokeniser.strip()).hexdigest().startswith(TOKENISER_DIGEST), "their tokeniser has changed")

run("selector", "fit", "--target", EXAMPLES / "target.txt", "--pool", EXAMPLES / "pool.txt", "-o", "model.zst")
best = run("select", "--model", "model.zst", "--pool", EXAMPLES / "pool.txt", "-k", "5")
dishes = sum(any(word in line.lower() for word in RECIPE_WORDS) for line in best)
expect(len(best) == 5 and dishes >= 4, f"these are not five recipes: {best}")
print(f"Python {platform.python_version()}: the wheel works.")
