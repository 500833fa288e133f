"""Mixes each row of a batch with the one before it, as torchvision's MixUp and CutMix do."""

import importlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from batchbus._batch.nodes import CHANNELS_LAST, Branch, Node, Tensor
from batchbus._batch.split_mix import SplitMix
from batchbus._errors import OptionError


class BatchMixer:
    def __init__(self, mixup: float, cutmix: float, classes: int, seed: int) -> None:
        self._mixup = mixup
        self._cutmix = cutmix
        self._classes = classes
        self._seed = seed
        if not self._classes:
            raise OptionError("the stream has no class names to count. Pass num_classes")

    def check(self, batch: Node, names: Sequence[str]) -> None:
        """Call this while the labels are on the host. On a GPU it would synchronise."""
        labels = _parts(batch, names)[1].array
        if labels.ndim == 1 and bool(((labels < 0) | (labels >= self._classes)).any()):
            raise OptionError(
                f"mixup and cutmix need labels from 0 to {self._classes - 1}. Raise num_classes"
            )

    def mix(self, batch: Node, names: Sequence[str], epoch: int, number: int) -> None:
        """Replace the inputs, and turn the labels into rows of probabilities."""
        inputs, labels, lengths = _parts(batch, names)
        random = SplitMix.of(self._seed, epoch, number)
        cuts = bool(self._cutmix) and (not self._mixup or random.up_to(1) == 0)
        share = random.beta(self._cutmix if cuts else self._mixup)
        if cuts:
            share = _paste(inputs, share, random)
        elif inputs.dtype in ("float16", "float32", "float64"):
            inputs.array = _blend(inputs.array, share)
        else:
            raise OptionError(
                f"mixup needs floats, and the inputs are {inputs.dtype}. "
                "Serve float32, or pass normalize=True"
            )
        if len(labels.shape) == 1:
            labels.array, labels.dtype = self._one_hot(labels.array), "float32"
        labels.array = _blend(labels.array, share)
        if lengths is not None:
            library = _library(lengths.array)
            lengths.array = library.maximum(lengths.array, library.roll(lengths.array, 1, 0))

    def _one_hot(self, labels: Any) -> Any:
        library = _library(labels)
        where = {} if library is np else {"device": labels.device}
        hits = labels[:, None] == library.arange(self._classes, **where)
        return hits.astype("float32") if library is np else hits.float()


def _parts(batch: Node, names: Sequence[str]) -> tuple[Tensor, Tensor, Tensor | None]:
    """Return the inputs, the labels, and how much of each input is not padding."""
    fields = (
        zip(names or batch.labels(), batch.children, strict=True)
        if isinstance(batch, Branch)
        else ()
    )
    tensors = {name: node for name, node in fields if isinstance(node, Tensor)}
    labels = tensors.get("label") or tensors.get("labels") or tensors.get("1")
    inputs = [
        name
        for name, each in tensors.items()
        if len(each.shape) > 1 and each.dtype != "int64" and each is not labels
    ]
    if len(inputs) != 1 or labels is None or not _can_blend(labels):
        raise OptionError(
            "mixup and cutmix need one field of inputs, and a label for each row. "
            "Pick them with fields="
        )
    return tensors[inputs[0]], labels, tensors.get(f"{inputs[0]}_length")


def _can_blend(labels: Tensor) -> bool:
    """Return whether each row has a class, or a multi-hot or soft label."""
    if len(labels.shape) == 1:
        return "int" in labels.dtype
    return len(labels.shape) == 2 and labels.dtype.startswith("float")


def _library(array: Any) -> Any:
    return np if isinstance(array, np.ndarray) else importlib.import_module("torch")


def _blend(rows: Any, share: float) -> Any:
    if not isinstance(rows, np.ndarray):
        return rows.roll(1, 0).lerp_(rows, share)
    blended = np.empty_like(rows)
    for number, row in enumerate(blended):  # One at a time stays in the processor's cache.
        np.multiply(rows[number], share, out=row)
        row += rows[number - 1] * (1 - share)
    return blended


def _paste(inputs: Tensor, share: float, random: SplitMix) -> float:
    """Return the share of each row that is still its own."""
    channels = [slice(None)] * (inputs.origin == CHANNELS_LAST)
    sides = inputs.shape[: len(inputs.shape) - len(channels)][-2:]
    if len(inputs.shape) < 3 or sides[0] < 3:  # A box in a waveform's channels would be empty.
        raise OptionError("cutmix needs rows with a height and a width. Use mixup")
    box: list[slice] = []
    for side in reversed(sides):
        centre, reach = random.up_to(side - 1), int(0.5 * math.sqrt(1 - share) * side)
        box.insert(0, slice(max(0, centre - reach), min(side, centre + reach)))
    rows, place = inputs.array, (..., *box, *channels)
    inputs.array = rows.copy() if isinstance(rows, np.ndarray) else rows.clone()
    inputs.array[place] = _library(rows).roll(rows[place], 1, 0)
    return 1 - float(math.prod(part.stop - part.start for part in box)) / math.prod(sides)
