"""Recognises the classes of other libraries without importing them, and unpacks their Composes."""

import importlib
import sys
from collections.abc import Iterator
from typing import Any

# Those of timm that do what torchvision's would. Its ToTensor does not: it leaves out the scaling.
_TIMMS = ("MaybeToTensor", "MaybePILToTensor")


def is_exactly(thing: object, module: str, name: str) -> bool:
    """A subclass, a namesake or a module with hooks does not count, since it may do anything."""
    if type(thing) is not getattr(sys.modules.get(module), name, None):
        return False
    return not any(map(vars(thing).get, ("forward", "_forward_hooks", "_forward_pre_hooks")))


def known_name(transform: object) -> str | None:
    """Only the libraries' own classes are known: a subclass or a namesake may do anything."""
    name = type(transform).__name__
    is_known = (name in _TIMMS and is_timms(transform, name)) or any(
        is_exactly(transform, f"torchvision.transforms{module}", name)
        for module in ("", ".v2", "._presets")
    )
    return name if is_known else None


def is_timms(transform: object, name: str) -> bool:
    return is_exactly(transform, "timm.data.transforms", name)


def is_compose(thing: object) -> bool:
    return known_name(thing) in ("Compose", "ImageClassification")


def flatten(steps: Any) -> Iterator[Any]:
    if known_name(steps) == "ImageClassification":  # What a model's weights.transforms() returns.
        stock = importlib.import_module("torchvision.transforms")
        yield stock.Resize(steps.resize_size, steps.interpolation, antialias=steps.antialias)
        yield stock.CenterCrop(steps.crop_size)
        yield from (stock.ToTensor(), stock.Normalize(steps.mean, steps.std))
        return
    for step in steps.transforms if is_compose(steps) else steps:
        if is_compose(step):
            yield from flatten(step)
        elif _pads_twice(step):
            stock = importlib.import_module("torchvision.transforms")
            yield stock.Pad(step.padding, step.fill, step.padding_mode)
            yield stock.RandomCrop(step.size, None, True, step.fill, step.padding_mode)
        else:
            yield step


def _pads_twice(transform: Any) -> bool:
    """Where v2's RandomCrop adds all at once, the older one mirrors its own padding again."""
    return bool(
        is_exactly(transform, "torchvision.transforms", "RandomCrop")
        and transform.padding
        and transform.pad_if_needed
        and transform.padding_mode in ("reflect", "symmetric")
    )
