"""Finds the fields in which two versions of a document differ, and shows them as a diff."""

import json
from collections.abc import Iterator
from itertools import takewhile
from operator import eq
from typing import Any, NamedTuple

from firestore_relay.adapters.firestore.trees import Leaf, Tree, data_of, numbers_of, time_of
from firestore_relay.changelog.forms import Json
from firestore_relay.changelog.partition import format_timestamp
from firestore_relay.features.timeline.fields import field_name


class Difference(NamedTuple):
    """Holds one field's change. A side is None where the field does not exist."""

    field: str
    before: Tree
    after: Tree

    def lines(self) -> Iterator[str]:
        """Yields the change as the lines of a diff."""
        for sign, tree in (("-", self.before), ("+", self.after)):
            if tree is not None:
                yield f"{sign} {self.field}: {_shown(tree)}"

    def as_json(self) -> Json:
        """Returns each side that exists, as `data` spells it, with its type."""
        report: Json = {"field": self.field}
        for side, tree in (("before", self.before), ("after", self.after)):
            if tree is not None:
                kind = tree.kind if isinstance(tree, Leaf) else "map" if isinstance(tree, dict) else "array"
                report |= {side: data_of(tree), f"{side}_type": kind}
        return report


def differences(before: Tree, after: Tree) -> list[Difference]:
    """Returns the differences between two documents, either of which may not exist."""
    return list(_below("", before or {}, after or {}))


def _below(field: str, before: Tree, after: Tree) -> Iterator[Difference]:
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for key in sorted(before.keys() | after.keys()):
            yield from _below(
                f"{field}.{field_name([key])}" if field else field_name([key]),
                before.get(key),
                after.get(key),
            )
    elif isinstance(before, list) and isinstance(after, list):
        # Without their common end, a member that was added or removed does not shift all that follow.
        common = len(list(takewhile(bool, map(eq, reversed(before), reversed(after)))))
        old, new = (dict(enumerate(side[: len(side) - common])) for side in (before, after))
        for index in range(max(len(old), len(new))):
            yield from _below(f"{field}[{index}]", old.get(index), new.get(index))
    else:
        yield Difference(field, before, after)


def _shown(tree: Any) -> str:
    if isinstance(tree, dict):
        return "{" + ", ".join(f"{field_name([key])}: {_shown(tree[key])}" for key in sorted(tree)) + "}"
    if isinstance(tree, list):
        return "[" + ", ".join(map(_shown, tree)) + "]"
    match tree.kind:
        case "double":
            return json.dumps(numbers_of(tree)[0])
        case "geopoint" | "vector":
            return f"{tree.kind}({json.dumps(numbers_of(tree))[1:-1]})"
        case "timestamp":
            return format_timestamp(time_of(tree)).replace(".000000", "")
        case "reference" | "bytes":
            return f"{tree.kind}({tree.form})"
    return json.dumps(tree.form, ensure_ascii=False)
