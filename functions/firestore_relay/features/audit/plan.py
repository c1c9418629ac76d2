"""The claims audit. Steps survey the documents, compare pages of users, and then repair those who differ.

Users change while it runs, so a finding is only a suspicion. A repair reads afresh, as a trigger does.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from firestore_relay.adapters.auth import Account
from firestore_relay.adapters.firestore.scan import Scan
from firestore_relay.adapters.firestore.scan_range import ScanRange
from firestore_relay.changelog.events import Document
from firestore_relay.claims.addresses import without_addresses
from firestore_relay.claims.comparison import UserFacts
from firestore_relay.claims.signals import SELECTED, Closed
from firestore_relay.claims.sources.source import GrantSource
from firestore_relay.core.errors import RelayError, describe
from firestore_relay.features.audit.lookups import LookedUpGrants, RememberedGrants
from firestore_relay.features.audit.repair_phases import (
    clear_deleted_accounts,
    confirm_removals,
    repair_findings,
)
from firestore_relay.features.audit.report import PROVEN, SUBJECT, AuditOptions, AuditReport
from firestore_relay.jobs.plan import Ending, Outcome, Phases, Plan, Work
from firestore_relay.jobs.records import Job, Json
from firestore_relay.jobs.stepping import along_collection, first_task
from firestore_relay.services import Services
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.settings.values import FieldPath
from firestore_relay.upkeep.findings import Check, conclude

_PAGE = 1000  # Auth's limit.


class _Survey(NamedTuple):
    collection: CollectionPattern
    fields: Sequence[FieldPath] | None
    read: Callable[[Iterable[Document], AuditOptions], Json]


class AuditPlan(Plan[AuditOptions]):
    """Compares every user's claims with Firestore, and repairs those that differ.

    A plan that is `in_process` remembers what it reads, and so serves one job only.
    """

    kind = "audit"
    options = AuditOptions

    def __init__(self, services: Services, *, in_process: bool = False) -> None:
        self._services = services
        self._directory = services.directory()
        self._grants = RememberedGrants(services) if in_process else LookedUpGrants(services)
        self._surveys = {
            f"survey{number}": _Survey(source.collection, source.fields, partial(self._read_grants, source))
            for number, source in enumerate(self._directory.sources)
        }
        if signals := services.signals():
            self._surveys["signals"] = _Survey(signals.collection, SELECTED, self._read_signals)
        if lists := self._directory.candidates:
            self._surveys["lists"] = _Survey(lists.collection, None, self._read_lists)

    @property
    def phases(self) -> Phases[AuditOptions]:
        surveys = {phase: partial(self._survey, survey) for phase, survey in self._surveys.items()}
        return {
            **surveys,
            "compare": self._compare,
            "confirm": partial(confirm_removals, self._services),
            "repair": partial(repair_findings, self._services),
            "delete": partial(clear_deleted_accounts, self._services),
        }

    def target(self, subject: str) -> str:
        return " and ".join(source.collection.documents for source in self._directory.sources) or "no claims"

    def report(self, job: Job[AuditOptions]) -> Json:
        return AuditReport(job).as_json()

    def lines(self, job: Job[AuditOptions]) -> Iterable[str]:
        return AuditReport(job).lines()

    def warnings(self, job: Job[AuditOptions]) -> Iterable[str]:
        return AuditReport(job).warnings()

    def problems(self, job: Job[AuditOptions]) -> Iterable[str]:
        return AuditReport(job).problems()

    def ending(self, job: Job[AuditOptions]) -> Ending:
        if job.options.dry_run or not self._services.settings.state:
            return Ending()
        report = AuditReport(job)
        check = Check(
            key=f"audit {SUBJECT}",
            about={},
            counts={"users": report.users, **report.counts},
            differences=report.differences,
            unrepaired=report.differences - report.repaired,
            awaits_approval=report.withheld,
            command="firestore-relay claims audit --remote --repair",
            covered=lambda example: False,
            checked=report.removals.checked,
            cause=report.cause,
            whole=report.whole,
            next_after=report.next_after,
        )
        ending = conclude(self._services, job, [check])
        if report.whole and (report.clean or (job.options.repair and job.options.approved)):
            proven = self._services.status_store().entry(PROVEN)
            return ending._replace(writes=chain(ending.writes, [proven]))
        return ending

    def _read_grants(self, source: GrantSource, documents: Iterable[Document], options: AuditOptions) -> Json:
        flaws, absent = self._grants.survey(source, documents, options)
        stored = isinstance(self._grants, LookedUpGrants)  # A deployed job's results are part of our state.
        shown = without_addresses if stored and self._directory.invitations else str
        return {
            "malformed_permissions": len(flaws),
            "malformed_documents": [{"path": shown(path), "reason": flaw} for path, flaw in flaws.items()],
            "without_account": absent,
        }

    def _read_signals(self, documents: Iterable[Document], options: AuditOptions) -> Json:
        return {"deleted_accounts": self._grants.survey_signals(documents)}

    def _read_lists(self, documents: Iterable[Document], options: AuditOptions) -> Json:
        return {"deleted_accounts": self._grants.survey_lists(documents)}

    def _survey(self, survey: _Survey, work: Work[AuditOptions]) -> Outcome:
        firestore = self._services.firestore(self._services.settings.database)

        def read(part: ScanRange) -> tuple[Json, Scan]:
            scan = part.scan(firestore, survey.collection, survey.fields)
            return survey.read((document for document, _ in scan), work.job.options), scan

        reads = _share_of_reads(work, len(self._surveys))
        first = partial(first_task, firestore, survey.collection, _cursor(work), reads)
        size = min(work.limits.step_documents, self._grants.documents_in_a_step)
        outcome = along_collection(work, firestore, survey.collection, size, read, first)
        if through := outcome.result.pop("through", None):
            outcome.result["cursors"] = {work.job.phase: through}
        return outcome

    def _compare(self, work: Work[AuditOptions]) -> Outcome:
        """A step lists a page of users. On a deploy it hands their uids to another, so that pages overlap."""
        task, grants, repair_lists = work.step.task, self._grants, not work.job.options.dry_run
        if isinstance(grants, RememberedGrants):
            page, token = self._page(task.get("token"), _PAGE)
            outcome = self._judge(grants.users(page, repair_lists=repair_lists), work.job.options)
            if token:
                return outcome._replace(next=[{"token": token}])
            absent = {
                "without_account": grants.never_compared(),
                "deleted_accounts": grants.deleted_accounts(),
            }
            return outcome._replace(result=outcome.result | absent)
        if "uids" in task:
            return self._judge(grants.users(task["uids"], repair_lists=repair_lists), work.job.options)

        task = task or {"token": _cursor(work), "left": _share_of_reads(work, grants.reads_for_a_user)}
        left = task["left"]
        size = min(work.limits.step_documents, _PAGE, left or _PAGE)
        page, token = self._page(task["token"], size)
        tasks: list[Json] = [{"uids": list(page)}]
        if token and left and left <= size:
            return Outcome({"cursors": {work.job.phase: token}}, tasks)
        return Outcome(next=[*tasks, {"token": token, "left": left and left - size}] if token else tasks)

    def _page(self, token: str | None, size: int) -> tuple[dict[str, Account], str | None]:
        return self._services.auth_retry()(partial(self._services.auth().page, token, size))

    def _judge(self, users: Iterable[UserFacts], options: AuditOptions) -> Outcome:
        policy, counts = self._directory.policy, Counter[str]()
        findings, too_large, ending, disabled = [], [], [], []
        for user in users:
            wanted, complete = policy.wanted(user.held, user.access)
            if found := user.finding(policy):
                findings.append(found)
            if user.account.disabled and not user.rules_agree:
                disabled.append(user.uid)
            if user.access.ends:
                ending.append(user)
            if not complete:
                too_large.append(user.uid)
            counts["users"] += 1
            counts["with_claims"] += bool(policy.owned(user.held) or policy.owned(wanted))
        counts.update(found.problem.value for found in findings)
        counts["removals"] = sum(found.removes_access for found in findings)
        result = {**counts, "too_large": too_large, "findings": [found._asdict() for found in findings]}
        if options.repair and not options.dry_run:
            if (
                signals := self._services.signals()
            ):  # No wrong setting can disable an account, so this never waits.
                signals.close(disabled, Closed.DISABLED)
            result["unscheduled"] = self._schedule_ends(ending)
        return Outcome(result, documents=counts["users"], kept={"findings": sorted(findings)})

    def _schedule_ends(self, users: Iterable[UserFacts]) -> list[str]:
        """Replaces any task that was lost. It gives the reason for a failure, which holds up no repair."""
        try:
            for user in users:
                self._services.expiry_tasks().schedule(user.uid, user.access)
        except RelayError as error:
            return [describe(error)]
        return []


def _cursor(work: Work[AuditOptions]) -> str | None:
    return (work.job.options.after or {}).get(work.job.phase)


def _share_of_reads(work: Work[AuditOptions], parts: int) -> int | None:
    """Half of the reads are for the surveys, and half for the users."""
    budget = work.job.options.max_reads
    return budget and max(1, budget // (2 * parts))
