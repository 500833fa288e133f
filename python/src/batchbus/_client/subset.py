"""A consumer's subset, as the server takes it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from batchbus._errors import OptionError

_MAX_SAMPLE = 2**31 - 2
_MAX_NAME_BYTES = 500_000


class Subset(NamedTuple):
    bitmap: bytes = b""
    classes: tuple[str, ...] = ()
    mask_length: int | None = None  # Set if it was given as a boolean mask.


def parse_subset(subset: Iterable[Any] | None) -> Subset:
    """Take sample numbers, a boolean mask, or names of classes."""
    if subset is None:
        return Subset()
    wrong = OptionError("subset must be a list of sample numbers, of truths, or of class names")
    if isinstance(subset, str | bytes) or not isinstance(subset, Iterable):
        raise wrong
    try:
        array = np.asarray(subset if hasattr(subset, "__array__") else list(subset))
    except ValueError:
        raise wrong from None
    if array.ndim == 1 and array.dtype.kind == "U" and array.nbytes < 4 * _MAX_NAME_BYTES:
        return Subset(classes=tuple(sorted(set(array.tolist()))))
    if array.ndim != 1 or (len(array) and array.dtype.kind not in "biu"):
        raise wrong
    numbers = np.flatnonzero(array) if array.dtype == bool else np.sort(array)
    if not len(numbers):
        raise OptionError("the subset has no samples. Choose some")
    if numbers[0] < 0 or numbers[-1] > _MAX_SAMPLE:
        outside = numbers[0] if numbers[0] < 0 else numbers[-1]
        raise OptionError(f"the subset has sample {outside}, which no stream has. Leave it out")
    if len(twice := numbers[1:][numbers[1:] == numbers[:-1]]):
        raise OptionError(
            f"the subset has sample {twice[0]} twice. List it once; to repeat samples, give the "
            "stream weights"
        )
    bitmap = np.zeros(int(numbers[-1]) // 8 + 1, "uint8")
    np.bitwise_or.at(bitmap, numbers >> 3, (1 << (numbers & 7)).astype("uint8"))
    return Subset(bitmap.tobytes(), mask_length=len(array) if array.dtype == bool else None)
