"""Makes local BigQuery refuse the column names that BigQuery reserves."""

# mypy: disable-error-code="import-not-found"
import re
from typing import Any

from local_bigquery.catalog import names
from local_bigquery.errors import BigQueryError
from local_bigquery.sql import rules
from sqlglot import exp

_RESERVED = re.compile("_TABLE_|_FILE_|_PARTITION|_ROW_TIMESTAMP|__ROOT__|_COLIDENTIFIER", re.IGNORECASE)


def install() -> None:
    """Extends the check of the API and of DDL, and adds one for the result of CREATE … AS SELECT."""
    is_illegal = names._illegal
    names._illegal = lambda name: is_illegal(name) or bool(_RESERVED.match(name))
    rules.STATEMENT_RULES.insert(0, _check_result)


def _check_result(tree: Any, context: object) -> Any:
    if isinstance(tree, exp.Create) and isinstance(tree.expression, exp.Query):
        for name in filter(_RESERVED.match, tree.expression.named_selects):
            raise BigQueryError("invalidQuery", f"Illegal field name: {name}")
    return tree
