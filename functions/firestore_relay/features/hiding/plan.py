"""The job `redact`. It works out every change before it makes the first."""

import hashlib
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
from firestore_relay.features.hiding.backups import redact_backups
from firestore_relay.features.hiding.record import recording_steps
from firestore_relay.features.hiding.redactor import Redactor
from firestore_relay.features.hiding.report import RedactionReceipt
from firestore_relay.importing.plan import ExportPlan
from firestore_relay.jobs import results
from firestore_relay.jobs.plan import Ending, Outcome, Phases, Work
from firestore_relay.jobs.records import Job, Json
from firestore_relay.jobs.stepping import Slices, along_collection, along_table, beside_queries
from firestore_relay.settings.model import TableName
from firestore_relay.warehouse.hiding import HidingRecord, next_record, require_hiding
from firestore_relay.warehouse.hiding_history import AppliedHiding, applied_label
from firestore_relay.warehouse.names import full_name, split_stored_name
from firestore_relay.warehouse.results import count_rows, into_table
from firestore_relay.warehouse.row_changes import holds_versions, settled_rows
from firestore_relay.warehouse.shards import LIFETIME, Shards
from firestore_relay.warehouse.staging_tables import staging_label, staging_name, staging_tables


class RedactOptions(msgspec.Struct, frozen=True):
    """The flags of `redact`."""

    dry_run: bool = False


RedactJob: TypeAlias = Job[RedactOptions]
RedactWork: TypeAlias = Work[RedactOptions]


class RedactPlan(ExportPlan[RedactOptions]):
    """Applies the hiding settings to the backups, the staging tables, the changelog and what follows it."""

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
        """It takes in the settings, so that no job applies others than those it was confirmed for."""
        if not (export := self.services.settings.exports.get(subject)):
            return super().target(subject)
        lists = (export.privacy.include, export.privacy.exclude, export.privacy.hashed)
        entries = msgspec.json.encode([sorted(entry.text for entry in each) for each in lists])
        return f"{super().target(subject)} with the hidden fields {hashlib.sha256(entries).hexdigest()[:8]}"

    def size(self, subjects: Sequence[str]) -> None:
        """It reads rows, not documents."""

    def bigquery(self, work: RedactWork) -> BigQuery:
        """Upkeep only finishes what a person has ordered, so no cap on bytes holds."""
        return self.services.bigquery(self.export(work).table.project)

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
        if not (changelog := bigquery.table(export.changelog)):
            return Outcome({"no_changelog": True})
        require_hiding(export, changelog)
        if not work.job.options.dry_run:
            for table in staging_tables(bigquery, export, f"{self.kind}_"):  # The copy of a killed run.
                bigquery.delete_table(table.name)
        recorded, applied = HidingRecord.on(changelog), AppliedHiding.on(changelog, export)
        wanted = AppliedHiding.of(next_record(export, recorded) or recorded)
        hashed_before = bool(applied and applied.hashing == wanted.hashing)
        return Outcome({"hashed_before": hashed_before, "key_on_record": bool(recorded.key)})

    def _backups(self, work: RedactWork, *, write: bool) -> Outcome:
        settings, export = self.services.settings, self.export(work)
        collection, place = settings.buffering.backup, str(settings.buffering.backup)
        if not collection or (write and (work.job.options.dry_run or not work.so_far["found"][place])):
            return Outcome()
        firestore = self.services.firestore(settings.database)

        def read(part: ScanRange) -> tuple[Json, Scan]:
            scan, redactor = part.scan(firestore, collection), self._redactor(work)
            found = redact_backups(self.services, export, redactor, scan, write=write)
            if write:
                # The backup's task may still be queued, with the row as it was.
                return {"changed": {place: found}, "overtaken": True}, scan
            return {"found": {place: found}, "read": scan.reads} | _uncertainties(redactor), scan

        return along_collection(work, firestore, collection, work.limits.step_documents, read)

    def _copy(self, work: RedactWork) -> Outcome:
        """Steps can share out a table that stands still, and reading it is free."""
        if work.so_far.get("no_changelog"):
            return Outcome()
        export, bigquery, changelog = self.export(work), self.bigquery(work), self.changelog(work)
        tables = [*filter(holds_versions, staging_tables(bigquery, export)), changelog]
        query, labels = statements.contents_query(export, tables), staging_label(export)
        statement = into_table(self._copy_name(work), query, changelog.kms_key, LIFETIME, labels=labels)
        outcome = beside_queries(work, bigquery, export.changelog, [statement])
        return outcome._replace(result={"found": {str(export.changelog): 0}})

    def _count(self, work: RedactWork) -> Outcome:
        return Outcome({"copied": 0 if work.so_far.get("no_changelog") else self._copied(work)})

    def _edit(self, work: RedactWork) -> Outcome:
        return along_table(
            work, work.so_far["copied"], work.limits.step_documents, partial(self._stage, work)
        )

    def _stage(self, work: RedactWork, slices: Slices) -> Json:
        export, redactor = self.export(work), self._redactor(work)
        staging = self._edits(work).staging(work.step.id, work.attempt)
        found, unclassified, read = Counter[str](), Counter[str](), 0

        def rows() -> Iterator[Row]:
            nonlocal read
            for start, stop in slices:
                for row in self.bigquery(work).rows(self._copy_name(work), start, stop):
                    if work.on_read:
                        work.on_read()
                    read += row["copies"]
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
        counts = {"found": dict(found), "unclassified": dict(unclassified), "read": read}
        return counts | _uncertainties(redactor)

    def _record(self, work: RedactWork) -> Outcome:
        export, bigquery, found = self.export(work), self.bigquery(work), work.so_far
        if not found.get("key_on_record") and found.get("unconfirmed") and not found.get("confirmed"):
            raise SettingsError(
                f"Nothing was changed, because HASH_KEY gives none of the hashes in {export.changelog}. Use "
                "the key of your deploy. If that is the one, run `firestore-relay provision` first"
            )
        if not (work.job.options.dry_run or found.get("no_changelog")):
            require_hiding(export, changelog := self.changelog(work))
            for step in recording_steps(bigquery, export, changelog):
                step.apply()
        return Outcome()

    def _update(self, work: RedactWork) -> Outcome:
        task, backups = work.step.task, str(self.services.settings.buffering.backup)
        if not task:
            places = [place for place, rows in work.so_far.get("found", {}).items() if rows]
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
                return outcome._replace(result={"changed": {place: outcome.result["changed"]}})
        return Outcome()

    def _finish(self, work: RedactWork) -> Outcome:
        """Tables are rebuilt even if no row has changed now, since a killed run may have changed them all."""
        export, services = self.export(work), self.services
        if work.job.options.dry_run or work.so_far.get("no_changelog"):
            return Outcome()
        stores = (store for feature in services.features() for store in feature.stores(services))
        result: Json = {"rebuilt": [table for store in stores for table in store.redact(export)]}
        receipt = _receipt(work.job, export.name)
        # An erasure deletes from the copy, which shifts rows from one step's slice into another's.
        if self._copied(work) != work.so_far["copied"]:
            result["overtaken"] = True
        elif not (receipt.needs_repeating or receipt.unclassified or receipt.unreadable):
            recorded = HidingRecord.on(self.changelog(work))
            if not next_record(export, recorded):
                labels = applied_label(export, AppliedHiding.of(recorded))
                self.bigquery(work).set_labels(export.changelog, labels)
        return Outcome(result)

    def _redactor(self, work: RedactWork) -> Redactor:
        export = self.export(work)
        return Redactor(
            export, None if work.so_far.get("hashed_before") else self.services.firestore(export.database)
        )

    def _copy_name(self, work: RedactWork) -> TableName:
        return staging_name(self.export(work), f"{work.job.id}_copy")

    def _copy_table(self, work: RedactWork) -> Table:
        if table := self.bigquery(work).table(self._copy_name(work)):
            return table
        raise SettingsError(f"{self._copy_name(work)} was deleted, as by a later redact. Start another job")

    def _copied(self, work: RedactWork) -> int:
        table = self._copy_table(work)
        return count_rows(self.bigquery(work), table.name, table.kms_key)

    def _edits(self, work: RedactWork) -> Shards:
        """They have the columns of the copy."""
        return Shards(self.bigquery(work), self.export(work), self._copy_table(work), f"{work.job.id}_edits")


def _uncertainties(redactor: Redactor) -> Json:
    return {
        "unsure": sorted(redactor.unsure),
        "unreadable": sorted(redactor.unreadable),
        **redactor.key_checks,
    }


def _receipt(job: RedactJob, subject: str | None = None) -> RedactionReceipt:
    found = job.results.get(subject, {}) if subject else results.total(job)
    return RedactionReceipt.of(found, dry_run=job.options.dry_run)
