"""Hooks around the user's loader. These defaults are for Producer; a host overrides them."""

import contextlib
import random
import sys
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from batchbus._batch.nodes import Node
from batchbus._produce.block_writer import BlockWriter
from batchbus._produce.capture import capture
from batchbus._protocol.replies import Fill

SamplesOf = Callable[[Fill], Iterable[Hashable]]


class ProducerContext:
    def __init__(self) -> None:
        self._is_a_worker = False
        torch = sys.modules.get("torch")
        self._salt = torch.initial_seed() if torch else 0

    def enter_worker(self, number: int) -> None:
        self._is_a_worker = True

    def reseed(self, *numbers: int) -> None:
        """Seed the global generators in a worker, but never in the user's own process."""
        if self._is_a_worker:
            seed_globals(hash((self._salt, *numbers)))

    def serve(
        self, writer: BlockWriter, fill: Callable[[Fill], None], samples: SamplesOf, loader: object
    ) -> None:
        """Fill an indexed source's blocks until the stream's end raises."""
        while True:
            fill(writer.next_request())

    def set_activity(self, activity: str) -> None:
        """Say what the loader is about to do, in case it crashes or hangs there."""

    def running_user_code(self, writer: BlockWriter) -> contextlib.AbstractContextManager[object]:
        """Return the context manager that each call of the user's code runs in."""
        return contextlib.nullcontext()

    def capture(self, batch: object, writer: BlockWriter, is_cut: bool) -> Node:
        return capture(batch, True, writer.can_write_on)


def seed_globals(number: int) -> None:
    random.seed(number)
    np.random.seed([random.getrandbits(32) for _ in range(2)])  # Each library gets another seed.
    for_torch = random.getrandbits(63)  # Later numbers must not depend on what is imported.
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(for_torch)


def seed_generator(generator: Any, number: int) -> None:
    bits = getattr(generator, "bit_generator", generator)
    if isinstance(bits, np.random.BitGenerator):
        kind: Any = type(bits)
        bits.state = kind(number).state
    elif hasattr(generator, "manual_seed"):
        generator.manual_seed(number)
    else:
        generator.seed(number % 2**32 if isinstance(generator, np.random.RandomState) else number)
