"""Measures servers under a memory limit. Run it alone to measure only some of its sections."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import goals
import large_photos
import manifest_rows
import packed
from folders import find_photos
from goals import Result

# Each gets the photos, and an empty folder that is deleted after it.
_SECTIONS: dict[str, Callable[[list[Path], Path], Iterable[Result]]] = {
    "parquet": packed.parquet,
    "mixing": packed.mixing,
    "manifest": manifest_rows.measure,
    "large-photos": large_photos.measure,
}


def measure(photos: list[Path], sections: Iterable[str] = _SECTIONS) -> Iterator[Result]:
    for section in sections:
        with tempfile.TemporaryDirectory() as scratch:
            yield from _SECTIONS[section](photos, Path(scratch))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="JPEG photos in class folders")
    parser.add_argument("--section", choices=_SECTIONS, action="append", help="by default, all")
    options = parser.parse_args()
    results = measure(find_photos(options.photos), options.section or _SECTIONS)
    sys.exit(0 if goals.report(results, 2) else 1)


if __name__ == "__main__":
    main()
