"""A source that gives only "the next batch"."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from batchbus._produce.filler import BlockWriter
from batchbus._produce.rows import RowFinder
from batchbus._produce.workplace import Workplace
from batchbus._protocol.replies import EpochInfo

_END = object()


class SequentialSource:
    """Calls batches for each pass. An iterator is not repeatable: it has only one."""

    workers = 1
    has_workers = False
    is_weighted = False
    drops_last = False

    def __init__(
        self,
        batches: Callable[[], Iterable[Any]],
        epoch_info: EpochInfo,
        finder: RowFinder,
        is_repeatable: bool = True,
    ) -> None:
        self.epoch_info = epoch_info
        self.is_repeatable = is_repeatable
        self._batches = batches
        self._finder = finder

    def mapped(self, function: Callable[[Any], Any]) -> "SequentialSource":
        def batches() -> Iterator[Any]:
            return map(function, self._batches())

        finder = RowFinder(False, self.epoch_info.batch_size)
        return SequentialSource(batches, self.epoch_info, finder, self.is_repeatable)

    def run(self, name: str, filler: BlockWriter, place: Workplace) -> None:
        """Fill blocks until the stream's end raises."""
        for _ in self.steps(filler, place):
            pass

    def steps(self, filler: BlockWriter, place: Workplace) -> Iterator[bool]:
        """Fill a block for each step, and yield whether it ended a pass."""
        had_batches = False
        batches: Iterator[Any] = iter(())
        while True:
            order = filler.next_order()
            (position,) = order.samples
            with place.working(filler):
                place.note(f"batch {position} of an epoch")
                if not position:
                    batches = iter(())  # The last pass's workers end before the next ones start.
                    if self.is_repeatable or not had_batches:
                        place.reseed(filler.seed, order.pass_number)
                        batches = iter(self._batches())
                batch = next(batches, _END)
            if batch is _END and not position and had_batches:
                filler.end_stream(
                    "has had the only pass of its producer's iterator. For more, give the "
                    "producer a list, a loader, or a function that returns a new iterator"
                )
                continue
            had_batches |= batch is not _END
            if batch is _END:
                filler.end_pass()
            else:
                filler.fill(order, self._finder.mark(place.capture(batch, filler, is_cut=False)))
            is_last, batch = batch is _END, None
            yield is_last
