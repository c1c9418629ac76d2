"""Turns a command's paths into selections of documents, and finds the exports that hold them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from firestore_relay.adapters.bigquery import Table
from firestore_relay.adapters.firestore.names import can_exist
from firestore_relay.changelog.events import split_name
from firestore_relay.core.errors import SettingsError
from firestore_relay.settings.collections import collection_of
from firestore_relay.settings.model import Export, Settings, chosen_exports
from firestore_relay.settings.paths import CollectionPattern, Wildcard
from firestore_relay.warehouse.sqltext import literal

MAX_PATHS = 200  # Each is a condition of a query, whose text holds 1 MB.


class Selection(NamedTuple):
    """Selects a document or a collection, and all below it if `recursive`. The empty path is the root."""

    path: str
    recursive: bool

    def __str__(self) -> str:
        return self.path or "/"

    @property
    def segments(self) -> list[str]:
        """Returns the segments of the selection's path."""
        return self.path.split("/") if self.path else []

    @property
    def is_document(self) -> bool:
        """Tells whether the path names a document, and not a collection."""
        return bool(self.path) and len(self.segments) % 2 == 0

    def holds(self, path: str) -> bool:
        """Tells whether the document at this path is selected."""
        if self.recursive:
            return f"{path}/".startswith(f"{self.path}/".lstrip("/"))
        return self.path in (path, path.rpartition("/")[0])

    def meets(self, pattern: CollectionPattern) -> bool:
        """Tells whether a selected document can be in that collection."""
        if self.is_document and pattern.match(self.path) is not None:
            return True
        if self.recursive:
            return pattern.reaches(self.segments) and not pattern.excluded.around(f"{self.path}/id")
        return not self.is_document and pattern.match(f"{self.path}/id") is not None

    def below(self, pattern: CollectionPattern) -> CollectionPattern | None:
        """Returns what to scan for that collection's documents below the path, if there can be any."""
        if not self.recursive:
            return None if self.is_document else CollectionPattern(self.segments)
        if not pattern.reaches(self.segments):
            return None
        if len(pattern.literal_prefix) >= len(self.segments):
            return pattern
        return CollectionPattern([*self.segments, Wildcard("path", many=True)], excluded=pattern.excluded)

    def condition(self, root: str, changelog: Table, export: Export) -> str:
        """Returns the SQL condition for the selection's rows under that root."""
        name = f"{root}/{self.path}".removesuffix("/")
        itself = f"document_name = {literal(name)}"
        below = f"STARTS_WITH(document_name, {literal(name + '/')})"
        if self.recursive:
            return f"{itself} OR {below}"
        is_child = f"STRPOS(SUBSTR(document_name, {len(name) + 2}), '/') = 0"
        tests = [itself] if self.is_document else [below, is_child]
        is_clustered = export.collection.is_whole_database and changelog.has("collection")
        if is_clustered:
            collection = collection_of(self.path if self.is_document else f"{self.path}/id")
            tests.append(f"(collection = {literal(collection)} OR collection IS NULL)")
        return " AND ".join(tests)


def select(
    settings: Settings, export_name: str | None, paths: Iterable[str], recursive: bool
) -> tuple[list[Selection], list[Export]]:
    """Returns the paths in one spelling, and the exports that hold them. Raises if none holds one."""
    exports = chosen_exports(settings, export_name)
    selections = list(dict.fromkeys(Selection(_path(text, exports), recursive) for text in paths))
    if not 0 < len(selections) <= MAX_PATHS:
        raise SettingsError(
            f"Give from 1 to {MAX_PATHS} paths. A collection's path stands for all its documents."
        )
    for each in selections:
        if not (each.path or recursive):
            raise SettingsError("/ is the whole database, so it needs --recursive.")
        if not any(each.meets(export.collection) for export in exports):
            deeper = any(each._replace(recursive=True).meets(export.collection) for export in exports)
            exported = ", ".join(str(export.collection) for export in exports)
            fix = "Add --recursive for what is below it" if deeper else "Check its spelling and letter case"
            raise SettingsError(f"{each} is not exported. {fix}. The exports are: {exported}.")
    exports = [export for export in exports if any(each.meets(export.collection) for each in selections)]
    if len({export.database for export in exports}) > 1:
        names = ", ".join(export.name for export in exports)
        raise SettingsError(f"That is exported from several databases. Choose with --export: {names}.")
    return selections, exports


def is_first_to_cover(export: Export, exports: Sequence[Export], path: str) -> bool:
    """Tells whether this export handles the document. Of several that hold it, the first does."""
    return export.name == next((each.name for each in exports if each.covers(path)), None)


def actor_id(by: str | None) -> str | None:
    """Checks --by. An empty value, as from a shell variable that is not set, must not mean everybody."""
    if by is not None and not by.strip():
        raise SettingsError("--by is empty. Give an auth_id, as the command log shows it.")
    return by and by.strip()


def _path(text: str, exports: Sequence[Export]) -> str:
    if not text.strip():  # As from a shell variable that is not set.
        raise SettingsError("A path is empty. Name a document or a collection, such as users/ada.")
    path = text.strip().strip("/")
    root, rest = split_name(path)
    if any(root in export.own_roots for export in exports):
        path = rest
    if path and not (can_exist(path) or can_exist(f"{path}/id")):
        raise SettingsError(f"{text} is no path of a document or a collection, such as users/ada.")
    if any(
        part in ("*", "**") or (part[0], part[-1]) == ("{", "}") for part in filter(None, path.split("/"))
    ):
        raise SettingsError(f"{text} has a wildcard. Name the collection above it, and add --recursive.")
    return path
