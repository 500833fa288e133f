"""Turns what a field's last step returns into arrays."""

import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchbus._errors import Error

NO_KEY = "-"

_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,49}")
_MAX_KEYS, _MAX_RESULTS = 32, 64
_TYPES = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)|complex(64|128)")


class UnfitResult(Error):
    """Its message goes on after the step's name and the sample's."""


class Result(NamedTuple):
    key: str
    dtype: str  # The array has the bits of a bfloat16 as an int16.
    array: NDArray[Any]

    @property
    def layout(self) -> str:
        return " ".join((self.key, self.dtype, *map(str, self.array.shape)))


def is_picture(value: object) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(value, module.Image)


def is_annotation(value: object) -> bool:
    """Tell whether torchvision knows it as a mask, boxes or the like, which it never scales."""
    module = sys.modules.get("torchvision.tv_tensors")
    return (
        module is not None
        and isinstance(value, module.TVTensor)
        and not isinstance(value, module.Image | module.Video)
    )


def is_rgb(value: Any) -> bool:
    """Tell whether it is a PIL image or an array with three bytes for each pixel."""
    if type(value) is np.ndarray:
        return value.dtype == np.uint8 and value.ndim == 3 and value.shape[2] == 3
    return is_picture(value) and value.mode == "RGB"


def is_list_of_arrays(value: object) -> bool:
    """Tell whether it is a list or a tuple that holds more than numbers, at any depth."""
    return isinstance(value, list | tuple) and any(
        is_picture(each) or getattr(each, "ndim", 0) or is_list_of_arrays(each) for each in value
    )


def planes_of(picture: Any) -> NDArray[Any]:
    return np.moveaxis(np.atleast_3d(np.asarray(picture)), 2, 0)


def of(value: object, wanted: str, is_channels_last: bool) -> list[Result]:
    """`wanted` is the dtype that the job has asked for, if any."""
    entries = _entries(value) if isinstance(value, Mapping) else {NO_KEY: value}
    leaves = [leaf for key, each in entries.items() for leaf in _leaves(key, each)]
    if len(leaves) > _MAX_RESULTS:
        raise UnfitResult(
            f"it returned {len(leaves)} arrays, and the limit is {_MAX_RESULTS}. Stack them"
        )
    return [_result(key, each, wanted, is_channels_last) for key, each in leaves]


def _leaves(key: str, value: Any) -> Iterator[tuple[str, object]]:
    if is_list_of_arrays(value):
        for place, each in enumerate(value):
            yield from _leaves(f"{key}.{place}", each)
    else:
        yield key, value


def _entries(value: Mapping[Any, object]) -> Mapping[str, object]:
    if not 0 < len(value) <= _MAX_KEYS or not all(
        isinstance(key, str) and _KEY.fullmatch(key) for key in value
    ):
        raise UnfitResult(
            f"it returned a dict with the keys {list(value)[: _MAX_KEYS + 1]}. Each becomes a "
            f"field, so return 1 to {_MAX_KEYS}, named with letters, digits and _"
        )
    return value


def _result(key: str, value: Any, wanted: str, is_channels_last: bool) -> Result:
    is_bfloat = str(getattr(value, "dtype", "")) == "torch.bfloat16"
    if is_bfloat:
        value = value.float() if wanted else value.view(sys.modules["torch"].int16)
    array = _array(value, "it returned" if key.startswith(NO_KEY) else f"its {key!r} is")
    if wanted and not (is_annotation(value) and array.dtype.kind != "f"):
        array = _converted(array, wanted)
    if is_channels_last and array.ndim >= 3:
        array = np.moveaxis(array, -3, -1)
    return Result(key, "bfloat16" if is_bfloat and not wanted else array.dtype.name, array)


def _array(value: Any, subject: str) -> NDArray[Any]:
    if is_picture(value):
        raise UnfitResult(f"{subject} a PIL image. End the recipe with ToTensor()")
    try:
        array = np.asarray(value.numpy(force=True) if hasattr(value, "detach") else value)
    except (TypeError, ValueError):
        array = np.empty(0)
    if not array.size or not _TYPES.fullmatch(array.dtype.name):
        raise UnfitResult(
            f"{subject} {value!r:.80}. Return a tensor, an array, a number, a list of those, "
            "or a dict of any of them. None may be empty"
        )
    return array


def _converted(array: NDArray[Any], wanted: str) -> NDArray[Any]:
    """Integers that are no picture, such as a mask's classes, stay as they are."""
    if array.dtype.kind == "f" and wanted == "uint8":
        raise UnfitResult(
            "it returned floats, and the dtype is uint8. Leave dtype and normalize out, "
            "or put ToTensor() after your own steps"
        )
    if array.dtype == np.uint8 and array.ndim >= 3 and wanted != "uint8":
        array = array / np.float32(255)
    return array.astype(wanted, copy=False) if array.dtype.kind == "f" else array
