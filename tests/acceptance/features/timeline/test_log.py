"""The command `log`."""

import json
import re
from datetime import UTC, datetime

from firestore_relay.adapters.firestore.requests import Reference
from tests.support import changelogs


def versions(cli, *arguments):
    return json.loads(cli("log", *arguments, "--json").stdout)["versions"]


def summary(cli, *arguments):
    return [(each["operation"], each["path"]) for each in versions(cli, *arguments)]


def test_it_shows_each_version_once_with_its_actor_and_what_changed(start, cli):
    history = start(COLLECTION_PATH="**")
    ada = Reference(f"{history.firestore.root}/users/ada")
    first = {"total": 20.0, "by": ada, "tags": ["a", "c"], "ship": {"to": "Köln", "a.b": 1}}
    history.write({"orders/1": first}, by="ada")
    history.write({"orders/2": {}, "orders/1/notes/n": {"text": "\x1b[2J"}, "orders2/1": {}})
    between = history.now()
    history.write(
        {"orders/1": first | {"total": 20, "tags": ["a", "b", "c"], "ship": {"to": "Bonn"}}}, "import"
    )
    history.write({"orders/2": None})
    history.waiting = history.waiting[::-1] * 2
    history.deliver()
    cli("backfill")

    assert re.sub(r"Time: 20\S+Z", "Time: …", cli("log", " /orders/1/").stdout) == (
        "UPDATE orders/1\nTime: …\nBy:   import (service_account)\n"
        '- ship.`a.b`: 1\n- ship.to: "Köln"\n+ ship.to: "Bonn"\n+ tags[1]: "b"\n'
        "- total: 20.0\n+ total: 20\n\n"
        "CREATE orders/1\nTime: …\nBy:   ada (service_account)\n"
        '+ by: reference(users/ada)\n+ ship: {`a.b`: 1, to: "Köln"}\n+ tags: ["a", "c"]\n+ total: 20.0\n\n'
    )
    assert summary(cli, "orders", "--since", between) == [("DELETE", "orders/2"), ("UPDATE", "orders/1")]
    assert summary(cli, "orders", "--until", between) == [("CREATE", "orders/2"), ("CREATE", "orders/1")]
    assert summary(cli, "/", "--recursive", "--limit", 1, "--since", "1h") == [("DELETE", "orders/2")]
    (update,) = versions(cli, "orders", "--by", "import")
    assert update["changes"][-1] == {
        "field": "total",
        "before": 20,
        "before_type": "double",
        "after": 20,
        "after_type": "integer",
    }
    (of_field,) = versions(cli, "orders", "--field", "ship.to", "--limit", 1)
    assert [change["field"] for change in of_field["changes"]] == ["ship.to"]
    assert summary(cli, "orders", "--field", "by") == [("CREATE", "orders/1")]
    below = cli("log", "orders/1", "--recursive").stdout
    assert (below.count("Time:"), '+ text: "\\u001b[2J"' in below) == (3, True)
    assert "no such version" in cli("log", "orders/3").stderr


def test_it_reads_the_extensions_rows_which_have_neither_actor_nor_types(start, bq, cli):
    export = start(COLLECTION_PATH="posts", AUDIT_COLUMNS="false").services.settings.exports["default"]
    imported = changelogs.row("a", {"n": 1, "at": {"_seconds": 0, "_nanoseconds": 0}}, "IMPORT", event_id="")
    imported["timestamp"] = datetime(1970, 1, 1, tzinfo=UTC)
    updated = changelogs.row("a", {"at": {"_nanoseconds": 0, "_seconds": 60}, "n": 1}, "UPDATE", 5)
    others = [changelogs.row("b", {"n": 2}, "UPDATE"), changelogs.row("c") | {"data": "{cut"}]
    changelogs.insert(
        bq, export, [imported, imported, updated, changelogs.row("a", None, "DELETE", 5), *others]
    )

    assert cli("log", "posts/a").stdout == (
        "DELETE posts/a\nTime: 2026-01-01T00:00:00.000005Z\n- at: 1970-01-01T00:01:00Z\n- n: 1\n\n"
        "UPDATE posts/a\nTime: 2026-01-01T00:00:00.000005Z\n"
        "- at: 1970-01-01T00:00:00Z\n+ at: 1970-01-01T00:01:00Z\n\n"
        "IMPORT posts/a\nTime: not recorded\n+ at: 1970-01-01T00:00:00Z\n+ n: 1\n\n"
    )
    assert [each["note"] for each in versions(cli, "posts/b", "posts/c")] == [
        "What it held before is not recorded.",
        "Its data is not JSON.",
    ]
