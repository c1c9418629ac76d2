"""Makes local BigQuery treat schemas as BigQuery does: reserved names, ALTER TABLE, and views."""

# mypy: disable-error-code="import-not-found"
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import duckdb
from local_bigquery.catalog import names, tables
from local_bigquery.engine import database
from local_bigquery.errors import BigQueryError
from local_bigquery.jobs.query import translate_view
from local_bigquery.sql import dialect, rules
from sqlglot import exp

_RESERVED = re.compile("_TABLE_|_FILE_|_PARTITION|_ROW_TIMESTAMP|__ROOT__|_COLIDENTIFIER", re.IGNORECASE)


def install() -> None:
    """Hooks into the checks of the API and of DDL, and into the look-up of a table's columns."""
    is_illegal = names._illegal
    names._illegal = lambda name: is_illegal(name) or bool(_RESERVED.match(name))
    rules.STATEMENT_RULES.insert(0, _check_result)
    tables.columns = partial(_columns, tables.columns)
    tables.update = partial(_update, tables.update)
    parser = dialect.BigQueryDialect.Parser
    parser.ALTER_PARSERS = {**parser.ALTER_PARSERS, "ALTER": _parse_alter_columns}


def _parse_alter_columns(parser: Any) -> list[Any]:
    """Parses an ALTER TABLE that alters several columns."""
    actions = [parser._parse_alter_table_alter()]
    while parser._match_text_seq(",", "ALTER"):
        actions.append(parser._parse_alter_table_alter())
    return actions


def _columns(columns: Callable[..., Any], *ids: str) -> Any:
    """Gives a broken view no columns, so that it can still be looked up, replaced and deleted."""
    try:
        return columns(*ids)
    except (BigQueryError, duckdb.Error):
        if [kind for _, kind, _ in database.objects(*ids)] != ["VIEW"]:
            raise
        return []


def _update(update: Callable[..., Any], project: str, dataset: str, table: str, body: Any, *rest: Any) -> Any:
    """Applies a view's new query, which local-bigquery would only store."""
    if body.view and body.view.query and tables.load(project, dataset, table).type == "VIEW":
        query = translate_view(project, dataset, body.view.query)
        database.execute(f"CREATE OR REPLACE VIEW {tables.name(project, dataset, table)} AS {query}")
    return update(project, dataset, table, body, *rest)


def _check_result(tree: Any, context: object) -> Any:
    if isinstance(tree, exp.Create) and isinstance(tree.expression, exp.Query):
        for name in filter(_RESERVED.match, tree.expression.named_selects):
            raise BigQueryError("invalidQuery", f"Illegal field name: {name}")
    return tree
