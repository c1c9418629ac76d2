"""Writes a dataset's present schema into tables.yml, and says how a dataset differs from that file."""

import copy
import io
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.scalarstring import DoubleQuotedScalarString
from ruamel.yaml.util import load_yaml_guess_indent

from firestore_relay.core.errors import SettingsError
from firestore_relay.features.derived_tables.typed import edits, names, tables_file
from firestore_relay.features.derived_tables.typed.layout import wanted_columns
from firestore_relay.features.derived_tables.typed.listing import DatasetListing, sql_type
from firestore_relay.features.derived_tables.typed.model import (
    OTHER,
    FieldRule,
    Path,
    TableRule,
    TypedField,
    TypedTable,
    by_path,
)
from firestore_relay.features.derived_tables.typed.tables_file import TYPE_WORDS, is_exported, spell_field
from firestore_relay.settings.collections import collection_name


class Unlisted(NamedTuple):
    """Holds what the file lacks of one collection's table."""

    collection: str
    table: str | None  # Its name, if the file must give that.
    fields: list[FieldRule]  # The whole entry of each field that is not listed, or lacks a name or sibling.


def unlisted(listing: DatasetListing, rules: Mapping[str, TableRule]) -> Iterator[Unlisted]:
    """Yields what must be added to the file for another project to get the same tables."""
    for listed in listing.tables:
        collection = listed.entry.collection
        rule = rules.get(collection, TableRule())
        if rule.drop or not _can_list(collection) or not is_exported(listing.export, collection):
            continue
        # An edit that no refresh has applied yet must not be undone by the columns that it will remove.
        table = copy.deepcopy(listed.entry)
        edits.apply_rule(table, rule, None, ())
        table.withheld = []
        given = {(each.array, each.path): each for each in rule.fields}
        present = [
            *_rules_of(table.fields, None),
            *(r for a in table.arrays for r in _rules_of(a.fields, a.path)),
        ]
        lacking = [each for each in present if _lacks(given.get((each.array, each.path)), each)]
        name = table.name if table.name != (rule.table or names.table_name(collection)) else None
        if name or lacking or not rule.is_listed:
            yield Unlisted(collection, name, lacking)


def differences(listing: DatasetListing, rules: Mapping[str, TableRule]) -> Iterator[str]:
    """Yields a sentence on each way in which the dataset is not as the file says, or has more."""
    found = {each.entry.collection: each for each in listing.tables}
    for collection in sorted(found.keys() | {c for c in rules if is_exported(listing.export, c)}):
        rule, listed = rules.get(collection, TableRule()), found.get(collection)
        if not listed:
            yield from [] if rule.drop else [f"{collection} has no table yet."]
            continue
        name = listed.table.name
        if rule.drop or rule != listed.entry.rule:
            table = copy.deepcopy(listed.entry)
            edits.apply_rule(table, rule, None, ())
            if rule.drop or _schema(table) != _schema(listed.entry):
                yield f"{name} does not follow the file's entry for {collection} yet."
                continue
        present = {column.name: sql_type(column) for column in listed.table.columns}
        wanted = {column.name: sql_type(column) for column in wanted_columns(listed.entry)}
        for column in (*(c for c in wanted if present.get(c) != wanted[c]), *listed.entry.withheld):
            yield f"{name} lacks the column {column} {wanted.get(column, '')}".strip() + "."
    for each in unlisted(listing, rules):
        name = found[each.collection].table.name
        if each.table or each.collection not in rules:
            yield f"{name} is not in the file."
        else:
            yield from (
                f"{name} has {spell_field(f.path, f.array)}, which the file lacks in whole or part."
                for f in each.fields
            )


def _schema(table: TypedTable) -> object:
    columns = [table.fields, *(array.fields for array in table.arrays)]
    named = [{(e.path, e.type, e.column, e.formerly) for e in fields if e.column} for fields in columns]
    return table.name, table.rule.own_columns, named


def _can_list(collection: str) -> bool:
    try:
        return collection != OTHER and collection_name(collection) == collection
    except ValueError:
        return False


def _rules_of(fields: Iterable[TypedField], array: Path | None) -> Iterator[FieldRule]:
    for path, (first, *others) in by_path(each for each in fields if each.column and each.path).items():
        column = first.column if first.column != names.column_name(path) else None
        yield FieldRule(path, first.type, array, column, (), tuple((str(e.column), e.type) for e in others))


def _lacks(given: FieldRule | None, present: FieldRule) -> bool:
    return not given or bool(present.column and not given.column) or given.siblings != present.siblings


class _TextResolver(VersionedResolver):
    """Keeps every scalar the text that was typed, as `tables_file` reads it."""

    @property
    def versioned_resolver(self) -> dict[str, Any]:
        return {}


def with_additions(text: str, additions: Iterable[Unlisted]) -> str:
    """Returns the file's text with the additions. Its entries, their order and its comments stay."""
    yaml = YAML()
    yaml.Resolver, yaml.preserve_quotes, yaml.width = _TextResolver, True, 1 << 16
    source = text.replace("\r\n", "\n")
    document = yaml.load(source)
    yaml.indent(mapping=load_yaml_guess_indent(source, yaml=yaml)[1] or 2)
    # A file of only comments has no mapping that they could be kept with.
    head, document = (
        ("", document) if isinstance(document, CommentedMap) else (source.rstrip("\n") + "\n", CommentedMap())
    )
    collections = {collection_name(key): key for key in document}
    for each in additions:
        entry = _mapping(document, collections.get(each.collection, each.collection))
        if each.table:
            entry.insert(0, "table", each.table)
        fields = _mapping(entry, _key(entry, "fields")) if each.fields else CommentedMap()
        keys = {tables_file.read_field(key): key for key in fields if key != "<<"}
        for field in each.fields:
            name = spell_field(field.path, field.array)
            key = keys.get(
                (field.path, field.array), name if name.isprintable() else DoubleQuotedScalarString(name)
            )
            fields[key] = _field_entry(fields.get(key) or TYPE_WORDS[field.type], field)
    stream = io.StringIO()
    yaml.dump(document, stream)
    written = head.lstrip("\n") + stream.getvalue()
    return written.replace("\n", "\r\n") if "\r\n" in text else written


def _key(mapping: CommentedMap, name: str) -> str:
    return next((key for key in mapping if key.strip().lower() == name), name)


def _mapping(parent: CommentedMap, key: str) -> CommentedMap:
    """Returns the mapping under a key, for adding to. One that an alias shares would change twice."""
    if not isinstance(mapping := parent.get(key), CommentedMap):
        mapping = parent[key] = CommentedMap()
    if mapping.anchor.value or any("fields" in merged for merged in [mapping.get("<<", ())]):
        raise SettingsError(f"{key} in tables.yml shares entries through an alias. Write them out first.")
    return mapping


def _field_entry(entry: Any, field: FieldRule) -> Any:
    if not (field.column or field.siblings):
        return entry
    if isinstance(entry, str):
        entry = CommentedMap(type=entry)
        entry.fa.set_flow_style()
    if field.column:
        entry[_key(entry, "column")] = field.column
    if field.siblings:
        entry[_key(entry, "siblings")] = {name: TYPE_WORDS[kind] for name, kind in field.siblings}
    return entry
