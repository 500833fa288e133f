"""Walks through the rows of an epoch's offers, so that any batch size can be cut from them."""

import collections
import functools
import itertools
import sys
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from batchbus._batch.assembly import BatchAssembly
from batchbus._batch.fields import FieldSelection
from batchbus._batch.gather import TensorMemory
from batchbus._batch.row_slice import RowSlice
from batchbus._client import producer_output
from batchbus._client.attachment import Attachment
from batchbus._client.notices import Notices
from batchbus._client.reader_state import ReaderState
from batchbus._client.selection import Selection
from batchbus._errors import Error, FellBehind, OptionError, SkippedSampleWarning
from batchbus._protocol import batch_encoding, replies, requests
from batchbus._protocol.leases import lock

# What is left of a sequential source until its end has come, and of requested batches.
_UNKNOWN = sys.maxsize // 2

_Answer = TypeVar("_Answer")


class RowCursor:
    def __init__(
        self, attachment: Attachment, selection: FieldSelection, whole: bool, notices: Notices
    ) -> None:
        self.whole = whole  # Whether each of the producer's batches counts as one row.
        self.rows_left = 0  # The most that this epoch can still give.
        self.pass_number = 0  # That of the latest offer.
        self.while_waiting: Callable[[], None] | None = None  # For an epoch's first offer.
        self.skipped = attachment.welcome.skipped
        self.samples = attachment.welcome.epoch_info.samples  # Of a whole epoch, bad ones too.
        shard = attachment.welcome.info.shard
        self.job_samples = None if shard is None else shard.job_samples  # Those of all nodes.
        self.source_samples = 0  # As of the latest word of the server; 0 before any.
        self._next_size: replies.EpochSize | None = None
        self._sent = attachment.selection  # The one that the server has.
        self._parts: list[bytes] = []
        # Frames of the next epoch, which another rank has begun.
        self._early: collections.deque[replies.Reply] = collections.deque()
        self._attachment = attachment
        self._notices = notices
        self._selection = selection
        self._epoch_info = attachment.welcome.epoch_info
        self._is_numbered = not (self._epoch_info.sequential or self._epoch_info.takes_requests)
        self._table = selection.pick(attachment.pool.table) if attachment.welcome.fields else None
        self._epoch = 0
        self._rows_seen = 0
        self._is_sized = False
        self._open: collections.deque[RowSlice] = collections.deque()
        self._bad: list[tuple[int, ...]] = []
        self._highest_pass: int | None = None

    def rows_of(self, samples: int) -> int:
        """Return how many rows that many of a numbered stream's samples count as."""
        return -(-samples // self._epoch_info.batch_size) if self.whole else samples

    def begin(self, memory: TensorMemory, state: ReaderState) -> None:
        self._memory, self._state = memory, state
        self._epoch += 1
        self._rows_seen = 0
        self.take_seen()
        self._attachment.reading = True
        self.rows_left = _UNKNOWN
        request = state.begin(self._epoch, self._attachment.welcome.info.shard is not None)
        self._select(self._attachment.selection if state.selection is None else state.selection)
        self._attachment.report(request)
        self._attachment.link.drain(lock)
        self._is_sized = not self._is_numbered
        while not self._is_sized:
            self._handle(self._receive())

    def _select(self, wanted: Selection) -> None:
        if wanted != self._sent:
            frames = requests.with_payload(wanted.encode(), requests.select())
            with lock:
                self._attachment.link.send(frames)
                self._sent = wanted
            self._attachment.link.drain(lock)

    def expect(self, size: replies.EpochSize, is_later: bool) -> None:
        """Epochs have that size: from now on, or from the end of the one that is under way."""
        self._next_size = size if is_later else None
        if not is_later:
            self._resize(size)

    def _resize(self, size: replies.EpochSize) -> None:
        self.samples, self.skipped = size.samples, size.skipped
        self.job_samples = self.job_samples and size.job_samples
        self.source_samples = max(self.source_samples, size.source_samples)

    def ask(self, request: bytes, kind: type[_Answer]) -> tuple[_Answer, bytes]:
        """Send a request between two epochs, and return its answer with the payload."""
        self._attachment.report(request)
        self._attachment.link.drain(lock)
        while not isinstance(reply := self._attachment.link.receive(), kind):
            if isinstance(reply, replies.Sized):
                marks = replies.Part(self._take_payload())
                self._early += [marks, reply] if reply.epoch > self._epoch else []
            elif isinstance(reply, replies.Offer | replies.FellBehindNotice):
                self._early += [reply] if reply.epoch > self._epoch else []
            else:
                self._handle(reply)
        if isinstance(reply, replies.Looked):
            self.source_samples = reply.source_samples
        return reply, self._take_payload()

    def _take_payload(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)

    def end(self, completed: bool) -> None:
        """End the epoch, unless it has ended."""
        if self._attachment.reading:
            self._attachment.reading, self.rows_left = False, 0
            rest, self._open = self._open, collections.deque()
            with lock:
                self.release(rest)
                self._attachment.report(requests.end(completed))
            if self._next_size is not None:
                self.expect(self._next_size, is_later=False)

    def take_seen(self) -> tuple[list[tuple[int, ...]], int | None]:
        """Return the bad samples and the highest pass of the offers since the last call."""
        seen, self._bad, self._highest_pass = (self._bad, self._highest_pass), [], None
        return seen

    def is_at_its_end(self) -> bool:
        """Tell, without waiting, whether a sequential source's epoch has no more rows."""
        try:
            while not self._open and self.rows_left and (reply := self._attachment.link.poll()):
                self._handle(reply)
        except Error:
            return False
        return not self.rows_left

    def next(self, wanted: int) -> RowSlice | None:
        """Return up to that many rows; None at the end of the epoch."""
        while not self._open:
            if not self.rows_left:
                return None
            self._handle(self._receive())
        part = self._open.popleft()
        if part.rows > wanted:
            self._open.appendleft(part.cut(wanted, part.rows))
            part = self.share(part.cut(0, wanted))
        self.rows_left -= part.rows
        return part

    def share(self, part: RowSlice) -> RowSlice:
        """Make that slice one more user of its block."""
        if part.block is not None:
            with lock:
                self._attachment.leases.retain(part.block)
        return part

    def private_copy(self, part: RowSlice) -> RowSlice:
        """Return the same rows, without a lease."""
        assembly = BatchAssembly(self._memory, self.whole, private=True)
        content = self._memory.make(lambda: assembly.join([part]))
        return part._replace(block=None, content=content, start=0, end=part.rows)

    def release(self, slices: Iterable[RowSlice]) -> None:
        with lock:
            for part in slices:
                if part.block is not None:
                    self._attachment.leases.release(part.block)

    def _receive(self) -> replies.Reply:
        reply = self._early.popleft() if self._early else self._attachment.link.poll()
        if reply is None:
            self._attachment.report()
            since_ns = time.monotonic_ns()
            reply = self._attachment.link.receive()
            if not self._notices.are_held:  # Otherwise the loop may not be waiting.
                self._attachment.leases.waited_ns += time.monotonic_ns() - since_ns
        return reply

    def _handle(self, reply: replies.Reply) -> None:
        if isinstance(reply, replies.Offer) and reply.epoch == self._epoch:
            self._take(reply)
        elif isinstance(reply, replies.FellBehindNotice) and reply.epoch == self._epoch:
            raise FellBehind(reply.message)
        elif isinstance(reply, replies.Part):
            self._parts.append(reply.content)
        elif isinstance(reply, replies.Sized):
            self._take_size(reply, self._take_payload())
        elif isinstance(reply, replies.Skipped):
            self.skipped = reply.total
            if reply.message:
                self._notices.warn(reply.message, SkippedSampleWarning)
        elif isinstance(reply, replies.Warned):
            self._notices.warn(reply.message)
        elif isinstance(reply, replies.Output):
            self._notices.post(functools.partial(producer_output.show, reply))
        elif self.while_waiting is not None and not self._rows_seen:
            self.while_waiting()

    def _take_size(self, size: replies.Sized, marks: bytes) -> None:
        if size.epoch == self._epoch:
            self._is_sized, self.rows_left = True, self.rows_of(size.owed)
            self._resize(size.whole)
            self._state.take_marks(marks)

    def _take(self, offer: replies.Offer) -> None:
        leases, sequential = self._attachment.leases, self._epoch_info.sequential
        with lock:
            leases.take(offer.block)
        try:
            for part in [] if sequential and not offer.remaining else self._slices_of(offer):
                # If memory is short, the next offer may need this very block.
                self._open.append(self.share(part) if offer.viewable else self.private_copy(part))
        finally:
            with lock:
                leases.release(offer.block)
        later = self.rows_of(offer.remaining) if self._is_numbered else offer.remaining and _UNKNOWN
        self.pass_number = offer.pass_number
        self.rows_left = later + sum(part.rows for part in self._open)
        self._highest_pass = max(self._highest_pass or 0, offer.pass_number)
        if bad := offer.samples[len(offer.picks) :]:
            self._bad.append(bad)
        self._rows_seen += offer.rows
        self._attachment.longest_epoch = max(self._attachment.longest_epoch, self._rows_seen)

    def _slices_of(self, offer: replies.Offer) -> list[RowSlice]:
        """Return a slice for each run of neighbouring rows. Each row of padding is its own."""
        whole, picks, padding = self._block_of(offer), offer.picks, offer.padding
        if not self._is_numbered:
            return [whole] if whole.rows else []
        if self.whole or not picks:
            return [whole._replace(samples=offer.samples)] if picks else []
        cuts = [0, len(picks)]
        if picks[-1] - picks[0] >= len(picks) or padding:
            pairs = enumerate(itertools.pairwise(picks), 1)
            cuts[1:1] = [at for at, (a, b) in pairs if b != a + 1 or a in padding or b in padding]
        block, content, first = whole[:3]
        return [
            RowSlice(
                block,
                content,
                first + picks[a],
                first + picks[b - 1] + 1,
                0,
                offer.samples[a:b],
                picks[a] in padding,
            )
            for a, b in itertools.pairwise(cuts)
        ]

    def _block_of(self, offer: replies.Offer) -> RowSlice:
        if self._table is not None:
            start = offer.block * self._attachment.welcome.rows_per_block
            return RowSlice(offer.block, self._table, start, start + offer.rows)
        encoded = batch_encoding.decode_batch(self._attachment.pool.bytes, offer.offset)
        if encoded.why_not_rows and not self.whole:
            raise OptionError(
                f"this stream's batches cannot be cut to a batch_size: {encoded.why_not_rows}. "
                "Leave batch_size out to get whole batches"
            )
        content = self._selection.pick(encoded.root)
        return RowSlice(offer.block, content, 0, 1 if self.whole else encoded.rows, encoded.rows)
