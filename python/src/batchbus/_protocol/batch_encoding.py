"""A producer's batch as it lies in a block. docs/protocol.md gives the bytes."""

import math
import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchbus._batch.nodes import STORAGE, Branch, ClassInfo, Node, Plain, Stack, Tensor, Value
from batchbus._os.views import MIN_VIEW_BYTES
from batchbus._protocol.framing import BodyReader, text

_NONE, _BOOL, _INT, _BIG_INT, _FLOAT, _TEXT, _BYTES, _TENSOR, _BRANCH, _CLASS_INFO = range(10)
_HEADER = struct.Struct("<QQ")
_OFFSET = struct.Struct("<Q")
_ALIGNMENT = 64
_VIEW_ALIGNMENT = 4096

Bytes = NDArray[np.uint8]


class EncodedBatch(NamedTuple):
    root: Node
    rows: int  # 1 if it is not rows.
    why_not_rows: str  # Empty if it is.


class BatchEncoder:
    """Lays a batch out, so that its size is known before it is written."""

    def __init__(self, encoded: EncodedBatch) -> None:
        self._end = _HEADER.size
        self._index = bytearray(struct.pack("<I", encoded.rows) + text(encoded.why_not_rows))
        self._slots: list[tuple[int, list[Tensor]]] = []  # Where the index has each one's offset.
        self._add(encoded.root)
        self._tensors = self._place(on_host=True)
        self.on_device = self._place(on_host=False)
        self.size = self._end + len(self._index)

    def write(self, extent: Bytes) -> None:
        for offset, array in self._tensors:
            np.copyto(np.ndarray(array.shape, array.dtype, extent.data, offset), array)
        extent.data[: _HEADER.size] = _HEADER.pack(self._end, len(self._index))
        extent.data[self._end : self.size] = self._index

    def _add(self, node: Node) -> None:
        if node.saved_class is not None:
            self._index += bytes([_CLASS_INFO]) + text(node.saved_class.name)
            self._add(node.saved_class.state or Value(None))
        if isinstance(node, Value):
            self._index += _value(node.value)
        elif isinstance(node, Branch):
            self._index += struct.pack("<BB?", _BRANCH, node.kind, node.per_row) + text(node.name)
            self._index += struct.pack("<I", len(node.keys)) + b"".join(map(_value, node.keys))
            self._index += struct.pack("<I", len(node.children))
            for child in node.children:
                self._add(child)
        else:
            self._add_tensor(node.rows if isinstance(node, Stack) else [node], node.shape)

    def _add_tensor(self, parts: list[Tensor], shape: tuple[int, ...]) -> None:
        first = parts[0]
        self._index += bytes([_TENSOR, first.origin]) + text(first.dtype)
        self._index += struct.pack(f"<I{len(shape)}QQ", len(shape), *shape, 0)
        self._slots.append((len(self._index) - _OFFSET.size, parts))

    def _place(self, on_host: bool) -> list[tuple[int, Any]]:
        placed = []
        for slot, parts in self._slots:
            if isinstance(parts[0].array, np.ndarray) == on_host:
                large = parts[0].array.nbytes * len(parts) >= MIN_VIEW_BYTES
                self._end += -self._end % (_VIEW_ALIGNMENT if large else _ALIGNMENT)
                _OFFSET.pack_into(self._index, slot, self._end)
                for part in parts:
                    placed.append((self._end, part.array))
                    self._end += part.array.nbytes
        return placed


def _value(value: Plain) -> bytes:
    if value is None:
        return bytes([_NONE])
    if isinstance(value, bool):
        return bytes([_BOOL, value])
    if isinstance(value, int):
        if -(2**63) <= value < 2**63:
            return struct.pack("<Bq", _INT, value)
        return bytes([_BIG_INT]) + text(format(value, "x"))
    if isinstance(value, float):
        return struct.pack("<Bd", _FLOAT, value)
    if isinstance(value, str):
        return bytes([_TEXT]) + text(value)
    return struct.pack("<BI", _BYTES, len(value)) + value


def decode_batch(pool: Bytes, offset: int) -> EncodedBatch:
    """Return the batch at that offset. Its tensors stay in the pool."""
    start, length = _HEADER.unpack_from(pool.data, offset)
    index = BodyReader(pool[offset + start : offset + start + length].tobytes())
    rows, why_not_rows = index.number("I"), index.text()
    return EncodedBatch(_node(index, pool, offset), rows, why_not_rows)


def _node(index: BodyReader, pool: Bytes, base: int) -> Node:
    tag = index.number("B")
    if tag == _CLASS_INFO:
        name, state, node = index.text(), _node(index, pool, base), _node(index, pool, base)
        node.saved_class = ClassInfo(name, state if isinstance(state, Branch) else None)
        return node
    if tag == _TENSOR:
        origin, dtype = index.number("B"), index.text()
        shape = [index.number("Q") for _ in range(index.number("I"))]
        offset = base + index.number("Q")
        data = pool[offset : offset + math.prod(shape) * STORAGE[dtype].itemsize]
        return Tensor(data.view(STORAGE[dtype]).reshape(shape), dtype, origin, offset)
    if tag == _BRANCH:
        kind, per_row, name = index.number("B"), bool(index.number("B")), index.text()
        keys = tuple(_plain(index.number("B"), index) for _ in range(index.number("I")))
        children = [_node(index, pool, base) for _ in range(index.number("I"))]
        return Branch(kind, children, keys, name, per_row)
    return Value(_plain(tag, index))


def _plain(tag: int, index: BodyReader) -> Plain:
    if tag == _TEXT:
        return index.text()
    if tag in (_INT, _FLOAT, _BOOL):
        return index.number({_INT: "q", _FLOAT: "d", _BOOL: "?"}[tag])
    if tag == _BIG_INT:
        return int(index.text(), 16)
    return index.bytes() if tag == _BYTES else None
