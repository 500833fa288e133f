"""Describes how one tensor of a batch is made from its parts, on the host or on a GPU."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from batchbus._batch.nodes import STORAGE, Node
from batchbus._os.views import Span

# TensorFlow takes nothing less through DLPack.
ALIGNMENT = 64


class Scaling(NamedTuple):
    """Turns a level into (level / 255 - mean) / std, channel by channel."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    axis: int = -3  # That of the channels.

    def fits(self, shape: tuple[int, ...], dtype: str) -> bool:
        return dtype == "uint8" and len(shape) >= 3 and shape[self.axis] == len(self.mean)

    def factors(self) -> list[NDArray[np.float32]]:
        """Return the scale and the bias."""
        mean, std = np.array([self.mean, self.std]).reshape(2, -1, *[1] * (-1 - self.axis))
        return [(1 / (255 * std)).astype("float32"), (-mean / std).astype("float32")]


class TensorPart(NamedTuple):
    array: Any
    offset: int | None  # In the pool, if it lies there.
    block: int | None


class TensorPlan(NamedTuple):
    parts: list[TensorPart]  # One after another, along the first axis.
    shape: tuple[int, ...]
    dtype: str  # That of the parts.
    fill_value: NDArray[Any] | None = None  # For parts of unequal shape.
    scaling: Scaling | None = None

    @staticmethod
    def of(array: NDArray[Any], dtype: str) -> "TensorPlan":
        return TensorPlan([TensorPart(array, None, None)], array.shape, dtype)

    def copy_into(self, target: NDArray[Any]) -> NDArray[Any]:
        """Join the parts, which are on the host, without scaling. Return the target."""
        if self.fill_value is not None:
            target[...] = self.fill_value
        for part, place in zip(self.parts, self.indices(), strict=True):
            target[place] = part.array
        return target

    def spans(self) -> list[Span] | None:
        """Return the tensor's bytes in the pool, if it has them all there."""
        spans: list[Span] = []
        for array, offset, _ in self.parts:
            if offset is None or self.fill_value is not None:
                return None
            start = spans.pop()[0] if spans and spans[-1][1] == offset else offset
            spans.append((start, offset + array.nbytes))
        return spans

    def blocks(self) -> list[int]:
        return [part.block for part in self.parts if part.block is not None]

    def indices(self) -> Iterator[Any]:
        """Yield the index of each part in the tensor."""
        row = 0
        for array, _, _ in self.parts:
            if not self.shape:
                yield ...
            else:
                yield (slice(row, row + len(array)), *map(slice, array.shape[1:]))
                row += len(array)


class TensorMemory(Protocol):
    """Where a consumer's tensors are made."""

    def make(self, tree: Callable[[], Node]) -> Node:
        """Return the function's tree, with its tensors complete. It may be called twice."""

    def gather(self, plan: TensorPlan, batch: object) -> Any:
        """The batch stands for the others that it is held with. Without one, it must be a copy."""

    def transfer(self, node: Node) -> None:
        """Bring a tree's numpy arrays here."""


def allocate(shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
    storage = STORAGE[dtype]
    raw = np.empty(math.prod(shape) * storage.itemsize + ALIGNMENT, "uint8")
    return np.ndarray(shape, storage, raw.data, -raw.__array_interface__["data"][0] % ALIGNMENT)
