"""Shows how documents become claims. Each step's docstring is its heading in the demo."""

import json

from firestore_relay.api import Relay
from firestore_relay.emulator.demo.stage import Stage

_ADA = {"plan": "gold", "appType": "shop", "adminCustomerIds": ["acme"]}


def approvals(stage: Stage) -> None:
    """An admin approves shop users, withdraws one approval and creates an ERP user."""
    for uid in ("ada", "ben", "cem", "eva"):
        stage.add_user(uid)
    stage.auth.set_custom_user_claims("ada", {"plan": "gold"})
    for customer in ("acme", "bolt"):
        stage.db.document(f"customers/{customer}").set({"active": True})
    for uid, customer, role in (
        ("ada", "acme", "admin"),
        ("ada", "bolt", "buyer"),
        ("ben", "acme", "buyer"),
        ("cem", "bolt", "buyer"),
    ):
        permission = {"userId": uid, "customerId": customer, "status": "approved", "role": role}
        stage.db.document(f"customerUsers/{uid}-{customer}").set(permission)
    stage.db.document("erpUsers/eva").set({"name": "Eva"})
    stage.expect("The claims of cem", lambda: bool(stage.auth.get_user("cem").custom_claims), True)
    stage.db.document("customerUsers/cem-bolt").update({"status": "revoked"})

    _show_claims(
        stage,
        {
            "ada": _ADA | {"customerIds": ["acme", "bolt"]},
            "ben": {"appType": "shop", "customerIds": ["acme"], "adminCustomerIds": []},
            "cem": {},
            "eva": {"appType": "erp"},
        },
    )
    stage.run("claims", "explain", "cem")


def suspension(stage: Stage) -> None:
    """The customer acme is suspended. One write takes its members' access away."""
    stage.settle()
    stage.before_suspension = stage.now()
    stage.db.document("customers/acme").update({"active": False})
    ada = _ADA | {"customerIds": ["bolt"], "adminCustomerIds": []}
    _show_claims(stage, {"ada": ada, "ben": {}, "cem": {}, "eva": {"appType": "erp"}})
    stage.run("claims", "explain", "ben")


def lock_and_review(stage: Stage) -> None:
    """Eva's laptop is stolen, so her account is locked. An auditor asks who has access, and who had."""
    relay = Relay()
    stage.expect("Whether the rules take eva for staff", lambda: relay.access("eva").is_staff, True)
    stage.run("claims", "lock", "eva")
    stage.expect("Whether the rules take eva for staff", lambda: relay.access("eva").is_staff, False)
    stage.settle()
    _show_holders(stage, ["--staff"], ["eva staff locked"])
    earlier = ["acme", "--at", stage.before_suspension.isoformat()]
    _show_holders(stage, earlier, ["ada admin granted", "ben member granted"])


def _show_holders(stage: Stage, arguments: list[str], wanted: list[str]) -> None:
    def holders() -> list[str]:
        users = stage.report("claims", "who", *arguments)["users"]
        return [f"{each['uid']} {each['rights']} {each['status']}" for each in users]

    stage.expect("The list of users", holders, wanted)
    stage.screen.say()
    stage.run("claims", "who", *arguments)


def _show_claims(stage: Stage, wanted: dict[str, object]) -> None:
    def claims() -> dict[str, object]:
        return {user.uid: user.custom_claims or {} for user in stage.auth.list_users().users}

    stage.expect("The claims", claims, wanted)
    stage.screen.table(
        ["uid", "claims in Auth"], [(uid, json.dumps(c)) for uid, c in sorted(claims().items())]
    )
    stage.screen.say()
