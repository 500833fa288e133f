"""One loop over a shared loader. If its reader cannot go on, it continues with another."""

import math
import sys
import time
import weakref
from collections.abc import Callable
from typing import Any

from batchbus._batch.class_info import UnknownClass
from batchbus._client.rank_detection import rank_and_size
from batchbus._errors import Error, FellBehind, StreamFailed
from batchbus._produce.capture import UNSHAREABLE, UnshareableBatch
from batchbus._share import epoch_readers, generators, stale_state
from batchbus._share.delivery import DeliveryMode, DeliveryPlan
from batchbus._share.epoch_readers import EpochReader
from batchbus._share.inspector import LoaderSnapshot
from batchbus._share.position import EpochPosition
from batchbus._share.sampler_run import SamplerRun
from batchbus._share.stream import SharedStream
from batchbus._share.switcher import StreamSwitcher

_MAX_LOSSES_IN_A_ROW = 3
# A loader without workers is compared in full now and then, for at most this share of the time.
_INSPECTION_TIME_SHARE = 0.02
_MIN_INSPECTION_INTERVAL_S = 1.0


class SharedEpoch:
    def __init__(self, switcher: StreamSwitcher) -> None:
        self._switcher = switcher
        self._reader: EpochReader | None = None
        self._position: EpochPosition | None = None  # None until the epoch starts.
        self._sampler_run: SamplerRun | None = None
        self._interruption: Exception | None = None
        self._is_finished = False
        self._is_starting = False
        self._seed = 0  # What the loader would have drawn for its workers.
        self._snapshot: LoaderSnapshot | None = None
        self._next_inspection_s = math.inf
        if switcher.has_workers:  # A DataLoader's workers would copy the dataset now.
            switcher.epochs.suspend()
            switcher.begin_epoch()
            self._snapshot = self._inspect()
            switcher.switch_to(self._snapshot)
            is_exact = self._snapshot.plan.is_exact and rank_and_size()[1] == 1
            if is_exact and not switcher.epochs.idle_position.progress.resumes:
                self._current()  # Its sampler would also draw the order now.

    def _inspect(self) -> LoaderSnapshot:
        start = time.monotonic()
        snapshot, now = self._switcher.inspect(), time.monotonic()
        interval_s = max(_MIN_INSPECTION_INTERVAL_S, (now - start) / _INSPECTION_TIME_SHARE)
        self._next_inspection_s = now + interval_s
        return snapshot

    def __iter__(self) -> "SharedEpoch":
        return self

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if (length := self._switcher.length()) is None:
            raise TypeError("the length of this loader is unknown")
        return length

    def __next__(self) -> Any:
        losses = 0
        while not self._is_finished:
            reader = self._current()
            try:
                batch = reader.next()
            except StopIteration:
                self._finish(reader)
            except Error as error:
                losses += 1
                if not self._recovers(error, reader) or losses > _MAX_LOSSES_IN_A_ROW:
                    raise
            else:
                transform = self._switcher.settings.options.get("batch_transform")
                return batch if transform is None else transform(batch)
        raise StopIteration

    def _current(self) -> EpochReader:
        """Return a reader that fits the loader as it is now."""
        while True:
            is_new = self._reader is None
            reader = self._reader = self._reader or self._open()
            if reader.stream is None:
                return reader
            if is_new and not reader.is_exhausted() and self._has_changed(self._is_starting):
                self.suspend()  # The sampler changed the loader before workers would fork.
                continue
            self._is_starting = False
            reader.prepare()
            if reader.is_exhausted() or not self._has_changed(not self._switcher.has_workers):
                return reader
            if not self._switcher.settings.needs_a_stream:
                self._switcher.stop_sharing("the script changes it in the middle of an epoch")
            self._interrupt(Error("the script has changed the loader in the middle of an epoch"))

    def _has_changed(self, in_any_way: bool) -> bool:
        """Unless in_any_way, only changes to shared memory count, as for a loader's workers."""
        before = self._snapshot
        assert before is not None
        identity = before.identity
        is_due = in_any_way and (
            identity.detector.has_changed() or time.monotonic() > self._next_inspection_s
        )
        if not (is_due or identity.shared_detector.has_changed()):
            return False
        self._snapshot = self._inspect()
        return before.digest != self._snapshot.digest

    def _open(self) -> EpochReader:
        if self._position is not None and self._switcher.epochs.current() not in (None, self):
            self._switcher = self._switcher.clone()  # Two loops at once need two subscriptions.
        switcher, snapshot = self._switcher, self._snapshot
        switcher.epochs.suspend()
        if not (snapshot and switcher.stream and switcher.stream.digest == snapshot.digest):
            if self._position is None and not switcher.has_workers:
                switcher.begin_epoch()
            snapshot = self._snapshot = self._inspect()
        is_new = self._position is None
        idle = switcher.epochs.idle_position
        position = self._position = self._position or self._start_from(idle)
        is_sequential = snapshot.plan.mode is DeliveryMode.SEQUENTIAL
        own_pass = [*position.seeds, 0][0] if is_sequential and position.progress.batches else None
        if isinstance(self._interruption, epoch_readers.JoinedMidEpoch) and own_pass is None:
            own_pass = self._seed % 2**31
        stream = switcher.switch_to(snapshot, own_pass)
        stale_state.guard(switcher.loader, stream is not None and not switcher.has_workers)
        self._is_starting = is_new and snapshot.plan.mode is DeliveryMode.REQUESTED
        if is_new and stream is not None:
            self._seed = switcher.seeds.draw(switcher.loader, snapshot.plan)
        if is_sequential:
            reader: EpochReader = epoch_readers.IterableReader(
                position, stream, switcher.loader, self._interruption
            )
        elif stream is not None and snapshot.plan.is_numbered:
            reader = epoch_readers.StreamOrderReader(position, stream)
        else:
            reader = self._open_sampled(snapshot.plan, position, stream)
        switcher.epochs.running = weakref.ref(self)
        return reader

    def _open_sampled(
        self, plan: DeliveryPlan, position: EpochPosition, stream: SharedStream | None
    ) -> EpochReader:
        loader = self._switcher.loader
        if self._sampler_run is None:
            seed = None if stream is None else stream.next_sampler_seed()
            if not position.progress.batches or not position.seeds:
                if seed is None or plan.is_exact:
                    position.seeds = [self._seed % 2**47]
                else:
                    position.seeds = [seed, *generators.seeds_for(seed)]
            self._sampler_run = SamplerRun(loader, plan, position)
        if stream is None:
            sampler, pins = self._switcher.local_sampler, self._switcher.settings.pins(loader)
            return epoch_readers.LocalReader(position, self._sampler_run, loader, sampler, pins)
        return epoch_readers.SamplerOrderReader(
            position, stream, self._sampler_run, loader, position.seeds[0]
        )

    def _start_from(self, idle_position: EpochPosition) -> EpochPosition:
        if idle_position.progress.resumes:
            position, idle_position.progress.resumes = idle_position.copy(), False
            return position
        position = EpochPosition()
        position.progress.epoch = idle_position.progress.epoch
        return position

    def _recovers(self, error: Error, reader: EpochReader) -> bool:
        switcher, stream = self._switcher, reader.stream
        if stream is None:
            return False
        refuses = isinstance(error, StreamFailed | UnshareableBatch) and UNSHAREABLE in str(error)
        if (refuses or isinstance(error, UnknownClass)) and not switcher.settings.needs_a_stream:
            reason = str(error).rpartition(UNSHAREABLE)[2].partition(". ")[0]
            switcher.stop_sharing(reason.replace(": it is", " is"))
        elif stream.plan.mode is not DeliveryMode.SEQUENTIAL or not (
            isinstance(error, FellBehind | epoch_readers.JoinedMidEpoch)
            or (isinstance(error, StreamFailed) and stream.reader.is_lost)
        ):
            return False
        self._interrupt(error)
        self._snapshot = None
        return True

    def _interrupt(self, cause: Exception) -> None:
        self._interruption = cause
        self.suspend()

    def suspend(self) -> EpochPosition | None:
        """Stop using the stream, and return the position; None if the epoch has no reader."""
        reader = self._reader
        if reader is None:
            return None
        position = reader.position()
        assert self._position is not None
        self._is_finished = position.progress.epoch > self._position.progress.epoch
        if reader.stream is not None:  # A reader in the job needs no stream, and stays open.
            reader.stop()
            self._reader, self._snapshot = None, None
            if isinstance(reader, epoch_readers.StreamOrderReader):
                self._position = position.copy()
            self._position.progress.resumes = True
            self._interruption = self._interruption or Error(
                "another loop has read this loader meanwhile"
            )
        return position

    def position(self) -> EpochPosition | None:
        return None if self._reader is None else self._reader.position()

    def _finish(self, reader: EpochReader) -> None:
        assert self._position is not None
        position, switcher = reader.position(), self._switcher
        is_counted = position.progress.epoch > self._position.progress.epoch
        if switcher.epochs.current() is self:
            switcher.epochs.end_at(position if is_counted else position.at_next_epoch())
        self._is_finished, self._reader, self._snapshot = True, None, None
        stale_state.guard(switcher.loader, False)

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        """The tracker's weak reference to this epoch may be dead already."""
        if is_exiting():  # The modules' globals may be gone.
            return
        epochs, reader = self._switcher.epochs, self._reader
        if reader and epochs.running is not None and epochs.current() in (None, self):
            epochs.end_at(reader.position())
            reader.abandon()
