"""Keeps a job on the stream that fits its loader, as the script changes that loader."""

import copy
import secrets
import weakref
from typing import Any, ClassVar

from batchbus._client import rank_detection
from batchbus._client.seeding import Seed
from batchbus._errors import Error, StreamClosed
from batchbus._identity.report import Identity
from batchbus._produce import loaders
from batchbus._protocol import queries
from batchbus._share import delivery
from batchbus._share.delivery import DeliveryMode
from batchbus._share.epoch_readers import LocalSampler
from batchbus._share.exact_order import ExactOrder
from batchbus._share.inspector import LoaderInspector, LoaderSnapshot, workers_of
from batchbus._share.notices import LoaderNotices, describe_stream
from batchbus._share.seeds import LoaderSeeds
from batchbus._share.settings import ShareSettings
from batchbus._share.stream import SharedStream
from batchbus._share.tracker import EpochTracker


class StreamSwitcher:
    _all: ClassVar["weakref.WeakSet[StreamSwitcher]"] = weakref.WeakSet()

    def __init__(self, loader: Any, settings: ShareSettings) -> None:
        self.loader = loader
        self.settings = settings
        self.stream: SharedStream | None = None
        self.epochs = EpochTracker()
        self.seeds = LoaderSeeds(settings)
        self.notices = LoaderNotices(loader)
        self.local_sampler = LocalSampler()
        self._inspector = LoaderInspector(settings)
        self._why_stopped: str | None = None
        self._private_key = secrets.token_hex(8)
        self._is_closed = False
        self._copy_key = ""
        self.order = ExactOrder(loader)
        self._all.add(self)

    def inspect(self) -> LoaderSnapshot:
        if self._is_closed:
            raise StreamClosed("this consumer is closed. Make a new one")
        if self._why_stopped is not None:
            plan = delivery.choose(self.loader, self.settings)
            return LoaderSnapshot.of(plan, Identity(), {}, self._why_stopped)
        is_exact = self.order.is_needed or self.order.is_always_needed
        return self._inspector.inspect(self.loader, is_exact)

    def switch_to(
        self, snapshot: LoaderSnapshot, own_pass: int | None = None
    ) -> SharedStream | None:
        """Return the stream for that snapshot; None if the loader must run in the job.

        Args:
            own_pass: The pass of a sequential stream that the job must read on a private one.
        """
        is_private = bool(snapshot.doubt) or own_pass is not None
        key = self._private_key if is_private else self._key_for(snapshot)
        if is_private and snapshot.plan.is_grouped:
            key = self.settings.options.get("group") or rank_detection.job_name()
        is_empty = snapshot.plan.is_numbered and not len(snapshot.plan.indices)
        self.notices.warn_if_unshared(snapshot.doubt, snapshot.doubt == self._why_stopped)
        if is_empty or (snapshot.doubt and not self.settings.needs_a_stream):
            self.notices.why_unshared = snapshot.doubt or "it is empty"
            self.leave()
            return None
        stream, key = self.stream, key + ("" if own_pass is None else f" {own_pass}")
        if stream is None or own_pass is not None or not stream.fits(snapshot, key):
            self.leave()
            epoch = self.epochs.idle_position.progress.epoch
            seed = self.seeds.peek(self.loader, epoch) if own_pass is None else Seed(own_pass)
            warns_of_others = self.notices.last_digest is None and not key
            stream = SharedStream(
                self.loader, self.settings, self._inspector, snapshot, seed, key, warns_of_others
            )
            self.notices.warn_if_changed(snapshot.identity, self.seeds.draws > 0)
        self.stream = stream
        stream.plan, stream.classes = snapshot.plan, snapshot.identity.classes
        return stream

    def _key_for(self, snapshot: LoaderSnapshot) -> str:
        """Equal loaders that one script reads side by side must not give equal batches."""
        others = (each for each in self._all if each is not self and each.epochs.current())
        streams = [each.stream for each in others if each.settings.name is None]
        taken = {each.isolation_key for each in streams if each and each.digest == snapshot.digest}
        while self.settings.name is None and self._copy_key in taken:
            self._copy_key += "+"
        return self._copy_key

    def begin_epoch(self) -> None:
        if self.order.begin_pass(self.loader) and self.settings.server_options.seed is None:
            self.leave(retires=False)  # It attaches again with the new seed.

    def leave(self, retires: bool = True) -> None:
        stream, self.stream = self.stream, None
        if stream is not None:
            stream.subscription.close(retires)

    def stop_sharing(self, reason: str) -> None:
        """Run the loader in the job from now on."""
        self._why_stopped = reason

    @property
    def has_workers(self) -> bool:
        return bool(workers_of(self.loader))

    def clone(self) -> "StreamSwitcher":
        """Return one for a second loop that runs at the same time."""
        clone = StreamSwitcher(self.loader, self.settings)
        clone._inspector, clone._why_stopped = self._inspector, self._why_stopped
        clone.notices, clone.order = copy.copy(self.notices), self.order
        return clone

    def connected(self) -> SharedStream:
        if self.stream is not None and self.stream.is_usable:
            return self.stream
        if (stream := self.switch_to(self.inspect())) is None:
            reason = self.notices.why_unshared
            raise Error(f"this loader has no stream: it is not shared, since {reason}")
        return stream

    def length(self) -> int | None:
        if not self.settings.needs_a_stream:
            return loaders.length(self.loader)
        plan = delivery.choose(self.loader, self.settings)
        if plan.mode is not DeliveryMode.REQUESTED:
            return self.connected().subscription.current_reader().batch_count()
        count, size = loaders.length(loaders.batching(self.loader)[0]), plan.batch_size or 1
        return count and (count // size if plan.drop_last else -(-count // size))

    def stats(self) -> dict[str, Any]:
        return queries.stats(self.connected().subscription.connector.name)

    def describe(self) -> str:
        what = type(self.loader).__name__
        if loaders.is_data_loader(self.loader):
            what += f" of {type(self.loader.dataset).__name__}"
        if self.notices.why_unshared:
            return f"{what}, not shared since {self.notices.why_unshared}"
        if self.stream is None or not self.stream.is_usable:
            return f"{what}, {'closed' if self._is_closed else 'on no stream yet'}"
        return f"{what}, {describe_stream(self.stream.subscription.connector.name)}"

    def close(self) -> None:
        self._is_closed = True
        if self.stream is not None:
            self.stream.subscription.close()
