"""Turns a loader's batch into a tree, or raises an error that names the unshareable part."""

import enum
import sys
from collections import UserDict, UserList
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any, Literal

import numpy as np

from batchbus._batch import class_info, nodes
from batchbus._batch.nodes import STORAGE, Branch, ClassInfo, Node, Plain, Stack, Tensor, Value
from batchbus._errors import Error

_MAX_DEPTH = 32
_SHAREABLE = "tensors, arrays, numbers, strings, bytes, None, and tuples, lists and dicts of them"

NEEDS_A_PRODUCER = (
    "share() runs the loader in a forked process, which cannot use CUDA. Serve it from a process "
    "of its own with batchbus.Producer(loader, name).serve(), and read it with batchbus.Consumer"
)
# The start of the error message for a batch that cannot be shared.
UNSHAREABLE = "cannot share "

# Keeps the classes of a batch's parts: for whole batches, for ones that are cut, or not at all.
ClassMode = Literal["whole", "for rows"] | None


class UnstackedRows:
    """Equal tensors that the default collation would have stacked."""

    def __init__(self, tensors: list[Any]) -> None:
        self.tensors = tensors


class UnshareableBatch(Error):
    """A batch cannot be shared. Consumers get the message without a traceback."""


def capture(
    batch: object,
    allow_gpu: bool = True,
    stays_on: Callable[[int], bool] = lambda _: False,
    class_mode: ClassMode = None,
) -> Node:
    """Return the batch's tree. `stays_on` tells, by a GPU's number, if tensors may stay on it."""
    return _Capture(allow_gpu, stays_on, class_mode).node(batch, "batch", 0)


class _Capture:
    def __init__(
        self, allow_gpu: bool, stays_on: Callable[[int], bool], class_mode: ClassMode
    ) -> None:
        self._stays_on = stays_on
        self._allow_gpu = allow_gpu
        self._class_mode = class_mode
        torch = self._torch = sys.modules.get("torch")
        self._plain = {
            list,
            tuple,
            dict,
            np.ndarray,
            np.memmap,
            UnstackedRows,
            torch and torch.Tensor,
        }

    def node(self, value: Any, path: str, depth: int) -> Node:
        kind = type(value)
        if self._class_mode and self._is_an_object(value):
            return self._object(value, path, depth)
        node = self._content(value, path, depth)
        is_named_tuple = isinstance(node, Branch) and node.kind == nodes.NAMED_TUPLE
        is_scalar = isinstance(node, Value) or isinstance(value, np.generic)
        if self._class_mode and kind not in self._plain and not is_scalar and not is_named_tuple:
            # A container's attributes may describe its rows, and be wrong after cutting.
            is_cut = self._class_mode == "for rows" and isinstance(node, Branch)
            state = class_info.state_of(value)
            saved = self.node(dict.fromkeys(state) if is_cut else state, f"vars({path})", depth + 1)
            node.saved_class = ClassInfo(class_info.name_of(kind), saved)
        return node

    def _is_an_object(self, value: object) -> bool:
        known = (bool, int, float, str, bytes, list, tuple, dict, UserDict, UserList)
        is_array = isinstance(value, np.ndarray | np.generic | UnstackedRows) or (
            self._torch is not None and isinstance(value, self._torch.Tensor)
        )
        return isinstance(value, enum.Enum) or not (
            value is None or isinstance(value, known) or is_array
        )

    def _object(self, value: Any, path: str, depth: int) -> Node:
        content = class_info.content_of(value)
        is_simple = isinstance(value, enum.Enum | PurePath)
        if content is NotImplemented or not (is_simple or self._class_mode == "whole"):
            return self._content(value, path, depth, exactly=self._class_mode == "whole")
        node = self.node(content, path, depth + 1)
        if node.saved_class is not None:
            raise _unshareable(path, "an object with an unusual state", "Yield a dict")
        node.saved_class = ClassInfo(class_info.name_of(type(value)), None)
        return node

    def _content(self, value: Any, path: str, depth: int, exactly: bool = False) -> Node:
        if self._torch is not None and isinstance(value, self._torch.Tensor):
            return self._from_torch(value, path)
        if isinstance(value, UnstackedRows):
            return Stack([self._from_torch(row, path) for row in value.tensors])
        if isinstance(value, np.generic) and not isinstance(value, str | bytes):
            return _from_numpy(np.asarray(value), nodes.SCALAR, path)
        if value is None or isinstance(value, bool | int | float | str | bytes):
            return Value(value)
        if isinstance(value, list | tuple | Mapping | UserList) and not exactly:
            return self._branch(value, path, depth)
        if isinstance(value, np.ma.MaskedArray):
            raise _unshareable(path, "a masked array", "Yield its data and its mask apart")
        if isinstance(value, np.ndarray) or (hasattr(value, "__dlpack__") and not exactly):
            array = np.asarray(value) if hasattr(value, "__array__") else np.from_dlpack(value)
            return _from_numpy(array, nodes.ARRAY, path)
        kind = f"{type(value).__module__}.{type(value).__qualname__}".removeprefix("builtins.")
        raise _unshareable(path, f"a {kind}", f"A batch may hold {_SHAREABLE}")

    def _branch(self, value: Any, path: str, depth: int) -> Branch:
        if depth == _MAX_DEPTH:
            raise _unshareable(path, f"nested over {_MAX_DEPTH} deep", "Does it contain itself?")
        if isinstance(value, Mapping):
            branch = Branch(nodes.DICT, [], tuple(_key(key, path) for key in value))
            value = value.values()
        elif hasattr(value, "_fields"):
            name = class_info.name_of(type(value))
            branch = Branch(nodes.NAMED_TUPLE, [], tuple(value._fields), name)
        else:
            branch = Branch(nodes.TUPLE if isinstance(value, tuple) else nodes.LIST, [])
        for number, child in enumerate(value):
            where = nodes.child_path(path, branch, number)
            branch.children.append(self.node(child, where, depth + 1))
        return branch

    def _from_torch(self, tensor: Any, path: str) -> Tensor:
        torch = self._torch
        assert torch is not None
        dtype = str(tensor.dtype).removeprefix("torch.")
        if tensor.is_cuda and not self._allow_gpu:
            raise UnshareableBatch(f"{path} is on the GPU. {NEEDS_A_PRODUCER}")
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta:
            raise _unshareable(path, "a sparse, nested or meta tensor", "Make it a dense one")
        if self._class_mode and tensor.requires_grad:
            raise _unshareable(path, "a tensor that requires a gradient", "Detach it")
        if dtype not in STORAGE:
            raise _unshareable(path, f"a tensor of {dtype}", f"Use one of: {', '.join(STORAGE)}")
        plain = tensor.detach().as_subclass(torch.Tensor).resolve_conj().resolve_neg()
        plain = plain.view(torch.int16) if dtype == "bfloat16" else plain
        if plain.is_cuda and plain.dim() and self._stays_on(plain.device.index):
            return Tensor(plain.contiguous(), dtype, nodes.TORCH)
        return Tensor(plain.cpu().numpy(), dtype, nodes.TORCH)


def _from_numpy(array: Any, origin: int, path: str) -> Tensor:
    dtype = array.dtype.name
    if dtype not in STORAGE:
        raise _unshareable(path, f"an array of {array.dtype}", "Make it numbers, or call tolist()")
    storage = STORAGE[dtype]
    array = array.view(storage) if dtype == "bfloat16" else array.astype(storage, copy=False)
    return Tensor(array, dtype, origin)


def _key(key: object, path: str) -> Plain:
    key = key.item() if isinstance(key, np.generic) else key
    if key is None or isinstance(key, bool | int | float | str | bytes):
        return key
    raise _unshareable(path, f"a dict with the key {key!r}", "Use strings or numbers as keys")


def _unshareable(path: str, what: str, remedy: str) -> UnshareableBatch:
    return UnshareableBatch(f"{UNSHAREABLE}{path}: it is {what}. {remedy}")
