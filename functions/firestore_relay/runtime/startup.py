"""Shortens a cold start, by skipping work that a serving instance does not need."""

import gc
import importlib.util
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any

from firestore_relay.core.late_imports import SELDOM_USED, run_on_first_use

# Buildpacks give this time, 1980-01-01 00:00:01 UTC, to every file of an image.
_IMAGE_TIME = 315532801


def trim() -> None:
    """Shortens the start, if it is called before most modules are loaded.

    The percentages below are shares of a start's CPU time.
    """
    if Path(__file__).stat().st_mtime == _IMAGE_TIME:
        sys.meta_path.insert(0, _BuiltBytecode)  # This saves 18%.

    # These two save 4%. No later start could read bytecode, since the disk ends with the instance, and the
    # collector need not search the framework's objects for garbage.
    if os.environ.get("FUNCTIONS_EMULATOR") != "true":
        sys.dont_write_bytecode = True
    gc.freeze()

    if sys.platform != "win32":  # There functions-framework serves without gunicorn.
        from gunicorn import config  # type: ignore[import-untyped]

        # This saves 8%. Nobody can reach gunicorn's control socket in an instance, and it loads asyncio.
        # functions-framework passes no such option on, so this changes the default.
        config.ControlSocketDisable.default = True

    run_on_first_use(*SELDOM_USED)  # This saves 6%.


class _BuiltBytecode(SourceFileLoader):
    """Loads our modules from the bytecode that the deploy's build made of them.

    The build compiles all sources afresh, and then resets their times, so Python would take that bytecode for
    stale and compile them at each start. It still checks the source's size and its own version.
    """

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith("firestore_relay.") else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = cls(name, spec.loader.path)
        return spec

    def path_stats(self, path: str) -> Mapping[str, Any]:
        stats = dict(super().path_stats(path))
        if stats["mtime"] == _IMAGE_TIME:
            with suppress(OSError), Path(importlib.util.cache_from_source(path)).open("rb") as bytecode:
                stats["mtime"] = int.from_bytes(
                    bytecode.read(12)[8:], "little"
                )  # The header holds the old time.
        return stats
