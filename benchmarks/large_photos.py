"""Serves 48-megapixel photos on 32 threads under a memory limit."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from PIL import Image

from capped import MIB, capped
from goals import Result

_SIZE = (8000, 6000)
_CAP_MIB = 1024
_COUNT = 64
_ORIENTATION = 0x112
_IDLE_SECONDS = 5


def measure(photos: list[Path], scratch: Path) -> Iterator[Result]:
    folder = _write(photos, scratch)
    with capped(folder, _CAP_MIB * MIB, "--threads", 32, "--on-error", "fail") as server:
        with server.consumer(16) as loader:
            assert sum(len(images) for images, _ in loader) == _COUNT
        _wait_until_idle(server.cpu_seconds)
        title = f"48-megapixel photos on 32 threads, limit of {_CAP_MIB:,} MiB"
        yield Result(f"{title}: peak MiB", [server.peak_bytes() / MIB], most=_CAP_MIB)
        yield Result(f"{title}: MiB once idle", [server.resident_bytes() / MIB], most=400)


def mosaic(photos: list[Path], size: tuple[int, int]) -> Image.Image:
    tiled = Image.new("RGB", size)
    corners = [(x, y) for x in range(0, size[0], 500) for y in range(0, size[1], 375)]
    for number, corner in enumerate(corners):
        with Image.open(photos[number % len(photos)]) as photo:
            tiled.paste(photo.resize((500, 375)), corner)
    return tiled


def _write(photos: list[Path], folder: Path) -> Path:
    """Tile the photos into one. A third of its copies are turned, and a sixth progressive."""
    tiled = mosaic(photos, _SIZE)
    turned = Image.Exif()
    turned[_ORIENTATION] = 6
    tiled.save(folder / "0.jpg", quality=90)
    tiled.save(folder / "1.jpg", quality=90, exif=turned)
    tiled.save(folder / "2.jpg", quality=90, progressive=True)
    for number in range(3, _COUNT):
        (folder / f"{number}.jpg").hardlink_to(folder / f"{'012010'[number % 6]}.jpg")
    return folder


def _wait_until_idle(cpu_seconds: Callable[[], float]) -> None:
    """The server goes on to prepare some of the next epoch."""
    before = -1.0
    while (now := cpu_seconds()) - before > 0.2:
        before = now
        time.sleep(_IDLE_SECONDS)
