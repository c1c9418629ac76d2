"""Reads a database's TTL policies from Firestore's admin API."""

from urllib.parse import urlencode

import msgspec

from firestore_relay.adapters.http import JsonHttp

_TIMEOUT = 30


class TtlPolicy(msgspec.Struct, frozen=True):
    """Firestore deletes a document within about a day of `offset` seconds after the time in this field."""

    field: str  # Its path, with dots.
    offset: float = 0.0


def ttl_policies(api: JsonHttp, project: str, database: str) -> dict[str, TtlPolicy]:
    """Returns the policy of each collection id that has one."""
    fields = f"/v1/projects/{project}/databases/{database}/collectionGroups/-/fields"
    policies, query = {}, {"filter": "ttlConfig:*"}
    while True:
        page = api.call("GET", f"{fields}?{urlencode(query)}", None, _TIMEOUT)
        for each in page.get("fields", ()):
            collection, _, field = each["name"].partition("/collectionGroups/")[2].partition("/fields/")
            offset = each.get("ttlConfig", {}).get("expirationOffset", "0s")
            policies[collection] = TtlPolicy(field, float(offset.rstrip("s")))
        if not page.get("nextPageToken"):
            return policies
        query["pageToken"] = page["nextPageToken"]
