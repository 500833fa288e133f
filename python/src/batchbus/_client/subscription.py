"""A consumer's hold on one stream, which outlasts that stream's servers."""

import weakref

from batchbus._batch.nodes import Node
from batchbus._client import rank_detection
from batchbus._client.connector import Connector
from batchbus._client.reader import Pass, Reader
from batchbus._client.reader_state import Bookmark
from batchbus._client.seeding import History, Unread
from batchbus._errors import StreamFailed

_MAX_LOSSES_IN_A_ROW = 3


class Subscription:
    """It leaves the stream when it is dropped."""

    def __init__(self, connector: Connector) -> None:
        self.connector = connector
        self.bookmark = Bookmark()
        self._is_settled = False
        self._history: History | None = None
        given = connector.seed
        connector.seed = given and Unread.add(self, given)
        self.seed = connector.seed if connector.stands_apart else given  # Names it in the history.
        self._use(connector.connect(self.bookmark, connector.group(is_final=False)))

    def _use(self, reader: Reader) -> None:
        self.reader = reader
        self._finalizer = weakref.finalize(self, reader.close_later)

    def _replace_reader(self, reader: Reader) -> None:
        self._finalizer.detach()
        self.reader.close()
        self._use(reader)

    def current_reader(self, is_final: bool = False) -> Reader:
        """A framework may start the other ranks only after the loader was made."""
        if not self._is_settled:
            group = self.connector.group(is_final)
            if group[1:] != self.reader.group[1:]:
                self._replace_reader(self.connector.connect(self.bookmark, group))
        return self.reader

    def read(self, loop: Pass, aligned: bool) -> Node | None:
        """Return the next batch of that pass, or None at its end."""
        if not self._is_settled:
            self._settle()
        tree = self._read_surviving(loop, aligned)
        if self._history is not None:
            self._history.note(self.bookmark.next_pass)
        return tree

    def _settle(self) -> None:
        reader, seed = self.current_reader(is_final=True), self.seed
        Unread.discard(self)
        if reader.group.part:
            rank_detection.require_agreement(self._claim())
        elif seed is not None and not reader.welcome.outline.sequential:
            self._history = History(self.connector.name, self.first_pass, seed)
            self.bookmark.avoid_passes_before(self._history.used_by_others())
        self._is_settled = True

    @property
    def first_pass(self) -> int:
        """That of the job that found the stream idle."""
        return int(self.reader.welcome.settings["first-pass"])

    def _read_surviving(self, loop: Pass, aligned: bool) -> Node | None:
        losses = 0
        while True:
            try:
                return self.reader.read(loop, aligned)
            except StreamFailed as error:
                losses += 1
                if not self.reader.can_be_replaced or losses > _MAX_LOSSES_IN_A_ROW:
                    raise
                self._replace_reader(self.connector.reconnect(self.reader, self.bookmark, error))
            self.bookmark.lose_server()
            loop.started = False

    def _claim(self) -> str:
        reader, place = self.reader, self.bookmark
        return (
            f"{place.source} ({reader.job_samples} in use), {reader.batch_count()} steps of "
            f"{reader.batch_size}, locality {reader.welcome.settings.get('locality')}, "
            f"at step {place.batches} of epoch {place.epoch}"
        )

    def close(self, retires: bool = False) -> None:
        """If it retires the stream, that ends at once unless somebody else is attached."""
        self._is_settled = True
        Unread.discard(self)
        self.reader.close(retires)
