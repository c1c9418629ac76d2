"""Builds the conditions by which a statement covers every partition, and only this database's documents."""

from firestore_relay.adapters.bigquery import Table
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.sqltext import identifier, literal

# These patterns mean the same to Python and to BigQuery.
ROOT = "projects/[^/]+/databases/[^/]+/documents"
PATH = "[^/]+/[^/]+(?:/[^/]+/[^/]+)*"


def any_partition(table: Table, alias: str = "") -> str:
    """Returns a condition that every row meets, and that satisfies requirePartitionFilter.

    It goes into the WHERE of a DELETE or UPDATE, and into the ON of a MERGE, with the target's alias.
    """
    if not table.requires_partition_filter:
        return "TRUE"
    column = identifier(table.partition_column) if table.partition_column else "_PARTITIONTIME"
    column = f"{alias}.{column}" if alias else column
    return f"({column} IS NULL OR {column} IS NOT NULL)"


def whole_table(table: Table) -> str:
    """Returns what follows FROM to read all of a table, even one that requires a partition filter."""
    name = identifier(table.name)
    return f"(SELECT * FROM {name} WHERE {any_partition(table)})" if table.requires_partition_filter else name


def is_bare_path(column: str = "document_name") -> str:
    """Returns the condition that a document name is only a path, such as `users/ada`."""
    return f"({_lacks_root(column)} AND REGEXP_CONTAINS({column}, {literal(f'^{PATH}$')}))"


def own_rows(export: Export, alias: str = "", *, or_rootless: bool = False) -> str:
    """Returns the condition that a row is about this export's database, under any of its names.

    A name that is only a path counts, unless other databases share the changelog. `or_rootless` adds every
    row whose name gives no database, as when a transform masks it.
    """
    name = f"{alias}.document_name" if alias else "document_name"
    tests = [f"STARTS_WITH({name}, {literal(root.rstrip('/') + '/')})" for root in export.own_roots]
    if or_rootless:
        tests.append(_lacks_root(name))
    elif not export.other_roots:
        tests.append(is_bare_path(name))
    return f"({' OR '.join(tests)})"


def _lacks_root(column: str) -> str:
    return f"NOT REGEXP_CONTAINS({column}, {literal(f'^{ROOT}/')})"
