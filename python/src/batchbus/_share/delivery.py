"""Decides how a loader, as it is now, can be shared."""

import enum
import sys
from typing import Any, NamedTuple

from batchbus._client import rank_detection
from batchbus._client.rank_detection import rank_and_size
from batchbus._identity import libraries
from batchbus._produce import loaders
from batchbus._produce.indexed import IndexedSource, WeightedSampler
from batchbus._share.settings import ShareSettings

_MAX_WHOLE_BATCH = 1 << 16
_MAX_SAMPLES = 2**31 - 2


class DeliveryMode(enum.Enum):
    ROWS = "rows"  # The stream orders the samples, and each job cuts its own batches.
    WHOLE = "whole batches"  # The stream orders the samples, and collates batches of one size.
    REQUESTED = "its sampler's batches"
    SEQUENTIAL = "one batch after another"


class DeliveryPlan(NamedTuple):
    mode: DeliveryMode
    batch_size: int  # 0 if a sampler or an iterable makes the batches.
    drop_last: bool
    is_grouped: bool  # Whether the stream divides each epoch between the ranks.
    is_cut: bool  # Whether the job cuts batches of its own size.
    indices: Any = None  # The indices of a standard sampler.
    shuffled: bool = False
    is_exact: bool = False  # Whether its sampler runs with the job's own random generators.

    @property
    def is_numbered(self) -> bool:
        return self.mode in (DeliveryMode.ROWS, DeliveryMode.WHOLE)


def is_map_style(loader: Any) -> bool:
    return loaders.is_plain_data_loader(loader) and not loaders.is_iterable_dataset(loader.dataset)


def choose(loader: Any, settings: ShareSettings, in_exact_order: bool = False) -> DeliveryPlan:
    sampler, own_size, drop_last = None, 0, False
    if loaders.is_data_loader(loader):
        sampler, own_size, drop_last = loaders.batching(loader)
    size = settings.batch_size or own_size
    drop_last = bool(settings.options.get("drop_last", drop_last))
    divides = _is_distributed_sampler(sampler) and loaders.divides(sampler)
    is_grouped = settings.asks_for_a_group or (divides and settings.selects_samples)
    may_cut = bool(settings.split_rows) and not _pads(loader, settings)
    if is_map_style(loader):
        indices, shuffled = loaders.numbering(sampler)
        plan = DeliveryPlan(
            DeliveryMode.REQUESTED, size, drop_last, is_grouped, False, indices, shuffled
        )
        is_lockstep = settings.server_options.pace == "lockstep"
        needs_numbers = is_grouped or settings.selects_samples or is_lockstep
        in_exact_order |= rank_and_size()[1] > 1  # Ranks may count on each other's order.
        if needs_numbers:
            is_numbered = is_grouped or not divides
        else:
            is_numbered = not _is_distributed_sampler(sampler) and not (shuffled and in_exact_order)
        if is_numbered and own_size and indices is not None and len(indices) <= _MAX_SAMPLES:
            if may_cut or (settings.split_rows is None and _makes_rows(loader)):
                return plan._replace(mode=DeliveryMode.ROWS, is_cut=True)
            if size <= _MAX_WHOLE_BATCH and not is_lockstep:
                return plan._replace(mode=DeliveryMode.WHOLE)
        if not needs_numbers and (own_size or settings.batch_size is None):
            return plan._replace(is_exact=in_exact_order)
    is_cut = settings.batch_size is not None or (may_cut and bool(own_size))
    return DeliveryPlan(DeliveryMode.SEQUENTIAL, size, drop_last, is_grouped, is_cut)


def _is_distributed_sampler(sampler: object) -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and type(sampler) is data.DistributedSampler


def _pads(loader: Any, settings: ShareSettings) -> bool:
    """Tell whether the collate_fn pads, so that a row depends on the other rows of its batch."""
    collate = getattr(loader, "collate_fn", None)
    pads = hasattr(collate, "tokenizer") or settings.options.get("pad_value") is not None
    return pads and loaders.is_data_loader(loader)


def _makes_rows(loader: Any) -> bool:
    return loaders.collates_by_default(loader) and _has_independent_samples(loader.dataset)


def _has_independent_samples(dataset: Any) -> bool:
    """With __getitems__, a dataset sees the whole batch, and may pad or mix it."""
    if type(dataset) is sys.modules["torch.utils.data"].Subset:
        return _has_independent_samples(dataset.dataset)
    if libraries.package_of(type(dataset)) == "datasets":
        return bool(dataset.format["type"] != "custom")
    return not getattr(dataset, "__getitems__", None)


def parts(loader: Any, plan: DeliveryPlan) -> tuple[dict[str, str], dict[str, object]]:
    """Return what the plan adds to the stream's identity, and the objects that the host runs."""
    described = {"delivery": plan.mode.value}
    if not loaders.is_plain_data_loader(loader):
        return described, {"loader": loader}
    roots = {"dataset": loader.dataset, "collate_fn": loader.collate_fn}
    if loader.num_workers and loader.worker_init_fn is not None:
        roots["worker_init_fn"] = loader.worker_init_fn
    sampler = loaders.batching(loader)[0]
    if plan.mode is DeliveryMode.REQUESTED:
        return described | {"batching": str(loader.batch_sampler is not None)}, roots
    if plan.mode is DeliveryMode.SEQUENTIAL:
        is_replaced = plan.is_grouped and _is_distributed_sampler(sampler)
        roots["sampler"] = sampler.shuffle if is_replaced else sampler
        return described | _sequential_parts(loader, plan), roots
    described |= {
        "order": "shuffled" if plan.shuffled else "in order",
        "samples": str(len(plan.indices)),
    }
    if isinstance(plan.indices, WeightedSampler):
        roots["sampler.weights"] = sampler.weights
    elif isinstance(plan.indices, list):
        roots["sampler.indices"] = plan.indices
    if plan.mode is DeliveryMode.WHOLE:
        described |= {"batch_size": str(plan.batch_size), "drop_last": str(plan.drop_last)}
    return described, roots


def _sequential_parts(loader: Any, plan: DeliveryPlan) -> dict[str, str]:
    _, size, drop_last = loaders.batching(loader)
    described = {"batch_size": "any" if plan.is_cut and not drop_last else str(size)}
    described |= {"drop_last": str(drop_last), "in_order": str(getattr(loader, "in_order", True))}
    if loaders.is_iterable_dataset(loader.dataset):
        described["num_workers"] = str(loader.num_workers)  # Each worker makes its own batches.
    return described


def source(loader: Any, plan: DeliveryPlan, split_rows: bool | None) -> loaders.Source:
    """Return what a host runs."""
    if plan.mode is DeliveryMode.SEQUENTIAL:
        return loaders.sequential(loader, split_rows, for_all_ranks=plan.is_grouped)
    if plan.mode is DeliveryMode.REQUESTED:
        made = IndexedSource(loader, None, plan.shuffled, 0, whole=True)
        if made.has_workers:  # Start as many workers as all ranks would have.
            made.workers *= rank_detection.detect(is_final=True).size
        return made
    whole = plan.mode is DeliveryMode.WHOLE
    return IndexedSource(
        loader, plan.indices, plan.shuffled, plan.batch_size, whole, whole and plan.drop_last
    )
