"""Runs some jobs for a warm-up and then one whole epoch, and measures all their processes."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

_HERE = Path(__file__).resolve().parent
_LAUNCHER = _HERE.parent / "batchbus"

Process = subprocess.Popen[str]


@dataclass(frozen=True)
class Setup:
    kind: str  # "batchbus", "dataloader", or "tensors": a DataLoader with nothing to decode.
    jobs: int
    batch_size: int = 64
    size: int = 224
    workers: int = 2  # Of each DataLoader.
    warm_up_batches: int = 48


@dataclass(frozen=True)
class Measurement:
    seconds: float
    cpu_seconds: float
    batches: int
    images: int
    # What all processes gained in shared memory, and the jobs in private memory, since attaching.
    batch_memory_bytes: int


def run(setup: Setup, folder: Path) -> Measurement:
    with tempfile.TemporaryDirectory() as sockets, contextlib.ExitStack() as stack:
        environment = {**os.environ, "BATCHBUS_DIR": sockets}
        source = str(folder)
        if setup.kind == "batchbus":
            serve = [_LAUNCHER, "serve", folder, "--name", "bench", "--size", setup.size]
            stack.enter_context(_running(serve, environment, Path(sockets, "log")))
            source = "bench"
        command = [sys.executable, _HERE / "job.py", setup.kind, source]
        command += [setup.batch_size, setup.size, setup.workers]
        jobs = [stack.enter_context(_running(command, environment)) for _ in range(setup.jobs)]
        _answers(jobs)
        private_before = _memory([job.pid for job in jobs], "Pss_Anon")
        _order(jobs, str(setup.warm_up_batches))
        _wait_until_idle()

        cpu_before, start = _cpu_seconds(), time.perf_counter()
        batches, images = _order(jobs, "epoch")
        seconds, cpu_seconds = time.perf_counter() - start, _cpu_seconds() - cpu_before

        private = _memory([job.pid for job in jobs], "Pss_Anon") - private_before
        shared = _memory([process.pid for process in _descendants()], "Pss_Shmem")
        return Measurement(seconds, cpu_seconds, batches, images, shared + private)


@contextlib.contextmanager
def _running(
    command: list[object], env: dict[str, str], log: Path | None = None
) -> Iterator[Process]:
    with contextlib.ExitStack() as stack:
        output = stack.enter_context(log.open("w")) if log else None
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stdout=output or subprocess.PIPE,
            stderr=output,
            env=env,
            text=True,
        )
        stack.enter_context(process)  # A job ends with its input.
        try:
            yield process
        finally:
            if log and process.poll() is not None:
                sys.stderr.write(log.read_text())
            if log or sys.exc_info()[0]:
                process.terminate()


def _order(jobs: list[Process], order: str) -> tuple[int, int]:
    for job in jobs:
        print(order, file=job.stdin, flush=True)
    return _answers(jobs)


def _answers(jobs: list[Process]) -> tuple[int, int]:
    answers = [job.stdout.readline().split() for job in jobs if job.stdout]
    if not all(answers):
        sys.exit("error: a job failed; its output is above")
    return sum(int(answer[0]) for answer in answers), sum(int(answer[1]) for answer in answers)


def _descendants() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def _cpu_seconds() -> float:
    times = [process.cpu_times() for process in _descendants()]
    return sum(each.user + each.system for each in times)


def _wait_until_idle() -> None:
    """Let prefetching for the warm-up finish, so that it does not count against the epoch."""
    before = -1.0
    while (now := _cpu_seconds()) - before > 0.1:
        before = now
        time.sleep(0.5)


def _memory(pids: list[int], key: str) -> int:
    texts = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return 1024 * sum(int(kib) for text in texts for kib in re.findall(rf"{key}: +(\d+)", text))
