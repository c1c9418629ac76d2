"""Turns the arguments of the command, or of `Relay.restore`, into the options of a job."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import msgspec

from firestore_relay.core.errors import SettingsError
from firestore_relay.features.timeline.restore.options import RestoreOptions
from firestore_relay.features.timeline.restore.refusals import require_restorable, require_whole_past
from firestore_relay.features.timeline.selection import actor_id, select
from firestore_relay.services import Services
from firestore_relay.settings.model import Export
from firestore_relay.settings.times import Moment, parse_time
from firestore_relay.warehouse.labels import label_parts, label_time, label_value, source_label, time_label

_RESUMABLE_FOR = timedelta(days=1)


def restore_request(
    services: Services,
    paths: Iterable[str],
    to: Moment,
    *,
    export: str | None,
    recursive: bool,
    by: str | None,
    undo: Moment | None,
    **switches: bool,
) -> tuple[list[Export], RestoreOptions]:
    """The exports that it concerns, and its options. Raises SettingsError for a bad argument."""
    selections, exports = select(services.settings, export, paths, recursive)
    for each in exports:
        require_restorable(each)
    by = actor_id(by)
    now = services.firestore(exports[0].database).now()
    time, began = parse_time("--to", to, now), now if undo is None else parse_time("--undo", undo, now)
    if not time <= began <= now:
        raise SettingsError(
            "--to is in the future." if undo is None else "--undo must lie between --to and now."
        )
    paths = [each.path for each in selections]
    return exports, RestoreOptions(
        paths, time, began, recursive, by, undoes=undo is not None, export=export, **switches
    )


@contextmanager
def resuming(
    services: Services, exports: Sequence[Export], options: RestoreOptions
) -> Iterator[RestoreOptions]:
    """For a run in this process. If the same restore was cut short, it gives the options of that one.

    Repeating a restore is harmless in any case. This makes one command undo what both runs wrote.
    """
    bigquery, key = services.bigquery(exports[0].table.project), source_label("restoring", exports[0])
    changelog = bigquery.table(exports[0].changelog)
    if not (changelog and options.writes) or options.undoes:
        yield options
        return
    require_whole_past(services, exports, options.selections)  # A run that is refused has not begun.
    request = msgspec.json.encode([options.paths, options.to, options.recursive, options.by])
    digest, parts = hashlib.sha256(request).hexdigest()[:16], label_parts(changelog, key)
    began = label_time(parts[1]) if parts[:1] == [digest] else None
    if began and options.began - began < _RESUMABLE_FOR:
        options = msgspec.structs.replace(options, began=began)
    else:
        bigquery.set_labels(changelog.name, {key: label_value(digest, time_label(options.began))})
    yield options
    bigquery.set_labels(changelog.name, {key: None})
