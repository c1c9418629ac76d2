"""Updates of order documents, which hold many small values: the costly kind to decode."""

import random
import uuid
from datetime import UTC, datetime, timedelta
from functools import cache

import orjson
from google.events.cloud.firestore_v1 import DocumentEventData

from tests.support import events

_WORDS = ("oak", "steel", "compact", "shelf", "lamp", "cable", "outdoor", "grün", "set", "bracket", "filter")
_PLACED = datetime(2026, 3, 2, 9, 30, tzinfo=UTC)


@cache
def update(kilobytes, *, rewrite=False):
    """The event for an order whose JSON is about this large."""
    before = _order_of(kilobytes)
    return update_of(before, _rewritten(before) if rewrite else _edited(before))


@cache
def excluded(kilobytes):
    """The same update, in a collection that the contender with everything on leaves out."""
    before = _order_of(kilobytes)
    return update_of(before, _edited(before), "users/ada/presence")


@cache
def whole_doubles(kilobytes):
    """Returns the update of an app that has only doubles. AUDIT_COLUMNS records the type of each."""
    before = _order_of(kilobytes)
    return update_of(_as_whole_doubles(before), _as_whole_doubles(_edited(before)))


def deep_string(kilobytes):
    return update_of(*({"a": {"b": {"c": {"d": {"text": letter * kilobytes * 1000}}}}} for letter in "xy"))


def copies(count, template):
    """Events with ids of their own."""
    return [template._replace(headers=template.headers | {"ce-id": str(uuid.uuid4())}) for _ in range(count)]


def update_of(before, after, collection="orders"):
    event = events.write(f"{collection}/Zq3vK8mN2pL7xR4tY6wB", before, after)
    # The baseline's decoder insists on creation times, which Firestore always sends.
    data = DocumentEventData.pb().FromString(event.body)
    for side in (data.old_value, data.value):
        side.create_time.FromDatetime(_PLACED)
    return event._replace(body=data.SerializeToString()).by("shop@demo-relay.iam.gserviceaccount.com")


def _order_of(kilobytes):
    return order(random.Random(kilobytes), kilobytes * 1000)


def order(draw, size):
    order = {
        "number": "SO-2026-004711",
        "status": "confirmed",
        "note": "Ring twice",
        "paid": True,
        "total": 1249.9,
        "createdAt": _PLACED,
        "updatedAt": _PLACED,
        "customer": {
            "id": "c7Hs02LkqP",
            "name": "Erika Mustermann",
            "address": {"street": "Heidestraße 17", "zip": "51147", "city": "Köln", "country": "DE"},
        },
        "items": [],
    }
    used = len(orjson.dumps(order))
    while used < size:
        order["items"].append(_item(draw))
        used += len(orjson.dumps(order["items"][-1])) + 1
    return order


def _item(draw):
    return {
        "sku": f"SKU-{draw.randrange(10**7):07}",
        "name": " ".join(draw.sample(_WORDS, 4)),
        "quantity": draw.randint(1, 20),
        "price": draw.randrange(100, 50_000) / 100,
        "inStock": draw.random() < 0.8,
        "tags": draw.sample(_WORDS, 2),
        "options": {"color": draw.choice(["black", "white", "sand"]), "weightGrams": draw.randint(5, 9000)},
    }


def _edited(order):
    """An ordinary update: the status, the total, the time and one item's quantity."""
    items, middle = list(order["items"]), len(order["items"]) // 2
    items[middle] = items[middle] | {"quantity": items[middle]["quantity"] + 1}
    later = order["updatedAt"] + timedelta(minutes=5)
    return order | {"status": "packed", "total": order["total"] + 20, "updatedAt": later, "items": items}


def _as_whole_doubles(value):
    match value:
        case dict():
            return {key: _as_whole_doubles(item) for key, item in value.items()}
        case list():
            return [_as_whole_doubles(item) for item in value]
    return float(round(value)) if type(value) in (int, float) else value


def _rewritten(value):
    """The same shape with every value changed, which leaves the encoder nothing to share."""
    match value:
        case dict():
            return {key: _rewritten(item) for key, item in value.items()}
        case list():
            return [_rewritten(item) for item in value]
        case bool():
            return not value
        case str():
            return value[1:] + "x"
        case datetime():
            return value + timedelta(minutes=5)
    return value + 1
