"""The codebases that `init` of earlier releases wrote, with a few modules standing for the package."""

from firestore_relay.project.scaffold import write_files
from tests.support.extension_project import contents
from tests.support.hosting import ROOT


def write_released(root, version):
    """Gives the codebase's folder. The files end in .txt, so that no tool takes them for today's."""
    files = contents(ROOT / f"tests/fixtures/codebase_{version}")
    write_files(root, {name.removesuffix(".txt"): content for name, content in files.items()})
    return root / "functions"
