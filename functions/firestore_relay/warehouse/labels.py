"""Reads and writes what we record in a table's labels. Each changes on its own, and users' labels stay."""

import hashlib
from datetime import UTC, datetime

from firestore_relay.adapters.bigquery import Table
from firestore_relay.core.errors import NewerFormatError
from firestore_relay.settings.model import Export

# A label's value holds only lower-case letters, digits, dashes and underscores.
_TIME = "%Y%m%dt%H%M%S%f"
_FORMAT = "1"


def source_label(purpose: str, export: Export) -> str:
    """Returns the key of a label for this project and database, since others may share the table."""
    return f"firestore_relay_{purpose}_{hashlib.sha256(export.root.encode()).hexdigest()[:12]}"


def time_label(time: datetime) -> str:
    """Returns a time in the characters that a label's value may hold."""
    return time.astimezone(UTC).strftime(_TIME)


def label_time(text: str) -> datetime:
    """Reads what `time_label` wrote."""
    return datetime.strptime(text, _TIME).replace(tzinfo=UTC)


def label_value(*parts: str) -> str:
    """Returns the value of a label with these parts, preceded by the version of its format."""
    return "_".join([_FORMAT, *parts])


def label_parts(table: Table, key: str) -> list[str]:
    """Reads what `label_value` wrote. A label that is absent has no parts."""
    version, *parts = table.labels.get(key, _FORMAT).split("_")
    if version != _FORMAT:
        raise NewerFormatError(f"The label {key} of {table.name}")
    return parts


def pruned_label(export: Export, cutoff: datetime) -> dict[str, str]:
    """Returns the label that says that versions superseded before the cut-off may be gone."""
    return {source_label("pruned", export): label_value(time_label(cutoff))}


def pruned_before(changelog: Table, export: Export) -> datetime | None:
    """Returns the latest cut-off of any prune. The changelog still has every state since then.

    A prune takes a document's oldest rows. So its state at an earlier time is known if it has a row from
    before that time. If it has none, it may have existed all the same.
    """
    return next(map(label_time, label_parts(changelog, source_label("pruned", export))), None)
