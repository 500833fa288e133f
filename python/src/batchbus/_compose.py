"""Spells a torchvision Compose as the steps that the server knows. It imports no torchvision."""

from collections.abc import Callable, Iterator
from typing import Any

from batchbus._errors import OptionError

_SUPPORTED = (
    "Resize, CenterCrop, RandomCrop, RandomResizedCrop, RandomHorizontalFlip, ToTensor, "
    "PILToTensor, ToImage, ToDtype, ToPureTensor and Normalize"
)


def spell(compose: object) -> tuple[str, str]:
    """Return the steps as the server reads them, and the element type that they give."""
    if _name(compose) != "Compose":
        raise OptionError(
            f"the recipe must be a name such as 'imagenet-train' or a torchvision Compose, "
            f"not {compose!r}"
        )
    steps: list[str] = []
    dtype = None
    for transform in _flatten(compose):
        name = _name(transform)
        if name in _CONVERSIONS:
            dtype = _CONVERSIONS[name](transform, dtype)
        elif name in _STEPS:
            if name == "Normalize" and dtype in (None, "uint8"):
                raise OptionError("the recipe's Normalize needs floats. Put ToTensor() before it")
            steps.append(" ".join(map(str, _STEPS[name](transform))))
        else:
            shown = getattr(transform, "__name__", type(transform).__qualname__)
            raise OptionError(
                f"the recipe has {shown}, and the built-in pipeline has only torchvision's "
                f"{_SUPPORTED}. Apply it to each batch with batch_transform"
            )
    if dtype is None:
        raise OptionError("the recipe gives PIL images. End it with ToTensor()")
    return ", ".join(steps), dtype


def _name(transform: object) -> str | None:
    """Only torchvision's own class is known: a subclass may do anything."""
    kind = type(transform)
    return kind.__name__ if kind.__module__.startswith("torchvision.transforms") else None


def _flatten(transform: Any) -> Iterator[Any]:
    if _name(transform) == "Compose":
        for part in transform.transforms:
            yield from _flatten(part)
    else:
        yield transform


def _require(transform: Any, **allowed: tuple[object, ...]) -> None:
    for option, values in allowed.items():
        value = getattr(transform, option)
        if getattr(value, "value", value) not in values:
            raise OptionError(
                f"the recipe's {_name(transform)} has {option}={value!r}, "
                f"and the built-in pipeline has only {option}={values[0]!r}"
            )


def _require_smooth(transform: Any) -> None:
    _require(transform, interpolation=("bilinear", 2), antialias=(True,))


def _lengths(value: Any) -> list[int]:
    return [int(n) for n in ([value] if isinstance(value, int | float) else value)]


def _width_height(transform: Any) -> list[int]:
    size = _lengths(transform.size)
    return [size[-1], size[0]]


def _resize(transform: Any) -> list[object]:
    _require_smooth(transform)
    _require(transform, max_size=(None,))
    return ["Resize", *reversed(_lengths(transform.size))]


def _random_resized_crop(transform: Any) -> list[object]:
    _require_smooth(transform)
    ranges = map(float, (*transform.scale, *transform.ratio))
    return ["RandomResizedCrop", *_width_height(transform), *ranges]


def _random_crop(transform: Any) -> list[object]:
    _require(transform, pad_if_needed=(False,), fill=(0,), padding_mode=("constant",))
    padding = set(_lengths(transform.padding or 0))
    if len(padding) > 1:
        raise OptionError(
            f"the recipe's RandomCrop has padding={transform.padding!r}, "
            "and the built-in pipeline pads all sides alike"
        )
    return ["RandomCrop", *_width_height(transform), *padding]


def _normalize(transform: Any) -> list[object]:
    lists = [[float(value) for value in values] for values in (transform.mean, transform.std)]
    channels = [values * 3 if len(values) == 1 else values for values in lists]
    if any(len(values) != 3 for values in channels):
        raise OptionError("the recipe's Normalize must have one value, or one for each of R, G, B")
    return ["Normalize", *channels[0], *channels[1]]


def _to_dtype(transform: Any, dtype: str | None) -> str:
    wanted = str(transform.dtype).removeprefix("torch.")
    if dtype is None:
        raise OptionError("the recipe's ToDtype does nothing to a PIL image. Put ToImage() first")
    if wanted != dtype:
        if wanted not in ("float32", "float16"):
            raise OptionError(f"the recipe's ToDtype gives {wanted}. Use float32 or float16")
        if dtype == "uint8":
            _require(transform, scale=(True,))
    return wanted


_STEPS: dict[str | None, Callable[[Any], list[object]]] = {
    "Resize": _resize,
    "CenterCrop": lambda transform: ["CenterCrop", *_width_height(transform)],
    "RandomCrop": _random_crop,
    "RandomResizedCrop": _random_resized_crop,
    "RandomHorizontalFlip": lambda transform: ["RandomHorizontalFlip", float(transform.p)],
    "Normalize": _normalize,
}

_CONVERSIONS: dict[str | None, Callable[[Any, str | None], str | None]] = {
    "ToTensor": lambda _, dtype: dtype or "float32",
    "PILToTensor": lambda _, dtype: dtype or "uint8",
    "ToImage": lambda _, dtype: dtype or "uint8",
    "ToPureTensor": lambda _, dtype: dtype,
    "ToDtype": _to_dtype,
}
