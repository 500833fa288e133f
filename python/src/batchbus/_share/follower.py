"""Keeps a job on the stream that fits its loader, as the script changes that loader."""

import secrets
import sys
import warnings
import weakref
from typing import Any, ClassVar, Protocol

from batchbus._client import rank_detection, seeding
from batchbus._errors import Error, StreamClosed, users_frame
from batchbus._identity import report
from batchbus._produce import loaders
from batchbus._protocol import queries
from batchbus._share import route
from batchbus._share.exact_order import ExactOrder
from batchbus._share.inspector import Inspector, Snapshot, workers_of
from batchbus._share.place import Place
from batchbus._share.readings import Feed
from batchbus._share.route import Kind, Route
from batchbus._share.settings import Settings
from batchbus._share.stream import Stream


class RunningEpoch(Protocol):
    def place(self) -> Place | None: ...

    def suspend(self) -> Place | None: ...


class Follower:
    _all: ClassVar["weakref.WeakSet[Follower]"] = weakref.WeakSet()

    def __init__(self, loader: Any, settings: Settings) -> None:
        self.loader = loader
        self.settings = settings
        self.stream: Stream | None = None
        self.why_unshared: str | None = None
        self.resting = Place()  # Where it is, unless an epoch is under way.
        self.epoch: weakref.ref[RunningEpoch] | None = None
        self.feed = Feed()
        self._inspector = Inspector(settings)
        self._gave_up: str | None = None
        self._secret = secrets.token_hex(8)
        self._epochs_begun = 0
        self._last_parts: str | None = None  # Their digest, as of its latest stream.
        self._misses_changes = bool(getattr(loader, "persistent_workers", False))
        self._is_closed = False
        self._copy = ""
        self.order = ExactOrder(loader)
        self._all.add(self)

    def inspect(self) -> Snapshot:
        if self._is_closed:
            raise StreamClosed("this consumer is closed. Make a new one")
        if self._gave_up is not None:
            return Snapshot.unshared(route.choose(self.loader, self.settings), self._gave_up)
        return self._inspector.inspect(
            self.loader, self.order.is_needed or self.order.is_always_needed
        )

    def follow(self, snapshot: Snapshot, repeats: int | None = None) -> Stream | None:
        """Return the stream for that snapshot; None if the loader must run in the job.

        Args:
            repeats: The pass of a sequential stream that the job needs by itself.
        """
        is_private = bool(snapshot.doubt) or repeats is not None
        secret = self._secret if is_private else self._copy_for(snapshot)
        if is_private and snapshot.route.is_grouped:
            secret = self.settings.options.get("group") or rank_detection.job_name()
        is_empty = snapshot.route.is_numbered and not len(snapshot.route.indices)
        self._tell_of(snapshot.doubt)
        if is_empty or (snapshot.doubt and not self.settings.needs_a_stream):
            self.why_unshared = snapshot.doubt or "it is empty"
            self.leave()
            return None
        stream, secret = self.stream, secret + ("" if repeats is None else f" {repeats}")
        if stream is None or repeats is not None or not stream.fits(snapshot, secret):
            self.leave()
            seed = self._seed() if repeats is None else seeding.Seed(repeats)
            tells = self._last_parts is None and not secret
            stream = Stream(
                self.loader, self.settings, self._inspector, snapshot, seed, secret, tells
            )
            self._tell_of_persistent_workers(snapshot)
        self.stream = stream
        stream.route, stream.classes = snapshot.route, snapshot.identity.classes
        return stream

    def _copy_for(self, snapshot: Snapshot) -> str:
        """Equal loaders that one script reads side by side must not give equal batches."""
        others = (each for each in self._all if each is not self and each.current_epoch())
        streams = [each.stream for each in others if each.settings.name is None]
        taken = {each.secret for each in streams if each and each.digest == snapshot.digest}
        while self.settings.name is None and self._copy in taken:
            self._copy += "+"
        return self._copy

    def begin_epoch(self) -> None:
        if self.order.begin_pass(self.loader) and self.settings.tuning.seed is None:
            self.leave(retires=False)  # It comes back under the new seed.

    def leave(self, retires: bool = True) -> None:
        stream, self.stream = self.stream, None
        if stream is not None:
            stream.subscription.close(retires)

    def give_up(self, reason: str) -> None:
        """Run the loader in the job from now on."""
        self._gave_up = reason

    def _tell_of(self, doubt: str | None) -> None:
        if doubt and not self.why_unshared:
            message = f"this loader is not shared, since {doubt}"
            if doubt != self._gave_up:
                message += ". If it is the same in every job, pass fingerprint="
            warnings.warn(message, stacklevel=users_frame())
        self.why_unshared = doubt

    def _tell_of_persistent_workers(self, snapshot: Snapshot) -> None:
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
        if self.settings.tuning.seed is not None:
            return seeding.Seed(self.resting.bookmark.epoch + self._epochs_begun)
        seed = seeding.of_torch(self._generator())
        # Ranks differ in their seeds on purpose, and keep their samplers' order.
        return seed._replace(origin="") if rank_detection.rank_and_size()[1] > 1 else seed

    def _generator(self) -> Any:
        """Return that of its sampler, or else of the loader; None stands for PyTorch's own."""
        if not loaders.is_data_loader(self.loader):
            return None
        own = getattr(loaders.batching(self.loader)[0], "generator", None)
        return own if isinstance(own, sys.modules["torch"].Generator) else self.loader.generator

    def draw_seed(self, chosen: Route) -> int:
        """Draw from the generators as the loader would, so that the next stream's seed differs."""
        self._epochs_begun += 1
        if not loaders.is_data_loader(self.loader):
            return secrets.randbits(63)
        seed = seeding.draw(self.loader.generator)
        if chosen.is_numbered and chosen.shuffled:
            seeding.draw(getattr(loaders.batching(self.loader)[0], "generator", None))
        return seed

    @property
    def has_workers(self) -> bool:
        return bool(workers_of(self.loader))

    def twin(self) -> "Follower":
        twin = Follower(self.loader, self.settings)
        twin._inspector, twin._gave_up, twin._last_parts = (
            self._inspector,
            self._gave_up,
            self._last_parts,
        )
        twin.why_unshared, twin.order = self.why_unshared, self.order
        return twin

    def current_epoch(self) -> RunningEpoch | None:
        return None if self.epoch is None else self.epoch()

    def place(self) -> Place:
        epoch = self.current_epoch()
        return (None if epoch is None else epoch.place()) or self.resting.copy()

    def rest(self, place: Place) -> None:
        """An epoch has ended there, so the next one is a whole one."""
        self.resting, self.epoch = place, None
        place.bookmark.resumes = False

    def displace(self) -> None:
        """Take the stream from an unfinished epoch, which may go on later."""
        epoch, self.epoch = self.current_epoch(), None
        if epoch is not None and (place := epoch.suspend()):
            self.rest(place)

    def connected(self) -> Stream:
        stream = (
            self.stream if self.stream and self.stream.is_usable else self.follow(self.inspect())
        )
        if stream is None:
            raise Error(f"this loader has no stream: it is not shared, since {self.why_unshared}")
        return stream

    def length(self) -> int | None:
        if not self.settings.needs_a_stream:
            return loaders.length(self.loader)
        chosen = route.choose(self.loader, self.settings)
        if chosen.kind is not Kind.REQUESTED:
            return self.connected().subscription.current_reader().batch_count()
        count, size = loaders.length(loaders.batching(self.loader)[0]), chosen.batch_size or 1
        return count and (count // size if chosen.drop_last else -(-count // size))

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
