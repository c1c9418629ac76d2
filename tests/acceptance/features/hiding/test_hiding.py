"""A command may not show what the changelog's rows hide, or hash with another key."""

import json
import re
from unittest.mock import ANY

import pytest

from firestore_relay.features.hiding import sample, upkeep
from firestore_relay.upkeep.run import run_upkeep
from tests.support.documents import put_all, rows, rows_for, stream

ADA = {"email": "ada@example.com", "password": "secret", "plan": "pro"}
HIDDEN = {"HASH_FIELDS": "email", "HASH_KEY": "the key", "EXCLUDE_FIELDS": "password"}
CHANGELOG = "firestore_export.posts_raw_changelog"
REPAIR = ("verify", "--repair", "--settle", 0)


@pytest.fixture
def deployed(db, bq, configure):
    """Has the trigger make the table, and export one document."""
    services = configure(COLLECTION_PATH="posts", **HIDDEN)
    db.document("posts/ada").set(ADA)
    stream(services, rows_for(services, "posts/ada", None, ADA))


def latest(bq):
    (row,) = rows(bq, "posts_raw_latest")
    return json.loads(row["data"])


def test_other_settings_write_nothing_and_name_the_cause(deployed, configure, cli, bq):
    configure(HASH_KEY="teh key")
    assert "HASH_KEY is not the key" in cli(*REPAIR, status=2).stderr

    configure(**dict.fromkeys([*HIDDEN, "COLLECTION_PATH"], ""))
    assert "HASH_FIELDS is not set" in cli("backfill", "-s", "posts", "-t", "posts", status=2).stderr

    configure(COLLECTION_PATH="posts", **HIDDEN | {"EXCLUDE_FIELDS": ""})
    cli("provision")
    assert "EXCLUDE_FIELDS lacks a field" in cli("backfill", status=2).stderr

    assert len(rows(bq)) == 1
    assert not any(word in str(bq.get_table(CHANGELOG).labels) for word in ("email", "password", "the key"))


def test_hiding_more_needs_no_consent_and_going_back_does(deployed, configure, cli, bq):
    configure(EXCLUDE_FIELDS="password, plan")
    cli("backfill")
    assert list(latest(bq)) == ["email"]

    configure(EXCLUDE_FIELDS="password")
    cli("hiding", "--accept", "--dry-run", status=1)
    cli("backfill", "--restart", status=2)
    assert json.loads(cli("hiding", "--accept", "--json").stdout)["exports"]["default"]["accepted"]
    cli("backfill", "--restart")
    assert list(latest(bq)) == ["email", "plan"]


def test_upkeep_says_when_the_deploy_hides_less(deployed, configure, cli, queue):
    run_upkeep(configure(STATE_COLLECTION="state", UPKEEP_SCHEDULE="every 15 minutes", EXCLUDE_FIELDS=""))

    assert "firestore-relay hiding --export default" in cli("status", status=1).stdout


def test_an_entry_that_misses_its_field_is_a_problem_everywhere(
    whole_database, configure, cli, db, monkeypatch
):
    monkeypatch.setattr(sample, "_PER_COLLECTION", 8)
    put_all(db, {f"logs/{n}": {} for n in range(30)} | {f"users/a/events/{n}": {} for n in range(30)})
    put_all(db, {"users/b": ADA | {"home": {"street": "x"}}, "users/z/invoices/1": {"customer_email": "x"}})
    put_all(db, {"zones/1": {"owner": {"phone": 1}}})
    wrong = "users:home__street, users__invoices:customer_email, users:Email, phone"
    right = ["users:home.street", "users/*/invoices:customer_email", "users:email", "owner.phone or **.phone"]
    services = configure(EXCLUDE_FIELDS=f"{wrong}, absent")

    for command in ("status", "hiding", "redact --yes", "doctor"):
        output = " ".join(cli(*command.split(), status=1).output.split())
        assert set(re.findall(r"Did you mean (.*?)\?", output)) == set(right), command

    services = configure(EXCLUDE_FIELDS=f"{wrong}, **.phone")
    assert run_upkeep(services)["failed"] == {"hiding default": ANY}  # `absent` is on record.
    monkeypatch.setattr(upkeep, "find_misspellings", None)  # From here on, status has upkeep's record.
    assert cli("status", status=1).stdout.count("Did you mean") == 3

    configure(EXCLUDE_FIELDS=", ".join([*right[:3], "**.phone"]))
    cli("hiding", "--accept")
    cli("redact", "--yes")
