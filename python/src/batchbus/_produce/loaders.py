"""Decides what kind of source a user's loader is."""

import copy
import multiprocessing
import operator
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from batchbus._errors import OptionError
from batchbus._produce.capture import UnshareableBatch, capture
from batchbus._produce.indexed import IndexedSource, WeightedSampler
from batchbus._produce.rows import RowFinder
from batchbus._produce.sequential import SequentialSource
from batchbus._protocol.replies import EpochInfo

Source = IndexedSource | SequentialSource


def is_data_loader(loader: object) -> bool:
    """Check the real type, since Accelerate's wrappers and ours fake __class__."""
    data = sys.modules.get("torch.utils.data")
    return data is not None and issubclass(type(loader), data.DataLoader)


def is_plain_data_loader(loader: object) -> bool:
    """Tell whether it iterates as usual, so its sampler, dataset and collate_fn fix its batches."""
    if not is_data_loader(loader):
        return False
    kind, usual = type(loader), sys.modules["torch.utils.data"].DataLoader
    return all(
        getattr(kind, name) is getattr(usual, name) for name in ("__iter__", "_get_iterator")
    )


def source_for(loader: Any, split_rows: bool | None) -> Source:
    """Return the source of an explicit producer, which serves the samples of all ranks."""
    if is_plain_data_loader(loader) and _has_rows(loader, split_rows):
        sampler, batch_size, _ = batching(loader)
        indices, shuffled = numbering(sampler)
        if batch_size and indices is not None:
            if not len(indices):
                raise OptionError("the loader's dataset is empty. Check its path and its filters")
            return IndexedSource(loader, indices, shuffled, batch_size)
    return sequential(loader, split_rows, for_all_ranks=True)


def _has_rows(loader: Any, split_rows: bool | None) -> bool:
    """With split_rows=None, batches are rows if they look it and no collate_fn made them."""
    if split_rows is None:
        return collates_by_default(loader) or loader.batch_sampler is None
    return split_rows


def collates_by_default(loader: Any) -> bool:
    return loader.collate_fn is sys.modules["torch.utils.data"].default_collate


def is_iterable_dataset(dataset: object) -> bool:
    return isinstance(dataset, sys.modules["torch.utils.data"].IterableDataset)


def sequential(loader: Any, split_rows: bool | None, for_all_ranks: bool) -> SequentialSource:
    if not is_data_loader(loader):
        return _from_iterable(loader, split_rows is not False)
    shuffled = numbering(batching(loader)[0])[1]
    changes = _for_all_ranks(loader) if for_all_ranks else {}
    if loader.num_workers and loader.multiprocessing_context is None:
        changes["_DataLoader__multiprocessing_context"] = multiprocessing.get_context("fork")
    loader = altered(loader, pin_memory=False, **changes)
    (sampler, batch_size, drop_last), samples = batching(loader), None
    if batch_size:
        samples = length(loader.dataset if is_iterable_dataset(loader.dataset) else sampler)
    if samples and drop_last:
        samples -= samples % batch_size
    rows = _has_rows(loader, split_rows)
    epoch_info = EpochInfo(True, shuffled, rows, samples, length(loader), batch_size, False, "")
    finder = RowFinder(collates_by_default(loader), batch_size)
    return SequentialSource(lambda: loader, epoch_info, finder)


def batching(loader: Any) -> tuple[Any, int, bool]:
    """Return a DataLoader's sampler, or else its batch sampler and 0; its batch size; drop_last."""
    batches = loader.batch_sampler
    if type(batches) is sys.modules["torch.utils.data"].BatchSampler:
        return batches.sampler, batches.batch_size, batches.drop_last
    return (loader.sampler if batches is None else batches), 0, False


def numbering(sampler: Any) -> tuple[Sequence[int] | WeightedSampler | None, bool]:
    """Return the indices of a standard sampler (None for another), and whether it shuffles."""
    data, kind = sys.modules["torch.utils.data"], type(sampler)
    if kind is data.WeightedRandomSampler and sampler.replacement:
        return WeightedSampler(sampler.weights, len(sampler)), True
    if kind is data.SequentialSampler:
        return range(len(sampler.data_source)), False
    if kind is data.RandomSampler:
        is_plain = not sampler.replacement and len(sampler) == len(sampler.data_source)
        return range(len(sampler)) if is_plain else None, True
    if kind is data.SubsetRandomSampler:
        try:
            return sorted(map(operator.index, sampler.indices)), True
        except TypeError:
            return None, True
    if kind is data.DistributedSampler:
        return range(len(sampler.dataset)), bool(sampler.shuffle)
    return None, kind is data.WeightedRandomSampler


def altered(loader: Any, **changes: object) -> Any:
    """Return a copy of a DataLoader, which forbids setting most of its attributes."""
    loader = copy.copy(loader)
    vars(loader).update({"_iterator": None} | changes)
    return loader


def _for_all_ranks(loader: Any) -> dict[str, Any]:
    """Return the changes that make a DataLoader give the samples of all ranks."""
    data, changes = sys.modules["torch.utils.data"], {}
    sampler, batch_size, drop_last = batching(loader)
    if type(sampler) is data.DistributedSampler:
        kind = data.RandomSampler if sampler.shuffle else data.SequentialSampler
        changes["sampler"] = whole = kind(sampler.dataset)
        if batch_size:
            changes["batch_sampler"] = data.BatchSampler(whole, batch_size, drop_last)
    elif any(divides(part) for part in (sampler, getattr(sampler, "sampler", None))):
        raise OptionError(
            f"the loader's {type(sampler).__name__} gives only one rank's samples, and the stream "
            "would divide them again. Give it a sampler of all samples: the ranks form a group"
        )
    return changes


def divides(sampler: object) -> bool:
    return getattr(sampler, "num_replicas", 1) not in (1, None)


def require_iterable(loader: Any) -> None:
    if isinstance(loader, str | bytes | dict) or not (is_iterable(loader) or callable(loader)):
        raise OptionError(
            "a producer takes an iterable of batches, or a function that returns one, "
            f"not a {type(loader).__name__}. For a folder of images, use batchbus.load"
        )


def _from_iterable(loader: Any, rows: bool) -> SequentialSource:
    require_iterable(loader)
    samples = _count_rows(loader) if rows and isinstance(loader, list | tuple) else None
    epoch_info = EpochInfo(True, False, rows, samples, length(loader), 0, False, "")
    if not is_iterable(loader):
        return SequentialSource(loader, epoch_info, RowFinder(False))
    # DALI's iterators are their own iterators, but start again; so does any that has a length.
    is_repeatable = not isinstance(loader, Iterator) or hasattr(loader, "__len__")
    return SequentialSource(lambda: loader, epoch_info, RowFinder(False), is_repeatable)


def is_iterable(loader: object) -> bool:
    return isinstance(loader, Iterable) or hasattr(loader, "__getitem__")


def _count_rows(batches: Sequence[object]) -> int | None:
    finder, rows = RowFinder(False), 0
    for batch in batches:
        try:
            encoded = finder.mark(capture(batch))
        except UnshareableBatch:
            return None  # The consumers are told when that batch comes.
        if encoded.why_not_rows:
            return None
        rows += encoded.rows
    return rows


def length(sized: Any) -> int | None:
    try:
        return len(sized)
    except (TypeError, NotImplementedError):
        return None
