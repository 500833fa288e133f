"""Lists the first files that a host's workers open, so that a job can tell when one has changed.

A worker may keep what it has read from a file whose name it puts together itself.
"""

import contextlib
import json
import os
import stat
import sys
from pathlib import Path
from typing import Any

from batchbus._identity import files, libraries
from batchbus._os import descriptors

# Limits for each worker. A worker with a cache may keep the contents of any file that it read.
_MAX_FILES, _MAX_FILES_WITH_A_CACHE = 64, 100_000
_MAX_LIST_BYTES = 1 << 24
_SCANS = 4
_NO_DATA = ("/proc/", "/sys/", "/dev/", "/memfd:")


class OpenedFileRecorder:
    def __init__(self, path: Path, has_caches: bool) -> None:
        self._max_files = _MAX_FILES_WITH_A_CACHE if has_caches else _MAX_FILES
        self._path = path
        self._seen: set[str] = set()
        self._scans = 0
        path.write_bytes(b"")

    @property
    def has_seen_any(self) -> bool:
        return bool(self._seen)

    def start(self) -> None:
        """Call this in a worker."""
        self._list = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        sys.addaudithook(self._audit)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and len(self._seen) < self._max_files:
            name, _, flags = arguments
            if not isinstance(name, int) and not flags & (os.O_WRONLY | os.O_CREAT):
                self._record(os.path.abspath(os.fsdecode(name)))

    def scan(self) -> None:
        """Record files that a library holds open in C, which the audit hook misses."""
        self._scans += 1
        for number in descriptors.all_open() if self._scans <= _SCANS else ():
            with contextlib.suppress(OSError):
                if descriptors.flags_of(number) & os.O_ACCMODE == os.O_RDONLY:
                    self._record(os.readlink(f"/proc/self/fd/{number}"))

    def _record(self, name: str) -> None:
        is_code = name.endswith((".py", ".pyc", ".so")) or libraries.is_installed_path(name)
        if (
            name in self._seen
            or is_code
            or (name.startswith(_NO_DATA) and not name.startswith("/dev/shm/"))
        ):
            return
        with contextlib.suppress(OSError, ValueError):
            status = os.stat(name)
            if stat.S_ISREG(status.st_mode) and os.fstat(self._list).st_size < _MAX_LIST_BYTES:
                self._seen.add(name)
                os.write(self._list, json.dumps([name, files.stamp(status)]).encode() + b"\n")


def changed(path: Path) -> dict[str, str]:
    """Return the listed files that are no longer what was read, each with what it is now."""
    found = {}
    with contextlib.suppress(OSError):
        for line in set(path.read_bytes().split(b"\n")[:-1]):
            name, before = json.loads(line)
            now = "gone"
            with contextlib.suppress(OSError):
                now = files.stamp(os.stat(name))
            if now not in (before, "gone"):  # A temporary file may go.
                found[name] = now
    return found
