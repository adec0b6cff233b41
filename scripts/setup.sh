# Sourced by the other scripts, with what else to install as its arguments.
# Builds the wheel, installs it in .venv, and leaves that environment active in the checkout's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
unset PYTHONPATH

"${PYTHON:-python3}" -c 'import sys; sys.version_info >= (3, 11) or sys.exit(
    "postclust needs Python 3.11 or later: name one with PYTHON=/path/to/python")'
cargo --version >/dev/null || {
    echo "postclust needs Rust to build: see https://rustup.rs" >&2
    exit 1
}

[ -x .venv/bin/pip ] || "${PYTHON:-python3}" -m venv .venv
. .venv/bin/activate
# Dependency groups need pip 25.1. Most modules are never imported, so none is compiled ahead.
python -m pip install --quiet --disable-pip-version-check "pip>=25.1"
python -m pip install --quiet --disable-pip-version-check --no-compile maturin numpy "$@"

echo "Building postclust; the first build takes a few minutes." >&2
rm -rf .venv/wheel
maturin build --quiet --release --locked --out .venv/wheel
python -m pip install --quiet --disable-pip-version-check --force-reinstall --no-deps .venv/wheel/*.whl
