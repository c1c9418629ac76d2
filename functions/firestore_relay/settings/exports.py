"""Reads the params of the exports, and checks the rules that span several of them."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from firestore_relay.settings import params as p
from firestore_relay.settings.columns import AUDIT_COLUMNS
from firestore_relay.settings.model import BASE_COLUMNS, Export, Partitioning, TableName, ViewOptions
from firestore_relay.settings.paths import ANY_DEPTH, CollectionPattern, Exclusions
from firestore_relay.settings.privacy import read_privacy, refuse_leak
from firestore_relay.settings.reader import DEFAULT_EXPORT, Reader
from firestore_relay.settings.values import EVENTS, documents_root, interval_length

_STALENESS = timedelta(minutes=30), timedelta(days=3)
_MAX_CLUSTERING_COLUMNS = 4
_RESERVED_COLUMN_PREFIXES = (
    "_table_",
    "_file_",
    "_partition",
    "_row_timestamp",
    "__root__",
    "_colidentifier",
    "_change_",
)
_CUSTOM_PARTITIONING: tuple[p.Param[Any], ...] = (
    p.TIME_PARTITIONING_FIELD,
    p.TIME_PARTITIONING_FIRESTORE_FIELD,
    p.TIME_PARTITIONING_FIELD_TYPE,
)
_PARTITIONING_SWITCHES: tuple[p.Param[Any], ...] = (p.TABLE_PARTITIONING, p.TIME_PARTITIONING_FIELD)


def read_exports(read: Reader, known: Sequence[p.Param[Any]]) -> dict[str, Export]:
    """Returns the exports that have a collection, by name. `known` lists all params, with the features'."""
    readers = {name: read.for_export(name) for name in (DEFAULT_EXPORT, *read(p.ADDITIONAL_EXPORTS))}
    exported = [collection for reader in readers.values() if (collection := reader(p.COLLECTION_PATH))]
    exports: dict[str, Export] = {}
    for name, reader in readers.items():
        if name != DEFAULT_EXPORT:
            _check_additional(reader, known)
        if export := _read_export(name, reader, exported):
            sharer = next((other for other in exports.values() if other.table == export.table), None)
            if sharer and not reader.is_bad(p.TABLE_ID):
                reader.refuse(
                    p.TABLE_ID, f"the export {sharer.name} has this table; give each export its own"
                )
            exports[name] = export
    return exports


def require_event_time(export: Export, param: p.Param[Any]) -> None:
    """Refuses a param that is on although the export's rows cannot be put in order."""
    if export.reader(param) and not export.timestamp_is_event_time:
        export.reader.refuse(
            param, "a document field fills the column timestamp, so no row is known to be the latest"
        )


def _check_additional(read: Reader, known: Sequence[p.Param[Any]]) -> None:
    for param in (p.COLLECTION_PATH, p.TABLE_ID):
        if not read.is_set(param):
            read.refuse(param, "set it, since ADDITIONAL_EXPORTS names this export")
    for param in known:
        if not param.section.per_export and read.overrides(param):
            read.refuse(param, f"remove it: {param.name} is common to all exports")


def _read_export(name: str, read: Reader, exported: Sequence[CollectionPattern]) -> Export | None:
    collection, event_types = _collection(read), read(p.EXT_SELECTED_EVENTS)
    root = documents_root(read.project, read(p.DATABASE))
    # Read on without a collection, so that the other params' problems are named too.
    export = Export(
        name=name,
        collection=collection or CollectionPattern(()),
        database=read(p.DATABASE),
        table=TableName(read(p.BIGQUERY_PROJECT_ID) or read.project, read(p.DATASET_ID), read(p.TABLE_ID)),
        location=read(p.DATASET_LOCATION),
        wildcard_ids=read(p.WILDCARD_IDS),
        exclude_old_data=read(p.EXCLUDE_OLD_DATA),
        audit_columns=read(p.AUDIT_COLUMNS),
        partitioning=_read_partitioning(read),
        clustering=(),
        view=_view(read),
        transform_url=read(p.TRANSFORM_FUNCTION),
        kms_key=read(p.KMS_KEY_NAME),
        channel=_channel(read),
        events=tuple(name for name in EVENTS if any(kind.endswith(name) for kind in event_types)),
        event_types=event_types,
        privacy=read_privacy(read, exported),
        max_bytes_billed=read(p.MAX_BYTES_BILLED),
        root=root,
        # The same .env may serve the project that one of these names.
        former_roots=tuple(each for each in read(p.FORMER_SOURCES) if each != root),
        other_roots=tuple(each for each in read(p.OTHER_SOURCES) if each != root),
        reader=read,
    )
    if both := set(export.former_roots).intersection(export.other_roots):
        read.refuse(p.OTHER_SOURCES, f"{min(both)} is in FORMER_SOURCES too; keep it in one of them")
    if export.partitioning and export.partitioning.source:
        refuse_leak(read, export.privacy, export.partitioning.source)
    export = export._replace(clustering=_read_clustering(read, export))
    return export if collection else None


def _collection(read: Reader) -> CollectionPattern | None:
    """Returns the pattern of COLLECTION_PATH, with EXCLUDE_COLLECTIONS left out of it."""
    collection, excluded = read(p.COLLECTION_PATH), read(p.EXCLUDE_COLLECTIONS)
    if collection is None:
        return None
    above_any_depth = str(collection).partition(ANY_DEPTH)[0] if collection.any_depth else f"{collection}/"
    for segments in excluded:
        name = "/".join(segments)
        if Exclusions([segments]).around(above_any_depth):
            read.refuse(p.EXCLUDE_COLLECTIONS, f"{name} leaves nothing of {collection} to export; remove it")
        elif not collection.reaches(segments):
            read.warnings.append(
                f"In {read.key(p.EXCLUDE_COLLECTIONS)}, {name} has no effect: no document of {collection} "
                "lies in or below it. Give the path from the root, as in users/*/presence."
            )
    return collection.without(filter(collection.reaches, excluded))


def _view(read: Reader) -> ViewOptions:
    view = ViewOptions(read(p.VIEW_TYPE), read(p.MAX_STALENESS), read(p.REFRESH_INTERVAL_MINUTES))
    if view.kind == "materialized_non_incremental" and not view.max_staleness:
        read.refuse(p.MAX_STALENESS, "a non-incremental view needs it, such as INTERVAL 4 HOUR")
    if view.kind != "view" and view.max_staleness:
        if not _STALENESS[0] <= interval_length(view.max_staleness) <= _STALENESS[1]:
            read.refuse(p.MAX_STALENESS, "BigQuery takes from INTERVAL 30 MINUTE to INTERVAL 3 DAY")
    elif view.kind == "view":
        given = {
            read.key(p.MAX_STALENESS): view.max_staleness,
            read.key(p.REFRESH_INTERVAL_MINUTES): view.refresh_minutes,
        }
        for key, value in given.items():
            if value and key.startswith(read.prefix):
                read.warnings.append(f"{key} has no effect while VIEW_TYPE is view.")
    return view


def _channel(read: Reader) -> str | None:
    channel = read(p.EVENTARC_CHANNEL)
    if channel and "/" not in channel:
        channel = f"locations/{read(p.DATABASE_REGION)}/channels/{channel}"
    if channel and not channel.startswith("projects/"):
        channel = f"projects/{read.project}/{channel}"
    if channel and not read(p.EXT_SELECTED_EVENTS) and not read.inherits(p.EVENTARC_CHANNEL):
        read.warnings.append(
            f"{read.key(p.EXT_SELECTED_EVENTS)} selects only types that the extension never published, so "
            "none is published here. Select onStart, onSuccess or onError, or clear EVENTARC_CHANNEL."
        )
    return channel


def _read_partitioning(read: Reader) -> Partitioning | None:
    """Returns how a new changelog is partitioned, or None if it is not."""
    granularity, column = read(p.TABLE_PARTITIONING), read(p.TIME_PARTITIONING_FIELD)
    source, column_type = read(p.TIME_PARTITIONING_FIRESTORE_FIELD), read(p.TIME_PARTITIONING_FIELD_TYPE)
    if read.is_bad(p.TABLE_PARTITIONING, *_CUSTOM_PARTITIONING):
        return None
    # An export that opts out of an inherited partitioning opts out of its details too.
    opted_out = any(read.overrides(param) and not read(param) for param in _PARTITIONING_SWITCHES)
    if opted_out and not any(read.overrides(param) and read(param) for param in _CUSTOM_PARTITIONING):
        column = source = column_type = None
    if not (column or source):
        # The extension's form preselects a type, so many of its files have one that types nothing.
        if column_type not in (None, "TIMESTAMP") and not read.inherits(p.TIME_PARTITIONING_FIELD_TYPE):
            key = read.key(p.TIME_PARTITIONING_FIELD_TYPE)
            read.warnings.append(f"{key} has no effect without TIME_PARTITIONING_FIELD.")
        return Partitioning(granularity) if granularity else None
    if not granularity:
        given = ", ".join(read.key(param) for param in _CUSTOM_PARTITIONING if read(param))
        read.refuse(p.TABLE_PARTITIONING, f"use HOUR, DAY, MONTH or YEAR, or clear {given}")
        return None
    if column and column.lower() == "timestamp":
        if column_type not in (None, "TIMESTAMP"):
            read.refuse(p.TIME_PARTITIONING_FIELD_TYPE, "use TIMESTAMP, the type of the column timestamp")
        return Partitioning(granularity, "timestamp", "TIMESTAMP", source)
    if not (column and source and column_type):
        for param in _CUSTOM_PARTITIONING:
            if not read(param):
                read.refuse(param, "set it: partitioning by a field needs all three TIME_PARTITIONING params")
        return None
    taken = [*BASE_COLUMNS, "path_params", *(AUDIT_COLUMNS if read(p.AUDIT_COLUMNS) else ())]
    if (collection := read(p.COLLECTION_PATH)) and collection.is_whole_database:
        taken.append("collection")
    if column.lower() in taken or column.lower().startswith(_RESERVED_COLUMN_PREFIXES):
        read.refuse(p.TIME_PARTITIONING_FIELD, "this column name is taken; choose another")
    if (granularity, column_type) == ("HOUR", "DATE"):
        read.refuse(p.TABLE_PARTITIONING, "a DATE column has no hours; use DAY, or another column type")
    return Partitioning(granularity, column, column_type, source)


def _read_clustering(read: Reader, export: Export) -> tuple[str, ...]:
    """Returns the columns that the changelog is clustered by, in the table's spelling."""
    if export.collection.is_whole_database and not read.is_set(p.CLUSTERING):
        return ("collection", "document_name")
    columns = {name.lower(): name for name in export.columns}
    wanted = tuple(dict.fromkeys(name.lower() for name in read(p.CLUSTERING)))
    unknown = [name for name in wanted if name not in columns]
    if len(wanted) > _MAX_CLUSTERING_COLUMNS:
        read.refuse(p.CLUSTERING, f"BigQuery clusters by at most {_MAX_CLUSTERING_COLUMNS} columns")
    elif unknown and read.inherits(p.CLUSTERING):
        read.warnings.append(
            f"The export {export.name} has no column {unknown[0]}, so it is not clustered by it. "
            f"Set {read.prefix}CLUSTERING."
        )
    elif unknown and not read.is_bad(p.TABLE_PARTITIONING, *_CUSTOM_PARTITIONING):
        choices = ", ".join(export.columns)
        read.refuse(p.CLUSTERING, f'at "{unknown[0]}", choose among the changelog\'s columns: {choices}')
    return tuple(columns[name] for name in wanted if name in columns)
