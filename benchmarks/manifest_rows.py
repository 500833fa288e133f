"""Measures the memory that each row of a manifest takes, at the server's peak."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from capped import MIB, capped
from goals import Result

# The difference between two sizes leaves out what a server takes for any source.
_FEW_ROWS, _MANY_ROWS = 100_000, 1_500_000
_FILES = 1000
_CAP_BYTES = 1024 * MIB


def measure(photos: list[Path], scratch: Path) -> Iterator[Result]:
    (scratch / "images").mkdir()
    for number, photo in zip(range(_FILES), itertools.cycle(photos)):
        (scratch / f"images/{number:09}.jpg").symlink_to(photo.resolve())
    few, many = (_bytes_beyond_text(scratch / "all.csv", rows) for rows in (_FEW_ROWS, _MANY_ROWS))
    per_row = (many - few) / (_MANY_ROWS - _FEW_ROWS)
    yield Result("A manifest: peak bytes for a row, beyond its text", [per_row], most=120)


def _bytes_beyond_text(manifest: Path, rows: int) -> int:
    with manifest.open("w") as file:
        file.write("path,label,width,score,caption\n")
        file.writelines(
            f"images/{n % _FILES:09}.jpg,n{n % 997:08},{n % 4000},0.{n % 89},photo number {n}\n"
            for n in range(rows)
        )
    options = ("--recipe=cifar-eval", "--shuffle", "--threads=2")
    with capped(manifest, _CAP_BYTES, *options) as server, server.consumer() as loader:
        next(iter(loader))
        return server.peak_bytes() - manifest.stat().st_size
