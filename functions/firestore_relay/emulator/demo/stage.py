"""Gives the story's steps their clients, and checks what they read back."""

import json
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, Protocol

import click
import firebase_admin
from click.testing import CliRunner
from firebase_admin import auth
from google.cloud import bigquery, firestore

from firestore_relay.adapters.endpoints import Endpoint
from firestore_relay.core.errors import RelayError
from firestore_relay.settings.model import Settings

# BigQuery refuses each row, or says yes and keeps nothing.
Trouble = Literal["refuse", "swallow"]


class Screen(Protocol):
    """Prints the story's output."""

    def say(self, text: str = ...) -> None:
        """Prints a line."""

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Prints rows under their headings."""


class Stage(ABC):
    """Holds the story's clients and its record of what it wrote. A subclass steers the running functions."""

    def __init__(
        self, settings: Settings, warehouse: Endpoint, command: click.Command, screen: Screen
    ) -> None:
        """Takes BigQuery's endpoint, whose credentials serve every client, and the root command."""
        project, credentials = settings.project, warehouse.credentials()
        app = firebase_admin.initialize_app(credentials, {"projectId": project}, settings.database)
        self.settings = settings
        self.screen = screen
        self.db = firestore.Client(project, credentials, settings.database)
        self.auth = auth.Client(app)
        self.bigquery = bigquery.Client(project, credentials, client_options={"api_endpoint": warehouse.url})
        self.dataset = settings.exports["default"].table.dataset
        self.before_suspension = datetime.now(UTC)  # The suspension sets this for the review.
        self.posts: dict[str, dict[str, Any]] = {}
        self._command = command

    @abstractmethod
    def cause(self, trouble: Trouble | None) -> None:
        """Makes every insert of a post meet that trouble from now on. None ends it."""

    @abstractmethod
    def swallowed(self) -> int:
        """Counts the inserts that were swallowed."""

    @abstractmethod
    def logged(self, message: str) -> int:
        """Counts how often the functions have logged that message."""

    @abstractmethod
    def settle(self) -> None:
        """Returns when no event or task is pending."""

    @abstractmethod
    def exhaust_retries(self) -> None:
        """Returns when the queue has made its last attempt at each row."""

    @abstractmethod
    def run_upkeep(self) -> None:
        """Runs the scheduled function once, and waits for its end."""

    @abstractmethod
    def comes_true(self, condition: Callable[[], object]) -> bool:
        """Says whether the condition holds before the patience of this stage runs out."""

    def now(self) -> datetime:
        """Returns the time by Firestore's clock, which dates the rows and may differ from this machine's."""
        time: datetime = self.db.document("clocks/absent").get().read_time
        return time

    def add_user(self, uid: str) -> None:
        """Creates an account in Auth."""
        self.auth.create_user(uid=uid)

    def write_post(self, post_id: str, fields: dict[str, Any] | None) -> None:
        """Sets a post, or deletes it, and remembers that."""
        if fields is None:
            self.db.document("posts", post_id).delete()
            del self.posts[post_id]
        else:
            self.db.document("posts", post_id).set(fields)
            self.posts[post_id] = fields

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        """Returns the rows of a query."""
        return [tuple(row) for row in self.bigquery.query_and_wait(sql)]

    def latest(self) -> dict[str, Any]:
        """Returns the data of each post in the latest view."""
        rows = self.query(f"SELECT document_id, data FROM {self.dataset}.posts_raw_latest")
        return {post_id: json.loads(data) for post_id, data in rows}

    def backups(self) -> list[dict[str, Any]]:
        """Returns the documents of the backup collection."""
        collection = self.db.collection(str(self.settings.buffering.backup))
        return [snapshot.to_dict() or {} for snapshot in collection.stream()]

    def expect(self, what: str, read: Callable[[], object], wanted: object) -> None:
        """Waits until `read` gives what is wanted, and raises if it never does."""
        if not self.comes_true(lambda: read() == wanted):
            raise RelayError(f"{what} should be {wanted}, but is {read()}.")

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
            raise RelayError(f"`{shlex.join(arguments)}` exited with {result.exit_code}: {result.output}")
        return result.stdout
