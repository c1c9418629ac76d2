"""Tries what only BigQuery can show. These checks need no deploy: they run the commands as the owner.

They play the trigger by loading its rows, which keeps those out of the streaming buffer.
"""

import json
import shlex
from datetime import UTC, datetime, timedelta

from google.cloud import firestore

from firestore_relay.adapters import endpoints
from firestore_relay.adapters.bigquery import failures
from firestore_relay.adapters.insert_all import Encoded, InsertAll
from firestore_relay.core import errors
from firestore_relay.core.errors import RelayError
from firestore_relay.settings.model import TableName
from tests.support import recorded
from tests.support.bigquery_rules import load
from tests.support.documents import back_up, rows_for

PARAMS = """\
COLLECTION_PATH=**
DATASET_ID={dataset}
TYPED_DATASET={dataset}_app
CURRENT_TABLE=true
HISTORY_VIEW=true
RETENTION_DAYS=1
PERSON_DATA=users/{{uid}}, orders.userId
"""
# The job history must hold a statement with each of these texts, so that no kind is left out unnoticed.
_KINDS = (
    *("CREATE VIEW", "FULL JOIN", "MD5", "valid_to", "APPENDS", "DENSE_RANK", "lost_0", "JSON_REMOVE"),
    *("SET DATA TYPE", "RENAME TO", "DROP COLUMN", "item_index", "_valid_to", "@cutoffs", "@digests"),
    *("is_undo", "CLUSTER BY `sort_key`", "DELETE FROM", "UPDATE "),
)
_ODD_KEYS = {'say "hi"': "a", "a.b": "b", "back\\slash": "c", "new\nline": "d", "$": "e", "7": "f", "🙂": "g"}
_PLACED = datetime(2026, 1, 5, 9, 30, 0, 123456, tzinfo=UTC)
_ORDER = {
    "userId": "ada",
    "total": 10,
    "big": 2**63 - 1,
    "ratio": 1687473876.057356,
    "placed": _PLACED,
    "place": firestore.GeoPoint(51.5, -0.125),
    "tags": ["a", "b"],
    "items": [{"sku": "x", "count": 2}],
    "card": "4242",
    "gift": {"note": "Enjoy", "code": "1234"},
    "price": "12.50",
    **_ODD_KEYS,
}
_TABLES_FILE = """\
orders:
  table: sales
  keep_deleted: true
  history: true
  fields:
    price: float
    card: drop
    gift: json
    gift.code: drop
"""
_SCHEMA_FILE = {
    "fields": [
        {"name": "price", "type": "number"},
        {"name": "card", "type": "boolean"},
        {"name": "placed", "type": "timestamp"},
        {"name": "place", "type": "geopoint"},
        {"name": "tags", "type": "array"},
        {"name": "items", "type": "stringified_map"},
    ]
}
_INVALID = {"insertId": "bad", "json": {"timestamp": "never"}}


def statements(stage):
    """Runs each command that sends SQL, on awkward documents, and reads values and the job history back."""
    stage.create_database()
    first = {"orders/1": _ORDER, "users/ada": {"name": "Ada"}, "users/ben": {"name": "Ben"}}
    for path, fields in first.items():
        stage.db.document(path).set(fields)
    _run(stage, "provision", "backfill", "refresh")
    _read_typed_values(stage)
    _read_views(stage)
    _change_the_schema(stage)
    _go_back_in_time(stage)
    _remove_rows(stage)

    jobs = [job for job in stage.project.jobs(stage.record.began) if "query" in job["configuration"]]
    texts = {job["configuration"]["query"]["query"]: job["status"].get("errorResult") for job in jobs}
    stage.record.output("statements.json").write_text(json.dumps(texts, indent=2))
    # A command can pass although a statement failed: a refresh then reads the whole changelog.
    if failed := [error["message"] for error in texts.values() if error]:
        raise RelayError(f"{len(failed)} statements failed, as statements.json shows: {failed[0]}")
    if unsent := [kind for kind in _KINDS if not any(kind in sql for sql in texts)]:
        raise RelayError(f"No statement had {', '.join(unsent)}.")
    return f"{len(texts)} statements ran"


def _read_typed_values(stage):
    typed = f"{stage.dataset}_app"
    sql = f"SELECT big, ratio, placed, ST_Y(place), tags FROM {typed}.orders"
    _expect_rows(stage, sql, [(_ORDER["big"], _ORDER["ratio"], _PLACED, 51.5, ["a", "b"])])
    _expect_rows(stage, f"SELECT sku, count FROM {typed}.orders__items_array", [("x", 2)])
    (row,) = stage.query(f"SELECT * FROM {typed}.orders")
    if lost := [
        key
        for key, value in _ODD_KEYS.items()
        if value not in row and f'"{value}"' not in json.dumps(row, default=str)
    ]:
        raise RelayError(f"The typed table lacks the values of the keys {lost}.")


def _read_views(stage):
    (stage.codebase.root / "orders.json").write_text(json.dumps(_SCHEMA_FILE))
    view = f"{stage.dataset}.documents_schema_orders_latest"
    for mode, price in (("--strict", None), ("--convert", 12.5)):
        _run(stage, f"views create orders.json {mode} --extra-columns")
        rows = [(price, None, _PLACED, tag) for tag in _ORDER["tags"]]
        _expect_rows(stage, f"SELECT price, card, placed, tags_member FROM {view} ORDER BY tags_index", rows)
    _run(stage, "views infer users.json --force", "views create users.json", "views check users.json")


def _change_the_schema(stage):
    _write(stage, "orders/2", {"userId": "ben", "total": 0.5, "card": "1", "note": 7})
    _write(stage, "orders/3", {"userId": "cem", "total": 2, "note": "text"})
    _run(stage, "refresh")
    (stage.codebase.source / "tables.yml").write_text(_TABLES_FILE)
    _run(stage, "refresh", "refresh --reset sales", "tables")
    _expect_rows(stage, f"SELECT SUM(total), SUM(price) FROM {stage.dataset}_app.sales", [(12.5, 12.5)])
    _expect_rows(stage, f"SELECT COUNT(*) FROM {stage.dataset}_app.sales__history", [(3,)])


def _go_back_in_time(stage):
    permission = {"userId": "ada", "customerId": "acme", "status": "approved"}
    before = _write(stage, "customerUsers/1", permission).isoformat()
    _write(stage, "orders/3", {"userId": "cem", "total": 0, "note": "text"})
    _run(stage, "log orders/3", "log orders/3 --field total", f"claims who acme --at {before}")
    for flags in ("--by script --merge", "--field total"):
        _run(stage, f"restore orders --to {before} {flags} --dry-run")
    spoilt = stage.db.document("orders/3").get().to_dict()
    restore = stage.report("restore", "orders", "--to", before, "--yes")
    _load_row(stage, "orders/3", spoilt)
    _run(stage, f"restore --undo {restore['id']} --yes", "verify --settle 0 --repair", "verify --settle 0")


def _remove_rows(stage):
    services, long_ago = stage.services(), datetime.now(UTC) - timedelta(9)
    for days, sides in enumerate(((None, {"n": 1}), ({"n": 1}, None))):
        time = long_ago + timedelta(days)
        back_up(
            services, rows_for(services, "users/old", *sides, database=stage.settings.database, time=time)
        )
    _run(stage, "recover", "prune")
    for path in ("users/ben", "orders/2", "orders/3"):
        _write(stage, path, None)
    _run(stage, "refresh", "erase --person ben --yes", "erase orders/3 --recursive --yes")
    with stage.using(EXCLUDE_FIELDS="card"):
        _run(stage, "redact --yes", "refresh", "verify --settle 0")
    changelog = f"{stage.dataset}.documents_raw_changelog"
    traces = "document_id IN ('ben', '2', '3') OR data LIKE '%\"4242\"%'"
    _expect_rows(stage, f"SELECT document_name FROM {changelog} WHERE {traces}", [])


def materialized_views(stage):
    """Creates each kind of materialized view, reads it, and replaces it."""
    _write_post(stage)
    for kind in ("incremental", "non_incremental"):
        options = {"MAX_STALENESS": "INTERVAL 30 MINUTE"} if kind == "non_incremental" else {}
        for minutes in ("60", "30"):
            view = {"VIEW_TYPE": f"materialized_{kind}", "REFRESH_INTERVAL_MINUTES": minutes, **options}
            with _own_table(stage, kind, **view):
                _run(stage, "provision", "backfill --restart")
        sql = f"SELECT document_id FROM {stage.dataset}.{kind}_raw_latest"
        # A non-incremental view may lag, so only the other one must have the row.
        stage.query(sql) if options else _expect_rows(stage, sql, [("a",)])


def partition_filter(stage):
    """Merges into a changelog that requires a partition filter, and prunes it."""
    _write_post(stage)
    with _own_table(stage, "filtered", TABLE_PARTITIONING="DAY", TIME_PARTITIONING_FIELD="timestamp"):
        _run(stage, "provision")
        table = stage.bigquery.get_table(f"{stage.dataset}.filtered_raw_changelog")
        table.require_partition_filter = True
        stage.bigquery.update_table(table, ["require_partition_filter"])
        with stage.beyond_stand_ins():
            _run(stage, "backfill", "refresh", "prune", "verify --settle 0")


def encryption(stage):
    """Makes a key, has the commands use it, and checks that each table has it."""
    project, name = stage.project, stage.settings.database
    rings = f"{project.name}/locations/us/keyRings"
    key = f"{rings}/{name}/cryptoKeys/{name}"
    stage.record.add("cloudkms", f"v1/{key}/cryptoKeyVersions/1")
    project.call("POST", "cloudkms", f"v1/{rings}", {}, keyRingId=name)
    settings = {"purpose": "ENCRYPT_DECRYPT", "destroyScheduledDuration": "86400s"}
    project.call("POST", "cloudkms", f"v1/{rings}/{name}/cryptoKeys", settings, cryptoKeyId=name)
    grant = {
        "role": "roles/cloudkms.cryptoKeyEncrypterDecrypter",
        "members": [f"serviceAccount:{stage.bigquery.get_service_account_email()}"],
    }
    policy = {"policy": {"bindings": [grant]}}
    project.comes_true(lambda: project.call("POST", "cloudkms", f"v1/{key}:setIamPolicy", policy))

    _write_post(stage)
    typed = f"{stage.dataset}_keyed"
    stage.record.add("bigquery", f"bigquery/v2/{project.name}/datasets/{typed}")
    with _own_table(stage, "keyed", KMS_KEY_NAME=key, TYPED_DATASET=typed):
        project.comes_true(lambda: stage.run("provision") or True)  # The grant takes a while to count.
        _run(stage, "backfill", "refresh", "verify --settle 0")

    def key_of(table):
        encrypted = stage.bigquery.get_table(table).encryption_configuration
        return encrypted and encrypted.kms_key_name

    for table in (
        f"{stage.dataset}.keyed_raw_changelog",
        f"{stage.dataset}.keyed_raw_current",
        f"{typed}.posts",
    ):
        with stage.beyond_stand_ins():
            stage.expect(f"The key of {table}", lambda table=table: key_of(table), key)


def error_replies(stage):
    """Provokes BigQuery's errors, keeps its replies as fixtures, and checks how we classify each."""
    table = f"{stage.dataset}.refusing"
    stage.query(f"CREATE TABLE {table} (`timestamp` TIMESTAMP, data STRING) PARTITION BY DATE(`timestamp`)")
    good = {"insertId": "good", "json": {"timestamp": datetime.now(UTC).isoformat()}}
    # A new table can refuse streams for some minutes. This row also fills its streaming buffer.
    stage.expect(
        "The errors of an insert", lambda: stage.bigquery.insert_rows_json(table, [good["json"]]), []
    )
    ancient = {"json": {"timestamp": "1999-01-01T00:00:00Z"}}
    inserts = {
        "unknown column, newer form": ([{"json": {"old_data": "{}"}}], errors.MissingError),
        "bad value stops its neighbours": ([_INVALID, good, good], errors.RejectedError),
        "partition value out of range": ([ancient], errors.PartitionRangeError),
        "request too large": ([{"json": {"data": "x" * 6_000_000}}] * 2, errors.TooLargeError),
        "table missing": ([good], errors.MissingError),
    }
    queries = {
        "invalid query": (f"SELECT absent FROM {table}", failures.InvalidQueryError),
        "streaming buffer": (f"DELETE FROM {table} WHERE data IS NULL", failures.StreamingBufferError),
        "over the cap": (
            f"SELECT data, RAND() FROM {stage.dataset}.documents_raw_changelog",
            failures.BytesCapError,
        ),
    }
    cases, wrong = [], []
    for service, provoke, probes in (("bigquery", _insert, inserts), ("bigquery jobs", _query, queries)):
        for name, (request, wanted) in probes.items():
            reply, error = provoke(stage, name, request)
            is_json = "json" in reply.headers.get("Content-Type", "")
            body = reply.json() if is_json else reply.text
            cases.append({"service": service, "name": name, "status": reply.status_code, "body": body})
            if type(error) is not wanted:
                wrong.append(f"{name} gave {error!r}, not {wanted.__name__}")
    file = _save(stage, cases)
    with stage.beyond_stand_ins():
        if wrong:
            raise RelayError(f"{'; '.join(wrong)}. The replies are in {file}.")
    return f"{len(cases)} replies are in {file}"


def _insert(stage, name, rows):
    """Returns BigQuery's reply to the rows, and the error that the product gives the first of them."""
    table = TableName(stage.project.id, stage.dataset, "absent" if name == "table missing" else "refusing")
    path = "bigquery/v2/projects/{}/datasets/{}/tables/{}/insertAll".format(*table)
    insert_all = InsertAll(stage.services().http(endpoints.BIGQUERY), table)
    error, *_ = insert_all.send([Encoded.of([row]) for row in rows], 60)
    return stage.project.request("POST", "bigquery", path, {"rows": rows}), error


def _query(stage, name, sql):
    """Returns BigQuery's reply to the statement, and the error that the product raises for it."""
    cap, error = 1 if name == "over the cap" else None, None
    try:
        stage.services().bigquery_in(stage.project.id).capped(cap).execute(sql)
    except RelayError as raised:
        error = raised
    request = {"query": sql, "useLegacySql": False, "timeoutMs": 100_000} | (
        {"maximumBytesBilled": cap} if cap else {}
    )
    return stage.project.request(
        "POST", "bigquery", f"bigquery/v2/{stage.project.name}/queries", request
    ), error


def _save(stage, cases):
    """Writes the replies without the project's names. Only those of the real BigQuery become fixtures."""
    source = "BigQuery" if stage.project.is_real else "local BigQuery, in a rehearsal,"
    about = f"Replies that scripts/live captured from {source} on {stage.record.began:%Y-%m-%d}."
    text = json.dumps({"about": about, "cases": cases}, indent=1)
    file = recorded.CAPTURED if stage.project.is_real else stage.record.output(recorded.CAPTURED.name)
    file.write_text(
        text.replace(stage.project.id, "demo-shop").replace(stage.dataset, "firestore_export") + "\n"
    )
    return file


def _run(stage, *commands):
    for command in commands:
        stage.run(*shlex.split(command))


def _expect_rows(stage, sql, wanted):
    if (found := stage.query(sql)) != wanted:
        raise RelayError(f"`{sql}` should give {wanted}, but gives {found}.")


def _own_table(stage, table_id, **params):
    return stage.using(
        **{"COLLECTION_PATH": "posts", "TABLE_ID": table_id, "TYPED_DATASET": "", "PERSON_DATA": ""} | params
    )


def _write_post(stage):
    stage.db.document("posts/a").set({"title": "A"})


def _write(stage, path, fields):
    """Sets or deletes a document, gives it the row that the trigger would, and returns the time."""
    document = stage.db.document(path)
    before = document.get().to_dict()
    document.delete() if fields is None else document.set(fields)
    return _load_row(stage, path, before)


def _load_row(stage, path, before):
    now = stage.db.document(path).get()
    time = now.update_time or now.read_time
    rows = rows_for(
        stage.services(), path, before, now.to_dict(), database=stage.settings.database, time=time
    ).rows
    load(
        stage.bigquery,
        stage.settings.exports["default"].changelog,
        [row | {"auth_id": "script"} for row in rows],
    )
    return time
