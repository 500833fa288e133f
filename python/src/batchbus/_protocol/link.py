"""A client's end of the socket. Every way in which the server can go away becomes an error."""

import array
import os
import select
import socket
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NoReturn

from batchbus._errors import StreamClosed, StreamFailed
from batchbus._protocol import replies, reply_decoding

# Waits are cut into slices, to notice a close and to leave out time spent frozen.
_SLICE_MS = 100
_MAX_WAIT_S = 86_400
_READ_BYTES = 4096

# Connections that a forked child must close, apart from those of the open attachments.
private_links: set["ServerLink"] = set()


class WaitCancelled(Exception):
    """Another thread wants the link back."""


class ServerLink:
    """One thread receives. Those that send hold a lock of their own."""

    def __init__(self, name: str, connection: socket.socket, pid: int, timeout_s: float) -> None:
        self.is_lost = False  # Whether the server or its producer has died.
        self.is_silent = False  # Whether the latest wait has timed out.
        self.cancels_waits = False
        self.pid = pid  # That of the server.
        self._name = name
        self._server = f'the server of stream "{name}" (pid {pid})'
        self._socket = connection
        self.timeout_s = timeout_s
        self._poller = select.poll()
        self._poller.register(connection, select.POLLIN)
        self._received = bytearray()
        self._unsent: bytes | memoryview = b""
        self._descriptor: int | None = None
        self._welcomed = False
        self._closed_reply: replies.Closed | None = None

    @property
    def is_backed_up(self) -> bool:
        return bool(self._unsent)

    def send(self, frames: bytes) -> None:
        """Send what fits. The rest goes first at the next call."""
        # Cleared beforehand: a KeyboardInterrupt just after the send must not repeat the bytes.
        data = self._unsent or frames
        if self._unsent and frames:
            data = b"".join((self._unsent, frames))
        self._unsent = b""
        try:
            if (sent := self._socket.send(data, socket.MSG_NOSIGNAL)) < len(data):
                self._unsent = memoryview(data)[sent:]
        except BlockingIOError:
            self._unsent = data
        except OSError:
            pass  # Receiving will tell why the server left.

    def drain(self, lock: AbstractContextManager[object]) -> None:
        """Wait until all has been sent, or the server has stopped reading for the time-out."""
        poller = select.poll()
        poller.register(self._socket, select.POLLOUT)
        while self._unsent and poller.poll(min(self.timeout_s, _MAX_WAIT_S) * 1000):
            with lock:
                self.send(b"")

    def welcome(self) -> tuple[replies.Welcome, int]:
        """Return the answer to the attach, and the descriptor of the shared file."""
        while isinstance(reply := self.receive(), replies.Heartbeat):
            pass  # It is listing its source.
        descriptor = self._descriptor
        if not isinstance(reply, replies.Welcome) or descriptor is None:
            raise StreamFailed(
                f'the memory of stream "{self._name}" did not arrive: '
                "this process may be out of descriptors (ulimit -n)"
            )
        self._descriptor, self._welcomed = None, True
        return reply, descriptor

    def poll(self, wait_ms: int = 0) -> replies.Reply | None:
        """Return the next reply, if one comes in that time."""
        reply = self._closed_reply or reply_decoding.take_reply(self._received)
        if reply is None and self._poller.poll(wait_ms):
            self._fill()
            reply = self._closed_reply or reply_decoding.take_reply(self._received)
        if isinstance(reply, replies.Orphaned):
            self.is_lost = True
            return self.poll(wait_ms)
        if isinstance(reply, replies.Closed):
            self._closed_reply = reply
            raise (StreamFailed if reply.failed else StreamClosed)(reply.message)
        return reply

    def raise_if_cancelled(self) -> None:
        if self.cancels_waits:
            raise WaitCancelled

    def receive(self, check: Callable[[], None] | None = None) -> replies.Reply:
        """Wait for the next reply. A heartbeat is one, so silence means a frozen server.

        Args:
            check: Called now and then. It ends the wait by raising.
        """
        waited_ms, self.is_silent = 0, False
        self.raise_if_cancelled()
        while (reply := self.poll(_SLICE_MS)) is None:
            (check or self.raise_if_cancelled)()
            waited_ms += _SLICE_MS
            if waited_ms >= self.timeout_s * 1000:
                self.is_silent = True
                raise StreamFailed(
                    f"{self._server} has not answered for {self.timeout_s:g} s: it or its "
                    "producer is frozen. Resume it, restart it, or raise the timeout"
                )
        return reply

    def raise_ending(self) -> NoReturn:
        """Call this once the server has hung up."""
        while True:
            self.receive()

    def has_ended(self, wait_s: float) -> bool:
        """Wait that long at most for the server to hang up. Any thread may ask."""
        poller = select.poll()
        poller.register(self._socket, select.POLLRDHUP)
        return bool(poller.poll(wait_s * 1000))

    def _fill(self) -> None:
        try:
            data = self._socket.recv(_READ_BYTES) if self._welcomed else self._read_descriptor()
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self._received += data
        if not data and self._closed_reply is None:
            self.is_lost = True
            message = f"{self._server} died. Start it again with: batchbus serve"
            self._closed_reply = replies.Closed(True, message)

    def _read_descriptor(self) -> bytes:
        numbers = array.array("i")
        room = socket.CMSG_LEN(numbers.itemsize)
        data, extras, _, _ = self._socket.recvmsg(_READ_BYTES, room, socket.MSG_CMSG_CLOEXEC)
        for _, _, extra in extras:
            numbers.frombytes(extra)
        if numbers:
            self._descriptor = numbers[0]
        return data

    def stop_receiving(self) -> None:
        """Make receiving fail from now on, also for a thread that is waiting."""
        self._closed_reply = replies.Closed(
            False, f'the consumer of stream "{self._name}" is closed'
        )

    def close(self) -> None:
        self.stop_receiving()
        self._socket.close()
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
