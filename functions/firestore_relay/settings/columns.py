"""Lists the changelog's columns, in order. changelog/rows.py fills them."""

from typing import NamedTuple


class Definition(NamedTuple):
    """Holds a changelog column's type, mode and description."""

    type: str
    required: bool
    description: str


COLUMNS = {
    "timestamp": Definition(
        "TIMESTAMP", True, "When Firestore committed the change; for an IMPORT, when the document was read."
    ),
    "event_id": Definition(
        "STRING", True, "The id of the event. Delivery is at least once, so it can repeat."
    ),
    "document_name": Definition("STRING", True, "The document's full resource name."),
    "operation": Definition("STRING", True, "CREATE, UPDATE, DELETE or IMPORT."),
    "data": Definition("STRING", False, "The document after the change, as JSON. Null for a DELETE."),
    "old_data": Definition("STRING", False, "The document before the change, as JSON."),
    "document_id": Definition("STRING", False, "The last segment of the document's name."),
    # Only with WILDCARD_IDS.
    "path_params": Definition("STRING", False, "The values of the collection path's wildcards, as JSON."),
}
# Only with COLLECTION_PATH=**.
COLLECTION_COLUMN = Definition("STRING", False, "The document's collection, such as users/*/orders.")
# Only with AUDIT_COLUMNS.
AUDIT_COLUMNS = {
    "auth_type": Definition("STRING", False, "The kind of principal that made the write."),
    "auth_id": Definition("STRING", False, "Who made the write. Null for a backfill or a repair."),
    "create_time": Definition("TIMESTAMP", False, "When the document was created."),
    "data_types": Definition("STRING", False, "The Firestore types that data cannot show, as JSON."),
}
# Only with AUDIT_COLUMNS and EXCLUDE_OLD_DATA. Without old_data, nothing else shows that a row is missing.
OLD_UPDATE_TIME = {
    "old_update_time": Definition("TIMESTAMP", False, "When the version before the change was written.")
}
# The params give its name and type.
PARTITION_COLUMN = Definition("TIMESTAMP", False, "The time that partitions the table.")
