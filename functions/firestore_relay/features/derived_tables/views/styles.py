"""Keeps in a view's labels how it reads values, and which columns it adds."""

from collections.abc import Sequence
from typing import NamedTuple

from firestore_relay.adapters.bigquery import Table
from firestore_relay.warehouse.views import DEFINITION_LABEL

_LABELS = ("firestore_relay_convert", "firestore_relay_extra_columns")


class Style(NamedTuple):
    """Holds the choices of `views create` that apply to all of a file's views."""

    convert: bool = False  # "12" then counts as a number and 12 as a string, as in fs-bq-schema-views.
    extra_columns: bool = False

    @property
    def labels(self) -> tuple[tuple[str, str], ...]:
        """Returns the labels by which a view remembers them."""
        return tuple((label, "true") for label, is_on in zip(_LABELS, self, strict=True) if is_on)


def kept_style(existing: Sequence[Table], convert: bool | None, extra_columns: bool | None) -> Style:
    """Returns the views' style, changed by the flags. A view that fs-bq-schema-views made converts."""
    converts, has_extras = (any(label in view.labels for view in existing) for label in _LABELS)
    converts = converts or any(DEFINITION_LABEL not in view.labels for view in existing)
    return Style(
        converts if convert is None else convert, has_extras if extra_columns is None else extra_columns
    )
