"""Records how far a table has been refreshed from the changelog, in a label for each source."""

import hashlib
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import msgspec

from firestore_relay.adapters.bigquery import Table
from firestore_relay.core.errors import refuse_newer
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.labels import label_time, source_label, time_label

FORMAT_VERSION = 3  # Up to version 2, a refresh skipped the rows whose document_name has no root.
UNFILLED = str(FORMAT_VERSION)  # The label's value while the table's rows cannot be relied on.


class Watermark(NamedTuple):
    """Holds a refresh's time and what it was made from. A change to the latter calls for a rebuild."""

    through: datetime  # Every row that had arrived by then counts.
    changelog_created: datetime | None
    columns: str  # A digest of their names.
    roots: str  # A digest of the export's own roots.
    version: int = FORMAT_VERSION

    @classmethod
    def at(
        cls, through: datetime, changelog_created: datetime | None, columns: Iterable[str], export: Export
    ) -> "Watermark":
        """Returns the watermark of a refresh at that time."""
        return cls(through, changelog_created, _digest(columns), _digest(export.own_roots))

    @classmethod
    def of(cls, table: Table, export: Export) -> "Watermark | None":
        """Returns the table's watermark for this export, or None if it was never filled."""
        what = f"The watermark of {table.name}"
        if label := table.labels.get(watermark_label(export)):
            refuse_newer(what, int(label.partition("_")[0]), FORMAT_VERSION)
            return cls.parse(label) if "_" in label else None
        if not (first := first_format(table)):
            return None
        refuse_newer(what, first.format_version, FORMAT_VERSION)
        names = [column.name for column in table.columns]
        made = first.through and cls.at(first.through, first.changelog_created, names, export)
        return made._replace(version=first.format_version) if made else None

    @classmethod
    def parse(cls, text: str) -> "Watermark":
        """Reads what `str` made of a watermark."""
        version, through, created, columns, roots = text.split("_")
        return cls(
            label_time(through), label_time(created) if created else None, columns, roots, int(version)
        )

    def __str__(self) -> str:
        created = time_label(self.changelog_created) if self.changelog_created else ""
        return f"{self.version}_{time_label(self.through)}_{created}_{self.columns}_{self.roots}"


class DescribedWatermark(msgspec.Struct, frozen=True):
    """Reads format 1, which is stored as the table's description and holds for all sources."""

    format_version: int
    through: datetime | None = None
    changelog_created: datetime | None = None


def watermark_label(export: Export) -> str:
    """Returns the key of the label that holds this export's watermark."""
    return source_label("refreshed", export)


def first_format(table: Table) -> DescribedWatermark | None:
    """Returns the watermark in the table's description, if that is one."""
    try:
        return msgspec.json.decode(table.description or "", type=DescribedWatermark)
    except msgspec.MsgspecError:
        return None


def _digest(names: Iterable[str]) -> str:
    return hashlib.sha256(repr(sorted(names)).encode()).hexdigest()[:8]
