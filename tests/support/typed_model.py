"""Random databases, and a plain statement of what a typed table's row must hold of a document."""

import json
import math
from datetime import UTC, datetime, timedelta

from tests.support import changelogs

KEYS = [
    "name",
    "Name",
    "n",
    "total",
    "_id",
    "a__b",
    "a",
    "b",
    "it's `x`\\",
    "a.b/~",
    "",
    "名前",
    "_TABLE_x",
    "1st",
]
# Names that our own statements use for their aliases and columns.
SQL_WORDS = [
    "stored",
    "newest",
    "stored_2",
    "data",
    "hints",
    "item",
    "member",
    "place",
    "members",
    "number",
    "staged",
    "latest",
    "operation",
    "timestamp",
    "document_path",
    "collection",
    "deleted_at",
    "values_fit",
    "valid_from",
    "versions",
    "pending",
    "entry",
    "_table",
    "_index",
    "_deleted_at",
    "_data",
    "_change_is_deletion",
    "_valid_to",
    "select",
]
TEXTS = ["", "x", "12", "true", "NaN", 'a"},:[\\', "line\nbreak", "é😀"]
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def time_value(seconds, nanos=0):
    return {"_seconds": seconds, "_nanoseconds": nanos}


def point(latitude, longitude):
    return {"_latitude": latitude, "_longitude": longitude}


def any_document(random, keys=KEYS, depth=0, *, geography=True):
    """Draws a document as the changelog's JSON has it."""
    scalars = [
        lambda: random.random() < 0.5,
        lambda: random.choice([0, -7, 2**53, random.randrange(10**6)]),
        lambda: random.choice([3, 2**53 + 1, -(2**63), 2**63 - 1]),
        lambda: random.choice([4, 0.1, -2.5, 1e300, 5e-324]),
        lambda: random.choice(TEXTS),
        lambda: time_value(random.choice([0, -1, 253402300799, 1767225600]), random.randrange(1000) * 1000),
        *[lambda: point(random.choice([-90, 48.5]), random.choice([11.25, 179]))] * geography,
    ]

    def value(key):
        if random.random() < 0.7:  # A field mostly keeps its type.
            return scalars[keys.index(key) % len(scalars)]()
        scalar = random.choice(scalars)
        return random.choice(
            [
                scalar,
                lambda: None,
                lambda: [scalar() for _ in range(random.randrange(3))],
                lambda: [scalar(), random.choice([None, {"k": 1}, random.choice(scalars)()])],
                lambda: {f"2026-01-{random.randrange(10, 30)}": scalar()},
                lambda: any_document(random, keys, depth + 1, geography=geography) if depth < 2 else {},
            ]
        )()

    return {key: value(key) for key in random.sample(keys, random.randrange(min(4, len(keys))))}


def change(path, data, operation="CREATE", micros=0, **columns):
    """Builds a changelog row of the document at that path."""
    row = changelogs.row(path, data, operation, micros, **columns)
    return row | {
        "document_name": row["document_name"].replace("/posts/", "/", 1),
        "document_id": path.split("/")[-1],
    }


def any_history(random, paths, length, keys=KEYS):
    """Rows in order of arrival: late, repeated and tied ones, deletions and re-creations."""
    rows = []
    for number in range(length):
        operation = random.choice(changelogs.OPERATIONS)
        data = None if operation == "DELETE" else any_document(random, keys)
        micros, event_id = number // 4 + random.randrange(6), f"e{random.randrange(1000):03}-{number}"
        fresh = change(random.choice(paths), data, operation, micros, event_id=event_id)
        rows.append(random.choice(rows) if rows and random.random() < 0.2 else fresh)
    return rows


def live_documents(rows):
    """Returns the latest row of each document that is not deleted, by path."""
    newest = changelogs.newest_rows(rows)
    return {row["document_name"].split("/", 5)[5]: row for row in newest if row["operation"] != "DELETE"}


def assert_holds(row, document, keys_by_column):
    """Asserts that each filled column has its field's value, and that each value is in one column."""
    filled = {name: keys for name, keys in keys_by_column.items() if row[name] not in (None, [])}
    for name, keys in filled.items():
        value = document
        for key in keys:
            value = value[key]
        assert _is_same(row[name], value), (name, row[name], value)
    assert len(set(filled.values())) == len(filled), filled
    assert not list(_lost(document, (), set(filled.values()))), (document, filled)


def _lost(value, keys, held):
    if keys in held or value is None or value == []:
        return
    if not isinstance(value, dict):
        yield keys
    for key, inner in value.items() if isinstance(value, dict) else ():
        yield from _lost(inner, (*keys, key), held)


def _is_same(cell, value):
    if isinstance(cell, datetime):
        return cell == _EPOCH + timedelta(
            seconds=value["_seconds"], microseconds=value["_nanoseconds"] // 1000
        )
    if isinstance(cell, str) and isinstance(value, dict):
        return cell == f"POINT({value['_longitude']} {value['_latitude']})"
    if isinstance(cell, list):
        return len(cell) == len(value) and all(map(_is_same, cell, value))
    if isinstance(cell, float) and not math.isfinite(cell):
        return json.dumps(cell) == value
    return cell == value and isinstance(cell, bool) == isinstance(value, bool)
