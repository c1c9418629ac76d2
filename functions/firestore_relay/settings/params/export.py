"""The params of one export's rows and table, most of which are the extension's."""

from functools import partial

from firestore_relay.settings import values
from firestore_relay.settings.collections import excluded_collection
from firestore_relay.settings.field_entries import field_entry, single_field
from firestore_relay.settings.params.definition import Param, Section
from firestore_relay.settings.paths import exported_collection
from firestore_relay.settings.values import integer, keyword, list_of, optional, or_none, switch

_param = partial(Param, section=Section.EXPORT)

COLLECTION_PATH = _param(
    "COLLECTION_PATH",
    optional(exported_collection),
    "",
    "The collection to export, such as posts, users/{uid}/posts or {path=**}/posts, or ** for the whole "
    "database. Empty leaves the export out of the deploy.",
    starter={"export": "posts"},
)
EXCLUDE_COLLECTIONS = _param(
    "EXCLUDE_COLLECTIONS",
    or_none(list_of(excluded_collection)),
    "",
    "Collections to leave out, with all below them, such as sessions, users/*/presence or **/drafts. Their "
    "writes still cost an invocation each.",
    starter={"export": ""},
)
DATABASE = _param(
    "DATABASE", values.database_id, "(default)", "The id of the Firestore database.", starter={"common": ""}
)
FORMER_SOURCES = _param(
    "FORMER_SOURCES",
    or_none(list_of(values.source)),
    "",
    "Former names under which the changelog holds this database's documents, each as PROJECT/DATABASE. A "
    "repair marks their rows as deleted, and an erasure covers them.",
)
OTHER_SOURCES = _param(
    "OTHER_SOURCES",
    or_none(list_of(values.source)),
    "",
    "Other databases that write to the same changelog, each as PROJECT/DATABASE. Their rows are left alone.",
)
BIGQUERY_PROJECT_ID = _param(
    "BIGQUERY_PROJECT_ID",
    optional(values.project_id),
    "",
    "The project that holds the dataset. Empty means the project that you deploy to.",
)
DATASET_LOCATION = _param(
    "DATASET_LOCATION",
    values.location,
    "us",
    "Where the dataset is created. A dataset cannot be moved.",
    starter={"export": ""},
)
DATASET_ID = _param(
    "DATASET_ID",
    values.bigquery_id,
    "firestore_export",
    "The BigQuery dataset that holds the changelog.",
    starter={"export": ""},
)
TABLE_ID = _param(
    "TABLE_ID",
    values.bigquery_id,
    "posts",
    "The start of the names TABLE_ID_raw_changelog and TABLE_ID_raw_latest. Empty means posts, or "
    "documents with COLLECTION_PATH=**.",
    starter={"export": ""},
)
WILDCARD_IDS = _param(
    "WILDCARD_IDS", switch, "false", "Adds the column path_params, with the values of the path's wildcards."
)
EXCLUDE_OLD_DATA = _param(
    "EXCLUDE_OLD_DATA", switch, "false", "Leaves the column old_data null, which halves an update's row."
)
AUDIT_COLUMNS = _param(
    "AUDIT_COLUMNS",
    switch,
    "false",
    "Records who made each write, and the exact types, which `log` and `restore` use. It changes the "
    "trigger's type, so confirm the next deploy's question, or deploy with --force.",
    starter={"export": "true"},
)
EXCLUDE_FIELDS = _param(
    "EXCLUDE_FIELDS",
    or_none(list_of(field_entry)),
    "",
    "Fields to keep out of BigQuery, such as password, cards.number, **.email at any depth, or "
    "users/*/orders:card in one collection.",
    starter={"export": ""},
)
TABLE_PARTITIONING = _param(
    "TABLE_PARTITIONING",
    or_none(optional(keyword("HOUR", "DAY", "MONTH", "YEAR"))),
    "NONE",
    "How a new changelog is partitioned: NONE, HOUR, DAY, MONTH or YEAR. Set alone, it partitions by "
    "ingestion time; with TIME_PARTITIONING_FIELD=timestamp, by event time; with all three "
    "TIME_PARTITIONING params, by a field of the document.",
)
TIME_PARTITIONING_FIELD = _param(
    "TIME_PARTITIONING_FIELD", or_none(optional(values.column)), "", "The column to partition by."
)
TIME_PARTITIONING_FIRESTORE_FIELD = _param(
    "TIME_PARTITIONING_FIRESTORE_FIELD",
    or_none(optional(single_field)),
    "",
    "The document field, or dotted path, that fills the partition column.",
)
TIME_PARTITIONING_FIELD_TYPE = _param(
    "TIME_PARTITIONING_FIELD_TYPE",
    or_none(optional(keyword("TIMESTAMP", "DATETIME", "DATE"))),
    "",
    "The type of the partition column: TIMESTAMP, DATETIME or DATE. DATE does not go with HOUR.",
)
CLUSTERING = _param(
    "CLUSTERING",
    or_none(list_of(values.column)),
    "",
    "Up to four changelog columns to cluster by, or NONE. With COLLECTION_PATH=**, empty means collection, "
    "document_name.",
)
VIEW_TYPE = _param(
    "VIEW_TYPE",
    keyword("view", "materialized_incremental", "materialized_non_incremental"),
    "view",
    "The kind of latest view: view, materialized_incremental (which keeps the DELETE row of a deleted "
    "document) or materialized_non_incremental.",
)
MAX_STALENESS = _param(
    "MAX_STALENESS",
    or_none(optional(values.interval)),
    "",
    "How far a materialized view may lag, such as INTERVAL 4 HOUR. A non-incremental view needs it, from "
    "30 minutes to 3 days.",
)
REFRESH_INTERVAL_MINUTES = _param(
    "REFRESH_INTERVAL_MINUTES",
    or_none(optional(integer(1, 10080))),
    "",
    "How often a materialized view is refreshed, from 1 to 10080 minutes. A non-incremental view is billed "
    "for the whole changelog each time.",
)
USE_NEW_SNAPSHOT_QUERY_SYNTAX = _param(
    "USE_NEW_SNAPSHOT_QUERY_SYNTAX",
    str,
    "",
    "This param of the extension is accepted, and has no effect.",
)
TRANSFORM_FUNCTION = _param(
    "TRANSFORM_FUNCTION",
    or_none(optional(values.url)),
    "",
    "The URL of a function that rewrites or filters each row before it is inserted.",
)
KMS_KEY_NAME = _param(
    "KMS_KEY_NAME",
    or_none(optional(values.kms_key)),
    "",
    "The full name of a Cloud KMS key that encrypts the changelog and all that is made from it.",
)
EVENTARC_CHANNEL = _param(
    "EVENTARC_CHANNEL",
    or_none(optional(values.channel)),
    "",
    "An Eventarc channel for the extension's onStart, onSuccess and onError events.",
)
EXT_SELECTED_EVENTS = _param(
    "EXT_SELECTED_EVENTS",
    values.event_types,
    "",
    "The event types to publish to EVENTARC_CHANNEL. Empty means all three.",
)
