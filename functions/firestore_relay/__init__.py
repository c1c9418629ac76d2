"""Keeps a BigQuery changelog and Firebase Auth custom claims in step with Firestore.

The names in `__all__` are the Python interface. Each is loaded on first use, since every function imports
this package when it starts.
"""

TYPE_CHECKING = False  # Type checkers know the name, and `typing` takes longer to import than all else here.
if TYPE_CHECKING:
    from firestore_relay.api import Relay
    from firestore_relay.core.errors import ApprovalError, RelayError, SettingsError
    from firestore_relay.runtime.decorators import Functions
    from firestore_relay.runtime.serving import Event

__version__ = "0.4.0"
__all__ = ["ApprovalError", "Event", "Functions", "Relay", "RelayError", "SettingsError", "__version__"]

_MODULES = {
    "ApprovalError": "core.errors",
    "Event": "runtime.serving",
    "Functions": "runtime.decorators",
    "Relay": "api",
    "RelayError": "core.errors",
    "SettingsError": "core.errors",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(__import__(f"{__name__}.{_MODULES[name]}", fromlist=[name]), name)
