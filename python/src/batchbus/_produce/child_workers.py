"""Keeps a worker from reading a sample that it has changed in place before.

A DataLoader forks new workers for each epoch, and many datasets rely on that. So a host's worker
reads samples in a child process, which it replaces when a sample comes again. It stops doing so
once a child has shown that reading does not change the loader.
"""

import json
import os
import signal
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, NoReturn

from batchbus._produce.block_writer import BlockWriter
from batchbus._protocol.replies import Fill

_SAMPLES_TO_VERIFY = 128


class FillTask(NamedTuple):
    fill: Callable[[Fill], None]
    samples: Callable[[Fill], Iterable[Hashable]]
    digest: Callable[[], str]  # Returns the digest of the loader's current state.


def serve(writer: BlockWriter, task: FillTask, keeps_changes: bool) -> NoReturn:
    """With keeps_changes, a changed loader is kept: its own workers would keep their caches."""
    request, unchanged, untouched, has_changed = writer.next_request(), 0, None, False
    while unchanged < _SAMPLES_TO_VERIFY and not (has_changed and keeps_changes):
        request, count, digest = _in_a_child(writer, task, request, compares=not has_changed)
        if not has_changed:
            untouched = untouched or task.digest()
            has_changed = digest != untouched
            unchanged += 0 if has_changed else count
    while True:
        task.fill(request)
        request = writer.next_request()


def _in_a_child(
    writer: BlockWriter, task: FillTask, request: Fill, compares: bool
) -> tuple[Fill, int, str]:
    """Return the first request that repeats a sample, the samples read, and the last digest."""
    reading, writing = os.pipe()
    if not (child := writer.fork()):
        seen: set[Hashable] = set()
        while seen.isdisjoint(samples := list(task.samples(request))):
            seen.update(samples)
            task.fill(request)
            request = writer.next_request()
        with open(writing, "w") as pipe:
            print(json.dumps([request, len(seen), task.digest() if compares else ""]), file=pipe)
        os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        line = pipe.readline()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if not line:
        _exit_like_child(status)
    writer.resume_after_child()
    fields, count, digest = json.loads(line)
    return Fill(*fields), count, digest


def _exit_like_child(status: int) -> NoReturn:
    """End with the child's signal or status, which the host then reports to the jobs."""
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(abs(status))
