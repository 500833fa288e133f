"""Decides which rows make each of a consumer's batches.

Every rank of a group walks through all rows, a step of the whole group at a time, and keeps its
share. The ranks see the same offers, so they agree without a word.
"""

import random
from typing import NamedTuple

from batchbus._batch.gather import Memory
from batchbus._batch.row_slice import Piece
from batchbus._client.cursor import RowCursor
from batchbus._client.offset_rows import Rotation
from batchbus._protocol.replies import Outline
from batchbus._protocol.requests import Group

_REORDER_WINDOW = 4


class Rules(NamedTuple):
    batch_size: int  # 1 for whole batches.
    drop_last: bool
    group: Group
    offset: int
    shuffler: random.Random | None


class Hand(NamedTuple):
    pieces: list[Piece]
    rows: int
    padding: int  # How many of the last rows are repeats.
    samples: list[tuple[int, ...]]  # Those of all ranks.


class Dealer:
    def __init__(self, cursor: RowCursor, outline: Outline, rules: Rules) -> None:
        self._cursor = cursor
        self._outline = outline
        self._rules = rules
        self._step_rows = rules.batch_size * rules.group.size
        self._least_rows = self._step_rows if rules.drop_last else 1
        # A group's steps are fixed in advance where they can be: bad samples leave gaps in them.
        self._has_fixed_steps = rules.group.size > 1 and not outline.sequential
        self._fixed_samples = 0
        self._rows: Rotation | None = None
        self._steps = 0
        self._window: list[Hand] = []
        self._spare: Piece | None = None

    def batch_count(self) -> int | None:
        cursor = self._cursor
        if cursor.whole and self._outline.sequential:
            rows = self._outline.batches
        else:
            rows = cursor.samples and cursor.rows_of(cursor.samples)
        if rows is None:
            return None
        return self._steps_for(rows if self._has_fixed_steps else rows - self._cursor.skipped)

    def _steps_for(self, rows: int) -> int:
        return (rows + self._step_rows - self._least_rows) // self._step_rows

    def begin(self, memory: Memory) -> None:
        self._cursor.begin(memory)
        self._rows = Rotation(self._cursor, self._rules.offset)
        self._fixed_samples = self._cursor.rows_left if self._has_fixed_steps else 0
        self._steps = 0

    def continue_from(self, lost: "Dealer", batches: int) -> None:
        """Go on with the steps of a dealer whose server has died, after that many batches."""
        self._fixed_samples, self._steps, self._spare = lost._fixed_samples, batches, lost._spare

    def end(self, completed: bool) -> None:
        self._rows = None
        while self._window:
            self._cursor.release(self._window.pop().pieces)
        self._cursor.end(completed)

    @property
    def is_spent(self) -> bool:
        return not self._window and not self._has_a_step()

    def _has_a_step(self) -> bool:
        if self._rows is None:
            return False
        if self._fixed_samples:
            return self._steps < self._steps_for(self._fixed_samples)
        return self._rows.rows_left >= self._least_rows

    def next(self) -> Hand | None:
        """Return the next batch's pieces, which the caller releases; None at the epoch's end."""
        shuffler, window = self._rules.shuffler, self._window
        while len(window) < (_REORDER_WINDOW if shuffler else 1) and self._has_a_step():
            if hand := self._deal():
                window.append(hand)
        if not window:
            return None
        is_short = window[-1].rows < self._rules.batch_size  # It stays the last.
        return window.pop(shuffler.randrange(max(1, len(window) - is_short)) if shuffler else 0)

    def _deal(self) -> Hand | None:
        assert self._rows is not None
        later = max(0, self._fixed_samples - (self._steps + 1) * self._step_rows)
        pieces: list[Piece] = []
        rows = 0
        try:
            while rows < self._step_rows:
                wanted = min(self._step_rows - rows, max(self._rows.rows_left - later, not rows))
                if not wanted or (piece := self._rows.next(wanted)) is None:
                    break
                pieces.append(piece)
                rows += piece.rows
            due = rows
            if self._fixed_samples:
                due = min(self._step_rows, self._fixed_samples - self._steps * self._step_rows)
            self._steps += 1
            if due < self._least_rows:
                return None
            if self._rules.group.size > 1:
                return self._share_of(pieces, -(-due // self._rules.group.size))
            hand, pieces = Hand(pieces, rows, 0, [piece.samples for piece in pieces]), []
            return hand
        finally:
            self._cursor.release(pieces)

    def _share_of(self, pieces: list[Piece], share: int) -> Hand:
        if self._fixed_samples and self._spare is None and pieces:
            self._spare = self._cursor.private_copy(pieces[0].cut(0, 1))
        samples = [piece.samples for piece in pieces]
        first = self._rules.group.rank * share
        mine = _between(pieces, first, first + share)
        padding = missing = share - sum(piece.rows for piece in mine)
        if not pieces:  # All samples of this step were bad, so an earlier step had some.
            assert self._spare is not None
            pieces = [self._spare]
        while missing:
            repeats = _between(pieces, 0, missing)
            mine += repeats
            missing -= sum(piece.rows for piece in repeats)
        return Hand([self._cursor.share(piece) for piece in mine], share, padding, samples)


def _between(pieces: list[Piece], start: int, end: int) -> list[Piece]:
    """Return those rows of the pieces."""
    found = []
    for piece in pieces:
        if start < piece.rows and end > 0:
            found.append(piece.cut(max(start, 0), min(end, piece.rows)))
        start, end = start - piece.rows, end - piece.rows
    return found
