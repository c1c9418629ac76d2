"""Rows that are named by their path alone, as extension 0.2.0 to 0.2.2 wrote them."""

import random

import pytest

from firestore_relay.warehouse.latest import latest_view
from firestore_relay.warehouse.names import full_name, full_name_sql
from tests.support.changelogs import any_history, by_name, evaluate, export_with, newest_rows, row

ROOT = "projects/demo-views/databases/(default)/documents"
PATHS = ["users/ada", "projects/p", "projects/p/databases/d", "a/b/c/d/e/f", "line\nbreak/é"]
NO_PATHS = [f"{ROOT}/users/ada", "projects/x/databases/y/documents/a/b/c", "5f4dcc3b", "a/b/c", "a//b/c", ""]


def without_root(stored):
    return stored | {"document_name": stored["document_name"].split("/", 5)[5]}


@pytest.mark.parametrize("shared", [False, True])
def test_python_and_sql_complete_a_path_unless_the_changelog_is_shared(shared):
    export = export_with(OTHER_SOURCES="demo-other/(default)" if shared else "")
    rows = [row("a", micros=n, document_name=name) for n, name in enumerate(PATHS + NO_PATHS)]
    query = f"SELECT {full_name_sql(export)} AS name FROM `{export.changelog}` ORDER BY `timestamp`"

    expected = [path if shared else f"{ROOT}/{path}" for path in PATHS] + NO_PATHS
    assert [found["name"] for found in evaluate(query, export, rows)] == expected
    assert [full_name(export, name) for name in PATHS + NO_PATHS] == expected


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"CLUSTERING": "document_name"},
        {"COLLECTION_PATH": "**"},
        {"TRANSFORM_FUNCTION": "https://example.com/transform"},
        {"VIEW_TYPE": "materialized_incremental"},
        {"VIEW_TYPE": "materialized_non_incremental", "MAX_STALENESS": "INTERVAL 4 HOUR"},
    ],
    ids=lambda params: next(iter(params.values()), "plain"),
)
def test_the_latest_view_has_each_document_once_however_its_rows_are_named(params):
    export, chance = export_with(**params), random.Random(2)
    history = any_history(chance, length=80)
    stored = [chance.choice([each, without_root(each)]) for each in history]

    found = evaluate(latest_view(export).query, export, stored)

    if export.transform_url:  # Such a view shows the names as they are stored.
        assert any(not each["document_name"].startswith(ROOT) for each in found)
        found = [each | {"document_name": full_name(export, each["document_name"])} for each in found]
    live = [
        [each for each in rows if each["operation"] != "DELETE"] for rows in (found, newest_rows(history))
    ]
    found, expected = ([(each["document_name"], each["event_id"]) for each in by_name(rows)] for rows in live)
    assert found == expected
