"""Turns a batch's tree into the objects that a training loop gets."""

import collections
import functools
import importlib
import importlib.util
from collections.abc import Mapping
from typing import Any

import numpy as np

from batchbus._batch import class_info
from batchbus._batch.gather import allocate
from batchbus._batch.nodes import (
    CHANNELS_LAST,
    DICT,
    LIST,
    NAMED_TUPLE,
    RECORDS,
    SCALAR,
    TORCH,
    Branch,
    Node,
    Tensor,
    Value,
)
from batchbus._errors import OptionError

# A framework for share(): each tensor is what it was to the loader.
AS_PRODUCED = "as produced"


def choose_framework(framework: str | None) -> str:
    has_torch = framework != "numpy" and importlib.util.find_spec("torch") is not None
    if framework == "torch" and not has_torch:
        raise OptionError('PyTorch is not installed. Install it, or pass framework="numpy"')
    if has_torch and framework != AS_PRODUCED:
        _torch()  # It takes seconds, for which nobody should wait once this consumer has attached.
    return framework or ("torch" if has_torch else "numpy")


def to_python(node: Node, framework: str, classes: Mapping[str, type] | None = None) -> Any:
    """With the user's classes, each part gets the class that it had in the loader."""
    content = _convert(node, framework, classes)
    if node.saved_class is None or classes is None:
        return content
    if isinstance(node, Tensor) and hasattr(content, "as_subclass") != (node.origin == TORCH):
        return content  # The job has asked for another framework.
    state = node.saved_class.state and to_python(node.saved_class.state, AS_PRODUCED, classes)
    return class_info.rebuild(node.saved_class.name, content, state, classes)


def _convert(node: Node, framework: str, classes: Mapping[str, type] | None) -> Any:
    if isinstance(node, Tensor):
        if node.origin == SCALAR:
            return _as_numpy(node)[()]
        on_gpu = not isinstance(node.array, np.ndarray)
        if on_gpu or framework == "torch" or (framework == AS_PRODUCED and node.origin == TORCH):
            tensor = node.array if on_gpu else _torch().from_numpy(node.array)
            if node.origin == CHANNELS_LAST:  # To PyTorch that is a matter of strides.
                return tensor.movedim(-1, -3)
            return tensor.view(_torch().bfloat16) if node.dtype == "bfloat16" else tensor
        return _as_numpy(node)
    if isinstance(node, Value):
        return node.value
    assert isinstance(node, Branch)
    children = [to_python(child, framework, classes) for child in node.children]
    if node.kind == DICT:
        return dict(zip(node.keys, children, strict=True))
    if node.kind == RECORDS:
        return [dict(zip(node.keys, row, strict=True)) for row in zip(*children, strict=True)]
    if node.kind == NAMED_TUPLE:
        return tuple.__new__(_named_tuple(node.name, node.keys), children)
    return children if node.kind == LIST else tuple(children)


@functools.cache
def _torch() -> Any:
    return importlib.import_module("torch")


def _as_numpy(tensor: Tensor) -> Any:
    if tensor.dtype != "bfloat16":
        return tensor.array
    if importlib.util.find_spec("ml_dtypes") is not None:
        return tensor.array.view(importlib.import_module("ml_dtypes").bfloat16)
    widened = allocate(tensor.shape, "int32")
    widened[...] = tensor.array
    widened <<= 16
    return widened.view("float32")


@functools.lru_cache(maxsize=256)
def _named_tuple(name: str, fields: tuple[str, ...]) -> type[tuple[Any, ...]]:
    """Return this process's class of that name, or else make one. Nothing is imported or run."""
    classes = tuple.__subclasses__()
    for known in classes:
        if hasattr(known, "_fields"):
            if known._fields == fields and f"{known.__module__}:{known.__qualname__}" == name:
                return known
            classes += known.__subclasses__()
    short = name.rpartition(":")[2].rpartition(".")[2]
    make: Any = collections.namedtuple
    made: type[tuple[Any, ...]] = make(
        short if short.isidentifier() else "Batch", fields, rename=True
    )
    return made
