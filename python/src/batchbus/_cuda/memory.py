"""Makes a batch's tensors on a GPU, on the prefetch thread.

The work runs in a stream of its own, beside the training step. That thread sleeps on an event until
it is complete, so the loop waits for nothing, and any stream may use the batch.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from batchbus._batch.gather import Scaling, TensorPart, TensorPlan, allocate
from batchbus._batch.nodes import SCALAR, STORAGE, Node, tensors_of
from batchbus._cuda import driver, shared_pool
from batchbus._cuda.devices import torch, torch_dtype
from batchbus._cuda.driver import Context
from batchbus._cuda.shared_pool import GpuLease, PoolNotShareable, SharedPool
from batchbus._cuda.uploads import Uploader
from batchbus._cuda.views import CudaArrayExporter, SharedViews
from batchbus._errors import StreamClosed, StreamFailed
from batchbus._os.views import MIN_VIEW_BYTES
from batchbus._protocol.leases import lock
from batchbus._protocol.link import ServerLink
from batchbus._protocol.replies import Device, Welcome

_HIGH_PRIORITY = -1
_MIN_SHARED_BYTES = 64 << 10  # A smaller tensor is not worth a request to the server.


@functools.cache
def _stream_on(number: int) -> Any:
    """All consumers share it, since PyTorch gives freed memory only to the stream that had it."""
    return torch().cuda.Stream(number, priority=_HIGH_PRIORITY)


class DeviceMemory:
    def __init__(
        self,
        name: str,
        link: ServerLink,
        welcome: Welcome,
        number: int,
        allows_views: bool,
        warn: Callable[[str], None],
    ) -> None:
        self.has_given_views = False
        self._name = name
        self._link = link
        self._welcome = welcome
        self._warn = warn
        self._device = f"cuda:{number}"
        self._context = Context(number)  # Before the server's: the GPU may take only one.
        self._stream = _stream_on(number)
        self._uploader = Uploader(self._device, warn)
        self._views = SharedViews(self._context)
        self._views.streams.add(self._stream.cuda_stream)
        self._allows_views = allows_views
        self._factors: dict[Scaling, list[Any]] = {}
        self._leases: list[int] = []  # Those that end with the batch's copies.
        self._has_warned = False
        self._host_is_complete = welcome.info.device != Device.WRITTEN_ON_GPU
        self._pool: SharedPool | None = None
        if welcome.info.device != Device.HOST:
            self._pool = SharedPool(name, link, self._context, even_alone=allows_views)
            if not self._pool.has_producers_tensors:
                self._complete_host()

    def enter_thread(self) -> None:
        torch().cuda.set_device(self._context.number)
        torch().cuda.set_stream(self._stream)
        driver.relax_capture_mode()

    def make(self, tree: Callable[[], Node]) -> Node:
        pool = self._pool
        if pool is None:
            return self._complete(tree)
        if not (self._can_use_host and (pool.has_failed or self._link.has_ended(0))):
            try:
                return self._complete(tree)
            except (StreamFailed, StreamClosed, driver.DriverError):
                if not pool.has_lost_its_server():
                    raise
                if not self._can_use_host:
                    self._link.raise_ending()
        self._pool = None
        pool.close()
        return self._complete(tree)

    def _complete(self, tree: Callable[[], Node]) -> Node:
        try:
            made = tree()
        finally:
            self._context.wait(self._stream.cuda_stream)
            while self._pool is not None and self._leases:
                self._pool.release(self._leases.pop())
        if self._pool is not None:
            self._pool.confirm(self._stream.cuda_stream)
        return made

    @property
    def _can_use_host(self) -> bool:
        """The host's pool outlasts the server, so ranks get the same batches before they notice."""
        return self._host_is_complete and not self.has_given_views

    def _complete_host(self) -> None:
        if not self._host_is_complete:
            shared_pool.complete_host(self._name, self._link, self._welcome)
            self._host_is_complete = True

    def gather(self, plan: TensorPlan, batch: object) -> Any:
        # Single numbers are compared on the host, and labels are checked there, before transfer.
        waits_on_host = len(plan.shape) == 1 or batch is None
        if not plan.shape or (waits_on_host and self._is_on_host(plan)):
            return plan.copy_into(allocate(plan.shape, plan.dtype))
        tensor = self._on_device(plan, batch)
        if plan.scaling is None:
            return tensor
        if plan.scaling not in self._factors:
            self._factors[plan.scaling] = [
                self._uploader.upload(TensorPlan.of(x, "float32")) for x in plan.scaling.factors()
            ]
        scale, bias = self._factors[plan.scaling]
        return torch().addcmul(bias, tensor, scale, out=self._empty(plan.shape, "float32"))

    def transfer(self, node: Node) -> None:
        """Upload what was made on the host."""
        for tensor in tensors_of(node):
            if isinstance(tensor.array, np.ndarray) and tensor.origin != SCALAR:
                tensor.array = self._uploader.upload(TensorPlan.of(tensor.array, tensor.dtype))

    def hand_over(self, tensors: list[Any]) -> bool:
        """Call this on the loop's thread, whose kernels must run before the memory is used again.

        Return False if the batch is a view of a server that has ended since.
        """
        stream = torch().cuda.current_stream(self._context.number)
        with lock:
            self._views.streams.add(stream.cuda_stream)
            copies = [tensor for tensor in tensors if not self._views.has(tensor)]
        for tensor in copies:
            tensor.record_stream(stream)
        return len(copies) == len(tensors) or not self._link.has_ended(0)

    def _is_on_host(self, plan: TensorPlan) -> bool:
        return all(
            isinstance(array, np.ndarray) and (self._host_is_complete or offset is None)
            for array, offset, _ in plan.parts
        )

    def _on_device(self, plan: TensorPlan, batch: object) -> Any:
        size = math.prod(plan.shape) * STORAGE[plan.dtype].itemsize
        if not size:
            return self._empty(plan.shape, plan.dtype)
        is_worth_sharing = size >= _MIN_SHARED_BYTES or not self._host_is_complete
        if is_worth_sharing and plan.spans() is not None and (lease := self._fetch(plan.parts)):
            return self._from_pool(lease, plan, batch)
        if self._is_on_host(plan):
            return self._uploader.upload(plan)
        target = self._empty(plan.shape, plan.dtype)  # Some parts lie on the GPU alone.
        if plan.fill_value is not None:
            target.fill_(plan.fill_value.item())
        for part, place in zip(plan.parts, plan.indices(), strict=True):
            alone = TensorPlan([part], tuple(part.array.shape), plan.dtype)
            is_there = not isinstance(part.array, np.ndarray)
            target[place] = part.array if is_there else self._on_device(alone, None)
        return target

    def _fetch(self, parts: list[TensorPart]) -> GpuLease | None:
        """Without a lease, the host has those parts."""
        if self._pool is None:
            return None
        ranges = [
            (block, offset, array.nbytes)
            for array, offset, block in parts
            if block is not None and offset is not None and array.nbytes
        ]
        try:
            lease = self._pool.fetch(ranges, self._stream.cuda_stream)
        except PoolNotShareable as error:
            if str(error) and not self._has_warned:
                self._has_warned = True
                self._warn(
                    "this process uploads its own batches, since it cannot share stream "
                    f'"{self._name}" on {self._device}: {error}'
                )
            self._complete_host()
            return None
        self._leases.append(lease.number)
        return lease

    def _from_pool(self, lease: GpuLease, plan: TensorPlan, batch: object) -> Any:
        if len(lease.spans) == 1 and (data := self._in_place(lease, plan, batch)) is not None:
            return data.view(torch_dtype(plan.dtype)).view(plan.shape)
        target = self._empty(plan.shape, plan.dtype)
        self._context.gather(target.data_ptr(), lease.spans, self._stream.cuda_stream)
        return target

    def _in_place(self, lease: GpuLease, plan: TensorPlan, batch: object) -> Any:
        """Return the server's own bytes, if they are only read for scaling or a view is wanted."""
        assert self._pool is not None
        address, size = lease.spans[0]
        if plan.scaling is not None:
            return CudaArrayExporter(address, size).tensor(self._context.number)
        if not (self._allows_views and batch and size >= MIN_VIEW_BYTES):
            return None
        release = functools.partial(self._pool.release, lease.number)
        with lock:
            data = self._views.open(address, size, batch, release)
        if data is not None:
            self._leases.remove(lease.number)
            self.has_given_views = True
        return data

    def _empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        return torch().empty(shape, dtype=torch_dtype(dtype), device=self._device)

    @property
    def has_live_views(self) -> bool:
        return bool(self._views)

    def collect(self) -> None:
        self._views.collect()

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()
