"""Measures how much a stream prepares for jobs that start, run and choose samples as they like."""

import concurrent.futures
import functools
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import batchbus
from goals import Result
from trial import serving, status

_BATCH_SIZE = 64
_ROOT = Path(__file__).resolve().parents[1]
# Images per second of the fastest job's model: under what two cores decode.
_RATE = 700


class Job(NamedTuple):
    speed: float = 1
    start_s: float = 0
    subset: Sequence[int] | None = None


class Outcome(NamedTuple):
    prepared: int
    taken: int  # By the fastest.
    rate: float  # Its images per second.


def race(folder: Path, jobs: Sequence[Job], epochs: int) -> Outcome:
    """The jobs sleep in place of a model, check each epoch, and end when the first job has."""
    with (
        tempfile.TemporaryDirectory() as sockets,
        serving(folder, sockets),
        concurrent.futures.ThreadPoolExecutor(len(jobs)) as pool,
    ):
        os.environ["BATCHBUS_DIR"] = sockets
        with batchbus.Consumer("bench", _BATCH_SIZE, framework="numpy", timeout=120) as loader:
            sum(1 for _ in zip(range(50), loader, strict=False))  # Warms the server up.
        before = status(sockets)["prepared"]
        first = pool.submit(_train, jobs[0], epochs, None)
        others = [pool.submit(_train, job, epochs + 1, first) for job in jobs[1:]]
        taken, rate = max(each.result() for each in [first, *others])
        return Outcome(status(sockets)["prepared"] - before, taken, rate)


def _train(
    job: Job, epochs: int, leader: concurrent.futures.Future[tuple[int, float]] | None
) -> tuple[int, float]:
    time.sleep(job.start_s)
    taken = 0
    fields = ("image", "index")
    with batchbus.Consumer(
        "bench", _BATCH_SIZE, framework="numpy", fields=fields, subset=job.subset
    ) as loader:
        start = time.perf_counter()
        for _ in range(epochs):
            seen: list[int] = []
            for _, indices in loader:
                seen += indices.tolist()
                taken += len(indices)
                time.sleep(len(indices) / _RATE / job.speed)
                if leader is not None and leader.done():
                    return taken, taken / (time.perf_counter() - start)
            if sorted(seen) != list(job.subset or range(len(loader.dataset))):
                raise AssertionError("an epoch did not hold every sample once")
        return taken, taken / (time.perf_counter() - start)


def _simulate(program: str, *arguments: int) -> list[float]:
    """Run one of the planner's test programs, and return the numbers that it prints."""
    core = _ROOT / "batchbus-core"
    maven = [f"{_ROOT}/mvnw", "--quiet", "--batch-mode", f"--file={core}/pom.xml", "test-compile"]
    subprocess.run(maven, check=True, capture_output=True)
    classes = f"{core}/target/classes:{core}/target/test-classes"
    java = [os.environ["JAVA_HOME"] + "/bin/java", "-XX:+UseSerialGC", "-cp", classes]
    command = [*java, f"io.batchbus.planner.{program}", *map(str, arguments)]
    return list(map(float, subprocess.check_output(command).split()))


def locality() -> Iterator[Result]:
    papers = {32: 6.9, 64: 4.8, 128: 3.4}
    for (batch, goal), share in zip(papers.items(), _simulate("MovedShare", *papers), strict=True):
        title = f"Percent that move at 256 simulated nodes, local batch {batch}"
        yield Result(title, [100 * share], round(goal - 1, 1), round(goal + 1, 1))


def measure(folder: Path, samples: int) -> Iterator[Result]:
    def staggered(count: int, speed: float) -> float:
        epoch_s = samples / _RATE / speed
        jobs = [Job(speed, 1.4 * epoch_s * number / count) for number in range(count)]
        outcome = race(folder, jobs, 3)
        return outcome.prepared / outcome.taken

    yield Result("Prepared / taken: 8 equal jobs that join in turn", [staggered(8, 1)], most=1.05)
    yield Result("Prepared / taken: 64 such jobs", [staggered(64, 0.5)], most=1.05)
    alone = race(folder, [Job()], 1)
    mixed = race(folder, [Job(1), Job(0.8, 2), Job(0.6, 5), Job(0.3, 8)], 3)
    ratio = mixed.prepared / mixed.taken
    yield Result("Prepared / taken: speeds 1, 0.8, 0.6 and 0.3", [ratio], most=1.15)
    yield Result("Speed of the fastest of those / alone", [mixed.rate / alone.rate], least=0.95)
    folds = [Job(subset=[n for n in range(samples) if n % 5 != fold]) for fold in range(5)]
    ratio = race(folder, folds, 2).prepared / 2 / samples
    yield Result("Prepared in an epoch / dataset: five folds", [ratio], most=1.1)
    (_, small), (start, large) = (_simulate("PlannerCost", 10**power) for power in (6, 8))
    internal = functools.partial(Result, is_published=False)
    yield internal("Planner's start with 100 million samples, seconds", [start], most=5)
    yield internal("Planner's microseconds for a block, 1 million samples", [small / 1000])
    yield internal("Planner's time for a block: 100 million / 1 million", [large / small], most=2)
