"""A batch as a tree that both languages understand."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

# From an element type's name to how numpy holds it. numpy has no bfloat16.
STORAGE: dict[str, np.dtype[Any]] = {
    name: np.dtype("int16" if name == "bfloat16" else name)
    for name in (
        *("bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"),
        *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    )
}

# What a tensor was to its producer. Only a recipe makes the last.
ARRAY, TORCH, SCALAR, CHANNELS_LAST = range(4)

# The last has a column for each key, and becomes a dict for each row. No producer makes it.
LIST, TUPLE, NAMED_TUPLE, DICT, RECORDS = range(5)

Plain = bool | int | float | str | bytes | None


@dataclass(slots=True)
class ClassInfo:
    """The class that a part of a batch has in Python, where that is not the plain one."""

    name: str
    state: "Node | None"  # None if the part itself is the object's state.


@dataclass(slots=True)
class Value:
    value: Plain
    saved_class: ClassInfo | None = None


@dataclass(slots=True)
class Tensor:
    array: Any  # numpy's, or PyTorch's on a GPU.
    dtype: str
    origin: int
    offset: int | None = None  # In the pool, if it lies there.
    saved_class: ClassInfo | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * STORAGE[self.dtype].itemsize


@dataclass(slots=True)
class Stack:
    """A tensor whose rows are still apart, so that they are copied only once: into the pool."""

    rows: list[Tensor]
    saved_class: ClassInfo | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.rows[0].shape)


@dataclass(slots=True)
class Branch:
    kind: int
    children: list["Node"]
    keys: tuple[Plain, ...] = ()  # Those of a dict or a named tuple.
    name: str = ""  # That of a named tuple, with its module, or of a ragged field.
    per_row: bool = False  # Whether it is a list or tuple with one item for each row.
    saved_class: ClassInfo | None = None

    def labels(self) -> list[str]:
        """Return the names of the children as fields."""
        return list(map(str, self.keys or range(len(self.children))))


Node = Value | Tensor | Stack | Branch


def tensors_of(node: Node) -> Iterator[Tensor]:
    if node.saved_class is not None and node.saved_class.state is not None:
        yield from tensors_of(node.saved_class.state)
    if isinstance(node, Tensor):
        yield node
    elif isinstance(node, Branch):
        for child in node.children:
            yield from tensors_of(child)


def child_path(path: str, branch: Branch, number: int) -> str:
    """Return the path of a child as Python code would reach it."""
    if branch.kind == NAMED_TUPLE:
        return f"{path}.{branch.keys[number]!s}"
    return f"{path}[{branch.keys[number] if branch.keys else number!r}]"
