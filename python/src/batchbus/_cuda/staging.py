"""A consumer's own uploads, through pinned memory."""

import contextlib
import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchbus._cuda.driver import Context, DriverError

_BYTES = 16 << 20


class Staging:
    def __init__(self, context: Context, stream: int) -> None:
        self._context = context
        self._stream = stream
        self._address = self._used = 0

    def upload(self, target: int, array: NDArray[Any]) -> None:
        """The array is free when this returns; the target is ready when the stream has run."""
        array = np.ascontiguousarray(array)
        self._address = self._address or self._context.get("cuMemHostAlloc", _BYTES, 0)
        for done in range(0, array.nbytes, _BYTES):
            size = min(_BYTES, array.nbytes - done)
            if self._used + size > _BYTES:
                self._context.wait(self._stream)
                self._used = 0
            pinned, self._used = self._address + self._used, self._used + size
            ctypes.memmove(pinned, array.ctypes.data + done, size)
            self._context.call("cuMemcpyHtoDAsync_v2", target + done, pinned, size, self._stream)

    def close(self) -> None:
        if self._address:
            with contextlib.suppress(DriverError):
                self._context.wait(self._stream)
                self._context.call("cuMemFreeHost", self._address)
            self._address = 0
