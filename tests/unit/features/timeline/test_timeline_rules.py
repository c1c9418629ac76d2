"""What `log` and `restore` make of their arguments, their SQL, and the rules that need no database."""

from datetime import UTC, datetime, timedelta

import pytest

from firestore_relay.changelog.erased_paths import ErasedPaths
from firestore_relay.core.errors import SettingsError
from firestore_relay.features.timeline.log import LogFilter, log_query
from firestore_relay.features.timeline.restore.options import RestoreOptions
from firestore_relay.features.timeline.restore.plan import histories_query
from firestore_relay.features.timeline.restore.rulings import (
    ChangelogGaps,
    History,
    Judge,
    Ruling,
    whole_since,
)
from firestore_relay.features.timeline.restore.writer import writes_per_second
from firestore_relay.features.timeline.selection import Selection
from firestore_relay.settings.times import parse_time
from firestore_relay.warehouse.layout import changelog_table
from tests.support import zetasql
from tests.support.changelogs import START, evaluate, export_with, row, tables

NINE = datetime(2026, 12, 28, 9, tzinfo=UTC)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        "2026-12-28T09:00Z",
        " 2026-12-28t09:00:00z\r\n",
        "2026-12-28 09:00:00.000000 UTC",
        "2026-12-28 10:00:00 +0100",
        "2026-12-28T04:00-05:00",
        "2h",
        "2 Hours ago",
        "120m",
    ],
)
def test_a_time_can_be_written_in_many_ways(text):
    assert parse_time("--to", text, NINE + timedelta(hours=2)) == NINE


@pytest.mark.parametrize("text", ["3M", " 3 M ago"])
def test_a_capital_m_could_be_minutes_or_months(text):
    with pytest.raises(SettingsError, match="Write 3m for minutes, or 90d"):
        parse_time("--to", text, NINE)


@pytest.mark.parametrize(
    "params", [{}, {"AUDIT_COLUMNS": "true", "COLLECTION_PATH": "**", "FORMER_SOURCES": "old/(default)"}]
)
def test_the_sql_is_valid_and_users_text_stays_text(params):
    export, odd = export_with(**params), "it's \\ {odd}\n"
    changelog, paths = changelog_table(export), [odd, f"posts/{odd}"]
    for recursive in (False, True):
        wanted, selections = LogFilter(START, NINE, odd, 5), [Selection(path, recursive) for path in paths]
        assert "previous_types" in zetasql.check(
            log_query(export, changelog, selections, wanted), tables(export)
        )
        query = histories_query(export, changelog, RestoreOptions(paths, START, NINE, recursive, odd))
        assert tuple(zetasql.check(query, tables(export))) == History._fields


def test_the_past_counts_as_known_only_where_the_rows_leave_no_doubt():
    one, two, old = {"n": 1}, {"n": 2}, '{"n":1}'
    known = {
        "imported_again": [("IMPORT", one, {"event_id": "import-1"})],
        "without_old_data": [("UPDATE", two, {})],
        "without_payload": [("IMPORT", two, {})],
        "deleted": [("DELETE", None, {"old_data": old})],
    }
    unknown = {
        "repaired": [("IMPORT", two, {"event_id": "repair-1"})],
        "found_gone": [("DELETE", None, {"event_id": "repair-2"})],
        "created_twice": [("CREATE", two, {})],
        "recreated_unseen": [("UPDATE", two, {"old_data": old, "create_time": START + timedelta(0, 0, 7)})],
        "damaged": [("UPDATE", two, {"old_data": "{"})],
    }
    rows = [row(name, one) for name in known | unknown]
    rows += [row(name, data, kind, 9, **more) for name, [(kind, data, more)] in (known | unknown).items()]
    rows += [row("extensions", one, "IMPORT", event_id="", timestamp=EPOCH)]
    export = export_with(AUDIT_COLUMNS="true")
    options = RestoreOptions(["posts"], START + timedelta(microseconds=5), NINE)

    def doubted(table_created):
        judge = Judge(
            export, options, ChangelogGaps(table_created, None, None, ErasedPaths({}), export.privacy, None)
        )
        return {
            each.path.removeprefix("posts/")
            for each in histories
            if judge.from_rows(each) == Ruling.UNKNOWN_PAST
        }

    histories = [
        History(**each)
        for each in evaluate(histories_query(export, changelog_table(export), options), export, rows)
    ]
    assert len(histories) == 10
    assert (doubted(START), doubted(NINE)) == (set(unknown), {*unknown, "extensions"})


def rulings(rows, options, table_created=None, expiry=None, **params):
    export = export_with(AUDIT_COLUMNS="true", **params)
    changelog = changelog_table(export)._replace(created=table_created, partition_expiry=expiry)
    since = whole_since(export, changelog, options.began)
    gaps = ChangelogGaps(table_created, None, None, ErasedPaths({}), export.privacy, since)
    histories = [
        History(**each) for each in evaluate(histories_query(export, changelog, options), export, rows)
    ]
    return {
        each.path.removeprefix("posts/"): Judge(export, options, gaps).from_rows(each) for each in histories
    }


@pytest.mark.parametrize(
    ("limit", "ruling"),
    [
        ({}, None),
        ({"RETENTION_DAYS": "30"}, Ruling.UNKNOWN_PAST),
        ({"RETENTION_DAYS": "50"}, None),
        ({"table_created": NINE - timedelta(30)}, Ruling.UNKNOWN_PAST),
        ({"expiry": timedelta(30)}, Ruling.UNKNOWN_PAST),
    ],
)
def test_a_first_create_says_nothing_of_a_time_whose_rows_may_be_gone(limit, ruling):
    rows = [row("new", {}, timestamp=NINE, create_time=NINE), row("old", {})]

    found = rulings(rows, RestoreOptions(["posts"], NINE - timedelta(40), NINE), **limit)

    assert found == {"new": ruling, "old": None}


@pytest.mark.parametrize(
    ("days", "others", "ruling"),
    [
        (40, [row("old", {})], Ruling.UNKNOWN_PAST),
        (40, [row("old", {}), row("old", {}, "IMPORT", timestamp=EPOCH)], Ruling.UNKNOWN_PAST),
        (40, [row("old", {}), row("old", {}, "UPDATE", 1)], None),
        (1, [row("old", {})], None),
    ],
)
def test_a_prune_that_left_no_record_may_have_taken_an_earlier_life(days, others, ruling):
    rows = [row("new", {}, timestamp=NINE), *others]

    assert rulings(rows, RestoreOptions(["posts"], NINE - timedelta(days), NINE))["new"] == ruling


def test_a_document_that_was_copied_from_a_former_source_is_not_new():
    former = row("copied", {}, document_name="projects/old/databases/(default)/documents/posts/copied")
    rows = [former, *(row(name, {}, micros=9, create_time=NINE) for name in ("copied", "new"))]

    found = rulings(rows, RestoreOptions(["posts"], START, NINE), FORMER_SOURCES="old/(default)")

    assert found == {"copied": Ruling.UNKNOWN_PAST, "new": None}


def test_an_actor_is_alone_only_if_no_write_since_is_anothers_or_missing():
    def update(document, micros, n, actor="script", operation="UPDATE"):
        old_data = f'{{"n":{n - 1}}}' if operation == "UPDATE" else None
        return row(document, {"n": n}, operation, micros, auth_id=actor, old_data=old_data)

    rows = [each for name in "abcd" for each in (row(name, {"n": 0}), update(name, 1, 1))]
    rows += [update("a", 2, 1, None, "IMPORT"), update("a", 3, 2), update("b", 2, 2, None, "IMPORT")]
    rows += [update("c", 2, 3), update("d", 2, 2, None)]
    export = export_with(AUDIT_COLUMNS="true")
    query = histories_query(
        export, changelog_table(export), RestoreOptions(["posts"], START, NINE, by="script")
    )

    shared = {each["document_name"][-1]: each["by_others"] for each in evaluate(query, export, rows)}

    assert shared == {"a": False, "b": True, "c": True, "d": True}


def test_the_pace_begins_at_500_and_grows_by_half_after_each_five_minutes():
    assert [writes_per_second(n) for n in (0, 149_999, 150_000, 374_999, 375_000)] == [
        500,
        500,
        750,
        750,
        1125,
    ]
