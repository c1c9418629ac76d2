"""Puts the features' entries of the status document into the words of `status`."""

from collections.abc import Iterator, Mapping
from datetime import timedelta

from firestore_relay.core.approval import Removals
from firestore_relay.jobs.status_store import Entry, age
from firestore_relay.services.hooks import Attention, StatusPart
from firestore_relay.settings.model import Export


def ago(elapsed: timedelta) -> str:
    """Words a time span, as in "3 h ago"."""
    seconds = max(0, int(elapsed.total_seconds()))
    unit, length = next(
        (u for u in (("d", 86400), ("h", 3600), ("min", 60)) if seconds >= 2 * u[1]), ("s", 1)
    )
    return f"{seconds // length} {unit} ago"


def when(entry: Entry | None, field: str = "at") -> str:
    """Says how long ago the entry was recorded, or "never"."""
    return ago(age(entry, field)) if entry and entry[field] else "never"


def counts(entry: Entry | None) -> str:
    """Words the entry's time and its whole numbers."""
    if not entry:
        return "never"
    numbers = ", ".join(f"{n:,} {key.replace('_', ' ')}" for key, n in entry.items() if type(n) is int)
    return f"{when(entry)}: {numbers}{' (a part; the next goes on)' * (entry.get('whole') is False)}"


def export_line(kind: str, export: Export, entries: Mapping[str, Entry]) -> StatusPart:
    """Returns the line that says when this kind of work was last done for an export."""
    entry = entries.get(f"{kind} {export.name}")
    return StatusPart(("exports", export.name, kind), entry, f"{kind} {export.name}", counts(entry))


def unrepaired(subject: str, last: Entry | None) -> Iterator[Attention]:
    """Yields what a verify or an audit has left for a person."""
    yield from (Attention(*each) for each in (last or {}).get("attention", ()))
    if left := last and last["open"]:
        if left["awaits_approval"]:
            removals = Removals(left["awaits_approval"], left.get("among", 0))
            share = f", which is {removals.share}" if removals.checked else ""
            problem = (
                f"{subject}: {removals.number:,} removals await approval{share}. {left.get('cause', '')}"
            )
            yield Attention(problem.strip(), left["command"])
        else:
            yield Attention(
                f"{subject}: {left['differences']:,} differences were not repaired.", left["command"]
            )
