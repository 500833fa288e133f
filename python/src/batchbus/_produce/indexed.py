"""A map-style DataLoader, whose samples the server asks for by number.

Its workers are real DataLoader workers, with their seeds and get_worker_info(). But each stays in
its worker_init_fn: there it takes requests from the server, and collates straight into the pool.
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
from batchbus._produce.block_writer import BlockWriter
from batchbus._produce.capture import UnshareableBatch, UnstackedRows
from batchbus._produce.context import ProducerContext
from batchbus._produce.rows import RowFinder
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

    def __getitem__(self, number: int) -> int:
        return int(np.searchsorted(self._totals, random.random() * self._totals[-1], "right"))


class IndexedSource:
    """Fills blocks with rows, with whole batches, or with the batches that jobs request.

    Args:
        indices: The dataset's index of each of the stream's samples; None if the jobs send them.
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

    def run(self, name: str, writer: BlockWriter, context: ProducerContext) -> None:
        """Fill blocks until the stream's end raises."""
        if not self.has_workers:
            self._worker_loop(name, context).serve(self._loader.dataset, writer)
        workers = self.start_workers(name, context)
        try:
            writer.next_request()
        finally:
            with contextlib.suppress(RuntimeError):  # The death of a worker has been reported.
                next(workers, None)  # It has no batch, so this ends the workers.

    def start_workers(self, name: str, context: ProducerContext) -> Iterator[object]:
        loader = self._loader
        idle = _data().DataLoader(
            loader.dataset,
            sampler=[],
            num_workers=self.workers,
            worker_init_fn=self._worker_loop(name, context).work,
            multiprocessing_context=loader.multiprocessing_context or "fork",
            generator=loader.generator,
        )
        workers: Iterator[object] = iter(idle)
        return workers

    def _worker_loop(self, name: str, context: ProducerContext) -> "_WorkerLoop":
        loader = self._loader
        is_batched = loader.batch_sampler is not None
        functions = _LoaderFunctions(
            loader.collate_fn, loader.worker_init_fn, is_batched, self.epoch_info.rows
        )
        return _WorkerLoop(name, self._indices, functions, context)


class _LoaderFunctions(NamedTuple):
    collate: Callable[[Any], Any]
    init: Callable[[int], object] | None
    is_batched: bool
    makes_rows: bool


class _WorkerLoop:
    def __init__(
        self,
        name: str,
        indices: Sequence[int] | WeightedSampler | None,
        functions: _LoaderFunctions,
        context: ProducerContext,
    ) -> None:
        self._name = name
        self._indices = indices
        self._functions = functions
        self._is_default = functions.collate is _data().default_collate
        self._collate = _collate_unstacked if self._is_default else functions.collate
        self._context = context

    def work(self, worker: int) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # A worker ends with its stream.
        leave = functools.partial(os._exit, 0)
        try:
            writer = BlockWriter(self._name, fills=True, when_ended=leave)
            with writer.reporting_errors():
                self._context.enter_worker(worker)
                if self._functions.init is not None:
                    with self._context.running_user_code(writer):
                        self._functions.init(worker)
                self.serve(_data().get_worker_info().dataset, writer)
        finally:
            leave()

    def serve(self, dataset: Any, writer: BlockWriter) -> None:
        finder, indices = RowFinder(self._is_default), self._indices

        def fill(request: Fill) -> None:
            self._context.reseed(writer.seed, request.pass_number, request.samples[0])
            with self._context.running_user_code(writer):
                if indices is None:
                    batch = self._batch(dataset, keys.decode(request.samples), writer)
                    encoded = EncodedBatch(batch, max(1, keys.count(request.samples)), _WHOLE)
                else:
                    chosen = [indices[number] for number in request.samples]
                    encoded = self._encode(dataset, chosen, finder, writer)
            writer.fill(request, encoded)

        def samples(request: Fill) -> Iterable[Hashable]:
            return keys.each(request.samples) if indices is None else request.samples

        self._context.serve(writer, fill, samples, (dataset, self._functions.collate))

    def _batch(self, dataset: Any, indices: Any, writer: BlockWriter) -> Node:
        context, several = self._context, getattr(dataset, "__getitems__", None)
        if not self._functions.is_batched:
            samples = self._sample(dataset, indices)
        elif several:
            context.set_activity(f"one of the samples {indices[:8]}")
            samples = several(indices)
        else:
            samples = [self._sample(dataset, index) for index in indices]
        context.set_activity("the collate_fn")
        return context.capture(self._collate(samples), writer, is_cut=self._functions.makes_rows)

    def _sample(self, dataset: Any, index: object) -> Any:
        self._context.set_activity(f"sample {index}")
        return dataset[index]

    def _encode(
        self, dataset: Any, indices: list[int], finder: RowFinder, writer: BlockWriter
    ) -> EncodedBatch:
        def mark(indices: list[int]) -> EncodedBatch:
            return finder.mark(self._batch(dataset, indices, writer), len(indices))

        if not self._functions.makes_rows:
            return EncodedBatch(self._batch(dataset, indices, writer), len(indices), _WHOLE)
        encoded = mark(indices)
        if finder.had_to_guess:
            mark(indices + indices[:1])  # A second size separates lists of rows from fields.
            encoded = mark(indices)
        if encoded.why_not_rows:
            raise UnshareableBatch(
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
            return UnstackedRows(list(tensors))
        return usual(tensors, collate_fn_map=collate_fn_map)

    if usual is collation.collate_tensor_fn:
        rules[torch.Tensor] = stack_later
    return collation.collate(samples, collate_fn_map=rules)
