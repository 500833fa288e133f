"""Batchbus against the standard DataLoader. They take turns, since a machine's speed drifts."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PIL import Image

import large_photos
from comparing import ONE_JOB, cell_of, measure, ratios_of, warm
from crowd import Cell, Outcome
from folders import SAMPLES, link_out
from goals import Result

_LARGE_SIZE, _LARGE_KINDS, _LARGE_COUNT = (4000, 3000), 8, 256
_SMALL_SIDE, _SMALL_COUNT = 32, 50_000
_CACHES: dict[str, dict[str, Any]] = {
    "at full resolution": {"cache_size": "1T"},
    "shrunk to 256 pixels": {"cache_size": "1T", "cache_max_side": 256},
    "limited to 2 GiB": {"cache_size": "2G"},
}


def _turns(
    ours: Cell, rounds: int, windows: int = 1, warm_up: int = 0
) -> list[tuple[Outcome, Outcome]]:
    order = ours.orders[0]
    theirs = cell_of("DataLoader", order.source, len(ours.orders), order.batch_size)
    theirs = theirs._replace(warm_up_samples=warm_up)
    return [(measure(ours, windows), measure(theirs, windows)) for _ in range(rounds)]


def photos(full: Path, repeats: int) -> Iterator[Result]:
    one = _turns(warm(cell_of("Batchbus", full, 1)), repeats, warm_up=SAMPLES)
    yield Result(
        f"{ONE_JOB}DataLoader / Batchbus", [b.cpu_ms[0] / a.cpu_ms[0] for a, b in one], 5.5
    )
    ratios = [b.warm_up_cpu_ms / a.warm_up_cpu_ms for a, b in one]
    yield Result("The same in the first epoch, with the server's start", ratios, 3.5)
    eight = _turns(warm(cell_of("Batchbus", full, 8)), repeats)
    ratios = [a.rates[0] / b.rates[0] for a, b in eight]
    yield Result("Images a second, eight jobs: Batchbus / DataLoader", ratios, 36)


def caches(full: Path, repeats: int) -> Iterator[Result]:
    for number, (name, options) in enumerate(_CACHES.items()):
        cell = cell_of("Batchbus", full, 1, options={"cache": "decoded", **options})
        ((ours, theirs),) = _turns(cell._replace(warm_up_samples=2 * SAMPLES), 1, repeats)
        ratios = ratios_of(theirs.cpu_ms, ours.cpu_ms)
        yield Result(
            f"{ONE_JOB}DataLoader / a decoded cache {name}", ratios, None if number else 16
        )


def sizes(originals: list[Path], scratch: Path, repeats: int) -> Iterator[Result]:
    (folder := scratch / "sizes").mkdir()
    large, small = [], []
    for number in range(_LARGE_KINDS):
        large.append(folder / f"large-{number}.jpg")
        tiles = originals[number::_LARGE_KINDS]
        large_photos.mosaic(tiles, _LARGE_SIZE).save(large[-1], quality=92)
    for number, path in enumerate(originals):
        small.append(folder / f"small-{number}.jpg")
        with Image.open(path) as photo:
            photo.convert("RGB").resize((_SMALL_SIDE, _SMALL_SIDE)).save(small[-1])
    cell = cell_of("Batchbus", link_out(large, scratch / "large", _LARGE_COUNT), 1, 16)
    turns = _turns(cell._replace(warm_up_samples=_LARGE_COUNT), repeats)
    ratios = [b.cpu_ms[0] / a.cpu_ms[0] for a, b in turns]
    yield Result("CPU for a 12-megapixel photo, one job: DataLoader / Batchbus", ratios, 8)
    source = link_out(small, scratch / "small", _SMALL_COUNT)
    cell = cell_of("Batchbus", source, 8, 128, options={"recipe": "cifar-train"})
    costs = measure(cell._replace(warm_up_samples=10 * _SMALL_COUNT), repeats).server_thread_ms
    title = (
        "Rows of 32 pixels a second that the server's thread could pass to eight jobs, in millions"
    )
    yield Result(title, [1 / (1000 * 8 * each) for each in costs], 1)
