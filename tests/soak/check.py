"""Judges the end state. It imports nothing of the product, and knows only what the user docs promise.

Its evidence is the app's journal, the table of arrivals, the Facts, and what Firestore, Auth and BigQuery
hold. Each check gives a line for each thing that is wrong.
"""

import io
import re
from base64 import b64encode
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

import orjson
from google.cloud import firestore
from google.cloud.bigquery import LoadJobConfig, SchemaField

CHANGELOG, LATEST = "firestore_export.documents_raw_changelog", "firestore_export.documents_raw_latest"
ARRIVALS, TYPED_DATASET = "soak.arrivals", "app"
BACKUPS, SIGNALS = "backups", "claimsSignals"
OTHERS_CLAIMS = {"plan": "pro"}  # Every account begins with these.
RESTORER, UNDOER = "restorer@shop.example", "undoer@shop.example"
JOURNAL, _ERASED = "soak.journal", "soak.erased"
_PATH = "REGEXP_EXTRACT(document_name, '/documents/(.*)$')"
_NO_TIME = datetime(1970, 1, 1, tzinfo=UTC)
_COLLECTIONS = (
    *("users", "users/*/orders", "posts", "posts/*/comments", "products", "products/*/reviews"),
    *("customerUsers", "orgs", "erpUsers"),
)


@dataclass
class Facts:
    """Holds what the app and its operator did, beside the journal."""

    transformed: bool = False  # Then each row's document_id is in capitals.
    live: dict[str, datetime] = field(default_factory=dict)  # Each document, with its last write.
    erased_before: dict[str, datetime] = field(default_factory=dict)  # By path: no older row may remain.
    anonymised_at: dict[str, datetime] = field(default_factory=dict)  # By path: older rows may be gone.
    erased_people: list[str] = field(default_factory=list)
    retention_begins: datetime = _NO_TIME  # What was superseded before this may be gone.
    restored_wrongly: list[str] = field(default_factory=list)
    left_without_cause: list[str] = field(default_factory=list)  # By a restore that had all their rows.
    locked: list[str] = field(default_factory=list)


class Checker:
    """Checks a Firestore that the app has stopped writing. `accounts` gives the custom claims by uid."""

    def __init__(self, bigquery, db, accounts, facts, journal):
        self._bigquery, self._db, self._accounts, self._facts = bigquery, db, accounts, facts
        columns = ("event_id", "path", "operation", "data_digest", "old_digest", "actor")
        with journal.open("rb") as lines:
            self._load(
                JOURNAL, lines, **dict.fromkeys(columns, "STRING"), written="TIMESTAMP", delivered="BOOL"
            )

    def findings(self):
        """Returns the checks by name, quickest first."""
        return {
            "wrong access": self.wrong_access,
            "destroyed by an undo": self.destroyed_by_an_undo,
            "typed rows that differ": self.typed_differences,
            "erased and back": self.erased_and_back,
            "live and removed": self.live_and_removed,
            "lost": self.lost,
        }

    def lost(self):
        """Each delivered event has reached the changelog, each row is its event's, and no backup waits."""
        missing = self._select(f"""
            SELECT event_id FROM {JOURNAL} AS journal LEFT JOIN {self._erased} AS erased USING (path)
            WHERE delivered AND NOT IFNULL(written < may_lose_before, FALSE)
              AND NOT EXISTS (SELECT 1 FROM {ARRIVALS} AS came WHERE came.event_id = journal.event_id)""")
        document_id = "REGEXP_EXTRACT(path, '[^/]*$')"
        # Retention clears old_data in the changelog. An erasure also does so in a row that is on its way.
        may_clear = (
            f"is_kept AND operation = 'DELETE' AND written < {_time(self._facts.retention_begins)} "
            "OR IFNULL(written <= may_lose_before, FALSE)"
        )
        damaged = self._select(f"""
            SELECT DISTINCT event_id
            FROM (
              SELECT {_ROW}, FALSE AS is_kept FROM {ARRIVALS} UNION ALL SELECT {_ROW}, TRUE FROM {CHANGELOG}
            )
            LEFT JOIN {JOURNAL} AS journal USING (event_id) LEFT JOIN {self._erased} AS erased USING (path)
            WHERE NOT STARTS_WITH(event_id, 'repair-') AND NOT IFNULL(
              row_path = path AND `timestamp` = written AND row_operation = operation
              AND document_id = {f"UPPER({document_id})" if self._facts.transformed else document_id}
              AND row_data IS NOT DISTINCT FROM data_digest
              AND (row_old IS NOT DISTINCT FROM old_digest OR row_old IS NULL AND ({may_clear}))
              AND (IFNULL(auth_id, '') = actor OR auth_id IS NULL AND REGEXP_CONTAINS(actor, {self._people})),
              FALSE)""")
        return [
            *(f"{event_id} has no row" for (event_id,) in missing),
            *(f"{event_id} has a damaged row" for (event_id,) in damaged),
            *(
                f"{each.id} is still in the backup"
                for each in self._db.collection(BACKUPS).select([]).stream()
            ),
        ]

    def destroyed_by_an_undo(self):
        """Each write of an undo replaced a write of a restore, and never one of the app."""
        destroyed = self._select(f"""
            SELECT path, replaced FROM (
              SELECT path, actor, LAG(actor) OVER (PARTITION BY path ORDER BY written) AS replaced
              FROM {JOURNAL}
            )
            WHERE actor = '{UNDOER}' AND replaced != '{RESTORER}'""")
        return [f"An undo replaced what {actor} wrote to {path}" for path, actor in destroyed]

    def _typed_tables(self):
        """The views beside them show nothing that these do not hold."""
        return [each for each in self._bigquery.list_tables(TYPED_DATASET) if each.table_type == "TABLE"]

    def typed_differences(self):
        """Each collection's table has one row for each document, with each value in its column."""
        tables = {each.table_id for each in self._typed_tables()}
        found = [
            f"{name} is no collection's" for name in tables - set(map(_table, _COLLECTIONS)) if name[0] != "_"
        ]
        for collection, documents in self._documents.items():
            table, held = _table(collection), defaultdict(list)
            for row in self._select(f"SELECT * FROM {TYPED_DATASET}.{table}") if table in tables else ():
                held[row["_path"]].append(_typed_values(row))
            for path in documents.keys() | held.keys():
                wanted = [_wanted_values(path, documents[path].to_dict())] if path in documents else []
                if held[path] != wanted:
                    found.append(f"{path} has {held[path]!s:.300} for {wanted!s:.300}")
        return found

    def erased_and_back(self):
        """No table, backup or signal has an erased row, or names an erased person."""
        whole = "CONCAT(document_name, IFNULL(data, ''), IFNULL(old_data, ''), IFNULL(auth_id, ''))"
        places = {
            CHANGELOG: (
                _PATH,
                "`timestamp`",
                whole,
                "OR `timestamp` = erased_before AND old_data IS NOT NULL",
            )
        }
        for table in self._typed_tables():
            name = f"{TYPED_DATASET}.{table.table_id}"
            if table.table_id == "_versions":
                places[name] = "document_path", "`timestamp`", "document_name", ""
            elif table.table_id != "_columns":
                places[name] = "_path", "_updated_at", "TO_JSON_STRING(held)", ""
        query = " UNION ALL ".join(
            f"""SELECT '{place}', {path}, {time} FROM {place} AS held
            LEFT JOIN {self._erased} AS erased ON erased.path = {path}
            WHERE {time} < erased_before {more} OR REGEXP_CONTAINS({text}, {self._people})"""
            for place, (path, time, text, more) in places.items()
        )
        found = [f"{place} has {path} of {time}" for place, path, time in self._select(query)]
        signals = [self._db.document(SIGNALS, uid) for uid in self._facts.erased_people]
        return found + [f"{each.reference.path} exists" for each in self._db.get_all(signals) if each.exists]

    def live_and_removed(self):
        """Firestore has what the app wrote, the latest view equals it, and every row that should stay has."""
        facts = self._facts
        written = {
            path: each.update_time.ToDatetime(UTC)
            for some in self._documents.values()
            for path, each in some.items()
        }
        found = [f"{path} was restored to something else" for path in facts.restored_wrongly]
        found += [f"{path} was left by a restore for no cause" for path in facts.left_without_cause]
        found += [f"{path} is not as the app left it" for path in _differing(written, facts.live)]
        differing = self._select(f"""
            SELECT IFNULL(path, row_path)
            FROM (
              SELECT path, data_digest FROM {JOURNAL} WHERE TRUE
              QUALIFY ROW_NUMBER() OVER (PARTITION BY path ORDER BY written DESC) = 1
            )
            FULL JOIN (SELECT {_PATH} AS row_path, TO_HEX(MD5(data)) AS row_data FROM {LATEST})
              ON row_path = path
            WHERE row_data IS DISTINCT FROM data_digest""")
        # An erasure also takes a repair's DELETE, if that is all that is left of the document.
        gone = self._select(f"""
            SELECT event_id, path FROM ({self._gone}) AS gone
            WHERE (superseded IS NULL OR superseded >= {_time(facts.retention_begins)})
              AND (NOT is_erased_repair OR EXISTS (SELECT 1 FROM {CHANGELOG} WHERE {_PATH} = gone.path))""")
        found += [f"{path} is wrong in the latest view" for (path,) in differing]
        return found + [f"{event_id} of {path} has left the changelog" for event_id, path in gone]

    def wrong_access(self):
        """Each account has the claims, and the signal, that Firestore grants. Nobody else has access."""
        documents = {
            name: {each.id: each.to_dict() for each in some.values()}
            for name, some in self._documents.items()
        }
        members, admins = defaultdict(set), defaultdict(set)
        for each in documents["customerUsers"].values():
            if each["status"] == "approved" and documents["orgs"].get(each["customerId"], {}).get("active"):
                members[each["userId"]].add(each["customerId"])
                if each["role"] == "admin":
                    admins[each["userId"]].add(each["customerId"])
        signals = {
            each.id: each.to_dict().get("relayAccess", {}) for each in self._db.collection(SIGNALS).stream()
        }
        accounts = {uid: claims for uid, claims in self._accounts().items() if uid not in self._facts.locked}
        found = [
            f"{uid} is locked or gone, and has the signal {access}"
            for uid, access in signals.items()
            if access and uid not in accounts
        ]
        for uid, claims in accounts.items():
            wanted, is_staff = dict(OTHERS_CLAIMS), uid in documents["erpUsers"]
            if members[uid]:
                wanted |= {"customerIds": sorted(members[uid]), "adminCustomerIds": sorted(admins[uid])}
            if is_staff or members[uid]:
                wanted["appType"] = "erp" if is_staff else "shop"
            if claims != wanted:
                found.append(f"{uid} has the claims {claims} for {wanted}")
            signal = signals.get(uid, {})
            seen = "staff" in signal, set(signal.get("members", ())), set(signal.get("admins", ()))
            if seen != (is_staff, members[uid], admins[uid]):
                found.append(f"{uid} has the signal {seen} for {wanted}")
        return found

    def figures(self):
        ((pruned, repeated, repairs, kept),) = self._select(f"""
            SELECT
              (SELECT COUNT(*) FROM ({self._gone})), COUNT(*) - COUNT(DISTINCT event_id),
              COUNTIF(STARTS_WITH(event_id, 'repair-')), (SELECT COUNT(*) FROM {CHANGELOG})
            FROM {ARRIVALS}""")
        return {
            "rows pruned": pruned,
            "rows that arrived more than once": repeated,
            "rows added by repairs": repairs,
            "rows in the changelog at the end": kept,
        }

    @cached_property
    def _documents(self):
        """By collection and path."""
        groups = {name: self._db.collection_group(name.rpartition("/")[2]) for name in _COLLECTIONS}
        return {
            name: {each.reference.path: each for each in group.stream()} for name, group in groups.items()
        }

    @property
    def _gone(self):
        """The rows that arrived, are no longer there and were not erased, with when each was superseded."""
        return f"""
            SELECT event_id, path, superseded,
              operation = 'DELETE' AND STARTS_WITH(event_id, 'repair-') AND may_lose_before IS NOT NULL
                AS is_erased_repair
            FROM (
              SELECT *, LEAD(`timestamp`) OVER (PARTITION BY path ORDER BY `timestamp`) AS superseded
              FROM (SELECT DISTINCT event_id, {_PATH} AS path, `timestamp`, operation FROM {ARRIVALS})
            ) AS arrived
            LEFT JOIN {self._erased} AS erased USING (path)
            WHERE NOT IFNULL(`timestamp` < may_lose_before, FALSE)
              AND NOT EXISTS (SELECT 1 FROM {CHANGELOG} AS held WHERE held.event_id = arrived.event_id)"""

    @property
    def _people(self):
        """A pattern for the erased people's uids."""
        return f"'{'|'.join(self._facts.erased_people) or 'nobody at all'}'"

    @cached_property
    def _erased(self):
        erased, anonymised = self._facts.erased_before, self._facts.anonymised_at
        rows = [
            {
                "path": path,
                "erased_before": erased.get(path),
                "may_lose_before": max(erased.get(path, _NO_TIME), anonymised.get(path, _NO_TIME)),
            }
            for path in {"", *erased, *anonymised}
        ]
        lines = io.BytesIO(b"\n".join(map(orjson.dumps, rows)))
        self._load(_ERASED, lines, path="STRING", erased_before="TIMESTAMP", may_lose_before="TIMESTAMP")
        return _ERASED

    def _load(self, table, lines, **columns):
        schema = [SchemaField(*column) for column in columns.items()]
        config = LoadJobConfig(source_format="NEWLINE_DELIMITED_JSON", schema=schema)
        self._bigquery.load_table_from_file(lines, table, job_config=config).result()

    def _select(self, sql):
        return list(self._bigquery.query_and_wait(sql, job_retry=None))


_ROW = (
    f"event_id, {_PATH} AS row_path, `timestamp`, operation AS row_operation, document_id, auth_id, "
    "TO_HEX(MD5(data)) AS row_data, TO_HEX(MD5(old_data)) AS row_old"
)


def _time(time):
    return f"TIMESTAMP '{time.isoformat(' ')}'"


def _table(collection):
    return collection.replace("/*/", "__")


def _differing(these, those):
    return [key for key in these.keys() | those.keys() if these.get(key) != those.get(key)]


def _typed_values(row):
    """Returns sorted pairs. A sibling column counts as its field's, so a value in both shows twice."""
    pairs = ((re.sub(r"__v_\w+$", "", name), value) for name, value in row.items())
    return _in_order(pair for pair in pairs if pair[0] not in ("_updated_at", "_synced_at"))


def _wanted_values(path, fields):
    *parents, _, document_id = path.split("/")
    fixed = {"_path": path, "_id": document_id}
    if parents:
        fixed |= {"_parent_id": parents[-1], "_parent_path": "/".join(parents)}
    return _in_order([*fixed.items(), *_columns(fields)])


def _in_order(pairs):
    return sorted((pair for pair in pairs if pair[1] not in (None, [])), key=lambda pair: pair[0])


def _columns(fields, prefix=""):
    for key, value in fields.items():
        match value:
            case dict():
                yield from _columns(value, f"{prefix}{key}__")
            case bytes():
                yield prefix + key, b64encode(value).decode()
            case firestore.DocumentReference():
                yield prefix + key, value.path
            case firestore.GeoPoint():
                yield prefix + key, f"POINT({value.longitude} {value.latitude})"
            case _:
                yield prefix + key, value
