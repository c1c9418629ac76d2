"""Finds what a condition reads of a document, and cuts the document down to that for one user.

CEL copies each map and list that it touches, and gives up after 10,000 steps of a loop. If it saw all members
of an organisation for each of them, the time would be quadratic.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from firestore_relay.settings.conditions.syntax import Node, field_path, operands

ID_VARIABLES = ("uid", "customerId")
# This maps each of ID_VARIABLES to its value.
Ids = Mapping[str, str]


class Read(NamedTuple):
    """Describes one use of a variable, or of a field below it."""

    path: tuple[str, ...]
    whole: bool = True  # False if it only asks whether the field is there, or searches it for an id.
    id_variable: str | None = None  # The id that it is searched for.
    id_field: tuple[str, ...] = ()  # Where a list's members hold that id, unless they are ids themselves.


def reads(node: Node, ids: Mapping[str, str]) -> Iterator[Read]:
    """Yields all that the expression reads. `ids` maps each name that holds an id to its variable."""
    match node:
        case Node("call", "_[_]", [holder, key]) | Node("call", "@in", [key, holder]) if (
            key.kind == "variable" and key.name in ids and (path := field_path(holder))
        ):
            yield from (Read(path, False, ids[key.name]), Read((ids[key.name],)))
        case Node("loop", member, [holder, step]):
            inner = {name: variable for name, variable in ids.items() if name != member}
            if (path := field_path(holder)) and (search := _search(member, step, inner)):
                variable, field = search
                yield Read(path, False, variable, field)
                inner |= {} if field else {member: variable}
            else:
                yield from reads(holder, ids)
            yield from (read for read in reads(step, inner) if read.path[0] != member)
        case _ if path := field_path(node):
            yield Read(path, whole=node.kind != "has")
        case _:
            for child in node.children:
                yield from reads(child, ids)


def projection(value: Any, uses: Sequence[Read], depth: int = 1) -> Callable[[Ids], Any]:
    """Returns a function that cuts a value, `depth` deep in these reads' paths, down to what they need."""
    here = [read for read in uses if len(read.path) == depth]
    if any(read.whole for read in here) or not isinstance(value, list | dict):
        return lambda ids: value
    searches = {(read.id_variable, read.id_field) for read in here if read.id_variable}
    if isinstance(value, list):
        indexes = [(variable, _positions_by_id(value, field)) for variable, field in searches]
        return lambda ids: [
            value[position]
            for position in sorted({p for name, index in indexes for p in (*index[ids[name]], *index[None])})
        ]
    if any(field for _, field in searches):
        return lambda ids: value  # A map's keys have no fields, so each of them makes that loop fail.
    fields = {
        key: projection(value[key], [read for read in uses if read.path[depth:][:1] == (key,)], depth + 1)
        for key in value.keys() & {read.path[depth] for read in uses if read.path[depth:]}
    }
    return lambda ids: (
        {key: cut(ids) for key, cut in fields.items()}
        | {ids[name]: value[ids[name]] for name, _ in searches if ids[name] in value}
    )


def _search(member: str, step: Node, ids: Mapping[str, str]) -> tuple[str, tuple[str, ...]] | None:
    """Returns the id and the field by which a loop picks its members, as `m.id == uid && …` does."""
    match step:
        case Node("call", "_||_", [_, test]) | Node("call", "_?_:_", [test, _, _]):  # exists, filter, …
            terms = [term for term in operands(test, "_&&_") if term[:2] == ("call", "_==_")]
        case Node("call", "_&&_", [_, test]):  # all
            terms = [term for term in operands(test, "_||_") if term[:2] == ("call", "_!=_")]
        case _:
            return None
    for term in terms:
        for one, other in (term.children, term.children[::-1]):
            if other.kind == "variable" and other.name in ids and one.kind != "has":
                path = field_path(one)
                if path and path[0] == member:
                    return ids[other.name], path[1:]
    return None


def _positions_by_id(members: Sequence[Any], field: tuple[str, ...]) -> dict[str | None, list[int]]:
    """Indexes a list by id. Members that lack the field make every loop fail, and go under None."""
    positions: dict[str | None, list[int]] = defaultdict(list)
    for position, member in enumerate(members):
        try:
            for key in field:
                member = member[key]
        except (KeyError, TypeError):
            positions[None].append(position)
        else:
            if isinstance(member, str):
                positions[member].append(position)
    return positions
