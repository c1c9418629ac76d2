"""Serves a callable function through the SDK, which knows the protocol and checks the caller's token."""

from collections.abc import Callable
from typing import Any

from firebase_functions import https_fn

from firestore_relay.core.errors import OverloadedError, ServiceError
from firestore_relay.core.logs import log_failure


def for_signed_in_users(name: str, handler: Callable[[str], object], **options: Any) -> Any:
    """Builds a callable function whose handler takes only the caller's uid."""

    def call(request: https_fn.CallableRequest[Any]) -> object:
        if not (request.auth and request.auth.uid):
            raise https_fn.HttpsError(https_fn.FunctionsErrorCode.UNAUTHENTICATED, "Sign in first.")
        if request.auth.token.get("firebase", {}).get("tenant"):  # Its uid may be one of the project's too.
            raise https_fn.HttpsError(
                https_fn.FunctionsErrorCode.PERMISSION_DENIED, "Tenants have no claims."
            )
        try:
            return handler(request.auth.uid)
        except OverloadedError as refusal:
            raise https_fn.HttpsError(https_fn.FunctionsErrorCode.RESOURCE_EXHAUSTED, str(refusal)) from None
        except Exception as error:
            log_failure(name, error)
            codes = https_fn.FunctionsErrorCode
            code = codes.UNAVAILABLE if isinstance(error, ServiceError) else codes.INTERNAL
            raise https_fn.HttpsError(code, "Try again later.") from None

    call.__name__ = name
    return https_fn.on_call(**options)(call)
