"""Cuts a stream into epochs and batches."""

import collections
import copy
import itertools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from batchbus._batch.assembly import BatchAssembly
from batchbus._batch.fields import FieldSelection
from batchbus._batch.gather import Scaling, TensorMemory
from batchbus._batch.mixing import BatchMixer
from batchbus._batch.nodes import ARRAY, TORCH, Branch, Node, Tensor
from batchbus._client.attachment import Attachment
from batchbus._client.cursor import RowCursor
from batchbus._client.host_memory import HostMemory
from batchbus._client.options import Options
from batchbus._client.reader_state import ReaderState
from batchbus._client.slicer import BatchSlicer, BatchSlices, SlicingRules
from batchbus._cuda import devices, shared_pool
from batchbus._cuda.memory import DeviceMemory
from batchbus._errors import Error, OptionError, StreamClosed
from batchbus._protocol import replies, requests
from batchbus._protocol.leases import lock
from batchbus._protocol.replies import Role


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
        self._name = name
        self._options = options
        self._scaling = _scaling_for(name, options.get("normalize"), welcome)
        mixup, cutmix = options.get("mixup") or 0, options.get("cutmix") or 0
        self._mixer = None
        if mixup or cutmix:
            widths = (shape[0] for field, _, shape in welcome.fields if field == "label" and shape)
            classes = options.get("num_classes") or welcome.info.class_count or next(widths, 0)
            self._mixer = BatchMixer(mixup, cutmix, classes, welcome.info.mix_seed)
        self._memory: TensorMemory | None = None
        batch_size = batch_size and int(batch_size)
        whole = _takes_whole_batches(name, welcome.epoch_info, batch_size)
        self.batch_size = batch_size or welcome.epoch_info.batch_size or None
        usual = _usual_fields(welcome)
        self._selection = FieldSelection(name, options.get("fields") or usual)
        self._cursor = RowCursor(attachment, state, self._selection, whole)
        shard = welcome.info.shard
        self.job_samples = None if shard is None else shard.job_samples  # Those of all nodes.
        rules = SlicingRules(1 if whole else self.batch_size or 1, group, slicing)
        self._slicer = BatchSlicer(self._cursor, welcome.epoch_info, rules)
        self._current: Iteration | None = None
        self._read_lock = threading.Lock()  # Held while a batch is awaited.

    def batch_count(self) -> int | None:
        return self._slicer.batch_count()

    @property
    def pass_number(self) -> int:
        return self._cursor.pass_number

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
        had_views = isinstance(self._memory, DeviceMemory) and self._memory.has_given_views
        return self.is_lost and not (self.welcome.epoch_info.sequential or had_views)

    def _open_memory(self, aligned: bool) -> TensorMemory:
        """As late as the first batch, since a framework may choose the GPU after the loader."""
        attachment, number = self._attachment, devices.number_of(self._options.get("device"))
        if number is None:
            shared_pool.complete_host(self._name, attachment.link, self.welcome)
            return HostMemory(attachment.pool, aligned)
        memory = DeviceMemory(
            self._name,
            attachment.link,
            attachment.leases,
            self.welcome,
            number,
            bool(self._options.get("shared_view")),
        )
        attachment.view_owners.append(memory)
        return memory

    def read(self, iteration: Iteration, aligned: bool) -> Node | None:
        """Return the next batch of that pass, or None at its end."""
        if iteration.finished:
            return None
        if self._attachment.inherited:
            raise Error("this consumer belongs to the parent process. Make a new one after a fork")
        with self._read_lock:
            starts = self._enter(iteration)
            try:
                memory = self._memory = self._memory or self._open_memory(aligned)
                if starts:
                    self._cursor.while_waiting = iteration.while_waiting
                    self._slicer.begin(memory)
                    if iteration.slicer is not None:
                        self._slicer.continue_from(iteration.slicer, iteration.batches)
                if iteration.requests:
                    self._request(iteration, again=starts)
                batch = None
                if sliced := self._slicer.next():
                    batch = self._assemble(sliced, memory)
                    self._state.mark(sliced.samples)
                    self._state.batches += 1
                    iteration.batches, iteration.slicer = iteration.batches + 1, self._slicer
                    if iteration.requests:
                        iteration.requests.popleft()
                        iteration.requests_sent -= 1
                if self._slicer.is_exhausted:
                    iteration.finished = True
                    self._end_epoch(completed=True)
                self._attachment.report()
            except BaseException:
                self._end_epoch(completed=False)  # Rows were lost, so this epoch cannot go on.
                raise
            return batch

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

    def _assemble(self, sliced: BatchSlices, memory: TensorMemory) -> Node:
        whole = self._cursor.whole
        assembly = BatchAssembly(memory, whole, self._options.get("pad_value"), self._scaling)

        def tree() -> Node:
            batch = assembly.join(sliced.slices)
            for place in self._selection.padding_places:
                assert isinstance(batch, Branch)
                counts = [part.batch_rows if whole else part.rows for part in sliced.slices]
                mask = np.repeat([part.is_padding for part in sliced.slices], counts)
                batch.children[place] = Tensor(mask, "bool", TORCH if _has_torch(batch) else ARRAY)
            memory.transfer(batch)
            return batch

        try:
            batch = memory.make(tree)
        finally:
            self._cursor.release(sliced.slices)
        if self._scaling is not None and not assembly.has_scaled:
            raise OptionError(
                f"normalize finds no uint8 tensor of {len(self._scaling.mean)} channels x height x "
                "width in the batch. Serve with --dtype uint8, or leave normalize out"
            )
        if self._mixer is not None:
            state = self._state
            self._mixer.mix(batch, self._selection.names, state.epoch, state.batches)
        return batch

    def _enter(self, iteration: Iteration) -> bool:
        """Return whether that pass starts here."""
        if self.is_closed:
            raise StreamClosed("this consumer is closed. Make a new one")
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
        if self._read_lock.locked():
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
        iteration, self._current = self._current, None
        if iteration is not None:
            completed = self._had_every_batch(iteration) if completed is None else completed
            self._slicer.end(completed)
            if completed:
                self.completed_epochs += 1
                self._state.complete_epoch()

    def _had_every_batch(self, iteration: Iteration) -> bool:
        """A loop may take the last batch, and never ask for the end."""
        count = self.batch_count()
        if count is not None:
            return iteration.batches >= count
        return self._cursor.is_at_its_end() and self._slicer.is_exhausted


def _takes_whole_batches(name: str, epoch_info: replies.EpochInfo, batch_size: int | None) -> bool:
    if not epoch_info.rows and batch_size not in (None, epoch_info.batch_size):
        raise OptionError(
            f'stream "{name}" is delivered in whole batches, since those of its loader need not be '
            "rows. Leave batch_size out, or pass split_rows=True to its producer"
        )
    return not epoch_info.rows or (epoch_info.sequential and batch_size is None)


def _usual_fields(welcome: replies.Welcome) -> list[str]:
    inputs, labels = (Role.INPUT, Role.INPUT_CHANNELS_LAST), welcome.fields_in(Role.LABEL)
    if labels and welcome.fields_in(*inputs):
        return [*welcome.fields_in(*inputs), *labels]
    left_out = welcome.fields_in(Role.KEY, Role.ON_REQUEST)
    return [field.name for field in welcome.fields if field.name not in left_out]


def _scaling_for(name: str, normalize: Any, welcome: replies.Welcome) -> Scaling | None:
    if normalize is True:
        if not welcome.info.mean:
            raise OptionError(f'stream "{name}" has no recipe. Pass normalize=(mean, std)')
        normalize = welcome.info.mean, welcome.info.deviation
    elif normalize is None or normalize is False:
        return None
    mean, std = (tuple(map(float, values)) for values in normalize)
    return Scaling(mean, std)


def _has_torch(node: Node) -> bool:
    if isinstance(node, Branch):
        return any(map(_has_torch, node.children))
    return isinstance(node, Tensor) and node.origin == TORCH
