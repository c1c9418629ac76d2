"""The audit's last phases, which confirm and repair what it has found.

Their steps run one after another, so that however many instances there are, they keep to one share of
Auth's quota.
"""

import time

from firestore_relay.claims.comparison import Mismatch, UserFacts, look_up
from firestore_relay.claims.policy import Policy
from firestore_relay.core.errors import OutageError
from firestore_relay.features.audit.lookups import without_account
from firestore_relay.features.audit.repair import repair_users
from firestore_relay.features.audit.report import SUBJECT, AuditOptions, AuditReport
from firestore_relay.jobs.plan import Outcome, Work
from firestore_relay.services import Services

_FIRST_PAGE = f"{SUBJECT}-compare"
_REPAIRS_IN_A_STEP = 100
# For so many seconds after a function has written a signal, its task may still wait for Auth's quota.
_UNDER_WAY = 3600


def confirm_removals(services: Services, work: Work[AuditOptions]) -> Outcome:
    """Looks again at the users of a page who would lose access, if so many would that a person must agree.

    The survey is older than the comparison, so a user who changed in between can look like one of them.
    """
    if not (work.step.task or AuditReport(work.job).withheld):
        return Outcome()
    findings, later_pages = _findings_of_page(work, work.step.task.get("page", _FIRST_PAGE))
    uids = [each.uid for each in findings if each.removes_access]
    directory = services.directory()
    users = look_up(directory, services.signals(), services.accounts(uids))
    confirmed = sum(_is_left_to_the_audit(user, directory.policy) for user in users)
    return Outcome({"removals_under_way": len(uids) - confirmed}, [{"page": page} for page in later_pages])


def _is_left_to_the_audit(user: UserFacts, policy: Policy) -> bool:
    """A fresh signal that agrees with us shows that the functions have decided on the same removal."""
    found, checked = user.finding(policy), user.signal and user.signal.checked
    under_way = checked and time.time() - checked < _UNDER_WAY and user.rules_agree
    return bool(
        found and found.removes_access and not (under_way and policy.keeps_mirrored(user.held, user.access))
    )


def repair_findings(services: Services, work: Work[AuditOptions]) -> Outcome:
    """Goes along the pages for the removals, which matter most, and then again for the other findings."""
    report, options, task = AuditReport(work.job), work.job.options, work.step.task
    # With a person there to decide, settings that look wrong grant nothing either.
    stops = report.withheld and not work.job.scheduled
    if not (options.repair and report.differences) or options.dry_run or stops:
        return Outcome()
    if not task:
        removals_first = report.losing and not report.withheld
        task = {"page": _FIRST_PAGE, "only": "removals" if removals_first else "others"}
    # A task that was stored without `only` is for both.
    only, start = task.get("only", "others" if report.withheld else None), task.get("start", 0)
    findings, later_pages = _findings_of_page(work, task["page"])
    left = [each for each in findings if only in (None, "removals" if each.removes_access else "others")]
    left = left[start:]

    done = repair_users(services, left[:_REPAIRS_IN_A_STEP], options.rate, work.deadline)
    result, handled = {"repaired": done.repaired, "failed": done.failed}, done.repaired + len(done.failed)
    if done.gave_up and not work.limits.retries:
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


def clear_deleted_accounts(services: Services, work: Work[AuditOptions]) -> Outcome:
    """Deletes what we keep about deleted accounts. One may have been made since its page was listed."""
    report, options = AuditReport(work.job), work.job.options
    if not (options.repair and report.deleted_accounts) or options.dry_run or report.deletions_wait:
        return Outcome()
    uids = without_account(services, report.deleted_accounts)
    services.claims_state().forget(uids)
    return Outcome({"cleared_accounts": len(uids)})


def _findings_of_page(work: Work[AuditOptions], step_id: str) -> tuple[list[Mismatch], list[str]]:
    """The findings of the step that listed a page, and the step of the next page if there is one."""
    step = work.earlier(step_id)
    later = step.next
    if "findings" not in step.kept:
        step, later = work.earlier(later[0]), later[1:]
    return [Mismatch(*each) for each in step.kept["findings"]], later
