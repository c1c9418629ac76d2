"""Seeded random histories: after each refresh, the typed tables hold what a plain model says."""

import json
from collections import defaultdict
from itertools import zip_longest
from random import Random

import pytest
import yaml

from firestore_relay.features.derived_tables.refresh import Refresh
from firestore_relay.features.derived_tables.typed import discovery, filling
from firestore_relay.features.derived_tables.typed.dataset import TypedDataset
from firestore_relay.features.derived_tables.typed.model import HISTORY_COLUMNS
from firestore_relay.features.derived_tables.typed.names import dotted, fits_json_path
from firestore_relay.settings.collections import collection_of
from tests.support import changelogs, typed_model
from tests.support.changelogs import select
from tests.support.judged_sql import JudgedSql

COLLECTIONS = ("users", "users/*/it's `x`\\")
# None of these converts a value, so the model needs no conversions. Unit tests cover those.
LISTED_TYPES = ("json", "drop", "map", "array", "geopoint", "string_array", "float_array")


def any_rules(random, keys, step):
    """Returns the content of a tables.yml."""
    rules = {}
    for collection in random.sample(COLLECTIONS, random.choice([1, 2, 2])):
        fields = {
            dotted([key]): {"type": kind} | ({"column": f"named_{n}"} if kind != "drop" else {})
            for n, key in enumerate(random.sample(keys, random.randrange(4)))
            for kind in [random.choice(LISTED_TYPES)]
            if kind != "drop" or fits_json_path(key)
        }
        options = {name: random.random() < 0.5 for name in ("keep_deleted", "history")}
        if random.random() < 0.4:
            options["table"] = f"table_{COLLECTIONS.index(collection)}_{step}"
        rules[collection] = "drop" if random.random() < 0.1 else options | {"fields": fields}
    return rules


def assert_equal_to_model(bq, dataset, rows, rules, only=None):
    contents = typed_model.live_documents(row for row in rows if row["operation"] != "DELETE")
    newest = {row["document_name"].split("/", 5)[5]: row for row in changelogs.newest_rows(rows)}
    wanted = defaultdict(dict)
    for path, row in contents.items():
        rule = rules.get(collection := collection_of(path), {})
        deleted_at = newest[path]["timestamp"] if newest[path]["operation"] == "DELETE" else None
        if rule != "drop" and (rule.get("keep_deleted") or not deleted_at):
            dropped = [name for name, field in rule.get("fields", {}).items() if field["type"] == "drop"]
            data = {k: v for k, v in json.loads(row["data"]).items() if dotted([k]) not in dropped}
            wanted[collection][path] = row["timestamp"], deleted_at, data

    tables = {c: table for c, table in dataset.read_catalog().tables.items() if not table.rule.drop}
    assert tables.keys() >= wanted.keys()
    made = {name for table in tables.values() for name in (table.name, *table.views)}
    assert {each.table_id for each in bq.list_tables("app")} == {"_columns", "_versions", *made}
    for collection in only or tables.keys():
        if not (table := tables.get(collection)):
            continue
        keys = {field.column: field.path for field in table.columns}
        found = select(bq, dataset.named(table.name))
        assert sorted(row["_path"] for row in found) == sorted(wanted[collection])
        for row in found:
            updated_at, deleted_at, data = wanted[collection][row["_path"]]
            assert row.keys() == {*table.rule.own_columns, *keys} - set(HISTORY_COLUMNS * table.rule.history)
            assert row["_updated_at"] == updated_at
            assert not table.rule.keep_deleted or row["_deleted_at"] == deleted_at
            typed_model.assert_holds(row, data, keys)
        for view in table.views:
            select(bq, dataset.named(view))


@pytest.mark.parametrize(
    ("seed", "words", "edited_at"),
    [(1, typed_model.SQL_WORDS, (0, 1)), (2, typed_model.KEYS, (2,))],
    ids=["our own words", "awkward keys"],
)
def test_they_equal_the_model_after_each_refresh(
    seed, words, edited_at, services, export, add, rules, differences, bq, bigquery_proxy, monkeypatch
):
    monkeypatch.setattr(discovery, "PAGE_ROWS", 3)
    monkeypatch.setattr(filling, "_ONE_BLOCK_BYTES", 0)
    random, judged = Random(seed), JudgedSql(bq, bigquery_proxy)
    keys = [words[0], *random.sample(words[1:], 5)]
    paths = [f"{collection.replace('*', 'a')}/{name}" for collection in COLLECTIONS for name in "abcd"]
    rows = typed_model.any_history(random, paths, 36, keys)
    dataset, listed = TypedDataset(services.bigquery(export), export, "app"), {}
    for step, end in enumerate(range(12, len(rows) + 1, 12)):
        if step in edited_at:
            rules(yaml.safe_dump(listed := any_rules(random, keys, step)))
        add(*rows[end - 12 : end])

        assert Refresh(services, export).run().failed == []

        assert_equal_to_model(bq, dataset, rows[:end], listed)
    assert differences() == {}
    judged.check("AS written")


def test_of_many_collections_only_those_that_changed_are_written(services, export, add, written, bq):
    random = Random(3)
    paths = [f"c{n}/a" for n in range(32)]
    named = zip_longest(paths, typed_model.SQL_WORDS)
    first = [typed_model.change(path, {word: 1} if word else {}, "IMPORT") for path, word in named]
    later = typed_model.any_history(random, random.sample(paths, 6), 16, typed_model.SQL_WORDS[:4])
    changed = {collection_of(row["document_name"].split("/", 5)[5]) for row in later}
    dataset = TypedDataset(services.bigquery(export), export, "app")
    add(*first)
    assert Refresh(services, export).run().changed == len(paths)
    written()
    add(*later)

    assert Refresh(services, export).run().failed == []

    assert set(written()) == {"_versions", *changed}
    assert_equal_to_model(bq, dataset, first + later, {}, {*changed, *(f"c{n}" for n in range(0, 32, 4))})
