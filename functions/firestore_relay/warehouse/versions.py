"""Defines a document's versions, for the history views, `log` and `restore`.

- An event that was delivered twice is one version. It has the later timestamp, as in the latest view, so a
  document's last version is always its latest row.
- An IMPORT is a reading of the document, so each counts at its own time, whatever its event id. One that
  finds what was known already is no change.
"""

from collections.abc import Iterable

from firestore_relay.adapters.bigquery import Table
from firestore_relay.settings.columns import AUDIT_COLUMNS, OLD_UPDATE_TIME
from firestore_relay.warehouse.latest import RANK
from firestore_relay.warehouse.sqltext import column_list, render


def versions_clause(rows: str, *, has_types: bool) -> str:
    """Returns a WITH clause whose table `versions` has each event once, with its neighbours.

    `rows` is a query for changelog rows. It selects at least document_name, timestamp, event_id, operation
    and data, and data_types if `has_types`. `versions` has those columns, and beside them relay_number,
    relay_is_change, relay_previous_time, relay_next_time, relay_previous_data and relay_previous_types.
    """
    return render(
        "versions", rows=rows, rank=RANK, types="data_types" if has_types else "CAST(NULL AS STRING)"
    )


def valid_periods_query(rows: str, columns: Iterable[str], *, has_types: bool) -> str:
    """Returns a query for each version of `rows` that is no deletion, with its valid_from and valid_to."""
    versions = versions_clause(rows, has_types=has_types)
    return render("valid_periods", versions=versions, columns=column_list(columns))


def audit_column_list(changelog: Table) -> str:
    """Returns a select list of the audit columns and old_update_time, with NULL for any that is missing."""
    # Without all four, one of these names may be that of a partition column.
    is_audited = all(map(changelog.has, AUDIT_COLUMNS))
    return ", ".join(
        name if is_audited and changelog.has(name) else f"CAST(NULL AS {column.type}) AS {name}"
        for name, column in (AUDIT_COLUMNS | OLD_UPDATE_TIME).items()
    )
