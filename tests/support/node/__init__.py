"""Runs the docs' JavaScript with the real Firebase SDKs, which are pinned beside this file."""

import re
import shutil
import subprocess
from pathlib import Path

from firestore_relay.emulator import tools
from tests.support.hosting import ROOT

_HERE = Path(__file__).parent


def snippet(page, section, language):
    """Returns the first block of that language under a heading of a page in docs/."""
    text = (ROOT / "docs" / page).read_text("utf-8").partition(f"# {section}\n")[2]
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


def start(script, folder, modules, *arguments):
    """Starts a script of this folder beside `modules`, which maps file names to their code."""
    (folder / "node_modules").symlink_to(tools.npm_install("snippets", _HERE) / "node_modules")
    for name, code in modules.items():
        (folder / name).write_text(code)
    command = [tools.node_bin() / "node", shutil.copy(_HERE / script, folder), *arguments]
    return subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
