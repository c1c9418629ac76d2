"""Decides which collection a schema file describes, where an export holds collections of any name."""

from functools import cached_property
from pathlib import Path

from firestore_relay.adapters.bigquery import BigQuery, Table
from firestore_relay.core.errors import SettingsError
from firestore_relay.features.derived_tables.typed.names import table_name
from firestore_relay.settings.collections import collection_name
from firestore_relay.settings.model import Export
from firestore_relay.settings.paths import Wildcard
from firestore_relay.warehouse.by_collection import collection_name_sql
from firestore_relay.warehouse.scope import whole_table
from firestore_relay.warehouse.sqltext import literal

_SHOWN = 20


class CollectionChooser:
    """Finds each file's collection, from --collection or else from the file's name."""

    def __init__(self, bigquery: BigQuery, export: Export, changelog: Table, flag: str | None) -> None:
        self._bigquery = bigquery
        self._export = export
        self._changelog = changelog
        self._flag = flag

    def of(self, file: Path | None) -> str | None:
        """Returns the collection, or None if all of the export's documents belong together."""
        if self._flag is not None:
            return self._flagged(self._flag)
        if not isinstance(self._export.collection.segments[-1], Wildcard):
            return None
        stem = file.stem if file else ""
        named = [each for each in self._found if table_name(each).lower() == stem.lower()]
        if len(named) == 1:
            return named[0]
        unclear = f"it is not clear which one {file} describes" if file else "a view belongs to one"
        raise SettingsError(
            f"The export {self._export.collection} holds many collections, and {unclear}. Pass --collection, "
            f"or name the file after one, as users__orders.json is for users/*/orders. {self._choices()}"
        )

    def _flagged(self, text: str) -> str:
        try:
            collection = collection_name(text)
        except ValueError as fix:
            raise SettingsError(f"--collection {text}: {fix}.") from None
        if collection not in self._found and self._found:
            raise SettingsError(f"The export has no collection {collection}. {self._choices()}")
        return collection

    def _choices(self) -> str:
        more = ", …" * (len(self._found) > _SHOWN)
        return f"The changelog has {', '.join(self._found[:_SHOWN]) or 'no rows yet'}{more}."

    @cached_property
    def _found(self) -> list[str]:
        query = f"SELECT DISTINCT {collection_name_sql()} AS name FROM {whole_table(self._changelog)}"
        rows = self._bigquery.select(query)
        return sorted(row["name"] for row in rows if row["name"])


def in_collection(collection: str | None) -> str:
    """Returns the condition that a row's document is in that collection. None stands for any."""
    return f"{collection_name_sql()} = {literal(collection)}" if collection else "TRUE"
