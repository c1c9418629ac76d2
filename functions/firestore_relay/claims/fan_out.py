"""Recomputes the users of one event, and hands whatever cannot be done now to the queue of relayClaims.

Pub/Sub slows all events of a trigger when one fails, so a removal would wait behind approvals that Auth has
refused. Hence an event writes the signals, tries Auth, and fails only if Cloud Tasks does not take the rest.
"""

import random
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, Protocol

import msgspec
import tenacity

from firestore_relay.adapters.auth import AuthNotSetUpError
from firestore_relay.claims.batches import batches
from firestore_relay.claims.coalescer import UserSync
from firestore_relay.claims.directory import Directory
from firestore_relay.claims.ids import Uid
from firestore_relay.claims.publisher import SignalPublisher
from firestore_relay.claims.sources.source import GrantDocument
from firestore_relay.claims.sync import BUDGET
from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import OverloadedError, ServiceError, describe
from firestore_relay.core.logs import Alert, alert, log
from firestore_relay.core.task_bodies import run_task

FORMAT_VERSION = 1
# An event that concerns more users leaves their claims to the queue.
USERS_IN_AN_EVENT = 25
_USERS_IN_A_TASK = 100
_AUTH_SECONDS_IN_AN_EVENT = 30
# An instance serves 80 events at once. Only so many may wait for Auth, so that a thread is always free to
# write the next removal's signal.
_GRANTS_AT_ONCE, _EVENTS_AT_ONCE = 20, 40
# All events of an instance share one CPU, so a grant pauses for up to this long while removals write signals.
_SECONDS_BEHIND_REMOVALS = 2
# So many failures in a row have a common cause.
_FAILURES_IN_A_ROW = 3
# The queue gives a task up after 100 attempts, so one that has had this many is enqueued anew.
_RETRIES_OF_A_TASK = 50


class ClaimsQueue(Protocol):
    """Takes the tasks for relayClaims."""

    def enqueue(self, data: Mapping[str, object]) -> None:
        """Adds a task."""


class Recomputation(msgspec.Struct, kw_only=True):
    """Lists what is left to do about one change. It is also the body of a task."""

    losing: list[Uid] = []  # The users from whom the change may take something.
    others: list[Uid] = []
    published: bool = False  # Whether the lists and the signals reflect the change.
    document: str | None = None  # The path of the permission that changed.
    addresses: list[str] = []  # Invited addresses whose accounts are yet to be looked up.
    customer: str | None = None  # A customer whose members are yet to be found.
    event_id: str = ""  # The id of that customer's event.
    format_version: int = FORMAT_VERSION

    @property
    def users(self) -> list[str]:
        """Returns the users in the order in which they are synced."""
        return [*self.losing, *self.others]

    def add_losing(self, uids: Collection[str]) -> None:
        """Adds users who may lose access, or moves them ahead of the others."""
        self.losing = list(dict.fromkeys([*self.losing, *uids]))
        self.others = [uid for uid in self.others if uid not in uids]

    def add_others(self, uids: Collection[str]) -> None:
        """Adds users who can only gain."""
        losing = set(self.losing)
        self.others = [uid for uid in dict.fromkeys([*self.others, *uids]) if uid not in losing]


class KnownChange(NamedTuple):
    """Holds what an event's payload says, which a task has to read again."""

    permission: GrantDocument | None  # The recomputation's document after the change.
    unchanged: Collection[str] = ()  # The users whose signals need no write.
    from_payload: bool = True  # If not, the document may have been an invitation, whatever it is now.


class FanOut:
    """Carries out a Recomputation, first for its event and then for the tasks that follow from it."""

    def __init__(
        self,
        directory: Directory,
        publisher: SignalPublisher,
        sync: UserSync,
        queue: Callable[[], ClaimsQueue],
        seconds_behind_removals: float = _SECONDS_BEHIND_REMOVALS,
    ) -> None:
        self._directory = directory
        self._publisher = publisher
        self._sync = sync
        self._queue = queue
        self._lock = threading.Lock()
        self._events_at_auth = 0
        self._seconds_behind_removals = seconds_behind_removals
        self._removals_publishing = 0
        self._removal_published = threading.Condition()

    def handle_event(self, work: Recomputation, deadline: Deadline, known: KnownChange | None = None) -> None:
        """Returns once the work is done or queued."""
        try:
            if not work.published:
                with self._removals_first(work):
                    self._publish(work, known or self._read_document(work), deadline)
            with self._place_at_auth(work):
                self._sync_all(work, Deadline(min(deadline.remaining(), _AUTH_SECONDS_IN_AN_EVENT)))
        except Exception as error:
            self.hand_over(work, error)

    def handle_task(
        self, body: bytes, retry_count: int, start_members_job: Callable[[str, str], object]
    ) -> bool:
        """Does a task's work, and says whether the task may leave the queue."""
        run = partial(self._run_task, retry_count, start_members_job)
        return run_task("claims", body, Recomputation, FORMAT_VERSION, run)

    def _run_task(
        self, retry_count: int, start_members_job: Callable[[str, str], object], work: Recomputation
    ) -> bool:
        if retry_count:  # Users who always fail must not always stand before the others.
            random.shuffle(work.losing)
            random.shuffle(work.others)
        deadline, users = Deadline(BUDGET), set(work.users)
        try:
            if work.customer:
                start_members_job(work.customer, work.event_id)
            if not work.published:
                self._publish(work, self._read_document(work), deadline)
            self._sync_all(work, deadline)
        except Exception as error:
            if users.issubset(work.users) and retry_count < _RETRIES_OF_A_TASK:
                raise  # Nothing was achieved, so the queue's back-off applies.
            self.hand_over(work, error)
        return True

    def hand_over(self, work: Recomputation, cause: Exception) -> None:
        """Enqueues the work, the removals in tasks of their own. Raises if Cloud Tasks does not take it."""
        shares = [{"losing": uids} for uids in batches(work.losing, _USERS_IN_A_TASK)]
        shares += [{"others": uids} for uids in batches(work.others, _USERS_IN_A_TASK)]
        shares += [{"addresses": some} for some in batches(work.addresses, _USERS_IN_A_TASK)]
        common = msgspec.to_builtins(msgspec.structs.replace(work, losing=[], others=[], addresses=[]))
        for share in shares or [{}]:
            self._enqueue(common | share)
        log.warning("Claims left to the queue", extra={"users": len(work.users), "reason": describe(cause)})

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(ServiceError),
        stop=tenacity.stop_after_attempt(3) | tenacity.stop_after_delay(5),
        wait=tenacity.wait_random_exponential(0.1),
        reraise=True,
    )
    def _enqueue(self, task: Mapping[str, object]) -> None:
        self._queue().enqueue(task)

    def _read_document(self, work: Recomputation) -> KnownChange:
        """Reads the work's permission. If the work names nobody, it is for whomever that names now."""
        shop = self._directory.shop
        permission = shop.at(work.document) if shop and work.document else None
        if permission and not (work.users or work.addresses):
            work.losing, work.addresses = list(permission.uids), list(filter(None, [permission.address]))
        return KnownChange(permission, from_payload=False)

    def _publish(self, work: Recomputation, known: KnownChange, deadline: Deadline) -> None:
        """Adds the permission to the lists that need it, and shows rules the change. It never calls Auth."""
        permission, unchanged, from_payload = known
        candidates, invitations = self._directory.candidates, self._directory.invitations
        if permission and candidates:
            candidates.add({uid: [permission.path] for uid in work.users if permission.may_grant(uid)})
        if permission and invitations and permission.address:
            invitations.add({permission.address: [permission.path]})
        if invitations and (work.addresses or not from_payload):
            work.add_losing(invitations.holders(work.document, work.addresses))
        self._publisher.publish(
            [*work.losing, *(uid for uid in work.others if uid not in unchanged)], deadline
        )
        work.published = True

    @contextmanager
    def _removals_first(self, work: Recomputation) -> Iterator[None]:
        """Pauses an event that only grants, before and after its own signals, while others remove access."""
        if not work.losing:
            self._wait_for_removals()
            yield
            self._wait_for_removals()
            return
        with self._removal_published:
            self._removals_publishing += 1
        try:
            yield
        finally:
            with self._removal_published:
                self._removals_publishing -= 1
                self._removal_published.notify_all()

    def _wait_for_removals(self) -> None:
        with self._removal_published:
            self._removal_published.wait_for(
                lambda: not self._removals_publishing, self._seconds_behind_removals
            )

    @contextmanager
    def _place_at_auth(self, work: Recomputation) -> Iterator[None]:
        """Raises OverloadedError if the event should not wait for Auth."""
        if len(work.users) > USERS_IN_AN_EVENT:
            raise OverloadedError("The change concerns many users")
        limit = _EVENTS_AT_ONCE if work.losing else _GRANTS_AT_ONCE
        with self._lock:
            if self._events_at_auth >= limit and (work.users or work.addresses):
                raise OverloadedError("Many events are waiting for Auth")
            self._events_at_auth += 1
        try:
            yield
        finally:
            with self._lock:
                self._events_at_auth -= 1

    def _sync_all(self, work: Recomputation, deadline: Deadline) -> None:
        """Takes each finished user out of the work, and raises the first error if any are left."""
        invitations = self._directory.invitations if work.addresses else None
        try:
            if invitations:
                work.add_others(invitations.invitees(work.addresses))
            self._sync_users(work, deadline)
            if invitations and work.document:  # Last, since a repetition finds its users by the bindings.
                invitations.prune(work.document, work.addresses)
        except AuthNotSetUpError as error:
            # There are no accounts to correct, so further attempts would achieve nothing.
            alert(Alert.AUTH_NOT_SET_UP, fix=str(error))

    def _sync_users(self, work: Recomputation, deadline: Deadline) -> None:
        """Syncs each user in turn, so that one user's failure does not hold up the others."""
        errors, in_a_row = [], 0
        for uid in work.users:
            loses = uid in work.losing
            try:
                self._sync.sync(uid, deadline, urgent=loses)
                if loses and work.document and self._directory.candidates:
                    self._directory.candidates.prune(uid)
            except AuthNotSetUpError:
                raise
            except Exception as error:
                errors.append(error)
                if (in_a_row := in_a_row + 1) == _FAILURES_IN_A_ROW:
                    break
            else:
                (work.losing if loses else work.others).remove(uid)
                in_a_row = 0
        if errors:
            raise errors[0]
