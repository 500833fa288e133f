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
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from batchbus._errors import OptionError
from batchbus._parcel import Parcel
from batchbus._produce.capture import Refusal, Unstacked, capture
from batchbus._produce.filler import Filler
from batchbus._produce.rows import RowFinder
from batchbus._wire import Outline


class Lottery:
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
    """The indices are what the dataset calls each of the stream's samples."""

    is_repeatable = True

    def __init__(
        self, loader: Any, indices: Sequence[int] | Lottery, shuffled: bool, rows: int
    ) -> None:
        self.outline = Outline(False, shuffled, True, len(indices), None, rows, False, "")
        self.is_weighted = isinstance(indices, Lottery)
        self.workers = max(1, loader.num_workers)
        self._loader = loader
        self._indices = indices

    def connect(self, name: str, when_ended: Callable[[], object] | None) -> Filler:
        return Filler(name, fills=not self._loader.num_workers, when_ended=when_ended)

    def run(self, name: str, filler: Filler, allow_gpu: bool) -> None:
        """Fill blocks until the stream's end raises."""
        loader = self._loader
        job = _Job(name, self._indices, loader.collate_fn, loader.worker_init_fn, allow_gpu)
        if not loader.num_workers:
            # An explicit producer is the user's own process, whose random numbers are left alone.
            job.serve(loader.dataset, filler, reseeds=not allow_gpu)
        workers = iter(
            _data().DataLoader(
                loader.dataset,
                sampler=[],
                num_workers=loader.num_workers,
                worker_init_fn=job.work,
                multiprocessing_context=loader.multiprocessing_context or "fork",
                generator=loader.generator,
            )
        )
        try:
            filler.next_order()
        finally:
            with contextlib.suppress(RuntimeError):  # The death of a worker has been reported.
                next(workers, None)  # It has no batch, so this ends the workers.


class _Job:
    def __init__(
        self,
        name: str,
        indices: Sequence[int] | Lottery,
        collate: Callable[[list[Any]], Any],
        init: Callable[[int], object] | None,
        allow_gpu: bool,
    ) -> None:
        self._name = name
        self._indices = indices
        self._is_default = collate is _data().default_collate
        self._collate = _collate_unstacked if self._is_default else collate
        self._init = init
        self._salt = importlib.import_module("torch").initial_seed()
        self._allow_gpu = allow_gpu

    def work(self, worker: int) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The producer ends the stream, and so this.
        leave = functools.partial(os._exit, 0)
        try:
            filler = Filler(self._name, fills=True, when_ended=leave)
            with filler.reporting():
                if self._init is not None:
                    self._init(worker)
                self.serve(_data().get_worker_info().dataset, filler, reseeds=True)
        finally:
            leave()

    def serve(self, dataset: Any, filler: Filler, reseeds: bool) -> None:
        finder = RowFinder(self._is_default)
        while True:
            order = filler.next_order()
            if reseeds:
                _seed(hash((filler.seed, self._salt, order.pass_number, order.samples[0])))
            indices = [self._indices[sample] for sample in order.samples]
            filler.fill(order, self._parcel(dataset, indices, finder, filler))

    def _parcel(
        self, dataset: Any, indices: list[int], finder: RowFinder, filler: Filler
    ) -> Parcel:
        def mark(indices: list[int]) -> Parcel:
            batch = self._collate(fetch(dataset, indices))
            return finder.mark(capture(batch, self._allow_gpu, filler.can_write_on), len(indices))

        parcel = mark(indices)
        if finder.had_to_guess:
            mark(indices + indices[:1])  # Another size tells lists of rows from lists of fields.
            parcel = mark(indices)
        if parcel.why_not_rows:
            raise Refusal(
                f"its batches are not one row for each sample: {parcel.why_not_rows}. "
                "Pass split_rows=False to share them whole"
            )
        return parcel


def _seed(number: int) -> None:
    """A restarted host must not repeat the augmentations of the one before it."""
    random.seed(number)
    np.random.seed([random.getrandbits(32) for _ in range(2)])  # One seed would give equal numbers.
    importlib.import_module("torch").default_generator.manual_seed(random.getrandbits(63))


def fetch(dataset: Any, indices: list[int]) -> Any:
    several = getattr(dataset, "__getitems__", None)
    return several(indices) if several else [dataset[index] for index in indices]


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
