"""A source that gives only "the next batch"."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from batchbus._produce.capture import capture
from batchbus._produce.filler import Filler
from batchbus._produce.rows import RowFinder
from batchbus._wire import Outline

_END = object()


class SequentialSource:
    """Calls batches for each pass. An iterator is not repeatable: it has only one."""

    workers = 1
    is_weighted = False

    def __init__(
        self,
        batches: Callable[[], Iterable[Any]],
        outline: Outline,
        finder: RowFinder,
        is_repeatable: bool = True,
    ) -> None:
        self.outline = outline
        self.is_repeatable = is_repeatable
        self._batches = batches
        self._finder = finder

    def mapped(self, function: Callable[[Any], Any]) -> "SequentialSource":
        def batches() -> Iterator[Any]:
            return map(function, self._batches())

        finder = RowFinder(False, self.outline.batch_size)
        return SequentialSource(batches, self.outline, finder, self.is_repeatable)

    def connect(self, name: str, when_ended: Callable[[], object] | None) -> Filler:
        return Filler(name, fills=True, when_ended=when_ended)

    def run(self, name: str, filler: Filler, allow_gpu: bool) -> None:
        """Fill blocks until the stream's end raises."""
        for _ in self.steps(filler, allow_gpu):
            pass

    def steps(self, filler: Filler, allow_gpu: bool) -> Iterator[bool]:
        """Fill a block for each step, and yield whether it ended a pass."""
        number, had_batches = None, False
        batches: Iterator[Any] = iter(())
        while True:
            order = filler.next_order()
            starts = order.pass_number != number
            if starts:
                batches = iter(())  # The last pass's workers end before the next ones start.
                if number is None or self.is_repeatable:
                    batches = iter(self._batches())
                number = order.pass_number
            batch = next(batches, _END)
            if batch is _END and starts and had_batches:
                filler.end_stream(
                    "has had the only pass of its producer's iterator. For more, give the "
                    "producer a list, a loader, or a function that returns a new iterator"
                )
                continue
            had_batches |= batch is not _END
            if batch is _END:
                filler.end_pass()
            else:
                filler.fill(
                    order, self._finder.mark(capture(batch, allow_gpu, filler.can_write_on))
                )
            is_last, batch = batch is _END, None
            yield is_last
