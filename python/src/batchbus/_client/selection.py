"""The samples that a consumer has chosen, and their weights, as the server takes them."""

import struct
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchbus._errors import OptionError
from batchbus._protocol.framing import U32, BodyReader, text

_MAX_SAMPLE = 2**31 - 2
_MAX_NAME_BYTES = 500_000
_MAX_WEIGHTS = 400_000_000


class Selection(NamedTuple):
    """With neither classes nor a bitmap, it has all samples. Checkpoints hold its encoding too."""

    classes: tuple[str, ...] = ()
    bitmap: bytes = b""
    weights: bytes = b""  # A little-endian float32 for each sample, or nothing.

    def encode(self) -> bytes:
        names = U32.pack(len(self.classes)) + b"".join(map(text, self.classes))
        counts = U32.pack(len(self.bitmap)), U32.pack(len(self.weights) // 4)
        return b"".join((names, counts[0], self.bitmap, counts[1], self.weights))

    @staticmethod
    def decode(encoded: bytes) -> "Selection":
        """Raise ValueError if it is cut off."""
        body = BodyReader(encoded)
        try:
            classes = tuple(body.text() for _ in range(body.number("I")))
            return Selection(classes, body.bytes(), body.bytes(item_size=4))
        except struct.error as error:
            raise ValueError from error


class Subset(NamedTuple):
    classes: tuple[str, ...] = ()
    bitmap: bytes = b""
    mask_length: int | None = None  # Set if it was given as a boolean mask.


def bitmap_of(numbers: NDArray[np.integer[Any]]) -> bytes:
    """Take at least one number, in any order."""
    last = int(numbers.max())
    if last > 64 * len(numbers):  # Truths would take much more memory than the numbers do.
        bitmap = np.zeros(last // 8 + 1, "uint8")
        np.bitwise_or.at(bitmap, numbers >> 3, (1 << (numbers & 7)).astype("uint8"))
        return bitmap.tobytes()
    truths = np.zeros(last + 1, bool)
    truths[numbers] = True
    return np.packbits(truths, bitorder="little").tobytes()


def numbers_in(bitmap: bytes) -> NDArray[np.int64]:
    return np.flatnonzero(np.unpackbits(np.frombuffer(bitmap, "uint8"), bitorder="little"))


def parse_subset(subset: Iterable[Any] | None) -> Subset:
    """Take sample numbers, a boolean mask, or names of classes."""
    if subset is None:
        return Subset()
    wrong = OptionError("subset must be a list of sample numbers, of truths, or of class names")
    array = _as_array(subset, wrong)
    if array.dtype.kind == "U" and array.nbytes < 4 * _MAX_NAME_BYTES:
        return Subset(classes=tuple(sorted(set(array.tolist()))))
    if len(array) and array.dtype.kind not in "biu":
        raise wrong
    numbers = np.flatnonzero(array) if array.dtype == bool else array
    if not len(numbers):
        raise OptionError("the subset has no samples. Choose some")
    if numbers.min() < 0 or int(numbers.max()) > _MAX_SAMPLE:
        outside = numbers.min() if numbers.min() < 0 else numbers.max()
        raise OptionError(f"the subset has sample {outside}, which no stream has. Leave it out")
    bitmap = bitmap_of(numbers.astype("int64", copy=False))
    if int.from_bytes(bitmap, "little").bit_count() < len(numbers):
        distinct, counts = np.unique(numbers, return_counts=True)
        raise OptionError(
            f"the subset has sample {distinct[counts > 1][0]} twice. List it once; to repeat "
            "samples, use weights"
        )
    return Subset(bitmap=bitmap, mask_length=len(array) if array.dtype == bool else None)


def parse_weights(weights: Iterable[Any] | None) -> bytes:
    """They become shares of the largest, so that a float32 holds any of them."""
    if weights is None:
        return b""
    wrong = OptionError("weights must be a list with a number for each sample")
    if isinstance(weights, Mapping):  # Its keys would pass for weights.
        raise wrong
    array = _as_array(weights, wrong)
    if array.dtype.kind not in "biuf" or not len(array):
        raise wrong
    if len(array) > _MAX_WEIGHTS:
        raise OptionError(f"a job may set {_MAX_WEIGHTS:,} weights. Split the source")
    largest = float(array.max())
    if not (array.min() >= 0 and np.isfinite(largest)):
        sample = np.flatnonzero(~np.isfinite(array) | (array < 0))[0]
        raise OptionError(
            f"sample {sample} has the weight {array[sample]}. Give each a number, 0 or more"
        )
    if not largest:
        raise OptionError("no weight is over 0. Give some sample one that is")
    shares = np.empty(len(array), "<f4")
    np.divide(array, largest, out=shares, dtype="float64", casting="same_kind")
    return shares.tobytes()


def _as_array(values: Any, wrong: OptionError) -> NDArray[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise wrong
    try:
        if hasattr(values, "detach"):  # A tensor of losses may be on a GPU, in half precision.
            tensor = values.detach().cpu()
            values = tensor.double() if tensor.is_floating_point() else tensor
        array = np.asarray(values if hasattr(values, "__array__") else list(values))
    except (TypeError, ValueError):
        raise wrong from None
    if array.ndim != 1:
        raise wrong
    return array
