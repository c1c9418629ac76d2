from firestore_relay.emulator.ports import HOST, reserve_port
from tests.support.claims_world import SHOP_AND_ERP


def test_an_emulated_firestore_is_never_paired_with_real_auth(configure, cli):
    configure(**SHOP_AND_ERP, FIRESTORE_EMULATOR_HOST=f"{HOST}:{reserve_port()}")
    result = cli("claims", "audit", "--repair", "--yes", status=2)
    assert "the real Firebase Auth is off limits" in result.stderr


def test_without_a_collection_there_is_nothing_to_audit(project, cli):
    assert "Set SHOP_USERS_COLLECTION" in cli("claims", "audit", status=2).stderr
