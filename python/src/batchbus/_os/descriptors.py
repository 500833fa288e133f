"""What fcntl tells and sets. Windows lacks that module, and must still import this package."""

import contextlib
import os


def all_open() -> set[int]:
    return set(map(int, os.listdir("/proc/self/fd")))


def flags_of(descriptor: int) -> int:
    import fcntl

    return fcntl.fcntl(descriptor, fcntl.F_GETFL)


def enlarge_pipe(descriptor: int, size: int) -> None:
    """It keeps its size if the system's limit is lower."""
    import fcntl

    with contextlib.suppress(OSError):
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, size)
