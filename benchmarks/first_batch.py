"""Times the wait for a first batch, in a process that has imported PyTorch."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import batchbus
from job import Loader, open_loader

_LAUNCHER = Path(__file__).resolve().parents[1] / "batchbus"
_BATCH_SIZE = 64


class Times(NamedTuple):
    cold: float
    attaching: float
    data_loader: float


def measure(photos: Path) -> Times:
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
            for socket in Path(sockets).glob("*.sock"):
                subprocess.run([_LAUNCHER, "stop", socket.stem], check=True, capture_output=True)
    own = _seconds(lambda: open_loader("dataloader", str(photos), _BATCH_SIZE, 224, 2))
    return Times(cold, attaching, own)


def _seconds(open_one: Callable[[], Loader]) -> float:
    start = time.perf_counter()
    batches = iter(open_one())
    next(batches)
    return time.perf_counter() - start
