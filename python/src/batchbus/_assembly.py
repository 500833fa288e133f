"""Joins pieces into one batch, and makes each tensor a view or a copy of them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchbus._attachment import lock
from batchbus._errors import Error
from batchbus._nodes import STORAGE, Branch, Node, Tensor, Value, child_path
from batchbus._piece import Piece
from batchbus._pool import Pool
from batchbus._views import MIN_VIEW_BYTES, Span

# TensorFlow takes nothing less through DLPack.
_ALIGNMENT = 64

PadValue = float | Mapping[str | int, float] | None


class _Mismatch(Exception):
    """What is wrong at the end of the assembly's trail."""


class Assembly:
    """Makes one batch. Without a pool it only copies."""

    def __init__(
        self, pool: Pool | None, whole: bool, pad_value: PadValue = None, aligned: bool = False
    ) -> None:
        self._pool = pool
        self._whole = whole
        self._aligned = aligned
        self._pad_value = pad_value
        self._trail: list[tuple[Branch, int]] = []

    def join(self, pieces: list[Piece]) -> Node:
        if self._whole:
            return self._keep(pieces[0].content, pieces[0].block)
        try:
            return self._join([piece.content for piece in pieces], pieces)
        except _Mismatch as mismatch:
            path = "batch"
            for branch, number in self._trail:
                path = child_path(path, branch, number)
            raise Error(
                f"cannot join the rows of two of the producer's batches: {path} {mismatch}"
            ) from None

    def _keep(self, node: Node, block: int | None) -> Node:
        """Return all of a node."""
        if isinstance(node, Branch):
            children = [self._keep(child, block) for child in node.children]
            return Branch(node.kind, children, node.keys, node.name, node.per_row)
        if not isinstance(node, Tensor):
            return node
        array = None
        if node.offset is not None and block is not None:
            span = node.offset, node.offset + node.array.nbytes
            array = self._view([span], [block], node.shape, node.dtype)
        if array is None:
            array = allocate(node.shape, node.dtype)
            array[...] = node.array
        return Tensor(array, node.dtype, node.origin)

    def _join(self, nodes: Sequence[Any], pieces: list[Piece]) -> Node:
        first = nodes[0]
        for other in nodes:
            if other is not first:
                _check_alike(first, other)
        if isinstance(first, Tensor) and first.shape:
            return Tensor(self._join_rows(nodes, pieces), first.dtype, first.origin)
        if not isinstance(first, Branch):
            return self._keep(first, pieces[0].block)
        children = []
        if first.per_row:
            for node, piece in zip(nodes, pieces, strict=True):
                rows = node.children[piece.start : piece.end]
                children += [self._keep(row, piece.block) for row in rows]
        else:
            for number in range(len(first.children)):
                self._trail.append((first, number))
                children.append(self._join([node.children[number] for node in nodes], pieces))
                self._trail.pop()
        return Branch(first.kind, children, first.keys, first.name, first.per_row)

    def _join_rows(self, tensors: Sequence[Tensor], pieces: list[Piece]) -> NDArray[Any]:
        first = tensors[0]
        row_shapes = {tensor.array.shape[1:] for tensor in tensors}
        shape = (sum(p.end - p.start for p in pieces), *map(max, zip(*row_shapes, strict=True)))
        if len(row_shapes) == 1 and (view := self._view_rows(tensors, pieces, shape)) is not None:
            return view
        target = allocate(shape, first.dtype)
        if len(row_shapes) > 1:
            target[...] = self._filling(first.dtype, sorted(row_shapes))
        row = 0
        for tensor, piece in zip(tensors, pieces, strict=True):
            rows = tensor.array[piece.start : piece.end]
            part = target[row : row + len(rows)]
            part[tuple(map(slice, rows.shape)) if len(row_shapes) > 1 else ...] = rows
            row += len(rows)
        return target

    def _view_rows(
        self, tensors: Sequence[Tensor], pieces: list[Piece], shape: tuple[int, ...]
    ) -> NDArray[Any] | None:
        row_bytes = tensors[0].row_bytes
        if shape[0] * row_bytes < MIN_VIEW_BYTES:
            return None
        spans: list[Span] = []
        blocks = []
        for tensor, piece in zip(tensors, pieces, strict=True):
            if tensor.offset is None or piece.block is None:
                return None
            start = tensor.offset + piece.start * row_bytes
            if spans and spans[-1][1] == start:
                start = spans.pop()[0]
            spans.append((start, tensor.offset + piece.end * row_bytes))
            blocks.append(piece.block)
        return self._view(spans, blocks, shape, tensors[0].dtype)

    def _view(
        self, spans: list[Span], blocks: list[int], shape: tuple[int, ...], dtype: str
    ) -> NDArray[Any] | None:
        if (
            self._pool is None
            or sum(end - start for start, end in spans) < MIN_VIEW_BYTES
            or (self._aligned and spans[0][0] % _ALIGNMENT)
        ):
            return None
        with lock:
            self._pool.collect()
            return self._pool.view(spans, blocks, self, shape, STORAGE[dtype])

    def _filling(self, dtype: str, row_shapes: list[tuple[int, ...]]) -> NDArray[Any]:
        field = ".".join(branch.labels()[number] for branch, number in self._trail)
        value = self._pad_value
        if isinstance(value, Mapping):
            value = {str(name): number for name, number in value.items()}.get(field)
        if value is None:
            raise _Mismatch(
                f"has rows of shape {row_shapes[0]} and {row_shapes[-1]}. To pad them at the end, "
                f"pass pad_value=0 or pad_value={{{field!r}: 0}}; or leave batch_size out"
            )
        if dtype == "bfloat16":
            return np.array(np.array(value, "float32").view("int32") >> 16, "int16")
        with np.errstate(all="ignore"):
            filling = np.array(value).astype(dtype)
        if filling.dtype.kind in "biu" and filling != value:
            raise _Mismatch(f"is {dtype}, which cannot hold the pad_value {value}. Pass another")
        return filling


def _check_alike(first: Node, other: Node) -> None:
    if _form(first) != _form(other):
        raise _Mismatch(
            f"is {_form(first)} in one and {_form(other)} in the next. Leave batch_size out to get "
            "whole batches, or leave that part out with fields="
        )


def _form(node: Node) -> str:
    """Describe all that must agree between the batches whose rows are joined."""
    if isinstance(node, Tensor):
        return f"{node.array.ndim}-d {node.dtype}" if node.shape else f"{node.array!r}"
    if isinstance(node, Value):
        return repr(node.value)
    assert isinstance(node, Branch)
    return "a list of rows" if node.per_row else f"made of {node.labels()}"


def allocate(shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
    storage = STORAGE[dtype]
    raw = np.empty(math.prod(shape) * storage.itemsize + _ALIGNMENT, "uint8")
    return np.ndarray(shape, storage, raw.data, -raw.__array_interface__["data"][0] % _ALIGNMENT)


def private_copy(piece: Piece, whole: bool) -> Piece:
    """Return the same rows, without a lease."""
    content = Assembly(None, whole).join([piece])
    return piece._replace(block=None, content=content, start=0, end=piece.rows)


def size_of(node: Node) -> int:
    """Return the bytes in its tensors."""
    if isinstance(node, Branch):
        return sum(map(size_of, node.children))
    return node.array.nbytes if isinstance(node, Tensor) else 0
