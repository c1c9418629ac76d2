"""The console examples of the pages on erasure, hiding and verify are what the commands print."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.bigquery_rules import load
from tests.support.doc_examples import assert_shown
from tests.support.documents import put_all, rows_for

EVERYTHING = {"COLLECTION_PATH": "**", "TABLE_ID": "documents"}


@pytest.fixture
def changelog_of(provisioned, queue, bq):
    """Provisions with some params, and stores events that are given as (path, before, after)."""

    def store(events, **params):
        services = provisioned(BACKUP_COLLECTION="firestoreRelayBackups", STATE_COLLECTION="state", **params)
        earlier = datetime.now(UTC) - timedelta(hours=3)
        stored = [rows_for(services, *each, time=earlier + timedelta(0, n)) for n, each in enumerate(events)]
        load(bq, services.settings.exports["default"].changelog, [each.rows[0] for each in stored])

    return store


def test_erasure(changelog_of, cli, db):
    order = {"userId": "ada"}
    put_all(db, {"orders/2": order})
    paths = ("users/ben", "users/ben/orders/1")
    events = [(path, *versions) for path in paths for versions in ((None, {}), ({}, None))]
    changelog_of([*events, ("orders/2", None, order)], **EVERYTHING, PERSON_DATA="orders.userId")

    output = cli("erase", "users/ben", "--recursive", "--yes").output
    assert_shown("erasure.md", "firestore-relay erase users/ben", output)
    output = cli("erase", "--person", "ada", "--yes", status=1).output
    assert_shown("erasure.md", "firestore-relay erase --person", output)


def test_redaction(changelog_of, configure, cli, db):
    ada = {"home": {"street": "Main Street"}}
    put_all(db, {"users/ada": ada})
    changelog_of([("users/ada", None, ada)], **EVERYTHING)

    configure(EXCLUDE_FIELDS="users:home.street")
    assert_shown("privacy.md", "firestore-relay redact", cli("redact", "--yes").output)


def test_verify(changelog_of, cli, db):
    put_all(db, {"posts/new": {}, "posts/a": {"n": 2}, "posts/b": {}})
    events = [("posts/a", None, {"n": 1}), ("posts/b", None, {}), ("posts/gone", None, {})]
    changelog_of(events, COLLECTION_PATH="posts")

    assert_shown("verify.md", "firestore-relay verify", cli("verify", "--repair", "--settle", 0).output)
