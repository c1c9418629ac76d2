"""The JSONPaths that lead to a field."""

import re
from collections.abc import Sequence

_STEP = r'([^.\[\]\\"]+)((?:\[[0-9]{1,9}\])*)'
_STEPS = re.compile(rf"{_STEP}(\.{_STEP})*")


def can_address(name: str) -> bool:
    """BigQuery's paths have an escape for a quote, and none for a backslash."""
    return bool(name) and not name.endswith("\\") and '\\"' not in name


def readings(names: Sequence[str]) -> list[str]:
    """Returns the paths to try, in order.

    A name such as a.b or a[0] means the field of exactly that name. Schema files for fs-bq-schema-views
    use it to reach into a map or an array, so that is the second reading.
    """
    return list(dict.fromkeys("$" + "".join(map(read, names)) for read in (_as_key, _as_steps)))


def key_path(keys: Sequence[str]) -> str:
    """Returns the path that takes each name for one key."""
    return "$" + "".join(map(_as_key, keys))


def _as_key(name: str) -> str:
    return '."' + name.replace('"', '\\"') + '"'


def _as_steps(name: str) -> str:
    if not _STEPS.fullmatch(name):
        return _as_key(name)
    return "".join(_as_key(key) + indexes for key, indexes in re.findall(_STEP, name))
