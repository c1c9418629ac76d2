"""Firestore events as Eventarc sends them: binary DocumentEventData, with ce-* headers."""

import json
import uuid
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import quote

from cloudevents.http import from_http
from google.events.cloud.firestore_v1 import DocumentEventData

from firestore_relay.adapters.firestore.requests import encode
from firestore_relay.settings.values import documents_root

PROJECT = "demo-relay"


class Delivery(NamedTuple):
    headers: dict
    body: bytes

    @property
    def id(self):
        return self.headers["ce-id"]

    def by(self, auth_id, auth_type="service_account"):
        """Returns the event as a trigger with auth context gets it."""
        return self._replace(headers=self.headers | {"ce-authtype": auth_type, "ce-authid": auth_id})

    @property
    def event(self):
        """Returns the event as functions-framework hands it to a function."""
        return from_http(self.headers, self.body, data_unmarshaller=lambda data: data)


def write(path, before=None, after=None, *, project=PROJECT, database="(default)", event_id=None, time=None):
    """Builds the event for a change from one dict of fields to another. None stands for no document."""
    time = time or datetime.now(UTC)
    name = f"{documents_root(project, database)}/{path}"
    sides = {
        side: {"name": name, "fields": encode(fields)["map_value"]["fields"], "update_time": time}
        for side, fields in (("old_value", before), ("value", after))
        if fields is not None
    }
    body = DocumentEventData.pb()(**sides).SerializeToString()
    return delivery(path, body, project=project, database=database, event_id=event_id, time=time.isoformat())


def delivery(path, body, *, time, project=PROJECT, database="(default)", event_id=None):
    headers = {
        "content-type": "application/protobuf",
        "ce-specversion": "1.0",
        "ce-id": event_id or str(uuid.uuid4()),
        "ce-time": time,
        "ce-type": "google.cloud.firestore.document.v1.written",
        "ce-source": f"//firestore.googleapis.com/projects/{project}/databases/{database}",
        "ce-subject": f"documents/{quote(path)}",
        "ce-document": quote(path),
        "ce-database": database,
        "ce-namespace": "(default)",
        "ce-project": project,
        "ce-location": "nam5",
    }
    return Delivery(headers, body)


def account(kind, uid):
    """Auth's event for an account that was "created" or "deleted", with its data as JSON."""
    headers = {
        "content-type": "application/json",
        "ce-specversion": "1.0",
        "ce-id": str(uuid.uuid4()),
        "ce-time": datetime.now(UTC).isoformat(),
        "ce-type": f"google.firebase.auth.user.v2.{kind}",
        "ce-source": "//identitytoolkit.googleapis.com",
    }
    return Delivery(
        headers, json.dumps({"value" if kind == "created" else "oldValue": {"uid": uid}}).encode()
    )


def task(body, retry_count=0):
    """Builds a queued task as Cloud Tasks posts it."""
    return {"content-type": "application/json", "x-cloudtasks-taskretrycount": str(retry_count)}, body
