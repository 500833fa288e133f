"""Translates timm's own transforms into the steps of a recipe."""

import math
import sys
from collections.abc import Callable
from typing import Any

from batchbus._errors import OptionError
from batchbus._recipe.classes import is_exactly

_AUGMENT = "timm.data.auto_augment"
_PIL_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic"}
_TWO_FORMS = ("Posterize", "Solarize", "Color", "Contrast", "Brightness", "Sharpness")
_OPS = (
    *("AutoContrast", "Equalize", "Invert", "Rotate", "SolarizeAdd"),
    *("ShearX", "ShearY", "TranslateXRel", "TranslateYRel"),
    *_TWO_FORMS,
    *(f"{name}Increasing" for name in _TWO_FORMS),
)

Step = dict[str, object]


def is_known(transform: object) -> bool:
    name = type(transform).__name__
    return name in _KNOWN and is_exactly(transform, _KNOWN[name][0], name)


def translate(transform: object, dtype: str | None) -> Step:
    """Take the dtype of the tensor that the transform gets, or None for a PIL image."""
    return _KNOWN[type(transform).__name__][1](transform, dtype)


def _resized_crop(crop: Any, _dtype: str | None) -> Step:
    return {
        "step": "RandomResizedCrop",
        "size": crop.size,
        "scale": sorted(crop.scale),
        "ratio": sorted(crop.ratio),
        "interpolation": _interpolation(crop, crop.interpolation),
    }


def _resize_keep_ratio(resize: Any, _dtype: str | None) -> Step:
    interpolation = _interpolation(resize, resize.interpolation)
    if interpolation == "random" or resize.random_scale_prob or resize.random_aspect_prob:
        raise _refusal(resize, "draws its size or interpolation", "a fixed one")
    return {
        "step": "ResizeKeepRatio",
        "size": resize.size,
        "longest": resize.longest,
        "interpolation": interpolation,
    }


def _center_crop_or_pad(crop: Any, dtype: str | None) -> Step:
    if dtype not in (None, "uint8") and crop.fill:
        raise _refusal(crop, "fills a tensor of floats", "a fill before ToTensor()")
    return {
        "step": "CenterCrop",
        "size": crop.size,
        "fill": crop.fill,
        "padding_mode": crop.padding_mode,
    }


def _trim_border(trim: Any, _dtype: str | None) -> Step:
    if trim.border_size < 0:
        raise _refusal(trim, f"has border_size={trim.border_size}", "a border of 0 or more")
    return {"step": "Pad", "padding": -trim.border_size}


def _rand_augment(augment: Any, dtype: str | None) -> Step:
    if dtype is not None:
        raise OptionError("timm's RandAugment takes PIL images. Put it before ToTensor()")
    settings = [_op_settings(augment, op) for op in augment.ops]
    if not settings or any(each != settings[0] for each in settings):
        raise _refusal(augment, "has no ops, or ops whose settings differ", "one setting for all")
    return {
        "step": "TimmRandAugment",
        "ops": [op.name for op in augment.ops],
        "weights": augment.choice_weights,
        "num_ops": augment.num_layers,
        **settings[0],
    }


def _op_settings(augment: Any, op: Any) -> Step:
    module = sys.modules[_AUGMENT]
    name = getattr(op, "name", type(op).__name__)
    if not (
        is_exactly(op, _AUGMENT, "AugmentOp")
        and name in _OPS
        and op.aug_fn is module.NAME_TO_OP[name]
        and op.level_fn is module.LEVEL_TO_ARG[name]
        and all(each is None or each.__module__ == _AUGMENT for each in (op.aug_fn, op.level_fn))
    ):
        raise _refusal(augment, f"has the op {name}", f"timm's own {', '.join(_OPS)}")
    fill = op.kwargs.get("fillcolor")
    # Pillow reads a single number as a packed colour, not as a grey.
    if set(op.kwargs) != {"fillcolor", "resample"} or not isinstance(fill, tuple) or len(fill) != 3:
        raise _refusal(augment, f"warps with {op.kwargs}", "a resample and a fillcolor of 3 levels")
    return {
        "op_p": min(op.prob, 1),
        "magnitude": op.magnitude,
        "magnitude_std": "uniform" if op.magnitude_std == math.inf else max(op.magnitude_std, 0),
        "magnitude_max": op.magnitude_max or 10,
        "translate_pct": op.hparams.get("translate_pct", 0.45),
        "interpolation": _interpolation(augment, op.kwargs["resample"]),
        "fill": fill,
    }


def _erasing(erasing: Any, dtype: str | None) -> Step:
    value = "random" if erasing.per_pixel else "random_color" if erasing.rand_color else 0
    if value and dtype in (None, "uint8"):
        raise OptionError("timm's RandomErasing draws floats. Put ToTensor() before it")
    return {
        "step": "RandomErasing",
        "p": min(erasing.probability, 1),
        "scale": sorted([erasing.min_area, erasing.max_area]),
        "ratio": sorted(map(math.exp, erasing.log_aspect_ratio)),
        "count": [erasing.min_count, erasing.max_count],
        "value": value,
    }


def _interpolation(transform: object, given: Any) -> str:
    """Take one of Pillow's or torchvision's filters, or several to choose from."""
    choices = given if isinstance(given, list | tuple) else [given]
    values: list[Any] = [getattr(each, "value", each) for each in choices]
    names = sorted(str(_PIL_FILTERS.get(value, value)) for value in values)
    if names == ["bicubic", "bilinear"]:
        return "random"
    if len(names) == 1 and names[0] in _PIL_FILTERS.values():
        return names[0]
    raise _refusal(transform, f"has interpolation={given}", "nearest, bilinear, bicubic and random")


def _refusal(transform: object, what: str, only: str) -> OptionError:
    return OptionError(
        f"timm's {type(transform).__name__} {what}, and the built-in pipeline has only {only}"
    )


_KNOWN: dict[str, tuple[str, Callable[[Any, str | None], Step]]] = {
    "RandomResizedCropAndInterpolation": ("timm.data.transforms", _resized_crop),
    "ResizeKeepRatio": ("timm.data.transforms", _resize_keep_ratio),
    "CenterCropOrPad": ("timm.data.transforms", _center_crop_or_pad),
    "TrimBorder": ("timm.data.transforms", _trim_border),
    "RandAugment": (_AUGMENT, _rand_augment),
    "RandomErasing": ("timm.data.random_erasing", _erasing),
}
