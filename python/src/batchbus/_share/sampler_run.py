"""Runs a job's own sampler for one epoch, from the start or from a checkpoint."""

import collections
import contextlib
import copy
import itertools
import operator
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from batchbus._client.rank_detection import rank_and_size
from batchbus._produce import loaders
from batchbus._produce.indexed import WeightedSampler
from batchbus._share.delivery import DeliveryPlan
from batchbus._share.generators import SamplerGenerators
from batchbus._share.position import EpochPosition


class SampledBatch(NamedTuple):
    keys: Any  # What the loader's fetcher takes for one batch.
    items: list[Any]  # The same, as the sampler yielded it.


class SamplerRun:
    """If the position has seeds for the global generators, the sampler runs under those."""

    def __init__(self, loader: Any, plan: DeliveryPlan, position: EpochPosition) -> None:
        self.drawn = collections.deque[SampledBatch]()  # Drawn, and not yet delivered.
        self._sampler = loaders.batching(loader)[0]
        self._is_batched = loader.batch_sampler is not None
        self._plan = plan
        self._position = position
        self._use_generators: Callable[[], AbstractContextManager[None]] = contextlib.nullcontext
        if len(position.seeds) > 1:
            self._use_generators = SamplerGenerators(position.seeds[1:]).installed
        self._has_ended = False
        self._all_ranks: list[int] | None = None
        self._numbers: dict[int, int] | None = None
        if isinstance(plan.indices, list):
            self._numbers = {index: number for number, index in enumerate(plan.indices)}
        with self._use_generators():
            self._items, self._left = self._start()

    def _start(self) -> tuple[Iterator[Any], int | None]:
        position, sampler = self._position, self._sampler
        done, position.items_done = position.items_done, 0
        if type(sampler) is sys.modules["torch.utils.data"].DistributedSampler:
            return self._start_ranks()
        # Some samplers start again at each iter(), and some yield one list again and again.
        items = itertools.chain(sampler) if self._plan.batch_size else map(_copied, sampler)
        length = loaders.length(sampler)
        if not position.progress.batches:
            return items, length
        if done is None and isinstance(self._plan.indices, WeightedSampler):
            done = position.progress.count()
        elif done is None:
            done = position.progress.batches * (self._plan.batch_size or 1)
        head = list(itertools.islice(items, done))
        position.items_done = len(head)
        has_another_order = _checksum(head, 0) != position.checksum
        if has_another_order and length is not None and rank_and_size()[1] == 1:
            everything = head + list(itertools.islice(items, length - len(head)))
            if (rest := self._without_done(everything)) is None:
                return iter(everything[done:]), length - done
            return iter(rest), len(rest)
        return items, length and length - len(head)

    def _start_ranks(self) -> tuple[Iterator[int], int]:
        """Each rank marks the samples of all, so that its state fits any rank and world size."""
        sampler, whole = self._sampler, copy.copy(self._sampler)
        whole.num_replicas, whole.rank, whole.num_samples = 1, 0, sampler.total_size
        order = list(whole)
        if self._position.progress.count():
            once = np.array(order[: len(sampler.dataset)], "int64")
            rest = once[~self._position.progress.has(once)].tolist()
            spare = len(rest) % sampler.num_replicas
            filling = itertools.islice(itertools.cycle(order), -spare % sampler.num_replicas)
            order = rest[: len(rest) - spare] if sampler.drop_last else [*rest, *filling]
        self._all_ranks = order
        own = order[sampler.rank :: sampler.num_replicas]
        return iter(own), len(own)

    def _without_done(self, items: list[Any]) -> list[Any] | None:
        """Remove the done samples from a new order; None if that order has other samples."""
        is_flat = bool(self._plan.batch_size) or not self._is_batched
        numbers = self._numbers_of(items if is_flat else [key for item in items for key in item])
        if numbers is None or len({*numbers}) < len(numbers):
            return None
        is_done = self._position.progress.has(np.array(numbers, "int64"))
        if not is_done.any() or is_done.sum() < self._position.progress.count():
            return None
        is_new = iter((~is_done).tolist())
        if is_flat:
            return list(itertools.compress(items, is_new))
        return [rest for item in items if (rest := [key for key in item if next(is_new)])]

    def _numbers_of(self, keys: Any) -> list[int] | None:
        """Return the keys' numbers in a state's bitmap; None if they have none."""
        try:
            numbers = list(map(operator.index, keys))
        except TypeError:
            return None
        if self._numbers is not None:
            return [self._numbers[number] for number in numbers]
        return numbers if numbers and min(numbers) >= 0 and max(numbers) < 2**31 else None

    def draw(self) -> SampledBatch | None:
        """Take one more batch from the sampler; None at its end."""
        size = self._plan.batch_size
        if not self._has_ended:
            with self._use_generators():
                items = list(itertools.islice(self._items, size or 1))
            self._has_ended = len(items) < (size or 1)
            if items and not (self._has_ended and self._plan.drop_last):
                self.drawn.append(SampledBatch(items if size else items[0], items))
                return self.drawn[-1]
        return None

    def mark_delivered(self) -> None:
        """Count the oldest of the drawn batches as done."""
        (keys, items), position = self.drawn.popleft(), self._position
        start, progress = position.items_done or 0, position.progress
        position.items_done = start + len(items)
        position.checksum = _checksum(items, position.checksum)
        self._left = self._left and self._left - len(items)
        progress.batches += 1
        if self._all_ranks is not None:
            ranks = self._sampler.num_replicas
            progress.mark([self._all_ranks[start * ranks : position.items_done * ranks]])
        elif isinstance(self._plan.indices, WeightedSampler):
            progress.mark([range(start, position.items_done)])
        else:
            progress.mark([self._numbers_of(keys if self._is_batched else items) or ()])

    @property
    def is_exhausted(self) -> bool:
        """A loop may take the last batch, and never ask for the end."""
        least = self._plan.batch_size if self._plan.drop_last and self._plan.batch_size else 1
        return not self.drawn and (
            self._has_ended or (self._left is not None and self._left < least)
        )


def _copied(item: Any) -> Any:
    return item.copy() if isinstance(item, list | np.ndarray) else item


def _checksum(items: list[Any], start: int) -> int:
    """Continue a checksum. The result does not depend on how the items are cut into batches."""
    return zlib.crc32("".join(map("{!r},".format, items)).encode(errors="replace"), start)
