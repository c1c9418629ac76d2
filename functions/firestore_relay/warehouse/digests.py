"""Builds the SQL that finds rows by digests, so that no statement or parameter holds a path or a uid."""

from firestore_relay.changelog.digest import KEY_LENGTH
from firestore_relay.warehouse.scope import PATH, ROOT
from firestore_relay.warehouse.sqltext import literal


def key_sql(text: str) -> str:
    """Returns the SQL for the digest of an expression's value, as `key_of` computes it."""
    return f"SUBSTR(TO_HEX(SHA256({text})), 1, {KEY_LENGTH})"


def path_sql(start: str = f"{PATH}$", column: str = "document_name") -> str:
    """Returns the SQL for the path in a document name, with or without a root, or NULL if it holds none.

    With the pattern `start`, the SQL gives only the part of the path that matches it.
    """
    without_root = f"REGEXP_REPLACE({column}, {literal(f'^{ROOT}/')}, '')"
    return f"REGEXP_EXTRACT({without_root}, {literal(f'(?s)^({start})')})"
