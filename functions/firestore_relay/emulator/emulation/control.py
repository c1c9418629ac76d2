"""Adds what the Emulator Suite lacks: local BigQuery, a clock for upkeep, and endpoints for tests.

`emulate` and the plain emulators' companion both run this server. They differ only in how they watch the
suite: see `Suite` in settling.py.
"""

import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import msgspec
import urllib3

from firestore_relay.adapters.emulator_control import HUB_VARIABLE
from firestore_relay.core.errors import RelayError, SettingsError
from firestore_relay.emulator.emulation.settling import Settler, Suite
from firestore_relay.emulator.emulation.tables import LocalBigQuery
from firestore_relay.emulator.loopback import Request, Response, call
from firestore_relay.emulator.ports import HOST
from firestore_relay.emulator.processes import OFFLINE
from firestore_relay.emulator.proxy import CONTROL_PATH, FaultProxy
from firestore_relay.registry import FEATURES
from firestore_relay.settings.load import load_settings
from firestore_relay.settings.model import UPKEEP_FUNCTION
from firestore_relay.settings.privacy import HASH_KEY

VARIABLE = "FIRESTORE_RELAY_EMULATOR_HOST"
SETTLE_SECONDS = 120
_UPKEEP_SECONDS = 1800  # The longest that Cloud Scheduler waits for an answer.
_RESET_ROUNDS = 10


def control_variables(project: str, port: int) -> dict[str, str]:
    """Returns the variables that name the emulated project and point clients at a control server."""
    return {
        "GCLOUD_PROJECT": project,
        "GOOGLE_CLOUD_PROJECT": project,
        "BIGQUERY_EMULATOR_HOST": f"http://{HOST}:{port}",
        VARIABLE: f"{HOST}:{port}",
    }


class Control:
    """Answers the requests of `loopback.serve`. docs/testing.md describes its endpoints."""

    def __init__(
        self, hosts: Mapping[str, str], params: Mapping[str, str], suite: Suite, bigquery: LocalBigQuery
    ) -> None:
        """Takes the variables that point clients at the emulators, and the params with their secrets."""
        self.hosts = dict(hosts)
        self.proxy = FaultProxy(bigquery.url, keep_alive=True)
        self.log: Path | None = None  # The emulators print into this file.
        self._is_open = threading.Event()  # Tests wait for this, so that they do not meet the first upkeep.
        self._suite, self._bigquery = suite, bigquery
        self._one_test_request = threading.Lock()
        self.configure(params)

    def configure(self, params: Mapping[str, str]) -> None:
        """Takes the params with which the functions run from now on."""
        self.settings = load_settings({**params, **self.hosts}, FEATURES)
        self.params = dict(params)

    @property
    def environment(self) -> dict[str, str]:
        """Returns the variables that a command needs in order to see the same project as the functions."""
        return {**self.params, **self.hosts, **OFFLINE}

    @contextmanager
    def opened(self, *, clock: bool = True) -> Iterator[None]:
        """Lets tests in, once the functions have loaded. With `clock`, runs upkeep now and on schedule."""
        with self._ticking() if clock else nullcontext():
            self._is_open.set()
            yield

    def settle(self, timeout: float = SETTLE_SECONDS) -> None:
        """Returns when every pending event and task is done, and those that they caused."""
        self._settler.settle(timeout)

    def reset(self, timeout: float = SETTLE_SECONDS) -> None:
        """Removes all documents, users, rows, typed tables and injected faults."""
        self.proxy.inject(None)
        calls = self._settler.settle(timeout).calls
        with self._suite.muted():
            # Unless the suite is muted, the deletions fire functions, which may write documents again.
            for _ in range(_RESET_ROUNDS):
                self._delete_documents_and_users()
                before, calls = calls, self._settler.settle(timeout).calls
                if calls == before:
                    return self._bigquery.empty(self.settings)
        raise RelayError("The reset does not end: after each deletion, some function writes documents again.")

    def run_upkeep(self) -> None:
        """Runs the scheduled function once, and waits for its end. The jobs that it started may go on."""
        settings = self.settings
        if not settings.upkeep.schedule:
            raise SettingsError("There is no upkeep to run. Set UPKEEP_SCHEDULE and STATE_COLLECTION.")
        host = self.hosts["FUNCTIONS_EMULATOR_HOST"]
        triggers = f"http://{host}/functions/projects/{settings.project}/triggers"
        # Its key ends in a number that grows when a test turns triggers off and on. Only a 404 lists keys.
        keys = urllib3.request("POST", f"{triggers}/none", timeout=60, retries=False).data.decode()
        name = f"{settings.region}-{UPKEEP_FUNCTION}"
        number = max(map(int, re.findall(rf" {name}-(\d+)", keys)), default=0)
        call("POST", f"{triggers}/{name}-{number}", {}, _UPKEEP_SECONDS)

    def __call__(self, request: Request) -> Response | None:
        """Answers a request for one of the endpoints, and passes any other on to BigQuery."""
        try:
            if "Origin" in request.headers:
                return _error(403, "A web page may not call the emulators' test endpoints or local BigQuery.")
            if request.headers.get("X-Emulator-Hub") not in (None, self.hosts[HUB_VARIABLE]):
                return _error(409, "This server belongs to other emulators.")
            if request.path.startswith("/__") and request.path != CONTROL_PATH:
                body = msgspec.json.encode(self._endpoint(request))
                return Response(200, body, {"Content-Type": "application/json"})
            if request.path != CONTROL_PATH:
                self._bigquery.wait_until_ready()
            return self.proxy(request)
        except RelayError as error:
            return _error(400 if isinstance(error, SettingsError) else 500, error.in_full)

    def _endpoint(self, request: Request) -> object:
        url = urlsplit(request.path)
        if (request.method, url.path) == ("PUT", "/__params"):
            self.configure(self._secrets | request.json())
        elif (request.method, url.path) == ("GET", "/__description"):
            if self.settings.exports:
                self._bigquery.wait_until_ready()
        else:
            return self._for_tests(request, url.path, _timeout(url.query))
        return {"environment": self.environment, "log": self.log and str(self.log)}

    def _for_tests(self, request: Request, path: str, timeout: float) -> object:
        def upkeep() -> None:
            self.settle(timeout)
            self._make_refreshes_due()
            self.run_upkeep()
            self.settle(timeout)

        actions: dict[str, Callable[[], object]] = {
            "/__settle": lambda: self.settle(timeout),
            "/__reset": lambda: self.reset(timeout),
            "/__upkeep": upkeep,
            "/__query": lambda: self._bigquery.query(request.body.decode("utf-8-sig", "replace")),
        }
        if request.method != "POST" or path not in actions:
            raise SettingsError(f"Send a POST to one of {', '.join(actions)}.")
        if not self._is_open.wait(timeout):
            raise RelayError(f"The functions have not loaded after {timeout:g} s. See the emulators' output.")
        with self._one_test_request:
            self._bigquery.provision(self.settings)
            answer = actions[path]()
        return {} if answer is None else answer

    @contextmanager
    def _ticking(self) -> Iterator[None]:
        """Stands in for Cloud Scheduler, since the Emulator Suite never fires a scheduled function."""
        ended = threading.Event()

        def tick() -> None:
            with suppress(RelayError):  # A failed run shows in the function's log, and the next one comes.
                self.run_upkeep()

        def keep_ticking() -> None:
            since = datetime.now(UTC)
            while not ended.wait(1):
                now, schedule = datetime.now(UTC), self.settings.upkeep.schedule
                if schedule and schedule.next_after(since) <= now:
                    since = now
                    tick()

        tick()
        threading.Thread(target=keep_ticking, daemon=True).start()
        try:
            yield
        finally:
            ended.set()

    def _make_refreshes_due(self) -> None:
        """Deletes the status entries of the last refreshes, since a test cannot wait for REFRESH_EVERY."""
        settings = self.settings
        if settings.state and settings.exports:
            keys = [f"`{kind} {name}`" for name in settings.exports for kind in ("refresh", "tried refresh")]
            status = f"projects/{settings.project}/databases/{settings.database}/documents/{settings.state}"
            mask = urlencode({"updateMask.fieldPaths": keys}, doseq=True, quote_via=quote)
            host = self.hosts["FIRESTORE_EMULATOR_HOST"]
            call("PATCH", f"http://{host}/v1/{quote(status, '/()')}/status?{mask}", {})

    @property
    def _secrets(self) -> dict[str, str]:
        return {key: value for key, value in self.params.items() if key == HASH_KEY}

    @cached_property
    def _settler(self) -> Settler:
        return Settler(self._suite, self.hosts["FIRESTORE_EMULATOR_HOST"], self.settings.project)

    def _delete_documents_and_users(self) -> None:
        settings = self.settings
        project = f"emulator/v1/projects/{settings.project}"
        exported = (export.database for export in settings.exports.values())
        for database in {"(default)", settings.database, *exported}:
            host = self.hosts["FIRESTORE_EMULATOR_HOST"]
            call("DELETE", f"http://{host}/{project}/databases/{database}/documents")
        if auth := self.hosts.get("FIREBASE_AUTH_EMULATOR_HOST"):
            call("DELETE", f"http://{auth}/{project}/accounts")


def _timeout(query: str) -> float:
    given = dict(parse_qsl(query)).get("timeout", str(SETTLE_SECONDS))
    if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?", given):
        raise SettingsError("Give timeout as a number of seconds.")
    return float(given)


def _error(status: int, message: str) -> Response:
    return Response.of(status, {"error": {"code": status, "message": message}})
