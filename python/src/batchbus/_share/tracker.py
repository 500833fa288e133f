"""Knows a shared loader's position, during an epoch and between epochs."""

import weakref
from typing import Protocol

from batchbus._share.position import EpochPosition


class RunningEpoch(Protocol):
    def position(self) -> EpochPosition | None: ...

    def suspend(self) -> EpochPosition | None: ...


class EpochTracker:
    def __init__(self) -> None:
        self.idle_position = EpochPosition()  # It counts while no epoch is running.
        self.running: weakref.ref[RunningEpoch] | None = None

    def current(self) -> RunningEpoch | None:
        return None if self.running is None else self.running()

    def position(self) -> EpochPosition:
        epoch = self.current()
        return (None if epoch is None else epoch.position()) or self.idle_position.copy()

    def end_at(self, position: EpochPosition) -> None:
        """Record where an epoch has ended. The next one is a whole one."""
        self.idle_position, self.running = position, None
        position.progress.resumes = False

    def suspend(self) -> None:
        """Take the stream from an unfinished epoch, which may go on later."""
        epoch, self.running = self.current(), None
        if epoch is not None and (position := epoch.suspend()):
            self.end_at(position)
