"""Runs each scenario of a program twice, with and without share, and writes what it returned.

    PROGRAM FOLDER PROCESSES [SCENARIO ...]

A scenario takes a Side, which it calls where a user's script calls batchbus.share.
"""

import contextlib
import functools
import gc
import hashlib
import json
import os
import random
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

import batchbus
from differences import stop_streams

FOLDER, PROCESSES = Path(sys.argv[1]), int(sys.argv[2])
NUMBER = int(os.environ.get("JOB_NUMBER") or os.environ.get("LOCAL_RANK", 0))
DEADLINE_S = 150

_scenarios = {}


def scenario(function=None, /, **variants):
    """Register a scenario, or one called NAME-VARIANT for each variant's second argument."""
    if function is None:
        return functools.partial(scenario, **variants)
    if not variants:
        _scenarios[function.__name__] = function
    for name, value in variants.items():
        _scenarios[f"{function.__name__}-{name}"] = lambda side, value=value: function(side, value)
    return function


class Side:
    def __init__(self, scenario, is_on):
        self.is_on, self.label = is_on, f"{scenario}.{'shared' if is_on else 'plain'}"
        self.streams, self.makers = [], set()
        self.consumers, self._meetings = contextlib.ExitStack(), 0

    def __call__(self, loader, **options):
        if not self.is_on:
            return loader
        return self.consumers.enter_context(batchbus.share(loader, **options))

    def epoch(self, loader):
        batches = list(loader)
        self.note_stream(loader)
        return batches

    def note_stream(self, loader):
        if self.is_on:
            assert "not shared" not in repr(loader), repr(loader)
            figures = loader.stats()
            self.streams.append({key: figures[key] for key in ("name", "consumers", "prepared")})

    def note_makers(self, pids):
        """Keep the processes that made a batch, where a framework hides its loader."""
        self.makers.update(torch.as_tensor(pids).tolist())

    def numbers(self, batches):
        """Return the field `index` of each batch, and note the makers in its field `pid`."""
        seen = []
        for batch in batches:
            self.note_makers(batch["pid"])
            seen.append(batch["index"].tolist())
        return seen

    def meet(self):
        """Wait until the program's other processes have come as far."""
        self._meetings += 1
        _meet(f"{self.label}.{self._meetings}", unless=f"{self.label}.ended")


def _meet(place, unless=None):
    folder = FOLDER / "meetings"
    folder.mkdir(exist_ok=True)
    (folder / f"{place}.{NUMBER}").touch()
    deadline = time.monotonic() + 2 * DEADLINE_S
    for other in range(PROCESSES):
        while True:
            has_left = (folder / f"{unless}.{other}").exists()
            if (folder / f"{place}.{other}").exists():
                break
            assert not has_left, f"process {other} has left this scenario"
            assert time.monotonic() < deadline, f"process {other} never came to {place}"
            time.sleep(0.01)


def once(write):
    """Have the first process write the program's data, and the others wait for it."""
    if NUMBER == 0:
        write()
    _meet(write.__name__)


def main():
    gc.freeze()  # Accelerate collects garbage often, and would walk through all the libraries.
    signal.signal(signal.SIGALRM, _time_out)
    for name in sys.argv[3:] or _scenarios:
        for is_on in True, False:  # The plain side must not prepare the ground for the shared one.
            side = Side(name, is_on)
            report = json.dumps(_report(_scenarios[name], side))
            (FOLDER / f"{side.label}.{NUMBER}.json").write_text(report)
            _meet(f"{side.label}.ended")
            if NUMBER == 0:
                stop_streams()
            _meet(f"{side.label}.stopped")


def _report(function, side):
    for seed in random.seed, np.random.seed, torch.manual_seed:
        seed(NUMBER)
    signal.alarm(DEADLINE_S)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            with side.consumers:
                report = {"result": function(side)}
        except Exception:
            report = {"error": traceback.format_exc()}
    signal.alarm(0)
    texts = [str(warning.message) for warning in caught if warning.category is UserWarning]
    if "error" in report:
        report["error"] += "".join(f"warning: {text}\n" for text in texts)
    evidence = {"streams": side.streams, "makers": sorted(side.makers), "pid": os.getpid()}
    return report | evidence | {"warnings": texts}


def _time_out(*_):
    raise AssertionError(f"the scenario took more than {DEADLINE_S} s")


def describe(value):
    """Return the types, shapes and contents of a batch, as JSON."""
    kind = type(value).__name__
    if isinstance(value, torch.Tensor | np.ndarray):
        digest = hashlib.sha256(np.asarray(value).tobytes()).hexdigest()[:12]
        marks = [str(getattr(value, name, "")) for name in ("format", "canvas_size")]
        return " ".join([kind, str(value.dtype), str(list(value.shape)), *marks, digest])
    if isinstance(value, Mapping):
        return {kind: {key: describe(item) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return {kind: [describe(item) for item in value]}
    return repr(value)


def samples(batches):
    """Return the multiset of rows, for batches that are sequences of columns."""
    rows = (row for batch in batches for row in zip(*batch, strict=True))
    return sorted([describe(item) for item in row] for row in rows)


class Numbers(torch.utils.data.Dataset):
    """Points on a parabola, each with its number and the process that made it."""

    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        x = torch.tensor([index / self.count])
        return {"x": x, "labels": 3 * x * x, "index": index, "pid": os.getpid()}
