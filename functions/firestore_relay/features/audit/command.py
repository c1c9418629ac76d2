"""Defines the commands `claims audit`, `claims explain` and `claims sync`."""

import json
from collections.abc import Iterator

import click

from firestore_relay.claims.end_dates import in_words, utc_now
from firestore_relay.claims.policy import MAX_BYTES, NOTHING, Access
from firestore_relay.claims.signals import Closed, SignalRecord
from firestore_relay.claims.users import user_command
from firestore_relay.cli import context, output
from firestore_relay.cli.claims import open_claims
from firestore_relay.features.audit import users
from firestore_relay.features.audit.plan import AuditPlan
from firestore_relay.features.audit.report import SUBJECT, WRITES_PER_SECOND, AuditOptions
from firestore_relay.settings.paths import is_legal_id
from firestore_relay.upkeep import running


@context.command()
@context.project_option
@click.option("--repair", is_flag=True, help="Correct the claims that differ.")
@click.option(
    "--rate",
    type=click.IntRange(min=1),
    default=WRITES_PER_SECOND,
    show_default=True,
    help="The most Auth writes a second in a repair. The triggers share Auth's quota of about 10.",
)
@context.yes_option
@running.job_options
def audit(project: str | None, repair: bool, rate: int, yes: bool, flags: running.JobFlags) -> bool:
    """Compare every user's claims with Firestore."""
    services = open_claims(project)
    plan = AuditPlan(services, in_process=not flags.remote)
    options = AuditOptions(repair=repair, approved=yes, dry_run=flags.dry_run, rate=rate)
    return running.run_job(services, plan, [SUBJECT], options, flags)


@context.command()
@click.argument("user", metavar="UID|EMAIL")
@context.project_option
@context.json_option
def explain(user: str, project: str | None, as_json: bool) -> bool:
    """Show why a user has the claims that they have. It writes nothing."""
    services = open_claims(project)
    (found,) = users.explain(services, [users.uid_of(services, user)])
    account = found.account
    mentions = found.mentions + users.near_misses(services.directory(), found.uid, account and account.email)
    disabled = bool(account and account.disabled)
    if as_json:
        output.as_json(
            {
                "uid": found.uid,
                "has_account": account is not None,
                "disabled": disabled,
                "differs": found.differs,
                "rules": found.signal and _rules_report(found, found.signal),
                "held": found.current,
                "wanted": found.wanted,
                "bytes": found.size,
                "complete": found.complete,
                "documents": [
                    {"path": path, "grants": grant != NOTHING, "what": _in_words(grant), "why_not": why_not}
                    for path, grant, why_not, _ in mentions
                ],
            }
        )
        return not found.differs

    output.say(f"User    {output.one_line(found.uid)}")
    output.say(f"Holds   {_json(found.current) if account else 'nothing: Auth has no such user'}")
    output.say(f"Wanted  {_json(found.wanted)}")
    if found.signal:
        output.say(f"Rules   {output.one_line(_what_rules_see(found.signal))}")
    output.say(f"Bytes   {found.size} of {MAX_BYTES}{'' if found.complete else ', and not all fits'}\n")
    for path, grant, why_not, _ in mentions:
        what = (
            f"nothing: {why_not}"
            if grant == NOTHING
            else ", but ".join(filter(None, [_in_words(grant), why_not]))
        )
        output.say(output.one_line(f"{path} grants {what}"))
    if not mentions:
        output.say("No document mentions this user in a form that counts.")
    output.say("\n" + "\n".join(_conclusion(found)))
    return not found.differs


@context.command()
@click.argument("names", metavar="UID|EMAIL...", nargs=-1, required=True)
@context.project_option
@context.dry_run_option
@context.yes_option
@context.json_option
def sync(names: tuple[str, ...], project: str | None, dry_run: bool, yes: bool, as_json: bool) -> bool:
    """Correct these users' claims now."""
    services = open_claims(project)
    found = users.explain(services, list(dict.fromkeys(users.uid_of(services, name) for name in names)))
    present = [user for user in found if user.account]
    absent = [user.uid for user in found if not user.account]
    changed = {user.uid: user.differs for user in present}
    if not dry_run:
        written = users.sync_users(services, present, approved=yes)
        changed = {user.uid: written[user.uid] or user.rules_differ for user in present}
        for uid in absent:
            services.claims_sync().sync(uid)  # It closes the signal of an account that is gone.
    if as_json:
        output.as_json({"dry_run": dry_run, "changed": changed, "without_account": absent})
    for uid, differs in {} if as_json else changed.items():
        outcome = ("would change" if dry_run else "corrected") if differs else "already right"
        output.say(f"{output.one_line(uid)}: {outcome}")
    for name in absent:
        output.error(f"Auth has no user {output.one_line(name)}.")
    return not absent


claims = click.Group("claims", [audit, explain, sync], help="Check, explain and repair Auth custom claims.")


def _conclusion(found: users.Explanation) -> Iterator[str]:
    if found.signal and found.signal.closed is Closed.LOCKED:
        unlock = user_command("unlock", found.uid)
        yield f"This user is locked, so the rules refuse them. `{unlock}` lifts that."
    elif found.account and found.account.disabled:
        yield "The account is disabled in Auth, so this user cannot sign in, whatever their claims."
    sync = user_command("sync", found.uid)
    if found.account and found.claims_differ:
        yield f"They differ. `{sync}` corrects that."
    elif found.rules_differ:
        yield f"The rules do not see what they should. `{sync}` corrects that."
    elif found.account:
        yield "They match. A token from before the last change keeps its claims for up to an hour."
    else:
        yield "Nobody has access by these documents until there is such an account."


def _rules_report(found: users.Explanation, signal: SignalRecord) -> dict[str, object]:
    return {
        "grants": _rules_access(signal) != NOTHING,
        "what": _what_rules_see(signal),
        "closed": signal.closed,
        "differs": found.rules_differ,
    }


def _what_rules_see(signal: SignalRecord) -> str:
    if not is_legal_id(signal.uid):
        return "nothing: rules cannot read the signal of a uid that is no document id"
    if signal.closed:
        return f"nothing: the signal was closed because the account was {signal.closed}"
    if signal.version is None:
        return "nothing: the user has no signal"
    if signal.rights is None:
        return "nothing: the signal has another format"
    return _in_words(_rules_access(signal)) or "nothing"


def _rules_access(signal: SignalRecord) -> Access:
    """Gives the access that the rules' helpers find in the signal at this moment."""
    rights = (signal.rights or {}) if is_legal_id(signal.uid) else {}
    return Access.of_rights({right: end for right, end in rights.items() if end > utc_now()})


def _json(claims: object) -> str:
    return json.dumps(claims, ensure_ascii=False, sort_keys=True)


def _in_words(grant: Access) -> str:
    parts = ["ERP access"] if grant.erp else []
    for customer in sorted(grant.customers):
        notes = ["admin"] if customer in grant.admin_of else []
        notes += sorted(f"role {role}" for at, role in grant.roles if at == customer)
        name = customer if customer == customer.strip() else f"{customer!r}, with white space in its id"
        parts.append(f"{name} ({', '.join(notes)})" if notes else name)
    parts += sorted(f"{name}={value}" for name, value in grant.mirrored)
    if not grant.next_end:
        return ", ".join(parts)
    until = " until" if len(set(grant.rights().values())) == 1 else ", part of which ends on"
    return f"{', '.join(parts)}{until} {in_words(grant.next_end)}"
