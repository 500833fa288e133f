"""An iterable around a DataLoader, such as timm's prefetcher or Accelerate's loader.

It runs in the job, where it has its GPU and its ranks, and only the DataLoader in it is shared.
"""

import collections
import contextlib
from collections.abc import Iterator
from typing import Any

from batchbus._identity import objects
from batchbus._produce import loaders
from batchbus._share.epoch import SharedEpoch
from batchbus._share.position import EpochPosition
from batchbus._share.switcher import StreamSwitcher

_MAX_PREFETCHED = 8


def inner_name(loader: Any) -> str | None:
    """Return the attribute that holds the one DataLoader in it."""
    if loaders.is_data_loader(loader) or not hasattr(type(loader), "__iter__"):
        return None
    stored = objects.instance_dict(loader)
    names = [name for name, value in stored.items() if loaders.is_data_loader(value)]
    return names[0] if len(names) == 1 else None


class _InnerLoaderProxy:
    """Stands in for the DataLoader while its wrapper runs."""

    __slots__ = ("_positions", "_switcher")

    def __init__(self, switcher: StreamSwitcher, positions: "_PrefetchedPositions") -> None:
        object.__setattr__(self, "_switcher", switcher)
        object.__setattr__(self, "_positions", positions)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._switcher.loader)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._switcher.loader, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._switcher.loader, name, value)

    def __len__(self) -> int:
        return len(self._switcher.loader)

    def __iter__(self) -> Iterator[Any]:
        positions: _PrefetchedPositions = self._positions
        return positions.recording(SharedEpoch(self._switcher), self._switcher)


class _PrefetchedPositions:
    """The positions after the batches that the wrapper has fetched, but not yet delivered."""

    def __init__(self) -> None:
        self.delivered: EpochPosition | None = None
        self._fetched: collections.deque[EpochPosition] = collections.deque()

    def recording(self, epoch: SharedEpoch, switcher: StreamSwitcher) -> Iterator[Any]:
        for batch in epoch:
            self._fetched.append(switcher.epochs.position())
            yield batch

    def mark_delivered(self) -> None:
        if len(self._fetched) > _MAX_PREFETCHED:  # It merges batches, so keep only the latest.
            self._fetched = collections.deque([self._fetched[-1]], maxlen=1)
        self.delivered = self._fetched.popleft() if self._fetched else self.delivered


class LoaderWrapper:
    def __init__(self, own: Any, name: str, switcher: StreamSwitcher) -> None:
        self._own = own
        self._name = name
        self._switcher = switcher
        self._positions = _PrefetchedPositions()

    def position(self) -> EpochPosition | None:
        """Return the position after the delivered batches; None if the tracker's is right."""
        return self._positions.delivered

    def forget_position(self) -> None:
        self._positions = _PrefetchedPositions()

    def next(self) -> Any:
        with self._swapped(_InnerLoaderProxy(self._switcher, self._positions)):
            batch = next(self._own)
        self._positions.mark_delivered()
        return batch

    def epoch(self) -> Iterator[Any]:
        self._switcher.loader = vars(self._own)[self._name]
        positions = _PrefetchedPositions()
        inner = _InnerLoaderProxy(self._switcher, positions)
        with self._swapped(inner):
            batches = iter(self._own)
        return self._delivering(batches, inner, positions)

    def _delivering(
        self, batches: Iterator[Any], inner: _InnerLoaderProxy, positions: _PrefetchedPositions
    ) -> Iterator[Any]:
        end = object()
        while True:
            with self._swapped(inner):
                batch = next(batches, end)
            self._positions = positions
            if batch is end:
                positions.delivered = None
                return
            positions.mark_delivered()
            yield batch

    @contextlib.contextmanager
    def _swapped(self, inner: _InnerLoaderProxy) -> Iterator[None]:
        stored = vars(self._own)
        loader, stored[self._name] = stored[self._name], inner
        try:
            yield
        finally:
            if stored[self._name] is inner:
                stored[self._name] = loader
