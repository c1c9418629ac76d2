"""Puts off loading the parts of libraries that they import at once, and that a run seldom needs."""

import sys
import threading
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from typing import Any

SELDOM_USED = (
    "google.protobuf.internal.python_message",  # Protobuf imports it even when it uses the one in C.
    "cryptography.x509",  # google-auth needs it only to read a certificate.
)


def load_on_first_use(*names: str) -> None:
    """Lets these modules be imported without running them, until one of their names is asked for.

    A package's own modules can be imported meanwhile. importlib's LazyLoader would run it at the first
    `import` statement.
    """
    for name in names:
        if name not in sys.modules:
            _register(name)


def _register(name: str) -> None:
    spec = find_spec(name)
    assert spec and spec.loader
    module, pending, loading = module_from_spec(spec), [spec.loader], threading.RLock()

    def missing(attribute: str) -> Any:
        if spec.submodule_search_locations and find_spec(f"{name}.{attribute}"):
            return import_module(f"{name}.{attribute}")
        with loading:
            if pending:
                pending.pop().exec_module(module)
        return object.__getattribute__(module, attribute)

    vars(module)["__getattr__"] = missing
    sys.modules[name] = module
    package, _, own_name = name.rpartition(".")
    setattr(sys.modules[package], own_name, module)
