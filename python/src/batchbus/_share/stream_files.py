"""The files that a stream of share() has beside its socket."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from batchbus._os import socket_folder

_IDENTITY, _OPENED = ".identity", ".opened"
_STARTING_S = 120


def identity_path(stream: str) -> Path:
    """This file holds the identity's parts, from which other jobs word their warnings."""
    return Path(socket_folder.folder_path(), stream + _IDENTITY)


def opened_path(stream: str) -> Path:
    """This file lists the first files that the workers have opened."""
    return Path(socket_folder.folder_path(), stream + _OPENED)


def starting_or_running(label: str) -> Iterator[str]:
    for path in Path(socket_folder.folder_path()).glob(f"{label}@*{_IDENTITY}"):
        with contextlib.suppress(OSError):
            is_new = path.stat().st_mtime > time.time() - _STARTING_S
            if (is_new and not opened_path(path.stem).exists()) or socket_folder.is_running(
                path.stem
            ):
                yield path.stem


def remove(stream: str) -> None:
    """Remove that stream's files, and those left by hosts that were killed."""
    for path in Path(socket_folder.folder_path()).glob("*@*"):
        with contextlib.suppress(OSError):
            is_over = path.stem == stream or path.stat().st_mtime < time.time() - _STARTING_S
            if (
                path.suffix in (_IDENTITY, _OPENED)
                and is_over
                and not socket_folder.is_running(path.stem)
            ):
                path.unlink()
