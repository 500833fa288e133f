"""Keeps a job on the stream that fits its loader, as the script changes that loader."""

import secrets
import sys
import warnings
import weakref
from typing import Any, ClassVar, Protocol

from batchbus._client import rank_detection, seeding
from batchbus._client.rank_detection import rank_and_size
from batchbus._errors import Error, StreamClosed, users_frame
from batchbus._identity import report
from batchbus._produce import loaders
from batchbus._protocol import queries
from batchbus._share import delivery
from batchbus._share.delivery import DeliveryMode, DeliveryPlan
from batchbus._share.epoch_readers import LocalSampler
from batchbus._share.exact_order import ExactOrder
from batchbus._share.inspector import LoaderInspector, LoaderSnapshot, workers_of
from batchbus._share.position import EpochPosition
from batchbus._share.settings import ShareSettings
from batchbus._share.stream import SharedStream


class RunningEpoch(Protocol):
    def position(self) -> EpochPosition | None: ...

    def suspend(self) -> EpochPosition | None: ...


class StreamSwitcher:
    _all: ClassVar["weakref.WeakSet[StreamSwitcher]"] = weakref.WeakSet()

    def __init__(self, loader: Any, settings: ShareSettings) -> None:
        self.loader = loader
        self.settings = settings
        self.stream: SharedStream | None = None
        self.why_unshared: str | None = None
        self.idle_position = EpochPosition()  # Where it is, unless an epoch is under way.
        self.epoch: weakref.ref[RunningEpoch] | None = None
        self.local_sampler = LocalSampler()
        self._inspector = LoaderInspector(settings)
        self._why_stopped: str | None = None
        self._private_key = secrets.token_hex(8)
        self._epochs_begun = 0
        self._last_parts: str | None = None  # Their digest, as of its latest stream.
        self._misses_changes = bool(getattr(loader, "persistent_workers", False))
        self._is_closed = False
        self._copy_key = ""
        self.order = ExactOrder(loader)
        self._all.add(self)

    def inspect(self) -> LoaderSnapshot:
        if self._is_closed:
            raise StreamClosed("this consumer is closed. Make a new one")
        if self._why_stopped is not None:
            return LoaderSnapshot.unshared(
                delivery.choose(self.loader, self.settings), self._why_stopped
            )
        return self._inspector.inspect(
            self.loader, self.order.is_needed or self.order.is_always_needed
        )

    def switch_to(
        self, snapshot: LoaderSnapshot, own_pass: int | None = None
    ) -> SharedStream | None:
        """Return the stream for that snapshot; None if the loader must run in the job.

        Args:
            repeats: The pass of a sequential stream that the job needs by itself.
        """
        is_private = bool(snapshot.doubt) or own_pass is not None
        key = self._private_key if is_private else self._key_for(snapshot)
        if is_private and snapshot.plan.is_grouped:
            key = self.settings.options.get("group") or rank_detection.job_name()
        is_empty = snapshot.plan.is_numbered and not len(snapshot.plan.indices)
        self._tell_of(snapshot.doubt)
        if is_empty or (snapshot.doubt and not self.settings.needs_a_stream):
            self.why_unshared = snapshot.doubt or "it is empty"
            self.leave()
            return None
        stream, key = (self.stream, key + ("" if own_pass is None else f" {own_pass}"))
        if stream is None or own_pass is not None or not stream.fits(snapshot, key):
            self.leave()
            seed = self._seed() if own_pass is None else seeding.Seed(own_pass)
            warns_of_others = self._last_parts is None and not key
            stream = SharedStream(
                self.loader, self.settings, self._inspector, snapshot, seed, key, warns_of_others
            )
            self._tell_of_persistent_workers(snapshot)
        self.stream = stream
        stream.plan, stream.classes = snapshot.plan, snapshot.identity.classes
        return stream

    def _key_for(self, snapshot: LoaderSnapshot) -> str:
        """Equal loaders that one script reads side by side must not give equal batches."""
        others = (each for each in self._all if each is not self and each.current_epoch())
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

    def _tell_of(self, doubt: str | None) -> None:
        if doubt and not self.why_unshared:
            message = f"this loader is not shared, since {doubt}"
            if doubt != self._why_stopped:
                message += ". If it is the same in every job, pass fingerprint="
            warnings.warn(message, stacklevel=users_frame())
        self.why_unshared = doubt

    def _tell_of_persistent_workers(self, snapshot: LoaderSnapshot) -> None:
        """A loader with shared memory has most likely been changed through that."""
        before, self._last_parts = self._last_parts, report.digest(snapshot.identity.parts)
        has_changed = self._epochs_begun and before not in (None, self._last_parts)
        if has_changed and self._misses_changes and not snapshot.identity.shared_memory:
            self._misses_changes = False  # Once is enough.
            warnings.warn(
                "the loader has changed between epochs, and that takes effect. Without share(), "
                "its persistent workers would have missed the change",
                stacklevel=users_frame(),
            )

    def _seed(self) -> seeding.Seed:
        if self.settings.server_options.seed is not None:
            return seeding.Seed(self.idle_position.progress.epoch + self._epochs_begun)
        seed = seeding.of_torch(self._generator())
        # Ranks differ in their seeds on purpose, and keep their samplers' order.
        return seed._replace(origin="") if rank_and_size()[1] > 1 else seed

    def _generator(self) -> Any:
        """Return that of its sampler, or else of the loader; None stands for PyTorch's own."""
        if not loaders.is_data_loader(self.loader):
            return None
        own = getattr(loaders.batching(self.loader)[0], "generator", None)
        return own if isinstance(own, sys.modules["torch"].Generator) else self.loader.generator

    def draw_seed(self, plan: DeliveryPlan) -> int:
        """Draw from the generators as the loader would, so that the next stream's seed differs."""
        self._epochs_begun += 1
        if not loaders.is_data_loader(self.loader):
            return secrets.randbits(63)
        seed = seeding.draw(self.loader.generator)
        if plan.is_numbered and plan.shuffled:
            seeding.draw(getattr(loaders.batching(self.loader)[0], "generator", None))
        return seed

    @property
    def has_workers(self) -> bool:
        return bool(workers_of(self.loader))

    def clone(self) -> "StreamSwitcher":
        clone = StreamSwitcher(self.loader, self.settings)
        clone._inspector, clone._why_stopped, clone._last_parts = (
            self._inspector,
            self._why_stopped,
            self._last_parts,
        )
        clone.why_unshared, clone.order = self.why_unshared, self.order
        return clone

    def current_epoch(self) -> RunningEpoch | None:
        return None if self.epoch is None else self.epoch()

    def position(self) -> EpochPosition:
        epoch = self.current_epoch()
        return (None if epoch is None else epoch.position()) or self.idle_position.copy()

    def rest(self, position: EpochPosition) -> None:
        """An epoch has ended there, so the next one is a whole one."""
        self.idle_position, self.epoch = position, None
        position.progress.resumes = False

    def suspend_epoch(self) -> None:
        """Take the stream from an unfinished epoch, which may go on later."""
        epoch, self.epoch = self.current_epoch(), None
        if epoch is not None and (position := epoch.suspend()):
            self.rest(position)

    def connected(self) -> SharedStream:
        stream = (
            self.stream if self.stream and self.stream.is_usable else self.switch_to(self.inspect())
        )
        if stream is None:
            raise Error(f"this loader has no stream: it is not shared, since {self.why_unshared}")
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
        if self.why_unshared:
            return f"{what}, not shared since {self.why_unshared}"
        if self.stream is None or not self.stream.is_usable:
            return f"{what}, {'closed' if self._is_closed else 'on no stream yet'}"
        name = self.stream.subscription.connector.name
        try:
            pids = [str(each["pid"]) for each in queries.stats(name)["consumers"]]
        except Error:
            return f'{what}, on stream "{name}", which does not answer'
        own = str(self.stream.pid)
        others = pids[: pids.index(own)] + pids[pids.index(own) + 1 :] if own in pids else pids
        company = f"shared with pid {', '.join(others)}" if others else "with no other job yet"
        return f'{what}, on stream "{name}", {company}'

    def close(self) -> None:
        self._is_closed = True
        if self.stream is not None:
            self.stream.subscription.close()
