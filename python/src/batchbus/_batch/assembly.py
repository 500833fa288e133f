"""Joins row slices into one batch, tensor by tensor."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchbus._batch.gather import Scaling, TensorMemory, TensorPart, TensorPlan
from batchbus._batch.nodes import CHANNELS_LAST, Branch, ClassInfo, Node, Tensor, Value, child_path
from batchbus._batch.row_slice import RowSlice
from batchbus._errors import Error, OptionError

PadValue = float | Mapping[str | int, float] | None


class _Mismatch(Exception):
    """Says how two batches differ at the assembly's current path."""


class BatchAssembly:
    """Makes one batch. A private one has no views of the pool.

    The ragged fields in `padded` are filled up with its numbers, and the others stay lists.
    """

    def __init__(
        self,
        memory: TensorMemory,
        whole: bool,
        pad_value: PadValue = None,
        scaling: Scaling | None = None,
        private: bool = False,
        padded: Mapping[str, float] | None = None,
    ) -> None:
        self.has_scaled = False
        self._memory = memory
        self._whole = whole
        self._scaling = scaling
        self._batch = None if private else object()
        self._pad_value = pad_value
        self._padded = padded or {}
        self._path: list[tuple[Branch, int]] = []

    def join(self, slices: list[RowSlice]) -> Node:
        if self._whole:
            return self._keep(slices[0].content, slices[0].block)
        try:
            return self._join([row_slice.content for row_slice in slices], slices)
        except _Mismatch as mismatch:
            path = "batch"
            for branch, number in self._path:
                path = child_path(path, branch, number)
            raise Error(
                f"cannot join the rows of two of the producer's batches: {path} {mismatch}"
            ) from None

    def _keep(self, node: Node, block: int | None) -> Node:
        """Return all of a node."""
        if isinstance(node, Branch):
            children = [self._keep(child, block) for child in node.children]
            return self._like(node, children, block)
        if not isinstance(node, Tensor):
            return node
        return self._gather(
            node, TensorPlan([TensorPart(node.array, node.offset, block)], node.shape, node.dtype)
        )

    def _like(self, model: Branch, children: list[Node], block: int | None) -> Branch:
        saved_class = self._class_info(model, block)
        return Branch(model.kind, children, model.keys, model.name, model.per_row, saved_class)

    def _class_info(self, model: Node, block: int | None) -> ClassInfo | None:
        saved_class = model.saved_class
        return saved_class and ClassInfo(
            saved_class.name, saved_class.state and self._keep(saved_class.state, block)
        )

    def _gather(self, model: Tensor, plan: TensorPlan) -> Tensor:
        dtype, scaling = plan.dtype, self._scaling
        if scaling is not None and model.origin == CHANNELS_LAST:
            scaling = scaling._replace(axis=-1)
        if scaling is not None and scaling.fits(plan.shape, dtype):
            plan, dtype, self.has_scaled = plan._replace(scaling=scaling), "float32", True
        saved_class = self._class_info(model, plan.parts[0].block)
        return Tensor(
            self._memory.gather(plan, self._batch), dtype, model.origin, None, saved_class
        )

    def _join(self, nodes: Sequence[Any], slices: list[RowSlice]) -> Node:
        first = nodes[0]
        for other in nodes:
            if other is not first:
                _check_alike(first, other)
        if isinstance(first, Tensor) and first.shape:
            return self._join_rows(nodes, slices)
        if not isinstance(first, Branch):
            return self._keep(first, slices[0].block)
        if first.per_row and first.name in self._padded:
            return self._pad(nodes, slices)
        children = []
        if first.per_row:
            for node, row_slice in zip(nodes, slices, strict=True):
                rows = node.children[row_slice.start : row_slice.end]
                children += [self._keep(row, row_slice.block) for row in rows]
        else:
            for number in range(len(first.children)):
                self._path.append((first, number))
                children.append(self._join([node.children[number] for node in nodes], slices))
                self._path.pop()
        return self._like(first, children, slices[0].block)

    def _pad(self, columns: Sequence[Any], slices: list[RowSlice]) -> Tensor:
        rows = [
            row
            for column, row_slice in zip(columns, slices, strict=True)
            for row in column.children[row_slice.start : row_slice.end]
        ]
        first, name = rows[0], columns[0].name
        shape = (len(rows), *map(max, zip(*(row.shape for row in rows), strict=True)))
        try:
            fill_value = _as_element(self._padded[name], first.dtype)
        except _Mismatch as mismatch:
            raise OptionError(f"the field {name} {mismatch}") from None
        parts = [TensorPart(row.array[None], None, None) for row in rows]
        return self._gather(first, TensorPlan(parts, shape, first.dtype, fill_value))

    def _join_rows(self, tensors: Sequence[Tensor], slices: list[RowSlice]) -> Tensor:
        first = tensors[0]
        row_shapes = {tensor.shape[1:] for tensor in tensors}
        shape = (sum(p.end - p.start for p in slices), *map(max, zip(*row_shapes, strict=True)))
        fill_value = (
            self._fill_value(first.dtype, sorted(row_shapes)) if len(row_shapes) > 1 else None
        )
        parts = [
            TensorPart(
                tensor.array[row_slice.start : row_slice.end],
                None
                if tensor.offset is None
                else tensor.offset + row_slice.start * tensor.row_bytes,
                row_slice.block,
            )
            for tensor, row_slice in zip(tensors, slices, strict=True)
        ]
        return self._gather(first, TensorPlan(parts, shape, first.dtype, fill_value))

    def _fill_value(self, dtype: str, row_shapes: list[tuple[int, ...]]) -> NDArray[Any]:
        field = ".".join(branch.labels()[number] for branch, number in self._path)
        value = self._pad_value
        if isinstance(value, Mapping):
            value = {str(name): number for name, number in value.items()}.get(field)
        if value is None:
            raise _Mismatch(
                f"has rows of shape {row_shapes[0]} and {row_shapes[-1]}. To pad them at the end, "
                f"pass pad_value=0 or pad_value={{{field!r}: 0}}; or leave batch_size out"
            )
        return _as_element(value, dtype)


def _as_element(value: float, dtype: str) -> NDArray[Any]:
    if dtype == "bfloat16":
        return np.array(np.array(value, "float32").view("int32") >> 16, "int16")
    with np.errstate(all="ignore"):
        fill_value = np.array(value).astype(dtype)
    if fill_value.dtype.kind in "biu" and fill_value != value:
        raise _Mismatch(f"is {dtype}, which cannot hold the pad_value {value}. Pass another")
    return fill_value


def _check_alike(first: Node, other: Node) -> None:
    if _structure(first) != _structure(other):
        raise _Mismatch(
            f"is {_structure(first)} in one and {_structure(other)} in the next. Leave batch_size "
            "out to get whole batches, or leave that part out with fields="
        )


def _structure(node: Node) -> str:
    """Describe all that must agree between the batches whose rows are joined."""
    if isinstance(node, Tensor):
        return f"{node.array.ndim}-d {node.dtype}" if node.shape else f"{node.array!r}"
    if isinstance(node, Value):
        return repr(node.value)
    assert isinstance(node, Branch)
    return "a list of rows" if node.per_row else f"made of {node.labels()}"


def size_of(node: Node) -> int:
    """Return the bytes in its tensors."""
    if isinstance(node, Branch):
        return sum(map(size_of, node.children))
    return int(node.array.nbytes) if isinstance(node, Tensor) else 0
