"""The part of one field's steps that runs in Python, and the form in which it takes a sample."""

import enum
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

Step = Callable[[Any], Any]


class Form(enum.Enum):
    PICTURE = "a PIL image"
    TENSOR = "a tensor"
    TV_IMAGE = "a torchvision Image"
    ARRAY = "an array"
    VALUE = "a column's value"

    @property
    def module(self) -> str:
        """The job imports it before it forks, so that each worker need not."""
        modules = {Form.PICTURE: "PIL.Image", Form.TENSOR: "torch"}
        return (modules | {Form.TV_IMAGE: "torchvision.tv_tensors"}).get(self, "numpy")

    def of(self, shared: NDArray[Any]) -> object:
        """Return a copy, since a step may keep or change it."""
        module = importlib.import_module(self.module)
        if self is Form.PICTURE:
            height, width, channels = shared.shape
            mode, stored = ("L", "L") if channels == 1 else ("RGB", "RGBX")
            return module.frombytes(mode, (width, height), shared.data, "raw", stored)
        if self is Form.TENSOR:
            return module.from_numpy(shared.copy())
        if self is Form.TV_IMAGE:
            return module.Image(Form.TENSOR.of(shared))
        return shared.item() if self is Form.VALUE and not shared.ndim else shared.copy()


class StepCall(NamedTuple):
    field: str
    steps: list[Step]
    form: Form
    # The steps from here on only make a tensor of a picture, and scale each level by itself.
    tail: int
    # Whether the field is a tensor without ToTensor(), as it is in a list of native steps.
    is_implicit: bool
    # The mean and std of a Normalize that follows those steps without ToTensor().
    normalize: tuple[list[float], list[float]] | None
    is_channels_last: bool

    @property
    def names(self) -> list[str]:
        return [str(getattr(step, "__name__", type(step).__name__)) for step in self.steps]
