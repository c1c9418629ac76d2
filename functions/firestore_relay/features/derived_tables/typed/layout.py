"""Makes a typed table and its views in BigQuery match the table's entry in the catalog.

A table is never replaced, so what users added to it stays. Each step can be repeated after a kill.
"""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime

from firestore_relay.adapters.bigquery import AccessDeniedError, BigQuery, Column, Table
from firestore_relay.core.errors import RejectedError
from firestore_relay.core.logs import log
from firestore_relay.features.derived_tables.column_types import TYPES
from firestore_relay.features.derived_tables.mapping import MAX_VIEW_CHARACTERS
from firestore_relay.features.derived_tables.typed.dataset import TypedDataset
from firestore_relay.features.derived_tables.typed.model import (
    DELETED_AT,
    FIXED_COLUMNS,
    OTHER,
    RetiredColumn,
    SchemaChange,
    TypedField,
    TypedTable,
    by_path,
    is_within,
)
from firestore_relay.features.derived_tables.typed.names import dotted
from firestore_relay.features.derived_tables.typed.statements import array_view_query, history_view_query
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.provision import LayoutError, view_steps
from firestore_relay.warehouse.sqltext import identifier
from firestore_relay.warehouse.views import View

# These two change what a query on the table's other columns means.
WIDENED, SPLIT = "column widened", "sibling column added"

_MAX_DESCRIPTION = 1024
_CHANGES_KEPT = 20
_DESCRIBED = "Firestore field "


def wanted_columns(table: TypedTable) -> list[Column]:
    """Returns the columns that the entry describes, without those that are withheld."""
    columns = [Column(name, kind, description=meaning) for name, (kind, meaning) in FIXED_COLUMNS.items()]
    if table.rule.keep_deleted:
        meaning = "When the document was deleted. The row then has its last version."
        columns.append(Column(DELETED_AT, "TIMESTAMP", description=meaning))
    return [*columns, *map(column_of, table.columns)]


def column_of(field: TypedField) -> Column:
    """Returns a field's column."""
    column_type = TYPES[field.type]
    meaning = (_DESCRIBED + dotted(field.path) if field.path else "The whole document.")[:_MAX_DESCRIPTION]
    return Column(str(field.column), column_type.bigquery, description=meaning, repeated=column_type.repeated)


def record_change(changes: list[SchemaChange], table: str, change: str, *names: str) -> None:
    """Logs a change of a table's schema, and keeps it for `status` and `tables`."""
    if names:
        log.warning("Schema changed", extra={"table": table, "change": change, "names": names})
        changes += (SchemaChange(datetime.now(UTC), change, name) for name in names)
        del changes[:-_CHANGES_KEPT]


class TableLayout:
    """Creates and alters one typed table and its views."""

    def __init__(
        self, bigquery: BigQuery, dataset: TypedDataset, table: TypedTable, *, is_quiet: bool = False
    ) -> None:
        """Takes `is_quiet` for an erasure, whose changes must not be recorded under the names that go."""
        self._is_quiet = is_quiet
        self.problems: list[str] = []  # A sentence on each view that could not be made.
        self._bigquery = bigquery
        self._dataset = dataset
        self._table = table
        self._name = dataset.named(table.name)

    def create(self) -> Table:
        """Creates the table. Its clustering lets a MERGE or an incremental model read only recent rows."""
        table = self._table
        source = "collections that have no table" if table.collection == OTHER else table.collection
        description = f"The Firestore documents in {source}."[:_MAX_DESCRIPTION]
        table.withheld = [str(field.column) for field in table.columns if self._tags_for(field, ())]
        wanted = Table(self._name, wanted_columns(table), description=description)
        self._dataset.creation(wanted._replace(clustering=("_synced_at",))).apply()
        self._record("table added", table.name)
        return wanted

    def alter(self, existing: Table) -> Table:
        """Renames the table, and drops, adds and widens columns. Returns the table as it is then."""
        table = self._table
        if existing.name != self._name:
            self._bigquery.execute(
                f"ALTER TABLE {identifier(existing.name)} RENAME TO {identifier(table.name)}"
            )
            self._record("table renamed", table.name)
        table.former_name = None
        former = {column.name: column for column in existing.columns}
        existing = self.drop_retired(existing._replace(name=self._name))
        existing = self._add_missing(existing, former)
        integers = {column.name for column in existing.columns if column.type == "INTEGER"}
        wider = [c.name for c in wanted_columns(table) if c.type == "FLOAT" and c.name in integers]
        self._alter(existing, (f"ALTER COLUMN {identifier(name)} SET DATA TYPE FLOAT64" for name in wider))
        self._record(WIDENED, *wider)
        # A tag is remembered for as long as its field has no column, since that may come back.
        placed = {field.path for field in table.columns}
        tagged = (each for each in table.retired if each.policy_tags and each.path not in placed)
        table.retired = list({RetiredColumn(each.path, None, each.policy_tags): None for each in tagged})
        return existing

    def drop_retired(self, existing: Table) -> Table:
        """Drops the retired columns, but for those that their field has been given again."""
        wanted = {(field.path, field.column): column_of(field) for field in self._table.columns}
        present = {column.name: column for column in existing.columns}
        dropped = {
            each.column: None
            for each in self._table.retired
            if each.column in present
            and not _can_become(present[each.column], wanted.get((each.path, each.column)))
        }
        self._alter(existing, (f"DROP COLUMN {identifier(name)}" for name in dropped))
        again = {column.name for column in wanted.values()}
        self._record("column removed", *(str(name) for name in dropped if name not in again))
        return existing._replace(columns=[each for each in existing.columns if each.name not in dropped])

    def _add_missing(self, existing: Table, former: dict[str, Column]) -> Table:
        table, fields = self._table, by_path(each for each in self._table.fields if each.column)
        plain = [
            c for c in wanted_columns(table) if c.name in table.rule.own_columns and not existing.has(c.name)
        ]
        tagged: list[Column] = []
        withheld: list[str] = []
        missing = [each for group in fields.values() for each in group if not existing.has(str(each.column))]
        for field in missing:
            column = column_of(field)._replace(policy_tags=self._tags_for(field, existing.columns))
            if field is fields[field.path][0]:
                texts = (each.description for each in table.retired if each.path == field.path)
                own = next((text for text in texts if text and not text.startswith(_DESCRIBED)), None)
                column = column._replace(description=own or column.description)
            if len(column.policy_tags) > 1:  # A column can have only one.
                withheld.append(column.name)
            else:
                (tagged if column.policy_tags else plain).append(column)
        if plain:
            self._bigquery.add_columns(self._name, plain)
        try:
            if tagged:
                self._bigquery.add_columns(self._name, tagged)
        except (AccessDeniedError, RejectedError):
            withheld, tagged = [*withheld, *(column.name for column in tagged)], []
        self._record("column held back", *(name for name in withheld if name not in table.withheld))
        if set(table.withheld) - set(withheld):
            table.rebuild = table.rebuild or "a column that was held back needs the older rows"
        table.withheld = withheld

        siblings = {field.column for others in fields.values() for field in others[1:]}
        added = [column.name for column in (*plain, *tagged)]
        self._record("column added", *(name for name in added if name not in siblings and name not in former))
        self._record(SPLIT, *(name for name in added if name in siblings and name not in former))
        remade = [(former[each.name], each) for each in (*plain, *tagged) if each.name in former]
        wider = [new.name for old, new in remade if (old.type, new.type) == ("INTEGER", "FLOAT")]
        self._record(WIDENED, *wider)
        self._record("column retyped", *(new.name for _, new in remade if new.name not in wider))
        return existing._replace(columns=[*existing.columns, *plain, *tagged])

    def _tags_for(self, field: TypedField, columns: Collection[Column]) -> tuple[str, ...]:
        """Returns the policy tags of all columns that show, or showed, any of this field's data."""
        tags = {column.name: column.policy_tags for column in columns if column.policy_tags}
        protected = [(each.path, each.policy_tags) for each in self._table.retired if each.policy_tags]
        for other in self._table.fields if tags else ():
            protected += ((path, tags.get(other.column or "", ())) for path in (other.path, *other.formerly))
        found = {
            tag
            for path, some in protected
            for tag in some
            if any(is_within(path, own) or is_within(own, path) for own in (field.path, *field.formerly))
        }
        return tuple(sorted(found))

    def update_views(
        self, existing: Table, export: Export, changelog: Table, in_dataset: Collection[str]
    ) -> None:
        """Creates, replaces and deletes the table's views. `in_dataset` names all that the dataset holds."""
        table, made = self._table, {}
        for name, query in self._view_queries(existing, export, changelog):
            view = View(self._dataset.named(name), query, labels=tuple(self._dataset.labels.items()))
            if len(query) > MAX_VIEW_CHARACTERS:
                self.problems.append(f"{view.name} has too many columns for a view. Drop some in tables.yml.")
                continue
            try:
                if name not in in_dataset or table.views.get(name) != view.fingerprint:
                    for step in view_steps(self._bigquery, view, None):
                        step.apply()
                        self._record("view changed" if name in table.views else "view added", name)
                made[name] = table.views[name] = view.fingerprint
            except LayoutError as error:
                self.problems.append(str(error))
        self.delete_views([name for name in table.views if name not in made])

    def delete_views(self, names: Collection[str]) -> None:
        """Deletes some of the table's views."""
        self._dataset.delete(*names)
        self._record("view removed", *names)
        self._table.views = {name: each for name, each in self._table.views.items() if name not in names}

    def _view_queries(self, existing: Table, export: Export, changelog: Table) -> Iterator[tuple[str, str]]:
        table = self._table
        for name, array in table.array_views():
            yield name, array_view_query(table, self._name, array)
        if table.rule.history:
            # It reads the changelog, so a policy tag of the table would not hold in it.
            shown = [field for field in table.columns if not self._tags_for(field, existing.columns)]
            tagged = {column.name for column in existing.columns if column.policy_tags}
            hidden = set(FIXED_COLUMNS) if tagged & FIXED_COLUMNS.keys() else set()
            table.not_in_history = [str(each.column) for each in table.columns if each not in shown]
            yield f"{table.name}__history", history_view_query(table, shown, hidden, export, changelog)

    def _alter(self, existing: Table, actions: Iterator[str]) -> None:
        if text := ",\n".join(actions):
            self._bigquery.execute(f"ALTER TABLE {identifier(existing.name)}\n{text}")

    def _record(self, change: str, *names: str) -> None:
        if not self._is_quiet:
            record_change(self._table.changes, str(self._name), change, *names)


def _can_become(present: Column, wanted: Column | None) -> bool:
    if not wanted or present.repeated != wanted.repeated:
        return False
    widens = (present.type, wanted.type) == ("INTEGER", "FLOAT") and not wanted.repeated
    return present.type == wanted.type or widens
