"""Sets the options of gunicorn that functions-framework does not pass on."""

import select
import threading
from collections import deque
from queue import Empty, SimpleQueue
from typing import Any

from gunicorn import config  # type: ignore[import-untyped]
from gunicorn.workers.gthread import ThreadWorker  # type: ignore[import-untyped]

_LINGER_MS = 100  # How long a thread waits for the next request on its keep-alive connection.


def configure(threads: int) -> None:
    """Changes gunicorn's defaults, so it must come before functions-framework builds the server."""
    # Nobody can reach that socket in an instance, and loading asyncio for it is 8% of a start's CPU.
    config.ControlSocketDisable.default = True
    if threads > 1:
        config.WorkerClass.default = Worker


class Worker(ThreadWorker):  # type: ignore[misc]
    """gunicorn's threaded worker, tuned to keep consecutive requests on the same thread."""

    def handle(self, conn: Any) -> Any:
        """Serves a request, and those that soon follow on the same connection.

        gunicorn would pass the connection to its main thread and back each time, for about 0.3 ms of CPU.
        """
        # Not conn.wait_for_data, which stays true once a connection has had data.
        next_request = select.poll()
        next_request.register(conn.sock, select.POLLIN)
        while True:
            keep_alive = super().handle(conn)  # True, False, or gunicorn's marker for "no request yet".
            enough_threads = self.nr_conns <= self.cfg.threads
            if not (keep_alive is True and enough_threads and next_request.poll(_LINGER_MS)):
                return keep_alive

    def get_thread_pool(self) -> Any:
        """gunicorn's pool, in which the thread that worked last gets the next request.

        A plain one takes its idle threads in turn, and each keeps some freed blocks to itself. Once a burst
        had started all 80, an event of 20 KB cost 11 page faults, and the heap 8 MiB more.
        """
        pool = super().get_thread_pool()
        pool._work_queue = LastWaiterFirst()  # ThreadPoolExecutor has no option for this.
        return pool


class LastWaiterFirst:
    """A queue whose items leave in order, each to the thread that has waited least."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._items: deque[object] = deque()
        self._waiters: list[SimpleQueue[object]] = []

    def put(self, item: object) -> None:
        """Hands the item to a waiting thread, or keeps it for the next that asks."""
        with self._lock:
            if self._waiters:
                self._waiters.pop().put(item)
            else:
                self._items.append(item)

    def get(self, block: bool = True) -> object:
        """The oldest item. Without one it waits, or unless `block` raises Empty."""
        with self._lock:
            if self._items:
                return self._items.popleft()
            if not block:
                raise Empty
            inbox: SimpleQueue[object] = SimpleQueue()
            self._waiters.append(inbox)
        return inbox.get()

    def get_nowait(self) -> object:
        """The oldest item. Without one it raises Empty."""
        return self.get(block=False)
