"""Our own workflow, and the one that the docs give for deploying."""

import subprocess

from firestore_relay.emulator import tools
from tests.support.hosting import ROOT


def test_the_workflows_pass_actionlint():
    actionlint = tools._program("actionlint", "--version", r"\Av?1\.7\.(9|\d\d)", "actionlint=1.7")
    files = [ROOT / "docs/deploy-workflow.yml", *ROOT.glob(".github/workflows/*.yml")]

    result = subprocess.run([actionlint, *files], capture_output=True, text=True)

    assert result.returncode == 0, result.stdout + result.stderr
