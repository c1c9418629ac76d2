"""The console examples of the pages on erasure, hiding and verify are what the commands print."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.bigquery_rules import load
from tests.support.documents import put_all, rows_for
from tests.support.hosting import ROOT


@pytest.fixture
def run_examples(db, bq, queue, configure, cli, project):
    """Stores events as (path, before, after), and then runs a page's examples with their params."""

    def run(page, events, params, *, each=()):
        services = configure(BACKUP_COLLECTION="firestoreRelayBackups", STATE_COLLECTION="state", **params)
        cli("provision")
        earlier = datetime.now(UTC) - timedelta(hours=3)
        stored = [
            rows_for(services, *event, time=earlier + timedelta(0, n)) for n, event in enumerate(events)
        ]
        load(bq, services.settings.exports["default"].changelog, [event.rows[0] for event in stored])
        text = (ROOT / "docs" / page).read_text("utf-8")
        examples = re.findall(r"```console\n\$ firestore-relay (.*?)\n(.*?)```", text, re.DOTALL)
        for (command, shown), (status, flags, changed) in zip(examples, each, strict=True):
            configure(**changed)
            printed = cli(*command.split(), *flags, status=status).output
            printed = re.sub(f"{project}|{bq.project}", "demo-shop", printed)
            assert re.fullmatch(".*".join(map(re.escape, words(shown).split("…"))), words(printed)), printed

    return run


def words(text):
    return " ".join(text.replace("─", "").split())


def test_erasure(run_examples, db, tmp_path):
    order = {"userId": "ada"}
    put_all(db, {"orders/2": order})
    (tmp_path / "requests.csv").write_text("path,asked\nusers/bob,2026-01-05\nusers/eve,2026-01-06\n")
    paths = ("users/ben", "users/ben/orders/1", "users/bob")
    events = [(path, *versions) for path in paths for versions in ((None, {}), ({}, None))]
    params = {"COLLECTION_PATH": "**", "TABLE_ID": "documents", "PERSON_DATA": "orders.userId"}

    each = [(0, [], {}), (1, [], {}), (1, [], {})]
    run_examples("erasure.md", [*events, ("orders/2", None, order)], params, each=each)


def test_hiding(run_examples, db):
    ada = {"home": {"street": "Main Street"}}
    put_all(db, {"users/ada": ada})

    each = [
        (1, [], {"EXCLUDE_FIELDS": "users:home__street"}),
        (0, [], {"EXCLUDE_FIELDS": "users:home.street"}),
    ]
    run_examples(
        "privacy.md",
        [("users/ada", None, ada)],
        {"COLLECTION_PATH": "**", "TABLE_ID": "documents"},
        each=each,
    )


def test_verify(run_examples, db):
    put_all(db, {"posts/new": {}, "posts/a": {"n": 2}, "posts/b": {}})
    events = [("posts/a", None, {"n": 1}), ("posts/b", None, {}), ("posts/gone", None, {})]

    run_examples("verify.md", events, {"COLLECTION_PATH": "posts"}, each=[(0, ["--settle", 0], {})])
