"""Saves a step's result for the worker of another recipe, if the copy is sure to behave alike."""

import io
import pickle
import sys
import types
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchbus._identity.contents import is_tensor
from batchbus._steps.results import is_picture

_TRUSTED = (
    *("builtins", "collections", "copyreg"),
    *("numpy", "torch", "torchvision", "PIL", "transformers", "tokenizers"),
)


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._arrays: list[NDArray[Any]] = []

    def reducer_override(self, value: Any) -> Any:
        owner = value if isinstance(value, type | types.FunctionType) else type(value)
        if owner.__module__.partition(".")[0] not in _TRUSTED or not self._survives(value):
            raise pickle.PicklingError
        return NotImplemented

    def _survives(self, value: Any) -> bool:
        """A copy may lack attributes or a palette's alpha, or have other strides or own memory."""
        if is_picture(value):
            usual = vars(sys.modules["PIL.Image"].new("L", (1, 1)))
            return set(vars(value)) <= set(usual) and getattr(value.palette, "mode", "RGB") == "RGB"
        if is_tensor(value):
            return self._is_apart(value.numpy())
        return not isinstance(value, np.ndarray) or (value.flags.forc and self._is_apart(value))

    def _is_apart(self, array: NDArray[Any]) -> bool:
        overlaps = any(np.may_share_memory(array, other) for other in self._arrays)
        self._arrays.append(array)
        return not overlaps


def save(value: object) -> memoryview | None:
    file = io.BytesIO()
    try:
        _Pickler(file).dump(value)
    except Exception:  # Whatever the cause, each recipe then runs the steps itself.
        return None
    return file.getbuffer()
