"""Holds what all jobs on a changelog share. The subjects of such a job are the names of exports."""

from collections.abc import Sequence
from contextlib import suppress

from firestore_relay.adapters.bigquery import BigQuery, Table
from firestore_relay.core.errors import SettingsError, TooLargeError
from firestore_relay.importing.scrub import scrub
from firestore_relay.jobs.plan import Outcome, Plan, Work
from firestore_relay.jobs.records import Job, Json, Options
from firestore_relay.jobs.stepping import beside_queries
from firestore_relay.services import Services
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.shards import Shards
from firestore_relay.warehouse.staging import Staging
from firestore_relay.warehouse.staging_tables import drop_staging


class ExportPlan(Plan[Options]):
    """Plans a job whose steps may load rows into staging tables, from which one MERGE adds them."""

    def __init__(self, services: Services) -> None:
        self.services = services

    def target(self, subject: str) -> str:
        export = self.services.settings.exports.get(subject)
        return f"{export.extent} of {export.database} into {export.changelog}" if export else "no such export"

    def size(self, subjects: Sequence[str]) -> int | None:
        exports = [export for name, export in self.services.settings.exports.items() if name in subjects]
        with suppress(TooLargeError):
            return sum(self.services.firestore(each.database).count(each.collection) for each in exports)
        return None

    def tidy(self, job: Job[Options]) -> None:
        for name, export in self.services.settings.exports.items():
            if name in job.subjects:
                drop_staging(self.services.bigquery(export), export, job.id, is_job_id=True)

    def export(self, work: Work[Options]) -> Export:
        """Returns the export that the step is for."""
        return self.services.settings.exports[work.job.subject]

    def bigquery(self, work: Work[Options]) -> BigQuery:
        """Returns the export's client. MAX_BYTES_BILLED caps its queries if upkeep started the job."""
        cap = self.export(work).max_bytes_billed if work.job.scheduled else None
        return self.services.bigquery(self.export(work)).capped(cap)

    def changelog(self, work: Work[Options]) -> Table:
        """Returns the changelog as it is now. Raises if it was deleted since the job began."""
        if table := self.bigquery(work).table(self.export(work).changelog):
            return table
        raise SettingsError(f"{self.export(work).changelog} was deleted. Start another job")

    def staging(self, work: Work[Options], batch: str = "") -> Staging:
        """Returns the staging table into which this attempt loads its rows."""
        return self._shards(work, batch).staging(work.step.id, work.attempt)

    def merge_statements(self, work: Work[Options], batch: str = "") -> list[str]:
        """Removes erased documents from the staged rows, and returns the statements that add the rest."""
        shards = self._shards(work, batch)
        scrub(self.services, self.bigquery(work), self.export(work), shards.tables)
        return shards.merge_statements()

    def merge(self, work: Work[Options], batch: str = "") -> Outcome:
        """Runs the step that merges the staged rows, and counts them as `inserted` in the result `tally`."""
        statements = self.merge_statements(work, batch)
        outcome = beside_queries(work, self.bigquery(work), self.export(work).changelog, statements, batch)
        return outcome._replace(result={"tally": {"inserted": outcome.result["changed"]}})

    def _shards(self, work: Work[Options], batch: str) -> Shards:
        return Shards(
            self.bigquery(work), self.export(work), self.changelog(work), f"{work.job.id}_{batch or 'rows'}"
        )


def totals(reports: dict[str, Json], *counts: str) -> Json:
    """Returns the sums of these counts over all exports, together with each export's report."""
    sums = {count: sum(report[count] for report in reports.values()) for count in counts}
    return sums | {"exports": reports}
