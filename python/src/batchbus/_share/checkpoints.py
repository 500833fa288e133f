"""Saves a shared loader's place, and checks that a state is of this loader's samples."""

import warnings
from collections.abc import Mapping
from typing import Any

from batchbus._api.consumer import warn_if_lightning_ends_early
from batchbus._client.reader_state import ReaderState
from batchbus._errors import OptionError, users_frame
from batchbus._identity import samples
from batchbus._produce import loaders
from batchbus._produce.indexed import WeightedSampler
from batchbus._share import route
from batchbus._share.follower import Follower
from batchbus._share.place import Place
from batchbus._share.route import Kind, Route

_SEQUENTIAL = "sequential"  # The source of a state that counts only batches.
_OF_NODES = ", in the fixed order"


class Checkpoints:
    """A dataset may list other samples in each epoch, so those that it had at first count too."""

    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._first = self._listing()

    def state(self, place: Place) -> dict[str, Any]:
        follower, listings = self._follower, (self._first, self._listing())
        if follower.stream is not None and follower.stream.route.is_numbered:
            source = follower.stream.reader.welcome.epoch_info.identity
        else:
            source = self._source(route.choose(follower.loader, follower.settings))
        place.data = sorted({digest for listing in listings for digest in listing})
        return place.state() | {"source": source}

    def restore(self, state: Mapping[str, Any]) -> None:
        follower, place = self._follower, Place.of(state)
        chosen, bookmark = route.choose(follower.loader, follower.settings), place.bookmark
        is_sequential = chosen.kind is Kind.SEQUENTIAL
        if is_sequential or bookmark.source == _SEQUENTIAL:
            can_resume = is_sequential and bool(place.landmarks)
        elif chosen.is_numbered and (chosen.is_grouped or follower.settings.selects_samples):
            epoch_info = follower.connected().subscription.current_reader().welcome.epoch_info
            place.bookmark, can_resume = ReaderState.of(state, epoch_info), True
        else:
            self._require_source(bookmark.source.partition(_OF_NODES)[0], chosen)
            can_resume = _OF_NODES not in bookmark.source or not bookmark.batches
        if not (self._is_in_the_same_order(place) and can_resume):
            place = _whole_epoch_after(bookmark)
        elif chosen.indices is not None and _OF_NODES not in bookmark.source:
            ranks = getattr(loaders.batching(follower.loader)[0], "num_replicas", 1)
            warn_if_lightning_ends_early(place.bookmark, chosen.batch_size * ranks)
        follower.displace()
        follower.resting = place

    def _require_source(self, theirs: str, chosen: Route) -> None:
        if theirs != (ours := self._source(chosen)):
            raise OptionError(
                f"the state is of a source with {theirs!r}, and this loader has {ours!r}, so its "
                "samples have other numbers. Use the same data, or start a new epoch without it"
            )

    def _is_in_the_same_order(self, place: Place) -> bool:
        listings = (self._first, self._listing())
        if not place.data or any(each.in_order in place.data for each in listings):
            return True
        if any(each.in_any_order in place.data for each in listings):
            return False
        raise OptionError(
            "the state is of a dataset with other samples, such as another fold. Use the same "
            "data, or start a new epoch without the state"
        )

    def _source(self, chosen: Route) -> str:
        if chosen.kind is Kind.SEQUENTIAL:
            return _SEQUENTIAL
        dataset = self._follower.loader.dataset
        count = loaders.length(dataset if chosen.indices is None else chosen.indices)
        return f"{count} samples" + (
            ", weighted" if isinstance(chosen.indices, WeightedSampler) else ""
        )

    def _listing(self) -> samples.Listing:
        loader = self._follower.loader
        if not loaders.is_data_loader(loader):
            return samples.listing(None, None)
        sampler = loaders.batching(loader)[0]
        indices = loaders.numbering(sampler)[0]
        return samples.listing(loader.dataset, indices if isinstance(indices, list) else None)


def _whole_epoch_after(bookmark: ReaderState) -> Place:
    if bookmark.batches:
        warnings.warn(
            "this state does not tell which of the loader's samples are done, so the next pass is "
            f"a whole epoch, and repeats {bookmark.batches} batches",
            stacklevel=users_frame(),
        )
    place = Place()
    place.bookmark.epoch = bookmark.epoch
    return place
