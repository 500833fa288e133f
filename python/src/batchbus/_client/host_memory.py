"""Makes a batch's tensors in the host's memory, as views of the pool where that pays."""

import math
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from batchbus._batch.gather import ALIGNMENT, Order, allocate
from batchbus._batch.nodes import STORAGE, Node
from batchbus._client.pool import Pool
from batchbus._os.views import MIN_VIEW_BYTES
from batchbus._protocol.leases import lock


class HostMemory:
    def __init__(self, pool: Pool, aligned: bool) -> None:
        self._pool = pool
        self._aligned = aligned

    def make(self, tree: Callable[[], Node]) -> Node:
        return tree()

    def gather(self, order: Order, batch: object) -> NDArray[Any]:
        if batch and order.scaling is None and (view := self._view(order, batch)) is not None:
            return view
        target = allocate(order.shape, order.dtype if order.scaling is None else "float32")
        if order.filling is not None:
            target[...] = order.filling
        for part, place in zip(order.parts, order.places(), strict=True):
            target[place] = part.array
        if order.scaling is not None:
            scale, bias = order.scaling.factors()
            target *= scale
            target += bias
        return target

    def adopt(self, node: Node) -> None:
        pass

    def _view(self, order: Order, batch: object) -> NDArray[Any] | None:
        storage = STORAGE[order.dtype]
        if math.prod(order.shape) * storage.itemsize < MIN_VIEW_BYTES:
            return None
        spans = order.spans()
        if spans is None or (self._aligned and spans[0][0] % ALIGNMENT):
            return None
        with lock:
            self._pool.collect()
            return self._pool.view(spans, order.blocks(), batch, order.shape, storage)
