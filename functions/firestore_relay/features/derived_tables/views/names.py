"""Names typed views and their columns as fs-bq-schema-views does."""

import re
from collections.abc import Sequence
from pathlib import Path

from firestore_relay.settings.model import Export, TableName

FIXED_COLUMNS = ("document_name", "document_id", "timestamp", "operation")

_SUFFIXES = {"geopoint": ("", "_latitude", "_longitude"), "array": ("", "_member", "_index")}


def view_name(export: Export, file: Path, kind: str) -> TableName:
    """Returns the name of a schema file's changelog, latest or current view."""
    schema = re.sub(r"[^\w ]", "_", file.stem)
    return export.table_named(f"schema_{schema}_{kind}")


def column_names(parts: Sequence[str], field_type: str) -> list[str]:
    """Returns the columns of a field. `parts` are the names of the maps around it, and then its own."""
    stem = plain("_".join(parts))
    start = "_" if stem[0].isdigit() else ""
    return [start + stem + suffix for suffix in _SUFFIXES.get(field_type, [""])]


def plain(name: str) -> str:
    """Returns the name with an underscore for each character that a column's name cannot hold."""
    return re.sub(r"\W", "_", name, flags=re.ASCII)
