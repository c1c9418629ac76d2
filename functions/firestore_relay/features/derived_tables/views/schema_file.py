"""Reads schema files in the format of fs-bq-schema-views."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from firestore_relay.features.derived_tables.views.model import (
    CONTAINER_TYPES,
    MAX_DEPTH,
    MAX_DESCRIPTION,
    MAX_FILE_BYTES,
    NUMBER_TYPES,
    TYPES,
    Field,
    FilePlace,
    Schema,
    SchemaError,
)

_FIELD_KEYS = ("name", "type", "column_name", "description")
_A_FIELD = '{"name": "title", "type": "string"}'
_SURROGATE = re.compile("[\ud800-\udfff]")


class _Object(dict[str, Any]):
    """Remembers which keys a JSON object was given twice, as happens when `}, {` is left out."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.repeated = [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]


def find(paths: Iterable[Path]) -> list[Path]:
    """Returns the files, each once. A folder stands for the .json files in it."""
    files: dict[Path, Path] = {}
    for path in paths:
        found = sorted(path.glob("[!.]*.[jJ][sS][oO][nN]")) if path.is_dir() else [path]
        if not found:
            raise SchemaError(path, "this folder holds no .json file.")
        files |= {file.absolute(): file for file in found}
    return list(files.values())


def read(file: Path) -> Schema:
    """Returns the file's schema. Raises SchemaError, with the place, for anything that is wrong in it."""
    place = FilePlace(file)
    warnings: list[str] = []
    content = _object(_load(file), place, f'{{"fields": [{_A_FIELD}]}}')
    return Schema(file, _fields(content, place, 1, warnings), tuple(warnings))


def _load(file: Path) -> object:
    with file.open("rb") as stream:
        content = stream.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise SchemaError(file, f"a schema file holds at most {MAX_FILE_BYTES:,} bytes. Split it.")
    try:
        return json.loads(content, object_pairs_hook=_Object, parse_int=float)
    except json.JSONDecodeError as error:
        place = FilePlace(file, f"line {error.lineno}, column {error.colno}")
        rest = error.doc[error.pos :].splitlines()
        found = repr(rest[0][:30]) if rest else "the end of the file"
        cause = f"this is not valid JSON ({error.msg.removesuffix(' at')}, at {found})."
        raise SchemaError(place, f"{cause} JSON allows no comment, and no comma before }} or ].") from None
    except UnicodeDecodeError as error:
        place = FilePlace(file, f"line {len(content[: error.start + 1].splitlines())}")
        raise SchemaError(place, "this is not UTF-8 text. Save the file as UTF-8.") from None
    except RecursionError:
        raise SchemaError(file, f"fields nest at most {MAX_DEPTH} deep.") from None


def _fields(owner: _Object, place: FilePlace, depth: int, warnings: list[str]) -> tuple[Field, ...]:
    entries = owner.get("fields")
    if not isinstance(entries, list):
        instead = ", or the type stringified_map" if depth > 1 else ""
        raise SchemaError(place, f'give it a list such as "fields": [{_A_FIELD}]{instead}.')
    if depth > MAX_DEPTH:
        raise SchemaError(place, f"fields nest at most {MAX_DEPTH} deep. Use stringified_map for the rest.")
    return tuple(_field(entry, place.field(index), depth, warnings) for index, entry in enumerate(entries))


def _field(content: object, place: FilePlace, depth: int, warnings: list[str]) -> Field:
    entry = _object(content, place, _A_FIELD)
    name, written_type, column_name, description = (_text(entry, key, place) for key in _FIELD_KEYS)
    if not name:
        raise SchemaError(place, 'give it a "name": that of the field in Firestore.')
    kind = (written_type or "").strip().lower()
    if kind not in TYPES:
        found = f"the unknown type {written_type!r}" if written_type else 'no "type"'
        raise SchemaError(place, f"{name!r} has {found}. Use one of {', '.join(TYPES)}.")
    if description and len(description) > MAX_DESCRIPTION:
        raise SchemaError(place, f"a description holds at most {MAX_DESCRIPTION:,} characters. Shorten it.")

    nests = kind in CONTAINER_TYPES
    known = [*_FIELD_KEYS, *(["fields"] if nests else []), *(["float64"] if kind in NUMBER_TYPES else [])]
    float64 = entry.get("float64", False) if kind in NUMBER_TYPES else False
    if not isinstance(float64, bool):
        raise SchemaError(place, '"float64" must be true or false, without quotes.')
    warnings += [
        f"{place}: {key!r} is ignored. A field of type {kind} takes {', '.join(known)}."
        for key in entry
        if key not in known
    ]
    fields = _fields(entry, place, depth + 1, warnings) if nests else ()
    return Field(place, name, kind, column_name, description, fields, float64)


def _object(content: object, place: FilePlace, example: str) -> _Object:
    if not isinstance(content, _Object):
        raise SchemaError(place, f"this must be an object such as {example}.")
    if content.repeated:
        raise SchemaError(place, f"the key {content.repeated[0]!r} is there twice. Keep one.")
    return content


def _text(entry: _Object, key: str, place: FilePlace) -> str | None:
    value = entry.get(key)
    if value is not None and (not isinstance(value, str) or _SURROGATE.search(value)):
        raise SchemaError(place, f'"{key}" must be a string of Unicode text.')
    return value or None
