"""Plays the platform: instances that die and come back, Eventarc and Cloud Tasks."""

import queue
import random
import re
import socket
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from typing import NamedTuple
from urllib.parse import urlsplit

import psutil

from firestore_relay.settings.upkeep import JOB_ATTEMPTS
from tests.support import events, hosting

CONCURRENCY = 80
# Eventarc would go on for a day. An event that needs this many deliveries shows a bug.
_MAX_DELIVERIES = 40
_LONGEST_PUSH_DELAY = 0.25  # Pub/Sub's is a minute.
_MOST_WAITING = 200
_TIMEOUT = 600
_KEEP_ALIVE = 1  # gunicorn closes a connection that has been idle for 2 s.
_LENGTH = re.compile(rb"Content-Length: (\d+)")
_CLAIMS_TRIGGERS = {
    ("customerUsers", "CREATE"): "on_shop_user_permission_changed",
    ("customerUsers", "UPDATE"): "on_shop_user_permission_changed",
    ("customerUsers", "DELETE"): "on_shop_user_permission_changed",
    ("orgs", "CREATE"): "on_customer_document_changed",
    ("orgs", "UPDATE"): "on_customer_document_changed",
    ("orgs", "DELETE"): "on_customer_document_changed",
    ("erpUsers", "CREATE"): "on_erp_user_document_created",
    ("erpUsers", "DELETE"): "on_erp_user_document_deleted",
}


class Health(NamedTuple):
    mib: int
    threads: int
    descriptors: int


class Instance:
    """An instance of a function. It starts when a request comes, also after it was killed."""

    def __init__(self, target, env, folder, source):
        self.target, self.env = target, env
        self.cpu_seconds = 0  # Of its processes that have ended.
        self._folder, self._source = folder, source
        self._function, self._stack, self._starting = None, ExitStack(), threading.Lock()
        self._idle = []  # Connections.

    def acknowledges(self, headers, body):
        """Speaks HTTP without a client, since a client would be the soak's largest cost."""
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        head = f"POST / HTTP/1.1\r\nhost: soak\r\ncontent-length: {len(body)}\r\n{lines}\r\n".encode()
        with suppress(OSError), ExitStack() as on_error:
            connection = on_error.enter_context(self._connection())
            connection.sendall(head + body)
            reply = _reply(connection)
            on_error.pop_all()
            self._idle.append((connection, time.monotonic()))
            return reply.startswith(b"HTTP/1.1 200")
        return False

    def kill(self):
        with self._starting:
            if self._function:
                self.cpu_seconds += cpu_seconds(self._function.processes())
                self._function.kill()
            self._function = None
            self._stack.close()
            while idle := self._take_idle():
                idle[0].close()

    def health(self):
        worker = self._started().processes()[-1]
        return Health(worker.memory_info().rss >> 20, worker.num_threads(), worker.num_fds())

    def _started(self):
        with self._starting:
            if not self._function:
                hosted = hosting.host(self.target, self.env, self._folder, source=self._source)
                self._function = self._stack.enter_context(hosted)
            return self._function

    def _connection(self):
        while idle := self._take_idle():
            if time.monotonic() - idle[1] < _KEEP_ALIVE:
                return idle[0]
            idle[0].close()
        address = urlsplit(self._started().url)
        return socket.create_connection((address.hostname, address.port), _TIMEOUT)

    def _take_idle(self):
        with suppress(IndexError):
            return self._idle.pop()
        return None


def _reply(connection):
    reply = b""
    while piece := connection.recv(4096):
        reply += piece
        head, ended, body = reply.partition(b"\r\n\r\n")
        if ended and len(body) >= int(_LENGTH.search(head)[1]):
            return reply
    raise ConnectionError


def cpu_seconds(processes):
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total


class Lane:
    """Threads that handle what is put in."""

    def __init__(self, handle, threads):
        self._handle, self._threads = handle, threads
        self._items, self._errors = queue.SimpleQueue(), []
        self._unfinished, self._changed = 0, threading.Condition()
        self._is_open = True
        for _ in range(threads):
            threading.Thread(target=self._work, daemon=True).start()

    def put(self, item, delay=0):
        if self._errors:
            raise self._errors[0]
        with self._changed:
            self._unfinished += 1
        if delay:
            timer = threading.Timer(delay, self._items.put, [item])
            timer.daemon = True
            timer.start()
        else:
            self._items.put(item)

    def wait_until_at_most(self, waiting):
        """Polls, since waking the writer for each item would cost more than making the item."""
        while self._items.qsize() > waiting:
            time.sleep(0.03)

    def drain(self):
        with self._changed:
            self._changed.wait_for(lambda: not self._unfinished)
        if self._errors:
            raise self._errors[0]

    def close(self):
        self._is_open = False
        for _ in range(self._threads):
            self._items.put(None)

    def _work(self):
        while (item := self._items.get()) is not None:
            try:
                if self._is_open:
                    self._handle(item)
            except Exception as error:
                self._errors.append(error)
            with self._changed:
                self._unfinished -= 1
                if not self._unfinished:
                    self._changed.notify_all()


class PushBackoff:
    """Pub/Sub's back-off: each failed event makes all events of its trigger wait longer, and that fades."""

    def __init__(self):
        self._delay, self._failed_at = 0, 0

    def delay(self):
        delay = self._delay * 0.5 ** ((time.monotonic() - self._failed_at) / _LONGEST_PUSH_DELAY)
        return delay if delay > 0.001 else 0

    def failed(self):
        self._delay, self._failed_at = (
            min(max(2 * self.delay(), 0.005), _LONGEST_PUSH_DELAY),
            time.monotonic(),
        )


class Platform:
    """The trigger and the queue function each have an instance that is killed, and one that never is."""

    def __init__(self, faults, env, folder, source):
        def instance(target):
            return Instance(target, env, folder, source)

        self._faults = faults
        self._env = env
        self.triggers = [instance("export_to_bigquery") for _ in range(2)]
        self.row_workers = [instance("syncBigQuery") for _ in range(2)]
        self.claims_triggers = {name: instance(name) for name in dict.fromkeys(_CLAIMS_TRIGGERS.values())}
        self.job_worker = instance("relayJobs")
        self.account_triggers = {kind: instance(f"on_account_{kind}") for kind in ("created", "deleted")}
        self.claims_worker = instance("relayClaims")
        self.instances = [*self.triggers, *self.row_workers, *self.claims_triggers.values()]
        self.instances += [*self.account_triggers.values(), self.claims_worker, self.job_worker]
        self._backoffs = defaultdict(PushBackoff)
        self.events = Lane(self._deliver, CONCURRENCY)
        self.claims_events = Lane(self._deliver, 8)
        self.row_tasks = Lane(self._dispatch_row, 20)
        self.job_tasks = Lane(self._dispatch_step, 3)
        self.claims_tasks = Lane(self._dispatch_claims, 4)
        self._lanes = (self.events, self.claims_events, self.row_tasks, self.claims_tasks, self.job_tasks)

    def send(self, write, delay=0):
        """Delivers the write's event to each function that listens for it."""
        self.events.put((self.triggers, write.event), delay)
        target = _CLAIMS_TRIGGERS.get((write.path.partition("/")[0], write.operation))
        if target and "SHOP_USERS_COLLECTION" in self._env:
            self.claims_events.put(([self.claims_triggers[target]], write.event), delay)

    def send_account_event(self, kind, uid):
        self.claims_events.put(([self.account_triggers[kind]], events.account(kind, uid)))

    def wait_for_room(self):
        """Keeps the app from running far ahead of the functions."""
        for lane in (self.events, self.claims_events, self.row_tasks):
            lane.wait_until_at_most(_MOST_WAITING)

    def drain(self):
        for lane in self._lanes:
            lane.drain()

    def close(self):
        for lane in self._lanes:
            lane.close()
        for instance in self.instances:
            instance.kill()

    def _deliver(self, item):
        instances, event = item
        target = instances[0].target
        backoff = self._backoffs[target]
        for attempt in _with_backoff(_MAX_DELIVERIES):
            if attempt:
                self._faults.count("events redelivered")
            if delay := backoff.delay():
                self._faults.count(f"events of {target} slowed by another's failure")
                time.sleep(delay)
            if random.choice(instances).acknowledges(*event):
                return
            backoff.failed()
        raise AssertionError(f"{target} never acknowledged {event.id}")

    def _dispatch_row(self, body):
        """Cloud Tasks would go on for 30 days, so it is the function that must end the retries."""
        self._faults.count("tasks")
        for attempt in _with_backoff(_MAX_DELIVERIES):
            if self._faults.happens("attempts that never reach the function", 0.1):
                continue
            if random.choice(self.row_workers).acknowledges(*events.task(body, attempt)):
                self._faults.count("tasks that used up their attempts", attempt >= 4)
                return
        raise AssertionError("syncBigQuery never ended a task")

    def _dispatch_claims(self, body):
        self._faults.count("tasks of claims")
        assert _task_is_done(self.claims_worker, body, _MAX_DELIVERIES)

    def _dispatch_step(self, body):
        faults = self._faults
        faults.count("steps of jobs")
        if faults.happens("steps of jobs lost", 0.01):
            return
        if faults.happens("steps of jobs repeated", 0.1):
            self.job_tasks.put(body)
        killer = threading.Timer(random.uniform(0, 0.3), self.job_worker.kill)
        if faults.happens("kills of relayJobs", 0.04):
            killer.start()
        _task_is_done(self.job_worker, body, JOB_ATTEMPTS)
        if killer.is_alive():
            killer.join()


def _task_is_done(instance, body, attempts):
    return any(instance.acknowledges(*events.task(body, attempt)) for attempt in _with_backoff(attempts))


def _with_backoff(attempts):
    for attempt in range(attempts):
        if attempt:
            time.sleep(min(0.025 * 2**attempt, 2))
        yield attempt
