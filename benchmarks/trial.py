"""Keeps some jobs running, and measures all their processes over one epoch at a time."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

_HERE = Path(__file__).resolve().parent
_LAUNCHER = _HERE.parent / "batchbus"

Process = subprocess.Popen[str]


@dataclass(frozen=True)
class Setup:
    # "batchbus" and what starts so read a stream. job.py has the others.
    kind: str
    jobs: int
    batch_size: int = 64
    size: int = 224
    workers: int = 2  # Of each DataLoader.
    options: tuple[str, ...] = ()  # Of the server.
    variants: tuple[str, ...] = ()  # For each job, as JSON, what it does unlike the others.
    is_apart: bool = False  # Whether each job has a folder of sockets, and so a server, of its own.


@dataclass(frozen=True)
class Measurement:
    seconds: float
    cpu_seconds: float
    batches: int
    images: int
    # What all processes gained in shared memory, and the jobs in private memory, since attaching.
    batch_memory_bytes: int


class Trial:
    """Starts the processes, which end with the stack, and warms them up with one epoch."""

    def __init__(self, setup: Setup, folder: Path, stack: contextlib.ExitStack) -> None:
        sockets = stack.enter_context(tempfile.TemporaryDirectory())
        # Idle threads of a maths library would spin, at the peers' cost.
        environment = {**os.environ, "BATCHBUS_DIR": sockets, "OMP_NUM_THREADS": "1"}
        source, self._servers = str(folder), []
        self.sockets = sockets
        if setup.kind.startswith("batchbus"):
            source = "bench"
            size = () if "--recipe" in setup.options else ("--size", setup.size)
            self._servers = [stack.enter_context(serving(folder, sockets, *size, *setup.options))]
        command = [sys.executable, _HERE / "job.py", setup.kind, source]
        command += [setup.batch_size, setup.size, setup.workers]
        folders = [
            stack.enter_context(tempfile.TemporaryDirectory()) if setup.is_apart else sockets
            for _ in range(setup.jobs)
        ]
        self._jobs = [
            stack.enter_context(_running([*command, variant], environment | {"BATCHBUS_DIR": own}))
            for own, variant in zip(folders, setup.variants or ["{}"] * setup.jobs, strict=True)
        ]
        self._answers()
        self._hosts = []
        for own in set(folders) if setup.kind.startswith(("share", "load")) else ():
            stack.callback(stop_all, own)
            self._hosts += server_pids(own)
        self._private_at_start = memory([job.pid for job in self._jobs], "Pss_Anon")
        self.epoch()

    def epoch(self) -> Measurement:
        cpu_before, start = self.cpu_seconds(), time.perf_counter()
        for job in self._jobs:
            print(file=job.stdin, flush=True)
        batches, images = self._answers()
        seconds, cpu_seconds = time.perf_counter() - start, self.cpu_seconds() - cpu_before
        private = memory([job.pid for job in self._jobs], "Pss_Anon") - self._private_at_start
        shared = memory([process.pid for process in self._processes()], "Pss_Shmem")
        return Measurement(seconds, cpu_seconds, batches, images, shared + private)

    def _answers(self) -> tuple[int, int]:
        answers = [job.stdout.readline().split() for job in self._jobs if job.stdout]
        if not all(answers):
            sys.exit("error: a job failed; its output is above")
        return sum(int(answer[0]) for answer in answers), sum(int(answer[1]) for answer in answers)

    def _processes(self) -> list[psutil.Process]:
        started = [
            psutil.Process(pid) for pid in self._hosts + [p.pid for p in self._servers + self._jobs]
        ]
        return started + [
            child for process in started for child in process.children(recursive=True)
        ]

    def cpu_seconds(self) -> float:
        times = [process.cpu_times() for process in self._processes()]
        return sum(sum(each[:4]) for each in times)  # With that of children that have ended.


def serving(
    source: object, sockets: str, *options: object, prefix: Sequence[object] = ()
) -> contextlib.AbstractContextManager[Process]:
    """Serve that source as the stream "bench"."""
    command = [*prefix, _LAUNCHER, "serve", source, "--name", "bench", *options]
    return _running(command, {**os.environ, "BATCHBUS_DIR": sockets}, Path(sockets, "log"))


def precompile() -> None:
    """Otherwise the first server would do this beside a measurement."""
    _batchbus(dict(os.environ), "precompile")


def statuses(sockets: str) -> Any:
    return json.loads(_batchbus({**os.environ, "BATCHBUS_DIR": sockets}, "ls", "--json"))


def status(sockets: str) -> Any:
    (stream,) = statuses(sockets)
    return stream


def server_pids(sockets: str) -> list[int]:
    """Return those of the streams in that folder, and of the hosts of shared loaders."""
    pids: set[int] = set()
    for stream in statuses(sockets) if any(Path(sockets).glob("*.sock")) else ():
        hosts = re.findall(r" in pid (\d+)$", stream["settings"]["source"])
        pids |= {stream["pid"], *map(int, hosts)}
    return list(pids)


def stop_all(sockets: str) -> None:
    for socket in Path(sockets).glob("*.sock"):
        _batchbus({**os.environ, "BATCHBUS_DIR": sockets}, "stop", socket.stem)


def _batchbus(env: dict[str, str], *arguments: str) -> bytes:
    return subprocess.check_output([_LAUNCHER, *arguments], env=env)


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


def memory(pids: list[int], key: str) -> int:
    texts = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return 1024 * sum(int(kib) for text in texts for kib in re.findall(rf"\b{key}: +(\d+)", text))
