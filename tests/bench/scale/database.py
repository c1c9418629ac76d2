"""A database of many collections on the emulators, and the writes that an app and its trigger would make."""

import random
from datetime import UTC, datetime, timedelta
from functools import reduce
from itertools import cycle, islice

from firestore_relay.adapters.firestore.requests import Write
from tests.bench.emulated import commit_all, patiently, portions
from tests.support.documents import incompressible
from tests.support.timeline import History

_CREATED = datetime(2026, 1, 1, tzinfo=UTC)
# Each of these collections has the same few documents at both sizes, and it is they that grow.
_SHAPES = {
    "wide": lambda draw, times: {f"{_word(n)}Field": _scalar(draw, n) for n in range(100 * times)},
    "deep": lambda draw, times: reduce(
        lambda inner, n: {"inner": inner, "value": _scalar(draw, n)}, range(2 * times - 2), {"end": True}
    ),
    "arrays": lambda draw, times: {
        "samples": [draw.random() for _ in range(1000 * times)],
        "lines": [{"sku": _word(draw.randrange(10**6)), "count": n} for n in range(100 * times)],
    },
    "texts": lambda draw, times: {"text": incompressible(90_000 * times, draw.randrange(10**6))},
}


class Database:
    """Each person has three documents, and a tenth of the documents are people's."""

    def __init__(self, services, *, documents, collections, of_each_shape, times):
        self.uids = [_id(number) for number in range(documents // 10)]
        self.shaped = [f"{shape}/{_id(n)}" for shape in _SHAPES for n in range(of_each_shape)]
        self.ordinary = [path for uid in self.uids for path in paths_of(uid)]
        others = range(max(1, collections - 3 - len(_SHAPES)))
        names = cycle(f"things{n}" if n % 4 else f"shops/{{shop}}/things{n}" for n in others)
        for number, name in enumerate(islice(names, documents - len(self.ordinary) - len(self.shaped))):
            self.ordinary.append(f"{name.format(shop=_id(number % 100))}/{_id(number)}")
        self._services, self._times = services, times
        self._history = History(services, bq=None)

    def fields_of(self, path):
        """Returns a document. An ordinary one has about 250 bytes."""
        (collection, name), draw = path.split("/")[-2:], random.Random(path)
        fields = {"status": "confirmed", "note": draw.randbytes(20).hex()}
        if collection in _SHAPES:
            return fields | _SHAPES[collection](draw, self._times)
        fields |= {
            "createdAt": _CREATED + timedelta(seconds=draw.randrange(10**7)),
            "customer": {"name": "Erika Mustermann"},
            "items": [{"sku": f"SKU-{draw.randrange(10**7):07}", "quantity": draw.randint(1, 20)}],
            f"{collection}Total": float(draw.randrange(500)),
        }
        return fields | {"userId": name.removeprefix("of-")} if collection == "orders" else fields

    def fill(self):
        """Writes every document, with no event."""
        for paths in self.portions([*self.ordinary, *self.shaped]):
            commit_all(self._services, [Write(path, self.fields_of(path)) for path in paths])

    def change(self, changes):
        """Writes `changes`, which maps paths to fields or to None, and returns the trigger's rows."""
        for paths in self.portions(changes):
            patiently(self._history.notice, paths, seen=False)
            commit_all(self._services, [Write(path, changes[path]) for path in paths])
        return self.rows_of_writes(changes)

    def rows_of_writes(self, paths):
        """Returns the trigger's rows for the latest writes to documents that were changed before."""
        for some in self.portions(paths):
            patiently(self._history.notice, some)
        waiting, self._history.waiting = self._history.waiting, []
        return [row for _, event_rows in waiting for row in event_rows.rows]

    def portions(self, paths):
        yield from portions(path for path in paths if path not in self.shaped)
        yield from ([path] for path in paths if path in self.shaped)


def paths_of(uid):
    return f"users/{uid}", f"users/{uid}/notes/first", f"orders/of-{uid}"


def _id(number):
    """Returns twenty characters, like Firestore's own ids."""
    return random.Random(number).randbytes(10).hex()


def _word(number):
    return "".join("bcdfghklmn"[int(digit)] + "a" for digit in str(number))


def _scalar(draw, number):
    return (draw.randrange(1000), draw.random(), draw.randbytes(8).hex(), True, _CREATED)[number % 5]
