"""Rows on their way from a block into a batch."""

from typing import NamedTuple

from batchbus._batch.nodes import Node


class RowSlice(NamedTuple):
    """Rows start to end of a tree. Each slice counts as one user of its block's lease.

    A consumer of whole batches counts each as one row.
    """

    block: int | None  # None for a private copy.
    content: Node
    start: int
    end: int
    batch_rows: int = 0  # The true rows of a whole batch.
    samples: tuple[int, ...] = ()  # One for each true row; none on a sequential stream.
    is_padding: bool = False  # Whether the rows are repeats, which only keep ranks in step.

    @property
    def rows(self) -> int:
        return self.end - self.start

    def cut(self, start: int, end: int) -> "RowSlice":
        """Return some of its rows, counted from its first."""
        block, content, first, _, batch_rows, samples, is_padding = self
        samples = samples if end - start == self.rows else samples[start:end]
        return RowSlice(block, content, first + start, first + end, batch_rows, samples, is_padding)
