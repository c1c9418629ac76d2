"""Turns the arguments of `restore` or `Relay.restore` into the options of a job, and begins its record."""

import uuid
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec

from firestore_relay.adapters import endpoints
from firestore_relay.adapters.firestore.caller import caller_name
from firestore_relay.core.errors import RelayError, SettingsError
from firestore_relay.features.timeline.fields import parse_field
from firestore_relay.features.timeline.restore.options import RestoreOptions
from firestore_relay.features.timeline.restore.record import ID_PREFIX, Restore, RestoreRecords
from firestore_relay.features.timeline.restore.refusals import (
    no_record,
    no_such_restore,
    require_restorable,
    require_whole_past,
)
from firestore_relay.features.timeline.selection import actor_id, select
from firestore_relay.services import Services
from firestore_relay.settings.model import Export, chosen_exports
from firestore_relay.settings.times import Moment, parse_time
from firestore_relay.warehouse.labels import label_parts, label_time, source_label

_RESUMABLE_FOR = timedelta(days=1)
# A run that agrees in these with one that was cut short goes on with its record.
_REQUEST = ("exports", "paths", "recursive", "to", "by", "fields", "merge", "undoes")


class RestoreRequest(NamedTuple):
    """Holds the arguments of `restore` as they were given."""

    paths: Iterable[str] = ()
    to: Moment | None = None
    recursive: bool = False
    by: str | None = None
    fields: Iterable[str] = ()
    merge: bool = False
    guess: bool = False
    partial: bool = False
    expired: bool = False
    unhashed: bool = False
    undo: Moment | None = None
    export: str | None = None
    writes: bool = False


class PreparedRestore(NamedTuple):
    """Holds the exports and the options with which the job starts."""

    exports: list[Export]
    options: RestoreOptions
    resumes: bool = False  # Whether it goes on with the record of a run that was cut short.


def prepare_restore(services: Services, request: RestoreRequest) -> PreparedRestore:
    """Checks a request, and begins its record if it writes. Raises SettingsError for a bad argument."""
    request = request._replace(paths=list(request.paths), fields=list(request.fields))
    exports, options = (_restore if request.undo is None else _undo)(services, request)
    if not options.writes:
        return PreparedRestore(exports, options)
    require_whole_past(services, exports, options.selections)  # A run that is refused gets no record.

    records, ran_by = RestoreRecords(services), caller_name(services.endpoint(endpoints.FIRESTORE))
    restore = new_restore(ID_PREFIX + uuid.uuid4().hex[:8], exports, options, ran_by)
    # An undo deletes no old record, since it may be about to read one.
    stored = records.all() if options.undoes else records.delete_expired(options.began)
    earlier = next((each for each in stored if _was_cut_short(each.restore, restore)), None)
    if earlier:
        earlier.amend(reruns=[*earlier.restore.reruns, restore.began])
    record = earlier or records.new(exports[0].database, restore)
    return PreparedRestore(exports, msgspec.structs.replace(options, id=record.restore.id), bool(earlier))


def take_unrecorded_run(services: Services, export: Export) -> datetime | None:
    """Returns when a restore began that release 0.3.0 left unfinished, and removes the label that says so."""
    bigquery, key = services.bigquery(export), source_label("restoring", export)
    changelog = bigquery.table(export.changelog)
    if not (changelog and (parts := label_parts(changelog, key))):
        return None
    bigquery.set_labels(changelog.name, {key: None})
    return label_time(parts[1])


def new_restore(
    restore_id: str, exports: Sequence[Export], options: RestoreOptions, ran_by: str | None
) -> Restore:
    """Returns what the record says of a restore with these options."""
    return Restore(
        id=restore_id,
        began=options.began,
        ran_by=ran_by,
        exports=[export.name for export in exports],
        paths=list(options.paths),
        recursive=options.recursive,
        to=options.to,
        by=options.by,
        fields=list(options.fields),
        merge=options.merge,
        undoes=str(options.undoes) if options.undoes else None,
    )


def _restore(services: Services, request: RestoreRequest) -> tuple[list[Export], RestoreOptions]:
    if request.to is None:
        raise SettingsError("Say which time to go back to, as in --to 2h, or name a restore with --undo.")
    if request.merge and request.by is None:
        raise SettingsError("--merge takes back one actor's changes, so it needs --by.")
    selections, exports = select(services.settings, request.export, request.paths, request.recursive)
    for export in exports:
        require_restorable(export)
    by, fields = actor_id(request.by), list(dict.fromkeys(map(parse_field, request.fields)))
    now = services.firestore(exports[0].database).now()
    if (to := parse_time("--to", request.to, now)) > now:
        raise SettingsError("--to is in the future.")
    options = _options(request, [each.path for each in selections], to, now)
    return exports, msgspec.structs.replace(options, by=by, fields=fields, merge=request.merge)


def _undo(services: Services, request: RestoreRequest) -> tuple[list[Export], RestoreOptions]:
    if request.fields or request.merge:
        raise SettingsError("--undo takes back all that a restore wrote. Leave out --field and --merge.")
    settings, undone = services.settings, _restore_to_undo(services, request)
    if request.by is not None and actor_id(request.by) != undone.by:
        raise SettingsError(
            f"The restore {undone.id} had another --by. Leave it out: --undo does not need it."
        )
    _require_stopped(services, undone)

    exports = [export for name in undone.exports for export in chosen_exports(settings, name)]
    if request.export and not (exports := [each for each in exports if each.name == request.export]):
        raise SettingsError(f"The restore {undone.id} was not of the export {request.export}.")
    if request.paths:
        selections = select(settings, request.export, request.paths, request.recursive)[0]
        paths, recursive = [each.path for each in selections], request.recursive
    elif None in undone.paths:  # An erasure has taken a path out of the record.
        paths, recursive = [""], True
    else:
        paths, recursive = list(map(str, undone.paths)), undone.recursive
    options = _options(request, paths, undone.began, services.firestore(exports[0].database).now())
    return exports, msgspec.structs.replace(options, recursive=recursive, undoes=undone.id)


def _restore_to_undo(services: Services, request: RestoreRequest) -> Restore:
    """Finds the restore that --undo names, by its id or by the time at which it began."""
    assert request.undo is not None
    if isinstance(request.undo, str) and (wanted := request.undo.strip().lower()).startswith(ID_PREFIX):
        if request.to is not None:
            raise SettingsError("--undo goes back to just before that restore. Leave out --to.")
        if found := [each.restore for each in RestoreRecords(services).all() if each.restore.id == wanted]:
            return found[0]
        raise no_such_restore(wanted)

    now = services.firestore(chosen_exports(services.settings, request.export)[0].database).now()
    began = parse_time("--undo", request.undo, now)
    if began > now or (request.to is not None and parse_time("--to", request.to, now) > began):
        raise SettingsError("--undo must lie between --to and now.")
    for record in RestoreRecords(services).all():
        if began in (record.restore.began, *record.restore.reruns):
            return record.restore
    settings = services.settings
    chosen = select(settings, request.export, request.paths, request.recursive)[0] if request.paths else []
    raise no_record(_options(request, [each.path for each in chosen], began, began), settings.project)


def _options(request: RestoreRequest, paths: list[str], to: datetime, began: datetime) -> RestoreOptions:
    same = ("recursive", "guess", "partial", "expired", "unhashed", "writes", "export")
    return RestoreOptions(paths, to, began, **{name: getattr(request, name) for name in same})


def _require_stopped(services: Services, undone: Restore) -> None:
    """Raises if a job may go on writing after the undo has read the record."""
    is_stoppable = services.settings.state and not undone.finished
    for job in services.jobs().store.in_states("running", "failed") if is_stoppable else ():
        if isinstance(job.options, RestoreOptions) and job.options.id == undone.id:
            raise RelayError(
                f"The job {job.id} has not finished that restore. End it first, with "
                f"`firestore-relay jobs cancel {job.id}`."
            )


def _was_cut_short(earlier: Restore, restore: Restore) -> bool:
    is_same = all(getattr(earlier, name) == getattr(restore, name) for name in _REQUEST)
    return is_same and not earlier.finished and restore.began - earlier.began < _RESUMABLE_FOR
