"""Has ZetaSQL judge the statements that the product sends, against the tables as they were at that moment."""

import re
from contextlib import suppress

from google.api_core.exceptions import NotFound

from tests.support import zetasql

_TABLE = re.compile(r"`([\w-]+\.\w+\.\w+)`")
# APPENDS is BigQuery's own, so its table stands in for it.
_APPENDS = re.compile(r"APPENDS\(TABLE (`[^`]+`), TIMESTAMP '[^']+', NULL\)")


class JudgedSql:
    """Records each statement that passes the proxy from now on."""

    def __init__(self, bq, proxy):
        self._bq, self._seen = bq, {}
        proxy.job_rule = self._record

    def check(self, *kinds):
        """Raises unless all are valid, and each of those texts is in one."""
        for sql, tables, parameters in self._seen.values():
            zetasql.check(
                _APPENDS.sub(r"(SELECT *, CURRENT_TIMESTAMP() AS _CHANGE_TIMESTAMP FROM \1)", sql),
                tables,
                scalars=parameters,
            )
        for words in kinds:
            assert any(words in sql for sql, _, _ in self._seen.values()), words

    def _record(self, job):
        query = job.get("query", {})
        shape = re.sub(r"[0-9a-f]{32}|TIMESTAMP '[^']+'", "", query.get("query", ""))
        if shape and shape not in self._seen:
            types = {each["name"]: each["parameterType"] for each in query.get("queryParameters", ())}
            parameters = {n: "ARRAY<STRING>" if t["type"] == "ARRAY" else t["type"] for n, t in types.items()}
            self._seen[shape] = query["query"], self._tables(query["query"]), parameters

    def _tables(self, sql):
        tables = {}
        for name in set(_TABLE.findall(sql)):
            with suppress(NotFound):
                tables[name] = {
                    field.name: f"ARRAY<{field.field_type}>" if field.mode == "REPEATED" else field.field_type
                    for field in self._bq.get_table(name).schema
                }
        return tables
