"""Defines the job `redact`, which works out every change before it makes the first."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeAlias

import msgspec

from firestore_relay.adapters.bigquery import BigQuery, StreamingBufferError, Table
from firestore_relay.adapters.firestore.scan import Scan
from firestore_relay.adapters.firestore.scan_range import ScanRange
from firestore_relay.changelog.redaction import require_key
from firestore_relay.changelog.rows import Row
from firestore_relay.core.errors import MissingError, RelayError, SettingsError
from firestore_relay.features.hiding import statements
from firestore_relay.features.hiding.record import recording_steps
from firestore_relay.features.hiding.redactor import Redactor, redact_backups
from firestore_relay.features.hiding.report import RedactionReceipt, RedactResults
from firestore_relay.features.hiding.sample import check_spelling, find_misspellings
from firestore_relay.importing.plan import ExportPlan
from firestore_relay.jobs import results
from firestore_relay.jobs.plan import Ending, Outcome, Phases, Work
from firestore_relay.jobs.records import Job, Json
from firestore_relay.jobs.stepping import Slices, along_collection, along_table, beside_queries
from firestore_relay.settings.model import TableName
from firestore_relay.warehouse.hiding import HidingRecord, next_record, require_hiding
from firestore_relay.warehouse.hiding_history import AppliedHiding, applied_label
from firestore_relay.warehouse.names import full_name, split_stored_name
from firestore_relay.warehouse.results import checksum, count_rows, into_table, table_checksum
from firestore_relay.warehouse.row_changes import settled_rows
from firestore_relay.warehouse.shards import LIFETIME, Shards
from firestore_relay.warehouse.staging_tables import (
    has_only_changelog_rows,
    staging_name,
    staging_tables,
)


class RedactOptions(msgspec.Struct, frozen=True):
    """Holds the flags of `redact`."""

    dry_run: bool = False


RedactJob: TypeAlias = Job[RedactOptions]
RedactWork: TypeAlias = Work[RedactOptions]


class RedactPlan(ExportPlan[RedactOptions]):
    """Applies the hiding settings to the backups, the changelog, and the staging and derived tables."""

    kind = "redact"
    options = RedactOptions

    @property
    def phases(self) -> Phases[RedactOptions]:
        return {
            "begin": self._begin,
            # Before the copy, so that a backup which is recovered meanwhile is seen in one of the two.
            "survey": partial(self._backups, write=False),
            "copy": self._copy,
            "count": self._count,
            "edit": self._edit,
            "record": self._record,
            "backups": partial(self._backups, write=True),
            "update": self._update,
            "finish": self._finish,
        }

    def target(self, subject: str) -> str:
        """Adds a digest of the settings to the target, so that a job applies only confirmed settings."""
        if not (export := self.services.settings.exports.get(subject)):
            return super().target(subject)
        return f"{super().target(subject)} with the hidden fields {export.privacy.digest}"

    def size(self, subjects: Sequence[str]) -> None:
        """Returns no estimate, since this job reads rows and not documents."""

    def bigquery(self, work: RedactWork) -> BigQuery:
        """Returns a client without a cap on bytes, since upkeep only finishes what a person ordered."""
        return self.services.bigquery(self.export(work))

    def report(self, job: RedactJob) -> Json:
        receipt = _receipt(job)
        return {"state": receipt.state, **receipt._asdict(), "clean": receipt.state != "incomplete"}

    def lines(self, job: RedactJob) -> Iterator[str]:
        return _receipt(job).lines()

    def warnings(self, job: RedactJob) -> Iterator[str]:
        if _receipt(job).needs_repeating:
            scheduled = self.services.settings.upkeep.schedule
            yield "Not all rows are redacted yet. " + (
                "upkeep repeats it in 90 minutes." if scheduled else "Run it again in 90 minutes."
            )

    def problems(self, job: RedactJob) -> Iterator[str]:
        return _receipt(job).problems()

    def ending(self, job: RedactJob) -> Ending:
        if job.options.dry_run or not self.services.settings.state:
            return Ending()
        entry = self.services.status_store().entry
        return Ending(
            [
                entry(f"redact {name}", target=target, needs_repeating=_receipt(job, name).needs_repeating)
                for name, target in job.subjects.items()
            ]
        )

    def _begin(self, work: RedactWork) -> Outcome:
        export, bigquery = self.export(work), self.bigquery(work)
        require_key(export)
        check = find_misspellings if work.job.options.dry_run else check_spelling
        misspelt = list(map(str, check(self.services, export)))
        if not (changelog := bigquery.table(export.changelog)):
            return Outcome(RedactResults(misspelt=misspelt, no_changelog=True).as_json())
        require_hiding(export, changelog)
        if not work.job.options.dry_run:
            for table in staging_tables(bigquery, export):
                if table.has("row_key"):  # The copy or the edits of a killed run.
                    bigquery.delete_table(table.name)
        recorded, applied = HidingRecord.on(changelog), AppliedHiding.on(changelog, export)
        wanted = AppliedHiding.of(next_record(export, recorded) or recorded)
        hashed_before = bool(applied and applied.hashing == wanted.hashing)
        result = RedactResults(
            misspelt=misspelt, hashed_before=hashed_before, key_on_record=bool(recorded.key)
        )
        return Outcome(result.as_json())

    def _backups(self, work: RedactWork, *, write: bool) -> Outcome:
        settings, export = self.services.settings, self.export(work)
        collection, place = settings.buffering.backup, str(settings.buffering.backup)
        if not collection or (write and (work.job.options.dry_run or not _so_far(work).found.get(place))):
            return Outcome()
        firestore = self.services.firestore(settings.database)

        def read(part: ScanRange) -> tuple[Json, Scan]:
            scan, redactor = part.scan(firestore, collection), self._redactor(work)
            found = redact_backups(self.services, export, redactor, scan, write=write)
            if write:
                # The backup's task may still be queued, with the row as it was.
                return RedactResults(changed={place: found}, overtaken=True).as_json(), scan
            return _with_doubts(RedactResults(found={place: found}, read=scan.reads), redactor), scan

        return along_collection(work, firestore, collection, work.limits.step_documents, read)

    def _copy(self, work: RedactWork) -> Outcome:
        """Copies the rows' contents into a fixed table, which steps can then read for free."""
        if _so_far(work).no_changelog:
            return Outcome()
        export, bigquery, changelog = self.export(work), self.bigquery(work), self.changelog(work)
        waiting = [
            each for each in staging_tables(bigquery, export) if has_only_changelog_rows(each, changelog)
        ]
        query = statements.contents_query(export, [*waiting, changelog])
        statement = into_table(bigquery, export, self._copy_name(work), query, LIFETIME)
        outcome = beside_queries(work, bigquery, export.changelog, [statement])
        return outcome._replace(result=RedactResults(found={str(export.changelog): 0}).as_json())

    def _count(self, work: RedactWork) -> Outcome:
        if _so_far(work).no_changelog:
            return Outcome()
        bigquery, copy = self.bigquery(work), self._copy_table(work)
        rows = count_rows(bigquery, copy.name)
        total = table_checksum(bigquery, copy, "CONCAT(place, row_key)")
        return Outcome(RedactResults(copied=rows, checksum=total).as_json())

    def _edit(self, work: RedactWork) -> Outcome:
        return along_table(work, _so_far(work).copied, work.limits.step_documents, partial(self._stage, work))

    def _stage(self, work: RedactWork, slices: Slices) -> Json:
        export, redactor = self.export(work), self._redactor(work)
        staging = self._edits(work).staging(work.step.id, work.attempt)
        result, found, unclassified = RedactResults(), Counter[str](), Counter[str]()

        def rows() -> Iterator[Row]:
            for start, stop in slices:
                for row in self.bigquery(work).rows(self._copy_name(work), start, stop):
                    if work.on_read:
                        work.on_read()
                    result.read += row["copies"]
                    result.checksum_read += checksum(row["place"] + row["row_key"])
                    # A verify's staging tables have digests where others have data.
                    if row["place"] == str(export.changelog) or (row["data"] or "{").startswith("{"):
                        yield row

        for row in redactor.changed(rows()):
            root = split_stored_name(full_name(export, row["document_name"]))[0]
            is_masked = not root and (export.transform_url or not export.other_roots)
            if root in export.own_roots or is_masked:
                found[row["place"]] += row["copies"]
                if not work.job.options.dry_run:
                    staging.add(f"{row['place']} {row['row_key']}", [row], fresh=True)
            else:
                unclassified[root] += row["copies"]
        staging.flush()
        if staging.rejected:
            raise RelayError(f"BigQuery refused {len(staging.rejected):,} redacted rows, so none was changed")
        result.found, result.unclassified = dict(found), dict(unclassified)
        return _with_doubts(result, redactor)

    def _record(self, work: RedactWork) -> Outcome:
        export, bigquery, found = self.export(work), self.bigquery(work), _so_far(work)
        if found.unconfirmed and not (found.key_on_record or found.confirmed):
            raise SettingsError(
                f"Nothing was changed, because HASH_KEY gives none of the hashes in {export.changelog}. Use "
                "the key of your deploy. If that is the one, run `firestore-relay provision` first"
            )
        if not (work.job.options.dry_run or found.no_changelog):
            require_hiding(export, changelog := self.changelog(work))
            for step in recording_steps(bigquery, export, changelog):
                step.apply()
        return Outcome()

    def _update(self, work: RedactWork) -> Outcome:
        task, backups = work.step.task, str(self.services.settings.buffering.backup)
        if not task:
            places = [place for place, rows in _so_far(work).found.items() if rows]
            tables = [] if work.job.options.dry_run else [each for each in places if each != backups]
            return Outcome(next=[{"place": place, "condition": "TRUE"} for place in tables])
        bigquery, place, condition = self.bigquery(work), task["place"], task["condition"]
        table = bigquery.table(TableName(*place.rsplit(".", 2)))
        with suppress(MissingError):  # A staging table whose work has ended. Its rows count as pending.
            if table and (edits := self._edits(work).rows()):
                updates = statements.update_statements(bigquery, table, edits, condition)
                try:
                    outcome = beside_queries(work, bigquery, table.name, updates, f"{place} {condition}")
                except StreamingBufferError:
                    older = {"place": place, "condition": settled_rows()}
                    return Outcome(next=[older] if condition == "TRUE" else [])
                result = RedactResults(changed={place: outcome.result["changed"]})
                return outcome._replace(result=result.as_json())
        return Outcome()

    def _finish(self, work: RedactWork) -> Outcome:
        """Rebuilds the derived tables even if no row has changed, since a killed run may have changed all."""
        export, services, bigquery = self.export(work), self.services, self.bigquery(work)
        if _so_far(work).no_changelog:
            return Outcome()
        if work.job.options.dry_run:
            dropped = [str(table.name) for table in self._derived_staging(work)]
            return Outcome(RedactResults(dropped=dropped).as_json())
        stores = (store for feature in services.features() for store in feature.stores(services))
        result = RedactResults(rebuilt=[table for store in stores for table in store.redact(export)])
        # After the rebuild, which waits for a refresh that may still be saving rows as they were.
        for table in self._derived_staging(work):
            bigquery.delete_table(table.name)
            result.dropped.append(str(table.name))
        receipt = _receipt(work.job, export.name)
        # Slices of a table can overlap or leave gaps: BigQuery promises no order, and erasures delete rows.
        if _so_far(work).checksum_read != _so_far(work).checksum:
            result.overtaken = True
        elif not (receipt.needs_repeating or receipt.unclassified or receipt.unreadable):
            recorded = HidingRecord.on(self.changelog(work))
            if not next_record(export, recorded):
                bigquery.set_labels(export.changelog, applied_label(export, AppliedHiding.of(recorded)))
        return Outcome(result.as_json())

    def _derived_staging(self, work: RedactWork) -> list[Table]:
        """Returns the staging tables of other work that hold something else than plain changelog rows.

        Any of their columns may hold a hidden value, so they cannot be edited. Their work can be done again.
        """
        export, changelog = self.export(work), self.changelog(work)
        own = staging_name(export, f"{work.job.id}_").table
        return [
            table
            for table in staging_tables(self.bigquery(work), export)
            if not (table.name.table.startswith(own) or has_only_changelog_rows(table, changelog))
        ]

    def _redactor(self, work: RedactWork) -> Redactor:
        export = self.export(work)
        return Redactor(
            export, None if _so_far(work).hashed_before else self.services.firestore(export.database)
        )

    def _copy_name(self, work: RedactWork) -> TableName:
        return staging_name(self.export(work), f"{work.job.id}_copy")

    def _copy_table(self, work: RedactWork) -> Table:
        if table := self.bigquery(work).table(self._copy_name(work)):
            return table
        raise SettingsError(f"{self._copy_name(work)} was deleted, as by a later redact. Start another job")

    def _edits(self, work: RedactWork) -> Shards:
        """Returns the staging tables for the edited rows, which have the columns of the copy."""
        return Shards(self.bigquery(work), self.export(work), self._copy_table(work), f"{work.job.id}_edits")


def _so_far(work: RedactWork) -> RedactResults:
    return RedactResults.of(work.so_far)


def _with_doubts(result: RedactResults, redactor: Redactor) -> Json:
    """Returns a step's result, together with what its redactor could not read, decide or confirm."""
    result.unsure, result.unreadable = sorted(redactor.unsure), sorted(redactor.unreadable)
    result.confirmed, result.unconfirmed = redactor.confirmed, redactor.unconfirmed
    return result.as_json()


def _receipt(job: RedactJob, subject: str | None = None) -> RedactionReceipt:
    found = job.results.get(subject, {}) if subject else results.total(job)
    return RedactionReceipt.of(RedactResults.of(found), dry_run=job.options.dry_run)
