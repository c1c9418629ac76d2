"""Analyzes and evaluates GoogleSQL with ZetaSQL, the front end that BigQuery is built on.

Local BigQuery accepts much invalid SQL and differs on bad input, so this is the stricter judge.
`tables` maps "project.dataset.table" to {column: type}.
"""

import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import cache
from unittest import mock

import wasmtime
from google.protobuf.message import DecodeError
from zetasql.core import wasm_client
from zetasql.core.exceptions import ServerError
from zetasql.wasi import get_wasm_path
from zetasql.wasi._pb2.zetasql.local_service import local_service_pb2 as service
from zetasql.wasi._pb2.zetasql.public import options_pb2, type_pb2

from firestore_relay.emulator import tools

InvalidSqlError = ServerError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ZETASQL_NAMES = {"FLOAT64": "DOUBLE", "FLOAT": "DOUBLE", "BOOLEAN": "BOOL", "INTEGER": "INT64"}
_BIGQUERY_NAMES = {"DOUBLE": "FLOAT64"}
_catalog_ids = {}


def check(sql, tables, arrays=(), scalars={}):  # noqa: B006
    """Raises InvalidSqlError unless the statement is valid. Gives a query's or view's {column: type}.

    `arrays` names its parameters, each an ARRAY<STRING>. `scalars` gives the types of the others.
    """
    kinds = dict.fromkeys(arrays, "ARRAY<STRING>") | scalars
    parameters = [{"name": name, "type": _type(kind)} for name, kind in kinds.items()]
    options = {"language_options": _language(), "query_parameters": parameters}
    request = service.AnalyzeRequest(
        sql_statement=sql, options=options, registered_catalog_id=_catalog_id(tables)
    )
    try:
        statement = _call("Analyze", request, service.AnalyzeResponse).resolved_statement
    except DecodeError:
        return None  # It is valid, and its tree is deeper than protobuf reads.
    columns = _output_columns(statement)
    if len({column.name.lower() for column in columns}) < len(columns):
        raise InvalidSqlError(3, "Duplicate column names in the result", sql)
    return {column.name: _type_name(column.column.type) for column in columns}


def evaluate(sql, tables, rows):
    """Returns a query's rows as dicts. `rows` maps a table's name to its rows. Geography is unsupported."""
    request = service.EvaluateQueryRequest(
        sql=sql,
        options={"language_options": _language(), "default_timezone": "UTC"},
        simple_catalog=_catalog(tables),
    )
    for name, columns in tables.items():
        data = request.table_content[name].table_data
        data.SetInParent()
        for row in rows.get(name, ()):
            data.row.add(cell=[_encode(row.get(column)) for column in columns])
    response = _call("EvaluateQuery", request, service.EvaluateQueryResponse)
    names = [column.name for column in response.prepared.columns]
    return [dict(zip(names, map(_decode, row.cell), strict=True)) for row in response.content.table_data.row]


def _call(method, request, response_type):
    return _client().call_grpc_func(f"ZetaSqlLocalService_{method}", request, response_type)


@cache
def _client():
    # Compiling the module takes over half a minute, and the package has no option for wasmtime's cache.
    folder = tools.cache_dir() / "wasmtime"
    folder.mkdir(parents=True, exist_ok=True)
    settings = folder.with_suffix(".toml")
    config = wasmtime.Config()
    # One worker compiles, and the other finds the result.
    with tools.cache_lock("wasmtime"), mock.patch.object(wasm_client, "Config", lambda: config):
        settings.write_text(f"[cache]\ndirectory = {json.dumps(str(folder), ensure_ascii=False)}\n", "utf-8")
        config.cache = str(settings)
        return wasm_client.WasmClient(str(get_wasm_path()))


@cache
def _language():
    """Returns the options that come nearest to BigQuery's dialect."""
    request = service.LanguageOptionsRequest(maximum_features=True)
    language = _call("GetLanguageOptions", request, type(service.AnalyzeRequest().options.language_options))
    features = [
        feature
        for feature in language.enabled_language_features
        if "JSON_TYPE_COMPARISON" not in options_pb2.LanguageFeature.Name(feature)
    ]
    return type(language)(
        product_mode=options_pb2.PRODUCT_EXTERNAL,
        enabled_language_features=[
            *features,
            options_pb2.FEATURE_CREATE_VIEWS_WITH_COLUMN_OPTIONS,
            options_pb2.FEATURE_ALTER_COLUMN_SET_DATA_TYPE,
        ],
        reserved_keywords=["QUALIFY"],
    )


def _catalog_id(tables):
    """Registers each set of tables once, since a catalog's built-in functions take 20 ms to set up."""
    if (key := repr(tables)) not in _catalog_ids:
        request = service.RegisterCatalogRequest(simple_catalog=_catalog(tables))
        _catalog_ids[key] = _call("RegisterCatalog", request, service.RegisterResponse).registered_id
    return _catalog_ids[key]


def _catalog(tables):
    return {
        "builtin_function_options": {"language_options": _language()},
        "table": [
            {
                "name": name,
                "serialization_id": number,
                "column": [
                    {
                        "name": column,
                        "type": _type(kind),
                        "is_writable_column": True,
                    }
                    for column, kind in columns.items()
                ],
            }
            for number, (name, columns) in enumerate(tables.items(), 1)
        ],
    }


def _type(kind):
    if kind.startswith("ARRAY<"):
        return {"type_kind": "TYPE_ARRAY", "array_type": {"element_type": _type(kind[6:-1])}}
    return {"type_kind": f"TYPE_{_ZETASQL_NAMES.get(kind, kind)}"}


def _output_columns(node):
    """A node is wrapped once for each of its base classes, and inherits fields through `parent`."""
    while node.DESCRIPTOR.oneofs:
        node = getattr(node, node.WhichOneof("node"))
    while not hasattr(node, "output_column_list") and hasattr(node, "parent"):
        node = node.parent
    return getattr(node, "output_column_list", [])


def _type_name(kind):
    if kind.type_kind == type_pb2.TYPE_ARRAY:
        return f"ARRAY<{_type_name(kind.array_type.element_type)}>"
    name = type_pb2.TypeKind.Name(kind.type_kind).removeprefix("TYPE_")
    return _BIGQUERY_NAMES.get(name, name)


def _encode(value):
    match value:
        case None:
            return {}
        case datetime():
            return {"timestamp_value": value}
        case date():
            return {"date_value": (value - _EPOCH.date()).days}
    return {{str: "string_value", bool: "bool_value", int: "int64_value"}[type(value)]: value}


def _decode(value):
    match value.WhichOneof("value"):
        case None:
            return None
        case "timestamp_value":
            return value.timestamp_value.ToDatetime(UTC)
        case "date_value":
            return _EPOCH.date() + timedelta(value.date_value)
        case "numeric_value":
            return Decimal(f"{int.from_bytes(value.numeric_value, 'little', signed=True)}E-9")
        case "json_value":
            return json.loads(value.json_value)
        case "array_value":
            return list(map(_decode, value.array_value.element))
        case field:
            return getattr(value, field)
