"""Reads and writes Firestore's raw documents, which the row encoder takes.

Google's own client decodes them first, which is slow and raises on a reference into another database.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from google.api_core import exceptions
from google.api_core.retry import Retry, if_exception_type
from google.cloud.firestore_v1.types import firestore as api

from firestore_relay.adapters.endpoints import Endpoint
from firestore_relay.adapters.firestore.channel import Channel, classified
from firestore_relay.adapters.firestore.name_ranges import Cursor, NameRange, included_ranges
from firestore_relay.adapters.firestore.names import FIRST_ID, name_order, path_before
from firestore_relay.adapters.firestore.requests import (
    Order,
    Reference,
    Where,
    Write,
    collection_query,
    cursor_after,
    filters,
    is_repeatable,
    write_request,
)
from firestore_relay.adapters.firestore.scan import Scan
from firestore_relay.changelog import wire
from firestore_relay.changelog.events import Document, instant, split_name
from firestore_relay.core.budget import BUDGET
from firestore_relay.core.errors import TooLargeError
from firestore_relay.settings.paths import CollectionPattern, Exclusions
from firestore_relay.settings.values import FieldPath, documents_root

TIMEOUT = BUDGET.firestore_request
SCAN_TIMEOUT = 300
_PAGE = 5000
# gRPC may buffer a whole page while we are busy, so pages are sized by their documents.
_FIRST_PAGE = 16
_PAGE_BYTES = 4 << 20
# A page can run into a collection that a wildcard excludes, and is paid for to its end. So it is short, and
# shrinks unless a third of the last one was of use.
_CAUTIOUS_PAGE, _READS_PER_KEPT = 500, 3

_PASSING = (exceptions.ServiceUnavailable, exceptions.InternalServerError, exceptions.Aborted)
# Enough to replace a connection that died while the instance was idle.
_RETRY = Retry(if_exception_type(*_PASSING), initial=0.1, maximum=0.5, timeout=2)
_PATIENT_RETRY = Retry(if_exception_type(*_PASSING, exceptions.ResourceExhausted), initial=0.1, maximum=10)
# A commit whose answer was lost may have been applied, unless Firestore says that it aborted it.
_RETRY_ABORTED = _RETRY.with_predicate(if_exception_type(exceptions.Aborted))


class Snapshot(NamedTuple):
    """Holds what a get found at a path, and when."""

    path: str
    document: Document | None
    read_time: datetime


class Firestore:
    """Reads and writes one database. Paths are relative to its `root`."""

    def __init__(self, endpoint: Endpoint, project: str, database: str) -> None:
        self.root = documents_root(project, database)
        self._database = self.root.removesuffix("/documents")
        self._channel = Channel(endpoint, self._database)

    def get(self, path: str) -> Snapshot:
        """Returns the document at this path, or its absence."""
        (snapshot,) = self.get_all([path])
        return snapshot

    def get_all(
        self, paths: Iterable[str], *, at: datetime | None = None, timeout: float = TIMEOUT
    ) -> Iterator[Snapshot]:
        """Returns the documents as of one instant, in any order. `at` may lie up to an hour back."""
        names = [f"{self.root}/{path}" for path in paths]
        request = api.BatchGetDocumentsRequest(database=self._database, documents=names, read_time=at)
        with classified():
            replies = self._channel.send(request, timeout, _retry(timeout, patient=timeout > TIMEOUT))
            for reply in map(api.BatchGetDocumentsResponse.pb().FromString, replies):
                document = reply.found if reply.HasField("found") else None
                path = split_name(reply.found.name or reply.missing)[1]
                yield Snapshot(path, document, instant(reply.read_time))

    def now(self) -> datetime:
        """Reads Firestore's clock, from which the update times come."""
        return self.get("firestore-relay/clock").read_time

    def reference(self, path: str) -> Reference:
        """Returns the value that points at the document with this path."""
        return Reference(f"{self.root}/{path}")

    def scan(
        self,
        pattern: CollectionPattern,
        *,
        where: Where = None,
        fields: Sequence[FieldPath] | None = None,
        after: str | None = None,
        through: str | None = None,
        order: Order | None = None,
        at: datetime | None = None,
        limit: int | None = None,
        until: Callable[[], bool] | None = None,
        timeout: float = SCAN_TIMEOUT,
        parsed: bool = True,
    ) -> Scan:
        """Streams the pattern's documents by name, or in `order`. A broken stream is resumed.

        It ends early after `limit` reads, or at the first read after which `until` holds. `at` may lie
        up to an hour back. Once under way, it waits out an outage for as long as `timeout`.
        Unless `parsed`, the documents' contents stay bytes, as `with_data` wants them.
        """
        order = _order(where, order)
        if order and (after or through):
            raise ValueError("A key range needs the order by name")
        request = collection_query(self.root, pattern, where, fields, order)
        if at:
            request["read_time"] = at
        # A lookup should be one consistent read, and a page of names alone is never large.
        only_names = fields is not None and not fields
        page = _PAGE if where or (only_names and not pattern.excluded.has_wildcards) else _FIRST_PAGE
        ahead = (
            [NameRange(None, None)]
            if order
            else included_ranges(pattern.excluded, NameRange.of(after, through))
        )
        found = self._pages(
            request, pattern.excluded, ahead, order, page, limit, timeout, parsed or bool(order)
        )
        return Scan(found, pattern, after, limit, until)

    def count(
        self,
        pattern: CollectionPattern,
        *,
        where: Where = None,
        after: str | None = None,
        through: str | None = None,
        limit: int | None = None,
    ) -> int:
        """Counts the documents that a scan reads. Under a wildcard, that includes the namesakes it drops.

        It includes all of a collection that a wildcard excludes, although a scan skips most of that.
        Raises TooLargeError where Firestore gives up, which it does after 60 s.
        """
        request = collection_query(self.root, pattern, where, order=_order(where, None))
        query, total = request.pop("structured_query"), 0
        for part in included_ranges(pattern.excluded, NameRange.of(after, through)):
            request["structured_aggregation_query"] = {
                "structured_query": query | part.cursors(self.root),
                "aggregations": [{"count": {} if limit is None else {"up_to": limit - total}, "alias": "n"}],
            }
            counting = api.RunAggregationQueryRequest(request)
            with classified():
                try:
                    replies = list(self._channel.send(counting, SCAN_TIMEOUT, _RETRY))
                except exceptions.DeadlineExceeded:
                    raise TooLargeError(
                        f"{pattern} has more documents than Firestore counts in 60 s"
                    ) from None
            results = (api.RunAggregationQueryResponse.pb().FromString(each).result for each in replies)
            total += sum(value.integer_value for each in results for value in each.aggregate_fields.values())
            if total == limit:
                break
        return total

    def first_after(self, pattern: CollectionPattern, text: str, *, through: str | None = None) -> str | None:
        """Returns the first name that a scan would read after any text. It costs one read."""
        position, prefix = name_order(text), name_order("/".join(pattern.literal_prefix))
        if position[: len(prefix)] > prefix or (through and position >= name_order(through)):
            return None
        depth = None if pattern.wildcards else len(prefix) + 1
        after = path_before(text, depth) if position[: len(prefix)] == prefix else None
        if after and len(name_order(after)) <= len(prefix):
            after = None
        # No path lies just before a collection, so the cursor is put on its first id, and includes it.
        start = Cursor(after, before=after.endswith(f"/{FIRST_ID}")) if after else None
        request, excluded = collection_query(self.root, pattern, fields=[]), pattern.excluded
        ahead = included_ranges(excluded, NameRange(start, Cursor(through) if through else None))
        found = self._pages(request, excluded, ahead, None, 1, None, SCAN_TIMEOUT)
        names = (split_name(document.name)[1] for document, _ in found)
        return next(
            (name for name in names if name_order(name) > position and not excluded.around(name)), None
        )

    def commit(self, writes: Iterable[Write]) -> Any:
        """Applies all of the writes or none, and gives the first document's new version."""
        writes = list(writes)
        request = {"database": self._database, "writes": [write_request(self.root, each) for each in writes]}
        retry = _RETRY if is_repeatable(writes) else _RETRY_ABORTED
        with classified():
            reply = self._channel.send(api.CommitRequest(request), TIMEOUT, retry)
        return api.CommitResponse.pb().FromString(reply).write_results[0].update_time

    def _pages(
        self,
        request: dict[str, Any],
        excluded: Exclusions,
        ahead: list[NameRange],
        order: Order | None,
        page: int,
        limit: int | None,
        timeout: float,
        parsed: bool = True,
    ) -> Generator[tuple[Document, datetime], None, None]:
        """Reads the ranges in turn. A page that ends in an excluded collection is the last one there."""
        query, total = request["structured_query"], 0
        parse = (api.RunQueryResponse.pb() if parsed else wire.QueryReply).FromString
        with classified():
            while ahead and total != limit:
                wanted = page if limit is None else min(page, limit - total)
                paged = request | {
                    "structured_query": query | ahead[0].cursors(self.root) | {"limit": wanted}
                }
                received = kept = size = 0
                stamp = None
                retry = _retry(timeout, patient=total > 0)
                try:
                    for payload in self._channel.send(api.RunQueryRequest(paged), timeout, retry):
                        reply = parse(payload)
                        if reply.HasField("document"):
                            last = reply.document
                            total, received, size = total + 1, received + 1, size + len(payload)
                            kept += excluded.has_wildcards and not excluded.around(split_name(last.name)[1])
                            if reply.read_time != stamp:  # Most pages have a single read time.
                                stamp, read_time = reply.read_time, instant(reply.read_time)
                            yield last, read_time
                except (*_PASSING, exceptions.DeadlineExceeded):
                    if not received:
                        raise
                else:
                    if received < wanted:
                        ahead = ahead[1:]
                        continue
                    page = min(8 * received, _PAGE, max(_PAGE_BYTES * received // size, 1))
                    if excluded.has_wildcards:
                        page = min(page, _CAUTIOUS_PAGE, max(_READS_PER_KEPT * kept, 1))
                if order:
                    query = query | {"start_at": cursor_after(last, order)}
                else:
                    ahead = included_ranges(
                        excluded, NameRange(Cursor(split_name(last.name)[1]), ahead[-1].end)
                    )


def _retry(timeout: float, *, patient: bool) -> Retry:
    """Returns how a call is retried. A `patient` caller has work to lose, so it goes on until `timeout`."""
    return _PATIENT_RETRY.with_timeout(timeout) if patient else _RETRY


def _order(where: Where, order: Order | None) -> Order | None:
    """Returns the order of a query. Firestore wants the field of a range filter to come first."""
    return order or next((Order(each.field) for each in filters(where) if each.operator == "<"), None)
