"""Translates torchvision's transforms into the steps of a recipe."""

from collections.abc import Iterable, Mapping
from typing import Any

from batchbus._errors import OptionError
from batchbus._recipe import timm_transforms
from batchbus._recipe.classes import flatten, is_compose, is_exactly, is_timms, known_name

# The options of each transform that are passed on under their own names.
_PASSED = {
    "Resize": "size max_size interpolation",
    "CenterCrop": "size",
    "RandomCrop": "size padding pad_if_needed fill padding_mode",
    "Pad": "padding fill padding_mode",
    "RandomResizedCrop": "size scale ratio interpolation",
    "RandomHorizontalFlip": "p",
    "RandomVerticalFlip": "p",
    "ColorJitter": "brightness contrast saturation hue",
    "Grayscale": "num_output_channels",
    "RandomGrayscale": "p",
    "GaussianBlur": "kernel_size sigma",
    "RandomInvert": "p",
    "RandomSolarize": "threshold p",
    "RandomPosterize": "bits p",
    "RandomAutocontrast": "p",
    "RandomEqualize": "p",
    "RandomAdjustSharpness": "sharpness_factor p",
    "RandomRotation": "degrees interpolation fill",
    "RandomAffine": "degrees translate scale shear interpolation fill",
    "RandAugment": "num_ops magnitude num_magnitude_bins interpolation fill",
    "TrivialAugmentWide": "num_magnitude_bins interpolation fill",
    "AutoAugment": "policy interpolation fill",
    "RandomResize": "min_size max_size interpolation",
    "RandomShortestSize": "min_size max_size interpolation",
    "ScaleJitter": "target_size scale_range interpolation",
    "RandomZoomOut": "fill side_range p",
    "RandomIoUCrop": "min_scale max_scale min_aspect_ratio max_aspect_ratio trials",
    "RandomPhotometricDistort": "brightness contrast saturation hue p",
    "SanitizeBoundingBoxes": "min_size min_area",
    "Normalize": "mean std",
    "RandomErasing": "p scale ratio value",
    "RandomApply": "p",
    "RandomChoice": "p",
}
# The only values that the pipeline has for these, wherever they occur.
_FIXED = {
    "antialias": True,
    "expand": False,
    "center": None,
}
# These are left out, so that a list of steps that does not name them means the same stream.
_PADDING_DEFAULTS = {"pad_if_needed": False, "fill": [0], "padding_mode": "constant"}
_FILTERS = {0: "nearest", "nearest-exact": "nearest", 2: "bilinear", 3: "bicubic"}
_TO_TENSOR = {
    "ToTensor": "float32",
    "MaybeToTensor": "float32",
    "PILToTensor": "uint8",
    "MaybePILToTensor": "uint8",
    "ToImage": "uint8",
}
_WITHOUT_EFFECT = ("ToPureTensor", "RGB", "Identity", "ClampBoundingBoxes")
_MIXES = ("MixUp", "CutMix")


class TransformTranslator:
    """Goes through one field's steps, of which some may be torchvision's."""

    def __init__(self) -> None:
        self.dtype: str | None = None  # That of the tensor so far.
        self.consumer_options: dict[str, Any] = {}
        self.ignore_index: int | None = None  # What a step pads masks with.
        self._is_normalized = False

    def translate(self, steps: Any) -> list[object]:
        translated = []
        if _is_list(steps) and len(steps) > 1 and all(map(is_compose, steps)):
            raise OptionError(
                "the recipe is a list of Composes. For a view from each, give a dict of fields "
                "with one each. To run them in turn, put them in one Compose"
            )
        for step in flatten(steps):
            name = known_name(step)
            if is_timms(step, "ToTensor"):
                self._convert_unscaled(step)
            elif name in _TO_TENSOR:
                self.dtype = self.dtype or _TO_TENSOR[name]
            elif name in ("ToDtype", "ConvertImageDtype"):
                self._convert(step)
            elif name in _MIXES or (
                name == "RandomChoice" and known_name(step.transforms[0]) in _MIXES
            ):
                self._take_mixes(step)
            elif name == "Normalize" and self.dtype in ("uint8", None if is_compose(steps) else ""):
                raise OptionError("the recipe's Normalize needs floats. Put ToTensor() before it")
            elif _has_effect(step):
                translated.append(self._step(step))
                self._is_normalized |= "Normalize" in (
                    name,
                    isinstance(step, Mapping) and step.get("step"),
                )
        if self.dtype is None and is_compose(steps):
            raise OptionError("the recipe gives PIL images. End it with ToTensor()")
        return translated

    def _step(self, step: Any) -> object:
        if isinstance(step, str):
            return step
        if isinstance(step, Mapping):
            inner = step.get("steps")
            return {**step, "steps": self._inner(inner)} if _is_list(inner) else step
        if _is_list(step) or is_compose(step):
            return self._inner(flatten(step))
        if timm_transforms.is_known(step):
            return timm_transforms.translate(step, "float32" if self._is_normalized else self.dtype)
        name = known_name(step)
        if isinstance(step, type):
            raise OptionError(f"the recipe has the class {step.__name__}. Call it to make a step")
        if name in (*_MIXES, *_TO_TENSOR, *_WITHOUT_EFFECT):
            raise OptionError(f"the recipe's {name} cannot be inside another step. Move it out")
        if name not in _PASSED:
            shown = getattr(step, "__name__", type(step).__qualname__)
            raise OptionError(
                f"the recipe has {shown}, and of torchvision's transforms the built-in pipeline "
                f"has only {', '.join(_PASSED)}, MixUp, CutMix, and those that make tensors. "
                "To run it in Python, make it a step of its own, or use torchvision's RandomApply"
            )
        _require_known_settings(step)
        options = {option: getattr(step, option) for option in _PASSED[name].split()}
        self._adapt(name, step, options)
        if (name, options.get("num_output_channels")) == ("Grayscale", 3):
            return {
                "step": "RandomGrayscale",
                "p": 1,
            }  # Unlike Grayscale, it may be left to chance.
        return {"step": name, **{key: value for key, value in options.items() if value is not None}}

    def _inner(self, steps: Any) -> list[object]:
        return [self._step(step) for step in steps]

    def _adapt(self, name: str, step: Any, options: dict[str, Any]) -> None:
        # On a tensor of floats, torchvision counts colours from 0 to 1.
        levels = 255 if self._is_normalized or self.dtype in ("float32", "float16") else 1
        if "interpolation" in options:
            given = getattr(step.interpolation, "value", step.interpolation)
            options["interpolation"] = _FILTERS.get(given, given)
        if options.get("fill") is not None:
            options["fill"] = self._fill(step, levels)
        options |= {"sampler_options": step.options} if name == "RandomIoUCrop" else {}
        if name == "RandomSolarize":
            if levels == 1 and 0 < step.threshold < 1:
                raise OptionError(
                    "the recipe's RandomSolarize is before ToTensor(), "
                    "where its threshold counts from 0 to 255"
                )
            options["threshold"] *= levels
        elif name == "RandomErasing":
            options["value"] = _erasing_value(step.value, levels)
        elif name in ("RandomCrop", "Pad"):
            options["padding"] = _padding(step)
            options |= {
                key: None for key, usual in _PADDING_DEFAULTS.items() if options.get(key) == usual
            }
        elif name == "AutoAugment":
            options["policy"] = _policy(step)
        elif name in ("RandomApply", "RandomChoice"):
            options["steps"] = self._inner(
                flatten(list(step.transforms)) if name == "RandomApply" else step.transforms
            )

    def _fill(self, step: Any, levels: int) -> list[int]:
        fill = step.fill
        if isinstance(fill, Mapping):
            by_type = _by_type(fill)
            if (for_masks := by_type.get("Mask")) is not None:
                if self.ignore_index not in (None, for_masks):
                    raise OptionError("the recipe pads masks with two values. Give its steps one")
                self.ignore_index = for_masks
            fill = _for_images(by_type) or 0
        return [int(each) if levels == 1 else round(levels * each) for each in _listed(fill)]

    def _convert_unscaled(self, step: Any) -> None:
        if str(step.dtype) != "torch.uint8":
            raise OptionError(
                f"the recipe has timm's ToTensor, which gives {step.dtype} from 0 to 255, and the "
                "built-in pipeline's floats are from 0 to 1. Use torchvision's ToTensor() for "
                "those, or PILToTensor() and convert each batch with batch_transform"
            )
        self.dtype = self.dtype or "uint8"

    def _convert(self, step: Any) -> None:
        dtype = step.dtype
        if isinstance(dtype, Mapping):
            dtype = _for_images(_by_type(dtype)) or self.dtype
        wanted = str(dtype).removeprefix("torch.")
        if self.dtype is None:
            raise OptionError(
                "the recipe's ToDtype does nothing to a PIL image. Put ToImage() first"
            )
        if wanted != self.dtype:
            if wanted not in ("float32", "float16"):
                raise OptionError(f"the recipe's ToDtype gives {wanted}. Use float32 or float16")
            if self.dtype == "uint8":
                _require(step, "scale", True)
        self.dtype = wanted

    def _take_mixes(self, step: Any) -> None:
        """They are this consumer's own, so jobs that differ in them still share the stream."""
        mixes = list(getattr(step, "transforms", [step]))
        names = [str(known_name(mix)) for mix in mixes]
        is_even = len(set(getattr(step, "p", None) or [1])) == 1
        if self.consumer_options or not is_even or len(set(names) & set(_MIXES)) < len(mixes):
            raise OptionError(
                "the recipe may have one MixUp, one CutMix, or an even RandomChoice of the two"
            )
        for name, mix in zip(names, mixes, strict=True):
            self.consumer_options |= {name.lower(): mix.alpha, "num_classes": mix.num_classes}


def _has_effect(step: Any) -> bool:
    if known_name(step) != "ConvertBoundingBoxFormat":
        return known_name(step) not in _WITHOUT_EFFECT
    if str(getattr(step.format, "value", step.format)).upper() != "XYXY":
        raise OptionError("a batch's boxes are XYXY. Convert them in batch_transform")
    return False


def _is_list(thing: object) -> bool:
    return isinstance(thing, list | tuple)


def _require_known_settings(transform: Any) -> None:
    for option, only in _FIXED.items():
        _require(transform, option, only)
    if known_name(transform) == "Resize" and transform.size is None:
        raise OptionError("the recipe's Resize has no size. Use ResizeKeepRatio with longest=1")


def _require(transform: Any, option: str, only: object) -> None:
    if (value := getattr(transform, option, only)) != only:
        raise OptionError(
            f"the recipe's {known_name(transform)} has {option}={value!r}, "
            f"and the built-in pipeline has only {option}={only!r}"
        )


def _listed(value: Any) -> list[float]:
    return list(map(float, value if isinstance(value, Iterable) else [value]))


def _by_type(values: Mapping[Any, Any]) -> dict[str, Any]:
    return {getattr(key, "__name__", key): value for key, value in values.items()}


def _for_images(by_type: Mapping[str, Any]) -> Any:
    return next((by_type[key] for key in ("Image", "Tensor", "others") if key in by_type), None)


def _padding(transform: Any) -> float | list[float]:
    sides = _listed(transform.padding or 0)
    if known_name(transform) == "RandomCrop" and min(sides) < 0:
        raise OptionError("the recipe's RandomCrop has negative padding. Put a Pad before it")
    if len(set(sides)) == 1:
        return sides[0]
    if is_exactly(transform, "torchvision.transforms.v2", "RandomCrop"):
        left, right, top, bottom = sides  # It keeps them in another order than it takes them.
        return [left, top, right, bottom]
    return sides


def _policy(transform: Any) -> str:
    stock = type(transform)(transform.policy)
    for table in ("policies", "_policies"):
        if getattr(transform, table, None) != getattr(stock, table, None):
            raise OptionError(
                "the recipe's AutoAugment has policies of its own, "
                "and the built-in pipeline has only torchvision's three"
            )
    return str(transform.policy.value)


def _erasing_value(value: Any, levels: int) -> object:
    if value is not None and not isinstance(value, str):
        return [each * levels / 255 for each in _listed(value)]
    if levels == 1:
        raise OptionError("the recipe's RandomErasing draws floats. Put ToTensor() before it")
    return "random"
