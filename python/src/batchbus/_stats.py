"""Asks a stream for its figures."""

from typing import Any

from batchbus import _inquiry, _wire


def of(name: str) -> dict[str, Any]:
    with _inquiry.connect(name) as (link, pid):
        reply = _inquiry.ask(link, _wire.describe(), _wire.Status)
    return {"name": name, "pid": pid, **reply.figures}
