"""Applies decisions to a table's entry in the catalog: an edit of tables.yml, a reset, or an erased name.

Nothing here touches BigQuery. A column that loses its field is only retired, and `layout` drops it later
unless the field has been given the same column again by then.
"""

from collections.abc import Callable, Collection, Iterable, Sequence

from msgspec.structs import replace

from firestore_relay.adapters.bigquery import Table
from firestore_relay.core.errors import RelayError
from firestore_relay.features.derived_tables.column_types import TYPES
from firestore_relay.features.derived_tables.typed import names
from firestore_relay.features.derived_tables.typed.model import (
    DELETED_AT,
    DOCUMENT_COLUMN,
    DROP,
    FieldRule,
    Path,
    RetiredColumn,
    TableRule,
    TypedField,
    TypedTable,
    by_path,
    is_within,
)

_EDITED = "its entry in tables.yml changed"


def users_columns(table: TypedTable, existing: Table | None) -> list[str]:
    """Returns the columns that somebody else added to the table."""
    ours = {*table.rule.own_columns, *(f.column for f in table.fields), *(r.column for r in table.retired)}
    lower = {name.lower() for name in ours if name}
    return [each.name for each in existing.columns if each.name.lower() not in lower] if existing else []


def retire(table: TypedTable, fields: Iterable[TypedField], existing: Table | None) -> None:
    """Notes that these fields' columns are to go, with what users put on them."""
    columns = {column.name: column for column in existing.columns} if existing else {}
    for field in fields:
        if column := columns.get(field.column or ""):
            table.retired.append(
                RetiredColumn(field.path, column.name, column.policy_tags, column.description)
            )
        if field.column in table.withheld:
            table.withheld.remove(field.column)


def apply_rule(
    table: TypedTable, rule: TableRule, existing: Table | None, taken_tables: Collection[str]
) -> None:
    """Makes the entry follow what tables.yml says now. If that cannot be, raises and changes nothing."""
    before, theirs = table.rule, {name.lower() for name in users_columns(table, existing)}
    placed = {field.path for field in table.fields if field.column}
    unnamed = (each for each in _rules(rule, None).values() if not each.column and each.type != DROP)
    wanted = [*_names(rule, None), *(names.column_name(e.path) for e in unnamed if e.path not in placed)]
    if clash := next((name for name in wanted if name.lower() in theirs), None):
        raise RelayError(
            f"tables.yml needs the column {clash}, which somebody else added. Rename one of them."
        )
    if rule.table and rule.table.lower() in taken_tables:
        raise RelayError(
            f"tables.yml names it {rule.table}, which is the name of another collection's table or view. "
            "Give that one another name first."
        )
    if rule.table != before.table:
        name = rule.table or names.unused(names.table_name(table.collection), taken_tables)
        table.former_name = existing.name.table if existing and existing.name.table != name else None
        table.name = name

    fields = [] if rule.drop else _edited(table.fields, before, rule, None, theirs)
    has_other_rows = (rule.drop, rule.keep_deleted) != (before.drop, before.keep_deleted)
    if has_other_rows or _effect(fields) != _effect(table.fields):
        table.rebuild = table.rebuild or _EDITED
    if before.keep_deleted and not rule.keep_deleted:
        retire(table, [TypedField((DELETED_AT,), "timestamp", DELETED_AT)], existing)
    _set_fields(table, fields, existing)
    for array in table.arrays:
        edited = _edited(array.fields, before, rule, array.path, set())
        array.fields, array.is_behind = edited, array.is_behind or _effect(edited) != _effect(array.fields)
    table.rule, table.failure = rule, None


def reset(table: TypedTable, existing: Table | None) -> None:
    """Forgets all that was inferred, and keeps what tables.yml lists."""
    theirs = {name.lower() for name in users_columns(table, existing)}
    primaries = [field for field in table.fields if field.converts]  # They keep their names.
    _set_fields(table, _edited(primaries, table.rule, table.rule, None, theirs), existing)
    for array in table.arrays:
        listed = [field for field in array.fields if field.converts]
        array.fields = _edited(listed, table.rule, table.rule, array.path, set())
    table.rebuild, table.failure = "you asked to infer it afresh", None


def forget_fields(table: TypedTable, existing: Table | None, is_gone: Callable[[Path], bool]) -> bool:
    """Takes the unlisted fields whose path is gone out of the entry, and returns whether there were any."""
    listed = {(*(each.array or ()), *each.path) for each in table.rule.fields}

    def kept(fields: Sequence[TypedField], outer: Path = ()) -> list[TypedField]:
        return [each for each in fields if outer + each.path in listed or not is_gone(outer + each.path)]

    before = [table.fields, *(array.fields for array in table.arrays)]
    _set_fields(table, kept(table.fields), existing)
    for array in table.arrays:
        fields = kept(array.fields, array.path)
        array.fields, array.is_behind = fields, array.is_behind or fields != array.fields
    return before != [table.fields, *(array.fields for array in table.arrays)]


def _set_fields(table: TypedTable, fields: list[TypedField], existing: Table | None) -> None:
    staying = {(field.path, field.type, field.column) for field in fields}
    leaving = [field for field in table.fields if (field.path, field.type, field.column) not in staying]
    retire(table, leaving, existing)
    table.fields = fields
    table.follow_arrays()


def _rules(rule: TableRule, array: Path | None) -> dict[Path, FieldRule]:
    return {each.path: each for each in rule.fields if each.array == array}


def _names(rule: TableRule, array: Path | None) -> list[str]:
    """Returns the column names that the file or the table itself lays claim to."""
    own = rule.own_columns if array is None else rule.member_columns
    rules = _rules(rule, array).values()
    return [*own, *(name for each in rules for name in (each.column, *dict(each.siblings)) if name)]


def _edited(
    fields: Sequence[TypedField], before: TableRule, rule: TableRule, array: Path | None, theirs: set[str]
) -> list[TypedField]:
    """Returns the listed fields, and the inferred ones that still hold. The rest is inferred again."""
    old, new, present = _rules(before, array), _rules(rule, array), by_path(fields)
    claimed = {name.lower() for name in _names(rule, array)}
    taken = {DOCUMENT_COLUMN, *theirs, *claimed, *((field.column or "").lower() for field in fields)}
    whole = [each.path for each in new.values() if each.type in (DROP, "json", "map")]
    covered = [*whole, *(path for each in new.values() for path in each.formerly)]

    def stays(field: TypedField) -> bool:
        return (field.column or "").lower() not in claimed and (rule.hold or not field.is_held_back)

    edited: list[TypedField] = []
    for path, listed in new.items():
        if listed.type == DROP:
            edited.append(TypedField(path, DROP))
            continue
        others = present.get(path, [])
        first = next((each for each in others if each.column), None)
        was_named = path in old and old[path].column
        # Listing a field does not rename the column that it has.
        column = listed.column or (first.column if first and stays(first) and not was_named else None)
        column = column or names.unused(names.column_name(path), taken)
        taken.add(column.lower())
        own = [TypedField(path, listed.type, column, True)]
        own += [TypedField(path, kind, name) for name, kind in listed.siblings]
        was = old.get(path)
        if first and (first.type, first.column) == (listed.type, column):
            gone = dict(was.siblings) if was else {}
            own += [each for each in others if each is not first and stays(each) and each.column not in gone]
        edited += (replace(each, formerly=listed.formerly) for each in own)
    for path, others in present.items():
        if not (path in new or path in old or any(is_within(path, each) for each in covered)):
            edited += others if all(map(stays, others)) else ()
    return edited


def _effect(fields: Sequence[TypedField]) -> dict[Path, list[object]]:
    """Returns what decides the cells of the stored rows. Converting matters only beside a sibling."""
    grouped = by_path(field for field in fields if field.type in TYPES or field.type == DROP)
    return {
        path: [replace(each, converts=each.converts and len(others) > 1) for each in others]
        for path, others in grouped.items()
    }
