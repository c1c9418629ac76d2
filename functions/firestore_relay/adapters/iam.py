"""Finds out which account a deployed function runs as, and what IAM lets that account do."""

from firestore_relay.adapters import resources
from firestore_relay.adapters.http import JsonHttp
from firestore_relay.core.errors import ServiceError

_TIMEOUT = 30


def runtime_account(functions: JsonHttp, project: str, region: str, function: str) -> str | None:
    """Returns the function's service account, or None if the function is not deployed."""
    deployed = resources.function(functions, project, region, function)
    return deployed.account if deployed else None


def is_granted(troubleshooter: JsonHttp, account: str, resource: str, permission: str) -> bool:
    """Says whether the account has the permission on the resource.

    It asks Policy Troubleshooter, since testIamPermissions would answer for the caller instead.
    """
    question = {"accessTuple": {"principal": account, "fullResourceName": resource, "permission": permission}}
    match troubleshooter.call("POST", "/v1/iam:troubleshoot", question, _TIMEOUT):
        case {"access": "GRANTED" | "NOT_GRANTED" as access}:
            return bool(access == "GRANTED")
    raise ServiceError(
        f"Policy Troubleshooter cannot tell for {permission}: a grant is conditional, or you may not read "
        "every policy (roles/iam.securityReviewer)"
    )
