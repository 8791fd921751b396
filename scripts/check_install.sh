#!/usr/bin/env bash
# Build the wheel, install it from wheels alone on the oldest and the newest Python, and run the default method.
# Also check that it could be installed so on Linux arm64.
# It needs uv. Arguments are Pythons to try instead, as versions or paths.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH NUMBA_CACHE_DIR

NEWEST_PROMISED=3.14

# Prints the path of conda-forge's Python that meets this specification.
conda_python() {
    micromamba create --quiet --yes --prefix "$work/$1" --override-channels -c conda-forge "$1" >&2
    echo "$work/$1/bin/python"
}

# The newest of all, once our dependencies have wheels for it. Without micromamba, uv finds or fetches one.
newest_python() {
    local python
    if ! command -v micromamba >/dev/null; then
        echo $NEWEST_PROMISED
        return
    fi
    python=$(conda_python python)
    if uv pip install --quiet --dry-run --python "$python" --only-binary :all: "$work"/dist/*.whl; then
        echo "$python"
    else
        conda_python "python=$NEWEST_PROMISED"
    fi
}

check() {
    local folder
    folder=$(mktemp -d "$work/check.XXXXXX")
    cd "$folder"
    uv venv --quiet --python "$1" venv
    uv pip install --quiet --python venv --only-binary :all: "$work"/dist/*.whl
    venv/bin/python "$root/scripts/try_install.py" "$root/examples"
}

# From a copy, since setuptools would pack what an earlier build left in build/.
mkdir "$work/source"
cp -r pyproject.toml README.md selector "$work/source"
uv build --quiet --wheel --out-dir "$work/dist" "$work/source"

for minor in $(seq 11 "${NEWEST_PROMISED#3.}"); do
    uv pip compile --quiet --only-binary :all: --python-platform aarch64-manylinux_2_28 --python-version "3.$minor" \
        pyproject.toml >/dev/null
done
echo "Linux arm64: every dependency has a wheel."

if [ $# -eq 0 ]; then
    newest=$(newest_python)
    set -- 3.11 "$newest"
fi
checks=()
for python in "$@"; do
    check "$python" &
    checks+=($!)
done
status=0
for each in "${checks[@]}"; do
    wait "$each" || status=1
done
exit $status
