"""Made-up changelogs and schema files, for the tests of views."""

import json
import os
from datetime import UTC, datetime, timedelta

from firestore_relay.features.derived_tables.views import schema_file
from firestore_relay.features.derived_tables.views.definitions import typed_views
from firestore_relay.settings.load import load_settings
from tests.support import zetasql

START = datetime(2026, 1, 1, tzinfo=UTC)
OPERATIONS = ("IMPORT", "CREATE", "UPDATE", "DELETE")  # On a tie, the later one wins.


def _project():
    """Returns the test's own project, if it has one, so that the rows are its export's."""
    return os.environ.get("GCLOUD_PROJECT", "demo-views")


def export_with(**params):
    settings = load_settings({"GCLOUD_PROJECT": _project(), "COLLECTION_PATH": "posts", **params})
    return settings.exports["default"]


def tables(export):
    return {str(export.changelog): export.columns}


def row(document, data=None, operation="CREATE", micros=0, **columns):
    return {
        "timestamp": START + timedelta(microseconds=micros),
        "event_id": f"{document}-{operation}-{micros}",
        "document_name": f"projects/{_project()}/databases/(default)/documents/posts/{document}",
        "operation": operation,
        "data": None if data is None else json.dumps(data, ensure_ascii=False, separators=(",", ":")),
        "old_data": None,
        "document_id": document,
        **columns,
    }


def newest_rows(rows):
    """Models the latest view: returns each document's winning row, deleted or not, in order of name."""
    ordered = sorted(rows, key=lambda r: (r["timestamp"], OPERATIONS.index(r["operation"]), r["event_id"]))
    return by_name({r["document_name"]: r for r in ordered}.values())


def by_name(rows):
    return sorted(rows, key=lambda r: r["document_name"])


def evaluate(query, export, rows):
    return zetasql.evaluate(query, tables(export), {str(export.changelog): rows})


def insert(bq, export, rows):
    """Streams the rows into local BigQuery."""
    assert bq.insert_rows_json(str(export.changelog), as_json(rows)) == []


def as_json(rows):
    return json.loads(json.dumps(rows, default=lambda time: time.isoformat()))


def any_history(random, documents="abcdef", length=40, micros=6):
    """Rows in order of arrival: late, repeated and tied ones, deletions and re-creations."""
    rows = []
    for number in range(length):
        operation = random.choice(OPERATIONS)
        fresh = row(
            random.choice(documents),
            None if operation == "DELETE" else {"n": number},
            operation,
            random.randrange(micros),
            event_id=f"e{random.randrange(1000):03}-{number}",
            old_data='{"old":1}' if operation in ("UPDATE", "DELETE") else None,
        )
        rows.append(random.choice(rows) if rows and random.random() < 0.25 else fresh)
    return rows


def select(bq, table):
    return [dict(found) for found in bq.query_and_wait(f"SELECT * FROM `{table}`", job_retry=None)]


def field(name, kind, *fields, **keys):
    return {"name": name, "type": kind, **keys, **({"fields": list(fields)} if fields else {})}


def write_schema(file, *fields):
    file.write_text(json.dumps({"fields": fields}), "utf-8")
    return file


def views_of(file):
    """Returns the changelog view and the latest view of a schema file."""
    return typed_views(export_with(), [schema_file.read(file)])
