"""Looks at a loader as it is now: how it can be shared, and under which identity."""

import re
from typing import Any, NamedTuple

from batchbus._client.rank_detection import rank_and_size
from batchbus._errors import Error
from batchbus._identity import report, walker
from batchbus._identity.report import Identity
from batchbus._produce import loaders
from batchbus._produce.capture import NEEDS_A_PRODUCER
from batchbus._share import delivery
from batchbus._share.delivery import DeliveryMode, DeliveryPlan
from batchbus._share.settings import ShareSettings


class LoaderSnapshot(NamedTuple):
    plan: DeliveryPlan
    identity: Identity
    parts: dict[str, str]  # Everything that the stream's name is a digest of.
    doubt: str | None  # Why it cannot be compared with other jobs' loaders, if so.
    digest: str

    @staticmethod
    def of(
        plan: DeliveryPlan, identity: Identity, parts: dict[str, str], doubt: str | None
    ) -> "LoaderSnapshot":
        return LoaderSnapshot(plan, identity, parts, doubt, report.digest(parts))


class LoaderInspector:
    """One for each call of share(), since a fingerprint stands for the loader as it was then."""

    def __init__(self, settings: ShareSettings) -> None:
        self._settings = settings
        self._first: dict[str, str] | None = None
        self._timed_out: Identity | None = None  # Set once the loader has proved too slow to walk.

    def inspect(self, loader: Any, in_exact_order: bool) -> LoaderSnapshot:
        settings = self._settings
        plan = delivery.choose(loader, settings, in_exact_order)
        described, roots = delivery.parts(loader, plan)
        identity = self._identify(plan, roots)
        rank, size = rank_and_size()
        if plan.is_grouped:
            identity.parts.pop("rank", None)
        elif plan.mode is DeliveryMode.SEQUENTIAL and size > 1:
            described["rank"] = f"{rank} of {size}"  # Any library may divide an iterable by it.
        if plan.mode is DeliveryMode.SEQUENTIAL:
            described |= {"split_rows": str(settings.split_rows), "grouped": str(plan.is_grouped)}
        described["seed"] = str(settings.server_options.seed)
        if settings.fingerprint is None:
            doubt = _doubt(loader, plan, identity)
            return LoaderSnapshot.of(plan, identity, identity.parts | described, doubt)
        first = self._first = identity.parts if self._first is None else self._first
        paths = sorted(first.keys() | identity.parts.keys())
        changes = {
            p: identity.parts.get(p, "gone") for p in paths if first.get(p) != identity.parts.get(p)
        }
        described["fingerprint"] = report.describe_value("", settings.fingerprint)
        return LoaderSnapshot.of(plan, identity, changes | described, None)

    def _identify(self, plan: DeliveryPlan, roots: dict[str, object]) -> Identity:
        if self._timed_out is not None:
            return self._timed_out
        try:
            rank = "{} of {}".format(*rank_and_size())
            return walker.identify(roots, plan.mode is DeliveryMode.SEQUENTIAL, rank)
        except walker.WalkTimeout:
            self._timed_out = Identity()
            self._timed_out.doubts.append(f"it takes over {walker.TIMEOUT_S} s to compare")
            return self._timed_out
        except walker.TensorOnGpu as path:
            raise Error(f"the loader's {path} is on the GPU. {NEEDS_A_PRODUCER}") from None


def _doubt(loader: Any, plan: DeliveryPlan, identity: Identity) -> str | None:
    doubts = list(identity.doubts)
    # A DataLoader's workers are new in each epoch. Ours are so only on a sequential stream.
    if not (plan.mode is DeliveryMode.SEQUENTIAL and has_fresh_workers(loader)):
        doubts += [f"{name} changes as samples are read" for name in identity.counters]
    if not workers_of(loader):
        doubts += [
            f"the script may read {name}, which is written as samples are"
            for name in identity.write_only
        ]
    return next(iter(doubts), None)


def workers_of(loader: Any) -> int:
    return int(loader.num_workers) if loaders.is_data_loader(loader) else 0


def has_fresh_workers(loader: Any) -> bool:
    return loaders.is_plain_data_loader(loader) and bool(
        loader.num_workers and not loader.persistent_workers
    )


def label_of(loader: Any, settings: ShareSettings) -> str:
    named = loader.dataset if loaders.is_data_loader(loader) else loader
    return settings.name or re.sub(r"\W", "_", type(named).__name__, flags=re.ASCII)[:40]
