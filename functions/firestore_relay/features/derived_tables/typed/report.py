"""Records how the typed tables stand, so that `status` can show it without asking BigQuery."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta

import msgspec

from firestore_relay.core import wording
from firestore_relay.features.derived_tables.typed.dataset import Catalog, TypedDataset
from firestore_relay.features.derived_tables.typed.layout import SPLIT, WIDENED
from firestore_relay.features.derived_tables.typed.model import (
    DOCUMENT_COLUMN,
    MAX_FIELDS,
    MAX_TABLES,
    OTHER,
    TableRule,
    TypedTable,
)
from firestore_relay.features.derived_tables.typed.names import dotted
from firestore_relay.features.derived_tables.watermark import Watermark
from firestore_relay.jobs.status_store import Entry
from firestore_relay.services.hooks import Attention, StatusPart
from firestore_relay.services.needs import HasDocuments
from firestore_relay.settings.model import Export
from firestore_relay.settings.params import TYPED_DATASET
from firestore_relay.upkeep.findings import note_run
from firestore_relay.upkeep.lines import ago

_CHANGES_KEPT, _SHOWN = 50, 5
_NEWS = timedelta(days=7)


class ReportedChange(msgspec.Struct, frozen=True):
    """Describes a change of a schema, for `status` and `tables`."""

    at: datetime
    table: str
    change: str
    name: str
    collection: str = ""
    path: tuple[str, ...] | None = None  # This names the field if its columns' meaning changed.


class ReportedFailure(msgspec.Struct, frozen=True):
    """Describes a table that is behind."""

    problem: str
    retry_at: datetime
    needs_a_person: bool


class TablesEntry(msgspec.Struct):
    """Holds the status document's entry on an export's typed tables."""

    refreshed: dict[str, datetime | None] = {}  # The keys are tables' names.
    changes: list[ReportedChange] = []  # The latest first.
    failures: list[ReportedFailure] = []

    @classmethod
    def of(cls, export: Export, entries: Mapping[str, Entry]) -> "TablesEntry":
        """Returns what was last recorded."""
        return msgspec.convert(entries.get(f"tables {export.name}", {}), cls)


def post(
    services: HasDocuments,
    export: Export,
    dataset: TypedDataset,
    catalog: Catalog,
    shared: Watermark | None,
) -> None:
    """Records how the tables stand, unless they are those of a former TYPED_DATASET."""
    if dataset.versions.dataset != export.get(TYPED_DATASET):
        return
    tables = [table for table in catalog.tables.values() if not table.rule.drop]
    entry = TablesEntry(
        {table.name: refreshed_at(table, shared) for table in tables},
        changes_of(catalog)[:_CHANGES_KEPT],
        [
            ReportedFailure(failure_of(dataset, table), table.failure.retry_at, bool(table.failure.count))
            for table in catalog.tables.values()
            if table.failure
        ],
    )
    note_run(services, f"tables {export.name}", **msgspec.structs.asdict(entry))


def refreshed_at(table: TypedTable, shared: Watermark | None) -> datetime | None:
    """Returns the time up to which a table has all rows, or None while it waits for a rebuild."""
    watermark = Watermark.parse(table.watermark) if table.watermark else shared
    return watermark.through if watermark and not table.rebuild else None


def changes_of(catalog: Catalog) -> list[ReportedChange]:
    """Returns the changes that the catalog remembers, the latest first."""
    changes = [ReportedChange(e.at, e.name, e.change, e.name) for e in catalog.record.removed_tables]
    for table in catalog.tables.values():
        paths = {field.column: field.path for field in table.fields}
        for each in table.changes:
            path = paths.get(each.name) if each.change in (WIDENED, SPLIT) else None
            changes.append(
                ReportedChange(each.at, table.name, each.change, each.name, table.collection, path)
            )
    return sorted(changes, key=lambda change: change.at, reverse=True)


def describe_change(change: ReportedChange) -> str:
    """Returns words such as "orders: column widened: total, 3 h ago"."""
    name = "" if change.name == change.table else f": {change.name}"
    return f"{change.table}: {change.change}{name}, {ago(datetime.now(UTC) - change.at)}"


def failure_of(dataset: TypedDataset, table: TypedTable) -> str:
    """Returns the sentence on a table whose last refresh failed, with BigQuery's own words."""
    reason = table.failure.reason if table.failure else ""
    return f"{dataset.named(table.name)} is behind: {wording.sentence(reason)}"


def limits(dataset: TypedDataset, catalog: Catalog) -> Iterator[str]:
    """Yields a sentence, with the way out, on each table that has no column for some values."""
    for table in catalog.tables.values():
        name = dataset.named(table.name)
        if table.collection == OTHER:
            yield (
                f"Collections that are named after ids, or come after the first {MAX_TABLES}, are JSON in "
                f"{name}. Give them one name below a document, as in users/UID/items, or list them in "
                "EXCLUDE_COLLECTIONS."
            )
        elif any(field.column == DOCUMENT_COLUMN for field in table.fields):
            yield (
                f"Fields that are named after ids, or come after the first {MAX_FIELDS:,} columns, are JSON "
                f"in {name}.{DOCUMENT_COLUMN}. Move them into a map, or list them in tables.yml or "
                f"EXCLUDE_FIELDS. Then `firestore-relay refresh --reset {table.name}` removes that column."
            )
        if fields := held_back_fields(table):
            yield f"{name} holds back {_some(fields)}. List a field in tables.yml to give it a column."
        if table.withheld:
            yield (
                f"{name} lacks {_some(table.withheld)}, which would show what a policy tag protects. Add "
                "such a column yourself with its tag, or let the account that refreshes set policy tags."
            )
        if table.rule.history and table.not_in_history:
            yield f"{name}__history leaves out {_some(table.not_in_history)}, which a policy tag protects."


def held_back_fields(table: TypedTable) -> list[str]:
    """Returns the fields that `new_fields: hold` keeps back, as tables.yml spells them."""
    names = [dotted(field.path) or DOCUMENT_COLUMN for field in table.fields if field.is_held_back]
    for array in table.arrays:
        names += (f"{dotted(array.path)}[].{dotted(each.path)}" for each in array.fields if each.is_held_back)
    return list(dict.fromkeys(names))


def status_parts(
    export: Export, entry: TablesEntry, rules: Mapping[str, TableRule] | None
) -> Iterator[StatusPart]:
    """Yields the lines on how old the tables are, and on what changed."""
    now, key = datetime.now(UTC), ("exports", export.name)
    by_age: dict[str, list[str]] = {}
    for name, time in sorted(entry.refreshed.items()):
        by_age.setdefault(ago(now - time) if time else "not filled yet", []).append(name)
    ages = "; ".join(f"{_some(tables)}: {age}" for age, tables in by_age.items())
    refresh = f"firestore-relay refresh --export {export.name}"
    failures = [Attention(each.problem, refresh) for each in entry.failures if each.needs_a_person]
    yield StatusPart((*key, "tables"), entry.refreshed, f"tables {export.name}", ages or None, failures)

    news = [change for change in entry.changes if now - change.at < _NEWS]
    more = f"; and {wording.count(len(news) - _SHOWN, 'other')}" if len(news) > _SHOWN else ""
    text = "; ".join(map(describe_change, news[:_SHOWN])) + more
    listed = {(c, each.path) for c, rule in (rules or {}).items() for each in rule.fields}
    unseen = [
        Attention(
            f"{describe_change(change)}. Check what reads {dotted(change.path)}, then list it in tables.yml.",
            "firestore-relay tables --write",
        )
        for change in news
        if change.path and (change.collection, change.path) not in listed
    ]
    changes = [{"at": e.at, "table": e.table, "change": e.change, "name": e.name} for e in entry.changes]
    yield StatusPart((*key, "schema_changes"), changes, f"schema {export.name}", text or None, unseen)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_SHOWN]) + (f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else "")
