"""Cuts a stream into epochs and batches."""

import threading
from typing import Any

from numpy.typing import NDArray

from batchbus._assembly import assemble
from batchbus._attachment import Attachment
from batchbus._cursor import RowCursor
from batchbus._errors import Error, StreamClosed


class Pass:
    """How far one loop over the consumer has come."""

    started = False
    finished = False
    batches = 0


class Reader:
    def __init__(
        self, attachment: Attachment, fields: list[int], batch_size: int, drop_last: bool
    ) -> None:
        self._attachment = attachment
        self._cursor = RowCursor(attachment)
        self._fields = fields
        self._batch_size = batch_size
        self._least_rows = batch_size if drop_last else 1
        self._current: Pass | None = None
        self._closed = False
        self._turn = threading.Lock()  # Held while a batch is awaited.

    def batch_count(self) -> int:
        return (self._cursor.good_samples + self._batch_size - self._least_rows) // self._batch_size

    def read(self, loop: Pass) -> list[NDArray[Any]] | None:
        """Return the next batch of that pass, or None at its end."""
        if loop.finished:
            return None
        if self._attachment.inherited:
            raise Error("this consumer belongs to the parent process. Make a new one after a fork")
        with self._turn:
            self._enter(loop)
            cursor, arrays = self._cursor, None
            try:
                if cursor.rows_left >= self._least_rows:
                    most = min(self._batch_size, cursor.rows_left)
                    arrays = assemble(
                        self._attachment, cursor, self._fields, most, self._least_rows
                    )
                    loop.batches += arrays is not None
                if cursor.rows_left < self._least_rows:
                    loop.finished = True
                    cursor.end(completed=True)
                self._attachment.report()
            except BaseException:
                self._end_epoch()  # Rows were lost with the batch, so this epoch cannot go on.
                raise
            return arrays

    def _enter(self, loop: Pass) -> None:
        if self._closed:
            raise StreamClosed("this consumer is closed. Make a new one")
        if not loop.started:
            self._end_epoch()
            loop.started, self._current = True, loop
            self._cursor.begin()
        elif loop is not self._current:
            raise Error(
                "this pass was ended by an error or a later pass. Use one consumer for each loop"
            )

    def abandon(self, loop: Pass) -> None:
        """End a pass that nobody can continue, so that nobody waits for it. Safe in a finalizer."""

        def end() -> None:
            # Whoever has the turn is starting a new pass or closing, which ends this one anyway.
            if self._turn.acquire(blocking=False):
                if loop is self._current:
                    self._end_epoch()
                self._turn.release()

        if loop.started and not loop.finished:
            self._attachment.later(end)

    def close(self) -> None:
        if self._attachment.inherited:
            return
        self._attachment.link.stop_receiving()
        if self._turn.locked():
            self.close_later()  # This may be a signal handler that interrupted a read.
        else:
            self._close_in_turn()

    def close_later(self) -> None:
        """Safe in a finalizer."""
        self._attachment.later(self._close_in_turn)

    def _close_in_turn(self) -> None:
        with self._turn:
            if not self._closed:
                self._closed = True
                self._end_epoch()
                self._attachment.detach()

    def _end_epoch(self) -> None:
        if self._current is not None:
            self._cursor.end(completed=self._current.batches >= self.batch_count())
            self._current = None
