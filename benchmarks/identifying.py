"""Times how long share() takes to compare a loader of ImageNet's size."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from torch.utils.data import DataLoader

import batchbus
from folders import link_out
from goals import Result
from job import open_dataset
from trial import stop_all

_SAMPLES = 1_300_000


def measure(photos: Sequence[Path], scratch: Path, repeats: int) -> list[Result]:
    folder = link_out(photos, scratch / "large", _SAMPLES)
    with tempfile.TemporaryDirectory() as sockets, contextlib.ExitStack() as stack:
        stack.callback(stop_all, sockets)

        def job() -> subprocess.Popen[str]:
            command, pipe = [sys.executable, __file__, str(folder)], subprocess.PIPE
            environment = os.environ | {"BATCHBUS_DIR": sockets}
            return subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, text=True)

        starter = stack.enter_context(job())  # It keeps the stream running.
        assert starter.stdout is not None
        starter.stdout.readline()
        first, again = zip(*(job().communicate()[0].split() for _ in range(repeats)), strict=True)
    return [
        Result("Seconds to compare 1.3 million samples", [*map(float, first)], most=2),
        Result("The same, at an epoch's start", [*map(float, again)], most=1),
    ]


def main() -> None:
    own = DataLoader(open_dataset("randaugment", sys.argv[1], 224), 64, True, num_workers=2)
    start = time.perf_counter()
    loader = batchbus.share(own)
    attached = time.perf_counter()
    iter(loader)
    print(attached - start, time.perf_counter() - attached, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
