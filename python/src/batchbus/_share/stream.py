"""A job's subscription to the stream of one identity, which it starts if nobody else has."""

import os
from typing import Any

from batchbus._batch.convert import AS_PRODUCED, choose_framework
from batchbus._client import rank_detection, seeding
from batchbus._client.batch_maker import BatchFormat
from batchbus._client.connector import Connector
from batchbus._client.options import Options
from batchbus._client.reader import Iteration, Reader
from batchbus._client.subscription import Subscription
from batchbus._errors import Error, OptionError
from batchbus._identity import report
from batchbus._launch import launcher
from batchbus._os import socket_folder
from batchbus._produce import forking, host, loaders, opened_files, server
from batchbus._protocol import requests
from batchbus._share import delivery, notices, stream_files
from batchbus._share.delivery import DeliveryMode, DeliveryPlan
from batchbus._share.inspector import LoaderInspector, LoaderSnapshot, has_fresh_workers, label_of
from batchbus._share.settings import ShareSettings


class SharedStream:
    """A stream with an isolation key is shared only by loaders that have the same key."""

    def __init__(
        self,
        loader: Any,
        settings: ShareSettings,
        inspector: LoaderInspector,
        snapshot: LoaderSnapshot,
        seed: seeding.Seed,
        isolation_key: str,
        warns_of_others: bool,
    ) -> None:
        self.digest, self.isolation_key, self.plan = snapshot.digest, isolation_key, snapshot.plan
        self.classes = snapshot.identity.classes
        # Otherwise a job that comes late to a sequential stream reads that epoch by itself.
        is_asked_to = "join" in settings.options or settings.server_options.pace == "lockstep"
        self.waits_for_others = is_asked_to or snapshot.plan.is_grouped
        self.pid = os.getpid()
        self._loader = loader
        self._settings = settings
        self._framework = choose_framework(settings.options.get("framework") or AS_PRODUCED)
        plan = snapshot.plan
        starter = _HostStarter(
            loader, settings, inspector, snapshot, isolation_key, warns_of_others
        )
        size = plan.batch_size if plan.is_cut else None
        connector = Connector(starter.label, size, _options_for(plan, settings))
        connector.locate, connector.seed = starter.locate, seed
        connector.avoids_equal_loaders = settings.name is None
        if plan.mode is DeliveryMode.REQUESTED:
            connector.client = "python sampler"
        if plan.is_grouped and loaders.is_data_loader(loader):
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
        """Return the next epoch's seed. Every job on the stream gets the same sequence."""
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
        is_dead = reader.is_lost and self.plan.mode is DeliveryMode.SEQUENTIAL
        return self.pid == os.getpid() and not reader.is_closed and not is_dead

    def fits(self, snapshot: LoaderSnapshot, isolation_key: str) -> bool:
        def cut(plan: DeliveryPlan) -> tuple[int, bool] | None:
            return (plan.batch_size, plan.drop_last) if plan.is_cut else None

        is_same = (self.digest, self.isolation_key) == (snapshot.digest, isolation_key)
        is_same &= cut(self.plan) == cut(snapshot.plan)
        opened = stream_files.opened_path(self.subscription.connector.name)
        return is_same and self.is_usable and not opened_files.changed(opened)

    def read(self, iteration: Iteration) -> Any:
        form = BatchFormat(self._framework, self._settings.pins(self._loader), self.classes)
        return self.subscription.read(iteration, form)


def _options_for(plan: DeliveryPlan, settings: ShareSettings) -> Options:
    options = settings.options.copy()
    options["drop_last"] = plan.drop_last and (plan.is_cut or plan.is_grouped)
    if not plan.is_grouped:
        options["distributed"] = False
    return options


def _group_of(sampler: Any) -> requests.Group:
    if not loaders.divides(sampler):
        return rank_detection.ALONE
    return requests.Group(rank_detection.job_name(), sampler.rank, sampler.num_replicas)


class _HostStarter:
    """It holds no reference to its SharedStream, which can therefore close once it is dropped."""

    def __init__(
        self,
        loader: Any,
        settings: ShareSettings,
        inspector: LoaderInspector,
        snapshot: LoaderSnapshot,
        isolation_key: str,
        warns_of_others: bool,
    ) -> None:
        self.label = label_of(loader, settings)
        self.snapshot: LoaderSnapshot | None = snapshot  # Until it may be out of date.
        self._loader = loader
        self._settings = settings
        self._inspector = inspector
        self._digest = snapshot.digest
        self._is_exact = snapshot.plan.is_exact
        self._isolation_key = isolation_key
        self._warns_of_others = warns_of_others

    def locate(self, ranks: str) -> str:
        name_parts = {"loader": self._digest, "ranks": ranks, "secret": self._isolation_key}
        while True:
            name = f"{self.label}@{report.digest(name_parts)[:12]}"
            changed = opened_files.changed(stream_files.opened_path(name))
            if not changed or not socket_folder.is_running(name):
                break
            name_parts = {"stream": name} | changed
        launcher.ensure(name, lambda: self._start(name, ranks))
        return name

    def _start(self, name: str, ranks: str) -> None:
        snapshot = self.snapshot or self._inspector.inspect(self._loader, self._is_exact)
        if snapshot.digest != self._digest:
            raise Error(
                f'the stream of "{self.label}" has ended in the middle of an epoch, and the loader '
                "has changed since that epoch began, so it cannot be finished. Start a new one"
            )
        if ranks and snapshot.plan.mode is not DeliveryMode.ROWS:
            raise OptionError(
                "a group on several nodes needs a map-style dataset, and with a collate_fn "
                "split_rows=True. Or let the loader's own sampler divide the data"
            )
        source = delivery.source(self._loader, snapshot.plan, self._settings.split_rows)
        sampler = getattr(self._loader, "sampler", None)
        usual_seed = (
            getattr(sampler, "seed", 0) % 2**63 if ranks and loaders.divides(sampler) else 0
        )
        server_options = self._settings.server_options._replace(
            seed=self._settings.server_options.seed or usual_seed,
            ranks=ranks or None,
            idle_timeout=launcher.IDLE_TIMEOUT_S,
        )

        is_fresh = has_fresh_workers(self._loader)

        def serve(notify_ready: forking.NotifyReady) -> None:
            shown = {"source": server.source_text(self._loader)}
            if not server.start(name, source, server_options, shown):
                return
            if snapshot.plan.is_grouped:
                forking.forget_rank()
            if source.epoch_info.sequential and (own := getattr(self._loader, "generator", None)):
                snapshot.identity.generators.append(own)
            try:
                options = host.HostOptions(
                    stream_files.opened_path(name), source.epoch_info.sequential, is_fresh
                )
                host.run(name, source, snapshot.identity, options, notify_ready)
            finally:
                stream_files.remove(name)

        if not self._isolation_key:
            notices.publish(name, snapshot.parts, self._settings)
        try:
            forking.detach(serve)
        except Error:
            stream_files.remove(name)
            raise
        if self._warns_of_others:
            self._warns_of_others = False
            notices.warn_of_others(name, snapshot.parts, self._settings)
