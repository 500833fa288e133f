"""Keeps a worker from reading a sample that it has changed in place before.

A DataLoader forks new workers for each epoch, and much code counts on that without knowing. So a
host's worker fills in a child, which it replaces when a sample comes again. Once a child has shown
that the loader stays as it is, that is no longer needed.
"""

import json
import os
import signal
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, NoReturn

from batchbus._produce.filler import BlockWriter
from batchbus._protocol.replies import Fill

_ENOUGH_SAMPLES = 128


class Work(NamedTuple):
    fill: Callable[[Fill], None]
    samples: Callable[[Fill], Iterable[Hashable]]
    digest: Callable[[], str]  # That of the loader as it is now.


def serve(filler: BlockWriter, work: Work, keeps_changes: bool) -> NoReturn:
    """If it keeps changes, they are the caches of a loader whose own workers would last."""
    order, unchanged, untouched, has_changed = filler.next_order(), 0, None, False
    while unchanged < _ENOUGH_SAMPLES and not (has_changed and keeps_changes):
        order, count, digest = _in_a_child(filler, work, order, compares=not has_changed)
        if not has_changed:
            untouched = untouched or work.digest()
            has_changed = digest != untouched
            unchanged += 0 if has_changed else count
    while True:
        work.fill(order)
        order = filler.next_order()


def _in_a_child(
    filler: BlockWriter, work: Work, order: Fill, compares: bool
) -> tuple[Fill, int, str]:
    """Return the order that repeats a sample, the samples before it, and the digest after them."""
    reading, writing = os.pipe()
    if not (child := filler.fork()):
        seen: set[Hashable] = set()
        while seen.isdisjoint(samples := list(work.samples(order))):
            seen.update(samples)
            work.fill(order)
            order = filler.next_order()
        with open(writing, "w") as pipe:
            print(json.dumps([order, len(seen), work.digest() if compares else ""]), file=pipe)
        os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        line = pipe.readline()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if not line:
        _end_likewise(status)
    filler.take_back()
    fields, count, digest = json.loads(line)
    return Fill(*fields), count, digest


def _end_likewise(status: int) -> NoReturn:
    """The host tells the jobs how its own child has ended."""
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(abs(status))
