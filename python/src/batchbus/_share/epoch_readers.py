"""The ways to read the rest of an epoch: from each kind of stream, and in the job's own process."""

import copy
import itertools
import os
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from batchbus._client.rank_detection import rank_and_size
from batchbus._client.reader import Iteration
from batchbus._errors import Error, users_frame
from batchbus._produce import keys, loaders
from batchbus._protocol import queries, requests
from batchbus._share.position import EpochPosition, digests_of, is_same_start
from batchbus._share.sampler_run import SamplerRun
from batchbus._share.stream import SharedStream

_MAX_JOIN_WAIT_S = 5
_MAX_LOOKAHEAD = 1024
_PASSES_IN_AN_EPOCH = 1_000_003


class EpochReader:
    """Gives the remaining batches of an epoch, and keeps its position up to date."""

    def __init__(self, position: EpochPosition, stream: SharedStream | None = None) -> None:
        self.stream = stream
        self._position = position
        self._iteration = Iteration()

    def prepare(self) -> None:
        """Run the user's code that comes before the next batch, which may change the loader."""

    def next(self) -> Any:
        """Raise StopIteration at the epoch's end."""
        raise NotImplementedError

    def position(self) -> EpochPosition:
        """Return a copy of the position. After the last batch, that is the next epoch's start."""
        return self._position.at_next_epoch() if self.is_exhausted() else self._position.copy()

    def is_exhausted(self) -> bool:
        """Tell whether it is known to have given its last batch."""
        raise NotImplementedError

    def stop(self) -> None:
        if self.stream is not None:
            self.stream.reader.finish(self._iteration, completed=self.is_exhausted())

    def abandon(self) -> None:
        """Safe in a finalizer."""
        if self.stream is not None:
            self.stream.reader.abandon(self._iteration)


class StreamOrderReader(EpochReader):
    """The stream chooses each batch's samples, and the client's state records which are done."""

    stream: SharedStream

    def __init__(self, position: EpochPosition, stream: SharedStream) -> None:
        super().__init__(position, stream)
        reader = stream.subscription.current_reader(is_final=True)
        progress = copy.copy(position.progress)
        progress.source = reader.welcome.epoch_info.identity
        if progress.resumes:
            reader.restore(progress)
        self._epoch = stream.subscription.state.epoch = progress.epoch

    def next(self) -> Any:
        return self.stream.read(self._iteration)

    def position(self) -> EpochPosition:
        return EpochPosition(copy.copy(self.stream.reader.snapshot()))

    def is_exhausted(self) -> bool:
        return self._iteration.finished or self.stream.reader.snapshot().epoch > self._epoch


class SamplerOrderReader(EpochReader):
    """The job's sampler chooses the samples, as far ahead as it would for its own workers."""

    stream: SharedStream

    def __init__(
        self, position: EpochPosition, stream: SharedStream, run: SamplerRun, loader: Any, seed: int
    ) -> None:
        super().__init__(position, stream)
        self._sampler_run = run
        self._lookahead = min(_MAX_LOOKAHEAD, loader.num_workers * (loader.prefetch_factor or 0))
        self._first_pass = seed * _PASSES_IN_AN_EPOCH % 2**47

    def prepare(self) -> None:
        while len(self._sampler_run.drawn) <= self._lookahead and self._sampler_run.draw():
            pass

    def next(self) -> Any:
        run, pending = self._sampler_run, self._iteration.requests
        if not run.drawn:
            self.stream.reader.finish(self._iteration, completed=True)
            raise StopIteration
        for draw in itertools.islice(run.drawn, len(pending), None):
            number = self._first_pass + self._position.progress.batches + len(pending)
            pending.append(requests.want(number, keys.encode(draw.keys, self.stream.generation)))
        batch = self.stream.read(self._iteration)
        run.mark_delivered()
        return batch

    def is_exhausted(self) -> bool:
        return self._sampler_run.is_exhausted


class LocalSampler:
    """The sampler of a loader that runs in its job. Persistent workers keep it for all epochs."""

    def __init__(self) -> None:
        self.keys: Iterator[Any] = iter(())
        self.workers: object = None

    def __iter__(self) -> Iterator[Any]:
        return self.keys


class LocalReader(EpochReader):
    """Runs a map-style loader in the job, on the batches that are left of the epoch."""

    def __init__(
        self,
        position: EpochPosition,
        run: SamplerRun,
        loader: Any,
        sampler: LocalSampler,
        pins: bool,
    ) -> None:
        super().__init__(position)
        self._sampler_run = run
        draws = itertools.chain(list(run.drawn), iter(run.draw, None))
        sampler.keys = (draw.keys for draw in draws)
        name = "sampler" if loader.batch_sampler is None else "batch_sampler"
        own = loaders.altered(
            loader, in_order=True, pin_memory=pins, _iterator=sampler.workers, **{name: sampler}
        )
        self._batches = iter(own)
        sampler.workers = own._iterator

    def next(self) -> Any:
        batch = next(self._batches)
        self._sampler_run.mark_delivered()
        return batch

    def is_exhausted(self) -> bool:
        return self._sampler_run.is_exhausted


class JoinedMidEpoch(Error):
    """The other jobs are in the middle of an epoch of a sequential stream."""


def _refusing_to_wait(stream: str) -> Callable[[], None]:
    deadline = time.monotonic() + _MAX_JOIN_WAIT_S

    def check() -> None:
        if time.monotonic() > deadline:
            consumers = queries.stats(stream)["consumers"]
            if any(each["pid"] == os.getpid() and each["state"] == "waiting" for each in consumers):
                raise JoinedMidEpoch("another job was in the middle of an epoch")

    return check


class IterableReader(EpochReader):
    """An iterable, on a stream or in the job. It resumes by skipping, if its order repeats.

    Args:
        interruption: What ended the previous reader, if the job has had batches from it.
    """

    def __init__(
        self,
        position: EpochPosition,
        stream: SharedStream | None,
        loader: Any,
        interruption: Exception | None,
    ) -> None:
        super().__init__(position, stream)
        self._interruption = interruption
        self._is_fresh = True
        self._length = loaders.length(loader) if stream is None else None
        if stream is None:
            batches = loader if loaders.is_iterable(loader) else loader()
            self._take: Callable[[], Any] = iter(batches).__next__
        else:
            iteration = self._iteration
            self._take = lambda: stream.read(iteration)
            self._epochs = stream.reader.snapshot().epoch
            if not stream.waits_for_others:
                iteration.while_waiting = _refusing_to_wait(stream.subscription.connector.name)

    def next(self) -> Any:
        batch, position = self._take(), self._position
        if self._is_fresh:
            self._is_fresh, digests = False, digests_of(batch)
            if position.progress.batches and self._can_skip(digests):
                for _ in range(position.progress.batches):
                    batch = self._take()
            else:
                position.progress.batches = 0
            position.first_batch = digests
            position.seeds = [] if self.stream is None else [self.stream.reader.pass_number]
        position.progress.batches += 1
        return batch

    def _can_skip(self, digests: list[str]) -> bool:
        if is_same_start(digests, self._position.first_batch):
            return True
        cause = "the iterable does not repeat its first batch"
        if self._interruption is not None:
            raise Error(f"{self._interruption}. The epoch cannot go on, since {cause}")
        if rank_and_size()[1] > 1 and self._position.first_batch:
            return True  # The state may be another rank's, and all must take as many steps.
        warnings.warn(
            f"{cause}, so it cannot resume in the middle of an epoch: this pass is a whole one, "
            f"and repeats the samples of {self._position.progress.batches} batches. Seed its "
            "shuffle, and keep its batch size",
            stacklevel=users_frame(),
        )
        return False

    def is_exhausted(self) -> bool:
        if self.stream is not None:
            return self.stream.reader.snapshot().epoch > self._epochs
        return self._length == self._position.progress.batches
