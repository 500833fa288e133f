"""Finds how many of a field's first steps the server can run itself."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from batchbus._errors import OptionError
from batchbus._recipe.classes import is_exactly, known_name
from batchbus._recipe.transforms import TransformTranslator

# The translator refuses these only where they would fail or do harm in torchvision too.
_ALWAYS_NATIVE = (
    "Normalize",
    "RandomSolarize",
    "RandomErasing",
    "MixUp",
    "CutMix",
    "ConvertBoundingBoxFormat",
)
# The server's own rules: see ImageSteps.java and GeometrySteps.java.
_LAST = ("Normalize", "RandomErasing")
_NOT_BY_CHANCE = (
    "Resize",
    "ResizeKeepRatio",
    "Pad",
    "Grayscale",
    "Normalize",
    "RandomResize",
    "RandomShortestSize",
    "ScaleJitter",
    "RandomPhotometricDistort",
    "SanitizeBoundingBoxes",
)
_NOT_BY_CHANCE_SUFFIX = "Crop"
_INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "random")


def count_native(steps: Sequence[Any], is_compose: bool) -> int:
    """Raise for a mistake. The server reports those in steps that are written as names or dicts."""
    translated: list[Any] = []
    has_tensor = False
    for count, step in enumerate(steps):
        if is_compose and known_name(step) == "Normalize" and not has_tensor:
            return len(steps)  # The translation of the whole Compose names that mistake.
        if _makes_three_channels(step) and "Grayscale" in map(name_of, translated):
            return count  # The server keeps the one channel.
        translator = TransformTranslator()
        try:
            earlier, translated = translated, translator.translate(list(steps[: count + 1]))
        except OptionError:
            if _is_mistake(steps[:count], step, has_tensor):
                raise
            return count
        has_tensor = translator.dtype is not None
        if callable(step) and not all(_fits(earlier, new) for new in translated[len(earlier) :]):
            return count
    return len(steps)


def _makes_three_channels(step: Any) -> bool:
    if is_exactly(step, "torchvision.transforms.v2", "Normalize"):  # It broadcasts.
        return 3 in (np.size(step.mean), np.size(step.std))
    return known_name(step) == "RGB" or (
        known_name(step) == "Grayscale" and step.num_output_channels == 3
    )


def _is_mistake(before: Sequence[Any], step: Any, has_tensor: bool) -> bool:
    """Take a step that the translator refuses."""
    name = known_name(step)
    if name in ("RandomApply", "RandomChoice"):
        refused = (each for each in step.transforms if _is_refused([*before, each]))
        are_mixes = any(known_name(each) in ("MixUp", "CutMix") for each in step.transforms)
        return are_mixes or any(_is_mistake(before, each, has_tensor) for each in refused)
    if name == "ToDtype":
        return not has_tensor
    return name in _ALWAYS_NATIVE or isinstance(step, type) or not callable(step)


def _is_refused(steps: list[Any]) -> bool:
    try:
        TransformTranslator().translate(steps)
    except OptionError:
        return True
    return False


def name_of(translated: object) -> str:
    return str(translated.get("step") if isinstance(translated, Mapping) else translated)


def with_inner(translated: Any) -> Iterator[Any]:
    """Yield the steps of a list, and those that they hold."""
    for step in translated:
        if isinstance(step, list | tuple):
            yield from with_inner(step)
        else:
            yield step
            yield from with_inner(step.get("steps", ()) if isinstance(step, Mapping) else ())


def _fits(earlier: list[Any], step: Any) -> bool:
    names = [name_of(each) for each in with_inner(earlier)]
    for each in with_inner([step]):
        name = name_of(each)
        options = each if isinstance(each, Mapping) else {}
        if "steps" in options:
            continue
        if (
            (name not in (*_LAST, "SanitizeBoundingBoxes") and any(last in names for last in _LAST))
            or (name == "Normalize" and name in names)
            or (
                each is not step
                and (
                    name in _NOT_BY_CHANCE
                    or (name.endswith(_NOT_BY_CHANCE_SUFFIX) and name != "RandomIoUCrop")
                )
            )
            or options.get("interpolation", "nearest") not in _INTERPOLATIONS
        ):
            return False
        names.append(name)
    return True
