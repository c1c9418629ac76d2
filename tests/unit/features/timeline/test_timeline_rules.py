"""What `log` and `restore` make of their arguments, their SQL, and the rules that need no database."""

import base64
from datetime import UTC, datetime, timedelta

import pytest
from google.oauth2.credentials import Credentials

from firestore_relay.adapters.endpoints import Endpoint
from firestore_relay.adapters.firestore.caller import caller_name
from firestore_relay.adapters.firestore.ttl import TtlPolicy, ttl_policies
from firestore_relay.adapters.http import JsonHttp
from firestore_relay.core.errors import SettingsError
from firestore_relay.emulator.loopback import Response
from firestore_relay.features.timeline.log import LogFilter, log_query
from firestore_relay.features.timeline.restore import candidates
from firestore_relay.features.timeline.restore.candidates import SortKeyRange, candidates_query
from firestore_relay.features.timeline.restore.decisions import WriteToUndo
from firestore_relay.features.timeline.restore.hidden import LiveDocument
from firestore_relay.features.timeline.restore.options import RestoreOptions
from firestore_relay.features.timeline.restore.past import ChangelogGaps, History
from firestore_relay.features.timeline.restore.writer import writes_per_second
from firestore_relay.features.timeline.selection import Selection
from firestore_relay.settings.times import parse_time
from firestore_relay.warehouse.layout import changelog_table
from tests.support import zetasql
from tests.support.changelogs import START, evaluate, export_with, row, tables
from tests.support.stand_ins import StandIn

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
        for more, kind in (({"merge": recursive}, History), ({"undoes": "r-1"}, WriteToUndo)):
            options = RestoreOptions(paths, START, NINE, recursive, odd, **more)
            query = candidates_query(export, changelog, options, [])
            assert tuple(zetasql.check(query, tables(export))) == kind._fields


def test_the_past_counts_as_known_only_where_the_rows_leave_no_doubt():
    one, two, old = {"n": 1}, {"n": 2}, '{"n":1}'
    known = {
        "imported_again": [("IMPORT", one, {"event_id": "import-1"})],
        "deleted": [("DELETE", None, {"old_data": old})],
    }
    unknown = {
        "repaired": [("IMPORT", two, {"event_id": "repair-1"})],
        "found_gone": [("DELETE", None, {"event_id": "repair-2"})],
        "created_twice": [("CREATE", two, {})],
        "recreated_unseen": [("UPDATE", two, {"old_data": old, "create_time": START + timedelta(0, 0, 7)})],
    }
    unverified = {"without_old_data": [("UPDATE", two, {})], "without_payload": [("IMPORT", two, {})]}
    cases = known | unknown | unverified
    rows = [row(name, one) for name in cases]
    rows += [row(name, data, kind, 9, **more) for name, [(kind, data, more)] in cases.items()]
    rows += [row("extensions", one, "IMPORT", event_id="", timestamp=EPOCH)]
    options = RestoreOptions(["posts"], START + timedelta(microseconds=5), NINE)

    expected = dict.fromkeys(known, True) | dict.fromkeys(unknown, False) | dict.fromkeys(unverified)
    for table_created in (START, NINE):
        assert known_pasts(rows, options, table_created) == expected | {"extensions": table_created == START}


def histories(rows, options, export):
    found = evaluate(candidates_query(export, changelog_table(export), options, []), export, rows)
    return {each["document_name"].rpartition("/")[2]: History(**each) for each in found}


def known_pasts(rows, options, table_created=None, expiry=None, **params):
    export = export_with(AUDIT_COLUMNS="true", **params)
    changelog = changelog_table(export)._replace(created=table_created, partition_expiry=expiry)
    gaps, absent = ChangelogGaps.of(export, changelog, options.began), LiveDocument(export, "posts/a", None)
    found = histories(rows, options, export)
    return {name: gaps.knows_past(history, options.to, absent) for name, history in found.items()}


@pytest.mark.parametrize(
    ("limit", "is_known"),
    [
        ({}, True),
        ({"RETENTION_DAYS": "30"}, False),
        ({"RETENTION_DAYS": "50"}, True),
        ({"table_created": NINE - timedelta(30)}, False),
        ({"expiry": timedelta(30)}, False),
    ],
)
def test_a_first_create_says_nothing_of_a_time_whose_rows_may_be_gone(limit, is_known):
    rows = [row("new", {}, timestamp=NINE, create_time=NINE), row("old", {})]

    found = known_pasts(rows, RestoreOptions(["posts"], NINE - timedelta(40), NINE), **limit)

    assert found == {"new": is_known, "old": True}


@pytest.mark.parametrize(
    ("days", "others", "is_known"),
    [
        (40, [row("old", {})], False),
        (40, [row("old", {}), row("old", {}, "IMPORT", timestamp=EPOCH)], False),
        (40, [row("old", {}), row("old", {}, "UPDATE", 1)], True),
        (1, [row("old", {})], True),
    ],
)
def test_a_prune_that_left_no_record_may_have_taken_an_earlier_life(days, others, is_known):
    rows = [row("new", {}, timestamp=NINE), *others]

    assert known_pasts(rows, RestoreOptions(["posts"], NINE - timedelta(days), NINE))["new"] == is_known


def test_a_document_that_was_copied_from_a_former_source_is_not_new():
    former = row("copied", {}, document_name="projects/old/databases/(default)/documents/posts/copied")
    rows = [former, *(row(name, {}, micros=9, create_time=NINE) for name in ("copied", "new"))]

    found = known_pasts(rows, RestoreOptions(["posts"], START, NINE), FORMER_SOURCES="old/(default)")

    assert found == {"copied": False, "new": True}


def test_an_actor_is_alone_only_if_no_write_since_is_anothers_or_missing():
    def update(document, micros, n, actor="script", operation="UPDATE"):
        old_data = f'{{"n":{n - 1}}}' if operation == "UPDATE" else None
        return row(document, {"n": n}, operation, micros, auth_id=actor, old_data=old_data)

    rows = [each for name in "abcd" for each in (row(name, {"n": 0}), update(name, 1, 1))]
    rows += [update("a", 2, 1, None, "IMPORT"), update("a", 3, 2), update("b", 2, 2, None, "IMPORT")]
    rows += [update("c", 2, 3), update("d", 2, 2, None)]
    options, export = RestoreOptions(["posts"], START, NINE, by="script"), export_with(AUDIT_COLUMNS="true")

    shared = {name: history.by_others for name, history in histories(rows, options, export).items()}

    assert shared == {"a": False, "b": True, "c": True, "d": True}


def test_a_merge_gets_later_versions_only_up_to_its_limit(monkeypatch):
    monkeypatch.setattr(candidates, "MAX_MERGED_CHARACTERS", 20)
    texts = {"short": "x", "long": "x" * 20}
    rows = [row(name, {"t": text}, micros=1, auth_id="script") for name, text in texts.items()]
    options = RestoreOptions(["posts"], START, NINE, by="script", merge=True)

    found = histories(rows, options, export_with(AUDIT_COLUMNS="true"))

    assert {name: bool(each.later_versions) for name, each in found.items()} == {"short": True, "long": False}


@pytest.mark.parametrize("pieces", [1, 3, 1000])
def test_the_pieces_of_all_keys_leave_none_out(pieces):
    ranges = [SortKeyRange.piece(number, pieces) for number in range(pieces)]

    assert [each.after for each in ranges] + ["f" * 24] == ["0" * 24] + [each.through for each in ranges]
    assert ranges == sorted(set(ranges))


def test_ttl_policies_are_read_from_every_page(serve):
    class Admin(StandIn):
        def behave(self, request):
            assert "/databases/eu/collectionGroups/-/fields?filter=ttlConfig%3A%2A" in request.path
            name = "projects/p/databases/eu/collectionGroups/{}/fields/{}".format
            if "pageToken=2" in request.path:
                field = {"name": name("carts", "meta.`a.b`"), "ttlConfig": {"expirationOffset": "60s"}}
                return Response.of(200, {"fields": [field]})
            return Response.of(200, {"fields": [{"name": name("logins", "until")}], "nextPageToken": "2"})

    api = JsonHttp(Endpoint("Admin", serve(Admin()).url, google=False))

    assert ttl_policies(api, "p", "eu") == {
        "logins": TtlPolicy("until"),
        "carts": TtlPolicy("meta.`a.b`", 60),
    }


def test_a_login_is_named_by_its_email_address(serve, monkeypatch):
    class Tokens(StandIn):
        def behave(self, request):
            parts = (b"{}", b'{"email": "ada@example.com"}', b"signature")
            token = b".".join(map(base64.urlsafe_b64encode, parts)).decode()
            return Response.of(200, {"access_token": "a", "id_token": token})

    login = Credentials(None, "refresh", token_uri=serve(Tokens()).url, client_id="c", client_secret="s")
    monkeypatch.setattr(Endpoint, "credentials", lambda endpoint: login)

    assert caller_name(Endpoint("Firestore", "", google=True)) == "ada@example.com"


def test_the_pace_begins_at_500_and_grows_by_half_after_each_five_minutes():
    assert [writes_per_second(n) for n in (0, 149_999, 150_000, 374_999, 375_000)] == [
        500,
        500,
        750,
        750,
        1125,
    ]
