"""Asks a stream about itself, on a connection of its own."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from batchbus._os import socket_folder
from batchbus._protocol import replies, requests
from batchbus._protocol.leases import lock
from batchbus._protocol.link import ServerLink, private_links

_TIMEOUT_S = 10
# After this much silence a job starts a stream of its own. A busy server sends heartbeats.
_COMPARING_TIMEOUT_S = 5

_Reply = TypeVar("_Reply")


@contextlib.contextmanager
def connect(name: str, timeout_s: float = _TIMEOUT_S) -> Iterator[tuple[ServerLink, int]]:
    """Give a link that has said hello, and its server's pid."""
    connection, pid = socket_folder.connect(name, 0)
    with contextlib.closing(ServerLink(name, connection, pid, timeout_s)) as link:
        private_links.add(link)
        try:
            link.send(requests.hello())
            yield link, pid
        finally:
            private_links.discard(link)


def ask(link: ServerLink, request: bytes, kind: type[_Reply]) -> _Reply:
    link.send(request)
    while True:
        link.drain(lock)  # A server that is listing its source reads nothing.
        if isinstance(reply := link.receive(), kind):
            return reply


def stats(name: str) -> dict[str, Any]:
    with connect(name) as (link, pid):
        reply = ask(link, requests.describe(), replies.Status)
    return {"name": name, "pid": pid, **reply.figures}


def compare(name: str, spec: bytes, adds: bool = False) -> tuple[replies.Compared, int]:
    """Return how the stream differs from that spec as its source is now, and its server's pid.

    Args:
        adds: Have the server start that spec too, if only its recipe differs.
    """
    with connect(name, _COMPARING_TIMEOUT_S) as (link, pid):
        return ask(link, requests.compare(spec, adds), replies.Compared), pid


def measure(name: str, selection: bytes, mixing: requests.Mixing) -> replies.Measured:
    with connect(name) as (link, _):
        return ask(
            link, requests.with_payload(selection, requests.measure(mixing)), replies.Measured
        )


def labels(name: str) -> tuple[str, list[str], list[Any]]:
    """Return the stream's identity, the names of its classes, and each sample's label or labels."""
    classes: list[str] = []
    targets: list[Any] = []
    with connect(name) as (link, _):
        while True:
            page = ask(link, requests.list_labels(len(classes), len(targets)), replies.Labels)
            if not page.classes and not page.labels:
                return page.identity, classes, targets
            classes += page.classes
            numbers = np.frombuffer(page.labels, "<i4").tolist()
            if page.are_sets:
                rest = iter(numbers)
                numbers = [list(itertools.islice(rest, count)) for count in rest]
            targets += numbers
