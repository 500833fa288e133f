"""The `dataset` of a loader from load(): what torchvision's ImageFolder tells of its samples."""

import weakref
from typing import Any, NamedTuple

from batchbus._api.consumer import Consumer
from batchbus._api.placeholders import DatasetPlaceholder
from batchbus._client.connector import Connector
from batchbus._client.reader import Reader
from batchbus._errors import Error, StreamClosed, StreamFailed, StreamNotFound
from batchbus._protocol import queries


class _LabelTable(NamedTuple):
    size: int  # The source's size as the loader knew it when they were fetched.
    classes: list[str]
    class_to_idx: dict[str, int]
    targets: list[Any]


class StreamDataset(DatasetPlaceholder):
    """Its length is that of the loader's epochs, and its labels are those of the whole source."""

    def __init__(self, connector: Connector) -> None:
        super().__init__(lambda: self._reader().job_samples or self._reader().sample_count())
        self._connector = connector
        self._labels: _LabelTable | None = None

    def bind(self, consumer: Consumer) -> None:
        """The reference is weak, because a consumer leaves its stream when it is dropped."""
        self._consumer = weakref.ref(consumer)
        self._last_reader = consumer._reader

    @property
    def is_open(self) -> bool:
        """Whether its loader can still be read."""
        return self._consumer() is not None and not self._reader().is_closed

    @property
    def classes(self) -> list[str]:
        """The names of the classes, in the order of their labels."""
        return self._named().classes

    @property
    def class_to_idx(self) -> dict[str, int]:
        """The label of each class."""
        return self._named().class_to_idx

    @property
    def sources(self) -> list[str]:
        """The sources of a mixture, in the order of the field "source"; otherwise none."""
        return self._reader().welcome.info.sources

    @property
    def targets(self) -> list[Any]:
        """The label of each sample of the source, by the field "index", also under a subset.

        If the labels are multi-hot, each sample has the list of its classes' numbers.
        """
        if not (targets := self._fetched().targets):
            raise AttributeError(
                "the source has no targets, since its samples have no classes. "
                "If a column holds them, name it with label_column="
            )
        return targets

    def _named(self) -> _LabelTable:
        if not (labels := self._fetched()).classes:
            raise AttributeError(
                "the source has no classes with names. Use targets for labels that are numbers"
            )
        return labels

    def _reader(self) -> Reader:
        if (consumer := self._consumer()) is not None:
            self._last_reader = consumer._reader
        return self._last_reader

    def _fetched(self) -> _LabelTable:
        reader = self._reader()
        size = reader.source_samples if reader.welcome.epoch_info.grows else 0
        if self._labels is None or self._labels.size < size:
            classes, targets = self._ask(self._reader())
            numbers = {name: label for label, name in enumerate(classes)}
            self._labels = _LabelTable(size, classes, numbers, targets)
        return self._labels

    def _ask(self, reader: Reader) -> tuple[list[str], list[Any]]:
        try:
            identity, classes, targets = queries.labels(self._connector.name)
        except (StreamClosed, StreamFailed, StreamNotFound):
            assert self._connector.locate is not None
            identity, classes, targets = queries.labels(
                self._connector.locate(reader.group.node_ranks)
            )
        if identity != reader.welcome.epoch_info.data:
            raise Error(
                "this loader's stream has ended, and its source has changed since, so its labels "
                "are gone. Make a new loader, or read them while it is open"
            )
        return classes, targets
