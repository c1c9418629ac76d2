"""The real claims code around an in-memory Firestore and Auth."""

import itertools
import json
from datetime import UTC, datetime, timedelta
from functools import cache
from types import SimpleNamespace
from unittest.mock import Mock

from google.cloud.firestore_v1.types import Document

from firestore_relay.adapters.auth import Account, UserNotFoundError, encode_claims
from firestore_relay.adapters.firestore.client import Snapshot
from firestore_relay.adapters.firestore.requests import (
    DELETE_FIELD,
    SERVER_TIME,
    ArrayRemove,
    ArrayUnion,
    encode,
    filters,
)
from firestore_relay.claims.directory import Directory
from firestore_relay.claims.fan_out import FanOut
from firestore_relay.claims.pacer import Pacer
from firestore_relay.claims.publisher import SignalPublisher
from firestore_relay.claims.retry import Retry
from firestore_relay.claims.signals import Signals
from firestore_relay.claims.sync import ClaimsSync
from firestore_relay.claims.triggers import ClaimsTriggers
from firestore_relay.core.budget import BUDGET
from firestore_relay.core.errors import ConflictError, RelayError
from firestore_relay.features.customers.trigger import customer_changed
from firestore_relay.settings.load import load_settings
from firestore_relay.settings.values import documents_root
from tests.support import events

START = datetime(2030, 1, 1, tzinfo=UTC)  # A World's time while its `now` is 0.
SHOP_AND_ERP = {"SHOP_USERS_COLLECTION": "customerUsers", "ERP_USERS_COLLECTION": "erpUsers"}
SIGNALS = {"CLAIMS_SIGNAL_COLLECTION": "claimsSignals", "REVOKE_TOKENS_ON_ACCESS_LOSS": "on"}


def layout(collection, user, customer, **more):
    ids = {
        "SHOP_USERS_COLLECTION": collection,
        "SHOP_USER_ID_FIELD": user,
        "SHOP_CUSTOMER_ID_FIELD": customer,
    }
    return ids | {"SHOP_APPROVED_IF": "true", "STATE_COLLECTION": "relayState"} | more


MEMBER_DOCUMENTS = layout("orgs/{orgId}/members/{uid}", "{uid}", "{orgId}")
MEMBERSHIPS = layout("users/{uid}/memberships/{orgId}", "{uid}", "{orgId}")
MEMBERS_ON_ORGS = layout("orgs/{orgId}", "members", "{orgId}")
ORGS_ON_USERS = layout("users/{uid}", "{uid}", "orgIds")
CUSTOMERS = {
    "SHOP_CUSTOMERS_COLLECTION": "orgs",
    "SHOP_APPROVED_IF": "customer.active",
    "STATE_COLLECTION": "relayState",
}


def permission(uid, customer, status="approved", role="buyer"):
    return {"userId": uid, "customerId": customer, "status": status, "role": role}


def shop_claims(*customers, admin=()):
    return {"appType": "shop", "customerIds": list(customers), "adminCustomerIds": list(admin)}


class Crash(BaseException):
    """The instance dies. No `except Exception` gets to clean up."""


class FakeFirestore:
    def __init__(self, step=lambda name: None, journal=None):
        self._step = step
        self._journal = [] if journal is None else journal
        self._versions = itertools.count(1)
        self._documents = {}
        self.data = {}

    def put(self, path, data):
        if data is None:
            self.data.pop(path, None)
            self._documents.pop(path, None)
            return
        self.data[path] = data
        self._documents[path] = Document.pb()(
            name=f"{documents_root(events.PROJECT, '(default)')}/{path}",
            fields=encode(data)["map_value"]["fields"],
            update_time={"seconds": next(self._versions)},
        )

    def get(self, path):
        return self.get_all([path])[0]

    def get_all(self, paths):
        self._step("get")
        return [Snapshot(path, self._documents.get(path), None) for path in paths]

    def scan(self, pattern, *, where=None, fields=None, limit=None, timeout=None):
        self._step("query")
        return [
            (self._documents[path], None)
            for path, data in self.data.items()
            if pattern.match(path) is not None and all(_holds(each, data) for each in filters(where))
        ]

    def commit(self, writes):
        self._step("commit")
        for write in writes:
            old = self._documents.get(write.path)
            version = None if old is None else old.update_time
            if (
                write.only_if_absent or write.only_if_version is not None
            ) and version != write.only_if_version:
                raise ConflictError("The document has changed")
        for write in writes:
            old = self.data.get(write.path, {}) if write.merge else {}
            new = {key: _written(value, old.get(key, [])) for key, value in (write.data or {}).items()}
            kept = {key: value for key, value in (old | new).items() if value is not DELETE_FIELD}
            self.put(write.path, write.data and kept)
            if "refreshTime" in new:
                self._journal.append(("signal", write.path.rpartition("/")[2], None))
        return writes[0].data and self._documents[writes[0].path].update_time


def _holds(condition, data):
    return data.get(condition.field[0]) in (
        condition.value if condition.operator == "in" else [condition.value]
    )


def _written(value, old):
    match value:
        case ArrayUnion(members):
            return [*old, *(each for each in members if each not in old)]
        case ArrayRemove(members):
            return [each for each in old if each not in members]
    return 0 if value is SERVER_TIME else value


class FakeAuth:
    def __init__(self, step, journal):
        self._step = step
        self._journal = journal
        self.users = {}
        self.disabled = set()

    def account(self, uid):
        self._step("lookup")
        if uid not in self.users:
            raise UserNotFoundError("Auth has no such user")
        return Account(dict(self.users[uid]), disabled=uid in self.disabled)

    def set_disabled(self, uid, disabled):
        self._step("disable")
        (self.disabled.add if disabled else self.disabled.discard)(uid)

    def set_claims(self, uid, claims):
        self._step("write")
        payload = encode_claims(claims)
        assert len(payload) <= 1000
        self.users[uid] = json.loads(payload)
        self._journal.append(("write", uid, claims))
        self._step("written")

    def revoke_tokens(self, uid):
        self._step("revoke")
        self._journal.append(("revoke", uid, None))


class FakeQueue:
    """The queue of relayClaims. While it `refuses`, an event fails instead of leaving a task."""

    def __init__(self):
        self.bodies = []
        self.refuses = False

    def enqueue(self, data):
        if self.refuses:
            raise RelayError("Cloud Tasks did not take the task")
        self.bodies.append(json.dumps({"data": data}).encode())


@cache
def _claims_settings(**params):
    return load_settings({"GCLOUD_PROJECT": events.PROJECT, **SHOP_AND_ERP, **params}).claims


class NeverPacing(Pacer):
    def refused(self, *, paced):
        """Ignores the refusal, since no time passes in a World."""


class World:
    """Every call to a fake first calls `on_step` with its name. `journal` lists what users could notice."""

    def __init__(self, sync_class=ClaimsSync, seconds_behind_removals=0, **params):
        settings = _claims_settings(**params)
        self.on_step = lambda name: None
        self.journal = []
        self.now = 0
        self.members_jobs = []  # The customers for which a task has started a job.
        self.firestore = FakeFirestore(self._step, self.journal)
        self.auth = FakeAuth(self._step, self.journal)
        self.directory = Directory(self.firestore, settings, now=lambda: START + timedelta(seconds=self.now))
        signals = Signals(self.firestore, settings.signals) if settings.signals else None
        retry = Retry(sleep=lambda seconds: None)
        self.sync = sync_class(
            settings,
            self.directory,
            self.auth,
            signals,
            retry,
            NeverPacing(),
            SimpleNamespace(schedule=lambda uid, access: None),
            clock=lambda: self.now,
        )
        publisher = SignalPublisher(self.directory, signals)
        self.queue = FakeQueue()
        fan_out = self.fan_out = FanOut(
            self.directory, publisher, self.sync, lambda: self.queue, seconds_behind_removals
        )
        self.request_audit = Mock()
        self.triggers = ClaimsTriggers(settings, self.directory, fan_out, self.request_audit)
        self._claims = settings
        self.services = SimpleNamespace(
            settings=SimpleNamespace(claims=settings),
            budget=BUDGET,
            auth=lambda: self.auth,
            auth_retry=lambda: retry,
            signals=lambda: signals,
            claims_sync=lambda: self.sync,
            directory=lambda: self.directory,
            signal_publisher=lambda: publisher,
            claims_fan_out=lambda: fan_out,
            jobs=self._jobs,
        )

    def change(self, path, data):
        """Writes or deletes a document, and gives a function that delivers the event."""
        event = events.write(path, self.firestore.data.get(path), data).event
        self.firestore.put(path, data)
        handlers = {"erpUsers": self.triggers.erp_user_changed, "profiles": self.triggers.profile_changed}
        if self._claims.customers and self._claims.customers.match(path) is not None:
            return lambda: customer_changed(self.services, event)
        handler = handlers.get(path.partition("/")[0], self.triggers.permission_changed)
        return lambda: handler(event)

    def apply(self, path, data):
        self.change(path, data)()

    def next_task(self, retry_count=0):
        """Takes a task out of the queue, and gives a function that delivers it."""
        body = self.queue.bodies.pop(0)
        return lambda: self.fan_out.handle_task(
            body, retry_count, lambda customer, _: self.members_jobs.append(customer)
        )

    def drain(self):
        while self.queue.bodies:
            assert self.next_task()()

    def before(self, step, action):
        """Runs `action` once, just before the next step of that name."""

        def on_step(name):
            if name == step:
                self.on_step = lambda name: None
                action()

        self.on_step = on_step

    def fail_at(self, step, error):
        def fail():
            raise error

        self.before(step, fail)

    def signalled(self, uid):
        """Returns what rules see of the user's access."""
        return self.firestore.data.get(f"claimsSignals/{uid}", {}).get("relayAccess", {})

    def effects(self):
        """Returns the kinds of the journal's entries since the last call."""
        kinds = [kind for kind, _, _ in self.journal]
        self.journal.clear()
        return kinds

    def _jobs(self):
        self._step("commit")
        raise AssertionError("A World runs no jobs")

    def _step(self, name):
        self.on_step(name)
