"""An iterable around a DataLoader, such as timm's prefetcher or Accelerate's loader.

It runs in the job, where it has its GPU and its ranks, and only the DataLoader in it is shared.
"""

import collections
import contextlib
from collections.abc import Iterator
from typing import Any

from batchbus._identity import objects
from batchbus._produce import loaders
from batchbus._share.epoch import Epoch
from batchbus._share.follower import Follower
from batchbus._share.place import Place

_MAX_PREFETCHED = 8


def inner_name(loader: Any) -> str | None:
    """Return the attribute that holds the one DataLoader in it."""
    if loaders.is_data_loader(loader) or not hasattr(type(loader), "__iter__"):
        return None
    stored = objects.instance_dict(loader)
    names = [name for name, value in stored.items() if loaders.is_data_loader(value)]
    return names[0] if len(names) == 1 else None


class _Inner:
    """Stands in for the DataLoader while its wrapper runs."""

    __slots__ = ("_follower", "_places")

    def __init__(self, follower: Follower, places: "_Places") -> None:
        object.__setattr__(self, "_follower", follower)
        object.__setattr__(self, "_places", places)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._follower.loader)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._follower.loader, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._follower.loader, name, value)

    def __len__(self) -> int:
        return len(self._follower.loader)

    def __iter__(self) -> Iterator[Any]:
        places: _Places = self._places
        return places.noting(Epoch(self._follower), self._follower)


class _Places:
    """The places after the batches that the wrapper has fetched, and has not yet handed over."""

    def __init__(self) -> None:
        self.handed: Place | None = None
        self._fetched: collections.deque[Place] = collections.deque()

    def noting(self, epoch: Epoch, follower: Follower) -> Iterator[Any]:
        for batch in epoch:
            self._fetched.append(follower.place())
            yield batch

    def hand_over(self) -> None:
        if len(self._fetched) > _MAX_PREFETCHED:  # It joins batches, so only their count can tell.
            self._fetched = collections.deque([self._fetched[-1]], maxlen=1)
        self.handed = self._fetched.popleft() if self._fetched else self.handed


class Wrapper:
    def __init__(self, own: Any, name: str, follower: Follower) -> None:
        self._own = own
        self._name = name
        self._follower = follower
        self._places = _Places()

    def place(self) -> Place | None:
        """Return the place of the batches that the loop has had, if that is not the follower's."""
        return self._places.handed

    def forget_place(self) -> None:
        self._places = _Places()

    def next(self) -> Any:
        with self._swapped(_Inner(self._follower, self._places)):
            batch = next(self._own)
        self._places.hand_over()
        return batch

    def epoch(self) -> Iterator[Any]:
        self._follower.loader = vars(self._own)[self._name]
        places = _Places()
        inner = _Inner(self._follower, places)
        with self._swapped(inner):
            batches = iter(self._own)
        return self._handing_over(batches, inner, places)

    def _handing_over(
        self, batches: Iterator[Any], inner: _Inner, places: _Places
    ) -> Iterator[Any]:
        end = object()
        while True:
            with self._swapped(inner):
                batch = next(batches, end)
            self._places = places
            if batch is end:
                places.handed = None
                return
            places.hand_over()
            yield batch

    @contextlib.contextmanager
    def _swapped(self, inner: _Inner) -> Iterator[None]:
        stored = vars(self._own)
        loader, stored[self._name] = stored[self._name], inner
        try:
            yield
        finally:
            if stored[self._name] is inner:
                stored[self._name] = loader
