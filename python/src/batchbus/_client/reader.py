"""Takes a consumer through its passes, and keeps its state in step with what the loop has had."""

import collections
import copy
import itertools
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from batchbus._client.attachment import Attachment
from batchbus._client.batch_maker import END, BatchFormat, BatchMaker, ReadyBatch
from batchbus._client.cursor import RowCursor
from batchbus._client.notices import Notices
from batchbus._client.options import Options
from batchbus._client.prefetcher import BATCHES_AHEAD, Prefetcher
from batchbus._client.reader_state import ReaderState
from batchbus._client.slicer import BatchSlicer, SlicingRules
from batchbus._errors import Error, OptionError, StreamClosed
from batchbus._protocol import replies, requests
from batchbus._protocol.leases import lock

_CLOSE_PATIENCE_S = 2

_Answer = TypeVar("_Answer")


class Iteration:
    """How far one loop over the consumer has come."""

    def __init__(self) -> None:
        self.started = False
        self.finished = False
        self.batches = 0
        self.slicer: BatchSlicer | None = None  # The one that gave its latest batch.
        self.requests: collections.deque[bytes] = collections.deque()  # For its next batches.
        self.requests_sent = 0
        self.while_waiting: Callable[[], None] | None = None  # For its first batch.


class Reader:
    def __init__(
        self,
        name: str,
        attachment: Attachment,
        state: ReaderState,
        batch_size: int | None,
        group: requests.Group,
        slicing: requests.Slicing,
        options: Options,
    ) -> None:
        self.welcome = welcome = attachment.welcome
        self.group = group
        self.completed_epochs = 0
        self.is_closed = False
        self._state = state
        self._attachment = attachment
        self._notices = Notices()
        self._maker = BatchMaker(name, attachment, options, self._notices)
        self._prefetcher: Prefetcher | None = None
        batch_size = batch_size and int(batch_size)
        whole = _takes_whole_batches(name, welcome.epoch_info, batch_size)
        self.batch_size = batch_size or welcome.epoch_info.batch_size or None
        self._cursor = RowCursor(attachment, self._maker.selection, whole, self._notices)
        rules = SlicingRules(1 if whole else self.batch_size or 1, group, slicing)
        self._slicer = BatchSlicer(self._cursor, welcome.epoch_info, rules)
        self._current: Iteration | None = None
        self._ended_batches: int | None = None
        self._read_lock = threading.Lock()  # Held while a batch is awaited.

    def batch_count(self) -> int | None:
        return self._slicer.batch_count()

    def batches_of_latest_pass(self) -> int | None:
        """Unlike batch_count, it does not turn to the next epoch with the last batch."""
        return self._ended_batches if self._current is None else self.batch_count()

    @property
    def pass_number(self) -> int:
        return self._cursor.pass_number

    @property
    def job_samples(self) -> int | None:
        """Those of an epoch on all nodes, if the job has several."""
        return self._cursor.job_samples

    @property
    def source_samples(self) -> int:
        return self._cursor.source_samples

    def expect(self, size: replies.EpochSize, is_next: bool) -> None:
        """The next epoch has that size, or else the one that the state is in."""
        is_in_one = self._current is not None or self._state.is_in_an_epoch
        self._cursor.expect(size, is_later=is_next and is_in_one)

    def ask(self, request: bytes, kind: type[_Answer]) -> tuple[_Answer, bytes]:
        """End any pass, and return the server's answer to that request, with its payload."""
        self._require_own_process()
        with self._read_lock:
            self._require_open()
            self._end_epoch()
            return self._cursor.ask(request, kind)

    def _require_own_process(self) -> None:
        if self._attachment.inherited:
            raise Error("this consumer belongs to the parent process. Make a new one after a fork")

    def _require_open(self) -> None:
        if self.is_closed:
            raise StreamClosed("this consumer is closed. Make a new one")

    @property
    def is_lost(self) -> bool:
        return self._attachment.link.is_lost

    def sample_count(self) -> int | None:
        samples = self._cursor.samples
        return None if samples is None else samples - self._cursor.skipped

    @property
    def can_be_replaced(self) -> bool:
        """Whether its server has died, and another could go on with the epoch."""
        # What a view on a GPU showed after that death is unknown, so its loop must be told.
        had_views = self._maker.has_given_gpu_views
        return self.is_lost and not (self.welcome.epoch_info.sequential or had_views)

    def read(self, iteration: Iteration, form: BatchFormat) -> Any:
        """Return the next batch of that pass, or END."""
        if iteration.finished:
            return END
        self._require_own_process()
        with self._read_lock:
            starts = self._enter(iteration)
            try:
                if starts:
                    self._begin(iteration, form)
                if iteration.requests:
                    self._request(iteration, again=starts)
                ready = self._next(iteration)
                self._record(ready, iteration)
                if ready.is_last:
                    iteration.finished = True
                    self._end_epoch(completed=True)
                self._attachment.report()
            except BaseException:
                self._end_epoch(completed=False)  # Rows were lost, so this epoch cannot go on.
                raise
            return ready.batch

    def _begin(self, iteration: Iteration, form: BatchFormat) -> None:
        state = self._state
        memory = self._maker.begin(form, state.epoch, state.batches if state.resumes else 0)
        self._cursor.while_waiting = iteration.while_waiting
        self._slicer.begin(memory, state)
        if iteration.slicer is not None:
            self._slicer.continue_from(iteration.slicer, iteration.batches)
        if (enter_thread := self._maker.enter_thread) is not None:
            self._notices.are_held = True
            self._prefetcher = Prefetcher(self._attachment.link, self._make_ahead, enter_thread)
            self._prefetcher.start()

    def _make_ahead(self) -> ReadyBatch:
        ready = self._maker.make(self._slicer, self._cursor)
        self._attachment.report()
        return ready

    def _next(self, iteration: Iteration) -> ReadyBatch:
        if self._prefetcher is None:
            return self._maker.make(self._slicer, self._cursor)
        ahead = BATCHES_AHEAD
        if self.welcome.epoch_info.takes_requests:
            ahead = min(ahead, len(iteration.requests) - 1)
        since_ns = time.monotonic_ns()
        try:
            ready = self._prefetcher.take(ahead, self._notices.show)
        finally:
            self._attachment.leases.waited_ns += time.monotonic_ns() - since_ns
            self._notices.show()
        if not self._maker.hand_over(ready):
            self._prefetcher.stop()
            self._attachment.link.raise_ending()
        return ready

    def _record(self, ready: ReadyBatch, iteration: Iteration) -> None:
        if ready.pass_number is not None:
            self._state.saw_pass(ready.pass_number)
        self._state.mark(ready.samples)
        if ready.batch is not END:
            self._state.batches += 1
            iteration.batches, iteration.slicer = iteration.batches + 1, self._slicer
            if iteration.requests:
                iteration.requests.popleft()
                iteration.requests_sent -= 1

    def _request(self, iteration: Iteration, again: bool) -> None:
        if unsent := [
            *itertools.islice(iteration.requests, 0 if again else iteration.requests_sent, None)
        ]:
            iteration.requests_sent = len(iteration.requests)
            self._attachment.report(b"".join(unsent))
            self._attachment.link.drain(lock)

    def finish(self, iteration: Iteration, completed: bool) -> None:
        """End a pass now: its sampler has run out, or its job goes on without the stream."""
        with self._read_lock:
            iteration.finished = True
            if iteration is self._current:
                self._end_epoch(completed)

    def _enter(self, iteration: Iteration) -> bool:
        """Return whether that pass starts here."""
        self._require_open()
        if not iteration.started:
            self._end_epoch()
            iteration.started, self._current = True, iteration
            return True
        if iteration is not self._current:
            raise Error(
                "this pass was ended by an error or a later pass. Use one consumer for each loop"
            )
        return False

    def snapshot(self) -> ReaderState:
        """A signal handler may call this in the middle of a read, so it waits for none."""
        state = copy.copy(self._state)
        if self._read_lock.acquire(blocking=False):
            try:
                if self._current is not None and self._had_every_batch(self._current):
                    state.complete_epoch()
            finally:
                self._read_lock.release()
        return state

    def restore(self, state: ReaderState) -> None:
        with self._read_lock:
            self._end_epoch()
            vars(self._state).update(vars(copy.copy(state)))

    def abandon(self, iteration: Iteration) -> None:
        """End a pass that nobody can continue, so that nobody waits for it. Safe in a finalizer."""

        def end() -> None:
            # Whoever holds the lock is starting a new pass or closing, which ends this one anyway.
            if self._read_lock.acquire(blocking=False):
                if iteration is self._current:
                    self._end_epoch()
                self._read_lock.release()

        if iteration.started and not iteration.finished:
            self._attachment.defer(end)

    def close(self, retires: bool = False) -> None:
        if self._attachment.inherited:
            return
        prefetcher = self._prefetcher  # A finalizer may call this while that thread needs its lock.
        if self._read_lock.locked() or (prefetcher and not prefetcher.stop(_CLOSE_PATIENCE_S)):
            self._attachment.link.stop_receiving()
            self.close_later()  # This may be a signal handler that interrupted a read.
        else:
            self._close_locked(retires)

    def close_later(self) -> None:
        """Safe in a finalizer."""
        self._attachment.defer(self._close_locked)

    def _close_locked(self, retires: bool = False) -> None:
        with self._read_lock:
            if not self.is_closed:
                self.is_closed = True
                self._end_epoch()
                self._attachment.detach(retires)

    def _end_epoch(self, completed: bool | None = None) -> None:
        iteration = self._current
        if self._prefetcher is not None:
            self._prefetcher.stop()
        if iteration is not None:
            completed = self._had_every_batch(iteration) if completed is None else completed
            self._current, self._prefetcher, self._notices.are_held = None, None, False
            self._ended_batches = self.batch_count()
            self._slicer.end(completed)
            if completed:
                self.completed_epochs += 1
                self._state.complete_epoch()

    def _had_every_batch(self, iteration: Iteration) -> bool:
        """A loop may take the last batch, and never ask for the end."""
        count = self.batch_count()
        if count is not None:
            return iteration.batches >= count
        if self._prefetcher is not None:
            return self._prefetcher.has_given_all
        return self._cursor.is_at_its_end() and self._slicer.is_exhausted


def _takes_whole_batches(name: str, epoch_info: replies.EpochInfo, batch_size: int | None) -> bool:
    if not epoch_info.rows and batch_size not in (None, epoch_info.batch_size):
        raise OptionError(
            f'stream "{name}" is delivered in whole batches, since those of its loader need not be '
            "rows. Leave batch_size out, or pass split_rows=True to its producer"
        )
    return not epoch_info.rows or (epoch_info.sequential and batch_size is None)
