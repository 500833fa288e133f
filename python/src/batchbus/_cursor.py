"""Walks through the rows of an epoch's offers, so that any batch size can be cut from them."""

import sys
import warnings
from collections.abc import Iterable

from batchbus import _parcel, _wire
from batchbus._assembly import private_copy
from batchbus._attachment import Attachment, lock
from batchbus._errors import Error, FellBehind, OptionError, SkippedSampleWarning, users_frame
from batchbus._fields import Selection
from batchbus._piece import Piece

# What is left of a sequential source until its end has come.
_UNKNOWN = sys.maxsize // 2


class RowCursor:
    def __init__(self, attachment: Attachment, selection: Selection, whole: bool) -> None:
        self.whole = whole  # Whether each of the producer's batches counts as one row.
        self.rows_left = 0  # The most that this epoch can still give.
        self.skipped = attachment.welcome.skipped
        self._attachment = attachment
        self._selection = selection
        self._outline = attachment.welcome.outline
        self._table = selection.pick(attachment.pool.table) if attachment.welcome.fields else None
        self._epoch = 0
        self._rows_seen = 0
        self._open: Piece | None = None

    def begin(self) -> None:
        self._epoch += 1
        self._rows_seen = 0
        self._attachment.reading = True
        self.rows_left = _UNKNOWN if self._outline.sequential else self._outline.samples or 0
        self._attachment.report(_wire.begin(self._epoch))

    def end(self, completed: bool) -> None:
        """End the epoch, unless it has ended."""
        if self._attachment.reading:
            self._attachment.reading, self.rows_left = False, 0
            rest, self._open = self._open, None
            with lock:
                self.release([rest] if rest else [])
                self._attachment.report(_wire.end(completed))

    def is_at_its_end(self) -> bool:
        """Tell, without waiting, whether a sequential source's epoch has no more rows."""
        try:
            while self._open is None and self.rows_left and (reply := self._attachment.link.poll()):
                self._handle(reply)
        except Error:
            return False
        return not self.rows_left

    def next(self, wanted: int) -> Piece | None:
        """Return up to that many rows; None at the end of the epoch."""
        while self._open is None:
            if not self.rows_left:
                return None
            self._handle(self._receive())
        piece = self._open
        if piece.rows <= wanted:
            self._open = None
        else:
            self._open = piece.cut(wanted, piece.rows)
            piece = self.share(piece.cut(0, wanted))
        self.rows_left -= piece.rows
        return piece

    def share(self, piece: Piece) -> Piece:
        """Make that piece one more user of its block."""
        if piece.block is not None:
            with lock:
                self._attachment.leases.retain(piece.block)
        return piece

    def release(self, pieces: Iterable[Piece]) -> None:
        with lock:
            for piece in pieces:
                if piece.block is not None:
                    self._attachment.leases.release(piece.block)

    def _receive(self) -> _wire.Reply:
        reply = self._attachment.link.poll()
        if reply is None:
            self._attachment.report()
            reply = self._attachment.link.receive()
        return reply

    def _handle(self, reply: _wire.Reply) -> None:
        if isinstance(reply, _wire.Offer) and reply.epoch == self._epoch:
            self._take(reply)
        elif isinstance(reply, _wire.FellBehind) and reply.epoch == self._epoch:
            raise FellBehind(reply.message)
        elif isinstance(reply, _wire.Skipped):
            self.skipped = max(self.skipped, reply.total)
            if reply.message:
                warnings.warn(reply.message, SkippedSampleWarning, stacklevel=users_frame())

    def _take(self, offer: _wire.Offer) -> None:
        leases, sequential = self._attachment.leases, self._outline.sequential
        with lock:
            leases.take(offer.block)
        try:
            piece = None if sequential and not offer.remaining else self._piece_of(offer)
            if piece is not None and piece.rows:
                # If memory is short, the next offer may need this very block.
                self._open = (
                    self.share(piece) if offer.viewable else private_copy(piece, self.whole)
                )
        finally:
            with lock:
                leases.release(offer.block)
        later = _UNKNOWN if sequential and offer.remaining else offer.remaining
        self.rows_left = later + (piece.rows if piece else 0)
        self._rows_seen += offer.rows
        self._attachment.longest_epoch = max(self._attachment.longest_epoch, self._rows_seen)

    def _piece_of(self, offer: _wire.Offer) -> Piece:
        if self._table is not None:
            start = offer.block * self._attachment.welcome.rows_per_block
            return Piece(offer.block, self._table, start, start + offer.rows)
        parcel = _parcel.unpack(self._attachment.pool.bytes, offer.offset)
        if parcel.why_not_rows and not self.whole:
            raise OptionError(
                f"this stream's batches cannot be cut to a batch_size: {parcel.why_not_rows}. "
                "Leave batch_size out to get whole batches"
            )
        content = self._selection.pick(parcel.root)
        return Piece(offer.block, content, 0, 1 if self.whole else parcel.rows, parcel.rows)
