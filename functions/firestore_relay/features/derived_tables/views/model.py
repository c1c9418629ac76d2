"""Defines what a schema file can say, and the limits on it."""

from pathlib import Path
from typing import NamedTuple

from firestore_relay.core.errors import SettingsError

CONTAINER_TYPES = ("map", "array_map")
NUMBER_TYPES = ("number", "geopoint")
TYPES = (
    "string",
    "number",
    "boolean",
    "timestamp",
    "reference",
    "geopoint",
    "array",
    *CONTAINER_TYPES,
    "stringified_map",
    "null",
)

MAX_FILE_BYTES = 1 << 20
MAX_COLUMNS = 1000
MAX_DEPTH = 20  # Firestore's limit.
# BigQuery's limits.
MAX_COLUMN_NAME = 300
MAX_DESCRIPTION = 1024
MAX_VIEW_NAME_BYTES = 1024


class FilePlace(NamedTuple):
    """Says where something stands in a schema file, for error messages."""

    file: Path
    inside: str = ""  # An example is fields[2].fields[0].

    def field(self, index: int) -> "FilePlace":
        """Returns the place of the field with that index in the list here."""
        return self._replace(inside=f"{self.inside}.fields[{index}]".removeprefix("."))

    def __str__(self) -> str:
        return f"{self.file}: {self.inside}" if self.inside else str(self.file)


class Field(NamedTuple):
    """Holds one entry of a schema file."""

    place: FilePlace
    name: str
    type: str
    column_name: str | None = None
    description: str | None = None
    fields: tuple["Field", ...] = ()
    float64: bool = False  # A number or geopoint is otherwise NUMERIC.


class Schema(NamedTuple):
    """Holds a schema file that has been read and checked."""

    file: Path
    fields: tuple[Field, ...]
    warnings: tuple[str, ...] = ()
    collection: str | None = None  # Its views show only this one of the export's collections.


class SchemaError(SettingsError):
    """A schema file cannot give valid views."""

    def __init__(self, place: FilePlace | Path, cause: str) -> None:
        super().__init__(f"{place}: {cause}")
