"""The types of frames, and the values that they are made of. docs/protocol.md gives the bytes."""

import builtins
import struct

VERSION = 3

HELLO, ATTACH, BEGIN, PROGRESS, END, DETACH, DESCRIBE = range(1, 8)
PRODUCE, GROW, FILLED, PULSE, QUIT, PART, IMPORT = range(9, 16)
SEED, WANT, RETIRE, CRASHED, OUTPUT = range(16, 21)
COMPARE, LIST_LABELS, FETCH, SELECT, MEASURE, LOOK, PICK = range(21, 28)
CLOSED, WELCOME, OFFER, SKIPPED, HEARTBEAT, STATUS = range(64, 70)
FELL_BEHIND, FILL, GROWN, SIZED, ORPHANED, IMPORTED, WARNING = range(70, 77)
COMPARED, LABELS, LABEL_SETS, FETCHED, MEASURED, LOOKED, PICKED = range(77, 84)

U32 = struct.Struct("<I")


def frame(kind: int, body: bytes = b"") -> bytes:
    return struct.pack("<IB", len(body) + 1, kind) + body


def text(value: str) -> bytes:
    encoded = value.encode(errors="surrogatepass")  # File names need not be Unicode.
    return U32.pack(len(encoded)) + encoded


class BodyReader:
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

    def bytes(self, item_size: int = 1) -> builtins.bytes:
        length = self.number("I") * item_size
        value: builtins.bytes = struct.unpack_from(f"{length}s", self._data, self._at)[0]
        self._at += length
        return value

    def text(self) -> str:
        return self.bytes().decode(errors="surrogatepass")
