"""Decides what kind of source a user's loader is."""

import copy
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from batchbus._errors import OptionError
from batchbus._produce.capture import Refusal, capture
from batchbus._produce.indexed import IndexedSource, Lottery
from batchbus._produce.rows import RowFinder
from batchbus._produce.sequential import SequentialSource
from batchbus._wire import Outline

Source = IndexedSource | SequentialSource


def is_data_loader(loader: object) -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and isinstance(loader, data.DataLoader)


def source_for(loader: Any, split_rows: bool | None, may_index: bool = True) -> Source:
    """With split_rows=None, batches are rows if they look it and no collate_fn made them."""
    if not is_data_loader(loader):
        return _from_iterable(loader, split_rows is not False)
    data = sys.modules["torch.utils.data"]
    by_default = loader.collate_fn is data.default_collate
    rows = (by_default or loader.batch_sampler is None) if split_rows is None else split_rows
    sampler, batch_size, drop_last = batching(loader)
    indices: Sequence[int] | Lottery | None
    indices, shuffled = selection(sampler)
    is_plain = type(loader).__iter__ is data.DataLoader.__iter__
    if type(sampler) is data.WeightedRandomSampler and sampler.replacement:
        indices = Lottery(sampler.weights, len(sampler))
    if may_index and rows and is_plain and batch_size and indices is not None:
        if not len(indices):
            raise OptionError("the loader's dataset is empty. Check its path and its filters")
        return IndexedSource(loader, indices, shuffled, batch_size)
    loader = _for_everybody(loader)
    sampler, samples = batching(loader)[0], None
    if batch_size:
        is_iterable = isinstance(loader.dataset, data.IterableDataset)
        samples = length(loader.dataset if is_iterable else sampler)
    if samples and drop_last:
        samples -= samples % batch_size
    outline = Outline(True, shuffled, rows, samples, length(loader), batch_size, False, "")
    return SequentialSource(lambda: loader, outline, RowFinder(by_default, batch_size))


def batching(loader: Any) -> tuple[Any, int, bool]:
    """Return a DataLoader's sampler, its batch size (0 if it has none) and drop_last."""
    batches = loader.batch_sampler
    if type(batches) is sys.modules["torch.utils.data"].BatchSampler:
        return batches.sampler, batches.batch_size, batches.drop_last
    return (loader.sampler if batches is None else batches), 0, False


def selection(sampler: Any) -> tuple[Sequence[int] | None, bool]:
    """Return the indices of a standard sampler (None for another), and whether it shuffles."""
    data, kind = sys.modules["torch.utils.data"], type(sampler)
    if kind is data.SequentialSampler:
        return range(len(sampler.data_source)), False
    if kind is data.RandomSampler:
        is_plain = not sampler.replacement and len(sampler) == len(sampler.data_source)
        return range(len(sampler)) if is_plain else None, True
    if kind is data.SubsetRandomSampler:
        return sorted(int(index) for index in sampler.indices), True
    if kind is data.DistributedSampler:
        return range(len(sampler.dataset)), bool(sampler.shuffle)
    return None, kind is data.WeightedRandomSampler


def _for_everybody(loader: Any) -> Any:
    """Return a DataLoader that gives all ranks' samples, and pins nothing."""
    data = sys.modules["torch.utils.data"]
    changes: dict[str, Any] = {"pin_memory": False, "_iterator": None}
    if loader.num_workers and loader.multiprocessing_context is None:
        changes["_DataLoader__multiprocessing_context"] = sys.modules[
            "torch.multiprocessing"
        ].get_context("fork")
    sampler, batch_size, drop_last = batching(loader)
    if type(sampler) is data.DistributedSampler:
        kind = data.RandomSampler if sampler.shuffle else data.SequentialSampler
        changes["sampler"] = whole = kind(sampler.dataset)
        if batch_size:
            changes["batch_sampler"] = data.BatchSampler(whole, batch_size, drop_last)
    elif any(_divides(part) for part in (sampler, getattr(sampler, "sampler", None))):
        raise OptionError(
            f"the loader's {type(sampler).__name__} gives only one rank's samples, and the stream "
            "would divide them again. Give it a sampler of all samples: the ranks form a group"
        )
    loader = copy.copy(loader)
    vars(loader).update(changes)  # A DataLoader forbids setting most of these.
    return loader


def _divides(sampler: object) -> bool:
    return getattr(sampler, "num_replicas", 1) not in (1, None)


def _from_iterable(loader: Any, rows: bool) -> SequentialSource:
    if isinstance(loader, str | bytes | dict) or not (_is_iterable(loader) or callable(loader)):
        raise OptionError(
            "a producer takes an iterable of batches, or a function that returns one, "
            f"not a {type(loader).__name__}. For a folder of images, use batchbus.load"
        )
    samples = _count_rows(loader) if rows and isinstance(loader, list | tuple) else None
    outline = Outline(True, False, rows, samples, length(loader), 0, False, "")
    if not _is_iterable(loader):
        return SequentialSource(loader, outline, RowFinder(False))
    # DALI's iterators are their own iterators, but start again; so does any that has a length.
    is_repeatable = not isinstance(loader, Iterator) or hasattr(loader, "__len__")
    return SequentialSource(lambda: loader, outline, RowFinder(False), is_repeatable)


def _is_iterable(loader: object) -> bool:
    return isinstance(loader, Iterable) or hasattr(loader, "__getitem__")


def _count_rows(batches: Sequence[object]) -> int | None:
    finder, rows = RowFinder(False), 0
    for batch in batches:
        try:
            parcel = finder.mark(capture(batch))
        except Refusal:
            return None  # The consumers are told when that batch comes.
        if parcel.why_not_rows:
            return None
        rows += parcel.rows
    return rows


def length(sized: Any) -> int | None:
    try:
        return len(sized)
    except (TypeError, NotImplementedError):
        return None
