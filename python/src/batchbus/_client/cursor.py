"""Walks through the rows of an epoch's offers, so that any batch size can be cut from them."""

import collections
import itertools
import sys
import time
import warnings
from collections.abc import Callable, Iterable

from batchbus._batch.assembly import Assembly
from batchbus._batch.fields import Selection
from batchbus._batch.gather import Memory
from batchbus._batch.row_slice import Piece
from batchbus._client import producer_output
from batchbus._client.attachment import Attachment
from batchbus._client.reader_state import Bookmark
from batchbus._errors import Error, FellBehind, OptionError, SkippedSampleWarning, users_frame
from batchbus._protocol import batch_encoding, replies, requests
from batchbus._protocol.leases import lock

# What is left of a sequential source until its end has come, and of requested batches.
_UNKNOWN = sys.maxsize // 2


class RowCursor:
    def __init__(
        self, attachment: Attachment, bookmark: Bookmark, selection: Selection, whole: bool
    ) -> None:
        self.whole = whole  # Whether each of the producer's batches counts as one row.
        self.rows_left = 0  # The most that this epoch can still give.
        self.pass_number = 0  # That of the latest offer.
        self.while_waiting: Callable[[], None] | None = None  # For an epoch's first offer.
        self.skipped = attachment.welcome.skipped
        self.samples = attachment.welcome.outline.samples  # Of a whole epoch, bad ones too.
        # Those of all nodes, if the stream is one node's part. Its rows then have marks.
        self.job_samples = int(attachment.welcome.settings.get("job-samples", 0)) or None
        self._attachment = attachment
        self._bookmark = bookmark
        self._selection = selection
        self._outline = attachment.welcome.outline
        self._is_numbered = not (self._outline.sequential or self._outline.takes_requests)
        self._table = selection.pick(attachment.pool.table) if attachment.welcome.fields else None
        self._epoch = 0
        self._rows_seen = 0
        self._is_sized = False
        self._open: collections.deque[Piece] = collections.deque()

    def rows_of(self, samples: int) -> int:
        """Return how many rows that many of a numbered stream's samples count as."""
        return -(-samples // self._outline.batch_size) if self.whole else samples

    def begin(self, memory: Memory) -> None:
        self._memory = memory
        self._epoch += 1
        self._rows_seen = 0
        self._attachment.reading = True
        self.rows_left = self.rows_of(self.samples or 0) if self._is_numbered else _UNKNOWN
        had, least_pass = self._bookmark.begin(self.job_samples is not None)
        self._attachment.report(requests.samples(had) + requests.begin(self._epoch, least_pass))
        self._attachment.link.drain(lock)
        self._is_sized = not (had or self._outline.grows)
        while not self._is_sized:
            self._handle(self._receive())

    def end(self, completed: bool) -> None:
        """End the epoch, unless it has ended."""
        if self._attachment.reading:
            self._attachment.reading, self.rows_left = False, 0
            rest, self._open = self._open, collections.deque()
            with lock:
                self.release(rest)
                self._attachment.report(requests.end(completed))

    def is_at_its_end(self) -> bool:
        """Tell, without waiting, whether a sequential source's epoch has no more rows."""
        try:
            while not self._open and self.rows_left and (reply := self._attachment.link.poll()):
                self._handle(reply)
        except Error:
            return False
        return not self.rows_left

    def next(self, wanted: int) -> Piece | None:
        """Return up to that many rows; None at the end of the epoch."""
        while not self._open:
            if not self.rows_left:
                return None
            self._handle(self._receive())
        piece = self._open.popleft()
        if piece.rows > wanted:
            self._open.appendleft(piece.cut(wanted, piece.rows))
            piece = self.share(piece.cut(0, wanted))
        self.rows_left -= piece.rows
        return piece

    def share(self, piece: Piece) -> Piece:
        """Make that piece one more user of its block."""
        if piece.block is not None:
            with lock:
                self._attachment.leases.retain(piece.block)
        return piece

    def private_copy(self, piece: Piece) -> Piece:
        """Return the same rows, without a lease."""
        assembly = Assembly(self._memory, self.whole, private=True)
        content = self._memory.make(lambda: assembly.join([piece]))
        return piece._replace(block=None, content=content, start=0, end=piece.rows)

    def release(self, pieces: Iterable[Piece]) -> None:
        with lock:
            for piece in pieces:
                if piece.block is not None:
                    self._attachment.leases.release(piece.block)

    def _receive(self) -> replies.Reply:
        reply = self._attachment.link.poll()
        if reply is None:
            self._attachment.report()
            since_ns = time.monotonic_ns()
            reply = self._attachment.link.receive()
            self._attachment.leases.waited_ns += time.monotonic_ns() - since_ns
        return reply

    def _handle(self, reply: replies.Reply) -> None:
        if isinstance(reply, replies.Offer) and reply.epoch == self._epoch:
            self._take(reply)
        elif isinstance(reply, replies.FellBehind) and reply.epoch == self._epoch:
            raise FellBehind(reply.message)
        elif isinstance(reply, replies.Sized) and reply.epoch == self._epoch:
            self._is_sized, self.samples = True, reply.samples
            self.rows_left = self.rows_of(reply.owed)
        elif isinstance(reply, replies.Skipped):
            self.skipped = max(self.skipped, reply.total)
            if reply.message:
                warnings.warn(reply.message, SkippedSampleWarning, stacklevel=users_frame())
        elif isinstance(reply, replies.Warned):
            warnings.warn(reply.message, stacklevel=users_frame())
        elif isinstance(reply, replies.Output):
            producer_output.show(reply)
        elif self.while_waiting is not None and not self._rows_seen:
            self.while_waiting()

    def _take(self, offer: replies.Offer) -> None:
        leases, sequential = self._attachment.leases, self._outline.sequential
        with lock:
            leases.take(offer.block)
        try:
            for piece in [] if sequential and not offer.remaining else self._pieces_of(offer):
                # If memory is short, the next offer may need this very block.
                self._open.append(self.share(piece) if offer.viewable else self.private_copy(piece))
        finally:
            with lock:
                leases.release(offer.block)
        later = self.rows_of(offer.remaining) if self._is_numbered else offer.remaining and _UNKNOWN
        self.pass_number = offer.pass_number
        self.rows_left = later + sum(piece.rows for piece in self._open)
        self._bookmark.saw_pass(offer.pass_number)
        if bad := offer.samples[len(offer.picks) :]:
            self._bookmark.mark([bad])
        self._rows_seen += offer.rows
        self._attachment.longest_epoch = max(self._attachment.longest_epoch, self._rows_seen)

    def _pieces_of(self, offer: replies.Offer) -> list[Piece]:
        """Return a piece for each run of neighbouring rows."""
        whole, picks = self._block_of(offer), offer.picks
        if not self._is_numbered:
            return [whole] if whole.rows else []
        if self.whole or not picks:
            return [whole._replace(samples=offer.samples)] if picks else []
        cuts = [0, len(picks)]
        if picks[-1] - picks[0] >= len(picks):
            cuts[1:1] = [at for at in range(1, len(picks)) if picks[at] != picks[at - 1] + 1]
        block, content, first = whole[:3]
        return [
            Piece(block, content, first + picks[a], first + picks[b - 1] + 1, 0, offer.samples[a:b])
            for a, b in itertools.pairwise(cuts)
        ]

    def _block_of(self, offer: replies.Offer) -> Piece:
        if self._table is not None:
            start = offer.block * self._attachment.welcome.rows_per_block
            return Piece(offer.block, self._table, start, start + offer.rows)
        parcel = batch_encoding.unpack(self._attachment.pool.bytes, offer.offset)
        if parcel.why_not_rows and not self.whole:
            raise OptionError(
                f"this stream's batches cannot be cut to a batch_size: {parcel.why_not_rows}. "
                "Leave batch_size out to get whole batches"
            )
        content = self._selection.pick(parcel.root)
        return Piece(offer.block, content, 0, 1 if self.whole else parcel.rows, parcel.rows)
