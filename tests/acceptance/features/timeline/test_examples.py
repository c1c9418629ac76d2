"""The console examples of restore.md."""

from tests.support.doc_examples import assert_shown
from tests.support.timeline import restore

CHECKOUT, IMPORT = (f"{name}@demo-shop.iam.gserviceaccount.com" for name in ("checkout", "import"))


def test_a_bad_import_is_found_restored_and_undone(start, cli):
    history = start(TABLE_ID="orders")
    history.write({f"orders/{n}": {"status": "paid", "total": 20.0} for n in (1001, 1002, 1003)}, CHECKOUT)
    to, spoilt = history.now(), {"status": "imported", "total": 0}
    history.write({"orders/1001": spoilt, "orders/1002": None, "orders/1003": spoilt}, IMPORT)
    history.write({"orders/1003": spoilt | {"status": "shipped"}}, CHECKOUT)
    history.deliver()
    arguments = ["orders", "--to", to, "--by", IMPORT]

    assert_shown("restore.md", "firestore-relay log", cli("log", "orders/1001").output)
    assert_shown("restore.md", "firestore-relay restore orders", cli("restore", *arguments, status=1).output)

    restore_id = restore(cli, *arguments, "--yes", status=1)["id"]
    history.notice()
    history.write({"orders/1002": {"status": "shipped", "total": 20.0}}, CHECKOUT)
    history.deliver()
    undone = cli("restore", "--undo", restore_id, "--yes", status=1)
    assert_shown("restore.md", "firestore-relay restore --undo", undone.output)
