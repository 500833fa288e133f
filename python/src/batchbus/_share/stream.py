"""A job's subscription to the stream of one identity, which it starts if nobody else has."""

import os
from typing import Any

from batchbus._batch.convert import AS_PRODUCED, choose_framework, to_python
from batchbus._client import rank_detection, seeding
from batchbus._client.connector import Connector
from batchbus._client.options import Options
from batchbus._client.reader import Iteration, Reader
from batchbus._client.subscription import Subscription
from batchbus._cuda import devices
from batchbus._errors import Error, OptionError
from batchbus._identity import report
from batchbus._launch import launcher
from batchbus._os import socket_folder
from batchbus._produce import forking, host, loaders, opened, server
from batchbus._protocol import requests
from batchbus._share import notices, route, side_files
from batchbus._share.inspector import Inspector, Snapshot, has_fresh_workers, label_of
from batchbus._share.route import Kind, Route
from batchbus._share.settings import Settings


class Stream:
    """With a secret, only those who know that are served."""

    def __init__(
        self,
        loader: Any,
        settings: Settings,
        inspector: Inspector,
        snapshot: Snapshot,
        seed: seeding.Seed,
        secret: str,
        tells: bool,
    ) -> None:
        self.digest, self.secret, self.route = snapshot.digest, secret, snapshot.route
        self.classes = snapshot.identity.classes
        # Otherwise a job that comes late to a sequential stream reads that epoch by itself.
        is_told_to = "join" in settings.options or settings.tuning.pace == "lockstep"
        self.waits_for_others = is_told_to or snapshot.route.is_grouped
        self.pid = os.getpid()
        self._framework = choose_framework(settings.options.get("framework") or AS_PRODUCED)
        chosen = snapshot.route
        starter = _Starter(loader, settings, inspector, snapshot, secret, tells)
        size = chosen.batch_size if chosen.is_cut else None
        connector = Connector(starter.label, size, _options_for(chosen, settings))
        connector.locate, connector.seed = starter.locate, seed
        connector.avoids_equal_loaders = settings.name is None
        if chosen.kind is Kind.REQUESTED:
            connector.client = "python sampler"
        if chosen.is_grouped and loaders.is_data_loader(loader):
            connector.default_group = _group_of(loaders.batching(loader)[0])
        self.subscription = Subscription(connector)
        starter.snapshot = None
        self._first_pass = self.subscription.first_pass
        self._history = seeding.PassHistory(
            (connector.name, "epochs"), self._first_pass, self.subscription.seed or seed
        )
        self._epochs: int | None = None
        self.generation = 0  # The epochs that this process's earlier loaders have had from it.

    def next_sampler_seed(self) -> int:
        """Return the same numbers in each job, epoch after epoch."""
        if self._epochs is None:
            self._epochs = self.generation = self._history.used_by_others()
        self._epochs += 1
        self._history.note(self._epochs)
        return self._first_pass + self._epochs - 1

    @property
    def reader(self) -> Reader:
        return self.subscription.reader

    @property
    def is_usable(self) -> bool:
        reader = self.reader
        is_dead = reader.is_lost and self.route.kind is Kind.SEQUENTIAL
        return self.pid == os.getpid() and not reader.is_closed and not is_dead

    def fits(self, snapshot: Snapshot, secret: str) -> bool:
        def cut(route: Route) -> tuple[int, bool] | None:
            return (route.batch_size, route.drop_last) if route.is_cut else None

        is_same = (self.digest, self.secret, cut(self.route)) == (
            snapshot.digest,
            secret,
            cut(snapshot.route),
        )
        name = self.subscription.connector.name
        return is_same and self.is_usable and not opened.changed(side_files.opened(name))

    def read(self, loop: Iteration) -> Any:
        tree = self.subscription.read(loop, aligned=self._framework == "numpy")
        if tree is None:
            raise StopIteration
        return to_python(tree, self._framework, self.classes)


def _options_for(chosen: Route, settings: Settings) -> Options:
    options = settings.options.copy()
    options["drop_last"] = chosen.drop_last and (chosen.is_cut or chosen.is_grouped)
    if not chosen.is_grouped:
        options["distributed"] = False
    return options


def _group_of(sampler: Any) -> requests.Group:
    if not loaders.divides(sampler):
        return rank_detection.ALONE
    return requests.Group(rank_detection.job_name(), sampler.rank, sampler.num_replicas)


class _Starter:
    """It knows nothing of its Stream, which so leaves as soon as it is dropped."""

    def __init__(
        self,
        loader: Any,
        settings: Settings,
        inspector: Inspector,
        snapshot: Snapshot,
        secret: str,
        tells: bool,
    ) -> None:
        self.label = label_of(loader, settings)
        self.snapshot: Snapshot | None = snapshot  # While it is known to be fresh.
        self._loader = loader
        self._settings = settings
        self._inspector = inspector
        self._digest = snapshot.digest
        self._is_exact = snapshot.route.is_exact
        self._secret = secret
        self._tells = tells

    def locate(self, ranks: str) -> str:
        marks = {"loader": self._digest, "ranks": ranks, "secret": self._secret}
        while True:
            name = f"{self.label}@{report.digest(marks)[:12]}"
            changed = opened.changed(side_files.opened(name))
            if not changed or not socket_folder.is_running(name):
                break
            marks = {"stream": name} | changed
        launcher.ensure(name, lambda: self._start(name, ranks))
        return name

    def _start(self, name: str, ranks: str) -> None:
        snapshot = self.snapshot or self._inspector.inspect(self._loader, self._is_exact)
        if snapshot.digest != self._digest:
            raise Error(
                f'the stream of "{self.label}" has ended in the middle of an epoch, and the loader '
                "has changed since that epoch began, so it cannot be finished. Start a new one"
            )
        if ranks and snapshot.route.kind is not Kind.ROWS:
            raise OptionError(
                "a group on several nodes needs a map-style dataset, and with a collate_fn "
                "split_rows=True. Or let the loader's own sampler divide the data"
            )
        source = route.source(self._loader, snapshot.route, self._settings.split_rows)
        sampler = getattr(self._loader, "sampler", None)
        usual_seed = (
            getattr(sampler, "seed", 0) % 2**63 if ranks and loaders.divides(sampler) else 0
        )
        tuning = self._settings.tuning._replace(
            seed=self._settings.tuning.seed or usual_seed,
            ranks=ranks or None,
            idle_timeout=launcher.IDLE_TIMEOUT_S,
            device=devices.id_of(self._settings.options.get("device")),
        )

        is_fresh = has_fresh_workers(self._loader)

        def serve(answer: forking.Answer) -> None:
            if not server.start(name, source, tuning, {"source": server.source_text(self._loader)}):
                return
            if snapshot.route.is_grouped:
                forking.forget_rank()
            if source.epoch_info.sequential and (own := getattr(self._loader, "generator", None)):
                snapshot.identity.generators.append(own)
            try:
                terms = host.Terms(side_files.opened(name), source.epoch_info.sequential, is_fresh)
                host.run(name, source, snapshot.identity, terms, answer)
            finally:
                side_files.remove(name)

        if not self._secret:
            notices.publish(name, snapshot.parts, self._settings)
        try:
            forking.detach(serve)
        except Error:
            side_files.remove(name)
            raise
        if self._tells:
            self._tells = False
            notices.tell_of_others(name, snapshot.parts, self._settings)
