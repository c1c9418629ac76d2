"""Finds out from an event whose claims to recompute. It says nothing about what they become."""

from collections.abc import Callable

from firestore_relay.changelog.events import Event, decode_change, paths_in_header
from firestore_relay.claims.addresses import without_addresses
from firestore_relay.claims.directory import Directory
from firestore_relay.claims.fan_out import FanOut, KnownChange, Recomputation
from firestore_relay.claims.policy import NOTHING, Access
from firestore_relay.claims.sources.source import GrantDocument, GrantSource
from firestore_relay.claims.sync import BUDGET
from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import SettingsError
from firestore_relay.core.logs import log
from firestore_relay.settings.claims.model import Claims

# This entry of the status document says when an event last left it unknown who may have lost access.
AUDIT_REQUESTED = "audit_requested"


class ClaimsTriggers:
    """Handles the events of the collections that grant access."""

    def __init__(
        self,
        settings: Claims,
        directory: Directory,
        fan_out: FanOut,
        request_audit: Callable[[], None],
        budget: float = BUDGET,
    ) -> None:
        self._settings = settings
        self._directory = directory
        self._fan_out = fan_out
        self._request_audit = request_audit
        self._budget = budget

    def permission_changed(self, event: Event) -> None:
        """Handles a write to SHOP_USERS_COLLECTION."""
        self._changed(self._directory.shop, event)

    def erp_user_changed(self, event: Event) -> None:
        """Handles a write to ERP_USERS_COLLECTION."""
        self._changed(self._directory.erp, event)

    def profile_changed(self, event: Event) -> None:
        """Handles a write to USER_CLAIMS_COLLECTION."""
        self._changed(self._directory.profiles, event)

    def _changed(self, source: GrantSource | None, event: Event) -> None:
        if source is None:
            raise SettingsError("This function is off, because its param is empty.")
        deadline, change = Deadline(self._budget), decode_change(event)
        if not change.documents:
            self._without_payload(source, event, deadline)
            return
        name = change.documents[-1].name
        before, after = (side and source.read(side) for side in (change.before, change.after))
        if source.collection is self._settings.erp_users and not source.uid_in(name):
            log.warning("Skipped an ERP user whose id cannot be a uid", extra={"document_name": name})
        elif after and after.flaw:
            name = without_addresses(name) if self._settings.email_field else name
            log.warning("Skipped a malformed permission", extra={"document_name": name, "reason": after.flaw})
        work, unchanged = _affected_users(before, after, source.syncs_unchanged or not (before and after))
        if source is self._directory.shop and (side := after or before):
            work.document = side.path
            work.addresses = sorted({each.address for each in (before, after) if each and each.address})
        self._fan_out.handle_event(work, deadline, KnownChange(after if work.document else None, unchanged))

    def _without_payload(self, source: GrantSource, event: Event, deadline: Deadline) -> None:
        """Handles an event whose payload Eventarc dropped.

        The document names only its present users. Unless its path names the user, an audit finds the former.
        """
        log.warning(
            "Event without a payload", extra={"event_id": event["id"], "fix": "firestore-relay claims audit"}
        )
        for path in paths_in_header(event):
            work = Recomputation(losing=list(filter(None, [source.uid_in(path)])))
            if source is self._directory.shop:
                work.document = path
            self._fan_out.handle_event(work, deadline)
            if work.document and not source.uid_in(path):
                self._request_audit()


def _affected_users(
    before: GrantDocument | None, after: GrantDocument | None, unchanged_too: bool
) -> tuple[Recomputation, set[str]]:
    """Finds the users whom the write may matter to, and those of them whose grant it leaves as it was."""
    work, unchanged = Recomputation(), set()
    for uid in dict.fromkeys(uid for side in (before, after) if side for uid in side.uids):
        old, new = (side.basis(uid) if side else NOTHING for side in (before, after))
        if isinstance(old, Access) and isinstance(new, Access):
            loses = old.exceeds(new)
        else:  # A customer's document has a say, and may have changed since.
            loses = old not in (NOTHING, new)
        if old == new:
            unchanged.add(uid)
        if unchanged_too or old != new:
            (work.losing if loses else work.others).append(uid)
    return work, unchanged
