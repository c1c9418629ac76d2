"""Confirms and repairs what an audit has found, at a pace that leaves Auth's quota to the triggers.

The steps run one after another, so that however many instances there are, they keep to one share of
Auth's quota.
"""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from firestore_relay.claims.comparison import Mismatch, UserFacts, look_up
from firestore_relay.claims.policy import Policy
from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import OutageError, RelayError, describe
from firestore_relay.features.audit.report import SUBJECT, AuditOptions, AuditReport, AuditResults
from firestore_relay.features.audit.survey import without_account
from firestore_relay.jobs.plan import Outcome, Work
from firestore_relay.services import Services
from firestore_relay.services.needs import AuditServices

_FIRST_PAGE = f"{SUBJECT}-compare"
_REPAIRS_IN_A_STEP = 100
# For so many seconds after a function has written a signal, its task may still wait for Auth's quota.
_UNDER_WAY = 3600
# So many failures in a row have a common cause, such as a missing role.
MAX_FAILURES_IN_A_ROW = 10


@dataclass
class ClaimRepairs:
    """Reports what became of the users whom a repair reached."""

    repaired: int = 0
    failed: list[tuple[str, str]] = field(default_factory=list)  # Each uid with the reason.
    gave_up: bool = False


def confirm_removals(services: Services, work: Work[AuditOptions]) -> Outcome:
    """Looks again at the users of a page who would lose access, if so many would that a person must agree.

    The survey is older than the comparison, so a user who changed in between can look like one of them.
    """
    if not (work.step.task or AuditReport(work.job).awaits_approval):
        return Outcome()
    findings, later_pages = _findings_of_page(work, work.step.task.get("page", _FIRST_PAGE))
    uids = [each.uid for each in findings if each.removes_access]
    directory = services.directory()
    users = look_up(directory, services.signals(), services.accounts(uids))
    confirmed = sum(_is_left_to_the_audit(user, directory.policy) for user in users)
    results = AuditResults(removals_under_way=len(uids) - confirmed)
    return Outcome(results.as_json(), [{"page": page} for page in later_pages])


def _is_left_to_the_audit(user: UserFacts, policy: Policy) -> bool:
    """Says whether a removal is due, and no fresh signal shows that the functions are making it."""
    found, checked = user.finding(policy), user.signal and user.signal.checked
    under_way = checked and time.time() - checked < _UNDER_WAY and user.rules_agree
    return bool(
        found
        and found.removes_access
        and not (under_way and policy.keeps_mirrored(user.current, user.access))
    )


def repair_findings(services: Services, work: Work[AuditOptions]) -> Outcome:
    """Goes along the pages for the removals, which matter most, and then again for the other findings."""
    report, options, task = AuditReport(work.job), work.job.options, work.step.task
    # With a person there to decide, settings that look wrong grant nothing either.
    stops = report.awaits_approval and not work.job.scheduled
    if not (options.repair and report.differences) or options.dry_run or stops:
        return Outcome()
    if not task:
        removals_first = report.losing and not report.awaits_approval
        task = {"page": _FIRST_PAGE, "only": "removals" if removals_first else "others"}
    # A task that was stored without `only` is for both.
    only, start = task.get("only", "others" if report.awaits_approval else None), task.get("start", 0)
    findings, later_pages = _findings_of_page(work, task["page"])
    left = [each for each in findings if only in (None, "removals" if each.removes_access else "others")]
    left = left[start:]

    done = repair_users(services, left[:_REPAIRS_IN_A_STEP], options.rate, work.deadline)
    result = AuditResults(repaired=done.repaired, failed=done.failed).as_json()
    handled = done.repaired + len(done.failed)
    if done.gave_up and not work.limits.remote:
        return Outcome(result)
    if done.gave_up and not done.repaired:
        raise OutageError(f"Every repair fails. {done.failed[0][1]}")
    if handled < len(left):
        tasks = [task | {"start": start + handled}]
    elif only == "removals" and not later_pages:
        tasks = [{"page": _FIRST_PAGE, "only": "others"}]
    else:
        tasks = [task | {"page": page, "start": 0} for page in later_pages]
    return Outcome(result, tasks, handled)


def repair_users(
    services: AuditServices,
    findings: Iterable[Mismatch],
    writes_per_second: float,
    deadline: Deadline,
    clock: Callable[[], float] = time.monotonic,
    sleep: Callable[[float], None] = time.sleep,
) -> ClaimRepairs:
    """Syncs the users in order, until the deadline. A sync reads afresh, so an old finding does no harm."""
    repairs, failures_in_a_row = ClaimRepairs(), 0
    for finding in findings:
        # Revoking tokens is a second write.
        writes = 2 if finding.removes_access and services.settings.claims.revoke_on_loss else 1
        began = clock()
        try:
            if not services.claims_sync().sync(finding.uid) and not finding.removes_access:
                writes = 0  # At most the signal was written.
        except RelayError as error:
            repairs.failed.append((finding.uid, describe(error)))
            failures_in_a_row += 1
        else:
            repairs.repaired += 1
            failures_in_a_row = 0
        sleep(max(0, began + writes / writes_per_second - clock()))
        repairs.gave_up = failures_in_a_row == MAX_FAILURES_IN_A_ROW
        if repairs.gave_up or not deadline.remaining():
            break
    return repairs


def clear_deleted_accounts(services: Services, work: Work[AuditOptions]) -> Outcome:
    """Deletes what we keep about deleted accounts, after asking Auth again whether they are gone."""
    report, options = AuditReport(work.job), work.job.options
    if not (options.repair and report.deleted_accounts) or options.dry_run or report.deletions_wait:
        return Outcome()
    uids = without_account(services, report.deleted_accounts)
    services.claims_state().forget(uids)
    return Outcome(AuditResults(cleared_accounts=len(uids)).as_json())


def _findings_of_page(work: Work[AuditOptions], step_id: str) -> tuple[list[Mismatch], list[str]]:
    """Returns the findings for a page of users, and the step of the next page if there is one."""
    step = work.earlier(step_id)
    later = step.next
    if "findings" not in step.kept:
        step, later = work.earlier(later[0]), later[1:]
    return [Mismatch(*each) for each in step.kept["findings"]], later
