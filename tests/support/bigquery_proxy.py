"""The tests' way to local BigQuery. It makes up for the ways in which that differs from the real one."""

import json
import re
import uuid

from firestore_relay.emulator.loopback import Response
from firestore_relay.emulator.proxy import FaultProxy

_JOBS = re.compile(r"/bigquery/v2/projects/([^/]+)/jobs(\?|$)")


class BigQueryProxy(FaultProxy):
    """Beside FaultProxy's faults of requests, it has those of jobs.

    `jobs` lists the configurations of the jobs that were started. `job_rule` is given each, and can answer
    (reason, message) to have the job fail without effect. `bytes_read` says what a query's SQL would read,
    which jobs report and the cap on bytes billed is held against. `rewrite` changes the SQL that is run.
    """

    def __init__(self, upstream):
        super().__init__(upstream, keep_alive=True)
        self.jobs = []
        self.job_rule = lambda configuration: None
        self.bytes_read = lambda sql: 0
        self.rewrite = lambda sql: sql
        self._salt = uuid.uuid4().hex
        self._failed = {}

    @property
    def statements(self):
        return [job["query"]["query"] for job in self.jobs if "query" in job]

    def fail_jobs(self, reason, times, matching="", message="An injected fault"):
        """Fails the next jobs whose configuration holds that text."""
        left = iter(range(times, 0, -1))
        self.job_rule = lambda job: (reason, message) if matching in str(job) and next(left, 0) else None

    def _forward(self, request):
        # It remembers insert ids after their table is gone, and would drop the next test's rows.
        if request.path.endswith("/insertAll"):
            rows = [row | {"insertId": self._salt + row["insertId"]} for row in request.json()["rows"]]
            request = request._replace(body=json.dumps({"rows": rows}).encode())
        if request.method == "POST" and _JOBS.search(request.path) and "resumable" not in request.path:
            response = self._start(request)
        else:
            response = super()._forward(request)
        return self._with_outcome(response) if "/jobs" in request.path else response

    def _start(self, request):
        # An upload has the job as the first of its parts.
        text = request.body[request.body.index(b"{") :].decode(errors="replace")
        job, _ = json.JSONDecoder().raw_decode(text)
        configuration = job["configuration"]
        if sql := configuration.get("query", {}).get("query"):
            rewritten = configuration | {"query": configuration["query"] | {"query": self.rewrite(sql)}}
            request = request._replace(body=json.dumps(job | {"configuration": rewritten}).encode())
        if configuration.get("dryRun"):
            return self._dry_run(request, sql)
        self.jobs.append(configuration)
        failure = self.job_rule(configuration) or self._over_cap(configuration.get("query", {}))
        if not failure:
            return super()._forward(request)
        # A harmless job takes the id, and is reported as the one that failed.
        harmless = job | {"configuration": {"query": {"query": "SELECT 1", "useLegacySql": False}}}
        response = self._post(_JOBS.search(request.path)[0], harmless)
        if response.status == 200:
            self._failed[job["jobReference"]["jobId"]] = configuration, failure
        return response

    def _dry_run(self, request, sql):
        response = super()._forward(request)
        if response.status != 200:
            return response
        job = json.loads(response.body)
        job["statistics"]["query"]["totalBytesProcessed"] = str(self.bytes_read(sql))
        return Response.of(200, job)

    def _over_cap(self, query):
        cap = query.get("maximumBytesBilled")
        if cap and (needed := self.bytes_read(query["query"])) > int(cap):
            words = f"Query exceeded limit for bytes billed: {cap}. {needed} or higher required."
            return "bytesBilledLimitExceeded", words
        return None

    def _with_outcome(self, response):
        job = json.loads(response.body) if response.status == 200 and response.body else {}
        if job.get("status") == {"state": "DONE"} and "query" in job["configuration"]:
            billed = self.bytes_read(job["configuration"]["query"]["query"])
            job["statistics"]["query"]["totalBytesBilled"] = str(billed)
            response = Response.of(200, job)
        if not (failed := self._failed.get(job.get("jobReference", {}).get("jobId"))):
            return response
        configuration, (reason, message) = failed
        status = {"state": "DONE", "errorResult": {"reason": reason, "message": message}}
        return Response.of(200, job | {"configuration": configuration, "status": status})

    def _post(self, path, body):
        reply = self._pool.request("POST", self.upstream + path, json=body)
        return Response(reply.status, reply.data, {"Content-Type": "application/json"})
