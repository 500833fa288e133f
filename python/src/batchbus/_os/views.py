"""Copy-on-write views of one region of the pool.

Mapping a batch afresh costs a third of copying it, so the whole region stays mapped, as a
lane, and a view is a part of that. When a view ends, the pages that its holder wrote are dropped.
Two live views that touch the same page go into different lanes, or one would see the other's
private copy of it. Rows that are not neighbours get a mapping of their own.

Without a page map there are no views. gVisor has none, and there a write makes a private copy of
2 MiB around it, which would hide the later batches in those pages.
"""

from dataclasses import dataclass

from batchbus._os import mappings
from batchbus._os.mappings import PAGE

# Under this size a copy is cheaper.
MIN_VIEW_BYTES = 256 << 10

# A consumer that keeps more batches than this gets copies, and so pins no more of the pool.
MAX_LIVE_BATCHES = 3

Span = tuple[int, int]


@dataclass(eq=False)
class View:
    address: int
    pages: Span  # Addresses.
    lane: int | None  # Its address; None for a mapping of its own.
    blocks: list[int]  # Those that it holds leases on.
    batch: object = None


class RegionViews:
    def __init__(self, descriptor: int, region: Span, page_map: mappings.PageMap) -> None:
        self._live: list[View] = []
        self._descriptor = descriptor
        self._region_offset = region[0]
        self._region_bytes = region[1] - region[0]
        self._page_map = page_map
        self._lanes: dict[int, int] = {}  # From a lane's address to where its writable part ends.
        self._copies_are_better = not page_map.is_readable()

    def open(self, spans: list[Span], blocks: list[int], batch: object) -> View | None:
        """Return a view of those bytes of the file, unless they are better copied."""
        batches = {view.batch for view in self._live} | {batch}
        if len(batches) > MAX_LIVE_BATCHES or self._copies_are_better:
            return None
        spans = [(start - self._region_offset, end - self._region_offset) for start, end in spans]
        try:
            view = (
                self._in_lane(spans[0], blocks) if len(spans) == 1 else self._stitch(spans, blocks)
            )
        except OSError:
            self._copies_are_better = True  # The address space is limited.
            return None
        if view is not None:
            view.batch = batch
            self._live.append(view)
        return view

    def end(self, view: View) -> None:
        self._live.remove(view)
        start, length = view.pages[0], view.pages[1] - view.pages[0]
        if view.lane is None:
            mappings.unmap(start, length)
        else:
            written = self._page_map.written_bytes(start, length)
            if written != 0:
                mappings.discard(start, length)
            # A fault for each page costs several times more than one copy.
            self._copies_are_better |= written is not None and written > length // 2

    def close(self) -> None:
        """Call this only when no view is live."""
        for lane in self._lanes:
            mappings.unmap(lane, self._region_bytes)

    def _in_lane(self, span: Span, blocks: list[int]) -> View:
        start, end = _pages_of(span)
        for lane in self._lanes:
            if not any(v.pages[0] < lane + end and lane + start < v.pages[1] for v in self._live):
                break
        else:
            lane = mappings.reserve(self._region_bytes)
            self._lanes[lane] = 0
            self._map(lane, self._region_bytes, 0)
        if end > self._lanes[lane]:
            # Only as far as needed, because strict overcommit charges for every writable byte.
            mappings.allow_writes(lane, end)
            self._lanes[lane] = end
        return View(lane + span[0], (lane + start, lane + end), lane, blocks)

    def _stitch(self, spans: list[Span], blocks: list[int]) -> View | None:
        joints = [start for start, _ in spans[1:]] + [end for _, end in spans[:-1]]
        if any(joint % PAGE for joint in joints):
            return None
        pages = [_pages_of(span) for span in spans]
        length = sum(end - start for start, end in pages)
        at = address = mappings.reserve(length)
        try:
            for start, end in pages:
                self._map(at, end - start, start)
                at += end - start
            mappings.allow_writes(address, length)
        except OSError:
            mappings.unmap(address, length)
            raise
        return View(address + spans[0][0] % PAGE, (address, address + length), None, blocks)

    def _map(self, address: int, length: int, offset: int) -> None:
        mappings.map_copy_on_write(address, length, self._descriptor, self._region_offset + offset)


def _pages_of(span: Span) -> Span:
    return span[0] // PAGE * PAGE, -(-span[1] // PAGE) * PAGE
