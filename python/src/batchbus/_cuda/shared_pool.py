"""A stream's pool on one GPU, as another process maps it by CUDA IPC."""

import contextlib
import ctypes
from collections.abc import Iterator

from batchbus._cuda import driver
from batchbus._cuda.driver import Context, DriverError
from batchbus._errors import Error, StreamFailed
from batchbus._os import socket_folder
from batchbus._protocol import replies, requests
from batchbus._protocol.link import Link, private_links

# The server may have to set another GPU up first.
_PATIENCE_S = 90
_DEATH_S = 5
# The setting of a stream whose producer may write into the GPU's pool alone.
WRITES_ON_GPU = "writes-on-gpu"


class Unshareable(Error):
    """This process cannot map the pool, for the reason given."""


def _ask(name: str, stream: Link, device: str) -> tuple[Link, replies.Exported]:
    with blaming(stream):
        line = Link(name, *socket_folder.connect(name, 0), _PATIENCE_S)
        private_links.add(line)
        try:
            line.send(requests.hello() + requests.import_pool(device))
            answer = line.receive()
            assert isinstance(answer, replies.Exported)
            if stream.has_ended(0):
                raise StreamFailed("another server has answered")
        except BaseException:
            _hang_up(line)
            raise
    return line, answer


def _hang_up(line: Link) -> None:
    private_links.discard(line)
    line.close()


def complete_host(name: str, stream: Link, welcome: replies.Welcome) -> None:
    """A producer on a GPU leaves its tensors there, until somebody needs them."""
    if {"device", WRITES_ON_GPU} <= welcome.settings.keys():
        _hang_up(_ask(name, stream, "")[0])


@contextlib.contextmanager
def blaming(stream: Link) -> Iterator[None]:
    """If the stream has ended, then that is the cause of any error."""
    try:
        yield
    except Error:
        if stream.has_ended(_DEATH_S):
            stream.raise_ending()
        raise


class SharedPool:
    """Its connection keeps a server that is ending from freeing the memory at once."""

    def __init__(self, name: str, stream: Link, pool_bytes: int, context: Context) -> None:
        self._stream = stream
        self._context = context
        self._bytes = pool_bytes
        self._line, (handle, self._pattern, why_not) = _ask(
            name, stream, driver.id_of(context.number)
        )
        self.address = self._seen = 0
        try:
            if why_not:
                raise Unshareable(why_not)
            self.address = context.open(handle)
            self._seen = context.get("cuMemHostAlloc", len(self._pattern), 0)
            if not self._has_pattern(0):
                raise Unshareable("the pool does not read as it was written")
        except (Unshareable, DriverError) as error:
            self.close()
            raise Unshareable(str(error)) from None

    def _has_pattern(self, cuda_stream: int) -> bool:
        size = len(self._pattern)
        end = self.address + self._bytes
        self._context.call("cuMemcpyDtoHAsync_v2", self._seen, end, size, cuda_stream)
        self._context.wait(cuda_stream)
        return ctypes.string_at(self._seen, size) == self._pattern

    def confirm(self, cuda_stream: int) -> None:
        """Wait for the copies in that stream, and raise unless the pool has outlived them."""
        try:
            if not self._has_pattern(cuda_stream) or self._stream.has_ended(0):
                raise StreamFailed("the pool on the GPU was overwritten. Restart the stream")
        except Error:
            self._stream.has_ended(_DEATH_S)  # Its memory may go just before its socket.
            raise

    def close(self) -> None:
        with contextlib.suppress(DriverError):  # A context that has failed refuses everything.
            if self.address:
                self._context.call("cuIpcCloseMemHandle", self.address)
            if self._seen:
                self._context.call("cuMemFreeHost", self._seen)
        self.address = self._seen = 0
        _hang_up(self._line)
