"""A producer's connection to its server: it takes requests, and writes batches into the pool."""

import contextlib
import math
import os
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator

import numpy as np

from batchbus._cuda.shared_pool import PoolNotShareable
from batchbus._cuda.writer import GpuWriter
from batchbus._errors import users_frame
from batchbus._os import mappings, socket_folder
from batchbus._produce.capture import NEEDS_A_PRODUCER, UnshareableBatch
from batchbus._protocol import batch_encoding, replies, requests
from batchbus._protocol.link import ServerLink, private_links

_PULSE_S = 0.5
_MAX_MESSAGE = 20_000
STOPPED_AT_A_BREAKPOINT = (
    "its loader reached a breakpoint, but runs in a process without a terminal. To debug it, set "
    "BATCHBUS_OFF=1 and num_workers=0: share() then returns the loader itself"
)


class BlockWriter:
    """With fills=False it writes nothing: it only keeps the stream alive and waits for its end.

    Args:
        when_ended: Called on another thread once the server has gone, in case the loader hangs.
    """

    def __init__(
        self, name: str, fills: bool, when_ended: Callable[[], object] | None = None
    ) -> None:
        self._link = ServerLink(name, *socket_folder.connect(name, 0), math.inf)
        self.gpu_number: int | None = None  # The stream's GPU, as this process numbers it.
        self._name = name
        self._gpu: GpuWriter | None = None
        self._stays_on: dict[int, bool] = {}
        self._sending = threading.Lock()
        self._is_closed = False
        private_links.add(self._link)
        self.send(requests.hello() + requests.produce(fills))
        welcome, descriptor = self._link.welcome()
        self._has_gpu = welcome.info.device != replies.Device.HOST
        self.seed = welcome.info.seed
        try:
            self._size = welcome.file_bytes
            self._address = mappings.map_shared(descriptor, self._size, writable=True)
        finally:
            os.close(descriptor)
        exporter = mappings.ArrayExporter(self._address, (self._size,), np.dtype("uint8"), True)
        self._pool = np.asarray(exporter)
        self._fills, self._when_ended = fills, when_ended
        self._is_used_by_child = False
        self._start_pulse()

    def _start_pulse(self) -> None:
        threading.Thread(target=self._pulse, name="batchbus-pulse", daemon=True).start()

    def fork(self) -> int:
        """Fork a child that uses the connection and the pool, until `resume_after_child`."""
        private_links.discard(self._link)
        mappings.pass_to_children(self._address, self._size, True)
        with self._sending, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About forking with the pulse thread running.
            child = os.fork()
            self._is_used_by_child = bool(child)
        mappings.pass_to_children(self._address, self._size, False)
        private_links.add(self._link)
        if not child:
            self._start_pulse()
        return child

    def resume_after_child(self) -> None:
        self._is_used_by_child = False

    def next_request(self) -> replies.Fill:
        """Raise StreamClosed or StreamFailed once the stream has ended."""
        request = self._link.receive()
        assert isinstance(request, replies.Fill)
        return request

    def has_request_within(self, seconds: float) -> bool:
        return self._link.poll(int(seconds * 1000)) is not None

    def fill(self, request: replies.Fill, encoded: batch_encoding.EncodedBatch) -> None:
        encoder, offset = batch_encoding.BatchEncoder(encoded), request.offset
        if encoder.size > request.size:
            self.send(requests.grow(encoder.size))
            grown = self._link.receive()
            assert isinstance(grown, replies.Grown)
            offset = grown.offset
        encoder.write(self._pool[offset : offset + encoder.size])
        if self._gpu is not None and encoder.on_device:
            tensors = [(offset + start, tensor) for start, tensor in encoder.on_device]
            self._gpu.write(request.block, self._pool, tensors)
        self.send(requests.filled(encoded.rows, False))

    def can_write_on(self, gpu: int) -> bool:
        """Tell whether tensors on that GPU need no trip through the host, and warn once if not."""
        if gpu not in self._stays_on:
            self._stays_on[gpu] = False
            try:
                if gpu != self.gpu_number or not self._has_gpu:
                    raise PoolNotShareable(
                        f'the stream is not on it. Pass device="cuda:{gpu}" to Producer'
                    )
                self._gpu = GpuWriter(self._name, self._link, gpu)
                self._stays_on[gpu] = True
            except PoolNotShareable as error:
                message = f"batches on cuda:{gpu} go through the host: {error}"
                warnings.warn(message, stacklevel=users_frame())
        return self._stays_on[gpu]

    def has_ended(self, wait_s: float) -> bool:
        return self._link.has_ended(wait_s)

    def end_pass(self) -> None:
        self.send(requests.filled(0, last=True))

    def end_stream(self, reason: str) -> None:
        """End the stream on purpose. The reason follows its name in a sentence."""
        self._quit(False, reason)

    @contextlib.contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """Pass on to the consumers why the producer stops, if it does."""
        try:
            yield
        except BaseException as error:
            if not isinstance(error, Exception):
                self.end_stream("was stopped by its producer")
            elif not self._link.has_ended(0):
                self._quit(True, describe(error))
            raise

    def _quit(self, failed: bool, message: str) -> None:
        if len(message) > _MAX_MESSAGE:
            message = f"{message[: _MAX_MESSAGE // 2]}\n...\n{message[-_MAX_MESSAGE // 2 :]}"
        self.send(requests.quit_stream(failed, message))
        self._link.has_ended(5)  # Wait until the stream's name is free again.

    def send(self, frames: bytes) -> None:
        with self._sending:
            self._link.send(frames)
            self._link.drain(contextlib.nullcontext())

    def _pulse(self) -> None:
        with contextlib.suppress(ValueError):  # The socket has been closed.
            while not self._is_closed and not self._link.has_ended(_PULSE_S):
                if self._fills and not self._is_used_by_child:
                    self.send(requests.pulse(""))
        if self._when_ended is not None and not self._is_closed:
            self._when_ended()

    def close(self) -> None:
        with self._sending:
            if not self._is_closed:
                self._is_closed = True
                if self._gpu is not None:
                    self._gpu.close()
                private_links.discard(self._link)
                self._link.close()
                mappings.retire(self._address, self._size, self._pool)


def describe(error: Exception) -> str:
    """Say why a loader failed, for its consumers."""
    if isinstance(error, UnshareableBatch):
        return str(error)
    lines = "".join(traceback.format_exception(error)).rstrip()
    if "BdbQuit" in lines:
        return STOPPED_AT_A_BREAKPOINT
    if "re-initialize CUDA in forked" in lines or "CUDA error: initialization error" in lines:
        return f"its loader uses CUDA. {NEEDS_A_PRODUCER}\n{lines}"
    return f"its loader raised {type(error).__name__}\n{lines}"
