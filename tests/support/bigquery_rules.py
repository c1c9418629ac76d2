"""Adds what local BigQuery lacks: a streaming buffer that DML cannot touch."""

from google.cloud.bigquery import LoadJobConfig, QueryJobConfig

from tests.support import changelogs

BUFFERED = "The statement would affect rows in the streaming buffer, which is not supported"


class StreamingBuffer:
    """Fails a DELETE that would remove one of the events in `fresh`."""

    def __init__(self, bq, proxy, export):
        self.fresh = set()
        self._bq, self._start = bq, f"DELETE FROM `{export.changelog}`"
        proxy.job_rule = self._judge

    def _judge(self, job):
        query = job.get("query", {})
        if not query.get("query", "").startswith(self._start):
            return None
        config = QueryJobConfig.from_api_repr({"query": {"queryParameters": query["queryParameters"]}})
        affected = self._bq.query(query["query"].replace("DELETE", "SELECT event_id", 1), config).result()
        return ("invalidQuery", BUFFERED) if self.fresh & {row[0] for row in affected} else None


def load(bq, table, rows):
    """Unlike streaming, this keeps repeated rows and is quick."""
    config = LoadJobConfig(schema=bq.get_table(str(table)).schema)
    bq.load_table_from_json(changelogs.as_json(rows), str(table), job_config=config).result()
