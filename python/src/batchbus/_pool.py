"""A stream's shared memory, as one consumer has it mapped."""

import collections
import os
import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchbus import _memory, _wire
from batchbus._leases import Leases
from batchbus._memory import Exporter
from batchbus._views import MIN_VIEW_BYTES, FieldViews, Span, View

_REGION_ALIGNMENT = 1 << 16


class Piece(NamedTuple):
    """Some rows of one block, numbered through the whole pool."""

    block: int
    start: int
    end: int
    viewable: bool


class Pool:
    """All methods need the attachment's lock. An array may die anywhere, so that is only noted."""

    def __init__(self, descriptor: int, welcome: _wire.Welcome, leases: Leases) -> None:
        self._descriptor = descriptor
        self._fields = welcome.fields
        self._leases = leases
        self._row_bytes = [field.row_bytes for field in welcome.fields]
        rows = welcome.blocks * welcome.rows_per_block
        regions: list[Span] = []
        self._bytes = 0
        for row_bytes in self._row_bytes:
            start = self._bytes
            self._bytes += -(-rows * row_bytes // _REGION_ALIGNMENT) * _REGION_ALIGNMENT
            regions.append((start, self._bytes))
        self._address = _memory.map_read_only(descriptor, self._bytes)
        self._page_map = _memory.PageMap()
        self._views = [FieldViews(descriptor, region, self._page_map) for region in regions]
        self._watched: dict[weakref.ref[Exporter], tuple[FieldViews, View]] = {}
        self._ended: collections.deque[weakref.ref[Exporter]] = collections.deque()
        # Each field's rows, to copy from.
        self.rows = [
            np.asarray(Exporter(self._address + start, (rows, *field.shape), field.dtype, False))
            for field, (start, _) in zip(welcome.fields, regions, strict=True)
        ]

    @property
    def has_live_views(self) -> bool:
        return bool(self._watched)

    def view(self, field: int, pieces: list[Piece], rows: int) -> NDArray[Any] | None:
        """Return an array that holds leases on those rows, unless they are better copied."""
        row_bytes = self._row_bytes[field]
        if rows * row_bytes < MIN_VIEW_BYTES:
            return None
        spans: list[Span] = []
        for piece in pieces:
            start = piece.start * row_bytes
            if spans and spans[-1][1] == start:
                start = spans.pop()[0]
            spans.append((start, piece.end * row_bytes))
        views = self._views[field]
        view = views.open(spans, [piece.block for piece in pieces])
        if view is None:
            return None
        for block in view.blocks:
            self._leases.retain(block)
        _, dtype, shape = self._fields[field]
        exporter = Exporter(view.address, (rows, *shape), dtype, True)
        # The callback is not Python code, so no KeyboardInterrupt can land in it.
        self._watched[weakref.ref(exporter, self._ended.append)] = views, view
        return np.asarray(exporter)

    def collect(self) -> None:
        """End the views whose arrays have died."""
        while self._ended:
            views, view = self._watched.pop(self._ended.popleft())
            views.end(view)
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
        self.rows = []
        for views in self._views:
            views.close()
        _memory.unmap(self._address, self._bytes)
        self.close_descriptors()
