import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.api_core.exceptions import BadRequest, Conflict, NotFound
from google.cloud.bigquery import LoadJobConfig, QueryJobConfig, SchemaField, Table

from firestore_relay.warehouse.sqltext import literal
from tests.support import zetasql


@pytest.mark.parametrize("attempt", range(5))
def test_of_two_jobs_with_one_id_one_runs_and_the_other_meets_a_conflict(bq, project, attempt):
    """The lease on merges relies on this behaviour."""
    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(bq.query, "SELECT 1", job_id=project, job_retry=None) for _ in range(2)]

    assert {type(job.exception()) for job in jobs} == {type(None), Conflict}


def rows_of(bq, sql):
    return [row.values() for row in bq.query_and_wait(sql, job_retry=None)]


def test_appends_gives_what_arrived_by_any_way_even_if_it_is_gone(bq, project):
    bq.create_dataset("d")
    table = bq.create_table(Table(f"{bq.project}.d.x_raw_changelog", [SchemaField("n", "INTEGER")]))
    bq.insert_rows_json(table, [{"n": 0}])
    ((since,),) = rows_of(bq, "SELECT CURRENT_TIMESTAMP()")
    bq.insert_rows_json(table, [{"n": 1}])
    bq.load_table_from_json([{"n": 2}], table, job_config=LoadJobConfig(schema=table.schema)).result()
    rows_of(bq, "DELETE FROM d.x_raw_changelog WHERE n = 2")
    rows_of(bq, "ALTER TABLE d.x_raw_changelog ADD COLUMN s STRING")
    merge = "MERGE d.x_raw_changelog USING (SELECT 3 AS m) AS new_rows ON FALSE"
    rows_of(bq, f"{merge} WHEN NOT MATCHED THEN INSERT (n, s) VALUES (m, 'x')")
    appended = f"SELECT n, s FROM APPENDS(TABLE d.x_raw_changelog, TIMESTAMP '{since}', NULL) ORDER BY n"

    assert rows_of(bq, appended) == [(1, None), (2, None), (3, "x")]
    rows_of(bq, "TRUNCATE TABLE d.x_raw_changelog")
    assert rows_of(bq, appended) == []


def test_reserved_column_names_are_refused(bq):
    bq.create_dataset("d")
    with pytest.raises(BadRequest):
        bq.create_table(Table(f"{bq.project}.d.t", [SchemaField("_table__v_string", "STRING")]))
    with pytest.raises(BadRequest):
        rows_of(bq, "CREATE TABLE d.t AS SELECT 1 AS _File_x")


def test_json_is_read_as_zetasql_reads_it(bq):
    keys = ["a", 'q"', "0", "", "*", "$", "a.b/~", "back\\", "line\n"]
    values = [None, True, 1, 2.0, 2.5, 2**63 - 1, 2**63, 1e300, "1", [None, 1], {"0": 1}]
    documents = [*values, *({key: 7} for key in keys), {"a": {"b c": 1, "d": None}}]
    reads = [f"SAFE.{name}(j)" for name in ("BOOL", "INT64", "STRING")] + [
        "SAFE.FLOAT64(j) > 2",
        "ARRAY_LENGTH(JSON_KEYS(j, 1))",
        "ARRAY_LENGTH(JSON_QUERY_ARRAY(j))",
        "JSON_TYPE(JSON_QUERY_ARRAY(j)[SAFE_OFFSET(0)])",
        """ARRAY_LENGTH(JSON_KEYS(JSON_REMOVE(j, '$."a"."b c"', '$.x.y')['a'], 1))""",
        *(f"JSON_TYPE(j[{literal(key)}])" for key in keys),
    ]
    texts = " UNION ALL ".join(
        f"SELECT {n} AS n, PARSE_JSON({literal(json.dumps(each))}) AS j" for n, each in enumerate(documents)
    )
    sql = f"SELECT {', '.join(f'{read} AS c{n}' for n, read in enumerate(reads))} FROM ({texts}) ORDER BY n"

    assert rows_of(bq, sql) == [tuple(row.values()) for row in zetasql.evaluate(sql, {}, {})]


def test_one_statement_widens_two_columns_and_a_view_outlives_its_column(bq):
    bq.create_dataset("d")
    rows_of(bq, "CREATE TABLE d.t AS SELECT 1 AS a, 2 AS b, 3 AS c")
    rows_of(bq, "CREATE VIEW d.v AS SELECT c FROM d.t")

    rows_of(bq, "ALTER TABLE d.t ALTER COLUMN a SET DATA TYPE FLOAT64, ALTER COLUMN b SET DATA TYPE FLOAT64")
    rows_of(bq, "ALTER TABLE d.t DROP COLUMN c")

    assert [each.field_type for each in bq.get_table("d.t").schema] == ["FLOAT", "FLOAT"]
    assert bq.get_table("d.v").table_type == "VIEW"


def test_a_table_is_looked_up_afresh_after_each_kind_of_change(bq):
    def found():
        table = bq.get_table(name)
        return [each.name + "!" * (each.mode == "REQUIRED") for each in table.schema], table.num_rows

    name, (a, b) = f"{bq.project}.d.t", (SchemaField(each, "INTEGER") for each in "ab")
    bq.create_dataset("d")
    with pytest.raises(NotFound):
        found()
    bq.create_table(Table(name, [SchemaField("a", "INTEGER", "REQUIRED")]))
    assert found() == (["a!"], 0)
    bq.insert_rows_json(name, [{"a": 1}])
    assert found() == (["a!"], 1)
    bq.update_table(Table(name, [a, b]), ["schema"])
    assert found() == (["a", "b"], 1)
    rows_of(bq, "MERGE d.t USING (SELECT 2 AS n) AS s ON FALSE WHEN NOT MATCHED THEN INSERT (a) VALUES (n)")
    assert found() == (["a", "b"], 2)
    rows_of(bq, "-- A comment comes first.\nDELETE FROM d.t WHERE a = 1")
    assert found() == (["a", "b"], 1)
    rows_of(bq, "ALTER TABLE d.t DROP COLUMN a")
    assert found() == (["b"], 1)
    replacing = {"write_disposition": "WRITE_TRUNCATE"}
    bq.load_table_from_json([{"a": 1}] * 3, name, job_config=LoadJobConfig(schema=[a], **replacing)).result()
    assert found() == (["a"], 3)
    bq.query("SELECT 1 AS c", QueryJobConfig(destination=name, **replacing)).result()
    assert found() == (["c"], 1)
    bq.delete_dataset("d", delete_contents=True)
    with pytest.raises(NotFound):
        found()


def test_jobs_are_listed_newest_first_and_deleted_with_their_children(bq):
    first, script = bq.query("SELECT 1"), bq.query("SELECT 2; SELECT 3")
    script.result()

    def listed(**options):
        return [job.job_id for job in bq.list_jobs(min_creation_time=first.created, **options)]

    assert listed(state_filter="done")[:2] == [script.job_id, first.job_id]
    assert (len(listed(parent_job=script)), listed(state_filter="running")) == (2, [])
    bq.delete_job_metadata(script)
    assert (listed()[0], listed(parent_job=script)) == (first.job_id, [])
