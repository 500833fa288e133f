"""The frames that a consumer sends and receives. docs/protocol.md gives the bytes."""

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from batchbus._errors import StreamFailed

VERSION = 1

_HELLO, _ATTACH, _BEGIN, _PROGRESS, _END, _DETACH = range(1, 7)
_CLOSED, _WELCOME, _OFFER, _SKIPPED, _HEARTBEAT = range(64, 69)
_MAX_FRAME_BYTES = 1 << 20
_DTYPES = ("uint8", "int64", "float16", "float32")
_U32 = struct.Struct("<I")
_OFFER_BODY = struct.Struct("<IIIQ?")


class Field(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


class Welcome(NamedTuple):
    samples: int
    skipped: int
    rows_per_block: int
    blocks: int
    fields: tuple[Field, ...]


class Offer(NamedTuple):
    epoch: int
    block: int
    rows: int
    remaining: int
    viewable: bool


class Skipped(NamedTuple):
    total: int
    message: str


class Closed(NamedTuple):
    failed: bool
    message: str


class Heartbeat:
    pass


Reply = Welcome | Offer | Skipped | Closed | Heartbeat


def _frame(kind: int, body: bytes = b"") -> bytes:
    return struct.pack("<IB", len(body) + 1, kind) + body


def hello() -> bytes:
    return _frame(_HELLO, b"BBUS" + _U32.pack(VERSION))


def attach(batch_size: int, joins_now: bool, client: str) -> bytes:
    name = client.encode()
    return _frame(_ATTACH, struct.pack("<I?I", batch_size, joins_now, len(name)) + name)


def begin(epoch: int) -> bytes:
    return _frame(_BEGIN, _U32.pack(epoch))


def progress(taken: int, released: Sequence[int]) -> bytes:
    return _frame(_PROGRESS, struct.pack(f"<QI{len(released)}I", taken, len(released), *released))


def end(completed: bool) -> bytes:
    return _frame(_END, bytes([completed]))


def detach() -> bytes:
    return _frame(_DETACH)


def take_reply(received: bytearray) -> Reply | None:
    """Remove one frame from the front of the buffer, unless it has not arrived whole."""
    if len(received) < _U32.size:
        return None
    (length,) = _U32.unpack_from(received)
    if not 1 <= length <= _MAX_FRAME_BYTES:
        raise _garbled(f"a frame of {length} bytes")
    if len(received) < _U32.size + length:
        return None
    frame = bytes(received[_U32.size : _U32.size + length])
    del received[: _U32.size + length]
    try:
        return _decode(frame)
    except struct.error:
        raise _garbled("a frame that is shorter than its contents") from None


def _decode(frame: bytes) -> Reply:
    kind = frame[0]
    if kind == _OFFER:
        return Offer._make(_OFFER_BODY.unpack_from(frame, 1))
    body = _Body(frame)
    if kind == _HEARTBEAT:
        return Heartbeat()
    if kind == _SKIPPED:
        return Skipped(body.number("Q"), body.text())
    if kind == _CLOSED:
        return Closed(bool(body.number("B")), body.text())
    if kind == _WELCOME:
        samples, skipped, rows_per_block, blocks, count = map(body.number, "QQIII")
        fields = tuple(body.field() for _ in range(count))
        return Welcome(samples, skipped, rows_per_block, blocks, fields)
    raise _garbled(f"a frame of type {kind}")


class _Body:
    def __init__(self, frame: bytes) -> None:
        self._frame = frame
        self._at = 1

    def number(self, code: str) -> int:
        value: int = struct.unpack_from("<" + code, self._frame, self._at)[0]
        self._at += struct.calcsize("<" + code)
        return value

    def text(self) -> str:
        length = self.number("I")
        value: bytes = struct.unpack_from(f"{length}s", self._frame, self._at)[0]
        self._at += length
        return value.decode(errors="replace")

    def field(self) -> Field:
        name, dtype = self.text(), self.text()
        if dtype not in _DTYPES:
            raise _garbled(f"the element type {dtype!r}")
        return Field(name, dtype, tuple(self.number("I") for _ in range(self.number("I"))))


def _garbled(what: str) -> StreamFailed:
    return StreamFailed(f"the server sent {what}. Use one release of Batchbus for both sides")
