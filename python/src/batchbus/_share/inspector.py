"""Looks at a loader as it is now: how it can be shared, and under which identity."""

import re
from typing import Any, NamedTuple

from batchbus._client import rank_detection
from batchbus._errors import Error
from batchbus._identity import report, walker
from batchbus._identity.report import Identity
from batchbus._produce import loaders
from batchbus._produce.capture import NEEDS_A_PRODUCER
from batchbus._share import route
from batchbus._share.route import Kind, Route
from batchbus._share.settings import Settings


class Snapshot(NamedTuple):
    route: Route
    identity: Identity
    parts: dict[str, str]  # All that names the stream.
    doubt: str | None
    digest: str

    @staticmethod
    def of(
        chosen: Route, identity: Identity, parts: dict[str, str], doubt: str | None
    ) -> "Snapshot":
        return Snapshot(chosen, identity, parts, doubt, report.digest(parts))

    @staticmethod
    def unshared(chosen: Route, reason: str) -> "Snapshot":
        return Snapshot.of(chosen, Identity(), {}, reason)


class Inspector:
    """One for each call of share(), since a fingerprint stands for the loader as it was then."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._first: dict[str, str] | None = None
        self._unread: Identity | None = None  # Stands for a loader that is too large to read.

    def inspect(self, loader: Any, in_exact_order: bool) -> Snapshot:
        settings = self._settings
        chosen = route.choose(loader, settings, in_exact_order)
        told, roots = route.parts(loader, chosen)
        identity = self._identify(chosen, roots)
        rank, size = rank_detection.rank_and_size()
        if chosen.is_grouped:
            identity.parts.pop("rank", None)
        elif chosen.kind is Kind.SEQUENTIAL and size > 1:
            told["rank"] = f"{rank} of {size}"  # Any library may divide an iterable by it.
        if chosen.kind is Kind.SEQUENTIAL:
            told |= {"split_rows": str(settings.split_rows), "grouped": str(chosen.is_grouped)}
        told["seed"] = str(settings.tuning.seed)
        if settings.fingerprint is None:
            return Snapshot.of(
                chosen, identity, identity.parts | told, _doubt(loader, chosen, identity)
            )
        first = self._first = identity.parts if self._first is None else self._first
        paths = sorted(first.keys() | identity.parts.keys())
        changes = {
            p: identity.parts.get(p, "gone") for p in paths if first.get(p) != identity.parts.get(p)
        }
        told["fingerprint"] = report.spell("", settings.fingerprint)
        return Snapshot.of(chosen, identity, changes | told, None)

    def _identify(self, chosen: Route, roots: dict[str, object]) -> Identity:
        if self._unread is not None:
            return self._unread
        try:
            rank = "{} of {}".format(*rank_detection.rank_and_size())
            return walker.identify(roots, chosen.kind is Kind.SEQUENTIAL, rank)
        except walker.TooSlow:
            self._unread = Identity()
            self._unread.doubts.append(f"it takes over {walker.PATIENCE_S} s to compare")
            return self._unread
        except walker.OnTheGpu as path:
            raise Error(f"the loader's {path} is on the GPU. {NEEDS_A_PRODUCER}") from None


def _doubt(loader: Any, chosen: Route, identity: Identity) -> str | None:
    doubts = list(identity.doubts)
    # A DataLoader's workers forget all after each epoch. Only on a sequential stream do ours.
    if not (chosen.kind is Kind.SEQUENTIAL and has_fresh_workers(loader)):
        doubts += [f"{name} changes as samples are read" for name in identity.counters]
    if not workers_of(loader):
        doubts += [
            f"the script may read {name}, which is written as samples are"
            for name in identity.records
        ]
    return next(iter(doubts), None)


def workers_of(loader: Any) -> int:
    return int(loader.num_workers) if loaders.is_data_loader(loader) else 0


def has_fresh_workers(loader: Any) -> bool:
    return loaders.is_plain_data_loader(loader) and bool(
        loader.num_workers and not loader.persistent_workers
    )


def label_of(loader: Any, settings: Settings) -> str:
    named = loader.dataset if loaders.is_data_loader(loader) else loader
    return settings.name or re.sub(r"\W", "_", type(named).__name__, flags=re.ASCII)[:40]
