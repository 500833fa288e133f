"""Rows on their way from a block into a batch."""

from typing import NamedTuple

from batchbus._nodes import Node


class Piece(NamedTuple):
    """Rows start to end of a tree. Whoever has a piece is one user of its block's lease.

    A consumer of whole batches counts each as one row.
    """

    block: int | None  # None for a private copy.
    content: Node
    start: int
    end: int
    batch_rows: int = 0  # The true rows of a whole batch.

    @property
    def rows(self) -> int:
        return self.end - self.start

    def cut(self, start: int, end: int) -> "Piece":
        """Return some of its rows, counted from its first."""
        return Piece(
            self.block, self.content, self.start + start, self.start + end, self.batch_rows
        )
