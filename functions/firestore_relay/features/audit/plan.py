"""Plans the claims audit: its steps survey the documents, compare pages of users, and repair them.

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
from firestore_relay.claims.batches import batches
from firestore_relay.claims.comparison import UserFacts
from firestore_relay.claims.signals import SELECTED, Closed
from firestore_relay.core.errors import RelayError, describe
from firestore_relay.features.audit.repair import (
    clear_deleted_accounts,
    confirm_removals,
    repair_findings,
)
from firestore_relay.features.audit.report import PROVEN, SUBJECT, AuditOptions, AuditReport, AuditResults
from firestore_relay.features.audit.survey import Survey
from firestore_relay.jobs.plan import Ending, Outcome, Phases, Plan, Work
from firestore_relay.jobs.records import Job, Json
from firestore_relay.jobs.results import add
from firestore_relay.jobs.stepping import along_collection, first_task
from firestore_relay.services import Services
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.settings.values import FieldPath
from firestore_relay.upkeep.findings import Check, conclude

_PAGE = 1000  # Auth's limit.
_DOCUMENTS_IN_A_STEP = 1000  # A deployed step also asks Auth about all their users.


class _SurveyPhase(NamedTuple):
    collection: CollectionPattern
    fields: Sequence[FieldPath] | None
    read: Callable[[Iterable[Document], AuditOptions], AuditResults]


class AuditPlan(Plan[AuditOptions]):
    """Compares every user's claims with Firestore, and repairs those that differ.

    A plan that is `in_process` remembers what it reads, and so serves one job only.
    """

    kind = "audit"
    options = AuditOptions

    def __init__(self, services: Services, *, in_process: bool = False) -> None:
        self._services = services
        self._directory = services.directory()
        self._in_process = in_process
        survey = self._survey = Survey(services, cached=in_process)
        self._survey_phases = {
            f"survey{number}": _SurveyPhase(each.collection, each.fields, partial(survey.read_grants, each))
            for number, each in enumerate(self._directory.sources)
        }
        if signals := services.signals():
            self._survey_phases["signals"] = _SurveyPhase(signals.collection, SELECTED, survey.read_signals)
        if lists := self._directory.candidates:
            self._survey_phases["lists"] = _SurveyPhase(lists.collection, None, survey.read_lists)

    @property
    def phases(self) -> Phases[AuditOptions]:
        return {
            **{name: partial(self._scan, phase) for name, phase in self._survey_phases.items()},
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
            awaits_approval=report.awaits_approval,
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

    def _scan(self, phase: _SurveyPhase, work: Work[AuditOptions]) -> Outcome:
        firestore = self._services.firestore(self._services.settings.database)

        def read(part: ScanRange) -> tuple[Json, Scan]:
            scan = part.scan(firestore, phase.collection, phase.fields)
            result: Json = {}
            for documents in batches((document for document, _ in scan), _DOCUMENTS_IN_A_STEP):
                result = add(result, phase.read(documents, work.job.options).as_json(), room=None)
            return result, scan

        reads = _share_of_reads(work, len(self._survey_phases))
        first = partial(first_task, firestore, phase.collection, _cursor(work), reads)
        most = work.limits.step_documents
        size = most if self._in_process else min(most, _DOCUMENTS_IN_A_STEP)
        outcome = along_collection(work, firestore, phase.collection, size, read, first)
        if through := outcome.result.pop("through", None):
            outcome.result["cursors"] = {work.job.phase: through}
        return outcome

    def _compare(self, work: Work[AuditOptions]) -> Outcome:
        """Lists a page of users. A deployed step leaves their comparison to another, so pages overlap."""
        task, services = work.step.task, self._services
        if "uids" in task:
            return self._compare_users(services.accounts(task["uids"]), work.job.options)

        task = task or {"token": _cursor(work), "left": _share_of_reads(work, self._survey.reads_for_a_user)}
        left = task["left"]
        size = min(work.limits.step_documents, _PAGE, left or _PAGE)
        page, token = services.auth_retry()(partial(services.auth().page, task["token"], size))
        if self._in_process:
            outcome = self._compare_users(page, work.job.options)
        else:
            outcome = Outcome(next=[{"uids": list(page)}])
        if token and left and left <= size:
            return outcome._replace(result={**outcome.result, "cursors": {work.job.phase: token}})
        later: list[Json] = [{"token": token, "left": left and left - size}] if token else []
        return outcome._replace(next=[*outcome.next, *later])

    def _compare_users(self, accounts: dict[str, Account], options: AuditOptions) -> Outcome:
        policy, results = self._directory.policy, AuditResults(users=len(accounts))
        findings, ending, disabled = [], [], []
        for user in self._survey.users(accounts, options):
            wanted, complete = policy.wanted(user.current, user.access)
            if found := user.finding(policy):
                findings.append(found)
            if user.account.disabled and not user.rules_agree:
                disabled.append(user.uid)
            if user.access.ends:
                ending.append(user)
            if not complete:
                results.too_large.append(user.uid)
            results.with_claims += bool(policy.owned(user.current) or policy.owned(wanted))
        results.removals = sum(found.removes_access for found in findings)
        results.findings = [found._asdict() for found in findings]
        if options.repair and not options.dry_run:
            if signals := self._services.signals():
                # No wrong setting can disable an account, so this never waits for approval.
                signals.close(disabled, Closed.DISABLED)
            results.unscheduled = self._schedule_ends(ending)
        result = results.as_json() | Counter(found.problem.value for found in findings)
        return Outcome(result, documents=len(accounts), kept={"findings": sorted(findings)})

    def _schedule_ends(self, users: Iterable[UserFacts]) -> list[str]:
        """Replaces any task that was lost, and returns the reason for a failure, which stops no repair."""
        try:
            for user in users:
                self._services.expiry_tasks().schedule(user.uid, user.access)
        except RelayError as error:
            return [describe(error)]
        return []


def _cursor(work: Work[AuditOptions]) -> str | None:
    return (work.job.options.after or {}).get(work.job.phase)


def _share_of_reads(work: Work[AuditOptions], parts: int) -> int | None:
    """Divides half of the read budget among the parts. The surveys and the users each get one half."""
    budget = work.job.options.max_reads
    return budget and max(1, budget // (2 * parts))
