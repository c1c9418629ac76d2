"""Shows a restore and typed tables. Each step's docstring is its heading in the demo."""

from typing import Any

from firestore_relay.emulator.demo.stage import Stage
from firestore_relay.settings.params import TYPED_DATASET

_DOCUMENTS: dict[str, dict[str, Any]] = {
    "users/ada": {"name": "Ada", "home": {"city": "London"}},
    "users/ben": {"name": "Ben", "home": {"city": "Paris"}},
    "users/ada/orders/1": {"total": 20.0},
    "users/ada/orders/2": {"total": 12.5},
    "users/ben/orders/3": {"total": 7.25},
}
_JOIN = """SELECT u.home__city, SUM(o.total)
FROM {0}.users__orders o JOIN {0}.users u ON u._path = o._parent_path
GROUP BY 1 ORDER BY 1"""


def bad_script(stage: Stage) -> None:
    """A bad script spoils one order and deletes another. restore puts both back."""
    for path, fields in _DOCUMENTS.items():
        stage.db.document(path).set(fields)
    stage.settle()
    before = stage.now().isoformat()
    stage.db.document("users/ada/orders/1").update({"total": 0})
    stage.db.document("users/ben/orders/3").delete()
    stage.settle()
    stage.run("log", "users/ada/orders/1")
    stage.screen.say()
    stage.run("restore", "users", "--recursive", "--to", before, "--yes")

    def read_back() -> str:
        found = {path: stage.db.document(path).get().to_dict() for path in _DOCUMENTS}
        return repr([sorted((found[path] or {}).items()) for path in _DOCUMENTS])  # repr tells 20.0 from 20.

    stage.expect("The documents", read_back, repr([sorted(fields.items()) for fields in _DOCUMENTS.values()]))


def typed_tables(stage: Stage) -> None:
    """Each collection has become a table with real columns, with no schema written."""
    stage.settle()
    stage.run("refresh")
    stage.screen.say()
    stage.run("tables")
    join = _JOIN.format(stage.settings.exports["app"].get(TYPED_DATASET))
    stage.expect("The join", lambda: stage.query(join), [("London", 32.5), ("Paris", 7.25)])
    stage.screen.say(f"\n{join}\n")
    stage.screen.table(["home__city", "total"], stage.query(join))
