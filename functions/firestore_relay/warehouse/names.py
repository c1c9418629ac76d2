"""Reads the column document_name, in which some rows lack the root `projects/…/documents`.

Extension 0.2.0 to 0.2.2 wrote only the path, such as `users/ada`. Such a row belongs to the document at
that path in the export's database, so every reader completes the name first. Stored rows are not rewritten.

A changelog that several databases share (OTHER_SOURCES) does not tell whose such a row is. There the name
stays as it is, and a command that would give a wrong answer stops with `require_known_database`.
"""

import re

from firestore_relay.adapters.bigquery import BigQuery, Table
from firestore_relay.changelog.events import split_name
from firestore_relay.core.errors import RelayError
from firestore_relay.core.wording import count
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.scope import PATH, ROOT, is_bare_path, whole_table
from firestore_relay.warehouse.sqltext import identifier, literal


def full_name(export: Export, name: str) -> str:
    """Returns a stored document name with the export's root in front, if the name is only a path."""
    is_bare = re.fullmatch(PATH, name) and not re.match(f"{ROOT}/", name)
    return f"{export.root}/{name}" if is_bare and not export.other_roots else name


def split_stored_name(name: str) -> tuple[str, str]:
    """Splits a stored document name into its root and its path. The root is empty if the name has none."""
    return split_name(name) if re.match(f"{ROOT}/", name) else ("", name)


def full_name_sql(export: Export, column: str = "document_name") -> str:
    """Returns the SQL that does what `full_name` does. Use it for the target of a DELETE or a MERGE."""
    if export.other_roots:
        return column
    return f"IF({is_bare_path(column)}, CONCAT({literal(export.root + '/')}, {column}), {column})"


def with_full_names(export: Export, source: str) -> str:
    """Wraps a table, a subquery or a call of APPENDS so that its rows have full names."""
    if export.other_roots:
        return source
    return f"(SELECT * REPLACE ({full_name_sql(export)} AS document_name) FROM {source})"


def changelog_rows(export: Export, changelog: Table) -> str:
    """Returns what follows FROM to read all rows of the changelog, with full names."""
    table = whole_table(changelog)
    if export.other_roots or "document_name" not in export.clustering:
        return with_full_names(export, table)
    # A filter on a computed name cannot skip clustered blocks, so the usual rows bypass the computation.
    first, past = literal(f"{export.root}/"), literal(f"{export.root}0")  # "0" is the character after "/".
    usual = f"SELECT * FROM {table} WHERE document_name >= {first} AND document_name < {past}"
    rest = f"(SELECT * FROM {table} WHERE document_name < {first} OR document_name >= {past})"
    return f"({usual} UNION ALL SELECT * FROM {with_full_names(export, rest)})"


def require_known_database(bigquery: BigQuery, export: Export, changelog: Table) -> None:
    """Raises if a shared changelog has rows that are named by their path alone."""
    if rows := count_without_database(bigquery, export, changelog):
        raise RelayError(unknown_database_message(export, rows))


def count_without_database(bigquery: BigQuery, export: Export, changelog: Table) -> int:
    """Counts the rows of a shared changelog that are named by their path alone.

    This scans the column document_name, and only if OTHER_SOURCES is set. A transform may write such names
    on purpose, so an export with a transform is not checked.
    """
    if not export.other_roots or export.transform_url:
        return 0
    query = f"SELECT COUNT(*) AS found FROM {whole_table(changelog)} WHERE {is_bare_path()}"
    (row,) = bigquery.select(query)
    return int(row["found"])


def unknown_database_message(export: Export, rows: int) -> str:
    """Gives the user the statement that adds the root to the rows that `count_without_database` found."""
    return (
        f"{export.changelog} is shared with OTHER_SOURCES, and has {count(rows, 'row')} whose document_name "
        "names no database, as extension 0.2.0 to 0.2.2 wrote it. If such rows are this database's, run: "
        f"UPDATE {identifier(export.changelog)} "
        f"SET document_name = CONCAT({literal(export.root + '/')}, document_name) WHERE {is_bare_path()};"
    )


def unknown_source_advice(root: str) -> str:
    """Tells the user how to say whose rows those under an unlisted root, or without any root, are."""
    if not root:
        return (
            "Their document_name names no database, and OTHER_SOURCES share the table. "
            "`firestore-relay verify` prints the statement that completes the names."
        )
    return (
        f"Add {'/'.join(root.split('/')[1:4:2])} to FORMER_SOURCES if it is a former name of this database, "
        "or else to OTHER_SOURCES."
    )
