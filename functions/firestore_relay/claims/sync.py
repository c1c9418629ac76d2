"""Makes one user's claims equal to what Firestore grants, without a lock.

Auth has no compare-and-set, so a slow instance can overwrite newer claims with older ones. Hence
whoever writes reads Firestore again afterwards, and goes on until it finds what it acted on. The
last writer is then always right, and one that dies before it has checked gets its event again.

The signal and the revocation wait for that check. Otherwise a slow instance's brief step back
would look like a loss of access, and two approvals in a row could sign a user out. The access that
security rules read waits for no Auth write; `signals.py` says why it never steps back.
"""

import random
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from operator import not_

import tenacity

from firestore_relay.adapters.auth import Auth, CustomClaims, UserNotFoundError
from firestore_relay.claims.directory import Directory
from firestore_relay.claims.expiry import ExpiryTasks
from firestore_relay.claims.pacer import Pacer, QuotaSlot
from firestore_relay.claims.policy import NOTHING, Access, same
from firestore_relay.claims.retry import Retry
from firestore_relay.claims.signals import Closed, SignalRecord, Signals
from firestore_relay.core import budget
from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import ConflictError, RelayError
from firestore_relay.core.logs import Alert, alert, log
from firestore_relay.settings.claims.model import Claims

BUDGET = int(budget.BUDGET.claims)
MAX_READ_AGE = 5
MAX_PASSES = 25
# While a user's documents keep changing, a pass waits up to this long for them to rest.
_LONGEST_PAUSE = 3


@dataclass
class _SyncState:
    """Holds what the passes of one sync share."""

    uid: str
    record: SignalRecord  # As the last pass read or wrote it.
    deadline: Deadline
    slot: QuotaSlot
    listed_customer: str | None
    # A slower instance may overwrite these claims without ever seeing them.
    written: list[CustomClaims] = field(default_factory=list)
    # Claims whose tokens we have revoked since our last write.
    revoked: list[CustomClaims] = field(default_factory=list)
    access: Access = NOTHING  # As the last pass read it.


class ClaimsSync:
    """Writes all claims: triggers, commands and the audit all go through it."""

    def __init__(
        self,
        settings: Claims,
        directory: Directory,
        auth: Auth,
        signals: Signals | None,
        retry: Retry,
        pacer: Pacer,
        expiry_tasks: ExpiryTasks,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._settings = settings
        self._policy = directory.policy
        self._directory = directory
        self._auth = auth
        self._signals = signals
        self._retry = retry
        self._clock = clock
        self._pacer = pacer
        self._expiry_tasks = expiry_tasks

    def sync(
        self,
        uid: str,
        deadline: Deadline | None = None,
        *,
        urgent: bool = False,
        listed_customer: str | None = None,
    ) -> bool:
        """Makes the user's claims and signal right, and says whether the claims changed.

        `urgent` puts a likely revocation ahead of waiting grants. A caller that has just put all of a
        customer's permissions on their lists passes `listed_customer`, which saves a search for others.
        """
        deadline = deadline or Deadline(BUDGET)
        slot = QuotaSlot(self._pacer, deadline, urgent)
        state = _SyncState(uid, SignalRecord(uid), deadline, slot, listed_customer)

        def one_pass() -> bool:
            # The whole pass is retried: repeating only the write could restore what was revoked meanwhile.
            with slot:
                try:
                    return self._pass(state)
                except UserNotFoundError:
                    if self._signals and self._signals.close([uid], Closed.DELETED):
                        return False  # The uid may have got a new account since the lookup.
                    raise

        until_settled = tenacity.Retrying(
            # A conflict means that another instance changed the signal document.
            retry=tenacity.retry_if_result(not_) | tenacity.retry_if_exception_type(ConflictError),
            stop=tenacity.stop_after_attempt(MAX_PASSES),
            wait=_pause,
            before=lambda _: deadline.check(),
            sleep=self._retry.sleep,
        )
        try:
            until_settled(self._retry, one_pass)
        except UserNotFoundError:
            log.warning("User not found", extra={"uid": uid})
            return False
        except tenacity.RetryError:
            raise RelayError(f"The claims of {uid} did not settle in {MAX_PASSES} passes") from None
        self._expiry_tasks.schedule(uid, state.access)
        return bool(state.written)

    def close_deleted(self, uids: Collection[str]) -> None:
        """Closes the signals of accounts that Auth did not find, unless it finds them afterwards."""
        if self._signals and self._signals.close(uids, Closed.DELETED):
            for uid in self._retry(lambda: self._auth.accounts(uids)):
                self.sync(uid)

    def _pass(self, state: _SyncState) -> bool:
        """Reads everything afresh, acts on it, and says whether the work is finished."""
        uid, deadline, owned = state.uid, state.deadline, self._policy.owned
        deadline.check()
        began = self._clock()
        state.record = self._signals.read(uid) if self._signals else SignalRecord(uid)
        deadline.check()
        account = self._auth.account(uid)
        current = account.claims
        deadline.check()
        if self._directory.invitations:
            self._directory.invitations.accept(uid, account)
            deadline.check()
        access = state.access = self._directory.access(uid)
        deadline.check()
        if self._directory.find_unlisted(uid, current, access, state.listed_customer):
            return False
        wanted, complete = self._policy.wanted(current, access)
        if not complete:
            alert(Alert.CLAIMS_TOO_LARGE, uid=uid)

        signal = state.record.summary()
        publishes = bool(self._signals) and not signal.shows(access, account.disabled)
        state.record = state.record._replace(closed=signal.closed_for(account.disabled))
        if self._signals and publishes and not self._publish(self._signals, state, owned(current)):
            return False
        changes = not same(wanted, current)
        if changes and not self._write(state, current, wanted, began):
            return False

        outdated = [old for old in (*state.record.claims, *state.written) if not same(old, owned(wanted))]
        if (publishes or changes or outdated) and not self._still_grants(state):
            return False
        if changes or outdated:
            deadline.check()
            self._announce(state, outdated, owned(wanted))
        return True

    def _publish(self, signals: Signals, state: _SyncState, current: CustomClaims) -> bool:
        """Lets rules see the access. Returns False if the pass must start again."""
        # Until the document exists, no newer change can make our write fail.
        if state.record.version is None:
            state.record = signals.remember(state.record, current)
            if not self._still_grants(state):
                return False
            state.deadline.check()
        state.record = signals.publish(state.record, state.access)
        state.deadline.check()
        return True

    def _write(self, state: _SyncState, current: CustomClaims, wanted: CustomClaims, began: float) -> bool:
        """Replaces the claims in Auth. Returns False if the pass must start again."""
        if not state.slot.may_write():
            return False
        if self._signals:
            state.record = self._signals.remember(state.record, self._policy.owned(current))
        if (age := self._clock() - began) > MAX_READ_AGE:
            log.warning("Slow claims read", extra={"uid": state.uid, "seconds": round(age, 1)})
            if not self._still_grants(state):
                return False
        state.deadline.check()
        self._auth.set_claims(state.uid, wanted)
        state.written.append(self._policy.owned(wanted))
        state.revoked.clear()
        log.info("Claims updated", extra={"uid": state.uid})
        return True

    def _still_grants(self, state: _SyncState) -> bool:
        state.deadline.check()
        return self._directory.access(state.uid) == state.access

    def _announce(self, state: _SyncState, outdated: list[CustomClaims], claims: CustomClaims) -> None:
        """Revokes the tokens that open too much, and tells the clients to refresh theirs."""
        lost = [
            old for old in outdated if old not in state.revoked and self._policy.loses_access(old, claims)
        ]
        if lost and self._settings.revoke_on_loss:
            self._auth.revoke_tokens(state.uid)
            state.revoked += lost
            log.info("Refresh tokens revoked", extra={"uid": state.uid})
        if self._signals:
            self._signals.send(state.record, claims)  # Last, since it records that nothing is left to do.


def _pause(passes: tenacity.RetryCallState) -> float:
    """Returns the wait before the next pass. The second follows at once, since one change is common."""
    done = passes.attempt_number
    return min(0.05 * 2.0**done, _LONGEST_PAUSE) * random.uniform(0.5, 1) if done > 1 else 0
