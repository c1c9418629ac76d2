"""Random histories of restores, undos, kills, reruns, erasures, lost events and the app's own writes.

The model keeps every version of each document in a list, with its author.
"""

import itertools
import random
from typing import NamedTuple

import pytest

from firestore_relay import Relay
from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.features.timeline.restore import step
from firestore_relay.features.timeline.restore.plan import RestorePlan
from firestore_relay.features.timeline.restore.request import RestoreRequest, prepare_restore
from firestore_relay.jobs.in_process import run_in_process

PATHS = [f"orders/{n}" for n in range(6)]


class Killed(BaseException):
    pass


class Version(NamedTuple):
    number: int
    data: dict | None
    author: str  # app, script, or the id of a restore.


class World:
    def __init__(self, history, seed, monkeypatch):
        self.history, self.draw, self.numbers = history, random.Random(seed), itertools.count(1)
        self.versions = {path: [Version(0, None, "app")] for path in PATHS}
        self.marks = {history.now(): 0}  # Times to go back to, with the last number before each.
        self.missing = set()  # The numbers of the versions without a row.
        self.late = []
        self.erased = dict.fromkeys(PATHS, -1)  # Versions up to this number must never come back.
        self.requests = {}  # By the id of their restore.
        self.checked = 0
        self._commit, self._running = Firestore.commit, None
        monkeypatch.setattr(Firestore, "commit", lambda firestore, writes: self._watch(firestore, [*writes]))
        monkeypatch.setattr(step, "GETS_AT_ONCE", 2)

    def edit(self):
        path, author = self.draw.choice(PATHS), self.draw.choice(["app", "script"])
        old = self.versions[path][-1].data
        is_deleted = old is not None and self.draw.random() < 0.2
        data = None if is_deleted else (old or {}) | {self.draw.choice("abc"): next(self.numbers)}
        running, self._running = self._running, None
        self.history.firestore.commit([Write(path, data)])
        self._running = running
        self._note(path, data, author)

    def edits(self):
        self.marks[self.history.now()] = next(self.numbers)
        for _ in range(5):
            self.edit()

    def deliver_late(self):
        for number, rows in self.late:
            self.history.waiting += rows
            self.missing.discard(number)
        self.late = []

    def erase(self):
        self.deliver_late()
        self.history.deliver()
        latest = self.versions[path := self.draw.choice(PATHS)][-1]
        Relay().erase(path, history_only=latest.data is not None)
        self.erased[path] = latest.number - (latest.data is not None)

    def restore(self):
        narrowing = self.draw.choice([{}, {}, {"fields": ["a"]}, {"by": "script", "merge": True}])
        self._run(RestoreRequest(["orders"], self.draw.choice(list(self.marks)[-3:]), **narrowing))

    def undo(self):
        if self.requests:
            self._run(RestoreRequest(undo=self.draw.choice(list(self.requests)[-3:])))

    def rerun(self):
        if self.requests:
            self._run(list(self.requests.values())[-1])

    def _run(self, request):
        self.history.deliver()
        services, before = self.history.services, next(self.numbers)
        _, options, _ = prepare_restore(services, request._replace(writes=True))
        self.requests[options.id], self._running, plan = request, options.id, RestorePlan(services)
        try:
            report = plan.report(run_in_process(services, plan, ["default"], options))
        except Killed:
            return
        finally:
            self._running = None
        made = [each for all_ in self.versions.values() for each in all_ if each.number > before]
        assert report["rewritten"] + report["created"] + report["deleted"] == sum(
            each.author == options.id for each in made
        )
        if report["clean"] and all(each.author == options.id for each in made):
            for path in PATHS:
                self._require_done(path, request)

    def _watch(self, firestore, writes):
        ours = [write for write in writes if write.path in PATHS] if self._running else []
        if ours and self.draw.random() < 0.15:
            self.edit()
        if ours and self.draw.random() < 0.1:
            raise Killed
        version = self._commit(firestore, writes)
        for write in ours:
            self._require_right(write.path, write.data, self.requests[self._running])
            self._note(write.path, write.data, self._running)
        if ours and self.draw.random() < 0.1:
            raise Killed
        return version

    def _note(self, path, data, author):
        """Adds a version. Its event may be lost or late, but never two in a row, which can cancel out."""
        previous, number = self.versions[path][-1], next(self.numbers)
        self.versions[path].append(Version(number, data, author))
        self.history.notice([path], author)
        if previous.number not in self.missing and self.draw.random() < 0.12:
            self.missing.add(number)
            rows = [self.history.waiting.pop()]
            self.late += [(number, rows)] * (self.draw.random() < 0.5)

    def _source(self, path, request):
        """Returns the version that the request goes back to and the later ones, or None and nothing."""
        versions = self.versions[path]
        if request.undo:
            last = max(
                (n - 1 for n, each in enumerate(versions) if each.author == request.undo), default=None
            )
        else:
            last = max(n for n, each in enumerate(versions) if each.number <= self.marks[request.to])
        return (None, []) if last is None else (versions[last], versions[last + 1 :])

    def _wanted(self, path, request):
        (then, later), now = self._source(path, request), self.versions[path][-1].data
        if request.fields:
            return now if None in (now, then.data) else _taken_back(now, then.data, request.fields)
        if not request.merge:
            return then.data
        last_author = {}  # Of each field, and under None of the document's existence.
        for old, new in itertools.pairwise([then, *later]):
            changed = [key for key in "abc" if (old.data or {}).get(key) != (new.data or {}).get(key)]
            last_author |= dict.fromkeys(changed + [None] * (None in (old.data, new.data)), new.author)
        if last_author.get(None) == "script" and None in (now, then.data):
            return then.data
        spoilt = [key for key, author in last_author.items() if key and author == "script"]
        return None if now is None else _taken_back(now, then.data or {}, spoilt)

    def _require_right(self, path, data, request):
        then, later = self._source(path, request)
        if request.undo:
            assert [each.author for each in later] == [request.undo], "An undo destroyed a later write"
        assert data == self._wanted(path, request)
        assert data is None or then.data is None or then.number > self.erased[path]
        self.checked += 1

    def _require_done(self, path, request):
        then, later = self._source(path, request)
        is_forgotten = then and then.number <= self.erased[path] and self.versions[path][-1].data is None
        # With --by, the writes that an erasure has removed are nobody's.
        is_unseen = request.by and any(each.number <= self.erased[path] for each in later)
        if then and not (is_forgotten or is_unseen):
            assert self.versions[path][-1].data == self._wanted(path, request), f"{path} was left in silence"


def _taken_back(now, then, keys):
    return {key: value for key, value in now.items() if key not in keys} | {
        key: then[key] for key in keys if key in then
    }


@pytest.mark.parametrize("seed", range(2))
def test_no_write_of_the_app_is_lost_and_success_means_done(seed, start, monkeypatch):
    history = start(STATE_COLLECTION="relayState", EXCLUDE_OLD_DATA=str(seed % 2 == 1).lower())
    world = World(history, seed, monkeypatch)
    acts = {
        world.edits: 4,
        world.restore: 4,
        world.undo: 4,
        world.rerun: 2,
        world.deliver_late: 1,
        world.erase: 1,
    }

    for act in [world.edits] * 2 + world.draw.choices(list(acts), acts.values(), k=36):
        act()

    assert world.checked > 5
