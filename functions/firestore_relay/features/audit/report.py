"""Defines an audit's options and results, and reports them."""

from collections.abc import Iterator
from operator import itemgetter

import msgspec

from firestore_relay.claims.comparison import Problem
from firestore_relay.core.approval import Removals
from firestore_relay.core.wording import count
from firestore_relay.features.audit.users import LIKELY_CAUSES, approval_advice
from firestore_relay.jobs.records import Job, Json
from firestore_relay.jobs.results import StepResults

SUBJECT = "claims"
# The entry of the status document that says that an audit with the present settings was clean or approved.
PROVEN = f"proven {SUBJECT}"
WRITES_PER_SECOND = 5  # A repair leaves half of Auth's quota to the triggers.
_EXAMPLES = 20


class AuditOptions(msgspec.Struct, kw_only=True):
    """Holds the flags of `claims audit`, and what upkeep adds to them."""

    repair: bool = False
    approved: bool = False
    dry_run: bool = False
    rate: float = WRITES_PER_SECOND
    # For a scheduled audit: whether an earlier one with these settings was clean or approved.
    settings_proven: bool = False
    after: dict[str, str] | None = None  # By phase, where the last scheduled audit ran out of reads.
    max_reads: int | None = None


class AuditResults(StepResults, kw_only=True):
    """Holds what a step has found or done. The job adds these up, with a count for each Problem."""

    users: int = 0
    with_claims: int = 0  # These users have or should have one of our claims.
    findings: list[Json] = []  # Each is a Mismatch.
    removals: int = 0
    removals_under_way: int = 0
    too_large: list[str] = []
    without_account: list[str] = []
    deleted_accounts: list[str] = []
    cleared_accounts: int | None = None
    malformed_permissions: int = 0
    malformed_documents: list[dict[str, str]] = []
    unscheduled: list[str] = []  # Each is a reason why an expiry task was not sent.
    repaired: int = 0
    failed: list[tuple[str, str]] = []  # Each is a uid with the reason.
    cursors: dict[str, str] | None = None


class AuditReport:
    """Interprets the results of an audit so far."""

    def __init__(self, job: Job[AuditOptions]) -> None:
        self._job = job
        totals = job.results.get(SUBJECT, {})
        self._results = results = AuditResults.of(totals)
        self.users: int = results.users
        self.counts: dict[str, int] = {problem.value: totals.get(problem.value, 0) for problem in Problem}
        self.differences = sum(self.counts.values())
        self.repaired: int = results.repaired
        # Accounts that have nothing to do with our claims must not make the loss of all staff look small.
        checked = results.with_claims or self.users
        self.losing: int = results.removals
        # A removal that the functions have made since, or are making, is not the audit's to approve.
        self.removals = Removals(self.losing - results.removals_under_way, checked)
        # Accounts that are gone, and for which we still keep a signal or a list.
        self.deleted_accounts: list[str] = sorted(set(results.deleted_accounts))
        self._deletions = Removals(len(self.deleted_accounts), len(self.deleted_accounts) + self.users)
        self.next_after: dict[str, str] | None = results.cursors

    @property
    def clean(self) -> bool:
        """Says whether nothing is left to repair."""
        return self.repaired >= self.differences

    @property
    def whole(self) -> bool:
        """Says whether the audit covered every document and user."""
        return not (self._job.options.after or self.next_after)

    @property
    def awaits_approval(self) -> int:
        """Counts the removals that await approval."""
        options = self._job.options
        unproven = self._job.scheduled and not options.settings_proven
        waits = options.repair and not options.approved and (unproven or self.removals.need_approval)
        return self.removals.number if waits else 0

    @property
    def deletions_wait(self) -> bool:
        """Says whether so many accounts are gone that deleting their state needs approval."""
        return self._deletions.need_approval and not self._job.options.approved

    @property
    def cause(self) -> str:
        """Explains why the removals await approval."""
        if self.removals.need_approval:
            return LIKELY_CAUSES
        return "No audit with these params has been clean or approved yet. Other code may set such claims."

    @property
    def changed_claims(self) -> list[Json]:
        """Returns the findings that are about claims, and not only about a signal."""
        return [each for each in self._findings() if each["problem"] != Problem.UNSIGNALLED]

    def as_json(self) -> Json:
        """Returns what `--json` prints."""
        results = self._results
        return {
            "users": self.users,
            **self.counts,
            "findings": self._findings(),
            "too_large": results.too_large,
            "without_account": sorted(set(results.without_account)),
            "malformed_permissions": results.malformed_permissions,
            "malformed_documents": results.malformed_documents,
            "repaired": self.repaired,
            "failed": dict(results.failed),
            "awaits_approval": self.awaits_approval,
            "dry_run": self._job.options.dry_run,
            "clean": self.clean and self._job.state == "done",
            **({"deleted_accounts": self.deleted_accounts} if self.deleted_accounts else {}),
        }

    def lines(self) -> Iterator[str]:
        """Yields a line for each finding, and then what became of them."""
        options = self._job.options
        for each in self._findings():
            note = "  (has access that Firestore does not grant)" if each["removes_access"] else ""
            yield f"{each['problem']:<12}{each['uid']}{note}"
        counts = ", ".join(f"{users:,} {problem}" for problem, users in self.counts.items() if users)
        yield f"Compared {count(self.users, 'user')}: {counts or 'all claims match Firestore'}."
        if cleared := self._results.cleared_accounts:
            yield f"Deleted the signals and lists of {count(cleared, 'deleted account')}."
        if not self.differences:
            return
        differing = count(self.differences, "user")
        if not options.repair:
            yield "Run this again with --repair to correct them."
        elif options.dry_run:
            yield f"Would repair {differing}, of whom {self.losing:,} lose access."
        else:
            yield f"Repaired {self.repaired:,} of {differing}."
        if self._results.failed:
            yield "Remove the cause and run this again: it continues with the users that are left."

    def warnings(self) -> Iterator[str]:
        """Yields what no repair can correct."""
        results = self._results
        for what, uids in (
            ("Users whose rightful claims exceed Auth's 1000 bytes", results.too_large),
            ("Users with access but no Auth account", sorted(set(results.without_account))),
        ):
            if uids:
                more = " and more (--json lists them)" if len(uids) > _EXAMPLES else ""
                yield f"{what}: {', '.join(map(repr, uids[:_EXAMPLES]))}{more}"
        if self.deleted_accounts and results.cleared_accounts is None:
            flags = "--repair --yes" if self._deletions.need_approval else "--repair"
            number = self._deletions.number
            yield f"Deleted accounts that still have a signal or a list: {number:,}. {flags} deletes those."
        for reason in set(results.unscheduled):
            yield f"The tasks that end access at its time could not be scheduled. {reason}"
        named = results.malformed_documents[:_EXAMPLES]
        yield from (f"{each['path']} grants nothing: {each['reason']}" for each in named)
        if others := results.malformed_permissions - len(named):
            yield f"{others:,} more documents are malformed (--json lists them)"

    def problems(self) -> Iterator[str]:
        """Yields what is left for a person to do."""
        yield from (f"{uid} was not repaired. {reason}" for uid, reason in self._results.failed)
        if self.awaits_approval:
            yield approval_advice(self.removals, self.cause)

    def _findings(self) -> list[Json]:
        by_uid = sorted(self._results.findings, key=itemgetter("uid"))
        return sorted(by_uid, key=itemgetter("removes_access"), reverse=True)
