"""Plays Firestore's index on customerUsers.userId.

The emulator has none, and reads the whole collection for each value of a filter. On 10,000
permissions that takes 40 ms a user, and under load a query for 30 users outlasts its timeout.
"""

from collections import defaultdict

from google.cloud.firestore_v1 import types

_Query, _Found = types.RunQueryRequest.pb(), types.RunQueryResponse.pb()
_Get, _Got = types.BatchGetDocumentsRequest.pb(), types.BatchGetDocumentsResponse.pb()


class PermissionIndex:
    """`permissions` pairs each uid with a path that, if it has a document, always names that user."""

    def __init__(self, channel, permissions):
        self._paths = defaultdict(list)
        for uid, path in permissions:
            self._paths[uid].append(path)
        self._get = channel.unary_stream(
            "/google.firestore.v1.Firestore/BatchGetDocuments", _Get.SerializeToString, _Got.FromString
        )

    def __call__(self, method, request, metadata):
        """Returns the replies to a query for some users' permissions, and None for any other call."""
        if method != "RunQuery":
            return None
        query = _Query.FromString(request)
        root, tests = query.parent, query.structured_query.where.composite_filter.filters
        if [each.field_filter.field.field_path for each in tests] != ["`userId`"]:
            return None
        uids = tests[0].field_filter.value.array_value.values
        names = [f"{root}/{path}" for uid in uids for path in self._paths[uid.string_value]]
        if not names or query.HasField("read_time") or query.structured_query.HasField("start_at"):
            return None
        got = self._get(_Get(database=root.removesuffix("/documents"), documents=names), metadata=metadata)
        found = sorted((each for each in got if each.found.name), key=lambda each: each.found.name)
        return [_Found(document=each.found, read_time=each.read_time).SerializeToString() for each in found]
