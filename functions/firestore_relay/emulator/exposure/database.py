"""Sends a signed-in user's requests to an empty database on the Firestore emulator."""

import json
import re
import uuid
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from typing import Any

from google.api_core.exceptions import PermissionDenied
from google.api_core.retry import Retry
from google.cloud.firestore_v1 import types

from firestore_relay.adapters.auth import CustomClaims
from firestore_relay.adapters.endpoints import Endpoint
from firestore_relay.adapters.firestore.channel import OWNER, Channel, classified
from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.requests import encode
from firestore_relay.changelog.events import Document
from firestore_relay.emulator.emulation.rules import RulesFile, load_rules
from firestore_relay.emulator.exposure.guesses import ADDRESS, NOW, USER, Fields
from firestore_relay.settings.values import documents_root

# These match the emulator's wording of a refusal. If that changes, a trial takes longer, and a test fails.
_NO_RULE = "No matching allow statements"
_CITED_RULE = re.compile(r"false for '\w+' @ L(\d+)")
_ALLOWS_NOTHING = re.compile(r"\s*allow [\w, ]+:\s*if false;\s*")

_NO_RETRY = Retry(lambda error: False)


class TrialDatabase:
    """Keeps a trial in a project of its own, so that it touches no real data and fires no function."""

    def __init__(self, host: str, database: str, rules: RulesFile) -> None:
        self._project = f"demo-rules-{uuid.uuid4().hex[:12]}"
        self._root = documents_root(self._project, database)
        emulator = Endpoint("The Firestore emulator", f"http://{host}", google=False)
        self.firestore = Firestore(emulator, self._project, database)
        self._database = self._root.removesuffix("/documents")
        self._channel = Channel(emulator, self._database)
        self._token = _unsigned_token(self._project, {})
        self._rules = rules.text.split("\n")
        self._documents: dict[str, Fields] = {}
        self._stored: dict[str, Fields] = {}  # The emulator catches up with `_documents` before a request.
        # No rule can allow these operations on these paths, whoever asks. Most requests end here.
        self._closed: set[tuple[str, str]] = set()
        load_rules(host, self._project, {database: rules})

    def sign_in(self, claims: CustomClaims, documents: Mapping[str, Fields]) -> None:
        """Gives the user a token with these claims, and leaves only these documents in the database."""
        self._token = _unsigned_token(self._project, claims)
        for path in {*self._documents, *documents}:
            self.prepare(path, documents.get(path))

    def document(self, path: str, fields: Fields) -> Document:
        """Builds a document with these fields. A field inside a map is added to the map's other fields."""
        data: dict[str, Any] = {}
        for (*parents, last), value in sorted(fields.items(), key=lambda field: len(field[0])):
            inner = data
            for key in parents:
                inner[key] = dict(inner[key]) if isinstance(inner.get(key), dict) else {}
                inner = inner[key]
            inner[last] = value
        return types.Document.pb()(name=f"{self._root}/{path}", **encode(data)["map_value"])

    def prepare(self, path: str, fields: Fields | None) -> None:
        """Writes or deletes a document past the rules."""
        self._documents.pop(path, None)
        if fields is not None:
            self._documents[path] = fields

    def user_may_write(self, path: str, fields: Fields | None) -> bool:
        """Sets the document as the user, or deletes it if `fields` is None. Says whether that was allowed."""
        operation = "delete" if fields is None else "update" if path in self._documents else "create"
        if (operation, path) in self._closed:
            return False
        if allowed := self._user_may(operation, path, self._commit({path: fields})):
            self.prepare(path, fields)
            self._stored = dict(self._documents)
        return allowed

    def user_may_read(self, path: str) -> bool:
        """Says whether the user may get the document, or list its collection."""
        *parent, collection, _ = path.split("/")
        get = types.BatchGetDocumentsRequest(database=self._database, documents=[f"{self._root}/{path}"])
        query = types.RunQueryRequest(
            parent="/".join([self._root, *parent]),
            structured_query={"from_": [{"collection_id": collection}], "limit": 1},
        )
        return self._user_may("get", path, get) or self._user_may("list", path, query)

    def _user_may(self, operation: str, path: str, request: Any) -> bool:
        if (operation, path) in self._closed:
            return False
        self._store_documents()
        refusal = self._send(self._token, request)
        if refusal is not None and self._is_unconditional(refusal):
            self._closed.add((operation, path))
        return refusal is None

    def _store_documents(self) -> None:
        wanted, stored = self._documents, self._stored
        if paths := [path for path in {*wanted, *stored} if wanted.get(path) != stored.get(path)]:
            self._send(OWNER, self._commit({path: wanted.get(path) for path in paths}))
            self._stored = dict(wanted)

    def _is_unconditional(self, refusal: str) -> bool:
        """Says whether a refusal names no rule, or only lines that end in `if false`."""
        cited = (_CITED_RULE.fullmatch(part) for part in refusal.split(", "))
        return refusal == _NO_RULE or all(
            found and _ALLOWS_NOTHING.fullmatch(self._rules[int(found[1]) - 1]) for found in cited
        )

    def _commit(self, documents: Mapping[str, Fields | None]) -> Any:
        writes = [self._write(path, fields) for path, fields in documents.items()]
        return types.CommitRequest.wrap(types.CommitRequest.pb()(database=self._database, writes=writes))

    def _write(self, path: str, fields: Fields | None) -> dict[str, Any]:
        if fields is None:
            return {"delete": f"{self._root}/{path}"}
        times = [
            {"field_path": ".".join(f"`{key}`" for key in field), "set_to_server_value": "REQUEST_TIME"}
            for field, value in fields.items()
            if value is NOW
        ]
        return {"update": self.document(path, fields), "update_transforms": times}

    def _send(self, token: str, request: Any) -> str | None:
        """Returns the words with which the rules refuse the request, or None if they allow it."""
        with classified():
            try:
                self._channel.send(request, 60, _NO_RETRY, emulator_token=token)
            except PermissionDenied as refusal:
                return str(refusal.message).strip()
        return None


def _unsigned_token(project: str, custom: CustomClaims) -> str:
    """Makes the ID token of a user who has signed up and confirmed their address."""
    claims = {
        **custom,
        "sub": USER,
        "user_id": USER,
        "aud": project,
        "email": ADDRESS,
        "email_verified": True,
        "firebase": {"sign_in_provider": "password", "identities": {}},
    }
    parts = (json.dumps(part).encode() for part in ({"alg": "none", "typ": "JWT"}, claims))
    return "".join(f"{urlsafe_b64encode(part).decode().rstrip('=')}." for part in parts)
