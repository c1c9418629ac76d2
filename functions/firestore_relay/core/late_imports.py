"""Puts off running the parts of libraries that they import at once, and that we seldom need.

importlib's LazyLoader would run such a module as soon as a second `import` statement names it.
"""

import sys
import threading
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

SELDOM_USED = (
    "google.protobuf.internal.python_message",  # Protobuf imports it even when it uses the one in C.
    "cryptography.x509",  # google-auth needs it only to read a certificate.
)
_names: set[str] = set()


def run_on_first_use(*names: str) -> None:
    """Delays running each of these modules until one of its attributes is first read.

    Importing a submodule does not run its package. So a package must not be listed if one of its submodules
    imports a class or function from it: that import would become circular.
    """
    _names.update(names)
    if _LateLoader not in sys.meta_path:
        sys.meta_path.insert(0, _LateLoader)


class _LateLoader(SourceFileLoader):
    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _names else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = cls(name, spec.loader.path)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        pending, running = [super().exec_module], threading.RLock()

        def missing(attribute: str) -> Any:
            inner = f"{self.name}.{attribute}"
            if PathFinder.find_spec(inner, vars(module).get("__path__", [])):
                return import_module(inner)
            with running:
                if pending:
                    pending.pop()(module)
            return object.__getattribute__(module, attribute)

        vars(module)["__getattr__"] = missing
