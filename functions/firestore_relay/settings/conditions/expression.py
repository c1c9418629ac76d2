"""Compiles a condition, and evaluates it for the users of a document."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from cel_expr_python import cel

from firestore_relay.settings.conditions import syntax
from firestore_relay.settings.conditions.reads import ID_VARIABLES, Ids, projection, reads
from firestore_relay.settings.values import FieldPath

MAX_CHARACTERS, MAX_LOOP_DEPTH, MAX_STEPS = 2000, 3, 1_000_000

Fields = Mapping[str, Any]

_ENVIRONMENT = cel.NewEnv(
    variables={
        "data": cel.Type.Map(cel.Type.STRING, cel.Type.DYN),
        "customer": cel.Type.Map(cel.Type.STRING, cel.Type.DYN),
        "path": cel.Type.Map(cel.Type.STRING, cel.Type.STRING),
        **dict.fromkeys(ID_VARIABLES, cel.Type.STRING),
    }
)
_FALSE = "is false"


class Expression:
    """Compiles a condition, and raises ValueError for one that is too large or could never hold."""

    def __init__(self, text: str) -> None:
        tree = _checked_tree(text)
        self.text = text
        self._clauses = [_Clause(each) for each in _clause_texts(text, tree)]
        self._tree = tree
        paths = [read.path for clause in self._clauses for read in clause.reads]
        self.variables = {path[0] for path in paths}
        self.wildcards = {path[1] for path in paths if path[0] == "path" and path[1:]}
        # The top-level fields that it reads of the document and of the customer. None stands for all.
        self.data_fields, self.customer_fields = (
            {path[1] if path[1:] else None for path in paths if path[0] == variable}
            for variable in ("data", "customer")
        )

    def reads_entries_of(self, field: FieldPath) -> bool:
        """Says whether the condition reads a value of this map, as `data.members[uid]` does."""
        return any(
            node[:2] == ("call", "_[_]")
            and node.children[1].kind == "variable"
            and syntax.field_path(node.children[0]) == ("data", *field)
            for node in self._tree.walk()
        )

    def on(
        self,
        data: Fields,
        wildcards: Mapping[str, str],
        customer: Callable[[str], Fields | None] = lambda _: None,
    ) -> "BoundExpression":
        """Binds the condition to one document. `customer` returns a customer's document, if there is one."""
        return BoundExpression([_BoundClause(each, data, wildcards, customer) for each in self._clauses])


class BoundExpression:
    """Evaluates a condition on one document, for any number of its users and customers."""

    def __init__(self, clauses: list["_BoundClause"]) -> None:
        self._clauses = clauses

    def refusal(self, uid: str, customer_id: str = "") -> str | None:
        """Returns why the condition does not hold, or None if it does. The reason may quote the document."""
        reasons = [clause.refusal(uid, customer_id) for clause in self._clauses]
        return _FALSE if _FALSE in reasons else next(filter(None, reasons), None)

    def refusal_with_values(self, uid: str, customer_id: str = "") -> str | None:
        """Gives the refusal, and for a false condition what its false clauses read of the document."""
        if (reason := self.refusal(uid, customer_id)) != _FALSE:
            return reason
        false = [clause for clause in self._clauses if clause.refusal(uid, customer_id) == _FALSE]
        values = {key: value for clause in false for key, value in clause.read(uid, customer_id).items()}
        return f"{reason} for {json.dumps(values, ensure_ascii=False):.200}" if values else reason

    def basis(self, uid: str, customer_id: str) -> object:
        """Returns a value that changes whenever an edit could alter the outcome, for any customer."""
        return [clause.basis(uid, customer_id) for clause in self._clauses]


class _Clause:
    """Compiles one operand of the outermost &&. If it reads no uid, one outcome serves all users."""

    def __init__(self, text: str) -> None:
        self.program = _ENVIRONMENT.compile(text)
        self.reads = list(reads(_tree(text), {name: name for name in ID_VARIABLES}))
        self.variables = {read.path[0] for read in self.reads}

    def projection(self, variable: str, document: Fields | None) -> Callable[[Ids], Any]:
        return projection(document, [read for read in self.reads if read.path[0] == variable])


class _BoundClause:
    def __init__(
        self,
        clause: _Clause,
        data: Fields,
        wildcards: Mapping[str, str],
        customer: Callable[[str], Fields | None],
    ) -> None:
        self._clause = clause
        self._wildcards = wildcards
        self._data = clause.projection("data", data)
        self._customer = cache(lambda customer_id: clause.projection("customer", customer(customer_id)))
        self._refusals: dict[tuple[str, ...], str | None] = {}
        self._digests: dict[tuple[str, ...], int] = {}

    def refusal(self, uid: str, customer_id: str) -> str | None:
        ids = self._ids(uid, customer_id)
        if (key := tuple(ids.values())) not in self._refusals:
            self._refusals[key] = self._evaluate(ids)
        return self._refusals[key]

    def basis(self, uid: str, customer_id: str) -> object:
        if "customer" not in self._clause.variables:
            return self.refusal(uid, customer_id)
        ids = self._ids(uid, customer_id)
        if (key := tuple(ids.values())) not in self._digests:
            self._digests[key] = hash(json.dumps(self._data(ids), sort_keys=True))
        return self._digests[key]

    def read(self, uid: str, customer_id: str) -> Fields:
        values: Fields = self._data(self._ids(uid, customer_id))
        return values

    def _ids(self, uid: str, customer_id: str) -> Ids:
        """Returns the ids, and blanks any that the clause ignores, so that its outcomes are shared."""
        read = self._clause.variables
        return {
            "uid": uid if "uid" in read else "",
            "customerId": customer_id if read & {"customerId", "customer"} else "",
        }

    def _evaluate(self, ids: Ids) -> str | None:
        variables = {"data": self._data(ids), "path": self._wildcards, **ids}
        if "customer" in self._clause.variables:
            variables["customer"] = self._customer(ids["customerId"])(ids)
        try:
            result = self._clause.program.eval(data=variables)
            kind, value = str(result.type()), result.value()
        except Exception as error:  # Whatever a document holds, it must not block the user's others.
            kind, value = "ERROR", error
        if kind == "ERROR":
            return f"fails ({value})"
        return None if value is True else _FALSE if value is False else f"gives a {kind}, not true"


def _tree(text: str) -> syntax.Node:
    return syntax.syntax_tree(_ENVIRONMENT.compile(text, disable_check=True).serialize())


def _checked_tree(text: str) -> syntax.Node:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"a condition has at most {MAX_CHARACTERS:,} characters")
    try:
        # Checking the types of many loops already takes exponential memory, so the limits come first.
        tree = _tree(text)
        if syntax.loop_depth(tree) > MAX_LOOP_DEPTH or syntax.steps(tree) > MAX_STEPS:
            raise ValueError(
                f"nest or chain all, exists, filter and map at most {MAX_LOOP_DEPTH} deep, and let them "
                f"take at most {MAX_STEPS:,} steps over lists that are written out"
            )
        kind = _ENVIRONMENT.compile(text).return_type()
    except RuntimeError as error:
        raise ValueError(_mistake(str(error))) from None
    if kind not in (cel.Type.BOOL, cel.Type.DYN):
        raise ValueError("this is never true or false; compare something, as in data.role == 'admin'")
    if syntax.treats_a_field_as_a_time(tree):
        raise ValueError(
            "a document's timestamp is a map here, so this comparison cannot work; use its seconds, "
            "as in timestamp(data.since._seconds) > timestamp('2026-01-01T00:00:00Z')"
        )
    return tree


def _clause_texts(text: str, tree: syntax.Node) -> list[str]:
    """Cuts the text at each && before which it is a whole expression, unless that changes its meaning."""
    texts, found, start = [], [], 0
    for cut in re.finditer(r"&&|\Z", text):
        with suppress(RuntimeError):  # It stands within brackets or quotes.
            found += syntax.operands(_tree(text[start : cut.start()]), "_&&_")
            texts.append(text[start : cut.start()])
            start = cut.end()
    return texts if found == syntax.operands(tree, "_&&_") else [text]


def _mistake(message: str) -> str:
    text = message.removeprefix("INVALID_ARGUMENT: ").removesuffix(" [INVALID_ARGUMENT]")
    hint = "use CEL over data, path, uid, customerId and customer"
    if "'now'" in text or "'request'" in text:
        hint += "; there is no now: to end access at a time, set CLAIMS_EXPIRY_FIELD"
    return f"{hint}. " + text.replace("ERROR: <input>:", "At ").replace("\n", "\n    ")
