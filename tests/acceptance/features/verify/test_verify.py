import json
from datetime import UTC, datetime, timedelta

import pytest

from firestore_relay.adapters.bigquery import BigQuery
from firestore_relay.features.verify import comparison
from tests.support.documents import put_all, rows, rows_for, stream
from tests.support.stand_ins import TransformFunction
from tests.support.unordered_rows import first_row_twice

LONG_AGO = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture
def start(db, bq, configure):
    return lambda **params: configure(**{"COLLECTION_PATH": "posts", **params})


@pytest.fixture
def verify(cli):
    def run(*flags, status=0, settle=0):
        return json.loads(cli("verify", "--json", "--settle", settle, *flags, status=status).stdout)

    return run


def counts(report):
    return report["missing"], report["stale"], report["orphaned"]


def old_row(services, path, fields, **columns):
    event_rows = rows_for(services, path, None, fields, time=LONG_AGO)
    event_rows.rows[0].update(columns)
    return event_rows


def latest(bq):
    return {row["document_id"]: json.loads(row["data"]) for row in rows(bq, "posts_raw_latest")}


def test_it_names_each_kind_of_difference_and_repairs_them_in_one_pass(start, verify, cli, db, bq):
    services = start()
    truth = {"right": {"n": 1}, "missing": {"n": 2}, "stale": {"n": 3}, "recreated": {"n": 4}}
    put_all(db, {f"posts/{name}": fields for name, fields in truth.items()})
    stream(
        services, *(old_row(services, f"posts/{name}", {"n": 1}) for name in ("right", "stale", "orphaned"))
    )
    stream(
        services,
        *(rows_for(services, f"posts/{name}", {}, None, time=LONG_AGO) for name in ("recreated", "gone")),
    )

    assert verify(status=1)["exports"]["default"]["documents"] == {
        "missing": ["posts/missing", "posts/recreated"],
        "stale": ["posts/stale"],
        "orphaned": ["posts/orphaned"],
    }
    assert "Would append 4 rows" in cli("verify", "--settle", 0, "--repair", "--dry-run", status=1).stdout
    assert len(rows(bq)) == 5

    assert counts(verify("--repair")) == (2, 1, 1)

    assert latest(bq) == truth
    assert [row["operation"] for row in rows(bq, order="timestamp, operation")][5:].count("IMPORT") == 3
    assert counts(verify()) == (0, 0, 0)


def test_the_extensions_key_order_and_number_spelling_raise_no_alarm(start, verify, db):
    services = start(EXCLUDE_FIELDS="secret")
    db.document("posts/a").set({"a": 1e21, "b": [1.0, 1e-7, "ü"], "c": 1.5e17, "secret": 1})
    stream(
        services,
        old_row(services, "posts/a", {}, data='{"c":150000000000000000, "b":[1,1e-7,"\\u00fc"],"a":1e+21}'),
    )

    assert counts(verify()) == (0, 0, 0)


def test_it_reads_the_changelog_and_not_the_latest_view(start, verify, db, bq):
    services = start()
    db.document("posts/a").set({})
    stream(services, old_row(services, "posts/a", {}))
    bq.delete_table("firestore_export.posts_raw_latest")

    assert counts(verify()) == (0, 0, 0)


def test_recent_writes_raise_no_alarm(start, verify, db):
    services = start()
    put_all(db, {"posts/changed": {"n": 2}, "posts/new": {}})
    stream(
        services, old_row(services, "posts/changed", {"n": 1}), rows_for(services, "posts/brief", None, {})
    )

    assert verify(settle=300)["exports"]["default"]["unsettled"] == 3
    assert counts(verify(status=1)) == (1, 1, 1)


def test_a_document_deleted_after_the_cutoff_is_no_orphan_yet(start, verify, db, bigquery_proxy):
    services = start()
    db.document("posts/a").set({})
    stream(services, old_row(services, "posts/a", {}))
    bigquery_proxy.rule = lambda request: db.document("posts/a").delete() and None

    assert verify()["exports"]["default"]["unsettled"] == 1
    assert counts(verify(status=1)) == (0, 0, 1)


def test_a_repair_does_not_undo_a_concurrent_write(start, verify, db, bq, bigquery_proxy):
    services = start()
    db.document("posts/stale").set({"n": 1})
    stream(
        services, *(old_row(services, f"posts/{name}", {"n": 0}) for name in ("stale", "orphaned", "back"))
    )

    def write(name):
        time = db.document("posts", name).set({"n": "newest"}).update_time
        return rows_for(services, f"posts/{name}", None, {"n": "newest"}, time=time)

    def interfere(request):
        if "/datasets/firestore_export?" in request.path:
            write("back")  # Between the comparison and the repair, and its event is lost too.
        elif b"MERGE" in request.body:
            stream(services, write("stale"), write("orphaned"))

    bigquery_proxy.rule = interfere
    assert counts(verify("--repair")) == (0, 1, 2)

    assert latest(bq) == {name: {"n": "newest"} for name in ("stale", "orphaned", "back")}


def test_rows_of_other_paths_and_databases_are_no_orphans(start, verify):
    services = start(COLLECTION_PATH="users/{uid}/posts")
    strangers = [
        old_row(services, path, {}) for path in ("posts/a", "users/u/likes/a", "users/u/posts/a/posts/b")
    ]
    stream(
        services,
        *strangers,
        rows_for(services, "users/u/posts/a", None, {}, database="other", time=LONG_AGO),
    )

    assert counts(verify(status=1)) == (0, 0, 0)


def test_names_that_the_extension_garbled_are_put_right(start, verify, db, bq):
    services = start()
    db.document("posts/Jürgen").set({})
    stream(
        services,
        *(
            old_row(services, f"posts/{name}".encode().decode("latin-1"), {})
            for name in ("Jürgen", "ü" * 700)
        ),
    )

    assert counts(verify("--repair")) == (1, 0, 2)
    assert latest(bq) == {"Jürgen": {}}


@pytest.mark.parametrize("provisioned", [False, True], ids=["missing", "empty"])
def test_it_works_on_a_table_without_rows(provisioned, start, verify, cli, db, bq):
    start()
    if provisioned:
        cli("provision")
    db.document("posts/a").set({"n": 1})

    assert counts(verify(status=1)) == (1, 0, 0)
    assert bool(list(bq.list_datasets())) == provisioned
    verify("--repair")
    assert latest(bq) == {"a": {"n": 1}}


def test_with_a_transform_it_checks_presence_only_and_says_so(start, cli, serve, db, bq):
    services = start(TRANSFORM_FUNCTION=serve(TransformFunction()).url)
    put_all(db, {"posts/there": {"card": 1}, "posts/missing": {"card": 2}})
    stream(services, old_row(services, "posts/there", {"card": 1}))

    text = cli("verify", "--settle", 0, "--repair").stdout

    assert "1 missing, 0 stale" in text
    assert "only presence is checked" in text
    assert latest(bq) == {"there": {"redacted": True}, "missing": {"redacted": True}}


def test_a_repair_of_over_100_orphans_needs_yes(start, verify, cli, bq):
    services = start()
    rows_by_event = [old_row(services, f"posts/{n}", {}) for n in range(101)]
    stream(
        services, rows_by_event[0]._replace(entries=[event_rows.entries[0] for event_rows in rows_by_event])
    )

    refusal = cli("verify", "--settle", 0, "--repair", status=1)
    assert "--yes" in refusal.stderr
    assert "1 more" in refusal.stdout
    assert len(latest(bq)) == 101

    verify("--repair", "--yes")
    assert latest(bq) == {}


def test_it_refuses_a_timestamp_that_a_field_fills(start, cli):
    start(
        TABLE_PARTITIONING="DAY", TIME_PARTITIONING_FIELD="timestamp", TIME_PARTITIONING_FIRESTORE_FIELD="at"
    )

    assert "no telling which row is the latest" in cli("verify", status=2).stderr


def test_a_numeric_id_is_a_document_like_any_other(start, verify, db, bq):
    services = start()
    put_all(db, {"posts/__id123__": {"n": 2}})
    stream(services, old_row(services, "posts/__id123__", {"n": 1}))

    assert counts(verify("--repair")) == (0, 1, 0)
    assert latest(bq) == {"__id123__": {"n": 2}}


def test_a_run_that_outlasts_firestores_memory_reports_no_false_orphan(
    start, verify, db, bigquery_proxy, monkeypatch
):
    """The document is deleted during the run, so its row is still on its way."""
    monkeypatch.setattr(comparison, "FURTHEST_BACK", timedelta(0))
    services = start()
    put_all(db, {"posts/a": {}})
    stream(services, old_row(services, "posts/a", {}))
    bigquery_proxy.rule = lambda request: db.document("posts/a").delete() and None

    report = verify(settle=300)["exports"]["default"]

    assert (report["orphaned"], report["unsettled"]) == (0, 1)


def test_suspects_that_the_slices_passed_over_are_judged_again(start, verify, cli, db, monkeypatch):
    start()
    cli("provision")
    put_all(db, {"posts/a": {}, "posts/b": {}})
    listed = BigQuery.rows

    monkeypatch.setattr(BigQuery, "rows", first_row_twice(listed, "_suspects"))
    assert verify(status=1)["exports"]["default"]["documents"]["missing"] == ["posts/a", "posts/b"]

    monkeypatch.setattr(BigQuery, "rows", first_row_twice(listed, "_suspects", times=100))
    assert "keep changing" in cli("verify", "--settle", 0, status=1).stderr
