"""A consumer's own uploads, through PyTorch's pinned memory."""

from collections.abc import Callable
from typing import Any

from batchbus._batch.gather import TensorPlan
from batchbus._cuda.devices import torch, torch_dtype


class Uploader:
    def __init__(self, device: str, warn: Callable[[str], None]) -> None:
        self._device = device
        self._warn = warn
        self._can_pin = True

    def upload(self, plan: TensorPlan) -> Any:
        """The parts are free on return. The tensor is complete once the current stream has run."""
        staged = self._on_host(plan)
        plan.copy_into(staged.numpy())
        return staged.to(self._device, non_blocking=True)

    def _on_host(self, plan: TensorPlan) -> Any:
        dtype = torch_dtype(plan.dtype)
        if self._can_pin:
            try:
                return torch().empty(plan.shape, dtype=dtype, device="cpu", pin_memory=True)
            except RuntimeError as error:
                self._can_pin = False
                cause = str(error).partition("\n")[0]
                self._warn(
                    f"uploads to {self._device} are slower, since no more memory can be pinned "
                    f"({cause}). Free some, or raise the container's limit"
                )
        return torch().empty(plan.shape, dtype=dtype, device="cpu")
