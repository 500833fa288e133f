"""The CUDA driver. Its functions have the suffixes that the macros of cuda.h would add."""

import contextlib
import ctypes
import functools
import uuid
from collections.abc import Iterator
from typing import Any

from batchbus._errors import Error

_NOT_READY = 600
_CAPTURE_ERRORS = range(900, 909)
_RELAXED_CAPTURE = 2
_BLOCKING_SYNC_WITHOUT_TIMING = 1 | 2
_LAZY_PEER_ACCESS = 1


class DriverError(Error):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.is_about_a_capture = status in _CAPTURE_ERRORS


class _IpcHandle(ctypes.Structure):
    _fields_ = (("reserved", ctypes.c_ubyte * 64),)


_INT, _WORD, _POINTER = ctypes.c_int, ctypes.c_uint64, ctypes.c_void_p
_SIGNATURES: dict[str, list[Any]] = {
    "cuInit": [_INT],
    "cuGetErrorName": [_INT, _POINTER],
    "cuDeviceGetCount": [_POINTER],
    "cuDeviceGet": [_POINTER, _INT],
    "cuDeviceGetUuid_v2": [_POINTER, _INT],
    "cuDevicePrimaryCtxRetain": [_POINTER, _INT],
    "cuCtxPushCurrent_v2": [_POINTER],
    "cuCtxPopCurrent_v2": [_POINTER],
    "cuIpcOpenMemHandle_v2": [_POINTER, _IpcHandle, _INT],
    "cuIpcCloseMemHandle": [_WORD],
    "cuMemcpyDtoHAsync_v2": [_POINTER, _WORD, _WORD, _POINTER],
    "cuMemcpyDtoDAsync_v2": [_WORD, _WORD, _WORD, _POINTER],
    "cuThreadExchangeStreamCaptureMode": [_POINTER],
    "cuEventCreate": [_POINTER, _INT],
    "cuEventRecord": [_POINTER, _POINTER],
    "cuEventQuery": [_POINTER],
    "cuEventSynchronize": [_POINTER],
    "cuEventDestroy_v2": [_POINTER],
}


@functools.cache
def _functions() -> dict[str, Any]:
    try:
        library = ctypes.CDLL("libcuda.so.1")
        functions = {name: library[name] for name in _SIGNATURES}
    except OSError:
        raise Error(
            "there is no GPU: the NVIDIA driver's libcuda.so.1 was not found. Install it, give the "
            "container a GPU, or ask for no device"
        ) from None
    except AttributeError as error:
        raise Error(f"{error}. Install an NVIDIA driver for CUDA 11.4 or later") from None
    for name, function in functions.items():
        function.argtypes = _SIGNATURES[name]
    return functions


def _call(name: str, *arguments: object, allowed: int = 0) -> int:
    status: int = _functions()[name](*arguments)
    if status not in (0, allowed):
        text = ctypes.c_char_p()
        _functions()["cuGetErrorName"](status, ctypes.byref(text))
        raise DriverError(f"{name} gave {(text.value or b'error %d' % status).decode()}", status)
    return status


def _get(name: str, *rest: object) -> int:
    """Call a function whose first parameter points to its result."""
    result = _WORD()
    _call(name, ctypes.byref(result), *rest)
    return result.value


def count_gpus() -> int:
    try:
        _call("cuInit", 0)
    except DriverError as error:
        raise Error(
            f"there is no GPU: {error}. Check nvidia-smi and CUDA_VISIBLE_DEVICES, or ask for no "
            "device"
        ) from None
    return _get("cuDeviceGetCount")


def id_of(number: int) -> str:
    """Return the name by which every process knows that GPU."""
    raw = ctypes.create_string_buffer(16)
    _call("cuDeviceGetUuid_v2", raw, _get("cuDeviceGet", number))
    return f"GPU-{uuid.UUID(bytes=raw.raw)}"


def relax_capture_mode() -> ctypes.c_int:
    """Keep this thread's calls from spoiling a CUDA graph that another is capturing.

    Return the mode that it had.
    """
    mode = _INT(_RELAXED_CAPTURE)
    _call("cuThreadExchangeStreamCaptureMode", ctypes.byref(mode))
    return mode


@contextlib.contextmanager
def relaxed_capture_mode() -> Iterator[None]:
    mode = relax_capture_mode()
    try:
        yield
    finally:
        _call("cuThreadExchangeStreamCaptureMode", ctypes.byref(mode))


class Context:
    """A GPU's primary context, which is PyTorch's too. Any thread may use it."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._handle = _get("cuDevicePrimaryCtxRetain", _get("cuDeviceGet", number))

    def call(self, name: str, *arguments: object, allowed: int = 0) -> int:
        _call("cuCtxPushCurrent_v2", self._handle)
        try:
            return _call(name, *arguments, allowed=allowed)
        finally:
            _get("cuCtxPopCurrent_v2")

    def get(self, name: str, *rest: object) -> int:
        result = _WORD()
        self.call(name, ctypes.byref(result), *rest)
        return result.value

    def open(self, handle: bytes) -> int:
        by_value = _IpcHandle.from_buffer_copy(handle)
        return self.get("cuIpcOpenMemHandle_v2", by_value, _LAZY_PEER_ACCESS)

    def gather(self, target: int, spans: list[tuple[int, int]], stream: int) -> None:
        """Queue copies that put those spans, by address and size, one after another."""
        for address, size in spans:
            self.call("cuMemcpyDtoDAsync_v2", target, address, size, stream)
            target += size

    def download(self, target: Any, address: int, stream: int) -> None:
        """Fill that writable buffer, after all that is in the stream now."""
        data = (ctypes.c_char * memoryview(target).nbytes).from_buffer(target)
        self.call("cuMemcpyDtoHAsync_v2", data, address, len(data), stream)
        self.wait(stream)

    def record_event(self, stream: int) -> int:
        """Return an event that follows all that is in the stream now."""
        event = self.get("cuEventCreate", _BLOCKING_SYNC_WITHOUT_TIMING)
        self.call("cuEventRecord", event, stream)
        return event

    def has_completed(self, event: int) -> bool:
        """Once it has, the event is gone."""
        if self.call("cuEventQuery", event, allowed=_NOT_READY):
            return False
        self.call("cuEventDestroy_v2", event)
        return True

    def wait(self, stream: int) -> None:
        """Sleep until the stream is empty; cuStreamSynchronize would spin."""
        event = self.record_event(stream)
        self.call("cuEventSynchronize", event)
        self.call("cuEventDestroy_v2", event)
