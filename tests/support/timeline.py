"""A database on the emulator whose writes reach the changelog as the trigger's would, with their actors."""

import json
import shlex

from google.events.cloud.firestore_v1 import DocumentEventData

from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.changelog.events import decode_change, split_name, update_time
from firestore_relay.changelog.partition import format_timestamp
from firestore_relay.changelog.rows import change_rows
from firestore_relay.settings.paths import CollectionPattern
from tests.support import events

_EVERYTHING = CollectionPattern.parse("{path=**}")


def restore(cli, *arguments, status=0):
    return json.loads(cli("restore", *arguments, "--json", status=status).stdout)


def undo(cli, report, *more, status=0):
    """Runs the command that a report gives for taking it back."""
    return restore(cli, *shlex.split(report["undo"])[2:], *more, status=status)


def written(report):
    return tuple(report[key] for key in ("rewritten", "created", "deleted"))


def fields(db, path):
    return db.document(path).get().to_dict()


class History:
    def __init__(self, services, bq):
        self.services = services
        self.firestore = services.firestore(services.settings.database)
        self.waiting = []  # Each export's rows that have not arrived yet.
        self._bq = bq
        self._known = {}

    def write(self, changes, by="app", *, seen=True):
        """Writes `changes`, which maps paths to fields or to None. Without `seen`, the events are lost."""
        self.firestore.commit([Write(path, fields) for path, fields in changes.items()])
        self.notice(changes, by, seen=seen)

    def notice(self, paths=None, by="restorer", *, seen=True):
        """Makes the events of what has changed, such as a restore's writes."""
        for path, after, read_time in self.firestore.get_all(paths or {*self._known, *self.snapshot()}):
            before, self._known[path] = self._known.get(path), after
            if seen and (before and before.update_time) != (after and after.update_time):
                data = DocumentEventData.pb()()
                for side, document in ((data.old_value, before), (data.value, after)):
                    if document:
                        side.ParseFromString(document.SerializeToString())
                time = update_time(after) if after else read_time
                delivery = events.delivery(path, data.SerializeToString(), time=time.isoformat()).by(by)
                for export in self.services.settings.exports.values():
                    if export.covers(path):
                        self.waiting.append((export, change_rows(export, decode_change(delivery.event))))

    def now(self):
        return format_timestamp(self.firestore.now())

    def deliver(self):
        """Inserts the rows that wait, in one request for each export."""
        for export in self.services.settings.exports.values():
            if rows := [
                row for owner, each in self.waiting if owner.name == export.name for row in each.rows
            ]:
                assert self._bq.insert_rows_json(str(export.changelog), rows) == []
        self.waiting = []

    def snapshot(self):
        """Returns the users' documents as text that tells every type, and -0.0 from 0.0."""
        found = {split_name(each.name)[1]: each for each, _ in self.firestore.scan(_EVERYTHING)}
        return {
            path: {key: str(value) for key, value in document.fields.items()}
            for path, document in found.items()
            if not path.startswith(("firestoreRelay", "relay"))
        }
