"""Stands in front of local BigQuery, with faults, a quick streaming insert, and APPENDS.

Local BigQuery streams too slowly, so accepted rows are gathered, and loaded before any statement that names
the changelog. Every row that ever enters the changelog is also copied to a table of arrivals. That answers
APPENDS, and tells the checker a row that was pruned from one that never came.
"""

import io
import re
import threading
import time
from datetime import UTC, datetime
from functools import cached_property

import orjson
from google.cloud.bigquery import LoadJobConfig, SchemaField, Table

from firestore_relay.emulator.loopback import Response
from firestore_relay.export.group_commit import REQUEST_TIMEOUT
from tests.soak.check import ARRIVALS, CHANGELOG, TYPED_DATASET
from tests.soak.faults import UNAVAILABLE
from tests.support import recorded
from tests.support.bigquery_proxy import BigQueryProxy
from tests.support.bigquery_rules import BUFFERED

_APPENDS = re.compile(r"APPENDS\(TABLE `[^`]+`, (TIMESTAMP '[^']+'), NULL\)")
_CHANGE = re.compile(rf"(MERGE|DELETE FROM|UPDATE) `[^`]*{CHANGELOG}`")
_FAILING_TABLE = re.compile(rf"(MERGE|INSERT INTO) `[^`]*{TYPED_DATASET}.posts__comments`")
_REMOVAL = re.compile(r"^(DELETE|UPDATE)\b|THEN\s+(DELETE|UPDATE)\b")
_REPLIES = recorded.error_replies("bigquery")
_INSERT_SECONDS = 0.05  # Meanwhile the next request fills, as it would in the cloud.
_FAILED_INSERTS = ("backend error", "access denied", "table missing")


class Warehouse(BigQueryProxy):
    """`is_long` adds the faults that cost seconds each."""

    def __init__(self, upstream, client, faults, *, is_long):
        super().__init__(upstream)
        self._client, self._faults, self._is_long = client, faults, is_long
        self._gathered = {CHANGELOG: io.BytesIO(), ARRIVALS: io.BytesIO()}
        self._gathering, self._changing = threading.Lock(), threading.RLock()
        self.job_rule = self._job_fault
        self.rewrite = lambda sql: _APPENDS.sub(
            rf"(SELECT *, arrived AS _CHANGE_TIMESTAMP FROM {ARRIVALS} WHERE arrived >= \1)", sql
        )

    def flush(self, tables=(CHANGELOG, ARRIVALS)):
        """Loads the rows that were accepted so far."""
        with self._changing:
            for table in tables:
                config = LoadJobConfig(source_format="NEWLINE_DELIMITED_JSON", schema=self._schemas[table])
                with self._gathering:
                    lines, self._gathered[table] = self._gathered[table], io.BytesIO()
                if size := lines.tell():
                    self._client.load_table_from_file(lines, table, True, size, job_config=config).result()

    def __call__(self, request):
        if self._faults.is_down("BigQuery"):
            return UNAVAILABLE
        if request.path.endswith("/insertAll"):
            return self._insert(orjson.loads(request.body)["rows"])
        return super().__call__(request)

    def _forward(self, request):
        is_job = (
            request.method == "POST" and request.path.startswith("/bigquery/v2") and "/jobs" in request.path
        )
        job = request.json() if is_job else {}
        sql = job.get("configuration", {}).get("query", {}).get("query", "")
        if CHANGELOG not in sql or job["configuration"].get("dryRun"):
            return super()._forward(request)
        if not _CHANGE.match(sql):
            self.flush([CHANGELOG, ARRIVALS] if "APPENDS" in sql else [CHANGELOG])
            return super()._forward(request)
        with self._changing:
            self.flush([CHANGELOG])
            response = super()._forward(request)
            while (
                response.status == 200 and self._client.get_job(job["jobReference"]["jobId"]).state != "DONE"
            ):
                time.sleep(0.05)
            if not _REMOVAL.search(sql):
                self._note_merged_rows()
        return response

    @cached_property
    def _schemas(self):
        """By table. It creates the table of arrivals, which follows the changelog."""
        schema = self._client.get_table(CHANGELOG).schema
        arrivals = [*schema, SchemaField("arrived", "TIMESTAMP")]
        self._client.create_dataset(ARRIVALS.partition(".")[0])
        self._client.create_table(Table(f"{self._client.project}.{ARRIVALS}", arrivals))
        return {CHANGELOG: schema, ARRIVALS: arrivals}

    def _note_merged_rows(self):
        self.flush([ARRIVALS])
        self._client.query_and_wait(
            f"INSERT INTO {ARRIVALS} SELECT *, CURRENT_TIMESTAMP() FROM {CHANGELOG} AS held "
            f"WHERE NOT EXISTS (SELECT 1 FROM {ARRIVALS} AS known WHERE known.event_id = held.event_id)"
        )

    def _job_fault(self, configuration):
        sql = configuration.get("query", {}).get("query", "")
        removes = _CHANGE.match(sql) and _REMOVAL.search(sql)
        if removes and self._faults.happens("statements refused for the streaming buffer", 0.2):
            return "invalidQuery", BUFFERED
        if _FAILING_TABLE.match(sql) and self._faults.happens("failures of one typed table", 1):
            return "invalidQuery", "An injected fault"
        if self._is_long and self._faults.happens("BigQuery jobs that fail", 0.01):
            return "backendError", "An injected fault"
        return None

    def _insert(self, entries):
        faults = self._faults
        time.sleep(_INSERT_SECONDS)
        for kind in _FAILED_INSERTS:
            if faults.happens(f"inserts that fail: {kind}", 0.001):
                return _REPLIES[kind]
        if self._is_long and faults.happens("inserts that hang", 0.0002):
            time.sleep(REQUEST_TIMEOUT + 1)
            return None
        errors = {
            n: "backendError"
            for n, each in enumerate(entries)
            if faults.refuses("bigquery", each["insertId"])
        }
        if errors and faults.happens("inserts stopped by an invalid row", 0.05):
            errors = {n: "invalid" if n in errors else "stopped" for n in range(len(entries))}
        self._accept([each["json"] for n, each in enumerate(entries) if n not in errors])
        if faults.happens("inserts whose reply is dropped", 0.002):
            return None
        listed = [{"index": n, "errors": [{"reason": reason}]} for n, reason in errors.items()]
        return Response.of(200, {"insertErrors": listed} if listed else {})

    def _accept(self, rows):
        texts = [orjson.dumps(row)[1:] + b"\n" for row in rows]
        with self._gathering:
            arrived = f'{{"arrived":"{datetime.now(UTC).isoformat()}",'.encode()
            self._gathered[CHANGELOG].writelines(b"{" + text for text in texts)
            self._gathered[ARRIVALS].writelines(arrived + text for text in texts)
