"""A made-up shop: its documents, the order in which it writes them, and how their schema drifts."""

import random
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from google.cloud.firestore_v1 import GeoPoint

from tests.soak.database import Reference
from tests.support.documents import FULL_DOCUMENT

PERSON_DATA = "users/{uid}, erpUsers/{uid}, customerUsers.userId, posts/*/comments.author"
GRANTING = ("customerUsers", "orgs", "erpUsers")
SERVER = "server@shop.example"
# What tables.yml says in turn. The last gives the tables and columns their inferred names back.
TABLES_FILES = (
    "users/*/orders: {history: true, keep_deleted: true, fields: {total: float}}\nposts: {table: articles}",
    "users: {new_fields: hold, fields: {home: json, name: {type: string, column: title}}}\norgs: drop",
    "users: {fields: {name: {type: string, column: name}}}\nposts: {table: posts, history: true}",
)

_WRITES_PER_DOCUMENT, _FEWEST_DOCUMENTS, _MOST_DOCUMENTS = 50, 80, 20_000
_MEMBERS_PER_ORG = 22  # On average, so that some have more than an event handles without a job.
_FULL_DOCUMENTS = 50
_DELETIONS = 0.12
_START = datetime(2026, 1, 1, tzinfo=UTC)
# The share of the run after which each change of schema applies.
_NEW_FIELDS, _INTEGER_TO_DOUBLE, _NEW_COLLECTION, _INTEGER_TO_STRING, _FIELD_DROPPED = (
    0.25,
    0.4,
    0.5,
    0.6,
    0.75,
)


class Slot(NamedTuple):
    """A document that the app writes again and again."""

    path: str
    kind: str
    person: str | None = None  # Whose it is.


class App:
    def __init__(self, count, seed):
        self.random = random.Random(seed)
        self.slots = {slot.path: slot for slot in self._slots(count)}
        self.schedule = self._schedule(count)
        self.people = [slot.person for slot in self.of_kind("users")]  # Those who are not erased.
        self.paused = set()  # The paths that are not written, for a while or for good.
        self.anonymised = set()
        self._next_full, self._full_every = 7, max(2000, count // _FULL_DOCUMENTS)
        self._spare = self.of_kind("orders") + self.of_kind("posts")

    def of_kind(self, kind):
        return [slot for slot in self.slots.values() if slot.kind == kind]

    def slot_at(self, position):
        """Returns the slot that the schedule names there, or another while that is paused."""
        slot = self.schedule[position]
        while slot.path in self.paused:
            slot = self.random.choice(self._spare)
        return slot

    def change(self, slot, position, exists):
        """Returns the slot's next fields, or None for a deletion, and who writes them."""
        if slot.path in self.anonymised:
            return self.fields(slot, position), SERVER
        if slot.kind == "posts":
            actor = self.random.choice(self.people)
        else:
            actor = slot.person if slot.kind in ("users", "orders", "comments") else SERVER
        is_deleted = exists and self.random.random() < _DELETIONS
        return None if is_deleted else self.fields(slot, position), actor

    def fields(self, slot, n):
        """`n` is the position in the schedule."""
        progress, draw = n / len(self.schedule), self.random.random()
        match slot.kind:
            case "users":
                home = {"city": "Köln", "zip": str(n) if progress > _INTEGER_TO_STRING else n}
                fields = {"name": f'Ü "{n}"', "home": home, "seen": _START + timedelta(seconds=n * 1.000001)}
                if progress > _NEW_FIELDS:
                    fields["verified"], home["place"] = draw < 0.5, GeoPoint(50.5, 6.25)
                if progress < _FIELD_DROPPED:
                    fields["tags"] = ["new", str(n)]
            case "orders":
                fields = {
                    "total": n / 4 if progress > _INTEGER_TO_DOUBLE else n,
                    "product": Reference(f"products/p{n % 10}"),
                    "items": [{"sku": "a", "count": n % 7}],
                }
            case "products":
                fields = {"price": n / 2, "thumbnail": n.to_bytes(4), "maker": Reference("orgs/org0")}
            case "posts":
                is_full = n >= self._next_full
                self._next_full += self._full_every * is_full
                size = FULL_DOCUMENT if is_full else 200
                fields = {"text": "ü" + b64encode(self.random.randbytes(size * 3 // 4)).decode()}
            case "comments":
                fields = {"author": None if slot.path in self.anonymised else slot.person, "likes": n % 100}
            case "reviews":
                fields = {"stars": [n % 5, 5]}
            case "customerUsers":
                fields = {
                    "userId": slot.person,
                    "customerId": self.random.choice(self._orgs),
                    "status": "approved" if draw < 0.8 else "pending",
                    "role": "admin" if draw < 0.3 else "member",
                }
            case "orgs" | "erpUsers":
                fields = {"active": draw < 0.8}
        return fields | {"n": n}

    def _slots(self, count):
        size = min(max(count // _WRITES_PER_DOCUMENT, _FEWEST_DOCUMENTS), _MOST_DOCUMENTS)
        people = [f"user{number:05}" for number in range(max(size // 20, 6))]
        posts, products = (
            [f"posts/p{n}" for n in range(size // 10)],
            [f"products/p{n}" for n in range(size // 10)],
        )
        members = len(people) * 3 // 2
        self._orgs = [f"org{number}" for number in range(max(members // _MEMBERS_PER_ORG, 2))]
        slots = [
            *(Slot(f"users/{uid}", "users", uid) for uid in people),
            *(Slot(f"erpUsers/{uid}", "erpUsers", uid) for uid in people[::10]),
            *(Slot(f"orgs/{org}", "orgs") for org in self._orgs),
            *(Slot(f"customerUsers/m{n}", "customerUsers", people[n % len(people)]) for n in range(members)),
            *(Slot(path, "posts") for path in posts),
            *(Slot(path, "products") for path in products),
            *(Slot(f"{path}/reviews/r0", "reviews") for path in products),
            *(
                Slot(f"{posts[n % len(posts)]}/comments/c{n}", "comments", people[n % len(people)])
                for n in range(size // 4)
            ),
        ]
        owners = (people[n % len(people)] for n in range(size - len(slots)))
        return slots + [Slot(f"users/{uid}/orders/o{n}", "orders", uid) for n, uid in enumerate(owners)]

    def _schedule(self, count):
        """Rounds over all slots. A change of access costs as much as thirty other events, so it is rarer."""
        schedule, slots = [], list(self.slots.values())
        granting = min(6 * len(slots) / count, 0.5)
        while len(schedule) < count:
            self.random.shuffle(slots)
            chances = dict.fromkeys(GRANTING, granting if schedule else 1)
            chances["reviews"] = len(schedule) >= count * _NEW_COLLECTION
            schedule += [slot for slot in slots if self.random.random() < chances.get(slot.kind, 1)]
        return schedule[:count]
