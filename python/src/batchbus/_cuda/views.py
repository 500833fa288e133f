"""Tensors that are the GPU's pool itself. Each leases its blocks until its kernels have run."""

import collections
import weakref
from typing import Any, NamedTuple

from batchbus._cuda.devices import torch
from batchbus._cuda.driver import Context, DriverError, relaxed_capture_mode
from batchbus._os.views import MAX_LIVE_BATCHES
from batchbus._protocol.leases import Leases


class CudaArrayExporter:
    """PyTorch keeps it alive for as long as any tensor over its bytes."""

    def __init__(self, address: int, size: int) -> None:
        # PyTorch refuses an array that calls itself read-only.
        self.__cuda_array_interface__ = {
            "version": 2,
            "data": (address, False),
            "shape": (size,),
            "typestr": "|u1",
        }

    def tensor(self, number: int) -> Any:
        return torch().as_tensor(self, device=f"cuda:{number}")


class _GpuView(NamedTuple):
    blocks: list[int]
    batch: object
    stream: Any  # The consumer's, when it took the batch.


class SharedViews:
    """All methods need the attachment's lock."""

    def __init__(self, context: Context, leases: Leases) -> None:
        self._context = context
        self._leases = leases
        self._live: dict[weakref.ref[CudaArrayExporter], _GpuView] = {}
        self._dropped: collections.deque[weakref.ref[CudaArrayExporter]] = collections.deque()
        self._draining: dict[int, _GpuView] = {}  # By the event after its last kernel.

    def __bool__(self) -> bool:
        return bool(self._live or self._draining)

    def open(self, address: int, size: int, blocks: list[int], batch: object, stream: Any) -> Any:
        """Return those bytes as a tensor; None if the consumer holds too many batches."""
        self.collect()
        views = [*self._live.values(), *self._draining.values()]
        if len({view.batch for view in views} | {batch}) > MAX_LIVE_BATCHES:
            return None
        exporter = CudaArrayExporter(address, size)
        for block in blocks:
            self._leases.retain(block)
        self._live[weakref.ref(exporter, self._dropped.append)] = _GpuView(blocks, batch, stream)
        return exporter.tensor(self._context.number)

    def collect(self) -> None:
        if not (self._dropped or self._draining):
            return
        try:
            with relaxed_capture_mode():
                while self._dropped:
                    event = self._context.record_event(
                        self._live[self._dropped[0]].stream.cuda_stream
                    )
                    self._draining[event] = self._live.pop(self._dropped.popleft())
                for event in list(self._draining):
                    if self._context.has_completed(event):
                        self._release(self._draining.pop(event))
        except DriverError as error:
            if not error.is_about_a_capture:  # No kernel runs in a context that has failed.
                while self._dropped:
                    self._release(self._live.pop(self._dropped.popleft()))
                while self._draining:
                    self._release(self._draining.popitem()[1])

    def _release(self, view: _GpuView) -> None:
        for block in view.blocks:
            self._leases.release(block)
