"""Records a finished verify or audit for `status`, and logs the findings of a scheduled one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.core.errors import ServiceError
from firestore_relay.core.logs import Alert, alert, log
from firestore_relay.jobs.plan import Ending
from firestore_relay.jobs.records import Job, Json
from firestore_relay.jobs.status_store import Entry
from firestore_relay.services.hooks import Attention
from firestore_relay.services.needs import HasDocuments


class Check(NamedTuple):
    """A check holds what a verify or an audit found for one subject."""

    key: str  # The status document keeps it under the kind of job, a space and the subject.
    about: Json
    counts: Json
    differences: int
    unrepaired: int
    awaits_approval: int  # So many removals need --yes.
    command: str  # This command repairs the differences.
    example: str | None = None  # This names one difference that was not repaired.
    whole: bool = True
    # This says whether the check looked at the example of an earlier one.
    covered: Callable[[str | None], bool] = lambda example: True
    checked: int = 0  # The removals are a share of this number, as `Removals` counts it.
    cause: str = "A wrong path or database in the params, or a restore under way, would cause that too."
    attention: Sequence[Attention] = ()  # These need a person, since no repair can settle them.
    next_after: object = None  # The next scheduled check goes on from here.

    @property
    def fix(self) -> str:
        """Returns the command that a person should type."""
        return self.command + " --yes" * bool(self.awaits_approval)


def conclude(services: HasDocuments, job: Job[Any], checks: Iterable[Check]) -> Ending:
    """Returns the ending of a job that compared something. A dry run should have none."""
    if not services.settings.state:
        return Ending()
    status, checks = services.status_store(), list(checks)

    def writes() -> Iterator[Write]:
        before = status.read()
        for check in checks:
            yield status.entry(check.key, job=job.id, **_entry(check, before.get(check.key, {})))

    def announce() -> None:
        for check in checks if job.scheduled else ():
            fields = {"job": job.id, "kind": job.kind, **check.about, **check.counts}
            if check.differences or check.attention:
                log.warning("Drift found", extra=fields | {"unrepaired": check.unrepaired})
            if check.awaits_approval:
                alert(
                    Alert.REPAIR_NEEDS_APPROVAL, **fields, removals=check.awaits_approval, command=check.fix
                )

    return Ending(writes(), announce)


def note_run(services: HasDocuments, key: str, /, **content: object) -> None:
    """Records work for `status`, and so that it is not due again for a while, whoever did it."""
    if services.settings.state:
        with suppress(ServiceError):  # The caller may only be allowed to read.
            services.status_store().post(key, **content)


def _entry(check: Check, before: Entry) -> Entry:
    left = before.get("open")
    if check.unrepaired:
        left = {
            "differences": check.unrepaired,
            "awaits_approval": check.awaits_approval,
            "cause": check.cause,
            "among": check.checked,
            "command": check.fix,
            "example": check.example,
        }
    elif left and (check.whole or check.covered(left["example"])):
        left = None  # A check of some other part says nothing about it.
    return {
        **check.counts,
        "repaired": check.differences - check.unrepaired,
        "whole": check.whole,
        "next_after": check.next_after,
        "open": left,
        "attention": check.attention,
    }
