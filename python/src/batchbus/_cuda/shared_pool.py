"""A stream's pool on one GPU, as another process maps it by CUDA IPC."""

import contextlib
import ctypes
from collections.abc import Iterator

from batchbus._cuda import driver
from batchbus._cuda.driver import Context, DriverError
from batchbus._errors import Error, StreamFailed
from batchbus._os import socket_folder
from batchbus._protocol import replies, requests
from batchbus._protocol.link import ServerLink, private_links

# The server may have to set another GPU up first.
_IMPORT_TIMEOUT_S = 90
_SERVER_EXIT_WAIT_S = 5


class PoolNotShareable(Error):
    """This process cannot map the pool, for the reason given."""


def _ask(name: str, stream: ServerLink, device: str) -> tuple[ServerLink, replies.Exported]:
    with reporting_stream_end(stream):
        import_link = ServerLink(name, *socket_folder.connect(name, 0), _IMPORT_TIMEOUT_S)
        private_links.add(import_link)
        try:
            import_link.send(requests.hello() + requests.import_pool(device))
            answer = import_link.receive()
            assert isinstance(answer, replies.Exported)
            if stream.has_ended(0):
                raise StreamFailed("another server has answered")
        except BaseException:
            _disconnect(import_link)
            raise
    return import_link, answer


def _disconnect(import_link: ServerLink) -> None:
    private_links.discard(import_link)
    import_link.close()


def complete_host(name: str, stream: ServerLink, welcome: replies.Welcome) -> None:
    """A producer on a GPU leaves its tensors there, until somebody needs them."""
    if welcome.info.device == replies.Device.WRITTEN_ON_GPU:
        _disconnect(_ask(name, stream, "")[0])


@contextlib.contextmanager
def reporting_stream_end(stream: ServerLink) -> Iterator[None]:
    """If the stream has ended, then that is the cause of any error."""
    try:
        yield
    except Error:
        if stream.has_ended(_SERVER_EXIT_WAIT_S):
            stream.raise_ending()
        raise


class SharedPool:
    """Its connection keeps a server that is ending from freeing the memory at once."""

    def __init__(self, name: str, stream: ServerLink, pool_bytes: int, context: Context) -> None:
        self._stream = stream
        self._context = context
        self._bytes = pool_bytes
        self._import_link, (handle, self._pattern, why_not) = _ask(
            name, stream, driver.id_of(context.number)
        )
        self.address = self._readback = 0
        try:
            if why_not:
                raise PoolNotShareable(why_not)
            self.address = context.open(handle)
            self._readback = context.get("cuMemHostAlloc", len(self._pattern), 0)
            if not self._has_pattern(0):
                raise PoolNotShareable("the pool does not read as it was written")
        except (PoolNotShareable, DriverError) as error:
            self.close()
            raise PoolNotShareable(str(error)) from None

    def _has_pattern(self, cuda_stream: int) -> bool:
        size = len(self._pattern)
        end = self.address + self._bytes
        self._context.call("cuMemcpyDtoHAsync_v2", self._readback, end, size, cuda_stream)
        self._context.wait(cuda_stream)
        return ctypes.string_at(self._readback, size) == self._pattern

    def confirm(self, cuda_stream: int) -> None:
        """Wait for the copies in that stream, and raise unless the pool has outlived them."""
        try:
            if not self._has_pattern(cuda_stream) or self._stream.has_ended(0):
                raise StreamFailed("the pool on the GPU was overwritten. Restart the stream")
        except Error:
            self._stream.has_ended(_SERVER_EXIT_WAIT_S)  # Its memory may go just before its socket.
            raise

    def close(self) -> None:
        with contextlib.suppress(DriverError):  # A context that has failed refuses everything.
            if self.address:
                self._context.call("cuIpcCloseMemHandle", self.address)
            if self._readback:
                self._context.call("cuMemFreeHost", self._readback)
        self.address = self._readback = 0
        _disconnect(self._import_link)
