"""The process that runs a shared loader. It is a fork of the first job, and watches its workers."""

import contextlib
import ctypes
import multiprocessing
import os
import random
import secrets
import signal
import tempfile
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
from batchbus._produce import child_workers
from batchbus._produce.block_writer import BlockWriter
from batchbus._produce.capture import UnshareableBatch, capture
from batchbus._produce.context import ProducerContext, SamplesOf, seed_generator, seed_globals
from batchbus._produce.indexed import IndexedSource
from batchbus._produce.loaders import Source
from batchbus._produce.opened_files import OpenedFileRecorder
from batchbus._produce.relay import Breakpoint, OutputRelay
from batchbus._protocol import requests
from batchbus._protocol.replies import Fill

_TICK_S = 0.2
# How long a host whose stream has ended may take to end by itself.
_EXIT_TIMEOUT_S = 6


class HostOptions(NamedTuple):
    opened_list: Path
    is_sequential: bool
    has_fresh_workers: bool  # Whether the job's loader forks new workers for each epoch.


class _Activity(ctypes.Structure):
    _fields_ = (("pid", ctypes.c_int), ("text", ctypes.c_char * 124))


class _HostContext(ProducerContext):
    def __init__(self, identity: Identity, workers: int, options: HostOptions) -> None:
        super().__init__()
        self._keeps_changes = identity.has_caches and not options.has_fresh_workers
        self._opened = OpenedFileRecorder(options.opened_list, identity.has_caches)
        self.relay: OutputRelay | None = OutputRelay()
        self._workers = workers
        from multiprocessing.heap import Arena  # It loads parts that differ between systems.

        # multiprocessing's own arrays need /dev/shm, which may be read-only.
        with tempfile.TemporaryFile(dir=options.opened_list.parent) as file:
            file.write(bytes(workers * ctypes.sizeof(_Activity)))
            file.flush()
            self._memory = Arena(file.tell(), os.dup(file.fileno()))
        # The salt makes a generator's numbers depend on the user's seed. A sequential stream has
        # none: there only the pass decides the numbers, so that a job can resume by skipping.
        salts = (0 if options.is_sequential else _draw(each) for each in identity.generators)
        self._generators = list(zip(identity.generators, salts, strict=True))

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker has no relay. The host still forwards its standard output."""
        return vars(self) | {"relay": None}

    @property
    def activities(self) -> "ctypes.Array[_Activity]":
        return (_Activity * self._workers).from_buffer(self._memory.buffer)

    def enter_worker(self, number: int) -> None:
        self._activity = self.activities[number]
        self._activity.pid = os.getpid()
        self._opened.start()

    def serve(
        self, writer: BlockWriter, fill: Callable[[Fill], None], samples: SamplesOf, loader: object
    ) -> None:
        task = child_workers.FillTask(fill, samples, lambda: _digest(loader))
        child_workers.serve(writer, task, self._keeps_changes)

    def reseed(self, *numbers: int) -> None:
        """Workers must not repeat each other's draws, nor a new host those of a dead one."""
        seed_globals(hash(numbers))
        for generator, salt in self._generators:
            seed_generator(generator, random.getrandbits(63) ^ salt)

    def set_activity(self, activity: str) -> None:
        self._activity.text = activity.encode(errors="replace")[:120]

    @contextlib.contextmanager
    def running_user_code(self, writer: BlockWriter) -> Iterator[None]:
        try:
            yield
        except Breakpoint as stop:
            raise UnshareableBatch(str(stop)) from None
        finally:
            self.set_activity("")
            self._opened.scan()
            if self.relay is not None:
                self.relay.forward(writer)  # Before the batch, while its job is still reading.

    def capture(self, batch: object, writer: BlockWriter, is_cut: bool) -> Node:
        return capture(batch, False, writer.can_write_on, "for rows" if is_cut else "whole")


def _digest(loader: object) -> str:
    try:
        return report.digest(walker.identify({"loader": loader}, False, "").parts)
    except (walker.WalkTimeout, walker.TensorOnGpu):
        return secrets.token_hex()


def _draw(generator: Any) -> int:
    if isinstance(generator, random.SystemRandom):
        return 0
    if isinstance(generator, np.random.BitGenerator):
        return int(generator.random_raw()) >> 1
    if hasattr(generator, "initial_seed"):
        return int(generator.initial_seed()) >> 1
    return int(generator.random() * 2**53)


def run(
    name: str,
    source: Source,
    identity: Identity,
    options: HostOptions,
    when_ready: Callable[[], object],
) -> None:
    """Serve the running stream until it ends."""

    def leave_soon() -> None:
        time.sleep(_EXIT_TIMEOUT_S)
        os._exit(1)  # The loader hangs.

    for start, end in identity.shared_memory:  # The host must not see the first job's later writes.
        mappings.detach_shared(start, end)
    context = _HostContext(identity, source.workers, options)
    writer = BlockWriter(name, fills=False, when_ended=leave_soon)
    when_ready()
    with contextlib.closing(writer), contextlib.suppress(StreamClosed), writer.reporting_errors():
        worker_owner: object
        if isinstance(source, IndexedSource) and source.has_workers:
            worker_owner = source.start_workers(name, context)
        else:
            worker_owner = multiprocessing.get_context("fork").Process(
                None, _work, args=(name, source, context)
            )
            worker_owner.start()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # PyTorch's handler would raise here.
        _supervise(writer, context)
        del worker_owner


def _work(name: str, source: Source, context: _HostContext) -> None:
    try:
        writer = BlockWriter(name, fills=True, when_ended=lambda: os._exit(0))
        with writer.reporting_errors():
            context.enter_worker(0)
            source.run(name, writer, context)
    finally:
        os._exit(0)


def _supervise(writer: BlockWriter, context: _HostContext) -> None:
    assert context.relay is not None
    workers = list(vars(multiprocessing.process)["_children"])
    since: dict[tuple[int, bytes], float] = {}
    reported = b""
    while not writer.has_ended(_TICK_S):
        context.relay.forward(writer)
        for worker in [each for each in workers if each.exitcode is not None]:
            workers.remove(worker)
            writer.send(requests.crashed(_cause_of_death(worker, context)))
        now = [(each.pid, each.text) for each in context.activities if each.text]
        since = {each: since.get(each, time.monotonic()) for each in now}
        if (oldest := min(since, key=since.__getitem__, default=(0, b""))[1]) != reported:
            writer.send(requests.pulse((reported := oldest).decode(errors="replace")))
    for worker in workers:
        worker.join(1)
        worker.kill()


def _cause_of_death(worker: BaseProcess, context: _HostContext) -> str:
    code = worker.exitcode or 0
    cause = (
        f"of {signal.Signals(-code).name}" if -signal.SIGRTMIN < code < 0 else f"with status {code}"
    )
    texts = [each.text for each in context.activities if each.pid == worker.pid and each.text]
    where = "".join(f" in {text.decode(errors='replace')}" for text in texts)
    advice = "To debug it, set BATCHBUS_OFF=1 and num_workers=0"
    if code == -signal.SIGKILL:
        advice = "If the system killed it, it may be short of memory"
    return f"its producer (pid {worker.pid}) died {cause}{where}. {advice}"
