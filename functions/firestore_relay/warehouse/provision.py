"""Brings the dataset, the changelog and its views in line with an export's settings."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from functools import partial
from typing import NamedTuple, Protocol

from tenacity import RetryError, Retrying, TryAgain, retry_never, stop_after_attempt

from firestore_relay.adapters.bigquery import BigQuery, Dataset, Table
from firestore_relay.core.errors import ConflictError, RelayError, ServiceError
from firestore_relay.core.logs import Alert, alert
from firestore_relay.settings.model import Export, TableName
from firestore_relay.warehouse.latest import latest_view
from firestore_relay.warehouse.layout import Conflict, changelog_table, missing_columns, table_conflicts
from firestore_relay.warehouse.views import DEFINITION_LABEL, View

# A rival can get ahead of us once at each step, and each time we plan anew.
_MAX_PLANS = 6


class ProvisionStep(NamedTuple):
    """Holds one change to a dataset, table or view, and its description."""

    description: str
    apply: Callable[[], object]


class Provisioner(Protocol):
    """Describes a feature that has tables or views of its own beside the changelog."""

    def provisioning(
        self, bigquery: BigQuery, export: Export, changelog: Table | None, *, only_missing: bool
    ) -> Iterable[ProvisionStep]:
        """Returns the steps that create the feature's tables and views.

        `changelog` is None until that exists.
        """


class LayoutError(RelayError):
    """Says that a table differs from the settings in a way that BigQuery cannot change."""

    def __init__(self, *conflicts: Conflict) -> None:
        super().__init__("\n".join(map(str, conflicts)))
        self.conflicts = conflicts


def provision(
    bigquery: BigQuery, export: Export, features: Sequence[Provisioner] = (), *, only_missing: bool = False
) -> list[str]:
    """Applies the plan, and returns what it did. Several processes may run it at once."""
    return carry_out(partial(plan, bigquery, export, features, only_missing=only_missing))


def carry_out(make_plan: Callable[[], Sequence[ProvisionStep]]) -> list[str]:
    """Applies a plan. When a step fails it plans anew, since another process may have just done the same."""
    done: list[str] = []
    failures: Counter[str] = Counter()

    def apply_plan() -> None:
        for step in make_plan():
            try:
                step.apply()
            except ServiceError as error:
                # A lost race is not always reported as a conflict, so any other error gets one more chance.
                failures[step.description] += 1
                if isinstance(error, ConflictError) or failures[step.description] == 1:
                    raise TryAgain from error
                raise
            done.append(step.description)

    try:
        Retrying(retry=retry_never, stop=stop_after_attempt(_MAX_PLANS))(apply_plan)
    except RetryError:
        raise RelayError(
            "Something else keeps changing the same tables. Try again when it has finished."
        ) from None
    return done


def plan(
    bigquery: BigQuery, export: Export, features: Sequence[Provisioner] = (), *, only_missing: bool = False
) -> list[ProvisionStep]:
    """Returns the steps that provisioning would take.

    With `only_missing` it adds what is absent and changes nothing else. It then logs a conflict
    instead of raising it, since rows can land in a table whose layout is not the wanted one.
    """
    wanted, name = changelog_table(export), export.changelog
    dataset = bigquery.dataset(name)
    actual = bigquery.table(name) if dataset else None
    report_conflicts(name, _conflicts(export, dataset, actual), only_missing=only_missing)

    steps = []
    if dataset is None:
        what = f"create dataset {name.project}.{name.dataset} in {export.location}"
        steps.append(ProvisionStep(what, partial(bigquery.create_dataset, name, export.location)))
    if actual is None:
        steps.append(creation_step(bigquery, "table", name, partial(bigquery.create_table, wanted)))
    else:
        steps += _table_changes(bigquery, wanted, actual, only_missing)
    if dataset and actual and _expires_by_default(dataset, actual):
        keep = partial(bigquery.clear_expiry, name, of_partitions=False)
        steps.append(ProvisionStep(f"stop {name} from expiring with its dataset's default", keep))
    steps += view_steps(bigquery, latest_view(export, actual), actual, only_missing=only_missing)
    for feature in features:
        steps += feature.provisioning(bigquery, export, actual, only_missing=only_missing)
    return steps


def creation_step(
    bigquery: BigQuery, kind: str, name: TableName, create: Callable[[], object]
) -> ProvisionStep:
    """Returns a step that creates a table or view, and exempts it from the dataset's default expiration."""

    def apply() -> None:
        create()
        bigquery.clear_expiry(name, of_partitions=True)

    return ProvisionStep(f"create {kind} {name}", apply)


def view_steps(
    bigquery: BigQuery, view: View, changelog: Table | None, *, only_missing: bool = False
) -> list[ProvisionStep]:
    """Returns the steps that create or replace a view.

    `changelog` is the table that it reads, if that exists yet.
    """
    actual = bigquery.table(view.name)
    if actual is None:
        create = partial(bigquery.execute, view.statement(replace=False))
        return [creation_step(bigquery, "view", view.name, create)]
    if not view.may_replace(actual):
        report_conflicts(view.name, [in_the_way(actual)], only_missing=only_missing)
    if only_missing or _is_current(view, actual, changelog):
        return []

    def update() -> None:
        bigquery.set_view_query(view.name, view.query)
        bigquery.describe_columns(view.name, view.column_descriptions(actual))
        bigquery.clear_expiry(view.name, of_partitions=True)
        former = dict.fromkeys(key for key in actual.labels if key.startswith(DEFINITION_LABEL))
        bigquery.set_labels(view.name, former | view.own_labels)  # Last, since they say that it is current.

    def recreate() -> None:
        if actual.kind != view.kind:
            # CREATE OR REPLACE cannot change the kind, so the old view must go, if the new one is valid.
            trial = view._replace(name=view.name._replace(table=f"{view.name.table}_trial"))
            bigquery.dry_run(trial.statement(replace=True))
            bigquery.delete_table(view.name)
        bigquery.execute(view.statement(replace=True, existing=actual))
        bigquery.clear_expiry(view.name, of_partitions=True)

    # An update keeps the grants and tags that users added. A materialized view's query cannot be updated.
    is_logical = actual.kind == view.kind == "VIEW"
    return [ProvisionStep(f"replace view {view.name}", update if is_logical else recreate)]


def in_the_way(table: Table) -> Conflict:
    """Returns the conflict with somebody else's table or view that has a name which we need."""
    if table.kind in ("VIEW", "MATERIALIZED_VIEW"):
        what = f"{table.name} is a view that firestore-relay did not make."
    else:
        what = f"{table.name} is a table, and replacing it would drop its rows."
    return Conflict(what, "It was left alone: rename or delete it first.")


def report_conflicts(name: TableName, conflicts: Sequence[Conflict], *, only_missing: bool) -> None:
    """Raises the conflicts of a table. With `only_missing` it logs them, since rows must land anyway."""
    if conflicts and not only_missing:
        raise LayoutError(*conflicts)
    if conflicts:
        alert(Alert.TABLE_DIFFERS, table=str(name), problems=list(map(str, conflicts)))


def find_conflicts(bigquery: BigQuery, export: Export) -> list[Conflict]:
    """Returns the differences from the settings that provisioning cannot remove."""
    return _conflicts(export, bigquery.dataset(export.changelog), bigquery.table(export.changelog))


def _conflicts(export: Export, dataset: Dataset | None, changelog: Table | None) -> list[Conflict]:
    conflicts = list(table_conflicts(changelog_table(export), changelog)) if changelog else []
    if dataset and dataset.location.lower() != export.location:
        conflicts.append(
            Conflict(
                f"The dataset {export.table.dataset} is in {dataset.location}, and a dataset cannot move.",
                f"Set DATASET_LOCATION={dataset.location.lower()}, or choose a new DATASET_ID.",
            )
        )
    return conflicts


def _expires_by_default(dataset: Dataset, table: Table) -> bool:
    """Returns whether a table's expiry is its dataset's default. Any other expiry was chosen by somebody."""
    if not (table.kind == "TABLE" and table.expires and table.created and dataset.table_lifetime):
        return False
    return abs(table.expires - table.created - dataset.table_lifetime) < timedelta(minutes=1)


def _table_changes(
    bigquery: BigQuery, wanted: Table, actual: Table, only_missing: bool
) -> Iterator[ProvisionStep]:
    name, clustering = wanted.name, ", ".join(wanted.clustering)
    if columns := missing_columns(wanted, actual):
        names = ", ".join(column.name for column in columns)
        yield ProvisionStep(f"add {names} to {name}", partial(bigquery.add_columns, name, columns))
    if not only_missing and clustering.lower() != ", ".join(actual.clustering).lower():
        what = f"cluster {name} by {clustering}" if clustering else f"uncluster {name}"
        yield ProvisionStep(what, partial(bigquery.set_clustering, name, wanted.clustering))


def _is_current(view: View, actual: Table, changelog: Table | None) -> bool:
    if actual.labels.get(DEFINITION_LABEL) != view.fingerprint:
        return False
    if not view.materialized:
        return True
    # A materialized view stops working when its table is deleted, even if one of that name comes back.
    return bool(changelog and changelog.created and actual.created and changelog.created <= actual.created)
