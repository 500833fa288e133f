"""The process that holds a recipe's Python steps. It is a fork of the first job, forks a worker for
each thread of a server, and ends when nobody is connected to it."""

import contextlib
import os
import select
import signal
import socket
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from batchbus._identity.report import Identity
from batchbus._os import mappings, socket_folder
from batchbus._produce.opened_files import OpenedFileRecorder
from batchbus._steps import channel
from batchbus._steps.call import StepCall
from batchbus._steps.groups import StepGroup
from batchbus._steps.worker import StepWorker

SUFFIX = ".steps"

_OPENED_SUFFIX = ".steps-opened"
_TICK_MS = 200
_FIRST_CALLER_TIMEOUT_S = 10


def opened_path(name: str) -> Path:
    """This file lists the first files that the workers have opened."""
    return Path(socket_folder.folder_path(), name + _OPENED_SUFFIX)


def run(
    name: str,
    calls: Sequence[StepCall],
    identity: Identity,
    groups: Sequence[Sequence[StepGroup]],
    when_ready: Callable[[], None],
) -> None:
    for start, end in identity.shared_memory:  # It must not see the first job's later writes.
        mappings.detach_shared(start, end)
    # The server decides what a signal to all of a job's processes means, and this ends with it.
    signal.signal(signal.SIGTERM, lambda *_: None)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _remove_leftovers()
    with socket_folder.listening(name, SUFFIX) as listener:
        opened = OpenedFileRecorder(opened_path(name), identity.has_caches)
        try:
            when_ready()
            _Host(listener, lambda own: StepWorker(own, calls, groups, opened)).serve()
        finally:
            opened_path(name).unlink(missing_ok=True)


def _remove_leftovers() -> None:
    """Remove the files of hosts that were killed."""
    for path in Path(socket_folder.folder_path()).glob(f"*{SUFFIX}"):
        with contextlib.suppress(OSError):
            is_old = path.stat().st_mtime < time.time() - _FIRST_CALLER_TIMEOUT_S
            if is_old and not socket_folder.is_listening(path.stem, SUFFIX):
                opened_path(path.stem).unlink(missing_ok=True)
                path.unlink()


class _Host:
    def __init__(
        self, listener: socket.socket, new_worker: Callable[[socket.socket], StepWorker]
    ) -> None:
        self._listener = listener
        self._new_worker = new_worker
        self._poller = select.poll()
        self._poller.register(listener, select.POLLIN)
        self._connections: dict[int, socket.socket] = {}
        self._workers: dict[int, socket.socket] = {}  # By their pids.

    def serve(self) -> None:
        self._listener.settimeout(_FIRST_CALLER_TIMEOUT_S)
        self._accept()
        while self._connections or self._workers:
            for number, events in self._poller.poll(_TICK_MS):
                if number == self._listener.fileno():
                    self._accept()
                elif events == select.POLLIN:
                    self._greet(self._connections[number])
                else:
                    self._drop(self._connections[number])
            self._report_deaths()

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        if socket_folder.peer_of(connection).user != os.geteuid():
            connection.close()
            return
        connection.setblocking(True)
        self._connections[connection.fileno()] = connection
        self._poller.register(connection, select.POLLIN | select.POLLRDHUP)

    def _greet(self, connection: socket.socket) -> None:
        self._poller.modify(connection, select.POLLRDHUP)
        try:
            if connection.recv(1) != channel.WORK:
                connection.send(channel.HOLD, socket.MSG_NOSIGNAL)
            elif pid := os.fork():
                self._workers[pid] = connection
            else:
                self._work(connection)
        except OSError as error:
            self._tell_of_death(connection, f"as it was forked ({error}). Use fewer threads")

    def _work(self, connection: socket.socket) -> NoReturn:
        try:
            for other in (self._listener, *self._connections.values()):
                if other is not connection:
                    other.close()
            self._new_worker(connection).serve()
        finally:
            os._exit(1)

    def _drop(self, connection: socket.socket) -> None:
        self._poller.unregister(connection)
        del self._connections[connection.fileno()]
        connection.close()
        for pid, own in self._workers.items():
            if own is connection:
                os.kill(pid, signal.SIGKILL)

    def _report_deaths(self) -> None:
        for pid in list(self._workers):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                self._tell_of_death(self._workers.pop(pid), _cause_of_death(status))

    @staticmethod
    def _tell_of_death(connection: socket.socket, cause: str) -> None:
        with contextlib.suppress(OSError):
            channel.send(connection, channel.DIED, cause, socket.MSG_DONTWAIT)


def _cause_of_death(status: int) -> str:
    code = os.waitstatus_to_exitcode(status)
    if code == -signal.SIGKILL:
        return "of SIGKILL. If the system killed it, it may be short of memory"
    is_named = -signal.SIGRTMIN < code < 0
    cause = f"of {signal.Signals(-code).name}" if is_named else f"with status {code}"
    return f"{cause}. To debug it, call the step on that sample in the job"
