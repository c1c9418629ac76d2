"""Corrects local BigQuery's translation of the JSON operators and functions that typed tables use."""

# mypy: disable-error-code="import-not-found"
import json
import re
from contextlib import suppress
from typing import Any

from local_bigquery.engine import database
from local_bigquery.jobs import merge
from local_bigquery.sql import rules
from local_bigquery.sql.dialect import macro
from local_bigquery.sql.rules.typing import TEXT, _schema, kind
from sqlglot import exp

_MACROS = r"""
CREATE MACRO bq.main._json_field(j, pointer) AS json_extract(j, pointer);
CREATE MACRO bq.main._json_digits_field(j, pointer) AS
  CASE WHEN json_type(j) = 'OBJECT' THEN json_extract(j, pointer) END;
CREATE MACRO bq.main._json_members(j) AS CASE WHEN json_type(j) = 'ARRAY' THEN json_extract(j, '$[*]') END;
CREATE MACRO bq.main._json_own_keys(j) AS list_sort(list_transform(
  json_keys(j), lambda key: CASE WHEN regexp_matches(key, '[."]') THEN to_json(key)::VARCHAR ELSE key END
));
CREATE MACRO bq.main._safe_bool(j) AS CASE WHEN json_type(j) = 'BOOLEAN' THEN j::VARCHAR = 'true' END;
CREATE MACRO bq.main._safe_string(j) AS CASE WHEN json_type(j) = 'VARCHAR' THEN j ->> '$' END;
CREATE MACRO bq.main._safe_float64(j) AS
  CASE WHEN json_type(j) IN ('BIGINT', 'UBIGINT', 'DOUBLE') THEN TRY_CAST(j::VARCHAR AS DOUBLE) END;
CREATE MACRO bq.main._safe_int64(j) AS CASE
  WHEN json_type(j) IN ('BIGINT', 'UBIGINT') THEN TRY_CAST(j::VARCHAR AS BIGINT)
  WHEN json_type(j) = 'DOUBLE' AND TRY_CAST(j::VARCHAR AS DOUBLE) % 1 = 0
    THEN TRY_CAST(TRY_CAST(j::VARCHAR AS DOUBLE) AS BIGINT)
END;
"""
_STEP = re.compile(r'\."((?:[^"\\]|\\.)*)"|\.([^.\[]+)|\[(\d+)\]', re.DOTALL)


def install() -> None:
    """Adds the macros, and the rules that put them in place of the shipped translation."""
    database.execute(_MACROS)
    database.connection().create_function(
        "_json_without", _without, ["VARCHAR", "VARCHAR"], "VARCHAR", null_handling="default"
    )
    database.execute("CREATE MACRO bq.main._json_remove(j, path) AS _json_without(j::VARCHAR, path)::JSON")
    rules.STATEMENT_RULES.insert(0, _correct)
    rules.STATEMENT_RULES.append(_mark_text)
    rules.NODE_RULES.insert(0, _members)
    # A MERGE is turned back into text first, which `SAFE.` and named arguments do not survive.
    run = merge.run
    merge.run = lambda cursor, tree, context: run(cursor, _correct(tree, context), context)


def _correct(tree: Any, context: object) -> Any:
    for node in reversed(list(tree.find_all(exp.Bracket, exp.SafeFunc, exp.Anonymous))):  # Inner ones first.
        if corrected := _corrected(node):
            node.replace(corrected)
    return tree


def _corrected(node: Any) -> Any:
    if isinstance(node, exp.Bracket):
        key = node.expressions[0]
        if not key.is_string:
            return None
        # A JSON Pointer reaches every key, but takes one of digits for a position in an array too.
        pointer = exp.Literal.string("/" + key.name.replace("~", "~0").replace("/", "~1"))
        return macro("_json_digits_field" if key.name.isdigit() else "_json_field", node.this, pointer)
    if isinstance(node, exp.SafeFunc):
        call = node.this
        if isinstance(call, exp.String) and not call.args.get("zone") and _may_be_json(call.this):
            return macro("_safe_string", call.this)
        if _name(call) in ("bool", "int64", "float64") and len(call.expressions) == 1:
            return macro(f"_safe_{_name(call)}", *call.expressions)
    elif _name(node) == "json_keys" and [each.name for each in node.expressions[1:]] == ["1"]:
        return macro("_json_own_keys", node.expressions[0])
    elif _name(node) == "json_remove":
        value, *paths = node.expressions
        for path in paths:
            value = macro("_json_remove", value, path)
        return value
    return None


def _name(node: Any) -> str:
    return str(node.name).removeprefix("bq.main.") if isinstance(node, exp.Anonymous) else ""


def _may_be_json(node: Any) -> bool:
    """Returns whether STRING's argument may be JSON. A TIMESTAMP needs `SAFE.` only if it is a literal."""
    return not isinstance(node, exp.Cast | exp.CurrentTimestamp) or node.is_type("JSON")


def _mark_text(tree: Any, context: object) -> Any:
    """Restores the type that a STRING column loses in `SELECT * REPLACE`, so it is not taken for JSON."""
    read = [node.this for node in tree.find_all(exp.JSONExtract, exp.JSONExtractArray)]
    if columns := [each for each in read if isinstance(each, exp.Column) and kind(each) not in TEXT]:
        tables = (
            table for project in _schema(tree).values() for d in project.values() for table in d.values()
        )
        texts = {name for table in tables for name, declared in table.items() if declared == "STRING"}
        texts -= {alias.alias for alias in tree.find_all(exp.Alias) if not isinstance(alias.this, exp.Column)}
        for column in columns:
            if column.name in texts:
                column.type = exp.DataType.build("TEXT")
    return tree


def _members(node: Any, context: object) -> Any:
    """Makes JSON_QUERY_ARRAY give NULL for anything but an array, and keep a JSON null as a member."""
    if not isinstance(node, exp.JSONExtractArray) or kind(node.this) in TEXT:
        return node
    path = node.args.get("expression")
    return macro("_json_members", node.this) if not path or len(path.expressions) == 1 else node


def _without(text: str, path: str) -> str:
    document = inner = json.loads(text)
    *parents, last = (
        int(step[3]) if step[3] else step[2] or step[1].replace('\\"', '"') for step in _STEP.finditer(path)
    )
    with suppress(LookupError, TypeError):  # The path leads nowhere.
        for key in parents:
            inner = inner[key]
        del inner[last]
    return json.dumps(document, ensure_ascii=False, separators=(",", ":"))
