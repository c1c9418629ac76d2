"""Describes the typed tables to analysts, as a list or as a dbt sources file. Neither runs a query."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from firestore_relay.adapters.bigquery import Column, Table
from firestore_relay.features.derived_tables.params import REFRESH_EVERY
from firestore_relay.features.derived_tables.typed import report
from firestore_relay.features.derived_tables.typed.dataset import Catalog, TypedDataset
from firestore_relay.features.derived_tables.typed.model import OTHER, TypedField, TypedTable, by_path
from firestore_relay.features.derived_tables.typed.names import dotted
from firestore_relay.features.derived_tables.watermark import Watermark
from firestore_relay.settings.model import Export

_SQL_TYPES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}
# dbt warns of a table that so many refreshes have not changed. A quiet collection is no error.
_STALE_AFTER = 24


class ListedTable(NamedTuple):
    """Pairs a typed table's entry in the catalog with the table in BigQuery."""

    entry: TypedTable
    table: Table
    refreshed: datetime | None
    every: timedelta

    @property
    def siblings(self) -> dict[str, list[str]]:
        """Returns the other columns of each field that is split over several, by the name of its first."""
        split = _split(self.entry.columns)
        for array in self.entry.arrays:
            split |= {f"{dotted(array.path)}[].{name}": rest for name, rest in _split(array.fields).items()}
        return split

    def as_json(self) -> dict[str, Any]:
        """Returns its part of `tables --json`."""
        entry, paths = self.entry, {field.column: dotted(field.path) for field in self.entry.fields}
        return {
            "table": str(self.table.name),
            "collection": None if entry.collection == OTHER else entry.collection,
            "rows": self.table.rows,
            "columns": [
                {"name": column.name, "type": sql_type(column), "field": paths.get(column.name) or None}
                for column in self.table.columns
            ],
            "last_refresh": self.refreshed and self.refreshed.isoformat(),
            "siblings": self.siblings,
            "views": [str(self.table.name._replace(table=name)) for name in entry.views],
            "held": [*report.held_back_fields(entry), *entry.withheld],
            "changes": [{"at": e.at.isoformat(), "change": e.change, "name": e.name} for e in entry.changes],
            "error": entry.failure and entry.failure.reason,
        }


class DatasetListing(NamedTuple):
    """Holds what `tables` found in an export's typed dataset."""

    export: Export
    dataset: TypedDataset
    catalog: Catalog
    tables: list[ListedTable]  # They are sorted by name.
    left_alone: list[str]  # A sentence on each table that is in the way of one of ours.


def list_tables(dataset: TypedDataset, export: Export) -> DatasetListing:
    """Looks up the catalog and each table."""
    versions, catalog = dataset.helper(dataset.versions), dataset.read_catalog()
    shared = Watermark.of(versions, export) if versions else None
    entries = [entry for entry in catalog.tables.values() if not entry.rule.drop]
    listed, in_the_way = [], []
    for entry, table in zip(entries, dataset.look_up(entries).values(), strict=True):
        if table and dataset.is_ours(table):
            every = entry.rule.refresh_every or export.get(REFRESH_EVERY)
            listed.append(ListedTable(entry, table, report.refreshed_at(entry, shared), every))
        elif table:
            in_the_way.append(str(dataset.in_the_way(table)))
    return DatasetListing(
        export, dataset, catalog, sorted(listed, key=lambda each: each.table.name), in_the_way
    )


def _split(fields: Sequence[TypedField]) -> dict[str, list[str]]:
    """Finds the fields with several columns. A map that became JSON counts, with its keys' older columns."""
    grouped = by_path(field for field in fields if field.column and field.path)
    split = {}
    for path, (first, *others) in grouped.items():
        if any(each.takes("map") for each in (first, *others)):
            others += (each for each in fields if each.column and each.path[: len(path)] == path != each.path)
        if others:
            split[str(first.column)] = [str(each.column) for each in others]
    return split


def dbt_sources(tables: Sequence[ListedTable]) -> dict[str, Any]:
    """Returns the content of a sources file, with one source for each dataset."""
    datasets = dict.fromkeys(each.table.name[:2] for each in tables)
    sources = [
        {
            "name": dataset,
            "database": project,
            "schema": dataset,
            "description": "Firestore's documents, kept up to date by firestore-relay.",
            "tables": [
                source
                for each in tables
                if each.table.name[:2] == (project, dataset)
                for source in (_dbt_table(each), *({"name": name} for name in each.entry.views))
            ],
        }
        for project, dataset in datasets
    ]
    return {"version": 2, "sources": sources}


def _dbt_table(listed: ListedTable) -> dict[str, Any]:
    minutes = round(listed.every * _STALE_AFTER / timedelta(minutes=1))
    freshness = {"warn_after": {"count": max(1, minutes), "period": "minute"}}
    return {
        "name": listed.table.name.table,
        "description": _not_jinja(listed.table.description),
        "config": {"loaded_at_field": "_synced_at", "freshness": freshness},
        "columns": [
            {
                "name": column.name,
                "data_type": sql_type(column),
                "description": _not_jinja(column.description),
            }
            for column in listed.table.columns
        ],
    }


def _not_jinja(text: str | None) -> str:
    """Escapes a description, which dbt renders as a template. Whoever writes a document chooses its keys."""
    return (text or "").replace("{", "{{ '{' }}")


def sql_type(column: Column) -> str:
    """Returns a column's type as GoogleSQL spells it."""
    name = _SQL_TYPES.get(column.type, column.type)
    return f"ARRAY<{name}>" if column.repeated else name
