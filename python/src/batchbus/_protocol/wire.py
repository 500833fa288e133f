"""The frames that a client sends and receives. docs/protocol.md gives the bytes."""

import builtins
import math
import re
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from batchbus._batch.nodes import STORAGE
from batchbus._errors import StreamFailed

VERSION = 1
# The types of fields that are no tensors.
VALUES = ("text", "bytes")

_HELLO, _ATTACH, _BEGIN, _PROGRESS, _END, _DETACH, _DESCRIBE = range(1, 8)
_PRODUCE, _GROW, _FILLED, _PULSE, _QUIT, _SAMPLES, _IMPORT = range(9, 16)
_SEED, _WANT, _RETIRE, _CRASHED, _OUTPUT = range(16, 21)
_COMPARE, _LIST_LABELS = range(21, 23)
_CLOSED, _WELCOME, _OFFER, _SKIPPED, _HEARTBEAT, _STATUS = range(64, 70)
_FELL_BEHIND, _FILL, _GROWN, _SIZED, _ORPHANED, _EXPORTED, _WARNING = range(70, 77)
_COMPARED, _LABELS = range(77, 79)
_MAX_FRAME_BYTES = 1 << 20
_U32 = struct.Struct("<I")
_OFFER_BODY = struct.Struct("<IIQIQQ?I")
_BYTES_PER_PART = 1 << 19


class Group(NamedTuple):
    """A job's ranks on this machine."""

    name: str
    rank: int
    size: int
    part: str = ""  # Which they are, as in "4-7/8", if the job has others. It is not sent.


class Attach(NamedTuple):
    batch_size: int
    joins_now: bool
    group: Group
    terms: str
    timeout_ms: int
    classes: Sequence[str]
    epochs: int
    client: str = "python"


class Field(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * (1 if self.dtype in VALUES else STORAGE[self.dtype].itemsize)


class Outline(NamedTuple):
    sequential: bool
    shuffled: bool
    rows: bool  # Whether its batches may be split and joined.
    samples: int | None
    batches: int | None
    batch_size: int  # The producer's; 0 if it is unknown.
    grows: bool
    identity: str

    @property
    def takes_requests(self) -> bool:
        """Whether each consumer says which batches it wants."""
        return not self.sequential and self.samples is None

    def in_full(self, stored: object) -> object:
        """Complete a stored state's source, which may lack the checksum of the labels."""
        both = re.match(r"(\d+ samples #[0-9a-f]{8})/[0-9a-f]{8}", self.identity)
        if both is None or not isinstance(stored, str):
            return stored
        return re.sub(f"^{both[1]}(?!/)", both[0], stored)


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
    pass_number: int
    remaining: int
    viewable: bool
    picks: tuple[int, ...]  # The rows that are for this consumer.
    samples: tuple[int, ...]  # Theirs, and then the bad ones that should have been among them.


class Sized(NamedTuple):
    epoch: int
    samples: int
    owed: int


class Exported(NamedTuple):
    handle: bytes
    pattern: bytes
    why_not: str


class Orphaned:
    pass


class Skipped(NamedTuple):
    total: int
    message: str


class Warned(NamedTuple):
    message: str


class Output(NamedTuple):
    channel: str  # STDOUT, STDERR or WARNING.
    text: str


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


class Status(NamedTuple):
    figures: dict[str, Any]  # Under the names of `batchbus ls --json`.


class Difference(NamedTuple):
    name: str
    there: str
    here: str


class Compared(NamedTuple):
    differences: list[Difference]


class Labels(NamedTuple):
    identity: str
    classes: list[str]
    labels: bytes  # Little-endian, 4 bytes each.


class Heartbeat:
    pass


Reply = (
    Welcome
    | Offer
    | Skipped
    | Warned
    | Output
    | Closed
    | Heartbeat
    | FellBehind
    | Fill
    | Grown
    | Sized
    | Orphaned
    | Exported
    | Status
    | Compared
    | Labels
)


def _frame(kind: int, body: bytes = b"") -> bytes:
    return struct.pack("<IB", len(body) + 1, kind) + body


def text(value: str) -> bytes:
    encoded = value.encode(errors="surrogatepass")  # File names need not be Unicode.
    return _U32.pack(len(encoded)) + encoded


def hello() -> bytes:
    return _frame(_HELLO, b"BBUS" + _U32.pack(VERSION))


def attach(request: Attach) -> bytes:
    batch_size, joins_now, group, terms, timeout_ms, classes, epochs, client = request
    body = struct.pack("<I?", batch_size, joins_now) + text(client)
    body += text(group.name) + struct.pack("<II", group.rank, group.size)
    body += text(terms) + struct.pack("<II", timeout_ms, len(classes))
    return _frame(_ATTACH, body + b"".join(map(text, classes)) + _U32.pack(epochs))


def samples(bitmap: bytes) -> bytes:
    starts = range(0, len(bitmap), _BYTES_PER_PART)
    parts = (bitmap[start : start + _BYTES_PER_PART] for start in starts)
    return b"".join(_frame(_SAMPLES, _U32.pack(len(part)) + part) for part in parts)


def begin(epoch: int, least_pass: int) -> bytes:
    return _frame(_BEGIN, struct.pack("<IQ", epoch, least_pass))


def progress(taken: int, waited_ns: int, busy_elsewhere: bool, released: Sequence[int]) -> bytes:
    head = (taken, waited_ns, busy_elsewhere, len(released))
    return _frame(_PROGRESS, struct.pack(f"<QQ?I{len(released)}I", *head, *released))


def describe() -> bytes:
    return _frame(_DESCRIBE)


def compare(spec: bytes) -> bytes:
    frames = []
    for start in range(0, len(spec), _BYTES_PER_PART):
        part = spec[start : start + _BYTES_PER_PART]
        is_last = start + len(part) == len(spec)
        frames.append(_frame(_COMPARE, struct.pack("<?I", is_last, len(part)) + part))
    return b"".join(frames)


def list_labels(first_class: int, first_sample: int) -> bytes:
    return _frame(_LIST_LABELS, struct.pack("<II", first_class, first_sample))


def end(completed: bool) -> bytes:
    return _frame(_END, bytes([completed]))


def detach() -> bytes:
    return _frame(_DETACH)


def produce(fills: bool) -> bytes:
    return _frame(_PRODUCE, bytes([fills]))


def grow(size: int) -> bytes:
    return _frame(_GROW, struct.pack("<Q", size))


def filled(rows: int, last: bool, host_bytes: int = 0, device_bytes: int = 0) -> bytes:
    return _frame(_FILLED, struct.pack("<I?QQ", rows, last, host_bytes, device_bytes))


def import_pool(device: str) -> bytes:
    return _frame(_IMPORT, text(device))


def seed(first_pass: int, origin: str) -> bytes:
    return _frame(_SEED, struct.pack("<Q", first_pass) + text(origin))


def want(pass_number: int, batch: Sequence[int]) -> bytes:
    return _frame(_WANT, struct.pack(f"<QI{len(batch)}Q", pass_number, len(batch), *batch))


def retire() -> bytes:
    return _frame(_RETIRE)


def crashed(message: str) -> bytes:
    return _frame(_CRASHED, text(message))


def output(channel: str, printed: str) -> bytes:
    return _frame(_OUTPUT, text(channel) + text(printed))


def pulse(activity: str) -> bytes:
    return _frame(_PULSE, text(activity))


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
    return _offer(frame) if kind == _OFFER else _READERS.get(kind, _unknown)(Body(frame[1:]))


def _offer(frame: bytes) -> Offer:
    *head, count = _OFFER_BODY.unpack_from(frame, 1)
    start = 1 + _OFFER_BODY.size
    lists = struct.unpack_from(f"<{(len(frame) - start) // _U32.size}I", frame, start)
    return Offer._make((*head, lists[:count], lists[count + 1 :]))


def _unknown(_: "Body") -> Reply:
    raise _garbled("a frame of an unknown type")


def _welcome(body: "Body") -> Welcome:
    sequential, shuffled, rows = (bool(body.number("B")) for _ in range(3))
    samples, batches = (count - 1 if count else None for count in map(body.number, "QQ"))
    batch_size, grows, identity = body.number("I"), bool(body.number("B")), body.text()
    outline = Outline(sequential, shuffled, rows, samples, batches, batch_size, grows, identity)
    skipped, file_bytes, rows_per_block, blocks, count = map(body.number, "QQIII")
    fields = tuple(Field(body.text(), body.text(), tuple(body.numbers("I"))) for _ in range(count))
    for field in fields:
        if field.dtype not in (*STORAGE, *VALUES):
            raise _garbled(f"the element type {field.dtype!r}")
    settings = {body.text(): body.text() for _ in range(body.number("I"))}
    return Welcome(outline, skipped, file_bytes, rows_per_block, blocks, fields, settings)


def _status(body: "Body") -> Status:
    def pairs(value: Callable[[], Any]) -> dict[str, Any]:
        return {body.text(): value() for _ in range(body.number("I"))}

    def consumer() -> dict[str, Any]:
        own = {"pid": body.number("I"), "client": body.text(), "batch_size": body.number("I")}
        own |= {"epochs_completed": body.number("I"), "samples_this_epoch": body.number("Q")}
        return own | {"state": body.text()} | pairs(lambda: body.number("d"))

    samples = body.number("Q")
    stream: dict[str, Any] = {"samples": samples - 1 if samples else None}
    stream |= {name: body.number("Q") for name in ("prepared", "skipped", "memory_bytes")}
    stream["settings"] = pairs(body.text)
    stream["consumers"] = [consumer() for _ in range(body.number("I"))]
    stream["counters"] = pairs(lambda: body.number("Q"))
    return Status(stream | pairs(lambda: body.number("d")) | {"bottleneck": body.text()})


_READERS: dict[int, Callable[["Body"], Reply]] = {
    _HEARTBEAT: lambda _: Heartbeat(),
    _ORPHANED: lambda _: Orphaned(),
    _FILL: lambda b: Fill(b.number("Q"), b.numbers("Q"), b.number("Q"), b.number("Q")),
    _EXPORTED: lambda b: Exported(b.bytes(), b.bytes(), b.text()),
    _GROWN: lambda b: Grown(b.number("Q")),
    _SIZED: lambda b: Sized(*map(b.number, "IQQ")),
    _SKIPPED: lambda b: Skipped(b.number("Q"), b.text()),
    _OUTPUT: lambda b: Output(b.text(), b.text()),
    _WARNING: lambda b: Warned(b.text()),
    _FELL_BEHIND: lambda b: FellBehind(b.number("I"), b.text()),
    _CLOSED: lambda b: Closed(bool(b.number("B")), b.text()),
    _COMPARED: lambda b: Compared(
        [Difference(b.text(), b.text(), b.text()) for _ in range(b.number("I"))]
    ),
    _LABELS: lambda b: Labels(b.text(), [b.text() for _ in range(b.number("I"))], b.bytes()),
    _WELCOME: _welcome,
    _STATUS: _status,
}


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
