"""Runs a restore as a job: lists the documents, joins them with the changelog, and writes what differs."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeAlias

from firestore_relay.adapters.endpoints import FIRESTORE, is_emulated
from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.adapters.firestore.ttl import TtlPolicy, ttl_policies
from firestore_relay.adapters.resources import FIRESTORE_ADMIN
from firestore_relay.core.errors import ServiceError, SettingsError
from firestore_relay.erasure.paths import ErasedPaths
from firestore_relay.erasure.people import People
from firestore_relay.erasure.records import Erasures, erased_paths_of
from firestore_relay.features.timeline.restore.candidates import CandidateTables
from firestore_relay.features.timeline.restore.decisions import Erased, RestoreRules
from firestore_relay.features.timeline.restore.hidden import as_meant
from firestore_relay.features.timeline.restore.listing import Listing
from firestore_relay.features.timeline.restore.options import RestoreOptions
from firestore_relay.features.timeline.restore.past import ChangelogGaps
from firestore_relay.features.timeline.restore.record import ID_PREFIX, RestoreRecord, RestoreRecords
from firestore_relay.features.timeline.restore.refusals import no_record, require_whole_past
from firestore_relay.features.timeline.restore.report import RestoreReport, RestoreResults, StepCounts
from firestore_relay.features.timeline.restore.request import new_restore
from firestore_relay.features.timeline.restore.step import RestoreStep, WriterTask
from firestore_relay.features.timeline.restore.writer import ErasureWatch
from firestore_relay.importing.plan import ExportPlan
from firestore_relay.jobs.plan import Outcome, Phases, Rewind, Work
from firestore_relay.jobs.records import Job, Json
from firestore_relay.jobs.stepping import beside_queries
from firestore_relay.settings.model import Export
from firestore_relay.settings.person_data import PERSON_DATA
from firestore_relay.settings.upkeep import concurrent_steps

RestoreWork: TypeAlias = Work[RestoreOptions]
# `redact` deletes staging tables that hold what it has hidden.
_TABLES_GONE = Outcome(RestoreResults(tables_gone=True).as_json())


class RestorePlan(ExportPlan[RestoreOptions]):
    """Puts each export's documents back. Steps can repeat, since they skip what is already right."""

    kind = "restore"
    options = RestoreOptions

    @property
    def phases(self) -> Phases[RestoreOptions]:
        return {
            "check": self._check,
            "list": self._list,
            "join": self._join,
            "restore": self._restore,
            "finish": self._finish,
        }

    def size(self, subjects: Iterable[str]) -> None:
        return None  # The export's count says nothing of the selection's.

    def report(self, job: Job[RestoreOptions]) -> Json:
        return RestoreReport(job, self.services.settings).as_json()

    def lines(self, job: Job[RestoreOptions]) -> Iterator[str]:
        return RestoreReport(job, self.services.settings).lines()

    def warnings(self, job: Job[RestoreOptions]) -> Iterator[str]:
        return RestoreReport(job, self.services.settings).warnings()

    def problems(self, job: Job[RestoreOptions]) -> Iterator[str]:
        return RestoreReport(job, self.services.settings).problems()

    def rewind(self, job: Job[RestoreOptions]) -> Rewind | None:
        """Begins an export again if its staging tables were deleted. The record keeps its writes counted."""
        return Rewind("check", {}) if _so_far(job).tables_gone else None

    def _check(self, work: RestoreWork) -> Outcome:
        """Checks all exports in the first one's step, so that a refusal comes before any write."""
        exports, options = self._exports(work), work.job.options
        if options.undoes is True:
            raise no_record(options, self.services.settings.project)
        result = RestoreResults(ttl=self._ttl_policies(work))
        if exports[0].name == work.job.subject:
            require_whole_past(self.services, exports, options.selections)
            if options.writes and not options.id:  # Release 0.3.0 started this job.
                result.late_record = restore_id = _restore_id(work.job)
                if not RestoreRecords(self.services).get(restore_id):
                    restore = new_restore(restore_id, exports, options, ran_by=None)
                    RestoreRecords(self.services).new(exports[0].database, restore)
        return Outcome(result.as_json())

    def _list(self, work: RestoreWork) -> Outcome:
        listing = Listing(work, self._firestore(work), self._exports(work), self._candidates(work))
        if not work.job.options.undoes:
            return listing.live_documents()
        return listing.recorded_writes(RestoreRecords(self.services))

    def _join(self, work: RestoreWork) -> Outcome:
        candidates, bigquery = self._candidates(work), self.bigquery(work)
        shards = sorted(map(int, _so_far(work.job).shards))
        statement = candidates.join_statement(work.job.options, shards)
        try:
            outcome = beside_queries(work, bigquery, self.export(work).changelog, [statement])
        except ServiceError:
            if candidates.are_gone(shards):
                return _TABLES_GONE
            raise
        if outcome.next:
            return Outcome(next=outcome.next)
        table = bigquery.table(candidates.table)
        return Outcome(RestoreResults(candidates=table.rows).as_json()) if table else _TABLES_GONE

    def _restore(self, work: RestoreWork) -> Outcome:
        if not work.step.task:
            at_once = concurrent_steps(self.services.settings.max_instances)
            tasks = WriterTask.first_of_each_writer(_so_far(work.job).candidates, work.limits, at_once)
            return Outcome(next=[task._asdict() for task in tasks])
        options, candidates, settings = work.job.options, self._candidates(work), self.services.settings
        counts = StepCounts(settings, self.export(work), options, with_values=not work.limits.remote)
        record = self._record(work) if options.writes else None
        # The watch comes before the rules read the erasures, so that none can begin between the two.
        with self._watching_erasures(work) as watch:
            step = RestoreStep(
                work, self._firestore(work), self._exports(work), self._rules(work), counts, record, watch
            )
            try:
                return step.run(candidates)
            except ServiceError:
                if candidates.are_gone():
                    return _TABLES_GONE
                raise

    def _finish(self, work: RestoreWork) -> Outcome:
        if work.job.options.writes and work.job.subject == self._exports(work)[-1].name:
            record = self._record(work)
            record.amend(finished=self._firestore(work).now(), written=record.count_writes())
        return Outcome()

    def _rules(self, work: RestoreWork) -> RestoreRules:
        export, options, exports = self.export(work), work.job.options, self.services.settings.exports
        return RestoreRules(
            export,
            options,
            ChangelogGaps.of(export, self.changelog(work), options.began),
            as_meant(export.privacy, exports.values()),
            self._erased(),
            _so_far(work.job).ttl,
        )

    def _erased(self) -> Erased:
        if not (erasures := self._erasures()):
            return Erased()
        settings, ongoing = self.services.settings, erasures.open()
        has_people = any(erasure.people for erasure in ongoing)
        if has_people and not settings.get(PERSON_DATA):
            raise SettingsError(
                "A person's erasure is open, but PERSON_DATA is not set, so a restore could bring their data "
                "back. Use the params of your deploy."
            )
        return Erased(
            open=erased_paths_of(ongoing),
            ever=erasures.unknown_past(),
            parents=ErasedPaths({key: erasure.cutoff for erasure in ongoing for key in erasure.parents}),
            people=People.of(settings, ongoing) if has_people else None,
        )

    @contextmanager
    def _watching_erasures(self, work: RestoreWork) -> Iterator[ErasureWatch | None]:
        if not (work.job.options.writes and (erasures := self._erasures())):
            yield None
            return
        watch = ErasureWatch(self.services.firestore(self.services.settings.database), erasures.watch())
        try:
            yield watch
        finally:
            with suppress(ServiceError):  # The next erasure removes it too.
                watch.firestore.commit([Write(watch.write.path, None)])

    def _erasures(self) -> Erasures | None:
        settings = self.services.settings
        firestore = self.services.firestore(settings.database)
        return Erasures(firestore, settings.state) if settings.state else None

    def _ttl_policies(self, work: RestoreWork) -> dict[str, TtlPolicy]:
        if work.job.options.expired or is_emulated(FIRESTORE):  # The emulator has no policies.
            return {}
        api, project = self.services.http(FIRESTORE_ADMIN), self.services.settings.project
        try:
            return ttl_policies(api, project, self.export(work).database)
        except ServiceError as error:
            message = f"{error}, so the TTL policies are not known. --expired restores without them"
            raise ServiceError(message, error.detail) from None

    def _record(self, work: RestoreWork) -> RestoreRecord:
        if record := RestoreRecords(self.services).get(_restore_id(work.job)):
            return record
        raise SettingsError(
            f"The record of the restore {_restore_id(work.job)} is gone, or lies in another STATE_COLLECTION"
        )

    def _candidates(self, work: RestoreWork) -> CandidateTables:
        return CandidateTables(self.bigquery(work), self.export(work), self.changelog(work), work.job.id)

    def _exports(self, work: RestoreWork) -> list[Export]:
        return [self.services.settings.exports[name] for name in work.job.subjects]

    def _firestore(self, work: RestoreWork) -> Firestore:
        return self.services.firestore(self.export(work).database)


def _so_far(job: Job[RestoreOptions]) -> RestoreResults:
    return RestoreResults.of(job.results.get(job.subject, {}))


def _restore_id(job: Job[RestoreOptions]) -> str:
    return job.options.id or ID_PREFIX + job.id.rpartition("-")[2]
