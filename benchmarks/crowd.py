"""Runs some jobs on one loader without a pause, and measures all their processes in windows."""

import contextlib
import dataclasses
import importlib
import itertools
import mmap
import multiprocessing
import operator
import os
import signal
import socket
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import torch
from torch import nn

import contenders
import trial
from contenders import Order

_WARM_UP_S = 6
_WINDOW_S = 3
_BATCHES_PER_WINDOW = 5
_PATIENCE_S = 180
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["crowd", "timm"])


class Failure(Exception):
    """A loader does not run here."""


class Cell(NamedTuple):
    loader: str
    orders: Sequence[Order]  # One for each job.
    models: Sequence[str] = ()  # Taken in turn. Without any, a job touches every page of a batch.
    warm_up_samples: int = 0


class Outcome(NamedTuple):
    rates: list[float]  # Samples a second of all jobs together, in each window.
    cpu_ms: list[float]  # For each of those samples.
    memory_mib: float
    first_batch_s: float  # Of the slowest job.
    warm_up_cpu_ms: float  # For each sample from the very start to the end of the warm-up.
    server_thread_ms: list[float]  # As cpu_ms, but only that of the thread that feeds the jobs.


class _Mark(NamedTuple):
    seconds: float
    cpu_seconds: float
    server_thread_seconds: float
    samples: float


def measure(cell: Cell, repeats: int) -> Outcome:
    with contextlib.ExitStack() as stack:
        sockets = stack.enter_context(tempfile.TemporaryDirectory())
        stack.callback(trial.stop_all, sockets)
        counts, firsts = (_CONTEXT.RawArray("d", len(cell.orders)) for _ in range(2))
        work: list[tuple[Any, ...]] = []
        if cell.loader == "tensorsocket":
            cell = _with_ports(cell)
            work.append((contenders.produce_for_tensorsocket, cell.orders[0]))
        work += [(_job, cell, number, counts, firsts) for number in range(len(cell.orders))]
        jobs = [_start(stack, sockets, *each) for each in work]

        def wait(seconds: float, samples: int) -> None:
            start, before = time.monotonic(), list(counts)
            while time.monotonic() < start + seconds or any(
                now - then < samples for now, then in zip(counts, before, strict=True)
            ):
                if not all(job.is_alive() for job in jobs):
                    raise Failure(
                        Path(sockets, "log").read_text().strip().splitlines()[-1:] or "a job died"
                    )
                if time.monotonic() > start + _PATIENCE_S:
                    raise Failure(f"a job got no batch for {_PATIENCE_S} s")
                time.sleep(0.02)

        batch_size = cell.orders[0].batch_size
        wait(0, 1)
        started = time.monotonic()
        roots = [job.pid for job in jobs] + trial.server_pids(sockets)
        wait(0, max(cell.warm_up_samples - int(min(counts)), 2 * batch_size))
        warm = _mark(roots, counts)
        wait(max(0, _WARM_UP_S - (warm.seconds - started)), 0)
        marks = [_mark(roots, counts)]
        for _ in range(repeats):
            wait(_WINDOW_S, _BATCHES_PER_WINDOW * batch_size)
            marks.append(_mark(roots, counts))
        spans = [_Mark(*map(operator.sub, b, a)) for a, b in itertools.pairwise(marks)]
        memory = trial.memory([each.pid for each in _family(roots)], "Pss")
        return Outcome(
            [each.samples / each.seconds for each in spans],
            [1000 * each.cpu_seconds / each.samples for each in spans],
            memory / 2**20,
            max(firsts),
            1000 * warm.cpu_seconds / warm.samples,
            [1000 * each.server_thread_seconds / each.samples for each in spans],
        )


def _with_ports(cell: Cell) -> Cell:
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(4)]
        options = {"ports": [probe.getsockname()[1] for probe in probes]}
    return cell._replace(
        orders=[dataclasses.replace(each, options=options) for each in cell.orders]
    )


def _family(roots: list[int]) -> set[psutil.Process]:
    parents = set(map(psutil.Process, roots))
    return parents.union(*(each.children(recursive=True) for each in parents))


def _mark(roots: list[int], counts: Any) -> _Mark:
    cpu_seconds = sum(sum(each.cpu_times()[:4]) for each in _family(roots))
    return _Mark(
        time.monotonic(), cpu_seconds, sum(map(_server_thread_seconds, roots)), sum(counts)
    )


def _server_thread_seconds(pid: int) -> float:
    nanoseconds = 0
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            if (thread / "comm").read_text() == "batchbus-server\n":
                nanoseconds += int((thread / "schedstat").read_text().split()[0])
    return nanoseconds / 1e9


def _start(stack: contextlib.ExitStack, sockets: str, *call: Any) -> Any:
    process = _CONTEXT.Process(target=_in_own_group, args=(sockets, *call))
    process.start()

    def end() -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid or 0, signal.SIGKILL)
        process.kill()
        process.join()

    stack.callback(end)
    return process


def _in_own_group(sockets: str, work: Callable[..., None], *arguments: Any) -> None:
    os.setsid()
    os.environ["BATCHBUS_DIR"] = sockets
    log = os.open(f"{sockets}/log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for output in (1, 2):
        os.dup2(log, output)
    multiprocessing.set_start_method("fork", force=True)
    torch.set_num_threads(1)  # Idle threads of a maths library would spin, at the peers' cost.
    torch.seed()
    work(*arguments)


def _job(cell: Cell, number: int, counts: Any, firsts: Any) -> None:
    open_loader, module = contenders.CONTENDERS[cell.loader]
    importlib.import_module(module)
    step = _trainer(cell.models[number % len(cell.models)]) if cell.models else _touch
    start = time.monotonic()
    for inputs, *_ in open_loader(cell.orders[number]):
        firsts[number] = firsts[number] or time.monotonic() - start
        step(inputs)
        counts[number] += len(inputs)


def _touch(inputs: torch.Tensor) -> None:
    stride = mmap.PAGESIZE // inputs.element_size()
    inputs.as_strided([inputs.numel() // stride], [stride]).sum()


def _trainer(name: str) -> Callable[[torch.Tensor], None]:
    """Return a step of SGD. Its labels are arbitrary, which changes no cost."""
    if name in ("small", "audio"):
        stem = nn.Conv2d(3, 16, 8, 8) if name == "small" else nn.Conv2d(1, 16, 4, 4)
        model: Any = nn.Sequential(
            stem,
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, 2),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(32, 10),
        )
    else:
        model = importlib.import_module("timm").create_model(name, num_classes=10)
    optimiser = torch.optim.SGD(model.parameters(), 1e-4)

    def step(inputs: torch.Tensor) -> None:
        optimiser.zero_grad()
        scores = model(inputs.reshape(len(inputs), -1, *inputs.shape[-2:]))
        loss: Any = nn.functional.cross_entropy(scores, torch.arange(len(inputs)) % 10)
        loss.backward()
        optimiser.step()

    return step
