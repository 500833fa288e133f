"""What share() returns: a proxy with the user's loader's attributes, which iterates a stream."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, cast

from batchbus._api.consumer import Consumer
from batchbus._identity import objects
from batchbus._produce import loaders
from batchbus._share import frameworks, wrapper
from batchbus._share.checkpoints import Checkpoints
from batchbus._share.epoch import SharedEpoch
from batchbus._share.settings import ShareSettings
from batchbus._share.switcher import StreamSwitcher


class ShareContext:
    """The state behind a LoaderProxy. `own` is the user's loader."""

    def __init__(self, own: Any, settings: ShareSettings) -> None:
        self.own = own
        self.settings = settings
        self.yields_own_batches = (
            not settings.needs_a_stream and settings.options.get("batch_transform") is None
        )
        name = wrapper.inner_name(own) if self.yields_own_batches else None
        self.switcher = StreamSwitcher(own if name is None else vars(own)[name], settings)
        self.wrapper = None if name is None else wrapper.LoaderWrapper(own, name, self.switcher)
        self._checkpoints = Checkpoints(self.switcher)
        self._iterator: Iterator[Any] | None = None
        is_accelerates = name == "base_dataloader"
        self._keeps_own_state = (
            name is not None and hasattr(type(own), "state_dict") and not is_accelerates
        )
        # Such a wrapper resumes by seeding its order again and skipping batches.
        self.switcher.order.is_always_needed = self._keeps_own_state

    def next(self) -> Any:
        """Return the next batch of a loader that is its own iterator."""
        if self.wrapper is not None:
            return self.wrapper.next()
        if self.switcher.notices.why_unshared and self.yields_own_batches:
            return next(self.own)
        self._iterator = self._iterator or SharedEpoch(self.switcher)
        return next(self._iterator)

    def reshare(self, loader: Any, **changes: Any) -> LoaderProxy:
        """Share a loader that a framework has built from this one. It attaches when it is read."""
        if self.switcher.epochs.current() is None:
            self.switcher.leave()
        return make(loader, self.settings._replace(**changes))

    def as_a_group(self) -> LoaderProxy:
        """Have the stream divide each epoch between the ranks, unless the user has said not to."""
        return self.reshare(self.own, options={"distributed": True} | self.settings.options)

    def state(self) -> Any:
        if self._keeps_own_state:
            return self.own.state_dict()
        delivered = None if self.wrapper is None else self.wrapper.position()
        return self._checkpoints.state(delivered or self.switcher.epochs.position())

    def restore(self, state: Mapping[str, Any]) -> None:
        if self._keeps_own_state and not (isinstance(state, Mapping) and "had" in state):
            self.own.load_state_dict(state)
            return
        self._checkpoints.restore(state)
        if self.wrapper is not None:
            self.wrapper.forget_position()


def make(own: Any, settings: ShareSettings) -> LoaderProxy:
    sharing = ShareContext(own, settings)
    # Lightning rebuilds a loader by calling its type, so the type records how it was shared.
    namespace: dict[str, object] = {
        "_batchbus_origin": (type(own), settings, weakref.ref(sharing)),
        "__slots__": (),
    }
    if hasattr(type(own), "__next__"):
        namespace["__next__"] = lambda shared: shared._batchbus.next()
    shared: LoaderProxy = object.__new__(type("SharedLoader", (LoaderProxy,), namespace))
    object.__setattr__(shared, "_batchbus", sharing)
    if stored := objects.instance_dict(own):
        object.__setattr__(shared, "__dict__", stored)
    return shared


def sharing_of(loader: object) -> ShareContext | None:
    return loader._batchbus if isinstance(loader, LoaderProxy) else None


class LoaderProxy(Consumer):
    """It has the attributes of the user's loader, and passes for one of that class."""

    __slots__ = ("_batchbus",)
    _batchbus: ShareContext
    _batchbus_origin: tuple[type, ShareSettings, weakref.ref[ShareContext]]

    def __new__(cls, *arguments: Any, **keywords: Any) -> LoaderProxy:
        kind, settings, original = cls._batchbus_origin
        if kind.__module__ == "torch.utils.data.dataloader":  # Arguments may come twice.
            names = list(inspect.signature(kind).parameters)
            arguments, keywords = (), dict(zip(names, arguments, strict=False)) | keywords
        own, sharing = kind(*arguments, **keywords), original()
        return make(own, settings) if sharing is None else sharing.reshare(own)

    __init__: Any = property(lambda self: self._batchbus.own.__init__)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        frameworks.patch_accelerate(sharing_of)  # Accelerate reads __class__ before it rebuilds.
        own = self._batchbus.own
        if own.__class__ is not type(own):
            return _subclass_of_both(cast(type, type(own)), own.__class__)
        return type(own) if loaders.is_data_loader(own) or self._batchbus.wrapper else type(self)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batchbus.own, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._batchbus.own, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._batchbus.own, name)

    @property
    def batch_size(self) -> int | None:
        sharing = self._batchbus
        return sharing.settings.batch_size or getattr(sharing.own, "batch_size", None)

    @property
    def dataset(self) -> Any:
        return self._batchbus.own.dataset

    @property
    def sampler(self) -> Any:
        return self._batchbus.own.sampler

    @property
    def batch_sampler(self) -> Any:  # type: ignore[override]
        return getattr(self._batchbus.own, "batch_sampler", None)

    # Under share(), the user's sampler selects. These names are left to the loader's own class.
    set_subset: Any = property(lambda self: self._batchbus.own.set_subset)
    set_weights: Any = property(lambda self: self._batchbus.own.set_weights)
    triggers: Any = property(lambda self: self._batchbus.own.triggers)

    def stats(self) -> dict[str, Any]:
        return self._batchbus.switcher.stats()

    def state_dict(self) -> Any:
        return self._batchbus.state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._batchbus.restore(state)

    def __len__(self) -> int:
        sharing = self._batchbus
        length = len(sharing.own) if sharing.wrapper else sharing.switcher.length()
        if length is None:
            raise TypeError(f"the length of this {type(sharing.own).__name__} is unknown")
        return length

    def __iter__(self) -> Iterator[Any]:
        sharing = self._batchbus
        return SharedEpoch(sharing.switcher) if sharing.wrapper is None else sharing.wrapper.epoch()

    def close(self) -> None:
        self._batchbus.switcher.close()

    def __reduce_ex__(self, protocol: object) -> Any:
        return make, (self._batchbus.own, self._batchbus.settings)

    def __repr__(self) -> str:
        return f"<batchbus.share: {self._batchbus.switcher.describe()}>"


@functools.cache
def _subclass_of_both(real: type, claimed: type) -> type:
    """Accelerate's loaders claim the class of the DataLoader in them, so both must match."""
    return type(real.__name__, (real, claimed), {"__module__": real.__module__})
