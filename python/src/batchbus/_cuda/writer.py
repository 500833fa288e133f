"""Copies a producer's tensors into the server's memory on the GPU that they are on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchbus._cuda.devices import torch
from batchbus._cuda.driver import Context
from batchbus._cuda.shared_pool import PoolNotShareable, SharedPool, reporting_stream_end
from batchbus._protocol.link import ServerLink


class GpuWriter:
    def __init__(self, name: str, stream: ServerLink, number: int) -> None:
        self._stream = stream
        self._context = Context(number)
        self._pool = SharedPool(name, stream, self._context, even_alone=True)
        try:  # Room that the server has granted must be written, so try the mapping first.
            self._pool.release(self._pool.fetch([(0, 0, 1)], 0).number)
        except PoolNotShareable:
            self._pool.close()
            raise

    def write(self, block: int, host: NDArray[np.uint8], tensors: list[tuple[int, Any]]) -> None:
        """Write each tensor for that offset of the host's pool: there, if the server has no room.

        The copies follow the kernels that make the tensors, and are complete on return.
        """
        tensors = [(offset, tensor) for offset, tensor in tensors if tensor.nbytes]
        if not tensors:
            return
        start, end = tensors[0][0], tensors[-1][0] + tensors[-1][1].nbytes
        stream = torch().cuda.current_stream(self._context.number).cuda_stream
        with reporting_stream_end(self._stream):
            try:
                lease = self._pool.fetch([(block, start, end - start)], stream, writes=True)
            except PoolNotShareable:
                if self._pool.has_failed:
                    raise
                for offset, tensor in tensors:
                    place = host[offset : offset + tensor.nbytes]
                    self._context.download(place, tensor.data_ptr(), stream)
                return
            for offset, tensor in tensors:
                target = lease.spans[0][0] + offset - start
                self._context.gather(target, [(tensor.data_ptr(), tensor.nbytes)], stream)
            self._context.wait(stream)
            self._pool.release(lease.number)
            self._pool.confirm(stream)

    def close(self) -> None:
        self._pool.close()
