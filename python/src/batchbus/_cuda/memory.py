"""Makes a batch's tensors on a GPU.

The copies run in a stream of their own, beside the training step, and are complete before the batch
is handed over. So its blocks are free at once, and any stream may use it.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from batchbus._batch.gather import Scaling, TensorPart, TensorPlan
from batchbus._batch.nodes import SCALAR, STORAGE, Branch, Node, Tensor
from batchbus._cuda import shared_pool
from batchbus._cuda.devices import torch
from batchbus._cuda.driver import Context
from batchbus._cuda.shared_pool import PoolNotShareable, SharedPool
from batchbus._cuda.staging import Staging
from batchbus._cuda.views import CudaArrayExporter, SharedViews
from batchbus._errors import Error, users_frame
from batchbus._os.views import MIN_VIEW_BYTES
from batchbus._protocol.leases import Leases, lock
from batchbus._protocol.link import ServerLink
from batchbus._protocol.replies import Device, Welcome

_HIGH_PRIORITY = -1


class DeviceMemory:
    def __init__(
        self,
        name: str,
        link: ServerLink,
        leases: Leases,
        welcome: Welcome,
        number: int,
        allows_views: bool,
    ) -> None:
        self._link = link
        self._device = f"cuda:{number}"
        self._context = Context(number)
        self._stream = torch().cuda.Stream(number, priority=_HIGH_PRIORITY)
        self._training_stream: Any = None
        self._staging = Staging(self._context, self._stream.cuda_stream)
        self._views = SharedViews(self._context, leases)
        self._allows_views = allows_views
        self._factors: dict[Scaling, list[Any]] = {}
        self._pool: SharedPool | None = None
        self.has_given_views = False
        self._host_is_complete = welcome.info.device != Device.WRITTEN_ON_GPU
        try:
            if welcome.info.device != Device.HOST:
                self._pool = SharedPool(name, self._link, welcome.file_bytes, self._context)
        except PoolNotShareable as error:
            shared_pool.complete_host(name, self._link, welcome)
            warnings.warn(
                f'this process uploads its own batches, since it cannot share stream "{name}" on '
                f"{self._device}: {error}. CUDA IPC fails under WSL, and between containers or MIG "
                "instances",
                stacklevel=users_frame(),
            )

    def make(self, tree: Callable[[], Node]) -> Node:
        self._training_stream = torch().cuda.current_stream(self._context.number)
        # Without the device, leaving the stream would create a context on GPU 0.
        with torch().cuda.device(self._context.number), torch().cuda.stream(self._stream):
            if self._pool is not None and self._can_use_host and self._link.has_ended(0):
                self._drop_pool()
            try:
                return self._complete(tree)
            except Error:
                if self._pool is None or not self._link.has_ended(0):
                    raise
                if not self._can_use_host:
                    self._link.raise_ending()
            self._drop_pool()
            return self._complete(tree)

    def _complete(self, tree: Callable[[], Node]) -> Node:
        try:
            made = tree()
        finally:  # The blocks are about to be released.
            if self._pool is None:
                self._context.wait(self._stream.cuda_stream)
            else:
                self._pool.confirm(self._stream.cuda_stream)
        return made

    @property
    def _can_use_host(self) -> bool:
        """The host's pool outlasts the server, so ranks get the same batches before they notice."""
        return self._host_is_complete and not self.has_given_views

    def _drop_pool(self) -> None:
        assert self._pool is not None
        self._pool.close()
        self._pool = None

    def gather(self, plan: TensorPlan, batch: object) -> Any:
        if not plan.shape:  # Single numbers stay on the host until adopt, to be compared.
            return np.array(plan.parts[0].array)
        tensor = self._in_place(plan, batch)
        if tensor is None:
            tensor = self._copy(plan)
        if plan.scaling is None:
            return tensor
        if plan.scaling not in self._factors:
            self._factors[plan.scaling] = [
                self._uploaded(x, "float32") for x in plan.scaling.factors()
            ]
        scale, bias = self._factors[plan.scaling]
        return torch().addcmul(bias, tensor, scale, out=self._empty(plan.shape, "float32"))

    def transfer(self, node: Node) -> None:
        """Upload what was made on the host."""
        if isinstance(node, Branch):
            for child in node.children:
                self.transfer(child)
        elif (
            isinstance(node, Tensor)
            and isinstance(node.array, np.ndarray)
            and node.origin != SCALAR
        ):
            node.array = self._uploaded(node.array, node.dtype)

    def _uploaded(self, array: Any, dtype: str) -> Any:
        return self._copy(TensorPlan([TensorPart(array, None, None)], array.shape, dtype))

    def _in_place(self, plan: TensorPlan, batch: object) -> Any:
        """Return the pool's own bytes, if they are only read for scaling or a view is wanted."""
        if self._pool is None or not (plan.scaling or (self._allows_views and batch)):
            return None
        spans = plan.spans()
        if spans is None or len(spans) > 1 or spans[0][1] - spans[0][0] < MIN_VIEW_BYTES:
            return None
        address, size = self._pool.address + spans[0][0], spans[0][1] - spans[0][0]
        if plan.scaling:
            data = CudaArrayExporter(address, size).tensor(self._context.number)
        else:
            with lock:
                data = self._views.open(address, size, plan.blocks(), batch, self._training_stream)
            self.has_given_views |= data is not None
        return None if data is None else data.view(_dtype(plan.dtype)).view(plan.shape)

    def _copy(self, plan: TensorPlan) -> Any:
        target = self._empty(plan.shape, plan.dtype)
        if plan.fill_value is not None:
            target.fill_(plan.fill_value.item())
            for part, place in zip(plan.parts, plan.indices(), strict=True):
                target[place] = self._copy(TensorPlan([part], tuple(part.array.shape), plan.dtype))
        elif math.prod(plan.shape):
            address = target.data_ptr()
            for part in plan.parts:
                self._copy_part(address, part)
                address += part.array.nbytes
        return target

    def _copy_part(self, target: int, part: TensorPart) -> None:
        if self._pool is not None and part.offset is not None:
            source = self._pool.address + part.offset
        elif not isinstance(part.array, np.ndarray):
            source = part.array.data_ptr()
        else:
            return self._staging.upload(target, part.array)
        stream = self._stream.cuda_stream
        self._context.call("cuMemcpyDtoDAsync_v2", target, source, part.array.nbytes, stream)
        return None

    def _empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        tensor = torch().empty(shape, dtype=_dtype(dtype), device=self._device)
        # Otherwise the allocator would reuse it for the next copy while the trainer still reads it.
        tensor.record_stream(self._training_stream)
        return tensor

    @property
    def has_live_views(self) -> bool:
        return bool(self._views)

    def collect(self) -> None:
        self._views.collect()

    def close(self) -> None:
        self._staging.close()
        if self._pool is not None:
            self._pool.close()


def _dtype(name: str) -> Any:
    return getattr(torch(), STORAGE[name].name)
