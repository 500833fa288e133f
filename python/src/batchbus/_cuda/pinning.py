"""Pins batches as a DataLoader does, with PyTorch's own function."""

import contextlib
import importlib
import warnings
from typing import Any

from batchbus._cuda import driver
from batchbus._cuda.devices import torch
from batchbus._errors import Error, users_frame


class Pinner:
    """Make it on the loop's thread, whose current GPU it takes."""

    def __init__(self) -> None:
        self._device = torch().cuda.current_device()
        self._pin = importlib.import_module("torch.utils.data._utils.pin_memory").pin_memory
        torch().get_num_threads()  # Until a thread has asked, it would follow enter_thread's count.

    def enter_thread(self) -> None:
        torch().set_num_threads(1)  # For this thread: the copy would take every core.
        torch().cuda.set_device(self._device)  # Pinning would otherwise open GPU 0.
        with contextlib.suppress(Error):  # PyTorch for ROCm has no NVIDIA driver.
            driver.relax_capture_mode()

    def pin(self, batch: Any) -> Any:
        return self._pin(batch)


def pinner_if_possible() -> Pinner | None:
    if torch().cuda.is_available():
        return Pinner()
    message = "'pin_memory' argument is set as true, but PyTorch finds no GPU, so nothing is pinned"
    warnings.warn(message, stacklevel=users_frame())
    return None
