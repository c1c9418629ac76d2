"""Sends clients' requests through security rules on the Firestore emulator."""

import json
from base64 import urlsafe_b64encode

import urllib3

from firestore_relay.adapters.firestore.requests import encode


class IdToken(str):
    """Marks a token that the Auth emulator has issued. It can stand wherever Rules takes a uid."""


class Rules:
    def __init__(self, hosts, project, text):
        self._project = project
        self._host = f"http://{hosts['FIRESTORE_EMULATOR_HOST']}"
        loaded = urllib3.request(
            "PUT",
            f"{self._host}/emulator/v1/projects/{project}:securityRules",
            json={"rules": {"files": [{"name": "firestore.rules", "content": text}]}},
            timeout=60,
        )
        assert loaded.status == 200, loaded.data

    def who_may(self, users, method, path, data=None):
        """Returns the users who are allowed. `users` has each one's claims, or None if not signed in."""
        return {uid for uid, claims in users.items() if self.allow(uid, claims, method, path, data)}

    def allow(self, uid, claims, method, path, data=None):
        """Says whether the request is allowed. A PATCH sets the fields in `data` and keeps the others."""
        mask = "&".join(f"updateMask.fieldPaths={key}" for key in data or ())
        body = json.loads(json.dumps(encode(data or {})["map_value"])) if method == "PATCH" else None
        return self._allow(uid, claims, method, f"/{path}?{mask}", body)

    def opens(self, token, *paths):
        """Returns the paths that the holder of an ID token may get, whether or not a document is there."""
        return [path for path in paths if self._allow(token, {}, "GET", f"/{path}", None)]

    def allow_query(self, uid, collection, field, value, *, group=False):
        test = {"field": {"fieldPath": field}, "op": "EQUAL", "value": encode(value)}
        query = {
            "from": [{"collectionId": collection, "allDescendants": group}],
            "where": {"fieldFilter": test},
        }
        return self._allow(uid, {}, "POST", ":runQuery", {"structuredQuery": query})

    def _allow(self, uid, claims, method, rest, body):
        url = f"{self._host}/v1/projects/{self._project}/databases/(default)/documents{rest}"
        reply = urllib3.request(method, url, json=body, headers=self._token(uid, claims), timeout=60)
        assert reply.status in (200, 403, 404), reply.data
        return reply.status != 403

    def _token(self, uid, claims):
        """Returns the header with an unsigned token, such as the Auth emulator issues."""
        if claims is None:
            return {}
        if isinstance(uid, IdToken):
            return {"Authorization": f"Bearer {uid}"}
        parts = [{"alg": "none", "typ": "JWT"}, {"sub": uid, "user_id": uid, "aud": self._project, **claims}]
        header, payload = (
            urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts
        )
        return {"Authorization": f"Bearer {header}.{payload}."}
