"""The images that the benchmarks read."""

import itertools
import sys
from collections.abc import Sequence
from pathlib import Path

SAMPLES = 10_000


def find_photos(folder: Path) -> list[Path]:
    files = folder.resolve().glob("*/*")
    photos = sorted(path for path in files if path.suffix.lower() in (".jpg", ".jpeg"))[:SAMPLES]
    return photos or sys.exit(f"error: {str(folder)!r} has no JPEG files in subfolders")


def link_out(photos: Sequence[Path], folder: Path) -> Path:
    for number, photo in zip(range(SAMPLES), itertools.cycle(photos)):
        link = folder / photo.parent.name / f"{number}.jpg"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(photo)
    return folder
