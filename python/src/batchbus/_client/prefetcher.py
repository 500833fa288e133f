"""Makes a pass's next batches on a thread, while the loop works on the last one."""

import atexit
import contextlib
import math
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable

from batchbus._client.batch_maker import END, ReadyBatch
from batchbus._errors import StreamClosed
from batchbus._protocol.link import ServerLink, WaitCancelled

BATCHES_AHEAD = 2
_NOTICE_INTERVAL_S = 0.1
_EXIT_PATIENCE_S = 5

_running: "weakref.WeakSet[Prefetcher]" = weakref.WeakSet()


class Prefetcher:
    """Until it has stopped, its thread alone reads from the link.

    It tracks that thread itself. A KeyboardInterrupt in Thread's start, is_alive or join can make a
    running thread look ended.

    Args:
        enter_thread: Runs first on that thread.
    """

    def __init__(
        self, link: ServerLink, make: Callable[[], ReadyBatch], enter_thread: Callable[[], None]
    ) -> None:
        self._link = link
        self._ready: queue.SimpleQueue[ReadyBatch | BaseException] = queue.SimpleQueue()
        self._orders: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._ordered = self._taken = 0
        self._ends_after: int | None = None
        self._is_stopped = False
        self._works_in: int | None = None  # The process, since a fork has no such thread.
        self._has_ended: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._thread = threading.Thread(
            target=self._run, args=(make, enter_thread), name="batchbus-prefetch", daemon=True
        )
        _running.add(self)

    def start(self) -> None:
        self._thread.start()

    def take(self, ahead: int, while_waiting: Callable[[], None]) -> ReadyBatch:
        """Return the next batch, or raise what its making raised. Have that many more made."""
        while self._ordered <= self._taken + ahead:
            self._ordered += 1
            self._orders.put(None)
        while True:
            with contextlib.suppress(queue.Empty):
                ready = self._ready.get(timeout=_NOTICE_INTERVAL_S)
                break
            if self._is_stopped:
                raise StreamClosed("this consumer is closed. Make a new one")
            while_waiting()
        self._taken += 1
        if isinstance(ready, BaseException):
            raise ready
        return ready

    @property
    def has_given_all(self) -> bool:
        return self._ends_after is not None and self._taken >= self._ends_after

    def stop(self, patience_s: float = math.inf) -> bool:
        """Drop the batches that were not taken. Return whether the thread has ended."""
        self._is_stopped = self._link.cancels_waits = True
        self._orders.put(None)
        deadline = time.monotonic() + patience_s
        while self._works_in == os.getpid():
            if self._thread is threading.current_thread() or time.monotonic() > deadline:
                return False
            with contextlib.suppress(queue.Empty):
                self._has_ended.get(timeout=_NOTICE_INTERVAL_S)
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join(_NOTICE_INTERVAL_S)  # It has only to exit.
        self._link.cancels_waits = False
        self._ready = queue.SimpleQueue()
        _running.discard(self)
        return True

    def _run(self, make: Callable[[], ReadyBatch], enter_thread: Callable[[], None]) -> None:
        self._works_in = os.getpid()
        try:
            if self._is_stopped:  # Before it could see this thread.
                return
            enter_thread()
            count = 0
            while self._ends_after is None:
                self._orders.get()
                self._link.raise_if_cancelled()
                ready = make()
                count += ready.batch is not END
                self._ends_after = count if ready.is_last else None
                self._ready.put(ready)
                del ready  # The loop decides how long its memory lives.
        except WaitCancelled:
            self._is_stopped = True
        except BaseException as error:
            self._ready.put(error)
        finally:
            self._works_in = None
            self._has_ended.put(None)


@atexit.register
def _stop_all() -> None:
    """A thread that is inside PyTorch when the interpreter ends would abort the process."""
    for prefetcher in list(_running):
        prefetcher.stop(_EXIT_PATIENCE_S)
