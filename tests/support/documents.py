"""Test data for the export."""

import random
from base64 import b85encode

from firestore_relay.changelog.events import decode_change
from firestore_relay.changelog.rows import change_rows
from firestore_relay.export.backup_format import backup_path
from tests.support import events

# Firestore's limit is 1 MiB with the name and the field names.
FULL_DOCUMENT = 1_040_000


def incompressible(size, seed=0):
    return b85encode(random.Random(seed).randbytes(size)).decode()[:size]


def put_all(db, documents):
    """Writes {path: fields}, in commits of a size that Firestore takes."""
    batch, size = db.batch(), 0
    for path, fields in documents.items():
        batch.set(db.document(path), fields)
        size += len(str(fields))
        if len(batch) == 500 or size > 2_000_000:
            batch.commit()
            batch, size = db.batch(), 0
    batch.commit()


def rows_for(services, path, before=None, after=None, *, export="default", **event):
    delivery = events.write(path, before, after, project=services.settings.project, **event)
    return change_rows(services.settings.exports[export], decode_change(delivery.event))


def back_up(services, event_rows, export="default"):
    """Writes the backup that a failed attempt would, and gives its path."""
    path = backup_path(services.settings.buffering.backup, export, event_rows.event_id)
    destination = str(services.settings.exports[export].changelog)
    services.backups().save(path, event_rows, destination, "Made up", probably_exists=False)
    return path


def stream(services, *rows_by_event, export="default"):
    """Inserts rows as the trigger does."""
    for event_rows in rows_by_event:
        assert services._attempt(services.settings.exports[export]).run(event_rows) is None


def rows(bq, table="posts_raw_changelog", order="document_name, timestamp"):
    return [
        dict(row) for row in bq.query_and_wait(f"SELECT * FROM firestore_export.{table} ORDER BY {order}")
    ]


def all_paths(db, collection):
    """Returns the documents of a collection and of everything below it."""
    return sorted(
        snapshot.reference.path for snapshot in db.collection(collection).recursive().select([]).stream()
    )
