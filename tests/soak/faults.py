"""Decides what goes wrong: a fate for some writes of every document, failing requests, and outages."""

import random
import re
import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import cycle

from firestore_relay.emulator.loopback import Response
from firestore_relay.emulator.proxy import Fault
from tests.support.stand_ins import Queue, TransformFunction

FOREVER = 10**6
UNAVAILABLE = Response.of(
    503, {"error": {"code": 503, "message": "An injected fault", "status": "UNAVAILABLE"}}
)
ONLY_REDELIVERY = "saved only by a redelivery"
OUTLASTS_THE_QUEUE = "refused by BigQuery and the backup for longer than a task lasts"
# The kinds of fate, in the order in which they are dealt, and how often BigQuery refuses the row.
_DECK = (
    ("dropped without trace", 0),
    ("queued", 2),
    ("delivered twice", 0),
    (ONLY_REDELIVERY, FOREVER),
    ("delivered late", 0),
    ("queued", 2),
    ("parked", FOREVER),
    ("delivered twice", 0),
    ("queued", 5),
    ("delivered late", 0),
    ("queued", 2),
    (OUTLASTS_THE_QUEUE, FOREVER),
)
_LAST_WRITES = 1000
_EVENT_ID = re.compile(rb"soak-\d{7}")
_QUOTA = Fault(status=400, body={"error": {"code": 400, "message": "QUOTA_EXCEEDED : An injected fault"}})


@dataclass
class Fate:
    """Says what becomes of an event, and how often each service refuses it before it gives in."""

    kind: str
    bigquery: int
    transform: int = 0
    backup: int = 0
    enqueue: int = 0


class Faults:
    """`may_drop` is false where nothing would repair a dropped event."""

    def __init__(self, schedule, seed, may_drop):
        self.active = True
        self.counts = Counter()
        self.fates = {}  # By event id.
        self.documents_hit = set()
        self.documents_delayed = set()  # Those with an event whose row came late, or never.
        self._random = random.Random(seed)
        self._deck = cycle(card for card in _DECK if may_drop or card is not _DECK[0])
        self._positions = self._spread(schedule)
        self._owed = set()
        self._down_until = defaultdict(float)
        self._lock = threading.Lock()

    def count(self, what, times=1):
        with self._lock:
            self.counts[what] += times

    def pass_position(self, position, path):
        """The schedule has come to that position, where it names that path."""
        if position in self._positions:
            self.strike([path])

    def strike(self, paths):
        """The next write to each gets a fate."""
        self._owed.update(paths)

    def fate_of(self, write):
        if write.path not in self._owed:
            return None
        self._owed.remove(write.path)
        fate, choices = Fate(*next(self._deck)), self._random.choices
        if fate.kind == ONLY_REDELIVERY:
            fate.backup, fate.enqueue = 2, 3
        elif fate.kind == OUTLASTS_THE_QUEUE:
            fate.backup = 6 + int(self._random.expovariate(0.2))
        elif fate.bigquery:
            (fate.transform,) = choices([0, 1, FOREVER], [60, 25, 15])
            (fate.backup,), (fate.enqueue,) = choices([0, 1, 2], [70, 20, 10]), choices([0, 1], [85, 15])
        self.fates[write.event.id] = fate
        self.documents_hit.add(write.path)
        if fate.kind != "delivered twice":
            self.documents_delayed.add(write.path)
        self.count(f"events {fate.kind}")
        return fate

    def begin_outage(self, service, seconds):
        self._down_until[service] = time.monotonic() + seconds
        self.count(f"outages of {service}")

    def is_down(self, service):
        """Says whether this request meets an outage."""
        if is_down := time.monotonic() < self._down_until[service]:
            self.count(f"requests refused in outages of {service}")
        return is_down

    def happens(self, what, chance):
        """Draws and counts a fault."""
        if happens := self.active and self._random.random() < chance:
            self.count(what)
        return happens

    def refuses(self, service, event_id):
        fate = self.fates.get(event_id)
        if not (fate and self.active):
            return False
        with self._lock:
            if not getattr(fate, service):
                return False
            setattr(fate, service, getattr(fate, service) - 1)
            self.counts[f"refusals of a single event: {service}"] += 1
            return True

    def firestore(self, method, request):
        """Says whether Firestore refuses this call."""
        event_id = method == "Commit" and b"error_details" in request and event_id_in(request)
        return bool(event_id and self.refuses("backup", event_id)) or self.is_down("Firestore")

    def auth(self, request):
        """Returns the Fault for a request to Auth."""
        if self.is_down("Auth"):
            return Fault(status=503)
        if request.path.endswith("accounts:update"):
            if self.happens("Auth writes over the quota", 0.02):
                return _QUOTA
            if self.happens("Auth writes whose reply is dropped", 0.02):
                return Fault(drop_reply=True)
        return None

    def _spread(self, schedule):
        """Picks one write of every document, and the last write of some, which no later one makes good."""
        by_path = defaultdict(list)
        for position, slot in enumerate(schedule):
            by_path[slot.path].append(position)
        writes = list(by_path.values())
        lasts = [each[-1] for each in self._random.sample(writes, min(len(writes) // 3, _LAST_WRITES))]
        return {*map(self._random.choice, writes), *lasts}


def event_id_in(data):
    found = _EVENT_ID.search(data)
    return found and found[0].decode()


class FaultyQueue(Queue):
    def __init__(self, faults, platform):
        super().__init__()
        self._faults = faults
        self._platform = platform

    def __call__(self, request):
        body = self.body_of(request)
        if self._faults.is_down("Cloud Tasks"):
            return UNAVAILABLE
        if "relayJobs" in request.path:
            self._platform.job_tasks.put(body)
        elif "relayClaims" in request.path:
            self._platform.claims_tasks.put(body)
        elif self._faults.refuses("enqueue", event_id_in(body)):
            return UNAVAILABLE
        else:
            is_scheduled = "scheduleTime" in request.json()["task"]
            self._faults.count("rows queued anew", is_scheduled)
            self._platform.row_tasks.put(body, delay=0.1 * is_scheduled)
        return self.accepted(request)


class FaultyTransform(TransformFunction):
    """The transform's capitals show that no row got past it."""

    def __init__(self, faults):
        super().__init__(lambda row: [row | {"document_id": row["document_id"].upper()}])
        self._faults = faults

    def __call__(self, request):
        refuses = self._faults.refuses("transform", event_id_in(request.body))
        return UNAVAILABLE if refuses else self.behave(request)
