"""The memory calls that Python's mmap module lacks: fixed addresses, and the page map."""

import ctypes
import functools
import mmap
import os
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

PAGE = mmap.PAGESIZE

_PROT_READ, _PROT_READ_WRITE = 1, 3
_MAP_SHARED, _MAP_PRIVATE, _MAP_FIXED, _MAP_ANONYMOUS, _MAP_NORESERVE = 1, 2, 0x10, 0x20, 0x4000
_MADV_DONTNEED, _MADV_DONTFORK, _MADV_DOFORK = 4, 10, 11
_MREMAP_MAYMOVE_FIXED = 1 | 2
# The top byte of a page map entry: 0x80 present, 0x40 swapped, 0x20 belongs to a file.
_UNWRITTEN_TOP_BYTES = bytes(top for top in range(256) if top & 0x20 or not top & 0xC0)


@functools.cache
def _function(name: str, returns_address: bool) -> Callable[..., int]:
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    function.restype = ctypes.c_long if returns_address else ctypes.c_int
    return function  # type: ignore[no-any-return]


def _call(name: str, *arguments: int) -> int:
    result = _function(name, name in ("mmap", "mremap"))(*map(ctypes.c_long, arguments))
    if result == -1:
        code = ctypes.get_errno()
        raise OSError(code, f"{name} failed: {os.strerror(code)}")
    return result


def map_shared(descriptor: int, length: int, writable: bool) -> int:
    protection = _PROT_READ_WRITE if writable else _PROT_READ
    # The file is sparse, and may exceed the machine's memory. QEMU would reserve all of it.
    address = _call("mmap", 0, length, protection, _MAP_SHARED | _MAP_NORESERVE, descriptor, 0)
    _call("madvise", address, length, _MADV_DONTFORK)
    return address


def pass_to_children(address: int, length: int, passes: bool) -> None:
    _call("madvise", address, length, _MADV_DOFORK if passes else _MADV_DONTFORK)


def reserve(length: int) -> int:
    """Return the address of a range that nothing else will be mapped into."""
    return _call("mmap", 0, length, _PROT_READ, _MAP_PRIVATE | _MAP_ANONYMOUS, -1, 0)


def map_copy_on_write(address: int, length: int, descriptor: int, offset: int) -> None:
    """Map a file over a reserved range. It is read-only at first, and no child inherits it."""
    flags = _MAP_PRIVATE | _MAP_FIXED | _MAP_NORESERVE
    _call("mmap", address, length, _PROT_READ, flags, descriptor, offset)
    _call("madvise", address, length, _MADV_DONTFORK)


def allow_writes(address: int, length: int) -> None:
    _call("mprotect", address, length, _PROT_READ_WRITE)


def discard(address: int, length: int) -> None:
    """Drop this process's pages: the file shows through again."""
    _call("madvise", address, length, _MADV_DONTNEED)


def unmap(address: int, length: int) -> None:
    _call("munmap", address, length)


def retire(address: int, length: int, array: NDArray[Any]) -> None:
    """Let go of a mapped file. Its array reads as zeros from now on: a traceback may hold it."""
    flags = _MAP_PRIVATE | _MAP_ANONYMOUS | _MAP_FIXED
    _call("mmap", address, length, _PROT_READ, flags, -1, 0)
    weakref.finalize(array, unmap, address, length).atexit = False


def detach_shared(start: int, end: int) -> None:
    """Give this process and its future children their own copy of some shared memory."""
    start -= start % PAGE
    length = end - start + -end % PAGE
    copy = _call("mmap", 0, length, _PROT_READ_WRITE, _MAP_SHARED | _MAP_ANONYMOUS, -1, 0)
    ctypes.memmove(copy, start, length)
    _call("mremap", copy, length, length, _MREMAP_MAYMOVE_FIXED, start)


class ForkCopy:
    """A copy of some pages, made before a fork, that takes their place in the child.

    The child holds no lease, so what it inherits must not be the shared memory.
    """

    def __init__(self, pages: tuple[int, int]) -> None:
        self._address, self._length = pages[0], pages[1] - pages[0]
        flags = _MAP_PRIVATE | _MAP_ANONYMOUS
        self._copy = _call("mmap", 0, self._length, _PROT_READ_WRITE, flags, -1, 0)
        ctypes.memmove(self._copy, self._address, self._length)
        # Keeps the child from mapping something else there in the meantime.
        _call("madvise", self._address, self._length, _MADV_DOFORK)

    def install(self) -> None:
        _call(
            "mremap", self._copy, self._length, self._length, _MREMAP_MAYMOVE_FIXED, self._address
        )

    def discard(self) -> None:
        unmap(self._copy, self._length)
        _call("madvise", self._address, self._length, _MADV_DONTFORK)


class ArrayExporter:
    """The base of one array and of every view of it, so it dies exactly when the last one does."""

    def __init__(
        self, address: int, shape: tuple[int, ...], dtype: np.dtype[Any], writable: bool
    ) -> None:
        self.__array_interface__ = {
            "version": 3,
            "data": (address, not writable),
            "shape": shape,
            "typestr": dtype.str,
        }


class PageMap:
    """Asks the kernel which pages of a copy-on-write mapping this process has written."""

    def __init__(self) -> None:
        try:
            self._descriptor = os.open("/proc/self/pagemap", os.O_RDONLY)
        except OSError:
            self._descriptor = -1  # Some sandboxes have none.

    def is_readable(self) -> bool:
        return self.written_bytes(0, PAGE) is not None

    def written_bytes(self, address: int, length: int) -> int | None:
        """Return None if the kernel does not tell."""
        wanted = length // PAGE * 8
        try:
            entries = os.pread(self._descriptor, wanted, address // PAGE * 8)
        except OSError:
            return None
        if len(entries) != wanted:
            return None
        return len(entries[7::8].translate(None, _UNWRITTEN_TOP_BYTES)) * PAGE

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
