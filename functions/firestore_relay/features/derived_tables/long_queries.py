"""Lets a query that outlasts one run of upkeep be taken up by the next.

BigQuery goes on with a job after we stop waiting. So the run records the job, keeps its staging tables, and
the next run repeats the same reading of the changelog: it finds those tables, and joins that job. Its
tables then get the watermark at which the reading first began.
"""

import hashlib
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import msgspec

from firestore_relay.adapters.bigquery import BigQuery, LongJob
from firestore_relay.features.derived_tables.watermark import Watermark
from firestore_relay.jobs.status_store import Entry
from firestore_relay.settings.model import Export

REFRESH_STAGING = "appended"  # The names of a refresh's staging tables start with this.
LAST_SECONDS = 30  # No work is begun so close to the deadline.

_RESUMABLE_FOR = timedelta(hours=20)  # Staging tables and query results expire after a day.


class Reading(msgspec.Struct):
    """Identifies one reading of the changelog, and the writes that follow from it."""

    watermark: str
    staging: str  # The names of its staging tables start with this.
    jobs: dict[str, LongJob] = {}


class UnfinishedReadings:
    """Hands out the readings that the last run left unfinished, and collects those that this run leaves."""

    def __init__(self, earlier: Mapping[str, Reading] = {}) -> None:
        self.earlier = earlier
        self.left: dict[str, Reading] = {}

    @classmethod
    def of(cls, export: Export, entries: Mapping[str, Entry]) -> "UnfinishedReadings":
        """Reads them from the status document, without those that are too old to resume."""
        stored = entries.get(unfinished_entry(export), {}).get("readings", {})
        readings, oldest = msgspec.convert(stored, dict[str, Reading]), datetime.now(UTC) - _RESUMABLE_FOR
        return cls(
            {k: each for k, each in readings.items() if Watermark.parse(each.watermark).through > oldest}
        )

    @contextmanager
    def reading(self, subject: str, now: Watermark, bigquery: BigQuery) -> Iterator[Reading]:
        """Resumes the reading of this subject, or begins one. It is kept if time runs out on a long job."""
        key = hashlib.sha256(subject.encode()).hexdigest()[:16]
        reading = self.earlier.get(key) or Reading(str(now), f"{REFRESH_STAGING}_{uuid.uuid4().hex}")
        try:
            yield reading
        finally:
            if reading.jobs and bigquery.seconds_left() <= LAST_SECONDS:
                self.left[key] = reading


def unfinished_entry(export: Export) -> str:
    """Names the entry of the status document that holds an export's unfinished readings."""
    return f"unfinished refresh {export.name}"
