import ast
import shutil
from pathlib import Path

import pytest

from tests.soak import check
from tests.soak.check import ARRIVALS, CHANGELOG, JOURNAL, UNDOER
from tests.soak.faults import ONLY_REDELIVERY, OUTLASTS_THE_QUEUE
from tests.soak.run import Soak
from tests.support import hosting

SEED = 3
RAISE = 'raise RelayError(f"The row is neither inserted nor queued: {enqueue_error}")'


@pytest.fixture
def new_soak(firebase_hosts, bigquery_url, tmp_path):
    return lambda events, source=hosting.SOURCE: Soak(
        events, SEED, tmp_path, firebase_hosts, bigquery_url, source
    )


def test_all_ends_right_with_nobody_there_and_the_checker_sees_each_breakage(new_soak):
    soak = new_soak(500)
    outcome = soak.unattended()

    assert outcome.passed, outcome
    figures = outcome.figures
    assert figures["documents with a fault of their own"] >= 0.9 * figures["documents"]
    for hardship in (
        *(
            "events dropped without trace",
            "events delivered twice",
            "tasks that used up their attempts",
            "outages of BigQuery",
        ),
        *("kills of export_to_bigquery", "rows added by repairs", "rows pruned", "documents restored"),
        *(f"events {OUTLASTS_THE_QUEUE}", "rows queued anew", "attempts that never reach the function"),
        *("documents merged", "documents whose restore was undone", "users locked", "accounts created again"),
        *("edits of tables.yml", "failures of one typed table"),
        *("people erased", "documents erased by path", "documents whose past was erased"),
    ):
        assert figures[hardship], hardship

    for name, find in soak.checker.findings().items():
        broken = BREAKAGES[name](soak)
        assert any(broken in line for line in find()), name


def grant_a_customer(soak):
    uid, claims = next(each for each in soak.accounts.claims().items() if each[0] not in soak.facts.locked)
    soak.accounts.set_claims(uid, claims | {"customerIds": ["another"]})
    return f"{uid} has the claims"


def undo_a_write_of_the_app(soak):
    """The journal gains what the soak would record of such an undo."""
    path = run(soak, f"SELECT MIN(path) FROM {JOURNAL} WHERE STARTS_WITH(path, 'orgs/')")
    undo = (
        f"SELECT * REPLACE ('{UNDOER}' AS actor, TIMESTAMP_ADD(written, INTERVAL 1 MICROSECOND) AS written)"
    )
    run(soak, f"INSERT INTO {JOURNAL} {undo} FROM {JOURNAL} WHERE path = '{path}' ORDER BY written LIMIT 1")
    return f"wrote to {path}"


def change_a_typed_value(soak):
    path = run(soak, "SELECT MIN(_path) FROM app.posts")
    run(soak, f"UPDATE app.posts SET n = n + 1 WHERE _path = '{path}'")
    return path


def bring_an_erased_row_back(soak):
    path = f"users/{soak.facts.erased_people[0]}"
    rows = f"SELECT * EXCEPT (arrived) FROM {ARRIVALS} WHERE ENDS_WITH(document_name, '/{path}')"
    run(soak, f"INSERT INTO {CHANGELOG} {rows} LIMIT 1")
    return f"{CHANGELOG} has {path} "


def remove_a_live_document(soak):
    path = run(soak, "SELECT MIN(_path) FROM app.products")
    run(soak, f"DELETE FROM {CHANGELOG} WHERE ENDS_WITH(document_name, '/{path}')")
    return f"of {path} has left the changelog"


def lose_an_event(soak):
    """Loses a product's first event, so that no view or typed table shows the loss."""
    event_id = run(
        soak, f"SELECT MIN(event_id) FROM {ARRIVALS} WHERE collection = 'products' AND auth_id > ''"
    )
    for table in (ARRIVALS, CHANGELOG):
        run(soak, f"DELETE FROM {table} WHERE event_id = '{event_id}'")
    return f"{event_id} has no row"


BREAKAGES = {
    "wrong access": grant_a_customer,
    "destroyed by an undo": undo_a_write_of_the_app,
    "typed rows that differ": change_a_typed_value,
    "erased and back": bring_an_erased_row_back,
    "live and removed": remove_a_live_document,
    "lost": lose_an_event,
}


def run(soak, sql):
    return next((row[0] for row in soak.bigquery.query_and_wait(sql)), None)


def test_every_event_arrives_intact_through_a_transform_and_recover(new_soak):
    outcome = new_soak(100).attended()

    assert outcome.passed, outcome
    for hardship in (
        "events redelivered",
        "events of export_to_bigquery slowed by another's failure",
        "tasks that used up their attempts",
        "kills of syncBigQuery",
        "rows added by recover",
    ):
        assert outcome.figures[hardship]


def test_the_soak_catches_a_swallowed_enqueue_error(new_soak, tmp_path):
    source = shutil.copytree(hosting.SOURCE, tmp_path / "mutant", ignore=shutil.ignore_patterns("venv"))
    trigger = source / "firestore_relay/export/trigger.py"
    assert RAISE in trigger.read_text()
    trigger.write_text(trigger.read_text().replace(RAISE, "return"))
    soak = new_soak(20, source)

    lost = soak.attended().findings["lost"]

    assert any(
        f"{event} has no row" in lost
        for event, fate in soak.faults.fates.items()
        if fate.kind == ONLY_REDELIVERY
    )


def test_the_checker_imports_nothing_of_ours():
    nodes = list(ast.walk(ast.parse(Path(check.__file__).read_text())))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]

    assert not [name for name in modules if name.startswith(("firestore_relay", "tests"))]
