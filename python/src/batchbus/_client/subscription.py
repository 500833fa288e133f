"""A consumer's hold on one stream, which outlasts that stream's servers."""

import contextlib
import weakref
import zlib
from typing import Any, TypeVar

from batchbus._client import rank_detection
from batchbus._client.batch_maker import END, BatchFormat
from batchbus._client.connector import Connector
from batchbus._client.reader import Iteration, Reader
from batchbus._client.reader_state import ReaderState
from batchbus._client.seeding import PassHistory, PendingSeeds
from batchbus._client.selection import Selection
from batchbus._errors import Error, StreamClosed, StreamFailed
from batchbus._protocol import queries

_MAX_LOSSES_IN_A_ROW = 3

_Answer = TypeVar("_Answer")


class Subscription:
    """It leaves the stream when it is dropped."""

    def __init__(self, connector: Connector) -> None:
        self.connector = connector
        self.state = ReaderState()
        self._is_group_final = False
        self._history: PassHistory | None = None
        self._agreement: rank_detection.Agreement | None = None  # With the other nodes.
        given = connector.seed
        connector.seed = given and PendingSeeds.add(self, given)
        self.seed = (
            connector.seed if connector.avoids_equal_loaders else given
        )  # Names it in the history.
        self._use(connector.connect(self.state, connector.group(is_final=False)))

    def _use(self, reader: Reader) -> None:
        self.reader = reader
        self._finalizer = weakref.finalize(self, reader.close_later)

    def _replace_reader(self, reader: Reader) -> None:
        self._finalizer.detach()
        self.reader.close()
        self._use(reader)
        self._measure()

    def _measure(self, may_have_other_size: bool = False) -> None:
        """Tell the reader the size of the epochs that the job has selected."""
        reader, state = self.reader, self.state
        if may_have_other_size or state.selection is not None:
            current = self.connector.selection if state.selection is None else state.selection
            reader.expect(self.connector.measure(current, reader.group.node_ranks), is_next=False)
        if state.next_selection is not None:
            self.select(state.next_selection)

    @property
    def next_selection(self) -> Selection:
        """What its next whole epoch holds."""
        choices = self.state.next_selection, self.state.selection, self.connector.selection
        return next(each for each in choices if each is not None)

    def select(self, selection: Selection) -> None:
        if self.reader.is_closed:
            raise StreamClosed("this consumer is closed. Make a new one")
        size = self.connector.measure(selection, self.reader.group.node_ranks)
        self.reader.expect(size, is_next=True)
        self.state.next_selection = selection

    def restore(self, state: ReaderState) -> None:
        if state.selection is None and state.next_selection is None:
            state.next_selection = self.state.next_selection
        had_selection = self.state.selection is not None
        self.reader.restore(state)
        self._measure(had_selection)

    def ask(self, request: bytes, kind: type[_Answer]) -> tuple[_Answer, bytes]:
        """End any pass, and return the server's answer to that request, with its payload."""
        if not self._is_group_final:
            self._finalize_group()
        losses = 0
        while True:
            try:
                return self.reader.ask(request, kind)
            except StreamFailed as error:
                losses += 1
                self._reconnect(error, losses)

    def move(self) -> None:
        """Leave its stream between two passes, for the one that the connector now locates."""
        old = self.reader
        if not old.is_closed:
            old.close()
            with contextlib.suppress(Error):  # Once it answers, it has seen this consumer leave.
                queries.stats(self.connector.name)
            self.state.avoid_passes_before(self.state.next_pass)
            self._replace_reader(
                self.connector.connect(self.state, old.group, old.completed_epochs)
            )

    def current_reader(self, is_final: bool = False) -> Reader:
        """A framework may start the other ranks only after the loader was made."""
        if not self._is_group_final:
            group = self.connector.group(is_final)
            if group[1:] != self.reader.group[1:]:
                self._replace_reader(self.connector.connect(self.state, group))
        return self.reader

    def read(self, iteration: Iteration, form: BatchFormat) -> Any:
        """Return the next batch of that pass. Raise StopIteration at its end."""
        if not self._is_group_final:
            self._finalize_group()
        if self._agreement is not None and not iteration.started:
            self._agreement.require(
                self._next_content(),
                "Set the same subset, weights and shares on every rank, such as rank 0's",
            )
        batch = self._read_with_reconnects(iteration, form)
        if self._history is not None:
            self._history.note(self.state.next_pass)
        if batch is END:
            raise StopIteration
        return batch

    def _finalize_group(self) -> None:
        reader, seed = self.current_reader(is_final=True), self.seed
        PendingSeeds.discard(self)
        if reader.group.node_ranks:
            self._agreement = rank_detection.Agreement()
            self._agreement.require(
                self._summary(), "Give all the same data, seed, options and checkpoint"
            )
        elif seed is not None and not reader.welcome.epoch_info.sequential:
            self._history = PassHistory(self.connector.name, self.first_pass, seed)
            self.state.avoid_passes_before(self._history.used_by_others())
        self._is_group_final = True

    @property
    def first_pass(self) -> int:
        """That of the job that found the stream idle."""
        return self.reader.welcome.info.first_pass

    def _read_with_reconnects(self, iteration: Iteration, form: BatchFormat) -> Any:
        losses = 0
        while True:
            try:
                return self.reader.read(iteration, form)
            except StreamFailed as error:
                losses += 1
                self._reconnect(error, losses, resumes=True)
            iteration.started = False

    def _reconnect(self, cause: StreamFailed, losses: int, resumes: bool = False) -> None:
        if not self.reader.can_be_replaced or losses > _MAX_LOSSES_IN_A_ROW:
            raise cause
        reader = self.connector.reconnect(self.reader, self.state, cause)
        self.state.avoid_passes_before(self.state.next_pass)
        self.state.resumes |= resumes
        self._replace_reader(reader)

    def _summary(self) -> str:
        reader, state, shard = self.reader, self.state, self.reader.welcome.info.shard
        return (
            f"{state.source} ({reader.job_samples} in use), {reader.batch_count()} steps of "
            f"{reader.batch_size}, locality {'yes' if shard and shard.is_local else 'no'}, "
            f"at step {state.batches} of epoch {state.epoch}"
        )

    def _next_content(self) -> str:
        """Each node has a server of its own, so no server can compare this."""
        current = self.state.selection or self.connector.selection
        selection = current if self.state.is_in_an_epoch else self.next_selection
        return f"the selection {zlib.crc32(selection.encode()):08x}{self.connector.mixture_text}"

    def close(self, retires: bool = False) -> None:
        """If it retires the stream, that ends at once unless somebody else is attached."""
        self._is_group_final = True
        PendingSeeds.discard(self)
        self.reader.close(retires)
