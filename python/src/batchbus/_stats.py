"""Asks a stream for its figures, on a connection of its own."""

import contextlib
from typing import Any

from batchbus import _directory, _wire
from batchbus._attachment import lock, private_links
from batchbus._link import Link

_TIMEOUT_S = 10


def of(name: str) -> dict[str, Any]:
    connection, pid = _directory.connect(name, 0)
    with contextlib.closing(Link(name, connection, pid, _TIMEOUT_S)) as link:
        private_links.add(link)
        try:
            link.send(_wire.hello() + _wire.describe())
            link.drain(lock)
            while not isinstance(reply := link.receive(), _wire.Status):
                pass  # It is listing its source.
        finally:
            private_links.discard(link)
    return {"name": name, "pid": pid, **reply.figures}
