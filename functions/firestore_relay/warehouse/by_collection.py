"""Builds the SQL that tells a changelog's rows apart by collection."""

from firestore_relay.adapters.bigquery import Table
from firestore_relay.settings.model import Export
from firestore_relay.settings.paths import Exclusions
from firestore_relay.warehouse.digests import path_sql
from firestore_relay.warehouse.names import full_name_sql
from firestore_relay.warehouse.scope import whole_table
from firestore_relay.warehouse.sqltext import literal, render


def collection_name_sql(document_name: str = "document_name") -> str:
    """Returns the SQL that gives what `collection_of` does, from a document's name."""
    parent = f"REGEXP_EXTRACT({path_sql(column=document_name)}, '(?s)^(.*)/')"
    return f"REGEXP_REPLACE({parent}, '/[^/]+/', '/*/')"


def rows_with_collection(export: Export, changelog: Table) -> str:
    """Returns what follows FROM to read all rows, with a full name and the column `collection` filled in.

    Rows from before COLLECTION_PATH=** lack that column. A COALESCE would keep a filter from pruning.
    """
    return render(
        "with_collection",
        changelog=whole_table(changelog),
        collection=collection_name_sql(),
        full_name=full_name_sql(export),
    )


def is_excluded(excluded: Exclusions) -> str:
    """Returns the condition that a row's document lies in or below one of these collections."""
    if not excluded.collections:
        return "FALSE"
    return f"REGEXP_CONTAINS({path_sql('.*')}, {literal(f'^{excluded.regex}')})"
