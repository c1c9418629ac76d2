"""Keeps hidden fields out of a restore: rows lack them or hold a hash, so only live values are real."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import orjson

from firestore_relay.adapters.firestore.trees import Leaf, Tree, Version, data_of, tree_of
from firestore_relay.changelog.data_types import after_hiding, hash_lookalikes
from firestore_relay.changelog.redaction import keyed_hash, redacted
from firestore_relay.features.timeline.differences import Difference, differences
from firestore_relay.settings.field_entries import FieldEntry
from firestore_relay.settings.model import Export
from firestore_relay.settings.privacy import HiddenFields, Privacy
from firestore_relay.settings.selectors import only_fields, without_fields

_HASH = re.compile("[0-9a-f]{64}")
_PROBE = Leaf("probe", None)


class HiddenFieldLostError(Exception):
    """A hidden value has no certain place in the restored document, as when the array around it differs."""


class LiveDocument:
    """Compares a live document, or its absence, with rows that hide some of its fields.

    A row tree is a version as a row would hold it under today's params: with hashes, and without the fields
    that are left out. Its visible part lacks the hashes too.
    """

    def __init__(self, export: Export, path: str, live: Version | None) -> None:
        self._export = export
        self._path = path
        self._hidden = export.privacy.at(path)
        self.whole = tree_of(live)
        self.as_row = tree_of(self._hide(live, is_row=False)) if any(self._hidden) else self.whole
        self.shown = self.visible(self.as_row)

    def row_tree(self, version: Version | None) -> Tree:
        """Returns a row's version as a row tree. A row without types takes the live ones."""
        return tree_of(self._hide(version, is_row=True), like=self.as_row)

    def visible(self, row_tree: Tree) -> Tree:
        """Returns a row tree without its hashed fields."""
        shown: Tree = without_fields(row_tree, self._hidden.hashed)
        return shown

    def restored_to(self, row_tree: Tree) -> Tree:
        """Returns the visible fields of a row tree together with the live document's hidden fields.

        Raises HiddenFieldLostError if the two do not go together.
        """
        return None if row_tree is None else _with_hidden(self.visible(row_tree), self.whole, self.shown)

    def agrees_with(self, row_tree: Tree) -> bool:
        """Tells whether restoring that row tree would change nothing."""
        try:
            return self.restored_to(row_tree) == self.whole
        except HiddenFieldLostError:
            return False

    def hashed_differences(self, restored: Tree, row_tree: Tree) -> list[Difference]:
        """Returns the hashed fields in which the restored document would still differ from the row tree."""
        if not self._hidden.hashed or row_tree is None:
            return []
        sides = ((restored, False), (row_tree, True))
        return differences(*(tree_of(self._hide(Version(data_of(t), None), is_row=row)) for t, row in sides))

    def count_visible_hashes(self, version: Version) -> int:
        """Counts the values of a row that look like hashes, in fields that the params do not hide."""
        return count_hashes(data_of(self.visible(self.row_tree(version))))

    def new_lookalikes(self, row_tree: Tree) -> list[str]:
        """Names the visible fields that would gain a value in the form of a hash."""
        if row_tree is None or not (found := _lookalikes(data_of(self.visible(row_tree)))):
            return []
        new = set(found).difference(_lookalikes(data_of(self.whole or {})))
        changes = differences(self.shown, self.visible(row_tree))
        return [c.field for c in changes if c.after and not new.isdisjoint(_lookalikes(data_of(c.after)))]

    def _hide(self, version: Version | None, *, is_row: bool) -> Version | None:
        if version is None or not any(self._hidden):
            return version

        def hash_once(value: Any) -> Any:
            is_hashed = is_row and isinstance(value, str) and _HASH.fullmatch(value)
            return value if is_hashed else keyed_hash(self._export.privacy.hash_key, value)

        data, hints = version
        shown = redacted(self._export, data, self._path, hash_once)
        return Version(shown, None if hints is None else after_hiding(hints, data, shown))


def count_hashes(data: Any) -> int:
    """Counts the values that have the form of a hash."""
    return len(_lookalikes(data))


def _lookalikes(data: Any) -> list[bytes]:
    return hash_lookalikes(orjson.dumps(data))


def may_lack_fields(restored: Tree, live: Tree, hidden: HiddenFields) -> bool:
    """Tells whether a part that comes back from a row may have had a field that rows leave out.

    Such a field leaves no trace in the row. So this adds a probe wherever one could have been, and sees
    whether the params would remove it.
    """
    if not (hidden.include or hidden.exclude):
        return False
    probed = _with_probes(restored, live, ["", *(path[-1] for path in hidden.exclude)])
    shown = only_fields(probed, hidden.include) if hidden.include and probed is not None else probed
    return _count_probes(without_fields(shown, hidden.exclude)) < _count_probes(probed)


def as_meant(privacy: Privacy, exports: Iterable[Export]) -> Privacy:
    """Returns the params with each entry such as users:password read only as a field of its collection.

    To be safe, rows also leave out a key of just that name everywhere. Nobody has such a key.
    """
    patterns = [export.collection for export in exports]

    def names_collection(entry: FieldEntry) -> bool:
        return bool(entry.collection or (entry.prefix and any(p.can_hold(entry.prefix) for p in patterns)))

    exclude = (each._replace(everywhere=()) if names_collection(each) else each for each in privacy.exclude)
    return replace(privacy, exclude=tuple(exclude))


def _with_probes(restored: Tree, live: Tree, keys: list[str]) -> Tree:
    if restored == live:
        return restored
    if isinstance(restored, list):
        return [*(_with_probes(member, None, keys) for member in restored), _PROBE]
    if not isinstance(restored, dict):
        return restored
    fields = live if isinstance(live, dict) else {}
    probed = {key: _with_probes(value, fields.get(key), keys) for key, value in restored.items()}
    return probed if isinstance(live, dict) else dict.fromkeys(keys, _PROBE) | probed


def _count_probes(tree: Tree) -> int:
    if isinstance(tree, dict | list):
        return sum(map(_count_probes, tree.values() if isinstance(tree, dict) else tree))
    return tree is _PROBE


def _with_hidden(wanted: Tree, live: Tree, shown: Tree) -> Tree:
    """Returns `wanted`, and all of the live tree that is not among its `shown` part."""
    if shown == live:
        return wanted
    if shown == wanted:
        return live
    if not (isinstance(live, dict) and isinstance(wanted, dict | None) and isinstance(shown, dict | None)):
        raise HiddenFieldLostError
    wanted, shown = wanted or {}, shown or {}
    fields = {key: _with_hidden(wanted.get(key), live.get(key), shown.get(key)) for key in wanted | live}
    return {key: tree for key, tree in fields.items() if tree is not None}
