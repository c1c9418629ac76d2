"""Keeps hidden fields out of a restore: rows lack them or hold a hash, so only live values are real."""

from dataclasses import replace
from functools import cache

from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.trees import Tree, Version, tree_of
from firestore_relay.changelog.data_types import after_hiding
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.settings.privacy import HiddenFields, Privacy
from firestore_relay.settings.selectors import only_fields, without_fields


class EntangledError(Exception):
    """A hidden value has no certain place in the restored document, as when the array around it differs."""


def visible(version: Version | None, hidden: HiddenFields) -> Version | None:
    """The version without the fields that are left out or hashed."""
    if version is None or not any(hidden):
        return version
    data, hints = version
    shown = without_fields(
        only_fields(data, hidden.include) if hidden.include else data, hidden.exclude + hidden.hashed
    )
    return Version(shown, None if hints is None else after_hiding(hints, data, shown))


def as_meant(privacy: Privacy, firestore: Firestore) -> Privacy:
    """users:password also hides a key of just that name everywhere, which is not meant if there are users."""

    @cache
    def is_collection(name: str) -> bool:
        return "/" in name or any(firestore.scan(CollectionPattern([name]), fields=[], limit=1))

    exclude = tuple(
        entry._replace(everywhere=()) if entry.collection and is_collection(entry.collection) else entry
        for entry in privacy.exclude
    )
    return replace(privacy, exclude=exclude)


def may_lack_fields(version: Version | None, hidden: HiddenFields) -> bool:
    """Whether the document may have had a hidden field. One that was left out leaves no trace in the row."""
    return bool(version and (hidden.include or hidden.exclude or visible(version, hidden) != version))


class LiveDocument:
    """A document as it is now, or its absence."""

    def __init__(self, live: Version | None, hidden: HiddenFields) -> None:
        self._hidden = hidden
        self._whole = tree_of(live)
        self.shown = tree_of(visible(live, hidden)) if any(hidden) else self._whole

    def visible_tree(self, version: Version | None) -> Tree:
        """The version's visible fields, with the live types if it has none."""
        return tree_of(visible(version, self._hidden), like=self.shown)

    def restored_to(self, version: Version | None) -> Tree:
        """Those, and the hidden fields that it has now. Raises EntangledError if they do not go together."""
        return _with_hidden(self.visible_tree(version), self._whole, self.shown) if version else None

    def agrees_with(self, version: Version | None) -> bool:
        """Whether restoring that version would change nothing."""
        try:
            return self.restored_to(version) == self._whole
        except EntangledError:
            return False


def _with_hidden(wanted: Tree, live: Tree, shown: Tree) -> Tree:
    """`wanted`, and all of the live tree that is not among its `shown` part."""
    if shown == live:
        return wanted
    if shown == wanted:
        return live
    if not (isinstance(live, dict) and isinstance(wanted, dict | None) and isinstance(shown, dict | None)):
        raise EntangledError
    wanted, shown = wanted or {}, shown or {}
    fields = {key: _with_hidden(wanted.get(key), live.get(key), shown.get(key)) for key in wanted | live}
    return {key: tree for key, tree in fields.items() if tree is not None}
