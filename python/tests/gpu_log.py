"""Reads what the driver in fake_gpu has logged."""

import collections

import pytest

from processes import TEST_GPU

PATTERN = 64
watches_the_driver = pytest.mark.skipif(TEST_GPU == "real", reason="it needs the test driver")


def events(log, pid, main_thread=False):
    """Return a process's totals by event and GPU: bytes, or a count of waits and contexts."""
    totals = collections.Counter()
    lines = log.read_text().splitlines() if log.exists() else []
    for who, kind, gpu, size, is_main in map(str.split, lines):
        if int(who) == pid and (is_main == "1" or not main_thread):
            totals[kind, int(gpu)] += int(size)
    return totals


def uploaded(log, pids, gpu=0):
    """Return the bytes that crossed the bus to that GPU."""
    totals = sum((events(log, pid) for pid in pids), collections.Counter())
    return totals["upload", gpu] + totals["pageable", gpu]
