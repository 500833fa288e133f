"""Measures shards, remote stores, caches and large folders."""

import contextlib
import functools
import io
import math
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import batchbus
from folders import SAMPLES, link_out
from goals import Result
from trial import Setup, Trial, serving, status

_SHARDS = 10
_DELAY_S = 0.03
_MODEL_RATE = 700  # Images per second: under what two cores decode.
_SETTLE_S = 0.3  # A server's figures are a moment old.
_internal = functools.partial(Result, is_published=False)


def measure(photos: list[Path], folder: Path, repeats: int) -> Iterator[Result]:
    yield from _shards(folder, repeats)
    yield from _remote(folder, repeats)
    yield from _large_folders(photos, folder)


@functools.cache
def pack_shards(folder: Path) -> Path:
    shards = folder.with_name("shards")
    shards.mkdir()
    files = sorted(folder.glob("*/*"), key=lambda path: int(path.stem))
    labels = {name: b"%d" % label for label, name in enumerate(sorted(os.listdir(folder)))}
    for shard in range(_SHARDS):
        with tarfile.open(shards / f"{shard}.tar", "w") as tar:
            for path in files[shard::_SHARDS]:
                for suffix, data in ("jpg", path.read_bytes()), ("cls", labels[path.parent.name]):
                    member = tarfile.TarInfo(f"{path.stem}.{suffix}")
                    member.size = len(data)
                    tar.addfile(member, io.BytesIO(data))
    return shards


def _shards(folder: Path, repeats: int) -> Iterator[Result]:
    with contextlib.ExitStack() as stack:
        sides = [
            Trial(Setup(kind, 1), pack_shards(folder), stack) for kind in ("webdataset", "batchbus")
        ]
        runs = [[side.epoch().cpu_seconds for side in sides] for _ in range(repeats)]
    yield Result("CPU per image: webdataset on PIL / tar shards", [a / b for a, b in runs], least=3)


def _epochs(
    source: object, count: int, *options: object, rate: float = math.inf
) -> list[tuple[float, Any]]:
    """Return the seconds of each of a new server's epochs, and its counters after it."""
    epochs = []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BATCHBUS_DIR"] = scratch
        with (
            serving(source, scratch, f"--cache-dir={scratch}", *options),
            batchbus.Consumer("bench", 64, framework="numpy", timeout=120) as loader,
        ):
            for _ in range(count):
                start = time.perf_counter()
                taken = 0
                for images, _ in loader:
                    taken += len(images)
                    time.sleep(len(images) / rate)
                if taken != SAMPLES:
                    raise AssertionError("an epoch was short")
                seconds = time.perf_counter() - start
                time.sleep(_SETTLE_S)
                epochs.append((seconds, status(scratch)["counters"]))
    return epochs


def write_manifest(folder: Path) -> Path:
    files = sorted(folder.glob("*/*"))
    manifest = folder.with_name("all.csv")
    rows = (f"{folder.name}/{path.parent.name}/{path.name},{path.parent.name}\n" for path in files)
    manifest.write_text("path,label\n" + "".join(rows))
    return manifest


def _remote(folder: Path, repeats: int) -> Iterator[Result]:
    manifest = write_manifest(folder)
    with slow_store(manifest) as slow, slow_store(manifest, 0) as quick:
        paced = [
            [_epochs(source, 1, rate=_MODEL_RATE)[0][0] for source in (slow, manifest)]
            for _ in range(repeats)
        ]
        title = "First epoch: 30 ms store / local disk, "
        yield Result(f"{title}{_MODEL_RATE} images a second", [a / b for a, b in paced], most=1.1)
        runs = [(_epochs(slow, 2), _epochs(manifest, 1), _epochs(quick, 1)) for _ in range(repeats)]
        yield Result(f"{title}no model", [a[0][0] / b[0][0] for a, b, _ in runs], most=1.1)
        title = "First epoch: 30 ms store / the same without delay, no model"
        yield _internal(title, [a[0][0] / c[0][0] for a, _, c in runs])
        later = [a[1][1]["requests"] - a[0][1]["requests"] for a, _, _ in runs]
        yield _internal("Requests in the second epoch", later, most=0)
        size = int(0.35 * sum(path.stat().st_size for path in folder.glob("*/*")))
        hits = [each["raw_hits"] for _, each in _epochs(slow, 3, f"--cache-size={size}")]
        shares = [(hits[1] - hits[0]) / SAMPLES, (hits[2] - hits[1]) / SAMPLES]
        yield _internal("Hits of a cache of 35%, second and third epoch", shares, 0.34, 0.36)


@contextlib.contextmanager
def slow_store(file: Path, delay_s: float = _DELAY_S) -> Iterator[str]:
    """Serve that file's folder, and yield the file's URL."""
    program = Path(__file__).with_name("slow_store.py")
    command = [sys.executable, str(program), str(file.parent), str(delay_s)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as store:
        try:
            assert store.stdout is not None
            yield f"http://127.0.0.1:{store.stdout.readline().strip()}/{file.name}"
        finally:
            store.terminate()


def _start(folder: Path) -> tuple[float, int]:
    """Return the seconds from starting a server to the first batch, and its peak memory."""
    with tempfile.TemporaryDirectory() as sockets:
        os.environ["BATCHBUS_DIR"] = sockets
        start = time.perf_counter()
        with (
            serving(folder, sockets) as server,
            batchbus.Consumer("bench", 64, framework="numpy", timeout=120) as loader,
        ):
            next(iter(loader))
            seconds = time.perf_counter() - start
            facts = Path(f"/proc/{server.pid}/status").read_text()
            return seconds, int(facts.partition("VmHWM:")[2].split()[0])


def _large_folders(photos: list[Path], beside: Path) -> Iterator[Result]:
    starts = []
    for count in 100_000, 1_000_000:
        folder = link_out(photos, beside.with_name(str(count)), count)
        time.sleep(2)  # The listing of a folder that is still changing is not kept.
        starts.append([_start(folder) for _ in range(4)])
    (small, *_), (large, *again) = starts
    yield Result("Seconds to the first batch of a million files, first start", [large[0]])
    yield Result("The same, later starts", [seconds for seconds, _ in again], most=2)
    yield _internal("First start's time: a million files / 100,000", [large[0] / small[0]], most=10)
    yield _internal("Its peak memory: a million files / 100,000", [large[1] / small[1]], most=10)
