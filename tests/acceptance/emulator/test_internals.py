import subprocess

from firestore_relay.emulator import tools


def test_firebase_tools_has_the_function_that_downloads_an_emulator(monkeypatch):
    """The script runs with that function replaced, so nothing is downloaded."""
    replace = """
        const emulators = require("./lib/emulator/downloadableEmulators");
        if (typeof emulators.downloadIfNecessary !== "function") throw new Error("It has moved");
        emulators.downloadIfNecessary = async (name) =>
            console.log(emulators.getDownloadDetails(name).opts.namePrefix);
    """
    printed, _ = [], tools.firebase_tools()

    def run(node, flag, script, name, cwd):
        printed.append(subprocess.check_output([node, flag, replace + script, name], cwd=cwd, text=True))

    monkeypatch.setattr(tools, "run_installer", run)
    tools.download_emulator("storage")

    assert "storage" in printed[0]
