"""Decodes the frames that a server sends."""

import struct
from collections.abc import Callable
from typing import Any

from batchbus._batch.nodes import STORAGE
from batchbus._errors import StreamFailed
from batchbus._protocol import framing, replies
from batchbus._protocol.framing import U32, BodyReader
from batchbus._protocol.replies import Reply

_MAX_FRAME_BYTES = 1 << 20
_OFFER_BODY = struct.Struct("<IIQIQQ?I")


def take_reply(received: bytearray) -> Reply | None:
    """Remove one frame from the front of the buffer, unless it has not arrived whole."""
    if len(received) < U32.size:
        return None
    (length,) = U32.unpack_from(received)
    if not 1 <= length <= _MAX_FRAME_BYTES:
        raise _garbled(f"a frame of {length} bytes")
    if len(received) < U32.size + length:
        return None
    frame = bytes(received[U32.size : U32.size + length])
    del received[: U32.size + length]
    try:
        return _decode(frame)
    except (struct.error, LookupError, UnicodeDecodeError):
        raise _garbled("a frame that does not match its contents") from None


def _decode(frame: bytes) -> Reply:
    kind = frame[0]
    return (
        _offer(frame)
        if kind == framing.OFFER
        else _READERS.get(kind, _unknown)(BodyReader(frame[1:]))
    )


def _offer(frame: bytes) -> replies.Offer:
    *head, count = _OFFER_BODY.unpack_from(frame, 1)
    start = 1 + _OFFER_BODY.size
    lists = struct.unpack_from(f"<{(len(frame) - start) // U32.size}I", frame, start)
    end = count + 1 + lists[count]
    return replies.Offer._make((*head, lists[:count], lists[count + 1 : end], lists[end + 1 :]))


def _unknown(_: BodyReader) -> Reply:
    raise _garbled("a frame of an unknown type")


def _welcome(body: BodyReader) -> replies.Welcome:
    sequential, shuffled, rows = (bool(body.number("B")) for _ in range(3))
    samples, batches = (count - 1 if count else None for count in map(body.number, "QQ"))
    batch_size, grows, identity = body.number("I"), bool(body.number("B")), body.text()
    epoch_info = replies.EpochInfo(
        sequential, shuffled, rows, samples, batches, batch_size, grows, identity
    )
    skipped, file_bytes, rows_per_block, blocks, count = map(body.number, "QQIII")
    fields = tuple(_field(body) for _ in range(count))
    info = _info(body)
    settings = {body.text(): body.text() for _ in range(body.number("I"))}
    return replies.Welcome(
        epoch_info, skipped, file_bytes, rows_per_block, blocks, fields, info, settings
    )


def _field(body: BodyReader) -> replies.Field:
    name, dtype, shape = body.text(), body.text(), tuple(body.numbers("I"))
    if dtype not in STORAGE:
        raise _garbled(f"the element type {dtype!r}")
    return replies.Field(name, dtype, shape, replies.Form[body.text()], body.number("q"))


def _info(body: BodyReader) -> replies.StreamInfo:
    seed, first_pass, mix_seed, count = map(body.number, "qQQI")
    roles = [replies.Role[body.text()] for _ in range(count)]
    classes = body.number("I")
    mean, deviation = ([*map(float, body.numbers("d"))] for _ in range(2))
    device = replies.Device[body.text()]
    shard = replies.Shard._make(map(body.number, "IIIQ?")) if body.number("I") else None
    sources = [body.text() for _ in range(body.number("I"))]
    return replies.StreamInfo(
        seed, first_pass, mix_seed, roles, classes, mean, deviation, device, shard, sources
    )


def _size(body: BodyReader) -> replies.EpochSize:
    return replies.EpochSize._make(map(body.number, "QQQQ"))


def _status(body: BodyReader) -> replies.Status:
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
    return replies.Status(stream | pairs(lambda: body.number("d")) | {"bottleneck": body.text()})


_READERS: dict[int, Callable[[BodyReader], Reply]] = {
    framing.HEARTBEAT: lambda _: replies.Heartbeat(),
    framing.ORPHANED: lambda _: replies.Orphaned(),
    framing.FILL: lambda b: replies.Fill(b.number("Q"), b.numbers("Q"), *map(b.number, "IQQ")),
    framing.IMPORTED: lambda b: replies.Imported(
        bool(b.number("B")), bool(b.number("B")), b.text()
    ),
    framing.FETCHED: lambda b: replies.Fetched(
        b.number("Q"),
        [replies.GpuBuffer(b.bytes(), b.number("Q"), b.bytes()) for _ in range(b.number("I"))],
        [tuple(map(b.number, "IQQ")) for _ in range(b.number("I"))],
        b.text(),
    ),
    framing.GROWN: lambda b: replies.Grown(b.number("Q")),
    framing.SIZED: lambda b: replies.Sized(b.number("I"), _size(b), b.number("Q")),
    framing.PART: lambda b: replies.Part(b.bytes()),
    framing.MEASURED: lambda b: replies.Measured(_size(b), b.text()),
    framing.LOOKED: lambda b: replies.Looked._make(map(b.number, "III")),
    framing.PICKED: lambda b: replies.Picked(b.text()),
    framing.SKIPPED: lambda b: replies.Skipped(b.number("Q"), b.text()),
    framing.OUTPUT: lambda b: replies.Output(b.text(), b.text()),
    framing.WARNING: lambda b: replies.Warned(b.text()),
    framing.FELL_BEHIND: lambda b: replies.FellBehindNotice(b.number("I"), b.text()),
    framing.CLOSED: lambda b: replies.Closed(bool(b.number("B")), b.text()),
    framing.COMPARED: lambda b: replies.Compared(
        [replies.Difference(b.text(), b.text(), b.text()) for _ in range(b.number("I"))], b.text()
    ),
    framing.LABELS: lambda b: replies.Labels(
        b.text(), [b.text() for _ in range(b.number("I"))], b.bytes()
    ),
    framing.LABEL_SETS: lambda b: replies.Labels(
        b.text(), [b.text() for _ in range(b.number("I"))], b.bytes(), are_sets=True
    ),
    framing.WELCOME: _welcome,
    framing.STATUS: _status,
}


def _garbled(what: str) -> StreamFailed:
    return StreamFailed(f"the server sent {what}. Use one release of Batchbus for both sides")
