"""Checks the deployed functions, and the queues, backup, schedule, transform and channels around them."""

import re
from collections.abc import Iterator, Sequence

from firestore_relay.adapters import endpoints, resources
from firestore_relay.adapters.iam import runtime_account
from firestore_relay.adapters.queue_admin import MAX_COUNTED, queue_status
from firestore_relay.changelog.rows import import_rows
from firestore_relay.core.errors import ServiceError
from firestore_relay.doctor.findings import Finding, not_checked, ok, problem, warning
from firestore_relay.services import Services
from firestore_relay.settings.codebase import FIRST_VERSION
from firestore_relay.settings.deployment import Function, deployed_functions
from firestore_relay.settings.model import QUEUE_FUNCTION, UPKEEP_FUNCTION, Export, Settings
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.settings.schedule import Schedule

DEPLOY = "firebase deploy --only functions:firestore-relay"


def functions_for(settings: Settings, exports: Sequence[Export]) -> list[Function]:
    """Returns the functions of a deploy that had only these exports."""
    return deployed_functions(settings._replace(exports={export.name: export for export in exports}))


def function(services: Services, wanted: Function, version: str) -> Iterator[Finding]:
    """Checks that the function is active, gets its events, is of this release and has the right account."""
    settings, name = services.settings, wanted.name
    deployed = resources.function(services.http(endpoints.FUNCTIONS), settings.project, settings.region, name)
    if deployed is None:
        leftover = " If its queue is left over, do not delete that." if wanted.kind == "queue" else ""
        yield problem(f"{name} is not deployed in {settings.region}.", f"Run `{DEPLOY}`.{leftover}")
    elif deployed.state == "DEPLOYING":
        yield warning(f"{name} is being deployed.", "Run `firestore-relay doctor` again afterwards.")
    elif deployed.state != "ACTIVE":
        yield problem(
            f"{name} is in the state {deployed.state}. {deployed.messages}".strip(), f"Run `{DEPLOY}`."
        )
    elif wanted.trigger and _predates(services, deployed, wanted.trigger.database):
        repair = "verify --repair" if wanted.exports else "claims audit --repair"
        yield problem(
            f"{name} gets no events: the database {wanted.trigger.database} was restored or made anew after "
            "its trigger was, and a deploy only updates a trigger.",
            f"Run `firebase functions:delete {name} --region {settings.region} --force` and `{DEPLOY}`. "
            f"Ten minutes later, `firestore-relay {repair}` makes up for the missed writes.",
        )
    elif (running := deployed.version or FIRST_VERSION) != version:
        yield warning(f"{name} runs version {running}, not {version}.", f"Run `{DEPLOY}`.")
    elif (account := settings.hosting.service_account) and deployed.account != account:
        yield warning(f"{name} runs as {deployed.account}, not as {account}.", f"Run `{DEPLOY}`.")
    else:
        yield ok(f"{name} is deployed.")


def queue(services: Services, name: str) -> Iterator[Finding]:
    """Checks that the queue exists and runs."""
    settings = services.settings
    status = queue_status(services.endpoint(endpoints.TASKS), settings.project, settings.region, name)
    if status is None:
        yield problem(
            f"There is no queue {name} in {settings.region}.",
            f"Run `{DEPLOY}`. For up to 3 days after a queue was deleted, that can pass without making one.",
        )
        return
    backlog = f"Tasks waiting: {status.tasks:,}{' or more' if status.tasks == MAX_COUNTED else ''}."
    if status.state == "RUNNING":
        yield ok(f"It runs. {backlog}")
    elif status.state == "PAUSED":
        yield problem(
            f"It is paused. {backlog}", f"Run `gcloud tasks queues resume {name} {_where(settings)}`."
        )
    else:
        afterwards = ", and then `firestore-relay recover`" if name == QUEUE_FUNCTION else ""
        yield problem(
            f"It is disabled, as a queue left over from a deleted function is. {backlog}",
            f"Run `{DEPLOY}`, which purges it{afterwards}.",
        )


def schedule(services: Services, wanted: Schedule) -> Iterator[Finding]:
    """Checks that Cloud Scheduler calls upkeep as the params say."""
    settings = services.settings
    name = resources.job_id(UPKEEP_FUNCTION, settings.region)
    job = resources.scheduled_job(services.http(resources.SCHEDULER), settings.project, settings.region, name)
    if job is None:
        yield problem(f"Cloud Scheduler has no job {name}, so upkeep never runs.", f"Run `{DEPLOY}`.")
    elif job.state == "PAUSED":
        yield problem(f"{name} is paused.", f"Run `gcloud scheduler jobs resume {name} {_where(settings)}`.")
    elif job.state != "ENABLED":
        yield problem(f"{name} is in the state {job.state}.", f"Run `{DEPLOY}`.")
    elif job.account and (account := _account_of_upkeep(services)) not in (None, job.account):
        # The Firebase CLI updates a job only when its schedule, deadline or retries change.
        yield problem(
            f"{name} calls upkeep as {job.account}, but upkeep runs as {account}. A deploy leaves that so.",
            f"Run `gcloud scheduler jobs update http {name} --oidc-service-account-email {account} "
            f"{_where(settings)}`.",
        )
    elif job.schedule != wanted.text:
        yield warning(
            f"Upkeep runs at `{job.schedule}`, but the params say `{wanted.text}`.", f"Run `{DEPLOY}`."
        )
    elif job.last_code > 0:
        yield warning(
            f"The last call of upkeep failed, with the code {job.last_code}.",
            "Run `firestore-relay status`, and read the function's log.",
        )
    else:
        yield ok(f"Upkeep runs at `{job.schedule}`.")


def transform(services: Services, export: Export, url: str) -> Iterator[Finding]:
    """Checks that the transform takes one document's row, as a backfill sends it. Nothing is inserted."""
    first = next(iter(services.firestore(export.database).scan(export.collection, limit=1)), None)
    if first is None:
        yield not_checked(f"{export.collection} has no document to try it with.")
        return
    document, read_time = first
    rows, function = (
        import_rows(export, "firestore-relay-doctor", read_time, document),
        services.transform(url),
    )
    try:
        answered = function.apply(rows)
    except ServiceError as error:
        if re.search(r"HTTP 40[13]|No access token", str(error)):
            yield not_checked(f"{error.in_full}. It was called as you, and not as the functions' account.")
        else:
            yield problem(f"{error.in_full}.", "Correct it or TRANSFORM_FUNCTION. Until then, rows wait.")
    else:
        yield ok(f"It answers. Rows for one document: {len(answered.entries)}.")


def channel(services: Services, name: str) -> Iterator[Finding]:
    """Checks that the Eventarc channel takes events."""
    _, project, _, location, _, channel_id = name.split("/")
    state = resources.channel_state(services.http(resources.EVENTARC_ADMIN), name)
    create = f"`gcloud eventarc channels create {channel_id} --location {location} --project {project}`"
    if state is None:
        yield problem(f"There is no channel {name}, so no event is published.", f"Run {create}.")
    elif state == "INACTIVE":
        yield problem(f"{name} is inactive, and takes no events.", f"Delete it, and run {create}.")
    else:
        yield ok(f"{name} exists.")


def _predates(services: Services, deployed: resources.DeployedFunction, database: str) -> bool:
    """Says whether the function is older than the database, so that its trigger is that of a deleted one."""
    api = services.http(resources.FIRESTORE_ADMIN)
    created = resources.database_created(api, services.settings.project, database)
    return bool(deployed.created and created and deployed.created < created)


def _account_of_upkeep(services: Services) -> str | None:
    project, region = services.settings.project, services.settings.region
    return runtime_account(services.http(endpoints.FUNCTIONS), project, region, UPKEEP_FUNCTION)


def _where(settings: Settings) -> str:
    return f"--location {settings.region} --project {settings.project}"


def backlog(services: Services) -> Iterator[Finding]:
    """Checks that there is a backup collection, and that no row waits in it."""
    collection = services.settings.buffering.backup
    if collection is None:
        yield problem(
            "The backup is turned off, so a row is lost when its fifth attempt in the queue fails.",
            "Set BACKUP_COLLECTION to a collection or leave it empty, and deploy.",
        )
    elif count := services.firestore(services.settings.database).count(collection):
        yield warning(f"Documents in {collection}: {count:,}.", "Run `firestore-relay recover`.")
    else:
        yield ok(f"{collection} is empty.")


def exemption(services: Services, backups: CollectionPattern) -> Iterator[Finding]:
    """Checks that the backups are not indexed."""
    settings, api = services.settings, services.http(resources.FIRESTORE_ADMIN)
    if resources.is_enterprise(api, settings.project, settings.database):
        yield ok("The Enterprise edition indexes nothing by itself, so the backups need no exemption.")
    elif resources.indexes_every_field(api, settings.project, settings.database, str(backups.segments[-1])):
        yield warning(
            f"The fields of {backups} are indexed, so its rising timestamps cap it at 500 writes a second.",
            "Run `firestore-relay setup --write`, and then `firebase deploy --only firestore:indexes`.",
        )
    else:
        yield ok(f"{backups} is exempt from indexing.")
