# Sourced by the other scripts, from the repository's root.
# `use_venv FOLDER PIP_ARGUMENTS...` makes and activates a virtual environment, and installs into it when needed.

use_venv() {
    local folder=$1 python
    shift
    if [ ! -x "$folder/bin/pip" ]; then
        for python in "${PYTHON:-python3}" python3.13 python3.12 python3.11 python ""; do
            "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
        done
        [ -n "$python" ] || { echo "selector needs Python 3.11 or newer; set PYTHON to one" >&2; exit 1; }
        "$python" -m venv "$folder"
    fi
    export PATH="$PWD/$folder/bin:$PATH"
    if ! cmp -s pyproject.toml "$folder/installed.toml"; then
        echo "Installing into $folder ..." >&2
        python -m pip install --quiet "$@" >&2
        cp pyproject.toml "$folder/installed.toml"
    fi
}
