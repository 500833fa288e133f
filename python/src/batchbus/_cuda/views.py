"""Tensors that are the server's memory. Each holds a lease until its kernels have run."""

import collections
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from batchbus._cuda.devices import torch
from batchbus._cuda.driver import Context, DriverError, relaxed_capture_mode

# Three in the loop, and those that are made ahead.
_MAX_LIVE_BATCHES = 6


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
    address: int
    batch: object
    release: Callable[[], None]
    events: list[int]  # Once it is dropped, those after its last kernels that have yet to complete.


class SharedViews:
    """All methods need the attachment's lock."""

    def __init__(self, context: Context) -> None:
        self.streams: set[int] = set()  # Those whose kernels may read a view.
        self._context = context
        self._live: dict[weakref.ref[CudaArrayExporter], _GpuView] = {}
        self._dropped: collections.deque[weakref.ref[CudaArrayExporter]] = collections.deque()
        self._draining: list[_GpuView] = []

    def __bool__(self) -> bool:
        return bool(self._live or self._draining)

    def has(self, tensor: Any) -> bool:
        return any(view.address == tensor.data_ptr() for view in self._live.values())

    def open(self, address: int, size: int, batch: object, release: Callable[[], None]) -> Any:
        """Return those bytes as a tensor; None if the consumer holds too many batches."""
        self.collect()
        views = [*self._live.values(), *self._draining]
        if len({view.batch for view in views} | {batch}) > _MAX_LIVE_BATCHES:
            return None
        exporter = CudaArrayExporter(address, size)
        view = _GpuView(address, batch, release, [])
        self._live[weakref.ref(exporter, self._dropped.append)] = view
        return exporter.tensor(self._context.number)

    def collect(self) -> None:
        if not (self._dropped or self._draining):
            return
        try:
            with relaxed_capture_mode():
                self._follow_kernels()
        except DriverError as error:
            if error.is_about_a_capture:
                return
            while self._dropped:  # No kernel runs in a context that has failed.
                self._draining.append(self._live.pop(self._dropped.popleft()))
            for view in self._draining:
                view.events.clear()
        for view in self._draining:
            if not view.events:
                view.release()
        self._draining = [view for view in self._draining if view.events]

    def _follow_kernels(self) -> None:
        while self._dropped:
            events = list(map(self._context.record_event, self.streams))
            self._draining.append(self._live.pop(self._dropped.popleft()))
            self._draining[-1].events.extend(events)
        for view in self._draining:
            while view.events and self._context.has_completed(view.events[-1]):
                view.events.pop()
