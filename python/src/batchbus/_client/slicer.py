"""Decides which rows make each of a consumer's batches.

Every rank of a group walks through all rows, a step of the whole group at a time, and keeps its
share. The ranks see the same offers, so they agree without talking to each other.
"""

from typing import NamedTuple

from batchbus._batch.gather import TensorMemory
from batchbus._batch.row_slice import RowSlice
from batchbus._batch.split_mix import SplitMix
from batchbus._client.cursor import RowCursor
from batchbus._client.offset_rows import OffsetRows
from batchbus._client.reader_state import ReaderState
from batchbus._protocol.replies import EpochInfo
from batchbus._protocol.requests import Group, Slicing

_REORDER_WINDOW = 4


class SlicingRules(NamedTuple):
    batch_size: int  # 1 for whole batches.
    group: Group
    slicing: Slicing


class BatchSlices(NamedTuple):
    slices: list[RowSlice]
    rows: int
    samples: list[tuple[int, ...]]  # Those of all ranks.


class BatchSlicer:
    def __init__(self, cursor: RowCursor, epoch_info: EpochInfo, rules: SlicingRules) -> None:
        self._cursor = cursor
        self._epoch_info = epoch_info
        self._rules = rules
        self._step_rows = rules.batch_size * rules.group.size
        self._least_rows = self._step_rows if rules.slicing.drop_last else 1
        # A group's steps are fixed in advance where they can be: bad samples leave gaps in them.
        self._has_fixed_steps = rules.group.size > 1 and not epoch_info.sequential
        seed = rules.slicing.reorder_seed
        self._shuffler = SplitMix(seed) if seed else None
        self._fixed_samples = 0
        self._rows: OffsetRows | None = None
        self._steps = 0
        self._window: list[BatchSlices] = []
        self._padding_row: RowSlice | None = None

    def batch_count(self) -> int | None:
        cursor = self._cursor
        if cursor.whole and self._epoch_info.sequential:
            rows = self._epoch_info.batches
        else:
            rows = cursor.samples and cursor.rows_of(cursor.samples)
        if rows is None:
            return None
        return self._steps_for(rows if self._has_fixed_steps else rows - self._cursor.skipped)

    def _steps_for(self, rows: int) -> int:
        return (rows + self._step_rows - self._least_rows) // self._step_rows

    def begin(self, memory: TensorMemory, state: ReaderState) -> None:
        self._cursor.begin(memory, state)
        self._rows = OffsetRows(self._cursor, self._rules.slicing.offset)
        self._fixed_samples = self._cursor.rows_left if self._has_fixed_steps else 0
        self._steps = 0

    def continue_from(self, lost: "BatchSlicer", batches: int) -> None:
        """Go on with the steps of a slicer whose server has died, after that many batches."""
        self._fixed_samples, self._steps, self._padding_row = (
            lost._fixed_samples,
            batches,
            lost._padding_row,
        )

    def end(self, completed: bool) -> None:
        self._rows = None
        while self._window:
            self._cursor.release(self._window.pop().slices)
        self._cursor.end(completed)

    @property
    def is_exhausted(self) -> bool:
        return not self._window and not self._has_a_step()

    def _has_a_step(self) -> bool:
        if self._rows is None:
            return False
        if self._fixed_samples:
            return self._steps < self._steps_for(self._fixed_samples)
        return self._rows.rows_left >= self._least_rows

    def next(self) -> BatchSlices | None:
        """Return the next batch's slices, which the caller releases; None at the epoch's end."""
        shuffler, window = self._shuffler, self._window
        while len(window) < (_REORDER_WINDOW if shuffler else 1) and self._has_a_step():
            if batch := self._slice_step():
                window.append(batch)
        if not window:
            return None
        is_short = window[-1].rows < self._rules.batch_size  # It stays the last.
        return window.pop(shuffler.up_to(max(0, len(window) - is_short - 1)) if shuffler else 0)

    def _slice_step(self) -> BatchSlices | None:
        assert self._rows is not None
        later = max(0, self._fixed_samples - (self._steps + 1) * self._step_rows)
        slices: list[RowSlice] = []
        rows = 0
        try:
            while rows < self._step_rows:
                wanted = min(self._step_rows - rows, max(self._rows.rows_left - later, not rows))
                if not wanted or (part := self._rows.next(wanted)) is None:
                    break
                slices.append(part)
                rows += part.rows
            due = rows
            if self._fixed_samples:
                due = min(self._step_rows, self._fixed_samples - self._steps * self._step_rows)
            self._steps += 1
            if due < self._least_rows:
                return None
            if self._rules.group.size > 1:
                return self._share_of(slices, -(-due // self._rules.group.size))
            batch, slices = BatchSlices(slices, rows, [part.samples for part in slices]), []
            return batch
        finally:
            self._cursor.release(slices)

    def _share_of(self, slices: list[RowSlice], share: int) -> BatchSlices:
        if self._fixed_samples and self._padding_row is None and slices:
            self._padding_row = self._cursor.private_copy(slices[0].cut(0, 1))
        samples = [part.samples for part in slices]
        first = self._rules.group.rank * share
        mine = _between(slices, first, first + share)
        missing = share - sum(part.rows for part in mine)
        if not slices:  # All samples of this step were bad, so an earlier step had some.
            assert self._padding_row is not None
            slices = [self._padding_row]
        while missing:
            repeats = _between(slices, 0, missing)
            mine += (part._replace(is_padding=True) for part in repeats)
            missing -= sum(part.rows for part in repeats)
        return BatchSlices([self._cursor.share(part) for part in mine], share, samples)


def _between(slices: list[RowSlice], start: int, end: int) -> list[RowSlice]:
    """Return those rows of the slices."""
    found = []
    for part in slices:
        if start < part.rows and end > 0:
            found.append(part.cut(max(start, 0), min(end, part.rows)))
        start, end = start - part.rows, end - part.rows
    return found
