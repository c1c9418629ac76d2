"""Turns one instance's params into ours, by what Google's code made of each, not by what it seems to say."""

import re
from collections.abc import Mapping
from contextlib import suppress

from firestore_relay.project.migration.instances import Kind
from firestore_relay.settings import params, values
from firestore_relay.settings.model import BASE_COLUMNS

_SYSTEM = re.compile(r"firebaseextensions\.v1beta\.(?:v2)?function/")
_PROJECT_ID = re.compile(r"\$\{(?:param:)?PROJECT_ID\}")
_PROJECT_NUMBER = re.compile(r"^(projects/)?\$\{(?:param:)?PROJECT_NUMBER\}(?=/|$)")
# These name a project or one of its resources, for which its id does as well as its number.
_TAKE_EITHER = ("BIGQUERY_PROJECT_ID", "KMS_KEY_NAME", "EVENTARC_CHANNEL", "vpcConnector")
OWN_PROJECT = "${PROJECT_ID}"
_SAME = ("COLLECTION_PATH", "DATASET_ID", "DATASET_LOCATION", "TRANSFORM_FUNCTION", "KMS_KEY_NAME")
# Each switch was on at exactly one value.
_SWITCHES = {"WILDCARD_IDS": "true", "EXCLUDE_OLD_DATA": "yes"}
_PARTITIONING = (
    "TIME_PARTITIONING_FIELD",
    "TIME_PARTITIONING_FIRESTORE_FIELD",
    "TIME_PARTITIONING_FIELD_TYPE",
)
_HOSTING = {
    "vpcConnector": "VPC_CONNECTOR",
    "vpcConnectorEgressSettings": "VPC_CONNECTOR_EGRESS_SETTINGS",
    "ingressSettings": "INGRESS_SETTINGS",
}
_COUNTS = {"MAX_DISPATCHES_PER_SECOND": 500, "MAX_ENQUEUE_ATTEMPTS": 10}  # Each is the most that we take.
_INSTANCES = {"maxInstances": "MAX_INSTANCES", "minInstances": "MIN_INSTANCES"}
# `firebase ext:migrate` writes the extension's system settings into the kit's file under these names.
_MIGRATED = {
    f"EXT_MIGRATED_SYSTEM_{name.upper()}": name
    for name in (*_HOSTING, *_INSTANCES, "memory", "timeoutSeconds")
}
_OUR_MEMORY = 1024
# Cloud Run refuses a deploy whose cap is over the region's quota. A new codebase's cap is meant to pass.
_MOST_INSTANCES = int(params.MAX_INSTANCES.starter["common"])
LOG_LEVELS = ("debug", "info", "warn", "error", "silent")


class Translation:
    """Holds one instance's params as ours, with a note on each that does not carry over."""

    def __init__(self, theirs: Mapping[str, str], kind: Kind) -> None:
        self._kind = kind
        self.export: dict[str, str] = {}  # The params of its export.
        self.common: dict[str, str] = {}  # Its values of those that all exports share.
        self.notes: list[str] = []
        self._unread = {
            _plain_name(key): _PROJECT_ID.sub(OWN_PROJECT, value.strip())
            for key, value in theirs.items()
            if value.strip() and not value.endswith("_UNSPECIFIED")
        }
        for key in self._unread.keys() & _TAKE_EITHER:
            self._unread[key] = _PROJECT_NUMBER.sub(rf"\g<1>{OWN_PROJECT}", self._unread[key])
        self.backups = self._take("BACKUP_COLLECTION")

        self._table()
        self._partitioning()
        self._clustering()
        self._view()
        self._events(("EXT_SELECTED_EVENTS" if kind == "kit" else "ALLOWED_EVENT_TYPES") in theirs)
        self._hosting()
        self._counts()
        self._memory([value for key, value in theirs.items() if _plain_name(key) == "memory" and value])
        self._take("USE_NEW_SNAPSHOT_QUERY_SYNTAX")  # Both of its views show the same rows.
        if self._unread:
            self.notes.append(f"Dropped, having no counterpart here: {', '.join(self._unread)}.")
        self.export = {key: value for key, value in self.export.items() if value}
        self.common = {key: value for key, value in self.common.items() if value}

    def _take(self, key: str) -> str:
        return self._unread.pop(key, "")

    def _table(self) -> None:
        self.export |= {key: self._take(key) for key in _SAME}
        self.export["TABLE_ID"] = self._take("TABLE_ID") or "posts"
        older = self._take("DATABASE_ID")
        self.export["DATABASE"] = self._take("DATABASE") or older or "(default)"
        if (project := self._take("BIGQUERY_PROJECT_ID")) != OWN_PROJECT:
            self.export["BIGQUERY_PROJECT_ID"] = project
        for key, on in _SWITCHES.items():
            # The kit's versions differ in whether EXCLUDE_OLD_DATA takes true or yes.
            if (value := self._take(key)) == on or (self._kind == "kit" and value == "true"):
                self.export[key] = "true"
            elif value.lower() in ("true", "yes", "on", "1"):
                self.notes.append(f"{key} is off: the {self._kind} read {value} as off, and only {on} as on.")

    def _partitioning(self) -> None:
        granularity = self._take("TABLE_PARTITIONING")
        column, source, kind = ("" if v in ("NONE", "omit") else v for v in map(self._take, _PARTITIONING))
        if not (column or source):
            kind, is_valid = "", True
        elif column == "timestamp" and not source:
            is_valid = kind in ("", "TIMESTAMP")
        else:
            typed = kind in ("TIMESTAMP", "DATETIME") or (kind == "DATE" and granularity != "HOUR")
            is_valid = bool(column and source and typed)
        if is_valid and granularity in ("HOUR", "DAY", "MONTH", "YEAR"):
            self.export |= dict(zip(_PARTITIONING, (column, source, kind), strict=True))
            self.export["TABLE_PARTITIONING"] = granularity
        elif granularity not in ("", "NONE") or column or source:
            self.notes.append(
                f"The partitioning is dropped: the {self._kind} does not partition a table by these params. "
                "If yours is partitioned anyway, `firestore-relay provision --dry-run` says what to set."
            )

    def _clustering(self) -> None:
        given = self._take("CLUSTERING")
        columns = {*BASE_COLUMNS, self.export.get("TIME_PARTITIONING_FIELD") or "timestamp"}
        columns |= {"path_params"} if "WILDCARD_IDS" in self.export else set()
        used = given.split(",")[:4]
        self.export["CLUSTERING"] = kept = ",".join(used) if columns.issuperset(used) else ""
        if kept != given:
            made = f"by {kept}" if kept else "by nothing, since one of these is no column"
            self.notes.append(f"With CLUSTERING={given} the {self._kind} clustered {made}. So do we.")

    def _view(self) -> None:
        self.export["VIEW_TYPE"] = kind = self._take("VIEW_TYPE")
        for key in ("MAX_STALENESS", "REFRESH_INTERVAL_MINUTES"):
            if kind == "materialized_non_incremental":
                self.export[key] = self._take(key)
            elif self._take(key):
                self.notes.append(f"{key} is dropped: it counted only for a non-incremental view.")

    def _events(self, lists_types: bool) -> None:
        channel, selected = self._take("EVENTARC_CHANNEL"), self._take("EXT_SELECTED_EVENTS")
        selected = self._take("ALLOWED_EVENT_TYPES") or selected
        if channel and lists_types and not selected:  # An empty list meant none there, and means all here.
            self.notes.append("EVENTARC_CHANNEL is dropped, since no event type is selected.")
        elif channel:
            self.export |= {"EVENTARC_CHANNEL": channel, "EXT_SELECTED_EVENTS": selected}

    def _hosting(self) -> None:
        regions = [self._take(key) for key in ("DATABASE_REGION", "location", "LOCATION")]
        self.common["DATABASE_REGION"] = next(filter(None, regions), "")
        self._take("FUNCTION_DEFAULT_REGION")  # `firebase ext:migrate` writes it, and nothing reads it.
        self.common |= {ours: self._take(key) for key, ours in _HOSTING.items()}
        if not self.common["VPC_CONNECTOR"]:
            del self.common["VPC_CONNECTOR_EGRESS_SETTINGS"]
        if self._unread.get("LOG_LEVEL", "").lower() in LOG_LEVELS:
            self.common["LOG_LEVEL"] = self._take("LOG_LEVEL").lower()

    def _counts(self) -> None:
        for key, most in _COUNTS.items():
            self._count(key, key, most, f"it takes a number from 1 to {most}")
        why = (
            f"Cloud Run may refuse over {_MOST_INSTANCES} instances, and each of ours serves "
            f"{params.CONCURRENCY} events at once. Set {{}} yourself if your quota allows more"
        )
        for key, ours in _INSTANCES.items():
            self._count(key, ours, _MOST_INSTANCES, why.format(ours))

    def _count(self, key: str, ours: str, most: int, why_not: str) -> None:
        if (given := self._take(key)) not in ("", "0"):
            try:
                self.common[ours] = str(values.integer(1, most)(given))
            except ValueError:
                self.notes.append(f"{key}={given} is dropped: {why_not}.")

    def _memory(self, memories: list[str]) -> None:
        self._take("memory")
        sizes = [0]
        for memory in memories:
            with suppress(ValueError):
                sizes.append(values.memory(memory))
        if max(sizes) > _OUR_MEMORY:
            self.common["MEMORY"] = str(max(sizes))
        elif memories and max(sizes) != _OUR_MEMORY:
            self.notes.append(
                f"memory={memories[-1]} is dropped: an instance serves many events at once, and has "
                f"{_OUR_MEMORY} MiB unless you set MEMORY."
            )


def _plain_name(key: str) -> str:
    """Returns a system setting's name without its prefix, such as maxInstances, and any other as it is."""
    return _MIGRATED.get(key) or _SYSTEM.sub("", key)
