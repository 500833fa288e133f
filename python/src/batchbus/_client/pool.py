"""A stream's shared memory, as one consumer has it mapped."""

import bisect
import collections
import os
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchbus._client.columns import table_of
from batchbus._os import mappings
from batchbus._os.mappings import ArrayExporter
from batchbus._os.views import RegionViews, Span, View
from batchbus._protocol import replies
from batchbus._protocol.leases import Leases

_REGION_ALIGNMENT = 1 << 16


class MappedPool:
    """All methods need the attachment's lock. An array may die anywhere, so that is only noted."""

    def __init__(self, descriptor: int, welcome: replies.Welcome, leases: Leases) -> None:
        self._descriptor = descriptor
        self._leases = leases
        self._size = welcome.file_bytes
        self._address = mappings.map_shared(descriptor, self._size, writable=False)
        self.bytes = np.asarray(
            ArrayExporter(self._address, (self._size,), np.dtype("uint8"), False)
        )
        rows = welcome.blocks * welcome.rows_per_block
        self._starts = [0]
        for field in welcome.fields:
            size = rows * field.row_bytes
            self._starts.append(self._starts[-1] + size + -size % _REGION_ALIGNMENT)
        if not welcome.fields:
            self._starts.append(self._size)
        # The rows of all blocks, unless those hold encoded batches.
        self.table = table_of(welcome, self.bytes, self._starts)
        self._page_map = mappings.PageMap()
        self._regions = [
            RegionViews(descriptor, region, self._page_map)
            for region in zip(self._starts, self._starts[1:], strict=False)
        ]
        self._watched: dict[weakref.ref[ArrayExporter], tuple[RegionViews, View]] = {}
        self._ended: collections.deque[weakref.ref[ArrayExporter]] = collections.deque()

    @property
    def has_live_views(self) -> bool:
        return bool(self._watched)

    def view(
        self,
        spans: list[Span],
        blocks: list[int],
        batch: object,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
    ) -> NDArray[Any] | None:
        """Return an array of those bytes that leases the blocks, unless they are better copied."""
        region = self._regions[bisect.bisect(self._starts, spans[0][0]) - 1]
        view = region.open(spans, blocks, batch)
        if view is None:
            return None
        for block in blocks:
            self._leases.retain(block)
        exporter = ArrayExporter(view.address, shape, dtype, True)
        # The callback is not Python code, so no KeyboardInterrupt can land in it.
        self._watched[weakref.ref(exporter, self._ended.append)] = region, view
        return np.asarray(exporter)

    def collect(self) -> None:
        """End the views whose arrays have died."""
        while self._ended:
            region, view = self._watched.pop(self._ended.popleft())
            region.end(view)
            for block in view.blocks:
                self._leases.release(block)

    def live_pages(self) -> list[Span]:
        self.collect()
        return [view.pages for _, view in self._watched.values()]

    def close_descriptors(self) -> None:
        self._page_map.close()
        os.close(self._descriptor)

    def close(self) -> None:
        """Call this only when no view is live."""
        for region in self._regions:
            region.close()
        mappings.retire(self._address, self._size, self.bytes)
        self.close_descriptors()
