"""Times the wait for a first batch, in a process that has imported PyTorch."""

import operator
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import batchbus
from goals import Result
from job import Loader, open_loader
from trial import stop_all

_BATCH_SIZE = 64


def measure(photos: Path, repeats: int) -> list[Result]:
    cold, attaching, theirs = zip(*(_measure_once(photos) for _ in range(repeats)), strict=True)
    return [
        Result("Seconds to the first batch: load(), from cold", cold, most=1.5),
        Result(
            "The same / the standard DataLoader's",
            list(map(operator.truediv, cold, theirs)),
            most=1.5,
        ),
        Result("Seconds to the first batch: load(), attaching", attaching, most=0.1),
    ]


def _measure_once(photos: Path) -> tuple[float, float, float]:
    def load() -> batchbus.Consumer:
        return batchbus.load(photos, "imagenet-train", _BATCH_SIZE)

    with tempfile.TemporaryDirectory() as sockets:
        os.environ["BATCHBUS_DIR"] = sockets
        try:
            cold = _seconds(load)
            # The stream has been in use for a while, and has nothing prepared for the newcomer.
            with load() as loader:
                for _ in range(20):
                    sum(1 for _ in loader)
            attaching = _seconds(load)
        finally:
            stop_all(sockets)
    theirs = _seconds(lambda: open_loader("standard", str(photos), _BATCH_SIZE, 224, 2))
    return cold, attaching, theirs


def _seconds(open_one: Callable[[], Loader]) -> float:
    start = time.perf_counter()
    batches = iter(open_one())
    next(batches)
    return time.perf_counter() - start
