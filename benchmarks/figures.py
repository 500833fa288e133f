"""Measures Batchbus and its peers against the goals, and writes the performance page."""

import argparse
import contextlib
import io
import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import comparing
import first_batch
import goals
import identifying
import pacing
import sharing
import storing
import workloads
from folders import SAMPLES, find_photos, link_out

_PAGE = Path(__file__).resolve().parents[1] / "docs/performance.md"
_PARTS = (
    "standard",
    "peers",
    "situations",
    "sharing",
    "start",
    "identity",
    "pace",
    "storage",
    "randaugment",
    "audio",
    "model",
    "locality",
)
_PEERS = ("nvidia-dali-cuda130", "spdl", "grain", "webdataset", "ffcv", "tensorsocket")


def _parts(options: argparse.Namespace, scratch: Path) -> dict[str, Callable[[], bool]]:
    photos, repeats = find_photos(options.photos), options.repeats
    full = link_out(photos, scratch / "full")
    plot = _PAGE.with_name("peers.svg") if options.write else None
    return {
        "standard": lambda: goals.report(comparing.against_the_standard(full, repeats), 2),
        "peers": lambda: comparing.peers(full, repeats, options.only, plot),
        "situations": lambda: comparing.situations(full, options.flac, repeats),
        "sharing": lambda: sharing.measure(photos, full, repeats),
        "start": lambda: goals.report(first_batch.measure(options.photos, 3 * repeats)),
        "identity": lambda: goals.report(identifying.measure(photos, scratch, repeats), 2),
        "pace": lambda: goals.report(pacing.measure(full, SAMPLES)),
        "storage": lambda: goals.report(storing.measure(photos, full, repeats)),
        "randaugment": lambda: goals.report(workloads.randaugment(full, repeats)),
        "audio": lambda: goals.report(workloads.audio(options.flac, scratch, repeats)),
        "model": lambda: goals.report(workloads.frozen_model(photos, scratch, repeats)),
        "locality": lambda: goals.report(pacing.locality()),
    }


def _write(part: str, tables: str) -> None:
    """Replace what stands between the part's two marks."""
    marks = re.compile(rf"(<!-- {part} -->\n).*?(<!-- end -->)", re.DOTALL)
    _PAGE.write_text(marks.sub(lambda old: old[1] + tables + old[2], _PAGE.read_text(), 1))


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument("photos", type=Path, help="JPEG photos in class folders")
    parser.add_argument("--flac", type=Path, help="a folder with FLAC files, for audio")
    parser.add_argument("--repeats", type=int, default=3, choices=range(1, 100), metavar="N")
    parser.add_argument("--part", choices=_PARTS, action="append", help="by default, all")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--only", default="", metavar="TEXT", help="the peers with this in the name"
    )
    choice.add_argument(
        "--write", action="store_true", help=f"put the results into docs/{_PAGE.name}"
    )
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    verdicts = []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BATCHBUS_CACHE_DIR"] = f"{scratch}/cache"
        parts = _parts(options, Path(scratch))
        for part in options.part or [each for each in _PARTS if options.flac or each != "audio"]:
            with contextlib.redirect_stdout(io.StringIO()) as tables:
                verdicts.append(parts[part]())
                machine = goals.machine(_PEERS if part == "peers" else ())
                repeats = (
                    "one run" if part in ("pace", "locality") else f"{options.repeats} repeats"
                )
                print(f"*{machine}; {repeats}.*")
            print(tables.getvalue(), flush=True)
            if options.write:
                _write(part, tables.getvalue())
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
