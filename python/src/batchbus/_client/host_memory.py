"""Makes a batch's tensors in the host's memory, as views of the pool where that pays."""

import math
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from batchbus._batch.gather import ALIGNMENT, TensorPlan, allocate
from batchbus._batch.nodes import STORAGE, Node
from batchbus._client.pool import MappedPool
from batchbus._os.views import MIN_VIEW_BYTES
from batchbus._protocol.leases import lock


class HostMemory:
    def __init__(self, pool: MappedPool, aligned: bool) -> None:
        self._pool = pool
        self._aligned = aligned

    def make(self, tree: Callable[[], Node]) -> Node:
        return tree()

    def gather(self, plan: TensorPlan, batch: object) -> NDArray[Any]:
        if batch and plan.scaling is None and (view := self._view(plan, batch)) is not None:
            return view
        target = allocate(plan.shape, plan.dtype if plan.scaling is None else "float32")
        plan.copy_into(target)
        if plan.scaling is not None:
            scale, bias = plan.scaling.factors()
            target *= scale
            target += bias
        return target

    def transfer(self, node: Node) -> None:
        pass

    def _view(self, plan: TensorPlan, batch: object) -> NDArray[Any] | None:
        storage = STORAGE[plan.dtype]
        if math.prod(plan.shape) * storage.itemsize < MIN_VIEW_BYTES:
            return None
        spans = plan.spans()
        if spans is None or (self._aligned and spans[0][0] % ALIGNMENT):
            return None
        with lock:
            self._pool.collect()
            return self._pool.view(spans, plan.blocks(), batch, plan.shape, storage)
