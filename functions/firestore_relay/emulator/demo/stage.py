"""Gives the demo's steps their clients, and checks what they read back."""

import json
import os
import shlex
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, Protocol

import click
import firebase_admin
from click.testing import CliRunner
from firebase_admin import auth
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery, firestore

from firestore_relay.core.errors import RelayError
from firestore_relay.emulator.emulate import Emulation

_PATIENCE = 120


class Screen(Protocol):
    """Prints the demo's output."""

    def say(self, text: str = ...) -> None:
        """Prints a line."""

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Prints rows under their headings."""


class Stage:
    """Holds the demo's clients and its record of what it wrote. `command` is the root command."""

    def __init__(self, emulation: Emulation, command: click.Command, screen: Screen) -> None:
        os.environ.update(emulation.environment)  # Our commands and Google's clients read it.
        project, anyone = emulation.settings.project, AnonymousCredentials()
        self.emulation = emulation
        self.screen = screen
        self.db = firestore.Client(project, anyone)
        self.auth = auth.Client(firebase_admin.initialize_app(anyone, {"projectId": project}, "demo"))
        self._command = command
        self.before_suspension = datetime.now(UTC)  # The suspension sets this for the review.
        self.posts: dict[str, dict[str, Any]] = {}
        # This client bypasses the fault proxy, so that we can look at the table during an outage.
        options = {"api_endpoint": emulation.bigquery.upstream}
        self._bigquery = bigquery.Client(project, anyone, client_options=options)

    def write_post(self, post_id: str, fields: dict[str, Any] | None) -> None:
        """Sets a post, or deletes it, and remembers that."""
        if fields is None:
            self.db.document("posts", post_id).delete()
            del self.posts[post_id]
        else:
            self.db.document("posts", post_id).set(fields)
            self.posts[post_id] = fields

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        """Returns the rows of a query on local BigQuery."""
        return [tuple(row) for row in self._bigquery.query_and_wait(sql)]

    def latest(self) -> dict[str, Any]:
        """Returns the data of each post in the latest view."""
        rows = self.query("SELECT document_id, data FROM firestore_export.posts_raw_latest")
        return {post_id: json.loads(data) for post_id, data in rows}

    def backups(self) -> list[dict[str, Any]]:
        """Returns the documents of the backup collection."""
        collection = self.db.collection(str(self.emulation.settings.buffering.backup))
        return [snapshot.to_dict() or {} for snapshot in collection.stream()]

    def logged(self, message: str) -> int:
        """Counts how often the functions have logged that message."""
        return self.emulation.suite.output().count(f'"message":"{message}"')

    def expect(self, what: str, read: Callable[[], object], wanted: object) -> None:
        """Waits until `read` gives what is wanted, and fails the demo if it never does."""
        if not self.emulation.suite.comes_true(lambda: read() == wanted, _PATIENCE, pause=0.3):
            raise RelayError(f"The demo failed. {what} should be {wanted}, but is {read()}.")

    def run(self, *arguments: str) -> None:
        """Runs a command, and shows what it prints. A process of its own would load the clients again."""
        self.screen.say(f"$ firestore-relay {shlex.join(arguments)}")
        self.screen.say(self._output(arguments).rstrip())

    def report(self, *arguments: str) -> Any:
        """Runs a command out of sight, and returns its JSON report."""
        return json.loads(self._output([*arguments, "--json"]))

    def _output(self, arguments: Sequence[str]) -> str:
        result = CliRunner().invoke(self._command, arguments, catch_exceptions=False)
        if result.exit_code:
            raise RelayError(f"The demo failed. The exit status is {result.exit_code}: {result.output}")
        return result.stdout
