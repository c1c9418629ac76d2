"""Reads params from an environment, collecting every problem instead of stopping at the first."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

from firestore_relay.core.errors import SettingsError
from firestore_relay.settings import params
from firestore_relay.settings.params import Param
from firestore_relay.settings.paths import ANY_DEPTH

T = TypeVar("T")
DEFAULT_EXPORT = "default"

_PROJECT_PLACEHOLDER = re.compile(r"\$\{(param:)?PROJECT_ID\}")
_NOT_INHERITED = (params.COLLECTION_PATH, params.EXCLUDE_COLLECTIONS, params.TABLE_ID, params.MIGRATED_FROM)
# Were an export's own list to replace these, it would show what the common one hides.
_ADDED_TO = (params.EXCLUDE_FIELDS, params.HASH_FIELDS)
_OPT_OUT = re.compile(r"(none|omit)\s*(,\s*|\Z)", re.IGNORECASE)
# `firebase ext:export` saves the selected events under another name.
_ALIASES = {params.EXT_SELECTED_EVENTS.name: "ALLOWED_EVENT_TYPES"}
_UPKEEP = {"STATE_COLLECTION": "relayState", "UPKEEP_SCHEDULE": "every 15 minutes"}
_OFF = ("none", "omit")


def prefix_of(export_name: str) -> str:
    """Returns the prefix of an export's params, which is empty for the plain export."""
    return "" if export_name == DEFAULT_EXPORT else f"{export_name.upper()}__"


class Reader:
    """Reads params as the plain export or an additional one sees them. Calling it gives a param's value."""

    def __init__(self, environment: Mapping[str, str], project: str) -> None:
        self.environment = dict(environment)
        self.project = project
        self.prefix = ""
        self._implied = implied_params(environment)
        self.problems: dict[str, str] = {}
        self.warnings: list[str] = []

    def for_export(self, name: str) -> "Reader":
        """Returns a reader that prefers NAME__PARAM to PARAM, and reports to the same lists."""
        reader = Reader(self.environment, self.project)
        reader.prefix, reader.problems, reader.warnings = prefix_of(name), self.problems, self.warnings
        return reader

    def __call__(self, param: Param[T]) -> T:
        """Returns the param's value. A bad one is recorded, and the default stands in for it."""
        text = _PROJECT_PLACEHOLDER.sub(self.project, self.text(param))
        try:
            if "${" in text:
                raise ValueError("write the value out: only ${PROJECT_ID} is filled in")
            return param.parse(text or param.default)
        except ValueError as fix:
            self.refuse(param, str(fix))
            return param.parse(param.default)

    def require(self, param: Param[T]) -> T:
        """Returns the param's value after loading has ended, and raises SettingsError for a bad one."""
        value = self(param)
        if self.is_bad(param):
            raise SettingsError(f"Correct this param in your .env: {self.problems[self.key(param)]}")
        return value

    def text(self, param: Param[Any]) -> str:
        """Returns the param as it was written, after any inherited entries that it adds to."""
        text = self._text(self.key(param))
        if param not in _ADDED_TO or not self.overrides(param):
            return text
        if opt_out := _OPT_OUT.match(text):
            return text[opt_out.end() :]
        inherited = self._text(param.name)
        return f"{inherited}, {text}" if inherited and not _OPT_OUT.fullmatch(inherited) else text

    def key(self, param: Param[Any]) -> str:
        """Returns the name under which the user set this param, or would have to."""
        own = self.prefix + param.name
        if param in _NOT_INHERITED:
            return own
        return next(filter(self._text, (own, param.name, _ALIASES.get(param.name, ""))), own)

    def is_set(self, param: Param[Any]) -> bool:
        """Says whether the environment gives the param a value, or other params imply one."""
        return bool(self._text(self.key(param)))

    def overrides(self, param: Param[Any]) -> bool:
        """Says whether an additional export sets the param for itself."""
        return bool(self.prefix and self._text(self.prefix + param.name))

    def inherits(self, param: Param[Any]) -> bool:
        """Says whether an additional export takes the param from the common ones."""
        return bool(self.prefix) and not self.overrides(param)

    def is_bad(self, *some: Param[Any]) -> bool:
        """Says whether any of these params has been refused."""
        return any(self.key(param) in self.problems for param in some)

    def refuse(self, param: Param[Any], fix: str) -> None:
        """Records that the param is bad, and how to correct it."""
        self.refuse_key(self.key(param), fix)

    def refuse_key(self, key: str, fix: str) -> None:
        """Records that the variable of this name is bad. Only its first problem is kept."""
        self.problems.setdefault(key, f'{key}="{self._text(key)[:200]}": {fix}')

    def _text(self, key: str) -> str:
        return self.environment.get(key, "").strip() or self._implied.get(key, "")


def implied_params(environment: Mapping[str, str]) -> Mapping[str, str]:
    """Returns the defaults that COLLECTION_PATH=** or TYPED_DATASET changes, so that each works alone."""

    def text(key: str) -> str:
        return environment.get(key, "").strip().lower()

    if text("COLLECTION_PATH").strip("/") != ANY_DEPTH:
        datasets = (text(key) for key in environment if key.rpartition("__")[2] == "TYPED_DATASET")
        return _UPKEEP if any(dataset not in ("", *_OFF) for dataset in datasets) else {}
    implied = _UPKEEP | {"TABLE_ID": "documents"}
    if text("UPKEEP_SCHEDULE") in _OFF or text("VERIFY_EVERY") in _OFF:
        return implied
    # The first check finds the existing documents missing, and its repair imports them.
    return implied | {"VERIFY_EVERY": "7d", "AUTO_REPAIR": "rows"}
