"""Which GPU a user means."""

import importlib
import importlib.util
import re
from typing import Any

from batchbus._batch.nodes import STORAGE
from batchbus._cuda import driver
from batchbus._errors import Error, OptionError


def torch() -> Any:
    return importlib.import_module("torch")


def torch_dtype(name: str) -> Any:
    """Return the type that holds such elements until the batch is converted."""
    return getattr(torch(), STORAGE[name].name)


def number_of(device: object) -> int | None:
    """Return None for the CPU. Raise unless this process has that GPU."""
    if device is None or str(device) == "cpu":
        return None
    text = f"cuda:{device}" if type(device) is int else str(device)
    if not (found := re.fullmatch(r"cuda(?::([0-9]+))?", text)):
        raise OptionError(f'device must be "cpu", "cuda" or like "cuda:0", not {device!r}')
    count = driver.count_gpus()
    if importlib.util.find_spec("torch") is None or not torch().cuda.is_available():
        raise Error("batches on a GPU need a build of PyTorch that can use it. Install one")
    number = int(found[1] or torch().cuda.current_device())
    if number >= count:
        raise OptionError(
            f"there is no GPU {text} among the {count} that this process sees. "
            "Check CUDA_VISIBLE_DEVICES"
        )
    return number
