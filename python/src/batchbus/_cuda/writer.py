"""Copies a producer's tensors into the pool on the GPU that they are on."""

from typing import Any

from batchbus._cuda.devices import torch
from batchbus._cuda.driver import Context
from batchbus._cuda.shared_pool import SharedPool, reporting_stream_end
from batchbus._protocol.link import ServerLink


class GpuWriter:
    def __init__(self, name: str, stream: ServerLink, pool_bytes: int, number: int) -> None:
        self._stream = stream
        self._context = Context(number)
        self._pool = SharedPool(name, stream, pool_bytes, self._context)

    def write(self, batch_offset: int, tensors: list[tuple[int, Any]]) -> None:
        """The copies follow the kernels that make the tensors, and are complete on return."""
        stream = torch().cuda.current_stream(self._context.number).cuda_stream
        for offset, tensor in tensors:
            if tensor.nbytes:
                target = self._pool.address + batch_offset + offset
                self._context.call(
                    "cuMemcpyDtoDAsync_v2", target, tensor.data_ptr(), tensor.nbytes, stream
                )
        with reporting_stream_end(self._stream):
            self._pool.confirm(stream)

    def close(self) -> None:
        self._pool.close()
