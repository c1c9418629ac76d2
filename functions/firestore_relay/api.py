"""The operations, for a user's own code. docs/api.md describes them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from firestore_relay.core.errors import ApprovalError, SettingsError
from firestore_relay.registry import FEATURES, services_for
from firestore_relay.settings.codebase import require_codebase
from firestore_relay.settings.load import load_settings, project_from
from firestore_relay.settings.model import chosen_exports

if TYPE_CHECKING:
    from firestore_relay.features.accounts.locks import LockState
    from firestore_relay.features.erase.receipt import Receipt
    from firestore_relay.features.recover.recovery import Report
    from firestore_relay.features.review.user_access import UserAccess
    from firestore_relay.jobs.plan import Plan
    from firestore_relay.jobs.records import Job, Options
    from firestore_relay.settings.times import Moment


class Relay:
    """Runs the commands' operations from your own code.

    Keep one for the life of a process: it holds the connections, and threads can share it.
    """

    def __init__(self, params: Mapping[str, str] = {}, *, project: str | None = None) -> None:
        """Reads the settings from `params`, and the rest from the process environment."""
        environment = {**os.environ, **params}
        if not (project := project or project_from(environment)):
            raise SettingsError("Name the project: pass project=, or set GCLOUD_PROJECT.")
        self._services = services_for(load_settings(environment | {"GCLOUD_PROJECT": project}, FEATURES))

    @classmethod
    def from_codebase(cls, folder: str | Path = ".", *, project: str | None = None) -> Self:
        """Returns a Relay with the params that a command would read in that folder."""
        codebase = require_codebase(Path(folder).absolute())
        project, alias = codebase.resolve_project(project or project_from(os.environ) or None)
        return cls({**codebase.read_params(project, alias), **os.environ}, project=project)

    def access(self, uid: str | None) -> UserAccess:
        """Reads the user's signal once, and returns the access that the security rules see."""
        from firestore_relay.features.review.user_access import read_access

        settings = self._services.settings
        return read_access(self._services.firestore(settings.database), settings.claims, uid)

    def sync_user(self, uid: str) -> bool:
        """Makes the user's claims right, and says whether they changed."""
        from firestore_relay.features.audit import users

        return users.sync_user(self._services, uid)

    def lock_user(self, uid: str) -> LockState:
        """Closes the rules to the user, then disables their account and revokes its sessions."""
        from firestore_relay.features.accounts.locks import lock_user

        return lock_user(self._services, uid)

    def unlock_user(self, uid: str) -> LockState:
        """Lifts a lock, and gives the user what Firestore grants now."""
        from firestore_relay.features.accounts.locks import unlock_user

        return unlock_user(self._services, uid)

    def recover(self, *, export: str | None = None) -> Report:
        """Moves the backed-up rows into their changelogs."""
        from firestore_relay.features.recover.plan import RecoverOptions, RecoverPlan

        plan = RecoverPlan(self._services)
        return plan.counts(self._run(plan, export, RecoverOptions()))

    def verify(
        self, *, export: str | None = None, repair: bool = False, approved: bool = False, settle: float = 300
    ) -> dict[str, dict[str, Any]]:
        """Compares Firestore with the latest rows. Returns the report of `verify --json` by export."""
        from firestore_relay.features.verify.options import VerifyOptions
        from firestore_relay.features.verify.plan import VerifyPlan

        plan = VerifyPlan(self._services)
        findings = plan.findings(self._run(plan, export, VerifyOptions(settle, repair, approved)))
        for each in findings.values():
            if each.awaits_approval:
                raise ApprovalError(each.refusal, each.awaits_approval)
        return {name: each.as_json() for name, each in findings.items()}

    def erase(
        self,
        paths: str | Iterable[str],
        *,
        recursive: bool = False,
        history_only: bool = False,
        dry_run: bool = False,
    ) -> Receipt:
        """Removes every trace of deleted documents, or with `history_only` the past of live ones."""
        from firestore_relay.features.erase.erasure import erase

        return erase(
            self._services, _several(paths), recursive=recursive, history_only=history_only, dry_run=dry_run
        )

    def erase_person(self, uids: str | Iterable[str], *, dry_run: bool = False) -> Receipt:
        """Removes what PERSON_DATA says is about these people."""
        from firestore_relay.features.erase.erasure import erase_people

        return erase_people(self._services, _several(uids), dry_run=dry_run)

    def restore(
        self,
        paths: str | Iterable[str] = (),
        to: Moment | None = None,
        *,
        recursive: bool = False,
        by: str | None = None,
        fields: str | Iterable[str] = (),
        merge: bool = False,
        guess: bool = False,
        partial: bool = False,
        expired: bool = False,
        unhashed: bool = False,
        undo: Moment | None = None,
        export: str | None = None,
        approved: bool = False,
    ) -> dict[str, Any]:
        """Puts documents back as they were, if `approved`, and returns the report of `restore --json`."""
        from firestore_relay.features.timeline.restore.plan import RestorePlan
        from firestore_relay.features.timeline.restore.request import RestoreRequest, prepare_restore
        from firestore_relay.jobs.in_process import run_in_process

        request = RestoreRequest(
            paths=_several(paths),
            to=to,
            recursive=recursive,
            by=by,
            fields=_several(fields),
            merge=merge,
            guess=guess,
            partial=partial,
            expired=expired,
            unhashed=unhashed,
            undo=undo,
            export=export,
            writes=approved,
        )
        prepared, plan = prepare_restore(self._services, request), RestorePlan(self._services)
        names = [each.name for each in prepared.exports]
        return plan.report(run_in_process(self._services, plan, names, prepared.options))

    def _run(self, plan: Plan[Options], export: str | None, options: Options) -> Job[Options]:
        from firestore_relay.jobs.in_process import run_in_process

        names = [each.name for each in chosen_exports(self._services.settings, export)]
        return run_in_process(self._services, plan, names, options)


def _several(texts: str | Iterable[str]) -> Iterable[str]:
    return [texts] if isinstance(texts, str) else texts
