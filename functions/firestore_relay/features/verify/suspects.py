"""Builds the queries that narrow a comparison down to the documents whose latest row may be wrong."""

from collections.abc import Iterable, Sequence

from firestore_relay.adapters.bigquery import Table
from firestore_relay.adapters.firestore.scan_range import ScanRange
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.by_collection import collection_name_sql, is_excluded
from firestore_relay.warehouse.latest import live_documents_query, newest_rows_query
from firestore_relay.warehouse.names import changelog_rows
from firestore_relay.warehouse.scope import ROOT, own_rows, whole_table
from firestore_relay.warehouse.sqltext import SqlFiles, column_list, identifier, literal

_sql = SqlFiles(__package__)

# With the slash replaced, text sorts as Firestore's names do, numeric ids aside.
_SEPARATOR, _NUMERIC = "\x01", "/__id"
_ROOT = f"^({ROOT})/"


def suspects_query(
    export: Export, changelog: Table, digests: str | None, columns: Sequence[str], part: ScanRange
) -> str:
    """Returns the query for the suspects.

    `digests` has each document's digest in `data`, or NULL if it has not settled. The result has the nth of
    `columns` as wanted_n and found_n. Rows without a document are left out unless they are the export's and
    may lie in that part of it.
    """
    base = ["document_name", "timestamp", "operation"]
    pairs, differences = "", ""
    for n, column in enumerate(map(identifier, columns)):
        found = f"TO_HEX(SHA256(latest.{column}))" if columns[n] == "data" else f"latest.{column}"
        pairs += f",\n  doc.{column} AS wanted_{n}, latest.{column} AS found_{n}"
        differences += f"\n    OR doc.{column} IS DISTINCT FROM {found}"

    key = f"REPLACE(latest.document_name, '/', {literal(_SEPARATOR)})"
    bounds = [
        f"{key} {operator} {literal(f'{export.root}/{path}'.replace('/', _SEPARATOR))}"
        for operator, path in ((">", part.after), ("<=", part.through))
        if path and _NUMERIC not in path
    ]
    numeric = f"STRPOS(latest.document_name, {literal(_NUMERIC)}) > 0"
    elsewhere = f"NOT STARTS_WITH(latest.document_name, {literal(export.root + '/')})"
    shape = column_list(dict.fromkeys([*base, "data", *columns]))
    none = f"(SELECT {shape}, '' AS relay_key FROM {whole_table(changelog)} LIMIT 0)"
    prefixes = ("/".join([root, *export.collection.literal_prefix]) for root in export.own_roots)
    ours = own_rows(export, or_rootless=True) if export.transform_url else _under(prefixes)
    return _sql(
        "suspects",
        pairs=pairs,
        digests=digests or none,
        newest_rows=newest_rows_query(
            changelog_rows(export, changelog),
            [*base, *columns],
            f"{ours} AND NOT {is_excluded(export.collection.excluded)}",
        ),
        in_range=f"({' AND '.join(bounds)} OR {numeric} OR {elsewhere})" if bounds else "TRUE",
        differences=differences,
    )


def unknown_sources_query(export: Export, changelog: Table) -> str:
    """Returns a query that counts the `live` rows under each `root` that no param lists."""
    known = _under((*export.own_roots, *export.other_roots))
    unknown = f"REGEXP_CONTAINS(document_name, {literal(_ROOT)}) AND NOT {known}"
    newest_rows = newest_rows_query(whole_table(changelog), ["document_name", "operation"], unknown)
    return _sql("unknown_sources", root=literal(_ROOT), newest_rows=newest_rows)


def excluded_rows_query(export: Export, changelog: Table) -> str:
    """Returns a query that counts the `live` rows of each collection that is now excluded, by `name`."""
    excluded = f"{own_rows(export)} AND {is_excluded(export.collection.excluded)}"
    live_rows = live_documents_query(export, changelog, ["document_name"], excluded)
    return _sql("excluded_rows", collection=collection_name_sql(), live_rows=live_rows)


def _under(parents: Iterable[str]) -> str:
    tests = (f"STARTS_WITH(document_name, {literal(each + '/')})" for each in parents)
    return f"({' OR '.join(tests)})"
