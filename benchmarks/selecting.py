"""Mixtures and selections, each against the plain source in the same run."""

import contextlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

import batchbus
from folders import SAMPLES, link_out
from goals import Result
from trial import stop_all

_SMALL_SAMPLES = 100_000
_MANY = 10_000_000
_WINDOW_S = 4


def measure(photos: Sequence[Path], scratch: Path, repeats: int) -> Iterator[Result]:
    small = [scratch / f"thumbnails/a/{number}.jpg" for number in range(len(photos))]
    small[0].parent.mkdir(parents=True)
    for photo, path in zip(photos, small, strict=True):
        Image.open(photo).convert("RGB").resize((32, 32)).save(path)
    for title, files, count, recipe, batch_size in (
        ("Photos", photos, SAMPLES, "imagenet-train", 64),
        ("32 pixels", small, _SMALL_SAMPLES, "cifar-train", 128),
    ):
        whole = link_out(files, scratch / f"{recipe}/whole", count)
        halves = [link_out(files, scratch / f"{recipe}/{name}", count // 2) for name in "ab"]
        with _own_streams():
            yield from _rates(title, whole, halves, recipe, batch_size, repeats)
        with _own_streams():
            ratios = _prepared(halves, recipe, batch_size, repeats)
        yield Result(f"{title}: prepared for 70/30 and 50/50 / what one takes", ratios, most=1.4)
    with _own_streams():
        yield from _changes(scratch, repeats)


@contextlib.contextmanager
def _own_streams() -> Iterator[None]:
    with (
        tempfile.TemporaryDirectory() as sockets,
        mock.patch.dict(os.environ, BATCHBUS_DIR=sockets),
    ):
        try:
            yield
        finally:
            stop_all(sockets)


def _rates(
    title: str, whole: Path, halves: list[Path], recipe: str, batch_size: int, repeats: int
) -> Iterator[Result]:
    plain = batchbus.load(whole, recipe, batch_size)
    mixture = batchbus.load(dict(zip(halves, (0.7, 0.3), strict=True)), recipe, batch_size)
    count, random = len(plain.dataset), np.random.default_rng(0)

    def choose(weights: np.ndarray | None = None) -> batchbus.Consumer:
        plain.set_subset(None)
        plain.set_weights(weights)
        return plain

    def tenth() -> batchbus.Consumer:
        plain.set_subset(random.choice(count, count // 10, replace=False))
        return plain

    ways: list[Callable[[], batchbus.Consumer]] = [
        choose,
        lambda: mixture,
        tenth,
        lambda: choose(weights=random.random(count)),
    ]
    _, *rounds = ([_rate(way) for way in ways] for _ in range(1 + repeats))
    names = "a mixture", "a new 10% each epoch", "new weights each epoch"
    for place, (name, least) in enumerate(zip(names, (0.9, 0.9, None), strict=True), 1):
        ratios = [rates[place] / rates[0] for rates in rounds]
        yield Result(f"{title}, samples a second: {name} / the plain source", ratios, least)


def _rate(next_epoch: Callable[[], batchbus.Consumer]) -> float:
    """Time whole epochs, with the choice of their samples."""
    samples, start = 0, time.perf_counter()
    while time.perf_counter() - start < _WINDOW_S:
        samples += sum(len(labels) for _, labels in next_epoch())
    return samples / (time.perf_counter() - start)


def _prepared(halves: list[Path], recipe: str, batch_size: int, repeats: int) -> list[float]:
    jobs = [
        batchbus.load(dict(zip(halves, shares, strict=True)), recipe, batch_size)
        for shares in ((0.7, 0.3), (0.5, 0.5))
    ]
    totals = [0]
    for _ in range(repeats):
        for _ in zip(*jobs, strict=True):
            pass
        time.sleep(0.2)  # The server's figures are a moment old.
        totals.append(jobs[0].stats()["prepared"])
    return [float(each) for each in np.diff(totals) / len(jobs[0].dataset)]


def _changes(scratch: Path, repeats: int) -> Iterator[Result]:
    pq.write_table(pa.table({"number": np.arange(_MANY)}), scratch / "many.parquet")
    loader = batchbus.load(scratch / "many.parquet", batch_size=64, shuffle=True)
    random = np.random.default_rng(0)

    def seconds(change: Callable[[np.ndarray], None], chosen: np.ndarray) -> float:
        start = time.perf_counter()
        change(chosen)
        next(iter(loader))
        return time.perf_counter() - start

    subsets = [seconds(loader.set_subset, random.permutation(_MANY)[::2]) for _ in range(repeats)]
    loader.set_subset(None)
    weights = [seconds(loader.set_weights, random.random(_MANY)) for _ in range(repeats)]
    title = "10 million samples, seconds to the first batch after"
    yield Result(f"{title} `set_subset` with half of them", subsets, most=1)
    yield Result(f"{title} `set_weights`", weights, most=1)
