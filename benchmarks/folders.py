"""The images that the benchmarks read."""

import itertools
import os
import sys
from collections.abc import Sequence
from pathlib import Path

SAMPLES = 10_000


def find_photos(folder: Path) -> list[Path]:
    files = folder.resolve().glob("*/*")
    photos = sorted(path for path in files if path.suffix.lower() in (".jpg", ".jpeg"))[:SAMPLES]
    return photos or sys.exit(f"error: {str(folder)!r} has no JPEG files in subfolders")


def link_out(photos: Sequence[Path], folder: Path, count: int = SAMPLES) -> Path:
    places = [(photo, folder / photo.parent.name) for photo in photos]
    for _, place in places:
        place.mkdir(parents=True, exist_ok=True)
    for number, (photo, place) in zip(range(count), itertools.cycle(places)):
        os.symlink(photo, f"{place}/{number}{photo.suffix}")
    return folder
