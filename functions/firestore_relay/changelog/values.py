"""Converts Firestore values to plain JSON values."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from firestore_relay.changelog import levels
from firestore_relay.changelog.data_types import Hint, array_hint, map_hint, scalar_hints
from firestore_relay.changelog.events import Document, split_name, whole_document
from firestore_relay.changelog.forms import SCALARS, Json, map_or_vector
from firestore_relay.core.errors import RelayError

T = TypeVar("T")

# Batches of 100 documents of 1 KB decode more slowly than batches of 25.
_BATCH_BYTES, _BATCH_DOCUMENTS = 32 << 10, 100
_LONG = 64 << 10
_TEXT = b"\t\n\r" + bytes(range(32, 256))


class Decoded(NamedTuple):
    """Holds a document's fields and, if they were asked for, their hints for data_types."""

    data: Json
    hints: Json | None = None


def document_data(document: Document) -> Json:
    """Returns the document's fields. To share the work between two versions, use `decode_documents`."""
    return decode_documents([document])[0].data


def decode_documents(documents: Sequence[Document], *, typed: bool = False) -> list[Decoded]:
    """Decodes documents of one database, with hints if `typed`. The results may share their equal parts."""
    payloads = [document.SerializeToString() for document in documents]
    return _decoded(payloads, documents[0].name, typed) if documents else []


def with_data(
    found: Iterable[tuple[Document, T]], *, typed: bool = False
) -> Iterator[tuple[Document, T, Decoded]]:
    """Yields each pair with the document's fields. Small documents are decoded together, which is cheaper."""
    batch: list[tuple[Document, T]] = []
    payloads, size = [], 0
    for each in chain(found, [None]):
        if each:
            batch.append(each)
            payloads.append(each[0].SerializeToString())
            size += len(payloads[-1])
        if batch and (not each or size > _BATCH_BYTES or len(batch) == _BATCH_DOCUMENTS):
            decoded = _decoded(payloads, batch[0][0].name, typed)
            for (document, other), data in zip(batch, decoded, strict=True):
                yield document, other, data
            batch, payloads, size = [], [], 0


def scalar_at(document: Document, path: Sequence[str]) -> str | int | bool | None:
    """Returns the string, integer or boolean at `path`. Any other value, even a reference, gives None."""
    value = value_at(document, path)
    kind = value and value.WhichOneof("value_type")
    return getattr(value, kind) if kind in ("string_value", "integer_value", "boolean_value") else None


def value_at(document: Document, path: Sequence[str]) -> Any:
    """Returns the protobuf Value at `path`, or None if there is none."""
    fields = document.fields
    for key in path[:-1]:
        if key not in fields:
            return None
        fields = fields[key].map_value.fields
    return fields[path[-1]] if path[-1] in fields else None  # noqa: SIM401


def _decoded(payloads: Sequence[bytes], first_name: str, typed: bool) -> list[Decoded]:
    root = split_name(first_name)[0] + "/"
    if all(map(_is_long_text, payloads)):
        with suppress(RelayError):  # Protobuf's own limit of nesting is lower than ours.
            return [_one_value_at_a_time(payload, root, typed) for payload in payloads]
    try:
        decoded = levels.decode(payloads, root, typed)
    except levels.IrregularError:
        return [_one_value_at_a_time(payload, root, typed) for payload in payloads]
    return [Decoded(data, (hints or {}) if typed else None) for data, hints in decoded]


def _is_long_text(document: bytes) -> bool:
    """Says whether a document is mostly long text, which decoding by levels would copy at each level.

    Such a document has few of the control bytes that stand between values.
    """
    if len(document) < _LONG:
        return False
    sample = document[::61]
    return len(sample.translate(None, _TEXT)) < len(sample) / 200


def _one_value_at_a_time(payload: bytes, root: str, typed: bool) -> Decoded:
    """Decodes a document under Firestore's own schema."""
    data, hints = _fields(whole_document(payload), root)
    return Decoded(data, hints if typed else None)


def _fields(holder: Any, root: str) -> tuple[Json, Json]:
    data, hints = {}, {}
    for key, value in holder.fields.items():
        data[key], hint = _value(value, root)
        if hint is not None:
            hints[key] = hint
    return data, hints


def _value(value: Any, root: str) -> tuple[Any, Hint]:
    for kind, content in value.ListFields():  # A Value has at most one field.
        if kind.name == "map_value":
            data, hints = _fields(content, root)
            return map_or_vector(data), map_hint(data, hints)
        if kind.name == "array_value":
            members = [_value(member, root) for member in content.values]
            return [form for form, _ in members], array_hint([hint for _, hint in members])
        forms = SCALARS[kind.number]([content], root)
        return forms[0], next(iter(scalar_hints(kind.number, [content], forms)), None)
    return None, None
