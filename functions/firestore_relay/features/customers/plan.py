"""Recomputes a customer's members in a job: all signals first, then Auth's removals, then its grants.

Auth's steps run one after another, so that one instance's pace decides how much of the quota they take.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Literal

import msgspec

from firestore_relay.claims.batches import batches
from firestore_relay.claims.comparison import UserFacts, look_up
from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import RelayError, SettingsError
from firestore_relay.features.customers.members import affected_members
from firestore_relay.jobs.plan import Outcome, Phases, Plan, Work
from firestore_relay.jobs.records import Job, Json
from firestore_relay.jobs.results import StepResults
from firestore_relay.services import Services
from firestore_relay.settings.upkeep import WORK_TIMEOUT

_MEMBERS_IN_A_STEP = 1000
# So many are enough to use Auth's whole quota while each sync waits for its reads.
_SYNCS_AT_ONCE = 16
# The first syncs need not wait until the whole share is compared.
_COMPARED_AT_ONCE = 100


class MembersOptions(msgspec.Struct, kw_only=True):
    """Says whose members to recompute."""

    customer: str
    published: bool = False  # Whether the trigger has already written their signals.


class MembersResults(StepResults):
    """Counts a customer's members, and those whose claims were corrected."""

    members: int = 0
    removals: int = 0
    grants: int = 0
    settled_shares: dict[str, bool] = {}  # These shares had nothing but removals.


class MembersPlan(Plan[MembersOptions]):
    """Makes the signals and claims of a customer's members equal to what Firestore grants them now."""

    kind = "members"
    options = MembersOptions

    def __init__(self, services: Services) -> None:
        self._services = services

    @property
    def phases(self) -> Phases[MembersOptions]:
        return {
            "signals": self._signals,
            "removals": partial(self._claims, removals=True),
            "grants": partial(self._claims, removals=False),
        }

    def target(self, subject: str) -> str:
        return "a customer's members"  # Each step reads afresh, so it is right under any settings.

    def report(self, job: Job[MembersOptions]) -> Json:
        found = MembersResults.of(job.results.get(job.subject, {}))
        counts = {"members": found.members, "removals": found.removals, "grants": found.grants}
        return {"customer": job.options.customer, **counts, "clean": job.state == "done"}

    def lines(self, job: Job[MembersOptions]) -> Iterable[str]:
        yield (
            "Recomputed the {members:,} members of {customer}: {removals:,} lost access, and {grants:,} "
            "others changed."
        ).format_map(self.report(job))

    def _signals(self, work: Work[MembersOptions]) -> Outcome:
        """Writes a share of the signals. The first step finds the members and divides them into shares."""
        if uids := work.step.task.get("uids"):
            if not work.job.options.published:
                self._services.signal_publisher().publish(uids, work.deadline)
            return Outcome()
        if not (shop := self._services.directory().shop):
            raise SettingsError("SHOP_USERS_COLLECTION is empty now")
        deadline = Deadline(WORK_TIMEOUT - 60)
        members = affected_members(shop, work.job.options.customer, None, deadline)
        if shop.invitations and members.addresses:
            if not work.job.options.published:  # Rules must not wait for Auth to answer.
                self._services.signal_publisher().publish(members.users, deadline)
            members.add_others(shop.invitations.invitees(members.addresses))
        shares = batches(members.users, _MEMBERS_IN_A_STEP)
        return Outcome(MembersResults(len(members.users)).as_json(), [{"uids": share} for share in shares])

    def _claims(self, work: Work[MembersOptions], *, removals: bool) -> Outcome:
        """Corrects the claims of one share. The next step compares an unfinished share again."""
        shares = work.earlier(f"{work.job.subject}-signals").next
        settled = MembersResults.of(work.so_far).settled_shares
        left = [n for n in range(work.step.task.get("share", 0), len(shares)) if str(n) not in settled]
        if not left:
            return Outcome()
        users = self._look_up(work.earlier(shares[left[0]]).task["uids"])
        errors: list[RelayError] = []
        with ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
            counts = Counter(pool.map(partial(self._correct, work, errors, removals=removals), users))
        if errors and not counts["synced"]:
            raise errors[0]
        result = (
            MembersResults(removals=counts["synced"]) if removals else MembersResults(grants=counts["synced"])
        )
        if not counts["unfinished"]:
            number = left.pop(0)
            if removals and not counts["deferred"]:
                result.settled_shares = {str(number): True}
        return Outcome(result.as_json(), [{"share": left[0]}] if left else [], counts["synced"])

    def _correct(
        self, work: Work[MembersOptions], errors: list[RelayError], user: UserFacts, *, removals: bool
    ) -> Literal["right", "synced", "unfinished", "deferred"]:
        services = self._services
        found = user.finding(services.directory().policy)
        if removals and not (found and found.removes_access):
            return "deferred" if found or user.access.ends else "right"
        if not found:  # Their access may have a new end all the same.
            services.expiry_tasks().schedule(user.uid, user.access)
            return "right"
        if len(errors) >= _SYNCS_AT_ONCE or not work.deadline.remaining():
            return "unfinished"
        try:
            services.claims_sync().sync(user.uid, urgent=removals, listed_customer=work.job.options.customer)
        except RelayError as error:
            errors.append(error)
            return "unfinished"
        return "synced"

    def _look_up(self, uids: list[str]) -> Iterator[UserFacts]:
        services = self._services
        for some in batches(uids, _COMPARED_AT_ONCE):
            accounts = services.accounts(some)
            services.claims_sync().close_deleted(set(some).difference(accounts))
            yield from look_up(services.directory(), services.signals(), accounts)
