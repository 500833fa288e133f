"""Cuts a stream into epochs and batches."""

import random
import threading

import numpy as np

from batchbus import _wire
from batchbus._assembly import Assembly
from batchbus._attachment import Attachment
from batchbus._cursor import RowCursor
from batchbus._dealer import Dealer, Hand, Rules
from batchbus._errors import Error, OptionError, StreamClosed
from batchbus._fields import Selection
from batchbus._nodes import ARRAY, TORCH, Branch, Node, Tensor
from batchbus._options import Options


class Pass:
    """How far one loop over the consumer has come."""

    started = False
    finished = False
    batches = 0


class Reader:
    def __init__(
        self,
        name: str,
        attachment: Attachment,
        batch_size: int | None,
        group: _wire.Group,
        options: Options,
    ) -> None:
        self.welcome = welcome = attachment.welcome
        self.group = group
        self._attachment = attachment
        self._options = options
        whole = _takes_whole_batches(name, welcome.outline, batch_size)
        self.batch_size = batch_size or welcome.outline.batch_size or None
        usual = [field.name for field in welcome.fields if field.name != "index"]
        self._selection = Selection(name, options.get("fields") or usual)
        self._cursor = RowCursor(attachment, self._selection, whole)
        reorder = options.get("reorder")
        rules = Rules(
            1 if whole else self.batch_size or 1,
            bool(options.get("drop_last")),
            group,
            int(options.get("offset", 0)),
            random.Random(None if reorder is True else int(reorder)) if reorder else None,
        )
        self._dealer = Dealer(self._cursor, welcome.outline, rules)
        self._current: Pass | None = None
        self._closed = False
        self._turn = threading.Lock()  # Held while a batch is awaited.

    def batch_count(self) -> int | None:
        return self._dealer.batch_count()

    def sample_count(self) -> int | None:
        samples = self.welcome.outline.samples
        return None if samples is None else samples - self._cursor.skipped

    def read(self, loop: Pass, aligned: bool) -> Node | None:
        """Return the next batch of that pass, or None at its end."""
        if loop.finished:
            return None
        if self._attachment.inherited:
            raise Error("this consumer belongs to the parent process. Make a new one after a fork")
        with self._turn:
            self._enter(loop)
            try:
                hand = self._dealer.next()
                batch = hand and self._assemble(hand, aligned)
                loop.batches += batch is not None
                if self._dealer.is_spent:
                    loop.finished = True
                    self._dealer.end(completed=True)
                self._attachment.report()
            except BaseException:
                self._end_epoch(failed=True)  # Rows were lost, so this epoch cannot go on.
                raise
            return batch

    def _assemble(self, hand: Hand, aligned: bool) -> Node:
        whole, pad_value = self._cursor.whole, self._options.get("pad_value")
        try:
            batch = Assembly(self._attachment.pool, whole, pad_value, aligned).join(hand.pieces)
        finally:
            self._cursor.release(hand.pieces)
        for place in self._selection.padding_places:
            assert isinstance(batch, Branch)
            mask = np.arange(hand.rows) >= hand.rows - hand.padding
            mask = mask.repeat(hand.pieces[0].batch_rows) if whole else mask
            batch.children[place] = Tensor(mask, "bool", TORCH if _has_torch(batch) else ARRAY)
        return batch

    def _enter(self, loop: Pass) -> None:
        if self._closed:
            raise StreamClosed("this consumer is closed. Make a new one")
        if not loop.started:
            self._end_epoch()
            loop.started, self._current = True, loop
            self._dealer.begin()
        elif loop is not self._current:
            raise Error(
                "this pass was ended by an error or a later pass. Use one consumer for each loop"
            )

    def abandon(self, loop: Pass) -> None:
        """End a pass that nobody can continue, so that nobody waits for it. Safe in a finalizer."""

        def end() -> None:
            # Whoever has the turn is starting a new pass or closing, which ends this one anyway.
            if self._turn.acquire(blocking=False):
                if loop is self._current:
                    self._end_epoch()
                self._turn.release()

        if loop.started and not loop.finished:
            self._attachment.later(end)

    def close(self) -> None:
        if self._attachment.inherited:
            return
        if self._turn.locked():
            self._attachment.link.stop_receiving()
            self.close_later()  # This may be a signal handler that interrupted a read.
        else:
            self._close_in_turn()

    def close_later(self) -> None:
        """Safe in a finalizer."""
        self._attachment.later(self._close_in_turn)

    def _close_in_turn(self) -> None:
        with self._turn:
            if not self._closed:
                self._closed = True
                self._end_epoch()
                self._attachment.detach()

    def _end_epoch(self, failed: bool = False) -> None:
        if self._current is not None:
            self._dealer.end(completed=not failed and self._had_every_batch(self._current))
            self._current = None

    def _had_every_batch(self, loop: Pass) -> bool:
        """A loop may take the last batch, and never ask for the end."""
        count = self.batch_count()
        if count is not None:
            return loop.batches >= count
        return self._cursor.is_at_its_end() and self._dealer.is_spent


def _takes_whole_batches(name: str, outline: _wire.Outline, batch_size: int | None) -> bool:
    if not outline.rows and batch_size not in (None, outline.batch_size):
        raise OptionError(
            f'stream "{name}" is delivered in whole batches, since those of its loader need not be '
            "rows. Leave batch_size out, or pass split_rows=True to its producer"
        )
    return outline.sequential and (batch_size is None or not outline.rows)


def _has_torch(node: Node) -> bool:
    if isinstance(node, Branch):
        return any(map(_has_torch, node.children))
    return isinstance(node, Tensor) and node.origin == TORCH
