"""The frames that a client sends and receives. docs/protocol.md gives the bytes."""

import builtins
import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

from batchbus._errors import StreamFailed
from batchbus._nodes import STORAGE

VERSION = 1

_HELLO, _ATTACH, _BEGIN, _PROGRESS, _END, _DETACH = range(1, 7)
_PRODUCE, _GROW, _FILLED, _PULSE, _QUIT = range(9, 14)
_CLOSED, _WELCOME, _OFFER, _SKIPPED, _HEARTBEAT = range(64, 69)
_FELL_BEHIND, _FILL, _GROWN = range(70, 73)
_MAX_FRAME_BYTES = 1 << 20
_U32 = struct.Struct("<I")
_OFFER_BODY = struct.Struct("<IIQIQ?")


class Group(NamedTuple):
    name: str
    rank: int
    size: int


class Field(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * STORAGE[self.dtype].itemsize


class Outline(NamedTuple):
    sequential: bool
    shuffled: bool
    rows: bool  # Whether its batches may be split and joined.
    samples: int | None
    batches: int | None
    batch_size: int  # The producer's; 0 if it is unknown.


class Welcome(NamedTuple):
    outline: Outline
    skipped: int
    file_bytes: int
    rows_per_block: int
    blocks: int
    fields: tuple[Field, ...]  # None if the blocks hold parcels.
    settings: dict[str, str]


class Offer(NamedTuple):
    epoch: int
    block: int
    offset: int
    rows: int
    remaining: int
    viewable: bool


class Skipped(NamedTuple):
    total: int
    message: str


class Closed(NamedTuple):
    failed: bool
    message: str


class FellBehind(NamedTuple):
    epoch: int
    message: str


class Fill(NamedTuple):
    pass_number: int
    samples: list[int]
    offset: int
    size: int


class Grown(NamedTuple):
    offset: int


class Heartbeat:
    pass


Reply = Welcome | Offer | Skipped | Closed | Heartbeat | FellBehind | Fill | Grown


def _frame(kind: int, body: bytes = b"") -> bytes:
    return struct.pack("<IB", len(body) + 1, kind) + body


def text(value: str) -> bytes:
    encoded = value.encode(errors="surrogatepass")  # File names need not be Unicode.
    return _U32.pack(len(encoded)) + encoded


def hello() -> bytes:
    return _frame(_HELLO, b"BBUS" + _U32.pack(VERSION))


def attach(batch_size: int, joins_now: bool, group: Group, terms: str, timeout_ms: int) -> bytes:
    place = text(group.name) + struct.pack("<II", group.rank, group.size)
    body = struct.pack("<I?", batch_size, joins_now) + text("python")
    return _frame(_ATTACH, body + place + text(terms) + _U32.pack(timeout_ms))


def begin(epoch: int) -> bytes:
    return _frame(_BEGIN, _U32.pack(epoch))


def progress(taken: int, busy_elsewhere: bool, released: Sequence[int]) -> bytes:
    count = len(released)
    return _frame(_PROGRESS, struct.pack(f"<Q?I{count}I", taken, busy_elsewhere, count, *released))


def end(completed: bool) -> bytes:
    return _frame(_END, bytes([completed]))


def detach() -> bytes:
    return _frame(_DETACH)


def produce(fills: bool) -> bytes:
    return _frame(_PRODUCE, bytes([fills]))


def grow(size: int) -> bytes:
    return _frame(_GROW, struct.pack("<Q", size))


def filled(rows: int, last: bool) -> bytes:
    return _frame(_FILLED, struct.pack("<I?", rows, last))


def pulse() -> bytes:
    return _frame(_PULSE)


def quit_stream(failed: bool, message: str) -> bytes:
    return _frame(_QUIT, bytes([failed]) + text(message))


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
    except (struct.error, UnicodeDecodeError):
        raise _garbled("a frame that does not match its contents") from None


def _decode(frame: bytes) -> Reply:
    kind = frame[0]
    if kind == _OFFER:
        return Offer._make(_OFFER_BODY.unpack_from(frame, 1))
    body = Body(frame[1:])
    if kind == _HEARTBEAT:
        return Heartbeat()
    if kind == _FILL:
        return Fill(body.number("Q"), body.numbers("Q"), body.number("Q"), body.number("Q"))
    if kind == _GROWN:
        return Grown(body.number("Q"))
    if kind == _SKIPPED:
        return Skipped(body.number("Q"), body.text())
    if kind == _FELL_BEHIND:
        return FellBehind(body.number("I"), body.text())
    if kind == _CLOSED:
        return Closed(bool(body.number("B")), body.text())
    if kind == _WELCOME:
        return _welcome(body)
    raise _garbled(f"a frame of type {kind}")


def _welcome(body: "Body") -> Welcome:
    sequential, shuffled, rows = (bool(body.number("B")) for _ in range(3))
    samples, batches = (count - 1 if count else None for count in map(body.number, "QQ"))
    outline = Outline(sequential, shuffled, rows, samples, batches, body.number("I"))
    skipped, file_bytes, rows_per_block, blocks, count = map(body.number, "QQIII")
    fields = tuple(Field(body.text(), body.text(), tuple(body.numbers("I"))) for _ in range(count))
    for field in fields:
        if field.dtype not in STORAGE:
            raise _garbled(f"the element type {field.dtype!r}")
    settings = {body.text(): body.text() for _ in range(body.number("I"))}
    return Welcome(outline, skipped, file_bytes, rows_per_block, blocks, fields, settings)


class Body:
    """Reads values one after another."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    def number(self, code: str) -> int:
        value: int = struct.unpack_from("<" + code, self._data, self._at)[0]
        self._at += struct.calcsize("<" + code)
        return value

    def numbers(self, code: str) -> list[int]:
        return [self.number(code) for _ in range(self.number("I"))]

    def bytes(self) -> builtins.bytes:
        length = self.number("I")
        value: builtins.bytes = struct.unpack_from(f"{length}s", self._data, self._at)[0]
        self._at += length
        return value

    def text(self) -> str:
        return self.bytes().decode(errors="surrogatepass")


def _garbled(what: str) -> StreamFailed:
    return StreamFailed(f"the server sent {what}. Use one release of Batchbus for both sides")
