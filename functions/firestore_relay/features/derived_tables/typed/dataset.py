"""Keeps the typed dataset's helper tables, with the catalog of which column holds which field.

Descriptions are the users' to edit, so the catalog is a table. Reading and writing it costs nothing.
"""

import hashlib
import uuid
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from firestore_relay.adapters.bigquery import BigQuery, Column, Table
from firestore_relay.core.errors import RelayError, refuse_newer
from firestore_relay.features.derived_tables.typed import names
from firestore_relay.features.derived_tables.typed.model import (
    EMPTY_ARRAY,
    OTHER,
    RECORD,
    SchemaChange,
    TypedField,
    TypedTable,
)
from firestore_relay.settings.model import Export, TableName
from firestore_relay.settings.reader import DEFAULT_EXPORT
from firestore_relay.warehouse.layout import Conflict
from firestore_relay.warehouse.provision import LayoutError, ProvisionStep, carry_out, creation_step

FORMAT_VERSION = 2
OWNER_LABEL = "firestore_relay_typed"
AT_ONCE = 8  # So many tables are worked on at a time. The client pools 10 connections.
VERSIONS_CLUSTERING = ("timestamp",)

_VERSIONS = (
    *(Column(name, "STRING") for name in ("document_path", "document_name", "operation", "event_id")),
    Column("timestamp", "TIMESTAMP"),
    Column("recorded", "TIMESTAMP", description="The refresh that read this version."),
)
_CATALOG = (
    Column("format_version", "INTEGER"),
    *(Column(name, "STRING") for name in ("revision", "collection", "table_name")),
    Column("record", "STRING", description="JSON. The row without a collection is about the whole dataset."),
)
_TRIES = 5


class DatasetRecord(msgspec.Struct, omit_defaults=True):
    """Holds what the catalog records about the whole dataset."""

    erased_keys: list[str] = []  # Digests of keys and collection ids that must never be a name again.
    removed_tables: list[SchemaChange] = []
    compacted_versions: int = 0  # The rows of the table of versions when it last held no superseded one.


@dataclass
class Catalog:
    """Lists an export's typed tables by collection. Change it in place, and then save it."""

    tables: dict[str, TypedTable] = field(default_factory=dict)
    record: DatasetRecord = field(default_factory=DatasetRecord)
    revision: str = ""
    stored: object = None  # The last content read or saved is kept, so that it is not written again.

    @property
    def named(self) -> list[str]:
        """Returns the collections that do not go to the table for all others."""
        return [collection for collection in self.tables if collection != OTHER]

    def names_in_use(self, but: TypedTable | None = None) -> set[str]:
        """Returns the names of its tables and views, in lower case."""
        tables = (table for table in self.tables.values() if table is not but)
        return {name.lower() for each in tables for name in (each.name, each.former_name or "", *each.views)}


class TypedDataset:
    """Manages one export's tables in a typed dataset, which other exports and users may share."""

    def __init__(self, bigquery: BigQuery, export: Export, dataset: str) -> None:
        self.title = f"{export.table.project}.{dataset}"
        self._bigquery = bigquery
        self._export = export
        self._dataset = dataset
        self.labels = {OWNER_LABEL: self._owner(export.root)}
        suffix = "" if export.name == DEFAULT_EXPORT else f"_{export.name}"
        self.versions, self.catalog, self.other = (
            self.named(f"_{name}{suffix}") for name in ("versions", "columns", "other")
        )

    def named(self, table: str) -> TableName:
        """Returns the full name of a table here."""
        return TableName(self._export.table.project, self._dataset, table)

    def is_ours(self, table: Table) -> bool:
        """Returns whether this export made it, under any name of its project and database."""
        return table.labels.get(OWNER_LABEL, "") in map(self._owner, self._export.own_roots)

    def in_the_way(self, table: Table) -> Conflict:
        """Describes a table that is not ours, and has a name that we need."""
        maker = (
            "belongs to another export or project"
            if OWNER_LABEL in table.labels
            else "is not firestore-relay's"
        )
        return Conflict(
            f"{table.name} {maker}, and was left alone.",
            "Rename or delete it, or choose another name in tables.yml, or another TYPED_DATASET.",
        )

    def helper(self, name: TableName) -> Table | None:
        """Returns a helper table, if it exists. Raises if it is somebody else's."""
        table = self._bigquery.table(name)
        if table and not self.is_ours(table):
            raise LayoutError(self.in_the_way(table))
        return table

    def dataset_steps(self) -> list[ProvisionStep]:
        """Plans the creation of the dataset, which must be where the changelog is."""
        found = self._bigquery.dataset(self.versions)
        location = (self._bigquery.dataset_location(self._export.changelog) or self._export.location).lower()
        if found and found.location.lower() != location:
            what = f"The dataset {self._dataset} is in {found.location}, and the changelog in {location}."
            raise LayoutError(Conflict(what, "No query can read both: choose another TYPED_DATASET."))
        create = partial(self._bigquery.create_dataset, self.versions, location)
        return [] if found else [ProvisionStep(f"create dataset {self.title} in {location}", create)]

    def open(self) -> Table:
        """Returns the table of versions, once the dataset and the helper tables exist."""
        if not (versions := self.helper(self.versions)):
            carry_out(lambda: [*self.dataset_steps(), *self._helper_steps()])
            versions = self.helper(self.versions)
        if not (versions and self.helper(self.catalog)):
            raise RelayError(
                f"{self.catalog} is gone, and it said which column holds which field. Restore it, or delete "
                f"the tables that have the label {OWNER_LABEL} in {self.title}."
            )
        return versions

    def _helper_steps(self) -> Iterator[ProvisionStep]:
        """Plans the missing helper tables. The catalog comes first, so its absence later means a loss."""
        if not self.helper(self.catalog):
            purpose = "firestore-relay's record of which table and column holds which field."
            yield self.creation(Table(self.catalog, _CATALOG, description=purpose))
        if not self.helper(self.versions):
            purpose = (
                "firestore-relay's record of the versions of documents that the typed tables were given."
            )
            table = Table(self.versions, _VERSIONS, description=purpose)
            yield self.creation(table._replace(clustering=VERSIONS_CLUSTERING))

    def creation(self, table: Table) -> ProvisionStep:
        """Plans the creation of a table that is labelled as ours."""
        create = partial(self._bigquery.create_table, table._replace(labels=self.labels))
        return creation_step(self._bigquery, "table", table.name, create)

    def label_versions(self, labels: Mapping[str, str | None]) -> None:
        """Sets labels on the table of versions. None removes one."""
        self._bigquery.set_labels(self.versions, labels)

    def delete(self, *table_ids: str | None) -> None:
        """Deletes those of these tables and views that we made."""
        for table in filter(None, (self._bigquery.table(self.named(each)) for each in table_ids if each)):
            if self.is_ours(table):
                self._bigquery.delete_table(table.name)

    def read_catalog(self) -> Catalog:
        """Reads the catalog, in any version of its format."""
        for _ in range(_TRIES):
            rows = list(self._bigquery.rows(self.catalog)) if self.helper(self.catalog) else []
            newest = max((row["format_version"] for row in rows), default=None)
            refuse_newer(str(self.catalog), newest, FORMAT_VERSION)
            if len({row.get("revision") for row in rows}) <= 1:  # A refresh can save it between two pages.
                return _from_rows(rows) if not rows or "record" in rows[0] else _from_first_format(rows)
        raise RelayError(f"{self.catalog} keeps changing. Try again when the refresh has finished.")

    def save_catalog(self, catalog: Catalog, shared_watermark: str | None = None) -> None:
        """Replaces the stored catalog, unless someone else has since it was read.

        A table that has `shared_watermark` is stored without one, so most refreshes change nothing here.
        """
        tables = (
            replace(table, watermark=None) if table.watermark == shared_watermark else table
            for table in catalog.tables.values()
        )
        content = _content(catalog.record, tables)
        if content == catalog.stored or not (table := self.helper(self.catalog)):
            return
        revision, keys = uuid.uuid4().hex, [column.name for column in _CATALOG]
        rows = (dict(zip(keys, (FORMAT_VERSION, revision, *each), strict=True)) for each in content)
        lines = b"\n".join(map(msgspec.json.encode, rows))
        # The job's id follows from the revision that it replaces. So the load of a killed refresh, which
        # BigQuery may run minutes later, and that of the next refresh cannot both take effect.
        for attempt in range(_TRIES):
            key = f"{table.name} {table.created} {catalog.revision} {attempt}"
            self._bigquery.overwrite(table._replace(columns=_CATALOG), lines, key=key)
            found = next((row.get("revision", "") for row in self._bigquery.rows(self.catalog, 0, 1)), "")
            if found == revision:
                catalog.revision, catalog.stored = revision, content
                return
            if found != catalog.revision:  # Otherwise that job ran before the table was restored.
                break
        raise RelayError(f"Another refresh changed {self.catalog}. Run this one again.")

    def look_up(self, tables: Iterable[TypedTable]) -> dict[str, Table | None]:
        """Returns what has each one's name at present, or else its former name, by collection."""

        def find(table: TypedTable) -> Table | None:
            ids = filter(None, (table.name, table.former_name))
            return next(filter(None, (self._bigquery.table(self.named(each)) for each in ids)), None)

        wanted = {table.collection: table for table in tables}
        with ThreadPoolExecutor(AT_ONCE) as pool:
            return dict(zip(wanted, pool.map(find, wanted.values()), strict=True))

    def _owner(self, root: str) -> str:
        return hashlib.sha256(f"{root} {self._export.name}".encode()).hexdigest()[:16]


def _content(record: DatasetRecord, tables: Iterable[TypedTable]) -> list[tuple[str | None, ...]]:
    """Returns each row's collection, table_name and record."""
    in_order = sorted(tables, key=lambda table: table.collection)
    rows = ((table.collection, table.name, msgspec.json.encode(table).decode()) for table in in_order)
    return [(None, None, msgspec.json.encode(record).decode()), *rows]


def _from_rows(rows: list[dict[str, Any]]) -> Catalog:
    catalog = Catalog()
    for row in rows:
        catalog.revision = row["revision"]
        if row["table_name"] is None:
            catalog.record = msgspec.json.decode(row["record"], type=DatasetRecord)
        else:
            catalog.tables[row["collection"]] = msgspec.json.decode(row["record"], type=TypedTable)
    catalog.stored = _content(catalog.record, catalog.tables.values())
    return catalog


def _from_first_format(rows: list[dict[str, Any]]) -> Catalog:
    """Reads version 1, which has a row for each added or widened field, with its path as a JSON Pointer."""
    catalog = Catalog()
    fields: dict[str, dict[object, TypedField]] = {}
    for row in sorted(rows, key=lambda row: row["position"]):
        collection, column, kind = row["collection"], row["column_name"], row["type"]
        catalog.tables[collection] = TypedTable(collection, row["table_name"])
        known = fields.setdefault(collection, {})
        if kind:
            path = tuple(key.replace("~1", "/").replace("~0", "~") for key in row["path"].split("/")[1:])
            kind = kind.replace("document", "json") if column else RECORD if kind == "map" else EMPTY_ARRAY
            # BigQuery refused a name such as _table__v_string, so no table has that column yet.
            known[column or (path, kind)] = TypedField(path, kind, column and names.legal(column))
    for collection, table in catalog.tables.items():
        table.fields = list(fields[collection].values())
        table.follow_arrays()
        for array in table.arrays:
            array.is_behind = True
    return catalog
