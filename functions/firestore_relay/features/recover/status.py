"""Gives `status` its line on the backups."""

from collections.abc import Iterator
from datetime import UTC

from firestore_relay.core import wording
from firestore_relay.jobs.records import Json
from firestore_relay.jobs.status_store import Entry
from firestore_relay.services.hooks import Attention, StatusPart
from firestore_relay.services.needs import HasDocuments
from firestore_relay.settings.model import Settings
from firestore_relay.upkeep.lines import when

# The backups' times have no index, so the oldest is looked for among this many.
_BACKUPS_SAMPLED = 500


def backlog_line(services: HasDocuments, entry: Entry) -> StatusPart:
    """Reports how many backups wait, and since when."""
    waiting = _backlog(services, entry)
    text = waiting and "empty"
    if waiting and (backups := waiting["backups"]):
        least = "" if waiting["oldest_is_exact"] else "at least "
        text = f"{wording.count(backups, 'backup')}, the oldest from {least}{when(waiting, 'oldest')}"
    attention = _stuck(services.settings, waiting, entry)
    return StatusPart(("backlog",), waiting, "backlog", text or None, attention)


def _backlog(services: HasDocuments, entry: Entry) -> Json | None:
    collection = services.settings.buffering.backup
    if not (collection and services.settings.exports):
        return None
    firestore = services.firestore(services.settings.database)
    count = firestore.count(collection)
    sample = firestore.scan(collection, fields=[], limit=_BACKUPS_SAMPLED) if count else ()
    oldest = min((document.create_time.ToDatetime(UTC) for document, _ in sample), default=None)
    return {
        "backups": count,
        "oldest": oldest and oldest.isoformat(),
        "oldest_is_exact": count <= _BACKUPS_SAMPLED,
        "set_aside": entry.get("set_aside", {}) if count else {},
    }


def _stuck(settings: Settings, waiting: Json | None, entry: Entry) -> Iterator[Attention]:
    if not (waiting and waiting["backups"]):
        return
    if stuck := min(waiting["backups"], entry.get("left") or len(waiting["set_aside"])):
        example = next((f", such as {path}: {why}" for path, why in waiting["set_aside"].items()), "")
        yield Attention(
            f"upkeep cannot recover {stuck:,} of the backups{example}.", "firestore-relay recover"
        )
    elif not settings.upkeep.schedule:
        yield Attention("Without UPKEEP_SCHEDULE, the backups wait for you.", "firestore-relay recover")
