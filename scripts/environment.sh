# Sourced by the other scripts: brings .venv up to date, activates it and enters the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Without these, Google's clients probe the metadata address for credentials.
export NO_GCE_CHECK=true METADATA_SERVER_DETECTION=none
# Many containers set this. Each of the tests' processes would then compile the package again.
unset PYTHONDONTWRITEBYTECODE

python="${PYTHON:-python3}"
if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
  echo "firestore-relay needs Python 3.11 or later. Put one on PATH as python3, or name it in PYTHON." >&2
  exit 2
fi

make_venv() {
  "$1" -m venv --clear .venv
  .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile -c requirements-dev.txt "${@:2}"
}

# A virtual environment cannot move, so one that was made elsewhere is made again.
made="$PWD with ${PYTHON:-the deployed Python}:"
installed="$(cat .venv/installed 2>/dev/null || true)"
if [[ "$installed" != "$made"* || ! -x .venv/bin/python ]]; then
  installed=""
  # emulator/tools.py imports these four, and can then install the deployed functions' Python.
  make_venv "$python" filelock platformdirs py-rattler uv
  if [ -z "${PYTHON:-}" ]; then
    # Most of the code runs on the deployed functions' Python, so the tests do too.
    deployed_python="$(PYTHONPATH=functions .venv/bin/python -c \
      'from firestore_relay.emulator import tools; print(tools.python313())')"
    make_venv "$deployed_python" uv
  fi
fi
wanted="$made $(cat pyproject.toml requirements-dev.txt | cksum)"
if [ "$installed" != "$wanted" ]; then
  echo "Installing Python packages into .venv" >&2
  .venv/bin/uv pip install --quiet --python .venv --exact --compile-bytecode -r requirements-dev.txt -e .
  echo "$wanted" > .venv/installed
fi
export PATH="$PWD/.venv/bin:$PATH"
