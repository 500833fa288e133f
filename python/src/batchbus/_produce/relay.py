"""Collects what a host and its workers print and warn, and sends it to the jobs."""

import contextlib
import os
import select
import socket
import sys
import warnings
from collections.abc import Iterator

from batchbus._client import producer_output
from batchbus._os import descriptors
from batchbus._produce.block_writer import STOPPED_AT_A_BREAKPOINT, BlockWriter
from batchbus._protocol import requests

_CHUNK_BYTES = 1 << 16
_PIPE_BYTES = 1 << 20


class Breakpoint(BaseException):
    """Not an Exception, so that a dataset that catches those to skip bad samples cannot hide it."""


class OutputRelay:
    """Redirects this process's output into pipes. Any process forked later can forward it."""

    def __init__(self) -> None:
        self._channels: dict[int, str] = {}
        for number, channel in (1, producer_output.STDOUT), (2, producer_output.STDERR):
            reading, writing = os.pipe()
            descriptors.enlarge_pipe(writing, _PIPE_BYTES)
            os.dup2(writing, number)
            os.close(writing)
            self._channels[reading] = channel
        self._warnings, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
        self._channels[theirs.detach()] = producer_output.WARNING
        for descriptor in self._channels:
            os.set_blocking(descriptor, False)
        sys.stdout, sys.stderr = (
            open(n, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
            for n in (1, 2)
        )
        warnings.showwarning = self._warn
        if os.environ.get("PYTHONBREAKPOINT") != "0":
            sys.breakpointhook = _refuse_breakpoint

    def _warn(self, message: object, category: type[Warning], *_: object, **__: object) -> None:
        text = producer_output.warning_text(message, category).encode(errors="backslashreplace")
        self._warnings.send(text[:_CHUNK_BYTES])

    def forward(self, writer: BlockWriter) -> None:
        sys.stdout.flush()
        for channel, text in self.take():
            writer.send(requests.output(channel, text))

    def take(self) -> Iterator[tuple[str, str]]:
        """Yield each text that is waiting, after its channel."""
        while ready := self._ready(0):
            for descriptor in ready:
                with contextlib.suppress(BlockingIOError):  # Another process has taken it.
                    text = os.read(descriptor, _CHUNK_BYTES).decode(errors="replace")
                    yield self._channels[descriptor], text

    def wait(self) -> None:
        self._ready(None)

    def _ready(self, timeout_ms: int | None) -> list[int]:
        poller = select.poll()
        for descriptor in self._channels:
            poller.register(descriptor, select.POLLIN)
        return [number for number, events in poller.poll(timeout_ms) if events & select.POLLIN]


def _refuse_breakpoint(*_: object, **__: object) -> None:
    raise Breakpoint(STOPPED_AT_A_BREAKPOINT)
