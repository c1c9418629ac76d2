"""Reads tables.yml, in which users decide names, types and more for the collections that they list.

Every scalar is read as the text that was typed, so a field called `on`, `no` or `007` is that field.
"""

import difflib
import os
import pathlib
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import lru_cache
from typing import Any, NoReturn, TypeVar

from msgspec.structs import replace

from firestore_relay.core.errors import SettingsError
from firestore_relay.features.derived_tables.column_types import TYPES
from firestore_relay.features.derived_tables.mapping import RESERVED_NAME
from firestore_relay.features.derived_tables.params import TABLES_FILE, tables_file
from firestore_relay.features.derived_tables.typed import names
from firestore_relay.features.derived_tables.typed.model import (
    DOCUMENT_COLUMN,
    DROP,
    MAX_FIELDS,
    MAX_TABLES,
    FieldRule,
    Path,
    TableRule,
    is_within,
)
from firestore_relay.settings import values
from firestore_relay.settings.codebase import find_codebase
from firestore_relay.settings.collections import collection_name
from firestore_relay.settings.model import Export

T = TypeVar("T")
Node = Any  # This is PyYAML's node. PyYAML is imported only if there is a file.

# The file's word for each type.
TYPE_WORDS = {name: name.replace("double", "float") for name in (*TYPES, DROP)}

_MAX_BYTES, _MAX_KEYS = 4 << 20, 20
_FASTEST = timedelta(minutes=5)
_SYNONYMS = {
    **dict.fromkeys(("float", "float64", "number"), "double"),
    **dict.fromkeys(("int", "int64"), "integer"),
    **dict.fromkeys(("text", "reference"), "string"),
    "bool": "boolean",
    "geography": "geopoint",
}
_TABLE_KEYS = ("table", "refresh_every", "keep_deleted", "history", "new_fields", "fields")
_FIELD_KEYS = ("type", "column", "formerly", "siblings")
_STEP = re.compile(
    r"\s*(?:`((?:[^`\\]|\\.)*)`|([^.`\[\]*{}]*[^.`\[\]*{}\s]))\s*(\[\])?(?:\.(?=.)|\Z)", re.DOTALL
)


def find_rules(export: Export | None = None) -> Mapping[str, TableRule] | None:
    """Returns the file's rules by collection, for one export or for all.

    None says to keep those of the last refresh: outside a codebase, nobody can tell whether there is a file.
    """
    if not (file := tables_file()):
        return None
    if not file.is_file():
        return {}
    with file.open("rb") as stream:
        rules = parse(stream.read(_MAX_BYTES + 1), os.path.relpath(file))
    return {name: rule for name, rule in rules.items() if not export or is_exported(export, name)}


def check_file(exports: Sequence[Export]) -> list[str]:
    """Raises for a mistake in the file, and returns a warning for each thing that can have no effect."""
    file, codebase = tables_file(), find_codebase(pathlib.Path.cwd())
    if file and not file.is_file():
        folders = (file.parent, codebase.env_folder, codebase.root) if codebase else (file.parent,)
        misplaced = dict.fromkeys(folder / name for folder in folders for name in (file.name, "tables.yaml"))
        return [
            f"{each} is not read. Move it to {file}, which a deploy uploads."
            for each in misplaced
            if each.is_file()
        ]
    return [
        f"{TABLES_FILE} lists {collection}, which no export with a TYPED_DATASET takes."
        for collection, rule in (find_rules() or {}).items()
        if not (rule.drop or any(is_exported(export, collection) for export in exports))
    ]


def is_exported(export: Export, collection: str) -> bool:
    """Returns whether the export takes any of a collection's documents."""
    return export.collection.can_hold(collection) and not export.collection.excluded.around(
        f"{collection}/id"
    )


@lru_cache(maxsize=1)
def parse(content: bytes, file: str = TABLES_FILE) -> Mapping[str, TableRule]:
    """Returns the rules by collection. Raises SettingsError, with the line and the fix, for any mistake."""
    import yaml

    if len(content) > _MAX_BYTES:
        raise SettingsError(
            f"{file} is larger than {_MAX_BYTES >> 20} MiB. List only what you want to decide."
        )
    try:
        root = yaml.compose(content, yaml.CBaseLoader)
    except yaml.MarkedYAMLError as error:
        raise SettingsError(
            f"{file}, line {(error.context_mark or error.problem_mark).line + 1}: this is not valid YAML "
            f"({error.problem}). Indent with spaces, put a space after each colon, and put quotes around a "
            "name that starts with `, *, @ or {."
        ) from None
    except yaml.YAMLError:
        raise SettingsError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    return _FileReader(file).tables(root) if root else {}


def spell_field(path: Path, array: Path | None = None) -> str:
    """Returns a field's name in the file, such as home.city or items[].sku."""
    return f"{names.dotted(array)}[].{names.dotted(path)}" if array else names.dotted(path)


def read_field(text: str) -> tuple[Path, Path | None]:
    """Returns a field's path, and that of the array in whose members it lies."""
    keys: list[str] = []
    array, position = None, 0
    while position < len(text) and (step := _STEP.match(text, position)) and not (step[3] and array):
        keys.append(step[2] or re.sub(r"\\(.)", r"\1", step[1], flags=re.DOTALL))
        if step[3]:
            array, keys = tuple(keys), []
        position = step.end()
    if position < len(text) or not 0 < len(keys) <= _MAX_KEYS:
        raise ValueError(
            "name one field, such as total, home.city or items[].sku, with backticks around a key that holds "
            "a dot, a bracket or a star"
        )
    return tuple(keys), array


class _FileReader:
    def __init__(self, file: str) -> None:
        self._file = file

    def fail(self, node: Node, problem: str) -> NoReturn:
        raise SettingsError(f"{self._file}, line {node.start_mark.line + 1}: {problem}.")

    def tables(self, root: Node) -> dict[str, TableRule]:
        rules: dict[str, TableRule] = {}
        owners: dict[str, str] = {}
        for key, node in self._entries(root, "a collection and a colon, such as `orders:`"):
            collection = self._read(key, collection_name)
            if collection in rules:
                self.fail(key, f"{collection} is listed twice. Keep one entry")
            if len(rules) == MAX_TABLES:
                self.fail(key, f"at most {MAX_TABLES} collections get a table. List no more")
            rule = rules[collection] = self._table(node)
            name = rule.table or names.table_name(collection)
            if not rule.drop and owners.setdefault(name.lower(), collection) != collection:
                self.fail(
                    key, f"{owners[name.lower()]} has the table {name} already. Give one another `table:`"
                )
        return rules

    def _table(self, node: Node) -> TableRule:
        if isinstance(node.value, str) and node.value.strip().lower() == DROP:
            return TableRule(is_listed=True, drop=True)
        given = self._options(node, _TABLE_KEYS, "`drop`, or options such as `fields:` on the lines below")

        def option(key: str, read: Callable[[str], T], default: T) -> T:
            return self._read(given[key], read) if key in given else default

        rule = TableRule(
            is_listed=True,
            table=option("table", _table_name, None),
            refresh_every=option("refresh_every", _interval, None),
            keep_deleted=option("keep_deleted", values.switch, False),
            history=option("history", values.switch, False),
            hold=option("new_fields", values.keyword("add", "hold"), "add") == "hold",
        )
        return replace(rule, fields=self._fields(given["fields"], rule)) if "fields" in given else rule

    def _fields(self, node: Node, table: TableRule) -> tuple[FieldRule, ...]:
        rules: dict[tuple[Path | None, Path], FieldRule] = {}
        places: dict[FieldRule, Node] = {}
        for key, value in self._entries(node, "a field and its type on each line, such as `total: float`"):
            rule = self._field(key, value)
            if rules.setdefault((rule.array, rule.path), rule) is not rule:
                self.fail(key, f"{spell_field(rule.path, rule.array)} is listed twice. Keep one entry")
            if len(rules) > MAX_FIELDS:
                self.fail(key, f"a table has at most {MAX_FIELDS:,} fields. List no more")
            places[rule] = key
        for rule, key in list(places.items()):
            if rule.array:
                parent = rules.setdefault((None, rule.array), FieldRule(rule.array, "array"))
                places.setdefault(parent, key)
                if not {parent.type, *dict(parent.siblings).values()} & {"array", "json"}:
                    self.fail(
                        key, f"{names.dotted(rule.array)} holds no array of maps. Give it the type array"
                    )
        self._check_together(places, table)
        return tuple(rules.values())

    def _field(self, key: Node, node: Node) -> FieldRule:
        path, array = self._read(key, read_field)
        given = {"type": node}
        if not isinstance(node.value, str):
            given = self._options(node, _FIELD_KEYS, "a type", "For a field of a map, write home.city")
        if "type" not in given:
            self.fail(node, "give the field a type too, as in {type: string, column: customer}")
        kind = self._read(given["type"], _type)
        if kind == DROP and len(given) > 1:
            self.fail(node, "a field that is dropped has no column. Write only `drop`")
        if kind == DROP and not all(map(names.fits_json_path, path)):
            self.fail(key, "BigQuery cannot remove a key with this backslash. List it in EXCLUDE_FIELDS")
        former = given.get("formerly")
        formerly = []
        for each in [] if not former else former.value if former.id == "sequence" else [former]:
            old_path, old_array = self._read(each, read_field)
            if old_array not in (None, array):
                self.fail(each, "a former name must lie in the same array as the field")
            formerly.append(old_path)
        siblings = self._entries(given["siblings"], "columns with types") if "siblings" in given else ()
        return FieldRule(
            path,
            kind,
            array,
            self._read(given["column"], _column_name) if "column" in given else None,
            tuple(formerly),
            tuple(
                (self._read(name, _column_name), self._read(each, _sibling_type)) for name, each in siblings
            ),
        )

    def _check_together(self, places: Mapping[FieldRule, Node], table: TableRule) -> None:
        owners: dict[tuple[Path | None, str], str] = {}
        gone = [(each, path) for each in places for path in (each.formerly, [each.path])[each.type == DROP]]
        for rule, key in places.items():
            name = spell_field(rule.path, rule.array)
            for other, path in gone:
                is_own_drop = other is rule and rule.type == DROP
                if other.array == rule.array and is_within(rule.path, path) and not is_own_drop:
                    why = "dropped" if other.type == DROP else "a former name"
                    self.fail(key, f"{names.dotted(path)} is {why}, so {name} cannot be listed. Remove one")
            reserved = {DOCUMENT_COLUMN, *(table.member_columns if rule.array else table.own_columns)}
            default = names.unused(names.column_name(rule.path), reserved)
            columns = [rule.column or default, *(column for column, _ in rule.siblings)]
            for column in () if rule.type == DROP else columns:
                owner = (
                    "firestore-relay"
                    if column.lower() in reserved
                    else owners.get((rule.array, column.lower()))
                )
                if owner:
                    self.fail(key, f"{owner} has the column {column} already. Give {name} another `column:`")
                owners[rule.array, column.lower()] = name

    def _options(self, node: Node, known: Collection[str], wanted: str, hint: str = "") -> dict[str, Node]:
        given: dict[str, Node] = {}
        for key, value in self._entries(node, wanted):
            name = self._read(key, lambda text: re.sub("[- ]", "_", text.lower()))
            if name not in known:
                close = difflib.get_close_matches(name, known, 1, 0.75)
                fix = (
                    f"Write {close[0]}"
                    if close
                    else f"Use {', '.join(known)}. {hint or 'A field goes under `fields:`'}"
                )
                self.fail(key, f"there is no option {key.value}. {fix}")
            if name in given:
                self.fail(key, f"{name} is there twice. Keep one")
            given[name] = value
        return given

    def _entries(self, node: Node, wanted: str) -> Iterator[tuple[Node, Node]]:
        """Yields a mapping's entries, with those that `<<` merges in and that it does not have itself."""
        if node.id == "scalar" and node.value in ("", "~", "null"):
            return
        if node.id != "mapping":
            self.fail(node, f"write {wanted}")
        own = [(key, value) for key, value in node.value if key.value != "<<"]
        yield from own
        for merged in (value for key, value in node.value if key.value == "<<"):
            if merged.id != "mapping" or any(key.value == "<<" for key, _ in merged.value):
                self.fail(merged, "`<<` takes one alias, of entries without a `<<` of their own")
            yield from (each for each in merged.value if all(each[0].value != key.value for key, _ in own))

    def _read(self, node: Node, read: Callable[[str], T]) -> T:
        if node.id != "scalar":
            self.fail(node, "write one word here, without brackets or braces")
        try:
            return read(node.value.strip())
        except ValueError as fix:
            self.fail(node, f'at "{node.value[:100]}", {fix}')


def _type(text: str) -> str:
    word = re.sub("[- ]", "_", text.lower())
    array = re.fullmatch(r"array<(\w+)>|(\w+)(?:\[\]|_array)", word)
    member = array[1] or array[2] if array else word
    if (kind := _SYNONYMS.get(member, member) + "_array" * bool(array)) in TYPE_WORDS:
        return kind
    close = difflib.get_close_matches(word, TYPE_WORDS.values(), 1)
    raise ValueError(f"write {close[0]}" if close else f"use one of {', '.join(TYPE_WORDS.values())}")


def _sibling_type(text: str) -> str:
    if (kind := _type(text)) == DROP:
        raise ValueError("remove the sibling from the list instead")
    return kind


def _column_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w{0,199}", text, re.ASCII):
        raise ValueError("use at most 200 letters, digits and underscores, with no digit first")
    if reserved := RESERVED_NAME.match(text):
        raise ValueError(f"choose a name that does not start with {reserved[0]}, which BigQuery reserves")
    return text


def _table_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z]\w{0,199}", text, re.ASCII):
        raise ValueError("use at most 200 letters, digits and underscores, with a letter first")
    return text


def _interval(text: str) -> timedelta:
    if (every := values.duration(text)) < _FASTEST:
        raise ValueError("use 5m or more")
    return every
