"""Runs Google's import script, fs-bq-import-collection, on loopback."""

import json
import os
from pathlib import Path

from firestore_relay.emulator import loopback, tools
from firestore_relay.emulator.loopback import Response
from firestore_relay.emulator.proxy import FaultProxy
from tests.support.measuring import measure_program

_PINS = Path(__file__).with_name("importer")
_SCRIPT = "node_modules/@firebaseextensions/fs-bq-import-collection/lib/index.js"


class _Google:
    """Gives out tokens, counts the streamed rows, and leaves the rest to local BigQuery."""

    def __init__(self):
        self.rows = 0
        self._bigquery = FaultProxy(os.environ["BIGQUERY_EMULATOR_HOST"])

    def __call__(self, request):
        if request.path.startswith("/token"):
            return Response.of(200, {"access_token": "made-up", "token_type": "Bearer", "expires_in": 3600})
        if "/insertAll" in request.path:
            self.rows += len(request.json()["rows"])
            return Response.of(200, {})
        return self._bigquery(request)


def run(folder, table, documents):
    """Imports the collection orders, and returns what that cost."""
    google, subject, credentials = _Google(), Path(folder, "subject"), Path(folder, "credentials.json")
    project = os.environ["GCLOUD_PROJECT"]
    options = {"P": project, "B": project, "s": "orders", "d": "imported", "t": table, "l": "us"}
    options |= dict.fromkeys("qmu", "false")
    command = [tools.node_bin() / "node", tools.npm_install("importer", _PINS) / _SCRIPT, "--non-interactive"]
    command += [word for flag, value in options.items() for word in (f"-{flag}", value)]
    with loopback.serve(google) as url:
        subject.write_text("made-up")
        account = {"type": "external_account", "audience": "made-up", "subject_token_type": "made-up"}
        account |= {"token_url": f"{url}/token", "credential_source": {"file": str(subject)}}
        credentials.write_text(json.dumps(account))
        env = os.environ | {
            "GOOGLE_APPLICATION_CREDENTIALS": str(credentials),
            "BIGQUERY_EMULATOR_HOST": f"{url}/bigquery/v2",
            "HTTPS_PROXY": url,  # Nothing that it might ask of Google's own hosts leaves the machine.
            "NO_PROXY": "127.0.0.1,localhost",
        }
        measured = measure_program(folder, command, str, env)
    assert google.rows == documents, measured.report[-2000:]
    return measured
