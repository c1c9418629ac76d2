"""Sets the options of gunicorn that functions-framework does not pass on."""

import select
import threading
from collections import deque
from queue import Empty, SimpleQueue
from typing import Any

from gunicorn import config  # type: ignore[import-untyped]
from gunicorn.workers.gthread import ThreadWorker  # type: ignore[import-untyped]

_LINGER_MS = 100


def configure(threads: int) -> None:
    """Changes gunicorn's defaults, so it must come before functions-framework builds the server."""
    # Nobody can reach that socket in an instance, and loading asyncio for it is 8% of a start's CPU.
    config.ControlSocketDisable.default = True
    if threads > 1:
        config.WorkerClass.default = Worker


class Worker(ThreadWorker):  # type: ignore[misc]
    """gunicorn's threaded worker, which here changes threads as seldom as it can."""

    def handle(self, conn: Any) -> Any:
        """Also serves the requests that soon follow on the connection, unless another may lack a thread.

        Passing it to the main thread and back costs about 0.3 ms of CPU, and two wake-ups.
        """
        waiting = select.poll()
        waiting.register(conn.sock, select.POLLIN)
        while True:
            keep_alive = super().handle(conn)
            if keep_alive is not True or self.nr_conns > self.cfg.threads or not waiting.poll(_LINGER_MS):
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
