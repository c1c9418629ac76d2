"""Reads the syntax tree of a CEL expression, and inspects it before the expression is run."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from google.protobuf import any_pb2, empty_pb2
from google.protobuf.unknown_fields import UnknownFieldSet

_ARITHMETIC = ("_+_", "_-_")
_COMPARISONS = ("_<_", "_<=_", "_>_", "_>=_", "_==_", "_!=_")


class Node(NamedTuple):
    """Holds one part of an expression. Operators are calls, and a loop's children are its list and body."""

    kind: Literal["constant", "variable", "field", "has", "call", "collection", "loop"]
    name: str = ""  # Of the variable, field or function, or the text of a string constant.
    children: tuple["Node", ...] = ()

    def walk(self) -> Iterator["Node"]:
        """Yields this node and all nodes below it."""
        yield self
        for child in self.children:
            yield from child.walk()


def syntax_tree(serialized: bytes) -> Node:
    """Reads a serialized cel.expr.ParsedExpr by its field numbers: the runtime ships no classes for it."""
    return _node(_fields(any_pb2.Any.FromString(serialized).value)[2][0])


def loop_depth(node: Node) -> int:
    """Counts how many loops stand inside each other, or feed each other."""
    return (node.kind == "loop") + max(map(loop_depth, node.children), default=0)


def steps(node: Node) -> int:
    """Estimates how much work and memory the expression takes, apart from the document."""
    if node.kind == "loop":
        return steps(node.children[0]) * steps(node.children[1])
    return 1 + sum(map(steps, node.children))


def field_path(node: Node) -> tuple[str, ...] | None:
    """Returns ("data", "a", "b") for data.a.b and for data['a'].b, and None for anything computed."""
    match node:
        case Node("variable", name):
            return (name,)
        case Node("field" | "has", name, [parent]) | Node("call", "_[_]", [parent, Node("constant", name)]):
            return (*path, name) if name and (path := field_path(parent)) else None
    return None


def operands(node: Node, operator: str) -> list[Node]:
    """Returns a, b and c for `a && b && c`, however it is bracketed, and any other expression alone."""
    if node[:2] != ("call", operator):
        return [node]
    return [operand for child in node.children for operand in operands(child, operator)]


def treats_a_field_as_a_time(tree: Node) -> bool:
    """Says whether a document's value is used as a CEL timestamp, which it never is."""
    for call in (node for node in tree.walk() if node.kind == "call"):
        if call.name in (*_ARITHMETIC, *_COMPARISONS):
            if any(map(_is_time, call.children)) and any(map(_is_stored, call.children)):
                return True
        elif call.name.startswith("get") and any(map(_is_stored, call.children[:1])):
            return True  # getFullYear() and the like.
    return False


def _is_time(node: Node) -> bool:
    if node.name in _ARITHMETIC:
        return any(map(_is_time, node.children))
    return node.kind == "call" and node.name in ("timestamp", "duration")


def _is_stored(node: Node) -> bool:
    return node.kind == "field" or (node.kind, node.name) == ("call", "_[_]")


def _node(expression: bytes) -> Node:
    number, (content,) = max(_fields(expression).items())  # The other field is the node's id.
    parts = _fields(content)

    def text(field: int) -> str:
        return b"".join(parts[field]).decode()

    def nodes(*fields: int) -> tuple[Node, ...]:
        return tuple(_node(each) for field in fields for each in parts[field])

    match number:
        case 3:
            return Node("constant", text(6))
        case 4:
            return Node("variable", text(1).removeprefix("."))
        case 5:
            return Node("has" if parts[3] else "field", text(2), nodes(1))
        case 6:
            return Node("call", text(2), nodes(1, 3))
        case 7:
            return Node("collection", "", nodes(1))
        case 8:
            entries = map(_fields, parts[2])
            return Node("collection", "", tuple(_node(each) for e in entries for each in (*e[3], *e[4])))
    return Node("loop", text(1), nodes(2, 6))


def _fields(message: bytes) -> dict[int, list[Any]]:
    found = defaultdict(list)
    for field in UnknownFieldSet(empty_pb2.Empty.FromString(message)):  # type: ignore[attr-defined]
        found[field.field_number].append(field.data)
    return found
