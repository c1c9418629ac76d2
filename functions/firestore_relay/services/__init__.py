"""Defines `Services`, which a feature is given, and `Feature`, which says what it can offer."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from firestore_relay.core.budget import BUDGET, Budget
from firestore_relay.services.claims import ClaimsServices
from firestore_relay.services.clients import once
from firestore_relay.services.export import ExportServices
from firestore_relay.settings.model import JOBS_FUNCTION, Export, Settings, require_state
from firestore_relay.settings.params.definition import Param

if TYPE_CHECKING:
    from datetime import timedelta

    from firestore_relay.adapters.bigquery import BigQuery, Table
    from firestore_relay.erasure.stores import Store
    from firestore_relay.jobs.plan import Plan
    from firestore_relay.jobs.runner import JobRunner
    from firestore_relay.jobs.scheduling import Chore, UpkeepRun
    from firestore_relay.jobs.status_store import Entry, StatusStore
    from firestore_relay.services.hooks import Alias, StatusPart
    from firestore_relay.warehouse.provision import ProvisionStep


class Services(ExportServices, ClaimsServices):
    """The settings, and every client and service. Each is built, and imported, when it is first used."""

    def __init__(
        self, settings: Settings, budget: Budget = BUDGET, *, features: Callable[[], Sequence[Feature]]
    ) -> None:
        super().__init__(settings, budget)
        self._features = features

    def features(self) -> Sequence[Feature]:
        """Returns all features, in the order of the registry."""
        return self._features()

    @once
    def jobs(self) -> JobRunner:
        """Returns the runner of the jobs on the deployed functions."""
        from firestore_relay.jobs.firestore_store import FirestoreJobStore
        from firestore_relay.jobs.plan import Limits
        from firestore_relay.jobs.runner import JobRunner

        plans = [plan for feature in self.features() for plan in feature.job_plans(self)]
        options = {plan.kind: plan.options for plan in plans}
        firestore = self.firestore(self.settings.database)
        store = FirestoreJobStore(firestore, require_state(self.settings), options)
        limits = Limits(self.settings.upkeep.step_documents)
        return JobRunner(store, lambda: self.task_queue(JOBS_FUNCTION), plans, limits)

    def status_store(self) -> StatusStore:
        """Returns the store of what upkeep, jobs and commands found for the present sources and tables."""
        from firestore_relay.jobs.status_store import StatusStore

        sources = {name: f"{e.root} {e.extent} {e.changelog}" for name, e in self.settings.exports.items()}
        for feature in self.features():
            for subject, source in feature.subjects(self).items():
                sources[subject] = sources.get(subject, "") + source  # An export may have the same name.
        return StatusStore(self.firestore(self.settings.database), require_state(self.settings), sources)


class Command(NamedTuple):
    """Locates a feature's command, which is imported only when someone runs it."""

    name: str  # One of two words, such as `claims who`, joins another feature's group.
    heading: str  # Under which `--help` lists it.
    module: str = "command"  # In the feature's folder. It defines the command under that name.


@dataclass(frozen=True)
class TableCheck:
    """Says how a table that is derived from a changelog compares with it."""

    table: str
    differences: int
    repaired: bool
    command: str  # It repairs them.


class Feature:
    """A folder's part in the params, the command line, provisioning, upkeep, `status` and erasure.

    Every deploy and command loads all features, so a method imports the code that it needs itself.
    """

    params: Sequence[Param[Any]] = ()
    commands: Sequence[Command] = ()

    def check_params(self, settings: Settings) -> None:
        """Tells `settings.reader` of values that are wrong, or have no effect, together with others."""

    def provisioning(
        self, bigquery: BigQuery, export: Export, changelog: Table | None, *, only_missing: bool
    ) -> Iterable[ProvisionStep]:
        """Returns the steps that create its tables and views. `changelog` is None until that table exists."""
        return ()

    def job_plans(self, services: Services) -> Iterable[Plan[Any]]:
        """Returns a plan for each of the feature's kinds of job."""
        return ()

    def subjects(self, services: Services) -> Mapping[str, str]:
        """Names what its jobs work on besides exports, each with the settings that a result depends on."""
        return {}

    def check_tables(self, services: Services, export: Export, *, repair: bool) -> Iterable[TableCheck]:
        """Compares the tables that it derives from the changelog with that, at the end of a whole verify."""
        return ()

    def aliases(self, export: Export) -> Iterable[Alias]:
        """Returns the names that users chose for its tables and columns, and may mistake for Firestore's."""
        return ()

    def chores(self, services: Services, run: UpkeepRun) -> Iterable[Chore]:
        """Returns the feature's work that is due in this run of upkeep."""
        return ()

    def upkeep_every(self, settings: Settings) -> timedelta | None:
        """Returns how often upkeep must run for its chores to be on time, if the user asked for a pace."""
        return None

    def status(self, services: Services, entries: Mapping[str, Entry]) -> Iterable[StatusPart]:
        """Returns the feature's lines in `status`, given what upkeep, jobs and commands have recorded."""
        return ()

    def stores(self, services: Services) -> Iterable[Store]:
        """Returns each place in which the feature keeps documents, other than labelled staging tables."""
        return ()
