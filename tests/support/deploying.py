"""Runs the real `firebase deploy` against the stand-in, and then the functions that it uploaded."""

import io
import json
import os
import re
import subprocess
import tempfile
import zipfile
from pathlib import Path

import click
import platformdirs

from firestore_relay import __version__
from firestore_relay.emulator import servers, tools
from firestore_relay.emulator.ports import reserve_port
from firestore_relay.emulator.processes import OFFLINE

SUPPORT = Path(__file__).parent


def discover(main, **names):
    """Returns the endpoints that this text of main.py declares under the environment's params, by name."""
    exec(main, names)
    functions = [value for value in names.values() if hasattr(value, "__firebase_endpoint__")]
    return {f.__firebase_endpoint__.entryPoint: f.__firebase_endpoint__ for f in functions}


def firebase_for(cloud, folder):
    """Returns the command and the variables for a Firebase CLI that can reach only the stand-in."""
    cli, work = tools.firebase_tools(), Path(tempfile.mkdtemp(dir=folder))
    addresses = re.findall(
        r'envOverride\("(\w+_URL|ARTIFACT_REGISTRY_DOMAIN)"', (cli / "lib/api.js").read_text()
    )
    for installer in ("pip", "uv"):  # The CLI gets a config folder without a login, and the hook inherits it.
        (work / installer).symlink_to(platformdirs.user_config_path(installer))
    (work / "token").write_text("made-up")
    credentials = {
        "type": "external_account",
        "audience": "stand-in",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{cloud.url}/token",
        "credential_source": {"file": str(work / "token")},
    }
    (work / "credentials.json").write_text(json.dumps(credentials))
    env = {
        **servers.firebase_env(work),
        **dict.fromkeys(addresses, cloud.url),
        "GOOGLE_APPLICATION_CREDENTIALS": str(work / "credentials.json"),
        "FIREBASE_SKIP_INFORMATIONAL_IAM": "true",  # One of those checks goes to a fixed address.
        "DEPLOY_TEST_PORTS": f"{cloud.url.rpartition(':')[2]},{reserve_port()}",
    }
    node = [tools.node_bin() / "node", "--require", SUPPORT / "deploy_ports.cjs", cli / "lib/bin/firebase.js"]
    return node, env


def deploy(root, cloud, *flags, status=0):
    """Runs the deploy, and returns all that the CLI and its hook printed."""
    firebase, env = firebase_for(cloud, root.parent)
    result = subprocess.run(
        [*firebase, "deploy", "--non-interactive", *flags],
        cwd=root,
        env=os.environ | env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    said = click.unstyle(result.stdout)
    assert result.returncode == status, "\n".join([said, *cloud.calls[-10:]])
    return said


def uploaded(cloud, name, folder):
    """Unpacks a deployed function's source. Gives that, and the variables that the function gets."""
    function = cloud.functions[name]
    number = function["buildConfig"]["source"]["storageSource"]["object"]
    with zipfile.ZipFile(io.BytesIO(cloud.uploads[int(number)])) as archive:
        archive.extractall(source := folder / f"upload-{number}")
    return source, function["serviceConfig"]["environmentVariables"]


def assert_every_function_loads(cloud, folder):
    """Starts each function from the upload, with only its requirements installed, as an instance would."""
    source, env = uploaded(cloud, "relayJobs", folder)
    targets = [function["buildConfig"]["entryPoint"] for function in cloud.functions.values()]
    python = tools.functions_venv(source / "requirements.txt") / "bin/python"
    command = [python, "-P", SUPPORT / "deploy_targets.py", *targets]
    result = subprocess.run(command, cwd=source, env=env | OFFLINE, capture_output=True, text=True)
    lines = [
        json.loads(line) for line in (result.stdout + result.stderr).splitlines() if line.startswith("{")
    ]

    started = {line["function"]: line["version"] for line in lines if line["message"] == "Started"}
    loaded = [line["function"] for line in lines if line["message"] == "Loaded"]
    assert (started, loaded) == (dict.fromkeys(targets, __version__), targets), result.stdout + result.stderr
