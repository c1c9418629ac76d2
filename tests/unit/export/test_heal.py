import threading
from concurrent.futures import ThreadPoolExecutor

from firestore_relay.core.deadline import Deadline
from firestore_relay.export.provisioner import COOL_DOWN, OnDemandProvisioner


def test_it_provisions_again_only_after_the_cool_down_even_if_it_failed(logs):
    now, runs = [0], []

    def provision(deadline):
        runs.append(now[0])
        raise ValueError("a secret")

    provisioner = OnDemandProvisioner(provision, lambda: now[0])
    for now[0] in (0, COOL_DOWN - 1, COOL_DOWN, 86_400):
        provisioner.run(Deadline(5))

    assert runs == [0, COOL_DOWN, 86_400]
    assert [line["reason"] for line in logs("Failed to provision")] == ["ValueError"] * 3


def test_one_thread_provisions_and_the_others_wait_for_it():
    arrived, runs = threading.Semaphore(0), []

    def provision(deadline):
        for _ in range(20):
            assert arrived.acquire(timeout=10)
        runs.append("done")
        return []

    provisioner = OnDemandProvisioner(provision)

    def insert(_):
        arrived.release()
        provisioner.run(Deadline(20))
        return list(runs)

    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(insert, range(20))) == [["done"]] * 20
