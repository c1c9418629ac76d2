"""Defines the params of the current table and the refresh. TYPED_DATASET is in settings/params."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from firestore_relay.settings import values
from firestore_relay.settings.codebase import find_codebase
from firestore_relay.settings.model import Settings
from firestore_relay.settings.params.definition import Param, Section
from firestore_relay.settings.values import switch

TABLES_FILE = "tables.yml"

CURRENT_TABLE = Param(
    "CURRENT_TABLE",
    switch,
    "false",
    "Adds the table TABLE_ID_current, with one row for each live document. It stores each document once "
    "more, and each refresh is billed for a scan of it.",
    section=Section.WAREHOUSE,
)
REFRESH_EVERY = Param(
    "REFRESH_EVERY",
    values.duration,
    "1h",
    "How often upkeep brings the current table and the typed tables up to date. With any other value than "
    "1h, upkeep runs that often if its schedule is slower. A refresh is billed for the rows that were "
    "appended, and for the parts of the tables that those change.",
    section=Section.WAREHOUSE,
)


def tables_file() -> Path | None:
    """Returns where tables.yml is or would be: beside main.py. Outside a codebase that is unknown."""
    here = Path.cwd()
    if codebase := find_codebase(here):
        return codebase.source / TABLES_FILE
    is_deployed = (here / "main.py").is_file() and (here / "firestore_relay").is_dir()
    return here / TABLES_FILE if is_deployed or (here / TABLES_FILE).is_file() else None


def in_whole_runs(every: timedelta, settings: Settings) -> timedelta:
    """Shortens an interval to a whole number of upkeep's runs, so that waiting for a run never exceeds it."""
    period = settings.upkeep.schedule.period if settings.upkeep.schedule else every
    return every - every % period if every > period else every


def is_due(through: datetime, every: timedelta, settings: Settings) -> bool:
    """Returns whether a table that was refreshed at that time is due. Runs begin a little early or late."""
    return datetime.now(UTC) - through >= in_whole_runs(every, settings) * 0.95
