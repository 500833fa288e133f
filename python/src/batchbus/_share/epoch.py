"""One loop over a shared loader. It goes on in another way when its reading has to end."""

import math
import time
import weakref
from typing import Any

from batchbus._batch.class_info import UnknownClass
from batchbus._client import rank_detection
from batchbus._errors import Error, FellBehind, StreamFailed
from batchbus._produce.capture import UNSHAREABLE, Refusal
from batchbus._share import generators, readings, stale_state
from batchbus._share.follower import Follower
from batchbus._share.inspector import Snapshot
from batchbus._share.place import Place
from batchbus._share.readings import Reading
from batchbus._share.route import Kind, Route
from batchbus._share.sampling import Sampling
from batchbus._share.stream import Stream

_MAX_LOSSES_IN_A_ROW = 3
# A loader without workers is compared in full now and then, for at most this share of the time.
_SHARE_FOR_LOOKS = 0.02
_MIN_LOOK_INTERVAL_S = 1.0


class Epoch:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._reading: Reading | None = None
        self._place: Place | None = None  # Once it has started.
        self._sampling: Sampling | None = None
        self._interruption: Exception | None = None
        self._is_finished = False
        self._is_starting = False
        self._seed = 0  # What the loader would have drawn for its workers.
        self._snapshot: Snapshot | None = None
        self._next_look_s = math.inf
        if follower.has_workers:  # They would copy the loader now.
            follower.displace()
            follower.begin_epoch()
            self._snapshot = self._inspect()
            follower.follow(self._snapshot)
            is_exact = self._snapshot.route.is_exact and rank_detection.rank_and_size()[1] == 1
            if is_exact and not follower.resting.bookmark.resumes:
                self._current()  # And their sampler would draw its order.

    def _inspect(self) -> Snapshot:
        start = time.monotonic()
        snapshot, now = self._follower.inspect(), time.monotonic()
        self._next_look_s = now + max(_MIN_LOOK_INTERVAL_S, (now - start) / _SHARE_FOR_LOOKS)
        return snapshot

    def __iter__(self) -> "Epoch":
        return self

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if (length := self._follower.length()) is None:
            raise TypeError("the length of this loader is unknown")
        return length

    def __next__(self) -> Any:
        losses = 0
        while not self._is_finished:
            reading = self._current()
            try:
                batch = reading.next()
            except StopIteration:
                self._finish(reading)
            except Error as error:
                losses += 1
                if not self._recovers(error, reading) or losses > _MAX_LOSSES_IN_A_ROW:
                    raise
            else:
                transform = self._follower.settings.options.get("batch_transform")
                return batch if transform is None else transform(batch)
        raise StopIteration

    def _current(self) -> Reading:
        """Return a reading that fits the loader as it is now."""
        while True:
            is_new = self._reading is None
            reading = self._reading = self._reading or self._open()
            if reading.stream is None:
                return reading
            if is_new and not reading.is_exhausted() and self._has_changed(self._is_starting):
                self.suspend()  # Its sampler has changed it, before any worker would be forked.
                continue
            self._is_starting = False
            reading.prepare()
            if reading.is_exhausted() or not self._has_changed(not self._follower.has_workers):
                return reading
            if not self._follower.settings.needs_a_stream:
                self._follower.give_up("the script changes it in the middle of an epoch")
            self._interrupt(Error("the script has changed the loader in the middle of an epoch"))

    def _has_changed(self, in_any_way: bool) -> bool:
        """A loader's workers would see only the changes to shared memory."""
        before = self._snapshot
        assert before is not None
        identity = before.identity
        is_due = in_any_way and (identity.watch.has_fired() or time.monotonic() > self._next_look_s)
        if not (is_due or identity.shared_watch.has_fired()):
            return False
        self._snapshot = self._inspect()
        return before.digest != self._snapshot.digest

    def _open(self) -> Reading:
        if self._place is not None and self._follower.current_epoch() not in (None, self):
            self._follower = self._follower.twin()  # Two loops at once need two subscriptions.
        follower, snapshot = self._follower, self._snapshot
        follower.displace()
        if not (snapshot and follower.stream and follower.stream.digest == snapshot.digest):
            if self._place is None and not follower.has_workers:
                follower.begin_epoch()
            snapshot = self._snapshot = self._inspect()
        is_new = self._place is None
        place = self._place = self._place or self._start_from(follower.resting)
        is_sequential = snapshot.route.kind is Kind.SEQUENTIAL
        repeats = [*place.seeds, 0][0] if is_sequential and place.bookmark.batches else None
        if isinstance(self._interruption, readings.Late) and repeats is None:
            repeats = self._seed % 2**31
        stream = follower.follow(snapshot, repeats)
        stale_state.guard(follower.loader, stream is not None and not follower.has_workers)
        self._is_starting = is_new and snapshot.route.kind is Kind.REQUESTED
        if is_new and stream is not None:
            self._seed = follower.draw_seed(snapshot.route)
        if is_sequential:
            reading: Reading = readings.Iterated(place, stream, follower.loader, self._interruption)
        elif stream is not None and snapshot.route.is_numbered:
            reading = readings.Numbered(place, stream)
        else:
            reading = self._open_sampled(snapshot.route, place, stream)
        follower.epoch = weakref.ref(self)
        return reading

    def _open_sampled(self, route: Route, place: Place, stream: Stream | None) -> Reading:
        loader = self._follower.loader
        if self._sampling is None:
            seed = None if stream is None else stream.next_sampler_seed()
            if not place.bookmark.batches or not place.seeds:
                if seed is None or route.is_exact:
                    place.seeds = [self._seed % 2**47]
                else:
                    place.seeds = [seed, *generators.seeds_for(seed)]
            self._sampling = Sampling(loader, route, place)
        if stream is None:
            return readings.SampledHere(place, self._sampling, loader, self._follower.feed)
        return readings.Requested(place, stream, self._sampling, loader, place.seeds[0])

    def _start_from(self, resting: Place) -> Place:
        if resting.bookmark.resumes:
            place, resting.bookmark.resumes = resting.copy(), False
            return place
        place = Place()
        place.bookmark.epoch = resting.bookmark.epoch
        return place

    def _recovers(self, error: Error, reading: Reading) -> bool:
        follower, stream = self._follower, reading.stream
        if stream is None:
            return False
        is_unshareable = isinstance(error, StreamFailed | Refusal) and UNSHAREABLE in str(error)
        if (
            is_unshareable or isinstance(error, UnknownClass)
        ) and not follower.settings.needs_a_stream:
            reason = str(error).rpartition(UNSHAREABLE)[2].partition(". ")[0]
            follower.give_up(reason.replace(": it is", " is"))
        elif stream.route.kind is not Kind.SEQUENTIAL or not (
            isinstance(error, FellBehind | readings.Late)
            or (isinstance(error, StreamFailed) and stream.reader.is_lost)
        ):
            return False
        self._interrupt(error)
        self._snapshot = None
        return True

    def _interrupt(self, cause: Exception) -> None:
        self._interruption = cause
        self.suspend()

    def suspend(self) -> Place | None:
        """Let go of the stream, and return the place; None if it has none."""
        reading = self._reading
        if reading is None:
            return None
        place = reading.place()
        assert self._place is not None
        self._is_finished = place.bookmark.epoch > self._place.bookmark.epoch
        if reading.stream is not None:  # A loader in the job simply stays as it is.
            reading.stop()
            self._reading, self._snapshot = None, None
            if isinstance(reading, readings.Numbered):
                self._place = place.copy()
            self._place.bookmark.resumes = True
            self._interruption = self._interruption or Error(
                "another loop has read this loader meanwhile"
            )
        return place

    def place(self) -> Place | None:
        return None if self._reading is None else self._reading.place()

    def _finish(self, reading: Reading) -> None:
        assert self._place is not None
        place, follower = reading.place(), self._follower
        is_counted = place.bookmark.epoch > self._place.bookmark.epoch
        if follower.current_epoch() is self:
            follower.rest(place if is_counted else place.after_its_epoch())
        self._is_finished, self._reading, self._snapshot = True, None, None
        stale_state.guard(follower.loader, False)

    def __del__(self) -> None:
        """The follower's weak reference to it may be dead by now."""
        follower, reading = self._follower, self._reading
        if reading and follower.epoch is not None and follower.current_epoch() in (None, self):
            follower.rest(reading.place())
            reading.abandon()
