#!/usr/bin/env bash
# Install selector with its test tools in .venv-test, and run the quick tests. Arguments go to pytest: -m slow runs the others.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/venv.sh
use_venv .venv-test install_test_tools
# KenLM builds from source. Without a compiler its tests are skipped, except in CI.
python -c 'import kenlm' 2>/dev/null || python -m pip install --quiet kenlm || [ -z "${CI:-}" ]
unset PYTHONDONTWRITEBYTECODE # uv compiles nothing, and each test's process would compile PyTorch's sources anew
python -m pytest -n 2 --dist loadgroup -m "not slow" "$@"
