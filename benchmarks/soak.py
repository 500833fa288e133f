"""Keeps jobs joining, pausing, resuming and dying on one stream, and watches for leaks."""

import argparse
import contextlib
import itertools
import multiprocessing
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from multiprocessing.process import BaseProcess
from pathlib import Path

import psutil

import batchbus
import goals
from goals import Result
from trial import serving, status

_VISITORS = 4
_PROCESSES = multiprocessing.get_context("spawn")


def _read(seed: int, is_visitor: bool) -> None:
    """Read for ever, and fail unless each epoch holds every sample once."""
    chance = random.Random(seed)
    size = len(batchbus.Consumer("bench", framework="numpy", timeout=60).dataset)
    subset = sorted(chance.sample(range(size), size // 2)) if is_visitor and seed % 2 else None
    loader = batchbus.Consumer(
        "bench", chance.randint(8, 100), framework="numpy", fields=("image", "index"), subset=subset
    )
    while True:
        seen: list[int] = []
        if chance.random() < 0.3:
            for _, indices in itertools.islice(loader, 1):
                seen += indices.tolist()
            loader.load_state_dict(loader.state_dict())
        for images, indices in loader:
            images[0] = 0
            seen += indices.tolist()
            time.sleep(chance.expovariate(1) * len(indices) / 300)
        if sorted(seen) != (subset or list(range(size))):
            sys.exit("error: an epoch did not hold every sample once")


@contextlib.contextmanager
def _job(seed: int, is_visitor: bool) -> Iterator[BaseProcess]:
    process = _PROCESSES.Process(target=_read, args=(seed, is_visitor))
    process.start()
    try:
        yield process
        if process.exitcode is not None:
            sys.exit("error: a job failed; its output is above")
    finally:
        process.kill()
        process.join()


def _gauges(name: str, pid: int | None) -> dict[str, float]:
    process = psutil.Process(pid)
    memory = process.memory_info()
    return {
        f"{name}: private MiB": (memory.rss - memory.shared) / 2**20,
        f"{name}: descriptors": process.num_fds(),
        f"{name}: mappings": len(Path(f"/proc/{pid}/maps").read_bytes().splitlines()),
    }


def _soak(folder: Path, sockets: str, seconds: float) -> list[dict[str, float]]:
    readings, seeds, chance = [], itertools.count(1), random.Random(1)
    with serving(folder, sockets) as server, _job(0, is_visitor=False) as resident:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            with contextlib.ExitStack() as visitors:
                for _ in range(_VISITORS):
                    visitor = visitors.enter_context(_job(next(seeds), is_visitor=True))
                    time.sleep(chance.uniform(1, 3))
                psutil.Process(visitor.pid).suspend()
                time.sleep(chance.uniform(0, 5))
            pool = {"pool MiB": status(sockets)["memory_bytes"] / 2**20}
            readings.append(_gauges("server", server.pid) | _gauges("job", resident.pid) | pool)
    return readings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="a folder of 200 images or more")
    parser.add_argument("--minutes", type=int, default=30, choices=range(2, 10_000), metavar="N")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as sockets:
        os.environ["BATCHBUS_DIR"] = sockets
        readings = _soak(options.images, sockets, 60 * options.minutes)
    third = len(readings) // 3
    results = []
    for name in readings[0]:
        before, after = (
            statistics.median(reading[name] for reading in part)
            for part in (readings[third:-third], readings[-third:])
        )
        title = f"{name}: {after:,.0f} in the last third / {before:,.0f} in the second"
        results.append(Result(title, [after / before], most=1.1))
    print(f"{_VISITORS * len(readings)} jobs came and were killed.\n")
    sys.exit(0 if goals.report(results, digits=2) else 1)


if __name__ == "__main__":
    main()
