"""What a consumer holds of a stream: the connection, the mapped pool and the leases on it.

The connection is what keeps the leases alive, so all three outlast the consumer until its last
batch has died. A thread sends heartbeats, and does the work that finalizers must not do themselves.
"""

import os
import queue
import threading
from collections.abc import Callable
from typing import Protocol

from batchbus._client.pool import MappedPool
from batchbus._client.selection import Selection
from batchbus._errors import Error
from batchbus._os import socket_folder
from batchbus._os.mappings import ForkCopy
from batchbus._protocol import requests
from batchbus._protocol.leases import Leases, lock
from batchbus._protocol.link import ServerLink, private_links

_HEARTBEAT_S = 0.5
_START_UP_GRACE_S = 3.0
_SILENCE_TIMEOUT_S = 30.0
_MIN_TIMEOUT_S = 1.0

_open: set["Attachment"] = set()
_fork_copies: list[ForkCopy] = []


class ViewOwner(Protocol):
    """A mapping of the pool, on the host or a GPU, that batches may be views of."""

    @property
    def has_live_views(self) -> bool: ...

    def collect(self) -> None: ...

    def close(self) -> None: ...


class Attachment:
    def __init__(
        self, name: str, selection: Selection, request: bytes, timeout_s: float | None
    ) -> None:
        self.selection = selection  # It holds until the job sets another.
        wait_s = _START_UP_GRACE_S if timeout_s is None else timeout_s
        silence_s = _SILENCE_TIMEOUT_S if timeout_s is None else max(timeout_s, _MIN_TIMEOUT_S)
        self.link = ServerLink(name, *socket_folder.connect(name, wait_s), silence_s)
        self._name = name
        self.leases = Leases()
        self.inherited = False  # By a forked child.
        self.reading = False  # Whether it is in an epoch.
        self.longest_epoch = 0  # In rows.
        self._detached = False
        self._tasks: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        try:
            private_links.add(self.link)
            self.link.send(requests.hello() + requests.with_payload(selection.encode(), request))
            self.link.drain(lock)
            self.welcome, descriptor = self.link.welcome()
            with lock:
                self.pool = self._map(name, descriptor)
                self.view_owners: list[ViewOwner] = [self.pool]
                _open.add(self)
        except BaseException:
            self.link.close()
            raise
        finally:
            private_links.discard(self.link)
        threading.Thread(
            target=self._heartbeat_loop, name="batchbus-heartbeat", daemon=True
        ).start()

    def _map(self, name: str, descriptor: int) -> MappedPool:
        try:
            return MappedPool(descriptor, self.welcome, self.leases)
        except OSError as error:
            os.close(descriptor)
            raise Error(
                f'cannot map stream "{name}": {error.strerror}. '
                "Raise ulimit -v, or serve it with less --memory"
            ) from error

    def report(self, then: bytes = b"") -> None:
        """Tell the server what has changed, and then send those frames."""
        with lock:
            self._collect()
            if then or self.leases.has_changes:
                self.link.send(self._progress() + then)

    def _collect(self) -> None:
        for owner in self.view_owners:
            owner.collect()

    def _progress(self) -> bytes:
        busy = any(
            other.reading and other._has_priority_over(self) for other in _open if other is not self
        )
        return self.leases.progress(busy)

    def _has_priority_over(self, other: "Attachment") -> bool:
        """On one stream, the idle consumer may be all that is left of an earlier trial."""
        return self._name == other._name or self._priority() > other._priority()

    def _priority(self) -> tuple[bool, int]:
        """Rank a training stream above its validation stream."""
        epoch_info = self.welcome.epoch_info
        return epoch_info.shuffled, epoch_info.samples or self.longest_epoch

    def defer(self, task: Callable[[], object]) -> None:
        """Have the heartbeat thread do it at once. Safe in finalizers and signal handlers."""
        self._tasks.put(task)

    def detach(self, retires: bool = False) -> None:
        with lock:
            self.report(requests.retire() if retires else requests.detach())
            self._detached = True
            self._close_if_unused()
        self.defer(lambda: None)  # Lets the thread end without waiting for its next beat.

    def _close_if_unused(self) -> None:
        if self._detached and self in _open and not any(x.has_live_views for x in self.view_owners):
            _open.remove(self)
            self.link.close()
            self.view_owners.remove(self.pool)
            self.pool.close()

    def _heartbeat_loop(self) -> None:
        while self in _open:
            try:
                self._tasks.get(timeout=_HEARTBEAT_S)()
            except queue.Empty:
                with lock:
                    self._collect()
                    # Heartbeats do not pile up behind a frozen server.
                    self.link.send(b"" if self.link.is_backed_up else self._progress())
                    self._close_if_unused()
        with lock:
            others, self.view_owners = self.view_owners, []
        for owner in others:  # Without the lock: a GPU may first finish its kernels.
            owner.close()


def server_pids() -> set[int]:
    """Return the servers that this process reads from."""
    with lock:
        return {each.link.pid for each in _open if not each._detached}


def _before_fork() -> None:
    lock.acquire()
    for attachment in _open:
        _fork_copies.extend(map(ForkCopy, attachment.pool.live_pages()))


def _after_fork_in_parent() -> None:
    try:
        while _fork_copies:
            _fork_copies.pop().discard()
    finally:
        lock.release()


def _after_fork_in_child() -> None:
    while _fork_copies:
        _fork_copies.pop().install()
    # With the socket open here, a dead parent would look alive to the server.
    for attachment in _open:
        attachment.inherited = True
        attachment.link.close()
        attachment.pool.close_descriptors()
    while private_links:
        private_links.pop().close()
    _open.clear()
    lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
