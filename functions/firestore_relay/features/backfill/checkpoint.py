"""Keeps a backfill's place in the description of an empty table, so that any machine can resume."""

from datetime import UTC, datetime, timedelta

import msgspec

from firestore_relay.adapters.bigquery import BigQuery, Column, Table
from firestore_relay.core.errors import ConflictError, RelayError, is_newer
from firestore_relay.settings.model import Export, TableName
from firestore_relay.warehouse.staging_tables import source_id

FORMAT_VERSION = 1
_LIFETIME = timedelta(days=7)


class Position(msgspec.Struct, frozen=True):
    """A position is the content of a checkpoint."""

    format_version: int
    job: str  # This names what was being imported, and into which incarnation of the table.
    after: str  # The last document that was dealt with has this path.
    failed: int


class Checkpoint:
    """A checkpoint counts only for the same source, collection, table and hidden fields."""

    def __init__(self, bigquery: BigQuery, export: Export, changelog: Table, hiding: int) -> None:
        self._bigquery = bigquery
        self._name = export.table_named(f"backfill_checkpoint_{source_id(export, export.root)}")
        # Under this name a checkpoint does not say whose it is, so it counts only where there is one source.
        self._former_name = None if export.other_roots else export.table_named("backfill_checkpoint")
        self._job = f"{export.database} {export.extent} {changelog.created}" + f" {hiding}" * bool(hiding)

    def load(self) -> Position | None:
        """Returns the saved position, if it counts. Raises if another table has the checkpoint's name."""
        position = self._read(self._name) or self._former()
        return position if position and position.job == self._job else None

    def save(self, after: str, failed: int) -> None:
        """Notes that every document up to this path has been dealt with."""
        text = msgspec.json.encode(Position(FORMAT_VERSION, self._job, after, failed)).decode()
        expires = datetime.now(UTC) + _LIFETIME
        try:
            self._bigquery.create_table(
                Table(
                    self._name,
                    [Column("unused", "STRING")],
                    description=text,
                    expires=expires,
                )
            )
        except ConflictError:
            self._bigquery.set_description(self._name, text)

    def clear(self) -> None:
        """Deletes the checkpoint, once the backfill is complete."""
        if self._read(self._name):
            self._bigquery.delete_table(self._name)
        if self._former_name and self._former():
            self._bigquery.delete_table(self._former_name)

    def _former(self) -> Position | None:
        position = self._read(self._former_name) if self._former_name else None
        return position if position and position.job == self._job else None

    def _read(self, name: TableName) -> Position | None:
        table = self._bigquery.table(name)
        if table is None:
            return None
        try:
            position = msgspec.json.decode(table.description or "", type=Position)
        except msgspec.MsgspecError:
            raise RelayError(f"{name} is not a checkpoint of ours. Rename or delete it.") from None
        if is_newer(position.format_version, FORMAT_VERSION):
            raise RelayError(f"{name} is from a newer release. Upgrade firestore-relay, or delete it.")
        return position
