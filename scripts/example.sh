#!/usr/bin/env bash
# Install selector in .venv, and find the pages about astronomy in a small mixed pool.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/venv.sh
use_venv .venv python -m pip install --quiet -e .
set -x
selector select --target examples/astronomy.jsonl --pool examples/pages.jsonl | grep -o 'https://[^"]*'
