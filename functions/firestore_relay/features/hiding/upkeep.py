"""Gives upkeep and `status` their parts in hiding: checking the entries, and finishing a pending `redact`."""

from collections.abc import Mapping

from firestore_relay.core.errors import RelayError
from firestore_relay.features.hiding.plan import RedactOptions, RedactPlan
from firestore_relay.features.hiding.sample import (
    CHECK_EVERY,
    check_spelling,
    find_misspellings,
    recorded_misspellings,
)
from firestore_relay.jobs.scheduling import UpkeepRun
from firestore_relay.jobs.status_store import Entry
from firestore_relay.services import Services
from firestore_relay.services.hooks import Attention, StatusPart
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.hiding import HidingRecord, disclosure, next_record
from firestore_relay.warehouse.hiding_history import AppliedHiding
from firestore_relay.warehouse.row_changes import BUFFERED


def repeat_redact(services: Services, run: UpkeepRun, export: Export) -> None:
    """Starts the job again, once the rows have left the streaming buffer."""
    key = f"redact {export.name}"
    is_due = run.is_due(key, BUFFERED) and run.is_due(f"started {key}", BUFFERED)
    if is_due and _is_unfinished(services, export, run.before):
        run.start_job(RedactPlan(services), [export.name], RedactOptions(), BUFFERED)


def check_spelling_when_due(services: Services, run: UpkeepRun, export: Export) -> None:
    """Checks the entries against the documents once a day, and after each change of the entries."""
    if recorded_misspellings(export, run.before, CHECK_EVERY) is None:
        check_spelling(services, export)


def stored_rows_line(services: Services, export: Export, entries: Mapping[str, Entry]) -> StatusPart:
    """Returns the export's line in `status`. It reads documents only if no recent check is on record."""
    predate, text, attention = None, None, []
    misspelt = recorded_misspellings(export, entries, 2 * CHECK_EVERY)
    try:
        predate = _predate(services, export)
        misspelt = find_misspellings(services, export) if misspelt is None else misspelt
    except RelayError as error:  # The rest of `status` needs no BigQuery.
        text = f"not known: {error}"
    if predate and services.settings.upkeep.schedule and _is_unfinished(services, export, entries):
        text = "some stored rows predate the settings, until upkeep repeats redact"
    elif predate:
        text = "stored rows predate the settings"
        problem = (
            f"Rows in {export.changelog} predate the settings that hide fields, and may still show them."
        )
        attention.append(Attention(problem, f"firestore-relay redact --export {export.name} --dry-run"))
    sentences = list(map(str, misspelt or ()))
    if sentences:
        text = "; ".join(filter(None, [text, "an entry misses its field"]))
        attention += [Attention(each, f"firestore-relay hiding --export {export.name}") for each in sentences]
    key, value = ("exports", export.name, "hiding"), {"rows_predate_settings": predate, "misspelt": sentences}
    return StatusPart(key, value, f"hiding {export.name}", text, attention)


def _predate(services: Services, export: Export) -> bool:
    if not (changelog := services.bigquery(export).table(export.changelog)):
        return False
    recorded = HidingRecord.on(changelog)
    hides_more = not disclosure(export, recorded) and next_record(export, recorded)
    return bool(hides_more) or AppliedHiding.on(changelog, export) != AppliedHiding.of(recorded)


def _is_unfinished(services: Services, export: Export, entries: Mapping[str, Entry]) -> bool:
    """Returns whether the last `redact` left rows pending under the present settings.

    Other settings need a new --yes.
    """
    last = entries.get(f"redact {export.name}", {})
    return bool(last.get("needs_repeating")) and last["target"] == RedactPlan(services).target(export.name)
