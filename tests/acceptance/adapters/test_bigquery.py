"""The BigQuery adapter's jobs and tables, with the real client on local BigQuery."""

import io
import json
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from firestore_relay.adapters.bigquery import (
    BytesCapError,
    Column,
    StreamingBufferError,
    Table,
    TransientJobError,
    jobs,
)
from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import ConflictError, ServiceError
from firestore_relay.emulator.proxy import Fault
from firestore_relay.settings.model import TableName
from firestore_relay.warehouse.results import into_table
from tests.support import events, zetasql

NAME = TableName(events.PROJECT, "adapter", "numbers")
ADD = f"INSERT INTO `{NAME}` (n) VALUES (1)"
KEY = "projects/demo-keys/locations/us/keyRings/r/cryptoKeys/k"


@pytest.fixture
def client(bq, configure, monkeypatch):
    monkeypatch.setattr(jobs, "_FIRST_PAUSE", 0)
    client = configure(COLLECTION_PATH="posts").bigquery_in(NAME.project)
    client.create_dataset(NAME, "us")
    client.create_table(Table(NAME, [Column("n", "INTEGER")]))
    return client


@pytest.fixture
def key():
    return uuid.uuid4().hex


def load(client):
    client.load(NAME, io.BytesIO(b'{"n":1}\n'), 8)


@pytest.mark.parametrize(
    ("reason", "message"),
    [
        ("backendError", "Retrying may help"),
        ("jobRateLimitExceeded", "Too many table update operations"),
        ("invalidQuery", "Could not serialize access to table t due to concurrent update"),
    ],
)
def test_a_job_that_fails_for_a_passing_reason_is_done_again(reason, message, client, bigquery_proxy):
    for work in (lambda: client.execute(ADD), lambda: load(client), lambda: list(client.select("SELECT 1"))):
        bigquery_proxy.fail_jobs(reason, 2, message=message)
        work()
    assert (len(bigquery_proxy.jobs), client.table(NAME).rows) == (9, 2)


@pytest.mark.parametrize(("reason", "attempts"), [("backendError", 4), ("invalidQuery", 1)])
def test_attempts_are_bounded(reason, attempts, client, bigquery_proxy):
    bigquery_proxy.fail_jobs(reason, 100)
    with pytest.raises(ServiceError):
        client.execute(ADD)
    assert len(bigquery_proxy.jobs) == attempts


@pytest.mark.parametrize("work", [lambda client: client.execute(ADD), load], ids=["statement", "load"])
def test_a_lost_reply_does_not_do_the_work_twice(work, client, bigquery_proxy):
    faults = iter([Fault(drop_reply=True)])
    bigquery_proxy.rule = lambda request: next(faults, None) if request.method == "POST" else None
    work(client)
    assert client.table(NAME).rows == 1


def test_a_job_id_gets_one_attempt(client, key, bigquery_proxy):
    bigquery_proxy.fail_jobs("backendError", 1)
    with pytest.raises(TransientJobError):
        client.execute(ADD, job_id=key)
    with pytest.raises(ConflictError):
        client.execute(ADD, job_id=key)


def test_work_with_a_key_is_done_once_by_any_number_of_callers(client, key):
    with ThreadPoolExecutor(3) as pool:
        outcomes = list(pool.map(lambda _: client.run(ADD, key=key, location="US"), range(3)))

    assert outcomes == [1, 1, 1]
    assert client.table(NAME).rows == 1


def test_a_key_moves_on_from_a_failed_attempt(client, key, bigquery_proxy):
    bigquery_proxy.fail_jobs("accessDenied", 1)
    with pytest.raises(ServiceError, match="grant roles"):
        client.run(ADD, key=key, location="US")

    assert client.run(ADD, key=key, location="US") == client.run(ADD, key=key, location="US")
    assert (len(bigquery_proxy.jobs), client.table(NAME).rows) == (2, 1)


def test_a_job_can_be_started_and_polled(client, key, bigquery_proxy):
    running = {
        "jobReference": {"projectId": NAME.project, "jobId": "j"},
        "configuration": {"query": {"query": ADD}},
        "status": {"state": "RUNNING"},
    }
    bigquery_proxy.inject(Fault(path="/jobs", status=200, body=running))
    assert client.run(ADD, key=key, location="US", until=Deadline(0)) is None
    with pytest.raises(ServiceError, match="ran out"):
        client.within(Deadline(0.5)).execute(ADD)


def test_a_cap_stops_the_query_and_says_what_it_takes(client, bigquery_proxy):
    bigquery_proxy.bytes_read = lambda sql: 2000
    with pytest.raises(BytesCapError, match="at least 2000"):
        client.capped(1000).within(Deadline(60)).execute(ADD)

    assert client.capped(1000).dry_run(ADD) == 2000
    assert client.table(NAME).rows == 0
    assert client.capped(2000).execute(ADD) == 1


def test_the_streaming_buffer_has_an_error_of_its_own(client, bigquery_proxy):
    words = "UPDATE or DELETE statement over table t would affect rows in the streaming buffer"
    bigquery_proxy.fail_jobs("invalidQuery", 1, message=words)
    with pytest.raises(StreamingBufferError):
        client.execute(f"DELETE FROM `{NAME}` WHERE TRUE")


def test_parameters_stay_values(client):
    given = {"text": "it's `a`", "n": 3, "yes": True, "time": datetime.now(UTC), "names": ["a'"], "none": []}
    query = "SELECT " + ", ".join(f"@{name} AS {name}" for name in given)
    assert list(client.select(query, parameters=given)) == [given]


def test_a_saved_result_expires_and_is_read_in_slices(client, configure, bigquery_proxy):
    services = configure(KMS_KEY_NAME=KEY)
    export = services.settings.exports["default"]
    result = NAME._replace(table="numbers_result")
    query = "SELECT n FROM UNNEST(GENERATE_ARRAY(0, 99)) AS n ORDER BY n"
    client.execute(into_table(client, export, result, query, timedelta(hours=2)))

    assert timedelta(hours=1) < client.table(result).expires - datetime.now(UTC) <= timedelta(hours=2)
    assert [row["n"] for row in client.rows(result, 5, 60)] == list(range(5, 60))
    assert [row["n"] for row in client.rows(result, 98, 500)] == [98, 99]
    assert client.tables(NAME._replace(table="numbers_")) == [result]
    assert [row["n"] for row in client.select(query)] == list(range(100))
    encrypted = into_table(services.bigquery(export), export, result, query)
    assert f"kms_key_name = '{KEY}'" in encrypted
    assert zetasql.check(encrypted, {}) == {"n": "INT64"}
    assert client.tables(NAME._replace(dataset="absent")) == []


def test_wide_rows_after_narrow_ones_are_not_all_held_at_once(client, bigquery_proxy):
    query = "SELECT n, REPEAT('x', IF(n < 8, 1, 900000)) AS text FROM UNNEST(GENERATE_ARRAY(0, 24)) AS n"
    requests = []
    bigquery_proxy.rule = requests.append

    pages = Counter(len(requests) for _ in client.select(f"{query} ORDER BY n"))

    assert list(pages.values()) == [8, 11, 4, 2]


def test_a_short_result_comes_at_once_and_a_location_is_asked_for_once(client, bigquery_proxy):
    requests = []
    bigquery_proxy.rule = requests.append

    assert list(client.select("SELECT 1 AS n")) == [{"n": 1}]
    assert client.dataset_location(NAME) == client.capped(1).dataset_location(NAME) == "us"
    assert len([each for each in requests if "/jobs" not in each.path]) == 2


def test_a_table_reports_its_key_without_the_version_and_its_partitions(client, bq, bigquery_proxy):
    table = bq.get_table(str(NAME)).to_api_repr() | {
        "encryptionConfiguration": {"kmsKeyName": f"{KEY}/cryptoKeyVersions/3"},
        "timePartitioning": {"type": "HOUR", "expirationMs": "86400000"},
        "numPartitions": "24",
    }
    bigquery_proxy.inject(Fault(status=200, body=json.loads(json.dumps(table))))
    found = client.table(NAME)
    assert (found.kms_key, found.partitions, found.partition_expiry) == (KEY, 24, timedelta(days=1))


def test_jobs_carry_our_label_and_report_what_they_were_billed(client, bigquery_proxy, key):
    billed = []
    bigquery_proxy.bytes_read = lambda sql: 7
    metered = client.metered(billed.append)

    metered.execute(ADD)
    metered.execute(ADD, job_id=key)
    list(metered.select("SELECT 1"))
    load(metered)

    assert [job["labels"] for job in bigquery_proxy.jobs] == [{"application": "firestore-relay"}] * 4
    assert billed == [7, 7, 7]


def test_a_call_is_retried_until_a_deadline_but_not_within_one(client, bigquery_proxy):
    unavailable = {"error": {"code": 503, "errors": [{"reason": "backendError"}]}}
    faults = iter([Fault(status=503, body=unavailable)] * 2)
    bigquery_proxy.rule = lambda request: next(faults, None)

    with pytest.raises(ServiceError, match="503"):
        client.within(Deadline(20)).table(NAME)
    assert client.until(Deadline(20)).table(NAME).name == NAME


def test_tables_are_listed_by_label_and_overwritten_once_for_a_key(client, key):
    table = Table(NAME._replace(table="marked"), [Column("n", "INTEGER")], labels={"mark": "x"})
    client.create_table(table)

    for text in (b'{"s":"first"}', b'{"s":"second"}'):
        client.overwrite(table._replace(columns=[Column("s", "STRING")]), text, key=key)

    assert client.tables(NAME._replace(table=""), label="mark") == [table.name]
    assert list(client.rows(table.name)) == [{"s": "first"}]
