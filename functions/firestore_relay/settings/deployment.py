"""Lists the functions that the settings deploy, and the rights that each needs."""

from collections.abc import Iterator
from typing import NamedTuple

from firestore_relay.settings.model import (
    CLAIMS_FUNCTION,
    EXPIRY_FUNCTION,
    JOBS_FUNCTION,
    QUEUE_FUNCTION,
    UPKEEP_FUNCTION,
    Export,
    Settings,
)
from firestore_relay.settings.params import TYPED_DATASET
from firestore_relay.settings.paths import CollectionPattern


class Trigger(NamedTuple):
    """Describes the Firestore events that call a function."""

    event: str  # This is the ending of one of the SDK's decorators on_document_*.
    collection: CollectionPattern
    database: str


class Function(NamedTuple):
    """Describes a function that the settings turn on."""

    name: str
    kind: str  # trigger, queue, schedule or callable.
    exports: tuple[Export, ...] = ()  # The function writes to these exports' tables.
    sets_claims: bool = False
    enqueues: bool = False
    trigger: Trigger | None = None
    account_event: str | None = None  # For a trigger on Auth: created or deleted.


class Need(NamedTuple):
    """Describes a permission that a function's account must have."""

    permission: str
    role: str  # A predefined role that has it.
    project: str
    resource: str | None = None  # Narrower than the project, where a grant may be too.

    @property
    def on_account(self) -> bool:
        """Says whether to grant it on the account alone. On the project, it could act as every account."""
        return bool(self.resource and self.resource.startswith("//iam."))


def deployed_functions(settings: Settings) -> list[Function]:
    """Lists the functions that are on, for a deploy, `setup`, `doctor` and `emulate` alike."""
    exports, claims = tuple(settings.exports.values()), settings.claims
    functions = []
    for export in exports:
        event = "written_with_auth_context" if export.audit_columns else "written"
        trigger = Trigger(event, export.collection, export.database)
        functions.append(Function(export.function, "trigger", (export,), enqueues=True, trigger=trigger))
    if exports:
        functions.append(Function(QUEUE_FUNCTION, "queue", exports))
    erp_updates = claims.erp_users if claims.erp_active_if or claims.expiry_field else None
    for name, event, collection in (
        ("on_shop_user_permission_changed", "written", claims.shop_users),
        ("on_erp_user_document_created", "created", claims.erp_users),
        ("on_erp_user_document_deleted", "deleted", claims.erp_users),
        ("on_erp_user_document_updated", "updated", erp_updates),
        ("on_user_claims_document_changed", "written", claims.profiles),
        ("on_customer_document_changed", "written", claims.customers),
    ):
        if collection:
            trigger = Trigger(event, collection, settings.database)
            functions.append(Function(name, "trigger", sets_claims=True, enqueues=True, trigger=trigger))
    if "claims" in claims.follows_accounts:
        functions.append(Function("on_account_created", "trigger", (), True, True, account_event="created"))
    if claims.follows_accounts:
        erased = exports if "erase" in claims.follows_accounts else ()
        sets = claims.enabled
        functions.append(
            Function("on_account_deleted", "trigger", erased, sets, sets, account_event="deleted")
        )
    if claims.enabled and claims.callable:
        expires = bool(claims.expiry_field)  # Whoever sets claims then also schedules their end.
        functions.append(Function("refresh_claims", "callable", sets_claims=True, enqueues=expires))
    if claims.enabled:
        functions.append(Function(CLAIMS_FUNCTION, "queue", sets_claims=True, enqueues=True))
    if claims.expiry_field:
        functions.append(Function(EXPIRY_FUNCTION, "queue", sets_claims=True, enqueues=True))
    if settings.state:
        functions.append(Function(JOBS_FUNCTION, "queue", exports, claims.enabled, enqueues=True))
    if settings.upkeep.schedule:
        functions.append(Function(UPKEEP_FUNCTION, "schedule", exports, enqueues=True))
    return functions


def needs_of(function: Function, settings: Settings, account: str) -> Iterator[Need]:
    """Yields the permissions that the function needs when it runs as `account`."""
    project = settings.project
    keeps_state = function.name in (JOBS_FUNCTION, UPKEEP_FUNCTION)
    if function.sets_claims or keeps_state:
        yield Need("datastore.entities.list", "roles/datastore.user", project)
    claims = settings.claims
    claims_write = claims.signals or claims.needs_candidates or claims.email_field or claims.customers
    if (
        keeps_state
        or function.account_event
        or (function.exports and settings.buffering.backup)
        or (function.sets_claims and claims_write)
    ):
        yield Need("datastore.entities.create", "roles/datastore.user", project)
    if function.exports and function.trigger and not settings.buffering.backup:
        # It reads the document of an event that has no payload. The role for backups covers that too.
        yield Need("datastore.entities.get", "roles/datastore.viewer", project)
    if function.sets_claims:
        yield Need("firebaseauth.users.update", "roles/firebaseauth.admin", project)
    for export in function.exports:
        home, dataset, _ = export.table
        for written in filter(None, [dataset, keeps_state and export.get(TYPED_DATASET)]):
            resource = f"//bigquery.googleapis.com/projects/{home}/datasets/{written}"
            yield Need("bigquery.tables.updateData", "roles/bigquery.dataEditor", home, resource)
            yield Need("bigquery.tables.create", "roles/bigquery.dataEditor", home, resource)
        yield Need("bigquery.jobs.create", "roles/bigquery.jobUser", home)
        if export.channel:
            yield Need("eventarc.channels.publish", "roles/eventarc.publisher", export.channel.split("/")[1])
    if function.enqueues:
        itself = f"//iam.googleapis.com/projects/{account_home(account, project)}/serviceAccounts/{account}"
        yield Need("cloudtasks.tasks.create", "roles/cloudtasks.enqueuer", project)
        yield Need("iam.serviceAccounts.actAs", "roles/iam.serviceAccountUser", project, itself)
    # Events, tasks and scheduled calls all arrive under a function's account.
    if function.kind == "trigger":
        yield Need("eventarc.events.receiveEvent", "roles/eventarc.eventReceiver", project)
    if function.kind != "callable" or function.enqueues:
        yield Need("run.routes.invoke", "roles/run.invoker", project)


def account_home(account: str, project: str) -> str:
    """Returns the project that an account belongs to. The default accounts do not name theirs."""
    domain = account.partition("@")[2]
    return domain.partition(".")[0] if domain.endswith(".iam.gserviceaccount.com") else project
