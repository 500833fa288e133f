"""Identifies files, and arrays that are mapped from files, without reading them."""

import contextlib
import functools
import io
import itertools
import mmap
import os
import re
import stat
import sys
from typing import Any

from batchbus._identity import libraries

_MAX_LISTED = 2000
_NO_DATA = ("/proc/", "/sys/", "/dev/null", "/dev/std", "/dev/tty")


def stamp(status: os.stat_result) -> str:
    return f"file {status.st_ino} of {status.st_size} bytes, changed at {status.st_mtime_ns}"


class PathDescriber:
    """Describes the strings that are paths, relative to the current working folder."""

    def __init__(self) -> None:
        self._folder = os.getcwd()

    def describe(self, text: str) -> str | None:
        if not text or len(text) > 4096 or "\0" in text or "://" in text:
            return None
        if text.startswith(_NO_DATA):
            return None
        with contextlib.suppress(OSError, UnicodeError):
            status = os.stat(os.path.expanduser(text))
            if stat.S_ISREG(status.st_mode):
                return stamp(status)
            return os.path.realpath(os.path.expanduser(text))
        return f"under {self._folder}" if self._may_be_a_pattern(text) else None

    def _may_be_a_pattern(self, text: str) -> bool:
        """Recognise "data/{}.png", or the ".png" of f"{index}.png" if the folder has such files."""
        head, slash, _ = text.partition("/")
        if slash and not re.search(r"[{*?%]", head):
            return bool(head) and os.path.isdir(head)
        return "." in text and text.rpartition(".")[2] in self._suffixes

    @functools.cached_property
    def _suffixes(self) -> set[str]:
        with contextlib.suppress(OSError), os.scandir() as entries:
            names = [entry.name for entry in itertools.islice(entries, _MAX_LISTED)]
            return {os.path.splitext(name)[1][1:] for name in names} - {"", "py"}
        return set()


def mapping_at(address: int) -> tuple[str, str | None]:
    """Return the permissions of the mapping at that address, and its file on disk, if any."""
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        for line in maps:
            span, permissions, offset, _, inode, *rest = line.rstrip("\n").split(maxsplit=5)
            start, end = (int(each, 16) for each in span.split("-"))
            if start <= address < end:
                with contextlib.suppress(OSError, IndexError):
                    status = os.stat(rest[0])
                    if status.st_ino == int(inode) and permissions != "rw-p":
                        place = int(offset, 16) + address - start
                        return permissions, f"{stamp(status)}, from {place}"
                return permissions, None
    return "", None


def is_handle(value: object) -> bool:
    """Tell whether it is what a dataset gets by opening a file or a database."""
    kinds = libraries.base_names(type(value))
    known = {"h5py.HLObject", "numpy.memmap", "numpy.NpzFile", "sqlite3.Connection"}
    known |= {"zipfile.ZipFile", "tarfile.TarFile", "builtins.Environment", "builtins.Transaction"}
    known |= {"lmdb.Environment", "lmdb.Transaction", "botocore.BaseClient", "requests.Session"}
    is_file = isinstance(value, io.IOBase) and not isinstance(value, io.BytesIO | io.StringIO)
    return is_file or isinstance(value, mmap.mmap) or bool(kinds & known)


def describe_handle(value: Any) -> str | None:
    """Identify the file behind an open handle. Return None for other values, or if unknown."""
    package, name = libraries.package_of(type(value)), type(value).__name__
    if package == "h5py" and hasattr(value, "file"):
        if not value:
            return "closed"
        is_plain = value.file.driver == "sec2"
        return f"{value.name} in {_of(value.file.id.get_vfd_handle())}" if is_plain else None
    if name == "Environment" and hasattr(value, "max_readers"):  # LMDB's.
        path = value.path()
        return stamp(os.stat(os.path.join(path, "data.mdb") if os.path.isdir(path) else path))
    if not isinstance(value, io.IOBase) or isinstance(value, io.BytesIO | io.StringIO):
        return None
    if any(value is each for each in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)):
        return "an output"
    if value.closed or not value.readable():
        return "closed" if value.closed else "an output"
    status = os.fstat(value.fileno())
    encoding = getattr(value, "encoding", "bytes")
    return f"{stamp(status)}, as {encoding}" if stat.S_ISREG(status.st_mode) else None


def _of(descriptor: int) -> str:
    return stamp(os.fstat(descriptor))
