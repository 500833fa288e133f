"""The options that Consumer, load and share have in common, and their limits."""

import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

import numpy as np

from batchbus._batch.assembly import PadValue
from batchbus._batch.convert import choose_framework
from batchbus._batch.fields import Fields
from batchbus._cuda import devices
from batchbus._errors import OptionError

_MAX_NUMBER = 2**31 - 1
_MAX_WORLD_SIZE = 256
_MAX_GROUP_NAME = 200
_MAX_CLASSES = 10_000_000


class Options(TypedDict, total=False):
    drop_last: bool
    framework: Literal["torch", "numpy"] | None
    fields: Fields | None
    batch_transform: Callable[[Any], Any] | None
    subset: Iterable[int] | Iterable[str] | None
    shares: Sequence[float] | None
    epoch_length: int | None
    pin_memory: bool | None
    device: object
    normalize: bool | tuple[Sequence[float], Sequence[float]] | None
    shared_view: bool
    mixup: float | None
    cutmix: float | None
    num_classes: int | None
    pad_value: PadValue
    offset: int
    reorder: bool | int
    join: Literal["wait", "now"]
    timeout: float | None
    distributed: bool | None
    group: str | None
    rank: int | None
    world_size: int | None


def check_options(batch_size: int | None, options: Options) -> None:
    if unknown := sorted(options.keys() - Options.__optional_keys__):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    if batch_size is not None:
        require_whole("batch_size", batch_size, 1)
    require_whole("offset", options.get("offset", 0), 0)
    if options.get("num_classes") is not None:
        require_whole("num_classes", options["num_classes"], 1, _MAX_CLASSES)
    if options.get("epoch_length") is not None:
        require_whole("epoch_length", options["epoch_length"], 1)
    expected: dict[str, tuple[Callable[[Any], bool], str]] = {
        "framework": (lambda value: value in ("torch", "numpy"), '"torch" or "numpy"'),
        "fields": (_are_fields, 'like ("image", "label") or {"x": "image"}'),
        "shares": (_are_shares, "a number from 0 up for each source, and not all 0"),
        "batch_transform": (callable, "a function"),
        "pad_value": (_is_pad_value, 'a number, or like {"input_ids": 0, "labels": -100}'),
        "normalize": (_is_scaling, "True, or (mean, std) with a number for each channel"),
        "mixup": (_is_alpha, "a number from 0 up, such as 0.2"),
        "cutmix": (_is_alpha, "a number from 0 up, such as 1.0"),
        "reorder": (lambda value: isinstance(value, numbers.Integral), "True, False or a seed"),
        "join": (lambda value: value in ("wait", "now"), '"wait" or "now"'),
        "timeout": (lambda value: _is_number(value) and value >= 0, "a number of seconds"),
        "distributed": (lambda value: isinstance(value, bool), "True or False"),
    }
    for name, (fits, description) in expected.items():
        value = options.get(name)
        if value is not None and not fits(value):
            raise OptionError(f"{name} must be {description}, not {value!r}")
    _check_group(options)
    _check_device(options)


def require_whole(name: str, value: object, least: int, most: int = _MAX_NUMBER) -> None:
    if (
        not isinstance(value, numbers.Integral)
        or isinstance(value, bool)
        or not least <= int(value) <= most
    ):
        raise OptionError(f"{name} must be a whole number from {least} to {most}, not {value!r}")


def _check_group(options: Options) -> None:
    name, rank, size = options.get("group"), options.get("rank"), options.get("world_size")
    if name is None and rank is None and size is None:
        return
    if name is None or rank is None or size is None or options.get("distributed") is False:
        raise OptionError("pass group, rank and world_size together, and not distributed=False")
    if not isinstance(name, str) or not 0 < len(name) <= _MAX_GROUP_NAME:
        raise OptionError(f"group must be a name of up to {_MAX_GROUP_NAME} characters")
    require_whole("world_size", size, 1, _MAX_WORLD_SIZE)
    require_whole("rank", rank, 0, size - 1)


def _check_device(options: Options) -> None:
    on_gpu = devices.number_of(options.get("device")) is not None
    if on_gpu and options.get("framework") == "numpy":
        raise OptionError('numpy has no arrays on a GPU. Leave framework="numpy" or device out')
    if options.get("pin_memory") and choose_framework(options.get("framework")) == "numpy":
        raise OptionError(
            "only PyTorch's tensors can be pinned. Use those, or leave pin_memory out"
        )
    if options.get("shared_view") and (not on_gpu or options.get("normalize")):
        raise OptionError("shared_view needs a device, and excludes normalize, which makes a copy")


def _is_scaling(value: Any) -> bool:
    try:
        pair = np.array(value, float)
    except (TypeError, ValueError):
        return False
    is_pair = pair.ndim == 2 and len(pair) == 2 and pair.size > 0
    return isinstance(value, bool) or bool(is_pair and np.isfinite(pair).all() and pair[1].all())


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real)


def _is_alpha(value: Any) -> bool:
    return _is_number(value) and not isinstance(value, bool) and bool(0 <= value < np.inf)


def _are_shares(value: Any) -> bool:
    return isinstance(value, Sequence | np.ndarray) and all(map(_is_alpha, value)) and any(value)


def _are_fields(value: object) -> bool:
    return isinstance(value, Sequence | Mapping) and not isinstance(value, str) and bool(value)


def _is_pad_value(value: object) -> bool:
    return all(map(_is_number, value.values() if isinstance(value, Mapping) else [value]))
