"""The process that runs a shared loader. It is a fork of the first job, and watches its workers."""

import contextlib
import ctypes
import multiprocessing
import os
import random
import secrets
import signal
import time
from collections.abc import Callable, Iterator
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from batchbus._batch.nodes import Node
from batchbus._errors import StreamClosed
from batchbus._identity import report, walker
from batchbus._identity.report import Identity
from batchbus._os import mappings
from batchbus._produce import afresh
from batchbus._produce.capture import Refusal, capture
from batchbus._produce.filler import BlockWriter
from batchbus._produce.indexed import IndexedSource
from batchbus._produce.loaders import Source
from batchbus._produce.opened import Recorder
from batchbus._produce.relay import Breakpoint, Relay
from batchbus._produce.workplace import Samples, Workplace, seed_globals
from batchbus._protocol import requests
from batchbus._protocol.replies import Fill

_TICK_S = 0.2
# How long a host whose stream has ended may take to end by itself.
_EXIT_PATIENCE_S = 6


class Terms(NamedTuple):
    opened_files: Path
    is_sequential: bool
    has_fresh_workers: bool  # Whether the first job's loader would fork them for each epoch.


class _Activity(ctypes.Structure):
    _fields_ = (("pid", ctypes.c_int), ("text", ctypes.c_char * 124))


class _Host(Workplace):
    def __init__(self, identity: Identity, workers: int, terms: Terms) -> None:
        super().__init__()
        self._keeps_changes = identity.has_caches and not terms.has_fresh_workers
        self._opened = Recorder(terms.opened_files, identity.has_caches)
        self.relay: Relay | None = Relay()
        self.activities = multiprocessing.RawArray(_Activity, workers)
        # A generator that the user has seeded goes on giving the same numbers in each run.
        # Under a sequential stream only the pass does, so that a job can resume by skipping.
        salts = (0 if terms.is_sequential else _draw(each) for each in identity.generators)
        self._generators = list(zip(identity.generators, salts, strict=True))

    def __getstate__(self) -> dict[str, Any]:
        """A worker that is spawned has only its standard output, which the host forwards."""
        return vars(self) | {"relay": None}

    def enter_worker(self, number: int) -> None:
        self._activity = self.activities[number]
        self._activity.pid = os.getpid()
        self._opened.start()

    def serve(
        self, filler: BlockWriter, fill: Callable[[Fill], None], samples: Samples, loader: object
    ) -> None:
        afresh.serve(
            filler, afresh.Work(fill, samples, lambda: _digest(loader)), self._keeps_changes
        )

    def reseed(self, *numbers: int) -> None:
        """Workers must not repeat each other's draws, nor a new host those of a dead one."""
        seed_globals(hash(numbers))
        for generator, salt in self._generators:
            _seed(generator, random.getrandbits(63) ^ salt)

    def note(self, activity: str) -> None:
        self._activity.text = activity.encode(errors="replace")[:120]

    @contextlib.contextmanager
    def working(self, filler: BlockWriter) -> Iterator[None]:
        try:
            yield
        except Breakpoint as stop:
            raise Refusal(str(stop)) from None
        finally:
            self.note("")
            self._opened.scan()
            if self.relay is not None:
                self.relay.forward(filler)  # Before the batch, so that its job is still reading.

    def capture(self, batch: object, filler: BlockWriter, is_cut: bool) -> Node:
        return capture(batch, False, filler.can_write_on, "for rows" if is_cut else "whole")


def _digest(loader: object) -> str:
    try:
        return report.digest(walker.identify({"loader": loader}, False, "").parts)
    except (walker.TooSlow, walker.OnTheGpu):
        return secrets.token_hex()


def _draw(generator: Any) -> int:
    if isinstance(generator, random.SystemRandom):
        return 0
    if isinstance(generator, np.random.BitGenerator):
        return int(generator.random_raw()) >> 1
    if hasattr(generator, "initial_seed"):
        return int(generator.initial_seed()) >> 1
    return int(generator.random() * 2**53)


def _seed(generator: Any, number: int) -> None:
    bits = getattr(generator, "bit_generator", generator)
    if isinstance(bits, np.random.BitGenerator):
        kind: Any = type(bits)
        bits.state = kind(number).state
    elif hasattr(generator, "manual_seed"):
        generator.manual_seed(number)
    else:
        generator.seed(number % 2**32 if isinstance(generator, np.random.RandomState) else number)


def run(
    name: str, source: Source, identity: Identity, terms: Terms, when_ready: Callable[[], object]
) -> None:
    """Serve the running stream until it ends."""

    def leave_soon() -> None:
        time.sleep(_EXIT_PATIENCE_S)
        os._exit(1)  # The loader hangs.

    for start, end in identity.shared_memory:  # What the first job changes is its own business.
        mappings.detach_shared(start, end)
    place = _Host(identity, source.workers, terms)
    filler = BlockWriter(name, fills=False, when_ended=leave_soon)
    when_ready()
    with contextlib.closing(filler), contextlib.suppress(StreamClosed), filler.reporting():
        keeper: object
        if isinstance(source, IndexedSource) and source.has_workers:
            keeper = source.start_workers(name, place)
        else:
            keeper = multiprocessing.get_context("fork").Process(
                None, _work, args=(name, source, place)
            )
            keeper.start()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # PyTorch's handler would raise here.
        _supervise(filler, place)
        del keeper


def _work(name: str, source: Source, place: _Host) -> None:
    try:
        filler = BlockWriter(name, fills=True, when_ended=lambda: os._exit(0))
        with filler.reporting():
            place.enter_worker(0)
            source.run(name, filler, place)
    finally:
        os._exit(0)


def _supervise(filler: BlockWriter, place: _Host) -> None:
    assert place.relay is not None
    workers = list(vars(multiprocessing.process)["_children"])
    since: dict[tuple[int, bytes], float] = {}
    told = b""
    while not filler.has_ended(_TICK_S):
        place.relay.forward(filler)
        for worker in [each for each in workers if each.exitcode is not None]:
            workers.remove(worker)
            filler.send(requests.crashed(_cause_of_death(worker, place)))
        now = [(each.pid, each.text) for each in place.activities if each.text]
        since = {each: since.get(each, time.monotonic()) for each in now}
        if (oldest := min(since, key=since.__getitem__, default=(0, b""))[1]) != told:
            filler.send(requests.pulse((told := oldest).decode(errors="replace")))
    for worker in workers:
        worker.join(1)
        worker.kill()


def _cause_of_death(worker: BaseProcess, place: _Host) -> str:
    code = worker.exitcode or 0
    cause = (
        f"of {signal.Signals(-code).name}" if -signal.SIGRTMIN < code < 0 else f"with status {code}"
    )
    texts = [each.text for each in place.activities if each.pid == worker.pid and each.text]
    where = "".join(f" in {text.decode(errors='replace')}" for text in texts)
    advice = "To debug it, set BATCHBUS_OFF=1 and num_workers=0"
    if code == -signal.SIGKILL:
        advice = "If the system killed it, it may be short of memory"
    return f"its producer (pid {worker.pid}) died {cause}{where}. {advice}"
