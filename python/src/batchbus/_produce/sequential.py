"""A source that gives only "the next batch"."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from batchbus._produce.block_writer import BlockWriter
from batchbus._produce.context import ProducerContext
from batchbus._produce.rows import RowFinder
from batchbus._protocol.replies import EpochInfo

_END = object()


class SequentialSource:
    """Calls `batches` for each pass. If that gives the same iterator, there is only one pass."""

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

    def run(self, name: str, writer: BlockWriter, context: ProducerContext) -> None:
        """Fill blocks until the stream's end raises."""
        for _ in self.steps(writer, context):
            pass

    def steps(self, writer: BlockWriter, context: ProducerContext) -> Iterator[bool]:
        """Fill a block for each step, and yield whether it ended a pass."""
        had_batches = False
        batches: Iterator[Any] = iter(())
        while True:
            request = writer.next_request()
            (position,) = request.samples
            with context.running_user_code(writer):
                context.set_activity(f"batch {position} of an epoch")
                if not position:
                    batches = iter(())  # The last pass's workers end before the next ones start.
                    if self.is_repeatable or not had_batches:
                        context.reseed(writer.seed, request.pass_number)
                        batches = iter(self._batches())
                batch = next(batches, _END)
            if batch is _END and not position and had_batches:
                writer.end_stream(
                    "has had the only pass of its producer's iterator. For more, give the "
                    "producer a list, a loader, or a function that returns a new iterator"
                )
                continue
            had_batches |= batch is not _END
            if batch is _END:
                writer.end_pass()
            else:
                writer.fill(
                    request, self._finder.mark(context.capture(batch, writer, is_cut=False))
                )
            is_last, batch = batch is _END, None
            yield is_last
