"""Encodes the frames that a client sends."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from batchbus._protocol import framing
from batchbus._protocol.framing import U32, frame, text

_BYTES_PER_PART = 1 << 19


class Group(NamedTuple):
    """A job's ranks on this machine."""

    name: str
    rank: int
    size: int
    node_ranks: str = ""  # Such as "4-7/8" if the job spans several nodes. It is not sent.


class Slicing(NamedTuple):
    """How a consumer cuts its batches. All ranks of a group must agree on it."""

    offset: int
    reorder_seed: int  # Of 64 bits. 0 keeps the order.
    drop_last: bool


class Mixing(NamedTuple):
    """How the sources of a mixture make an epoch. Nothing, or 0, leaves it to the stream."""

    shares: Sequence[float] = ()
    epoch_length: int = 0

    def encode(self) -> bytes:
        count = len(self.shares)
        return struct.pack(f"<I{count}dI", count, *self.shares, self.epoch_length)


class Attach(NamedTuple):
    batch_size: int
    joins_now: bool
    group: Group
    slicing: Slicing
    timeout_ms: int
    mixing: Mixing
    epochs: int
    client: str = "python"


def hello() -> bytes:
    return frame(framing.HELLO, b"BBUS" + U32.pack(framing.VERSION))


def attach(request: Attach) -> bytes:
    batch_size, joins_now, group, slicing, timeout_ms, mixing, epochs, client = request
    body = struct.pack("<I?", batch_size, joins_now) + text(client)
    body += text(group.name) + struct.pack("<III", group.rank, group.size, timeout_ms)
    body += struct.pack("<IQ?", *slicing)
    return frame(framing.ATTACH, body + mixing.encode() + U32.pack(epochs))


def with_payload(content: bytes, request: bytes) -> bytes:
    """Return the frames that bring those bytes, which may be many, and then that request."""
    pieces: list[bytes | memoryview] = []
    for start in range(0, len(content), _BYTES_PER_PART):
        part = memoryview(content)[start : start + _BYTES_PER_PART]
        pieces += struct.pack("<IBI", 1 + U32.size + len(part), framing.PART, len(part)), part
    return b"".join((*pieces, request))


def begin(epoch: int, least_pass: int, has_marks: bool, resumes: bool) -> bytes:
    return frame(framing.BEGIN, struct.pack("<IQ??", epoch, least_pass, has_marks, resumes))


def select() -> bytes:
    return frame(framing.SELECT)


def measure(mixing: Mixing) -> bytes:
    return frame(framing.MEASURE, mixing.encode())


def look(trigger_end: int) -> bytes:
    return frame(framing.LOOK, U32.pack(trigger_end))


def pick(bounds: Sequence[int], limit: int = 0, keep: str = "NEWEST", seed: int = 0) -> bytes:
    body = struct.pack(f"<I{len(bounds)}II", len(bounds), *bounds, limit)
    return frame(framing.PICK, body + text(keep) + struct.pack("<Q", seed))


def progress(taken: int, waited_ns: int, busy_elsewhere: bool, released: Sequence[int]) -> bytes:
    head = (taken, waited_ns, busy_elsewhere, len(released))
    return frame(framing.PROGRESS, struct.pack(f"<QQ?I{len(released)}I", *head, *released))


def describe() -> bytes:
    return frame(framing.DESCRIBE)


def compare(spec: bytes, adds: bool) -> bytes:
    frames = []
    for start in range(0, len(spec), _BYTES_PER_PART):
        part = spec[start : start + _BYTES_PER_PART]
        is_last = start + len(part) == len(spec)
        frames.append(frame(framing.COMPARE, struct.pack("<??I", is_last, adds, len(part)) + part))
    return b"".join(frames)


def list_labels(first_class: int, first_sample: int) -> bytes:
    return frame(framing.LIST_LABELS, struct.pack("<II", first_class, first_sample))


def end(completed: bool) -> bytes:
    return frame(framing.END, bytes([completed]))


def detach() -> bytes:
    return frame(framing.DETACH)


def produce(fills: bool) -> bytes:
    return frame(framing.PRODUCE, bytes([fills]))


def grow(size: int) -> bytes:
    return frame(framing.GROW, struct.pack("<Q", size))


def filled(rows: int, last: bool) -> bytes:
    return frame(framing.FILLED, struct.pack("<I?", rows, last))


def import_gpu(device: str, even_alone: bool) -> bytes:
    return frame(framing.IMPORT, text(device) + bytes([even_alone]))


BlockRange = tuple[int, int, int]  # The block, an offset in the host's file, and a size.


def fetch(
    number: int, writes: bool, ranges: Sequence[BlockRange], released: Sequence[int]
) -> bytes:
    body = struct.pack("<Q?I", number, writes, len(ranges))
    body += b"".join(struct.pack("<IQQ", *each) for each in ranges)
    return frame(framing.FETCH, body + struct.pack(f"<I{len(released)}Q", len(released), *released))


def seed(first_pass: int, origin: str) -> bytes:
    return frame(framing.SEED, struct.pack("<Q", first_pass) + text(origin))


def want(pass_number: int, batch: Sequence[int]) -> bytes:
    return frame(framing.WANT, struct.pack(f"<QI{len(batch)}Q", pass_number, len(batch), *batch))


def retire() -> bytes:
    return frame(framing.RETIRE)


def crashed(message: str) -> bytes:
    return frame(framing.CRASHED, text(message))


def output(channel: str, printed: str) -> bytes:
    return frame(framing.OUTPUT, text(channel) + text(printed))


def pulse(activity: str) -> bytes:
    return frame(framing.PULSE, text(activity))


def quit_stream(failed: bool, message: str) -> bytes:
    return frame(framing.QUIT, bytes([failed]) + text(message))
