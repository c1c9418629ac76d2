"""Erasure of the names that jobs store in their options and reports."""

from firestore_relay import Relay
from tests.support.jobs import Dispatcher
from tests.support.timeline import History, restore


def test_an_erasure_waits_for_an_open_job_and_leaves_no_name_in_one_that_has_ended(
    configure, cli, queue, db, bq
):
    params = {"STATE_COLLECTION": "relayState", "PERSON_DATA": "orders.userId", "AUDIT_COLUMNS": "true"}
    history = History(configure(COLLECTION_PATH="orders", **params), bq)
    cli("provision")
    to = history.now()
    history.write({"orders/zoes": {}, "orders/other": {}}, by="zoe")
    history.deliver()
    arguments = ["orders/zoes", "orders/other", "--to", to, "--by", "zoe", "--yes", "--remote", "--detach"]
    job = restore(cli, *arguments)["job"]

    assert Relay().erase_person("zoe").pending == {f"the open job {job}": 1}
    Dispatcher(history.services, queue).drain()
    history.write({"orders/zoes": None})
    assert Relay().erase("orders/zoes").state == "erased"
    cli("erase", "--resume")

    assert "zoe" not in str([each.to_dict() for each in db.collection("relayState").recursive().get()])
    assert "orders/other" in history.services.jobs().get(job).options.paths
    assert "  (erased)\n" in cli("jobs", "show", job).stdout
