"""Checks the params and the release."""

from collections.abc import Iterator

from firestore_relay import __version__
from firestore_relay.doctor.findings import Finding, ok, problem, warning
from firestore_relay.features.hiding.sample import MISSPELT_FIX, find_misspellings
from firestore_relay.services import Services
from firestore_relay.settings.deployment import deployed_functions
from firestore_relay.settings.model import Export, Settings


def params(settings: Settings) -> Iterator[Finding]:
    """Checks that every param has an effect, and that none defeats the alerts or the order of rows."""
    findings = [warning(text, "Correct or remove that line of your .env.") for text in settings.warnings]
    if not deployed_functions(settings):
        findings.append(
            problem("No function would be deployed.", "Set COLLECTION_PATH or a claims collection.")
        )
    if settings.log_level == "silent":
        findings.append(warning("With LOG_LEVEL=silent no alert can fire.", "Set it to error or lower."))
    elif settings.upkeep.schedule and settings.log_level in ("warn", "error"):
        findings.append(
            warning(
                f"LOG_LEVEL={settings.log_level} hides `Upkeep finished`, so no alert sees it stop.",
                "Set it to info.",
            )
        )
    for export in settings.exports.values():
        if not export.timestamp_is_event_time:
            findings.append(
                warning(
                    f"A document field fills the column timestamp of {export.changelog}, so the latest view "
                    "can pick the wrong row.",
                    "Export to a new table, with another name in TIME_PARTITIONING_FIELD.",
                )
            )
    yield from findings or [ok("The params are valid.")]


def version(of_codebase: str) -> Iterator[Finding]:
    """Checks that the command and the codebase are of the same release."""
    if of_codebase == __version__:
        yield ok(f"This command and the codebase are both {__version__}.")
    else:
        yield warning(
            f"This command is {__version__}, and the codebase is {of_codebase}.",
            f"Run `firestore-relay upgrade` and deploy, or install version {of_codebase} of the command.",
        )


def spelling(services: Services, export: Export) -> Iterator[Finding]:
    """Checks that no entry misses a field that it resembles, in a sample of the documents."""
    found = find_misspellings(services, export)
    yield from (problem(str(each), MISSPELT_FIX) for each in found)
    if not found:
        yield ok("In a sample of the documents, no entry that hides fields misses a field that it resembles.")
