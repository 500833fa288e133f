"""Finds a stream's socket in the user's private folder."""

import contextlib
import os
import re
import socket
import struct
import time
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from batchbus._errors import Error, OptionError, StreamNotFound
from batchbus._os import system

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,63}")
_FULL_NAME = re.compile(_NAME.pattern + r"(@[0-9a-f]{12})?")
_SUFFIX = ".sock"
_RETRY_S = 0.02
_START_LOCK_TIMEOUT_S = 5


class Peer(NamedTuple):
    pid: int
    user: int


def check_name(name: str, in_full: bool = False) -> None:
    if not isinstance(name, str) or not (_FULL_NAME if in_full else _NAME).fullmatch(name):
        raise OptionError(
            f"{name!r} is not a stream name. "
            "Use up to 64 letters, digits and . _ - (not . or - first)"
        )


def connect(name: str, timeout_s: float) -> tuple[socket.socket, int]:
    """Return a non-blocking socket to the stream with that name or label, and its server's pid."""
    check_name(name, in_full=True)
    deadline = time.monotonic() + timeout_s
    folder = _open_folder()
    try:
        while (connection := _try_connect(folder, _resolve(folder, name))) is None:
            if time.monotonic() >= deadline:
                raise _not_found(folder, name)
            time.sleep(_RETRY_S)
    except OSError as error:
        frozen = isinstance(error, BlockingIOError)
        cause = "its server takes no calls, and may be frozen" if frozen else error.strerror
        raise Error(f'cannot reach stream "{name}": {cause}') from error
    finally:
        os.close(folder)
    pid, user = peer_of(connection)
    if user != os.geteuid():
        connection.close()
        raise Error(f'stream "{name}" is served by another user. Choose another name')
    return connection, pid


def peer_of(connection: socket.socket) -> Peer:
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return Peer(*struct.unpack("iII", credentials)[:2])


def try_connect(name: str, suffix: str) -> socket.socket | None:
    """Return a non-blocking connection to a socket that is no stream's, if anybody listens."""
    folder = _open_folder()
    try:
        return _try_connect(folder, name, suffix)
    finally:
        os.close(folder)


def is_listening(name: str, suffix: str) -> bool:
    folder = _open_folder()
    try:
        return _listens(folder, name, suffix)
    finally:
        os.close(folder)


@contextlib.contextmanager
def listening(name: str, suffix: str) -> Iterator[socket.socket]:
    """Listen on a socket that is no stream's. It takes the place of any earlier one."""
    with contextlib.ExitStack() as stack:
        folder = _open_folder()
        stack.callback(os.close, folder)
        path = f"/proc/self/fd/{folder}/{name}{suffix}"
        listener = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_STREAM))
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        listener.bind(path)
        listener.listen(socket.SOMAXCONN)
        own = os.stat(path)
        try:
            yield listener
        finally:
            with contextlib.suppress(OSError):
                if os.path.samestat(own, os.stat(path)):
                    os.unlink(path)


def is_running(name: str) -> bool:
    folder = _open_folder()
    try:
        return _listens(folder, _resolve(folder, name))
    finally:
        os.close(folder)


def with_label(label: str) -> list[str]:
    """Return the running streams that are called LABEL@DIGEST."""
    folder = _open_folder()
    try:
        return _running(folder, f"{label}@")
    finally:
        os.close(folder)


def _resolve(folder: int, name: str) -> str:
    """A label stands for a stream while no other has it."""
    names = _running(folder, f"{name}@")
    if not names or _listens(folder, name):
        return name
    if len(names) > 1:
        raise Error(
            f'several streams with different data are called "{name}": {", ".join(names)}. '
            "Name one of them in full"
        )
    return names[0]


def _running(folder: int, prefix: str = "") -> list[str]:
    names = (file.removesuffix(_SUFFIX) for file in os.listdir(folder) if file.endswith(_SUFFIX))
    fitting = (name for name in names if name.startswith(prefix) and _FULL_NAME.fullmatch(name))
    return sorted(name for name in fitting if _listens(folder, name))


@contextlib.contextmanager
def start_lock(name: str) -> Iterator[None]:
    """Wait while another process starts the stream, so that a sweep starts one JVM and not many.

    This only saves work, so it gives up on a starter that is frozen and on a folder without locks.
    """
    deadline = time.monotonic() + _START_LOCK_TIMEOUT_S
    with contextlib.ExitStack() as stack:
        folder = _open_folder()
        stack.callback(os.close, folder)
        with contextlib.suppress(OSError):
            lock_file = os.open("starts.lock", os.O_WRONLY | os.O_CREAT, 0o600, dir_fd=folder)
            stack.callback(os.close, lock_file)
            os.lseek(lock_file, zlib.crc32(name.encode()), os.SEEK_SET)  # A byte for each name.
            while (
                not (_listens(folder, name) or _try_lock(lock_file)) and time.monotonic() < deadline
            ):
                time.sleep(_RETRY_S)
        yield


def folder_path() -> str:
    system.require_linux()
    # Not TMPDIR or XDG_RUNTIME_DIR: those differ between ssh, cron and a batch job.
    return os.path.abspath(os.environ.get("BATCHBUS_DIR") or f"/tmp/batchbus-{os.geteuid()}")


def _open_folder() -> int:
    path, user = folder_path(), os.geteuid()
    remedy = "Set BATCHBUS_DIR to a folder of your own"
    try:
        os.makedirs(path, mode=0o700, exist_ok=True)
        status = os.stat(path)
        if os.lstat(path).st_uid != user or status.st_uid != user:
            raise Error(f"the socket folder {path!r} belongs to another user. {remedy}")
        if status.st_mode & 0o077:
            raise Error(f"the socket folder {path!r} is open to other users. Run chmod 700 on it")
        return os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise Error(f"cannot use the socket folder {path!r}: {error.strerror}. {remedy}") from error


def _try_connect(folder: int, name: str, suffix: str = _SUFFIX) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
    connection.setblocking(False)
    try:
        # Going through the descriptor keeps the address within the 108 bytes that it may have.
        connection.connect(f"/proc/self/fd/{folder}/{name}{suffix}")
    except OSError as error:
        connection.close()
        if isinstance(error, FileNotFoundError | ConnectionRefusedError):
            return None
        raise
    return connection


def _try_lock(file: int) -> bool:
    """Unlike flock's, this lock does not pass to a forked child, and so ends with its process."""
    try:
        os.lockf(file, os.F_TLOCK, 1)
    except (BlockingIOError, PermissionError):
        return False
    return True


def _not_found(folder: int, name: str) -> StreamNotFound:
    running = _running(folder)
    others = f"running: {', '.join(running)}" if running else "none is running"
    return StreamNotFound(
        f'no stream named "{name}" ({others}). Start one with: batchbus serve DIR --name {name}'
    )


def _listens(folder: int, name: str, suffix: str = _SUFFIX) -> bool:
    try:
        connection = _try_connect(folder, name, suffix)
    except OSError:
        return True  # Something is there, though it will not talk to us.
    if connection is not None:
        connection.close()
    return connection is not None
