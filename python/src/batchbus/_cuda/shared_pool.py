"""The server's copies of a stream's rows on one GPU, which this process maps by CUDA IPC."""

import collections
import contextlib
import ctypes
from collections.abc import Iterator
from typing import NamedTuple

from batchbus._cuda import driver
from batchbus._cuda.driver import Context, DriverError
from batchbus._errors import Error, StreamFailed
from batchbus._os import socket_folder
from batchbus._protocol import replies, requests
from batchbus._protocol.link import ServerLink, private_links

# The server may have to set the GPU up first.
_IMPORT_TIMEOUT_S = 90
_SERVER_EXIT_WAIT_S = 5
_MAX_RANGES = 1 << 14  # So that a request fits into a frame.
_IPC_HINT = "CUDA IPC fails under WSL, and between containers or MIG instances"


class PoolNotShareable(Error):
    """These rows must go through the host. The message is empty if that is no fault."""


class GpuLease(NamedTuple):
    number: int
    spans: list[tuple[int, int]]  # The address and the size of each piece, in order.


class _Mapping(NamedTuple):
    address: int
    buffer: replies.GpuBuffer


class SharedPool:
    """Its connection keeps the server on that GPU, and an ending one from freeing memory at once.

    Args:
        even_alone: Ask for the server's copies though no other process reads on that GPU.
    """

    def __init__(self, name: str, stream: ServerLink, context: Context, even_alone: bool) -> None:
        self._stream = stream
        self._context = context
        self._link, self._state = _import(name, stream, driver.id_of(context.number), even_alone)
        self._link.timeout_s = stream.timeout_s
        self._buffers: list[replies.GpuBuffer] = []
        self._mappings: dict[int, _Mapping] = {}
        self._unconfirmed: set[int] = set()
        self._requests = 0
        self._released: collections.deque[int] = collections.deque()
        self.has_failed = False

    @property
    def has_producers_tensors(self) -> bool:
        return self._state.is_shared and self._state.is_own

    def fetch(
        self, ranges: list[requests.BlockRange], cuda_stream: int, writes: bool = False
    ) -> GpuLease:
        """Return where those bytes lie on the GPU, or where a producer is to write them."""
        if not self._state.is_shared and isinstance(news := self._link.poll(), replies.Imported):
            self._state = news
        if self.has_failed or not self._state.is_shared or len(ranges) > _MAX_RANGES:
            raise PoolNotShareable(self._state.why_not)
        answer = self._ask(ranges, writes)
        if not answer.places:
            self.release(answer.number)
            raise PoolNotShareable(answer.why_not)
        spans: list[tuple[int, int]] = []
        for buffer, offset, size in answer.places:
            address = self._address_of(buffer, cuda_stream) + offset
            if spans and sum(spans[-1]) == address:  # A pattern lies between any two buffers.
                address, size = spans[-1][0], spans.pop()[1] + size
            spans.append((address, size))
        return GpuLease(answer.number, spans)

    def release(self, number: int) -> None:
        """Any thread may call this. The server hears of it with the next request."""
        self._released.append(number)

    def _ask(self, ranges: list[requests.BlockRange], writes: bool) -> replies.Fetched:
        self._requests += 1
        released = [self._released.popleft() for _ in range(len(self._released))]
        self._link.send(requests.fetch(self._requests, writes, ranges, released))
        self._link.drain(contextlib.nullcontext())
        while True:
            answer = self._link.receive(self._require_stream)
            assert isinstance(answer, replies.Fetched)
            self._buffers += answer.added
            if answer.number == self._requests:
                return answer
            self.release(answer.number)  # The wait for that one was cancelled.

    def _require_stream(self) -> None:
        self._stream.raise_if_cancelled()
        if self._stream.has_ended(0):
            raise StreamFailed("the stream has ended")

    def _address_of(self, number: int, cuda_stream: int) -> int:
        if number not in self._mappings:
            buffer = self._buffers[number]
            try:
                self._mappings[number] = _Mapping(self._context.open(buffer.handle), buffer)
                if not self._has_pattern(number, cuda_stream):
                    raise PoolNotShareable("the server's memory does not read as it was written")
            except (PoolNotShareable, DriverError) as error:
                self.has_failed = True
                raise PoolNotShareable(f"{error}. {_IPC_HINT}") from None
        self._unconfirmed.add(number)
        return self._mappings[number].address

    def _has_pattern(self, number: int, cuda_stream: int) -> bool:
        address, buffer = self._mappings[number]
        seen = ctypes.create_string_buffer(len(buffer.pattern))
        self._context.download(seen, address + buffer.size, cuda_stream)
        return seen.raw == buffer.pattern

    def confirm(self, cuda_stream: int) -> None:
        """Once the copies are complete, raise unless the server's memory has outlived them."""
        used, self._unconfirmed = self._unconfirmed, set()
        is_intact = all(self._has_pattern(number, cuda_stream) for number in used)
        if not is_intact or (used and self._stream.has_ended(0)):
            raise StreamFailed("the server's memory on the GPU was overwritten. Restart the stream")

    def has_lost_its_server(self) -> bool:
        """Ask this after an error. A server's memory may go just before its socket."""
        return self._stream.has_ended(0 if self._link.is_silent else _SERVER_EXIT_WAIT_S)

    def close(self) -> None:
        while self._mappings:
            with contextlib.suppress(DriverError):  # A context that has failed refuses everything.
                self._context.call("cuIpcCloseMemHandle", self._mappings.popitem()[1].address)
        _disconnect(self._link)


def complete_host(name: str, stream: ServerLink, welcome: replies.Welcome) -> None:
    """A producer on a GPU leaves its tensors there, until somebody needs them."""
    if welcome.info.device == replies.Device.WRITTEN_ON_GPU:
        _disconnect(_import(name, stream, "", False)[0])


@contextlib.contextmanager
def reporting_stream_end(stream: ServerLink) -> Iterator[None]:
    """If the stream has ended, then that is the cause of any error."""
    try:
        yield
    except Error:
        if stream.has_ended(_SERVER_EXIT_WAIT_S):
            stream.raise_ending()
        raise


def _import(
    name: str, stream: ServerLink, device: str, even_alone: bool
) -> tuple[ServerLink, replies.Imported]:
    with reporting_stream_end(stream):
        link = ServerLink(name, *socket_folder.connect(name, 0), _IMPORT_TIMEOUT_S)
        private_links.add(link)
        try:
            link.send(requests.hello() + requests.import_gpu(device, even_alone))
            answer = link.receive()
            assert isinstance(answer, replies.Imported)
            if stream.has_ended(0):
                raise StreamFailed("another server has answered")
        except BaseException:
            _disconnect(link)
            raise
    return link, answer


def _disconnect(link: ServerLink) -> None:
    private_links.discard(link)
    link.close()
