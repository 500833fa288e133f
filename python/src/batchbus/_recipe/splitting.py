"""Splits a field's steps into those that the server runs, and the rest, which run in Python."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from batchbus._errors import OptionError
from batchbus._recipe import native
from batchbus._recipe.classes import flatten, is_compose, is_timms, known_name
from batchbus._recipe.transforms import TransformTranslator
from batchbus._steps.call import Form, StepCall

_TO_TENSOR = ("ToTensor", "MaybeToTensor", "PILToTensor", "MaybePILToTensor", "ToImage")
_BY_LEVEL = ("ToDtype", "ConvertImageDtype", "Normalize", "ToPureTensor")
# Any other step may draw random numbers.
_CERTAIN = (
    *(*_TO_TENSOR, *_BY_LEVEL, "Resize", "CenterCrop", "Pad", "Grayscale", "RGB", "Identity"),
    "LinearTransformation",
)
_CERTAIN_OF_TIMM = ("ToTensor", "ToNumpy", "CenterCropOrPad", "TrimBorder")


class SplitField(NamedTuple):
    steps: list[object]  # The server's, with a step "Python" that lacks only its host.
    python_step: dict[str, object]
    call: StepCall
    consumer_options: dict[str, Any]


def split(name: str, field: Mapping[str, Any]) -> SplitField | None:
    """Return None if the server runs all of the field's steps."""
    given, source = field["steps"], field.get("from", name)
    if not is_compose(given) and len(given) > 1 and all(map(is_compose, given)):
        return None  # The translator names that mistake.
    steps = list(flatten(given))
    has_pictures = source in ("image", "video")
    if has_pictures or source == "audio":
        count = native.count_native(steps, is_compose(given))
    elif "from" in field or not steps or known_name(steps[0]) in (None, "Lambda"):
        count = next((place for place, step in enumerate(steps) if callable(step)), len(steps))
    else:
        return None  # The server says that a field of pictures needs from.
    if count == len(steps):
        return None
    translator = TransformTranslator()
    first = translator.translate(steps[:count])
    form, options = _input(source, steps[:count], first, translator.dtype)
    translator.translate([step for step in steps[count:] if _is_mix(step)])
    rest = [step for step in steps[count:] if not _is_mix(step)]
    model = [rest.pop()] if native.name_of(rest[-1]) == "Onnx" else []
    is_implicit = has_pictures and not is_compose(given)
    normalize = _take_normalize(rest) if is_implicit else None
    _require_callables(rest)
    is_channels_last = field.get("channels_last") is True
    call = StepCall(name, rest, form, _tail(rest), is_implicit, normalize, is_channels_last)
    python_step: dict[str, object] = {
        "step": "Python",
        "names": call.names,
        "random": not all(map(_is_certain, rest)),
        "input": options,
        **(_scaling(call) if has_pictures else {}),
    }
    return SplitField([*first, python_step, *model], python_step, call, translator.consumer_options)


def _input(
    source: object, steps: list[Any], translated: list[object], dtype: str | None
) -> tuple[Form, dict[str, object]]:
    """Return what the first Python step gets, and the options that make the server prepare that."""
    if source not in ("image", "video"):
        return Form.ARRAY if source == "audio" else Form.VALUE, {}
    names = {native.name_of(step) for step in native.with_inner(translated)}
    if source == "image" and dtype is None and not names & {"Normalize", "RandomErasing"}:
        return Form.PICTURE, {"dtype": "uint8", "channels_last": True, "pillow": True}
    wrappers = [name for name in map(known_name, steps) if name in ("ToImage", "ToPureTensor")]
    form = Form.TV_IMAGE if wrappers[-1:] == ["ToImage"] else Form.TENSOR
    return form, {"dtype": dtype or "float32", "pillow": True}


def _is_certain(step: object) -> bool:
    return any(is_timms(step, name) for name in _CERTAIN_OF_TIMM) or known_name(step) in _CERTAIN


def _is_mix(step: Any) -> bool:
    inner = step.transforms[0] if known_name(step) == "RandomChoice" else step
    return known_name(inner) in ("MixUp", "CutMix")


def _statistics(step: Any) -> tuple[list[float], list[float]] | None:
    """Return the mean and std of a Normalize."""
    if known_name(step) == "Normalize":
        pair = step.mean, step.std
    elif native.name_of(step) == "Normalize" and set(step) == {"step", "mean", "std"}:
        pair = step["mean"], step["std"]
    else:
        return None
    try:
        mean, std = np.array(np.broadcast_arrays(*map(np.ravel, pair)), float).tolist()
    except (TypeError, ValueError):
        raise OptionError(
            "the recipe's Normalize needs a mean and a std for each channel"
        ) from None
    return mean, std


def _take_normalize(steps: list[Any]) -> tuple[list[float], list[float]] | None:
    """In a list of steps, a last Normalize needs no ToTensor()."""
    is_own = callable(steps[-1]) and (len(steps) == 1 or _tail(steps) < len(steps))
    statistics = None if is_own else _statistics(steps[-1])
    if statistics is not None:
        steps.pop()
    return statistics


def _require_callables(steps: list[Any]) -> None:
    for step in steps:
        if isinstance(step, type):
            raise OptionError(f"the recipe has the class {step.__name__}. Call it to make a step")
        if not callable(step):
            raise OptionError(
                f"the recipe has {native.name_of(step)} after a step that runs in Python. Put it "
                "before that, or give it as a function or a transform, such as torchvision's"
            )


def _tail(steps: list[Any]) -> int:
    start = len(steps)
    while start and known_name(steps[start - 1]) in _BY_LEVEL:
        start -= 1
    return start - 1 if start and known_name(steps[start - 1]) in _TO_TENSOR else len(steps)


def _scaling(call: StepCall) -> dict[str, list[float]]:
    """Return what a consumer that has asked for bytes normalises them with."""
    tail = call.steps[call.tail :]
    mean, std = np.zeros(1), np.array([1 / 255 if _keeps_levels(tail) else 1.0])
    for then_mean, then_std in filter(None, [*map(_statistics, tail), call.normalize]):
        if len({1, len(mean), len(then_mean)}) > 2:
            return {}  # The first sample reports that mistake.
        mean, std = mean + std * then_mean, std * then_std
    channels = 3 if len(mean) == 1 else 1
    return {"mean": mean.tolist() * channels, "std": std.tolist() * channels}


def _keeps_levels(tail: list[Any]) -> bool:
    """Tell whether it makes floats from 0 to 255 of a picture."""
    for step in tail:
        name = known_name(step)
        if name in ("ToTensor", "MaybeToTensor", "ConvertImageDtype"):
            return False
        if name == "ToDtype" and str(step.dtype) != "torch.uint8":
            return not step.scale
    return False
