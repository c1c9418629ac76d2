"""Makes one attempt to deliver an event's rows. The trigger and the queue's handler share this code."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from firestore_relay.adapters.insert_all import MAX_REQUEST_BYTES, Encoded
from firestore_relay.changelog.rows import EventRows, without_audit_columns, without_partition_value
from firestore_relay.core.budget import BUDGET
from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import (
    MissingError,
    PartitionRangeError,
    RejectedError,
    RelayError,
    ServiceError,
    UnstreamableError,
)
from firestore_relay.export.group_commit import GroupCommit
from firestore_relay.export.provisioner import OnDemandProvisioner
from firestore_relay.settings.model import Export

if TYPE_CHECKING:
    from firestore_relay.adapters.transform import Transform
    from firestore_relay.export.failures import Failure, FailureHandler


class Attempt:
    """Transforms and inserts an event's rows, creates what the insert lacked, and backs up on failure."""

    def __init__(
        self,
        export: Export,
        inserter: GroupCommit,
        provisioner: OnDemandProvisioner,
        transform: Callable[[], "Transform"],
        failure_handler: Callable[[], "FailureHandler"],
        budget: float = BUDGET.insert,
    ) -> None:
        self._budget = budget
        self.export = export
        self._inserter = inserter
        self._provisioner = provisioner
        self._transform = transform
        self._failure_handler = failure_handler

    def run(self, original: EventRows, *, again: bool = False) -> "Failure | None":
        """Delivers the rows. Returns None once they are in BigQuery or filtered out by the transform.

        Otherwise it tries to back them up, and returns the failure. `again` says that an earlier attempt has
        probably left a backup.
        """
        event_rows = original
        try:
            if event_rows.untransformed:
                if not self.export.transform_url:
                    raise RelayError("The row awaits a transform, but TRANSFORM_FUNCTION is not set")
                event_rows = self._transform().apply(event_rows)
            if event_rows.entries:
                self._insert(event_rows)
        except Exception as error:  # Even a bug of ours must leave the row in the backup.
            failure = self.give_up(event_rows, error, again=again)
            lacks_columns = isinstance(error, MissingError) and self.export.audit_columns
            if again and lacks_columns and not self._failure_handler().keeps_backups:
                # New columns can take longer to arrive than the queue waits, and nothing else holds the row.
                with suppress(ServiceError):
                    unit = Encoded.of(without_audit_columns(event_rows).entries)
                    self._inserter.insert_alone(unit, Deadline(self._budget))
                    return None
            return failure
        return None

    def give_up(self, event_rows: EventRows, error: Exception, *, again: bool = False) -> "Failure":
        """Ends this attempt with the error, and tries to back the rows up."""
        destination = str(self.export.changelog)
        return self._failure_handler().handle(
            self.export.name, destination, event_rows, error, probably_exists=again
        )

    def _insert(self, event_rows: EventRows) -> None:
        deadline, unit = Deadline(self._budget), Encoded.of(event_rows.entries)
        if len(unit.request) > MAX_REQUEST_BYTES:
            raise UnstreamableError("The row is over the 10 MB that BigQuery streams, so it needs `recover`")
        try:
            return self._inserter.insert(unit, deadline)
        except RejectedError:
            raise
        except MissingError:
            self._provisioner.run(deadline)
        except PartitionRangeError:
            unit = Encoded.of(without_partition_value(self.export, event_rows).entries)
        except ServiceError:
            pass
        # The rows go alone, so that a bad neighbour or a batch's size cannot fail them a second time.
        return self._inserter.insert_alone(unit, deadline)
