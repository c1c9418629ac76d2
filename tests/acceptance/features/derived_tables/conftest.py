"""Fixtures for the tests of typed tables."""

from pathlib import Path

import pytest

from firestore_relay.features.derived_tables.check import check_derived_tables
from tests.support.bigquery_rules import load
from tests.support.changelogs import select
from tests.support.events import PROJECT


@pytest.fixture
def services(provisioned):
    return provisioned(COLLECTION_PATH="**", TYPED_DATASET="app")


@pytest.fixture
def add(bq, export):
    """Appends rows to the changelog."""
    return lambda *rows: load(bq, export.changelog, rows)


@pytest.fixture
def table(bq):
    """Gives a typed table's rows by path, with only those columns."""
    return lambda name, *columns: {
        row["_path"]: tuple(row[column] for column in columns) for row in select(bq, f"{PROJECT}.app.{name}")
    }


@pytest.fixture
def columns(bq):
    """Gives the types of a table's or view's columns, without the fixed ones."""
    fixed = ("_id", "_path", "_parent_id", "_parent_path", "_updated_at", "_synced_at")
    return lambda name: {
        each.name: each.field_type + "[]" * (each.mode == "REPEATED")
        for each in bq.get_table(f"app.{name}").schema
        if each.name not in fixed
    }


@pytest.fixture
def rules(cli):
    """Writes tables.yml into the folder in which commands run."""
    return lambda text: Path("tables.yml").write_text(text, "utf-8")


@pytest.fixture
def differences(services, export):
    """Gives what `verify` finds wrong, by table."""

    def count(repair=False):
        checks = check_derived_tables(services, export, repair=repair)
        return {check.table.split(".")[-1]: check.differences for check in checks if check.differences}

    return count


@pytest.fixture
def written(bigquery_proxy):
    """Gives the tables whose rows were changed since it was last called."""

    def since_last():
        changes = [sql for sql in bigquery_proxy.statements if sql.startswith(("MERGE", "INSERT"))]
        bigquery_proxy.jobs.clear()
        return sorted(sql.split("`")[1].split(".")[-1] for sql in changes)

    return since_last
