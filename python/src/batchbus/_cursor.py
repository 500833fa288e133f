"""Walks through the rows of an epoch's offers, so that any batch size can be cut from them."""

import warnings

from batchbus import _wire
from batchbus._attachment import Attachment, lock
from batchbus._errors import SkippedSampleWarning
from batchbus._pool import Piece

# From here, past the assembly, the reader and the iterator, to the user's loop.
_USERS_FRAME = 6


class RowCursor:
    def __init__(self, attachment: Attachment) -> None:
        self.epoch = 0
        self.reading = False
        self.rows_left = 0  # The most that this epoch can still give.
        self._attachment = attachment
        self._skipped = attachment.welcome.skipped
        self._open: Piece | None = None

    @property
    def good_samples(self) -> int:
        """The samples in an epoch, without the bad ones that are known."""
        return self._attachment.welcome.samples - self._skipped

    def begin(self) -> None:
        self.epoch += 1
        self.reading = True
        self.rows_left = self._attachment.welcome.samples
        self._attachment.report(_wire.begin(self.epoch))

    def end(self, completed: bool) -> None:
        """End the epoch, unless it has ended."""
        if self.reading:
            self.reading, self.rows_left = False, 0
            rest, self._open = self._open, None
            with lock:
                if rest is not None:
                    self._attachment.leases.release(rest.block)
                self._attachment.report(_wire.end(completed))

    def next(self, wanted: int) -> Piece | None:
        """Return up to that many rows, with a use of their lease; None at the end of the epoch."""
        while self._open is None:
            if not self.rows_left:
                return None
            self._open_offer()
        block, start, end, viewable = piece = self._open
        if end - start <= wanted:
            self._open = None
        else:
            with lock:
                self._attachment.leases.retain(block)
            self._open = Piece(block, start + wanted, end, viewable)
            piece = Piece(block, start, start + wanted, viewable)
        self.rows_left -= piece.end - start
        return piece

    def _open_offer(self) -> None:
        attachment = self._attachment
        reply = attachment.link.poll()
        if reply is None:
            attachment.report()
            reply = attachment.link.receive()
        if isinstance(reply, _wire.Offer) and reply.epoch == self.epoch:
            with lock:
                attachment.leases.take(reply.block)
                if reply.rows:
                    start = reply.block * attachment.welcome.rows_per_block
                    self._open = Piece(reply.block, start, start + reply.rows, reply.viewable)
                else:
                    attachment.leases.release(reply.block)
            self.rows_left = reply.rows + reply.remaining
        elif isinstance(reply, _wire.Skipped):
            self._skipped = max(self._skipped, reply.total)
            if reply.message:
                warnings.warn(reply.message, SkippedSampleWarning, stacklevel=_USERS_FRAME)
