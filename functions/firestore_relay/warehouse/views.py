"""Defines a view, and builds the statement that creates it."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

from firestore_relay.adapters.bigquery import Table
from firestore_relay.settings.model import TableName
from firestore_relay.warehouse.sqltext import identifier, labels_option, literal, render

# BigQuery may respell a view's SQL, so a label records which definition a view was made from.
DEFINITION_LABEL = "firestore_relay"


class Predecessor(NamedTuple):
    """Recognises a view that the extension or its tools made, which has no label."""

    reads: tuple[TableName, ...]  # Its SQL names one of these.
    columns: tuple[str, ...] = ()  # It has all of these.

    def matches(self, view: Table) -> bool:
        """Returns whether the extension or its tools made this view."""
        return any(name.table in view.view_query for name in self.reads) and all(map(view.has, self.columns))


class View(NamedTuple):
    """Describes a view as it should be."""

    name: TableName
    query: str
    materialized: bool = False
    options: tuple[str, ...] = ()
    descriptions: Mapping[str, str | None] = {}  # If given, it has every column, in order.
    labels: tuple[tuple[str, str], ...] = ()
    takes_over: Predecessor | None = None

    @property
    def kind(self) -> str:
        """Returns the view's type as BigQuery's API names it."""
        return "MATERIALIZED_VIEW" if self.materialized else "VIEW"

    @property
    def fingerprint(self) -> str:
        """Returns a digest that changes whenever the definition does."""
        definition = (self.query, self.kind, self.options, self.descriptions)
        return hashlib.sha256(repr(definition + self.labels).encode()).hexdigest()[:16]

    def may_replace(self, existing: Table) -> bool:
        """Returns whether the existing table of this name is a view of ours, or one that we take over."""
        if existing.kind not in ("VIEW", "MATERIALIZED_VIEW"):
            return False
        is_predecessor = self.takes_over and self.takes_over.matches(existing)
        return DEFINITION_LABEL in existing.labels or bool(is_predecessor)

    @property
    def own_labels(self) -> dict[str, str]:
        """Returns the labels that say that the view is ours, and which definition it has."""
        return {DEFINITION_LABEL: self.fingerprint, **dict(self.labels)}

    def column_descriptions(self, existing: Table) -> dict[str, str]:
        """Returns this definition's descriptions, and the existing view's for the other columns."""
        pairs = [*((each.name, each.description) for each in existing.columns), *self.descriptions.items()]
        return {column: text for column, text in pairs if text}

    def statement(self, *, replace: bool, existing: Table | None = None) -> str:
        """Returns the CREATE statement, which keeps the `existing` view's description and labels."""
        kind = self.kind.replace("_", " ")
        labels, options = self.own_labels, list(self.options)
        if existing:
            labels |= {k: v for k, v in existing.labels.items() if not k.startswith(DEFINITION_LABEL)}
        if existing and existing.description:
            options.append(f"description = {literal(existing.description)}")
        columns = ",\n  ".join(
            identifier(name) + (f" OPTIONS (description = {literal(text)})" if text else "")
            for name, text in self.descriptions.items()
        )
        return render(
            "create_view",
            verb=f"OR REPLACE {kind}" if replace else f"{kind} IF NOT EXISTS",
            name=identifier(self.name),
            columns=f" (\n  {columns}\n)" if any(self.descriptions.values()) else "",
            options=", ".join([*options, labels_option(labels)]),
            query=self.query,
        )
