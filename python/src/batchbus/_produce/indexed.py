"""A map-style DataLoader, whose samples the server asks for by number.

Its workers are real DataLoader workers, with their seeds and get_worker_info(). But each stays in
its worker_init_fn: there it takes orders from the server, and collates straight into the pool.
"""

import contextlib
import functools
import importlib
import os
import random
import signal
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from batchbus._batch.nodes import Node
from batchbus._errors import OptionError
from batchbus._produce import keys
from batchbus._produce.capture import Refusal, Unstacked
from batchbus._produce.filler import BlockWriter
from batchbus._produce.rows import RowFinder
from batchbus._produce.workplace import Workplace
from batchbus._protocol.batch_encoding import EncodedBatch
from batchbus._protocol.replies import EpochInfo, Fill

_WHOLE = "its loader makes whole batches"


class WeightedSampler:
    """Stands in for the indices of a weighted sampler: each look-up is a new draw."""

    def __init__(self, weights: Any, draws: int) -> None:
        self._totals = np.cumsum(np.asarray(weights, "float64"))
        self._draws = draws
        if not 0 < self._totals[-1] < np.inf or np.asarray(weights).min() < 0:
            raise OptionError("the sampler's weights must be finite, 0 or more, and not all 0")

    def __len__(self) -> int:
        return self._draws

    def __getitem__(self, ticket: int) -> int:
        return int(np.searchsorted(self._totals, random.random() * self._totals[-1], "right"))


class IndexedSource:
    """Its blocks are rows, unless they are whole batches or the jobs request each batch.

    Args:
        indices: What the dataset calls each of the stream's samples; None if the jobs name them.
    """

    is_repeatable = True

    def __init__(
        self,
        loader: Any,
        indices: Sequence[int] | WeightedSampler | None,
        shuffled: bool,
        batch_size: int,
        whole: bool = False,
        drops_last: bool = False,
    ) -> None:
        samples = None if indices is None else len(indices)
        batches = None
        if whole and samples is not None:
            batches = samples // batch_size if drops_last else -(-samples // batch_size)
        self.epoch_info = EpochInfo(
            False, shuffled, not whole, samples, batches, batch_size, False, ""
        )
        self.is_weighted = isinstance(indices, WeightedSampler)
        self.drops_last = drops_last
        self.workers = loader.num_workers or 1
        self.has_workers = bool(loader.num_workers)
        self._loader = loader
        self._indices = indices

    def run(self, name: str, filler: BlockWriter, place: Workplace) -> None:
        """Fill blocks until the stream's end raises."""
        if not self.has_workers:
            self._job(name, place).serve(self._loader.dataset, filler)
        workers = self.start_workers(name, place)
        try:
            filler.next_order()
        finally:
            with contextlib.suppress(RuntimeError):  # The death of a worker has been reported.
                next(workers, None)  # It has no batch, so this ends the workers.

    def start_workers(self, name: str, place: Workplace) -> Iterator[object]:
        loader = self._loader
        idle = _data().DataLoader(
            loader.dataset,
            sampler=[],
            num_workers=self.workers,
            worker_init_fn=self._job(name, place).work,
            multiprocessing_context=loader.multiprocessing_context or "fork",
            generator=loader.generator,
        )
        workers: Iterator[object] = iter(idle)
        return workers

    def _job(self, name: str, place: Workplace) -> "_Job":
        loader = self._loader
        is_batched = loader.batch_sampler is not None
        steps = _Steps(loader.collate_fn, loader.worker_init_fn, is_batched, self.epoch_info.rows)
        return _Job(name, self._indices, steps, place)


class _Steps(NamedTuple):
    collate: Callable[[Any], Any]
    init: Callable[[int], object] | None
    is_batched: bool
    makes_rows: bool


class _Job:
    def __init__(
        self,
        name: str,
        indices: Sequence[int] | WeightedSampler | None,
        steps: _Steps,
        place: Workplace,
    ) -> None:
        self._name = name
        self._indices = indices
        self._steps = steps
        self._is_default = steps.collate is _data().default_collate
        self._collate = _collate_unstacked if self._is_default else steps.collate
        self._place = place

    def work(self, worker: int) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The producer ends the stream, and so this.
        leave = functools.partial(os._exit, 0)
        try:
            filler = BlockWriter(self._name, fills=True, when_ended=leave)
            with filler.reporting():
                self._place.enter_worker(worker)
                if self._steps.init is not None:
                    with self._place.working(filler):
                        self._steps.init(worker)
                self.serve(_data().get_worker_info().dataset, filler)
        finally:
            leave()

    def serve(self, dataset: Any, filler: BlockWriter) -> None:
        finder, indices = RowFinder(self._is_default), self._indices

        def fill(order: Fill) -> None:
            self._place.reseed(filler.seed, order.pass_number, order.samples[0])
            with self._place.working(filler):
                if indices is None:
                    batch = self._batch(dataset, keys.decode(order.samples), filler)
                    encoded = EncodedBatch(batch, max(1, keys.count(order.samples)), _WHOLE)
                else:
                    chosen = [indices[number] for number in order.samples]
                    encoded = self._encode(dataset, chosen, finder, filler)
            filler.fill(order, encoded)

        def samples(order: Fill) -> Iterable[Hashable]:
            return keys.each(order.samples) if indices is None else order.samples

        self._place.serve(filler, fill, samples, (dataset, self._steps.collate))

    def _batch(self, dataset: Any, indices: Any, filler: BlockWriter) -> Node:
        place, several = self._place, getattr(dataset, "__getitems__", None)
        if not self._steps.is_batched:
            samples = self._sample(dataset, indices)
        elif several:
            place.note(f"one of the samples {indices[:8]}")
            samples = several(indices)
        else:
            samples = [self._sample(dataset, index) for index in indices]
        place.note("the collate_fn")
        return place.capture(self._collate(samples), filler, is_cut=self._steps.makes_rows)

    def _sample(self, dataset: Any, index: object) -> Any:
        self._place.note(f"sample {index}")
        return dataset[index]

    def _encode(
        self, dataset: Any, indices: list[int], finder: RowFinder, filler: BlockWriter
    ) -> EncodedBatch:
        def mark(indices: list[int]) -> EncodedBatch:
            return finder.mark(self._batch(dataset, indices, filler), len(indices))

        if not self._steps.makes_rows:
            return EncodedBatch(self._batch(dataset, indices, filler), len(indices), _WHOLE)
        encoded = mark(indices)
        if finder.had_to_guess:
            mark(indices + indices[:1])  # Another size tells lists of rows from lists of fields.
            encoded = mark(indices)
        if encoded.why_not_rows:
            raise Refusal(
                f"its batches are not one row for each sample: {encoded.why_not_rows}. "
                "Pass split_rows=False to share them whole"
            )
        return encoded


def _data() -> Any:
    return importlib.import_module("torch.utils.data")


def _collate_unstacked(samples: list[Any]) -> Any:
    torch = importlib.import_module("torch")
    collation = importlib.import_module("torch.utils.data._utils.collate")
    rules = dict(collation.default_collate_fn_map)
    usual = rules[torch.Tensor]

    def stack_later(tensors: list[Any], *, collate_fn_map: object = None) -> Any:
        kinds = {
            (type(row), getattr(row, "dtype", None), getattr(row, "device", None))
            for row in tensors
        }
        if len(kinds) == 1 and tensors[0].dim() and len({row.shape for row in tensors}) == 1:
            return Unstacked(list(tensors))
        return usual(tensors, collate_fn_map=collate_fn_map)

    if usual is collation.collate_tensor_fn:
        rules[torch.Tensor] = stack_later
    return collation.collate(samples, collate_fn_map=rules)
