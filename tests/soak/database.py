"""Writes to the Firestore emulator, makes the event of each write, and keeps a journal of them.

It speaks gRPC itself and reuses each document's bytes for its events, which is several times cheaper than
Google's client. It encodes the journal's JSON itself, so that the product's encoder is not its own judge.
"""

import hashlib
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import orjson
from google.cloud.firestore_v1 import GeoPoint, types
from google.events.cloud.firestore_v1 import DocumentEventData

from tests.support import events

_Document, _Commit, _Committed = types.Document.pb(), types.CommitRequest.pb(), types.CommitResponse.pb()
_Query, _Found, _EventData = types.RunQueryRequest.pb(), types.RunQueryResponse.pb(), DocumentEventData.pb()
_SERVICE, _AS_OWNER = "/google.firestore.v1.Firestore", [("authorization", "Bearer owner")]
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Reference(NamedTuple):
    path: str


class Version(NamedTuple):
    """Holds the contents of a document."""

    wire: bytes  # A Document with its name and fields.
    digest: str  # Of its JSON.


class Write(NamedTuple):
    """A committed write."""

    path: str
    operation: str
    time: datetime
    event: events.Delivery


class _Stored(NamedTuple):
    version: Version
    created: datetime
    wire: bytes  # With its times.


class Database:
    """`hand_over` is given each Write, and says whether its event will be delivered."""

    def __init__(self, channel, project, journal, hand_over):
        self.count = 0
        self.written = {}  # By path, the time of its last write or deletion.
        self._project, self._journal, self._hand_over = project, journal, hand_over
        self._name = f"projects/{project}/databases/(default)"
        self._root = f"{self._name}/documents"
        self._stored = {}
        self._commit = channel.unary_unary(
            f"{_SERVICE}/Commit", _Commit.SerializeToString, _Committed.FromString
        )
        self._query = channel.unary_stream(
            f"{_SERVICE}/RunQuery", _Query.SerializeToString, _Found.FromString
        )

    def __contains__(self, path):
        return path in self._stored

    def __iter__(self):
        return iter(self._stored)

    def version(self, path):
        return self._stored[path].version if path in self._stored else None

    def version_of(self, path, fields, document=None):
        """Returns the Version with these fields. It is built in `document`, if that is given."""
        document = _Document() if document is None else document
        document.name = f"{self._root}/{path}"
        plain = {key: self._put(document.fields[key], value) for key, value in fields.items()}
        digest = hashlib.md5(orjson.dumps(plain, option=orjson.OPT_SORT_KEYS)).hexdigest()
        return Version(document.SerializeToString(), digest)

    def write(self, changes):
        """Commits {path: (fields, actor)}, where None for the fields deletes. Gives the Writes."""
        request, versions = _Commit(database=self._name), {}
        for path, (fields, _) in changes.items():
            if fields is None:
                versions[path] = None
                request.writes.add(delete=f"{self._root}/{path}")
                continue
            versions[path] = self.version_of(path, fields, request.writes.add().update)
        time = self._commit(request, metadata=_AS_OWNER).commit_time.ToDatetime(UTC)
        return [self._record(path, versions[path], time, actor) for path, (_, actor) in changes.items()]

    def follow(self, collection, expected, actor):
        """Makes the events for what someone else wrote to a collection. Gives the paths that were written,
        each with whether it now holds its Version in `expected`."""
        query = _Query(parent=self._root, structured_query={"from_": [{"collection_id": collection}]})
        replies = list(self._query(query, metadata=_AS_OWNER))
        found = {each.document.name[len(self._root) + 1 :]: each.document for each in replies}
        written = {}
        for path, wanted in expected.items():
            if path not in found:
                if path in self:
                    written[path] = wanted is None
                    self._record(path, None, replies[-1].read_time.ToDatetime(UTC), actor)
                continue
            document, time = found[path], found[path].update_time.ToDatetime(UTC)
            if path not in self or time != self.written[path]:
                written[path] = bool(wanted) and document.fields == _Document.FromString(wanted.wire).fields
                other = Version(_Document(name=document.name, fields=document.fields).SerializeToString(), "")
                self._record(path, wanted if written[path] else other, time, actor)
        return written

    def _record(self, path, version, time, actor):
        before, data = self._stored.pop(path, None), _EventData()
        self.written[path] = time
        if before:
            data.old_value.MergeFromString(before.wire)
        if version:
            created = before.created if before else time
            data.value.MergeFromString(version.wire)
            _set_time(data.value.create_time, created)
            _set_time(data.value.update_time, time)
            self._stored[path] = _Stored(version, created, data.value.SerializeToString())
        event_id, when = f"soak-{self.count:07}", time.isoformat()
        event = events.delivery(
            path, data.SerializeToString(), time=when, project=self._project, event_id=event_id
        )
        operation = "DELETE" if not version else "UPDATE" if before else "CREATE"
        write = Write(path, operation, time, event.by(actor))
        entry = {
            "event_id": event_id,
            "path": path,
            "written": when,
            "operation": operation,
            "data_digest": version and version.digest,
            "old_digest": before and before.version.digest,
            "actor": actor,
            "delivered": self._hand_over(write),
        }
        self._journal.write(orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE))
        self.count += 1
        return write

    def _put(self, target, value):
        """Sets a Firestore Value, and gives the JSON that docs/rows.md promises for it."""
        match value:
            case str():
                target.string_value = value
            case bool():
                target.boolean_value = value
            case int():
                target.integer_value = value
            case float():
                target.double_value = value
                return int(value) if value.is_integer() else value
            case dict():
                return {key: self._put(target.map_value.fields[key], item) for key, item in value.items()}
            case list():
                return [self._put(target.array_value.values.add(), item) for item in value]
            case datetime():
                time = _set_time(target.timestamp_value, value)
                return {"_seconds": time.seconds, "_nanoseconds": time.nanos}
            case bytes():
                target.bytes_value = value
                return b64encode(value).decode()
            case Reference():
                target.reference_value = f"{self._root}/{value.path}"
                return value.path
            case GeoPoint():
                point = target.geo_point_value
                point.latitude, point.longitude = value.latitude, value.longitude
                return {"_latitude": value.latitude, "_longitude": value.longitude}
            case None:
                target.null_value = 0
        return value


def _set_time(target, time):
    target.seconds, target.nanos = (time - _EPOCH) // timedelta(seconds=1), time.microsecond * 1000
    return target
