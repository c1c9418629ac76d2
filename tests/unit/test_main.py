import subprocess
import sys

from firestore_relay.__main__ import main

LIST_MODULES = """
import sys
from firestore_relay.__main__ import main
main(["--help"], standalone_mode=False)
print(*sys.modules)
"""


def test_help_sums_up_each_command_as_its_own_help_does(cli):
    listed = " ".join(cli("--help").stdout.split())

    for name in main.list_commands(None):
        assert f"{name} {main.get_command(None, name).get_short_help_str(90)}" in listed


def test_help_imports_no_command_and_no_client():
    words = subprocess.check_output([sys.executable, "-c", LIST_MODULES], text=True).split()

    assert "firestore_relay.registry" in words
    assert not {"firestore_relay.cli.context", "google.api_core", "rich"} & set(words)


def test_a_command_runs_no_client_that_it_does_not_call():
    script = LIST_MODULES.replace('"--help"', '"backfill", "--help"')

    words = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())

    assert {"google.cloud.bigquery.client", "google.cloud.firestore_v1.types.firestore"} <= words
    unused = ("asyncio.tasks", "grpc.aio._call", "cryptography", "google.cloud.firestore_v1.client")
    assert not words.intersection(unused)


def test_the_commands_that_only_write_files_import_no_client():
    modules = ", ".join(f"firestore_relay.project.commands.{name}" for name in ("init", "migrate", "setup"))
    script = f"import sys, {modules}; print(*sys.modules)"

    words = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert not {"google.api_core", "firebase_admin"} & set(words)
