"""Defines the catalog's records of typed tables. They are stored, so a change needs a new version."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from msgspec import Struct

from firestore_relay.features.derived_tables.column_types import TYPES

Path = tuple[str, ...]  # The keys that lead to a field. Without any, it is the whole document.

MAX_TABLES, MAX_FIELDS = 500, 1000
OTHER = ""  # Stands for all collections that have no table of their own.
DOCUMENT_COLUMN = "_data"
DELETED_AT = "_deleted_at"
FIXED_COLUMNS = {
    "_id": ("STRING", "The document's id."),
    "_path": ("STRING", "The document's path, which is unique."),
    "_parent_id": ("STRING", "The id of the document above its collection, if there is one."),
    "_parent_path": ("STRING", "The path of that document."),
    "_updated_at": ("TIMESTAMP", "When Firestore committed this version, or when a backfill read it."),
    "_synced_at": ("TIMESTAMP", "When a refresh last wrote this row."),
}
HISTORY_COLUMNS = ("_valid_from", "_valid_to")

# A field of one of these types has no column. It notes what was found there, so that it is not new again.
NULL, RECORD, EMPTY_ARRAY = "null", "record", "empty_array"
DROP = "drop"

_FIRST_WAIT, _LONGEST_WAIT = timedelta(minutes=5), timedelta(hours=12)


class TypedField(Struct, frozen=True, omit_defaults=True):
    """Pairs a field with one type of column. A value goes to its field's first column that takes it."""

    path: Path
    type: str  # One of TYPES, or a type without a column.
    column: str | None = None  # With one of TYPES, None means that `new_fields: hold` keeps it back.
    converts: bool = False
    formerly: tuple[Path, ...] = ()

    @property
    def is_held_back(self) -> bool:
        """Says whether the field would have a column, were it not for `new_fields: hold`."""
        return self.type in TYPES and not self.column

    def takes(self, kind: str) -> bool:
        """Returns whether a value of this kind needs no further column."""
        return self.type == DROP or (self.type in TYPES and kind in TYPES[self.type].takes)


class FieldRule(Struct, frozen=True, omit_defaults=True):
    """Holds an entry under `fields` in tables.yml."""

    path: Path
    type: str
    array: Path | None = None  # The array in whose members the field lies.
    column: str | None = None
    formerly: tuple[Path, ...] = ()
    siblings: tuple[tuple[str, str], ...] = ()  # Each one's column and type.


class TableRule(Struct, frozen=True, omit_defaults=True):
    """Holds what tables.yml says of one collection."""

    is_listed: bool = False
    drop: bool = False
    table: str | None = None
    refresh_every: timedelta | None = None
    keep_deleted: bool = False
    history: bool = False
    hold: bool = False
    fields: tuple[FieldRule, ...] = ()

    @property
    def own_columns(self) -> list[str]:
        """Returns the names that the table and its history view need for columns that hold no field."""
        optional = [DELETED_AT] * self.keep_deleted + [*HISTORY_COLUMNS] * self.history
        return [*FIXED_COLUMNS, *optional]

    @property
    def member_columns(self) -> list[str]:
        """Returns the names that an array's view needs for columns that hold no field."""
        return ["_parent_id", "_parent_path", "_index", *[DELETED_AT] * self.keep_deleted]


class ArrayView(Struct, omit_defaults=True):
    """Lists the fields in the members of an array that a JSON column holds."""

    path: Path
    fields: list[TypedField] = []
    is_behind: bool = False  # The table may hold members that do not fit these fields.


class RetiredColumn(Struct, frozen=True, omit_defaults=True):
    """Names a column that is to be dropped. Its tags and description pass to the field's next column."""

    path: Path
    column: str | None  # This is None once the column is gone.
    policy_tags: tuple[str, ...] = ()
    description: str | None = None


class SchemaChange(Struct, frozen=True):
    """Records one change that was made to a table or to one of its views."""

    at: datetime
    change: str  # An example is "column added".
    name: str  # This names the column, table or view.


class TableFailure(Struct, frozen=True):
    """Says why a table's last refresh failed, and how often in a row. Running out of time counts as 0."""

    at: datetime
    count: int
    reason: str

    @property
    def retry_at(self) -> datetime:
        """Returns when upkeep tries again."""
        wait = min(_FIRST_WAIT * 2 ** min(self.count - 1, 10), _LONGEST_WAIT)
        return self.at + wait if self.count else self.at


class TypedTable(Struct, omit_defaults=True):
    """Records a collection's table: its columns, what is yet to be done, and how far it is refreshed."""

    collection: str
    name: str
    fields: list[TypedField] = []
    arrays: list[ArrayView] = []
    rule: TableRule = TableRule()
    views: dict[str, str] = {}  # The fingerprint of each view that was made, by name.
    changes: list[SchemaChange] = []

    former_name: str | None = None  # This is set until the table has been renamed.
    retired: list[RetiredColumn] = []
    withheld: list[str] = []  # Columns that need a policy tag which we could not give them.
    not_in_history: list[str] = []  # Columns that the history view leaves out, since they have a policy tag.

    watermark: str | None = None  # Without one, the label of the table of versions applies.
    rebuild: str | None = None  # This says why the table needs all its rows again.
    failure: TableFailure | None = None

    @property
    def columns(self) -> list[TypedField]:
        """Returns the fields that have a column in the table."""
        return [field for field in self.fields if field.column and field.column not in self.withheld]

    def array_views(self) -> Iterator[tuple[str, ArrayView]]:
        """Yields each array that has a view, with the view's name."""
        columns = by_path(self.columns)
        for array in self.arrays:
            stored = columns.get(array.path, [])
            if any(each.takes("array") for each in stored) and any(each.column for each in array.fields):
                yield f"{self.name}__{stored[0].column}_array", array

    def follow_arrays(self) -> None:
        """Keeps one `ArrayView` for each column that can hold an array of maps."""
        known = {array.path: array for array in self.arrays}
        paths = (field.path for field in self.fields if field.path and field.column and field.takes("array"))
        self.arrays = [known.get(path) or ArrayView(path) for path in dict.fromkeys(paths)]


def other_table(name: str) -> TypedTable:
    """Returns a new entry for the table that holds, as JSON, the collections without a table."""
    return TypedTable(OTHER, name, [TypedField((), "json", DOCUMENT_COLUMN)])


def by_path(fields: Iterable[TypedField]) -> dict[Path, list[TypedField]]:
    """Groups fields by their path, in order."""
    grouped: dict[Path, list[TypedField]] = {}
    for field in fields:
        grouped.setdefault(field.path, []).append(field)
    return grouped


def is_within(path: Path, outer: Path) -> bool:
    """Returns whether a path is another one, or lies below it."""
    return path[: len(outer)] == outer
