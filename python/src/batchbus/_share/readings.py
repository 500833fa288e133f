"""The ways to read the rest of an epoch: from each kind of stream, and in the job's own process."""

import copy
import itertools
import os
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from batchbus._batch.class_info import UnknownClass
from batchbus._client import rank_detection
from batchbus._client.reader import Iteration
from batchbus._client.reader_state import ReaderState
from batchbus._errors import Error, users_frame
from batchbus._produce import keys, loaders
from batchbus._protocol import queries, requests
from batchbus._share.place import Place, is_same_start, landmarks_of
from batchbus._share.sampling import Sampling
from batchbus._share.stream import Stream

_LATE_PATIENCE_S = 5
_MAX_LOOKAHEAD = 1024
_PASSES_IN_AN_EPOCH = 1_000_003


class Reading:
    """It keeps its place up to date."""

    def __init__(self, place: Place, stream: Stream | None = None) -> None:
        self.stream = stream
        self._place = place
        self._pass = Iteration()

    def prepare(self) -> None:
        """Run the user's code that comes before the next batch, which may change the loader."""

    def next(self) -> Any:
        """Raise StopIteration at the epoch's end."""
        raise NotImplementedError

    def place(self) -> Place:
        """Return a copy. After an epoch's last batch, it is the start of the next."""
        return self._place.after_its_epoch() if self.is_exhausted() else self._place.copy()

    def is_exhausted(self) -> bool:
        """Tell whether it is known to have given its last batch."""
        raise NotImplementedError

    def stop(self) -> None:
        if self.stream is not None:
            self.stream.reader.finish(self._pass, completed=self.is_exhausted())

    def abandon(self) -> None:
        """Safe in a finalizer."""
        if self.stream is not None:
            self.stream.reader.abandon(self._pass)


class Numbered(Reading):
    """The stream chooses each batch's samples, and its bookmark knows which are done."""

    stream: Stream

    def __init__(self, place: Place, stream: Stream) -> None:
        super().__init__(place, stream)
        reader, bookmark = (
            stream.subscription.current_reader(is_final=True),
            copy.copy(place.bookmark),
        )
        bookmark.source = reader.welcome.epoch_info.identity
        if bookmark.resumes:
            reader.restore(bookmark)
        self._before_a_loss: ReaderState | None = None
        self._epoch = stream.subscription.state.epoch = bookmark.epoch

    def next(self) -> Any:
        before = self.stream.reader.snapshot() if self._pass.started else self._place.bookmark
        try:
            return self.stream.read(self._pass)
        except UnknownClass:
            self._before_a_loss = before  # The job will make that batch itself.
            raise

    def place(self) -> Place:
        return Place(copy.copy(self._before_a_loss or self.stream.reader.snapshot()))

    def is_exhausted(self) -> bool:
        return self._pass.finished or self.stream.reader.snapshot().epoch > self._epoch


class Requested(Reading):
    """The job's sampler chooses, as far ahead as it would for the loader's own workers."""

    stream: Stream

    def __init__(
        self, place: Place, stream: Stream, sampling: Sampling, loader: Any, seed: int
    ) -> None:
        super().__init__(place, stream)
        self._sampling = sampling
        self._lookahead = min(_MAX_LOOKAHEAD, loader.num_workers * (loader.prefetch_factor or 0))
        self._first_pass = seed * _PASSES_IN_AN_EPOCH % 2**47

    def prepare(self) -> None:
        while len(self._sampling.drawn) <= self._lookahead and self._sampling.draw():
            pass

    def next(self) -> Any:
        sampling, pending = self._sampling, self._pass.requests
        if not sampling.drawn:
            self.stream.reader.finish(self._pass, completed=True)
            raise StopIteration
        for draw in itertools.islice(sampling.drawn, len(pending), None):
            number = self._first_pass + self._place.bookmark.batches + len(pending)
            pending.append(requests.want(number, keys.encode(draw.keys, self.stream.generation)))
        batch = self.stream.read(self._pass)
        sampling.hand_over()
        return batch

    def is_exhausted(self) -> bool:
        return self._sampling.is_exhausted


class Feed:
    """The sampler of a loader that runs in its job. Persistent workers keep it for all epochs."""

    def __init__(self) -> None:
        self.keys: Iterator[Any] = iter(())
        self.workers: object = None

    def __iter__(self) -> Iterator[Any]:
        return self.keys


class SampledHere(Reading):
    def __init__(self, place: Place, sampling: Sampling, loader: Any, feed: Feed) -> None:
        super().__init__(place)
        self._sampling = sampling
        draws = itertools.chain(list(sampling.drawn), iter(sampling.draw, None))
        feed.keys = (draw.keys for draw in draws)
        name = "sampler" if loader.batch_sampler is None else "batch_sampler"
        own = loaders.altered(loader, in_order=True, _iterator=feed.workers, **{name: feed})
        self._batches = iter(own)
        feed.workers = own._iterator

    def next(self) -> Any:
        batch = next(self._batches)
        self._sampling.hand_over()
        return batch

    def is_exhausted(self) -> bool:
        return self._sampling.is_exhausted


class Late(Error):
    """The other jobs are in the middle of an epoch of a sequential stream."""


def _refusing_to_wait(stream: str) -> Callable[[], None]:
    deadline = time.monotonic() + _LATE_PATIENCE_S

    def check() -> None:
        if time.monotonic() > deadline:
            own = (
                each for each in queries.stats(stream)["consumers"] if each["pid"] == os.getpid()
            )
            if any(each["state"] == "waiting" for each in own):
                raise Late("another job was in the middle of an epoch")

    return check


class Iterated(Reading):
    """An iterable, on a stream or in the job. It resumes by skipping, if its order repeats.

    Args:
        interruption: What ended the reading before this one, if the job has had batches from it.
    """

    def __init__(
        self, place: Place, stream: Stream | None, loader: Any, interruption: Exception | None
    ) -> None:
        super().__init__(place, stream)
        self._interruption = interruption
        self._is_fresh = True
        self._length = loaders.length(loader) if stream is None else None
        if stream is None:
            self._take: Callable[[], Any] = iter(
                loader if loaders.is_iterable(loader) else loader()
            ).__next__
        else:
            loop = self._pass
            self._take = lambda: stream.read(loop)
            self._epochs = stream.reader.snapshot().epoch
            if not stream.waits_for_others:
                loop.while_waiting = _refusing_to_wait(stream.subscription.connector.name)

    def next(self) -> Any:
        batch, place = self._take(), self._place
        if self._is_fresh:
            self._is_fresh, landmarks = False, landmarks_of(batch)
            if place.bookmark.batches and self._can_skip(landmarks):
                for _ in range(place.bookmark.batches):
                    batch = self._take()
            else:
                place.bookmark.batches = 0
            place.landmarks = landmarks
            place.seeds = [] if self.stream is None else [self.stream.reader.pass_number]
        place.bookmark.batches += 1
        return batch

    def _can_skip(self, landmarks: list[str]) -> bool:
        if is_same_start(landmarks, self._place.landmarks):
            return True
        cause = "the iterable does not repeat its first batch"
        if self._interruption is not None:
            raise Error(f"{self._interruption}. The epoch cannot go on, since {cause}")
        if rank_detection.rank_and_size()[1] > 1 and self._place.landmarks:
            return True  # The state may be another rank's, and all must take as many steps.
        warnings.warn(
            f"{cause}, so it cannot resume in the middle of an epoch: this pass is a whole one, "
            f"and repeats the samples of {self._place.bookmark.batches} batches. Seed its shuffle, "
            "and keep its batch size",
            stacklevel=users_frame(),
        )
        return False

    def is_exhausted(self) -> bool:
        if self.stream is not None:
            return self.stream.reader.snapshot().epoch > self._epochs
        return self._length == self._place.bookmark.batches
