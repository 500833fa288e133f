"""Saves a shared loader's position, and checks that a loaded state fits the loader's samples."""

import warnings
from collections.abc import Mapping
from typing import Any

from batchbus._api import lightning
from batchbus._client.reader_state import ReaderState
from batchbus._errors import OptionError, users_frame
from batchbus._identity import samples
from batchbus._produce import loaders
from batchbus._produce.indexed import WeightedSampler
from batchbus._share import delivery
from batchbus._share.delivery import DeliveryMode, DeliveryPlan
from batchbus._share.position import EpochPosition
from batchbus._share.switcher import StreamSwitcher

_SEQUENTIAL = "sequential"  # The source of a state that counts only batches.
_FIXED_ORDER = ", in the fixed order"


class Checkpoints:
    """A dataset may list other samples in each epoch, so its first listing is accepted too."""

    def __init__(self, switcher: StreamSwitcher) -> None:
        self._switcher = switcher
        self._first = self._listing()

    def state(self, position: EpochPosition) -> dict[str, Any]:
        switcher, listings = self._switcher, (self._first, self._listing())
        if switcher.stream is not None and switcher.stream.plan.is_numbered:
            source = switcher.stream.reader.welcome.epoch_info.identity
        else:
            source = self._source(delivery.choose(switcher.loader, switcher.settings))
        position.listings = sorted({digest for listing in listings for digest in listing})
        return position.state() | {"source": source}

    def restore(self, state: Mapping[str, Any]) -> None:
        switcher, position = self._switcher, EpochPosition.of(state)
        plan, progress = (delivery.choose(switcher.loader, switcher.settings), position.progress)
        is_sequential = plan.mode is DeliveryMode.SEQUENTIAL
        if is_sequential or progress.source == _SEQUENTIAL:
            can_resume = is_sequential and bool(position.first_batch)
        elif plan.is_numbered and (plan.is_grouped or switcher.settings.selects_samples):
            epoch_info = switcher.connected().subscription.current_reader().welcome.epoch_info
            position.progress, can_resume = ReaderState.of(state, epoch_info), True
        else:
            self._require_source(progress.source.partition(_FIXED_ORDER)[0], plan)
            can_resume = _FIXED_ORDER not in progress.source or not progress.batches
        if not (self._is_in_the_same_order(position) and can_resume):
            position = _whole_epoch_after(progress)
        elif plan.indices is not None and _FIXED_ORDER not in progress.source:
            ranks = getattr(loaders.batching(switcher.loader)[0], "num_replicas", 1)
            lightning.warn_if_it_ends_early(position.progress, plan.batch_size * ranks)
        switcher.epochs.suspend()
        switcher.epochs.idle_position = position

    def _require_source(self, theirs: str, plan: DeliveryPlan) -> None:
        if theirs != (ours := self._source(plan)):
            raise OptionError(
                f"the state is of a source with {theirs!r}, and this loader has {ours!r}, so its "
                "samples have other numbers. Use the same data, or start a new epoch without it"
            )

    def _is_in_the_same_order(self, position: EpochPosition) -> bool:
        listings = (self._first, self._listing())
        if not position.listings or any(each.in_order in position.listings for each in listings):
            return True
        if any(each.in_any_order in position.listings for each in listings):
            return False
        raise OptionError(
            "the state is of a dataset with other samples, such as another fold. Use the same "
            "data, or start a new epoch without the state"
        )

    def _source(self, plan: DeliveryPlan) -> str:
        if plan.mode is DeliveryMode.SEQUENTIAL:
            return _SEQUENTIAL
        dataset = self._switcher.loader.dataset
        count = loaders.length(dataset if plan.indices is None else plan.indices)
        return f"{count} samples" + ", weighted" * isinstance(plan.indices, WeightedSampler)

    def _listing(self) -> samples.SampleListing:
        loader = self._switcher.loader
        if not loaders.is_data_loader(loader):
            return samples.listing(None, None)
        sampler = loaders.batching(loader)[0]
        indices = loaders.numbering(sampler)[0]
        return samples.listing(loader.dataset, indices if isinstance(indices, list) else None)


def _whole_epoch_after(progress: ReaderState) -> EpochPosition:
    if progress.batches:
        warnings.warn(
            "this state does not tell which of the loader's samples are done, so the next pass is "
            f"a whole epoch, and repeats {progress.batches} batches",
            stacklevel=users_frame(),
        )
    position = EpochPosition()
    position.progress.epoch = progress.epoch
    return position
