"""Measures Batchbus and the PyTorch DataLoader in one run, and compares them with the goals."""

import argparse
import contextlib
import itertools
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image

import first_batch
import goals
import pacing
import storing
import workloads
from folders import SAMPLES, find_photos, link_out
from goals import Result, spread
from trial import Measurement, Setup, Trial

TINY_SIZE = 8


def _tiny(kind: str) -> Setup:
    return Setup(kind, jobs=1, batch_size=4, size=TINY_SIZE, workers=1)


SETUPS = {
    "1 DataLoader": Setup("dataloader", jobs=1),
    "4 sharing 1 DataLoader": Setup("share", jobs=4),
    "1 consumer": Setup("batchbus", jobs=1),
    "8 consumers": Setup("batchbus", jobs=8),
    "4 consumers": Setup("batchbus", jobs=4),
    "4 DataLoaders": Setup("dataloader", jobs=4),
    "tiny, DataLoader": _tiny("dataloader"),
    "tiny, DataLoader of ready tensors": _tiny("tensors"),
    "tiny, consumer": _tiny("batchbus"),
}


class Figure(NamedTuple):
    title: str
    quantity: Callable[[Measurement], float]
    over: str
    under: str
    least: float | None = None
    most: float | None = None


def cpu_ms_per_image(m: Measurement) -> float:
    return 1000 * m.cpu_seconds / m.images


def images_per_second(m: Measurement) -> float:
    return m.images / m.seconds


def batches_per_second(m: Measurement) -> float:
    return m.batches / m.seconds


def memory_mib(m: Measurement) -> float:
    return m.batch_memory_bytes / 2**20


FIGURES = [
    Figure("CPU per image", cpu_ms_per_image, "1 DataLoader", "1 consumer", least=3),
    Figure("Images per second", images_per_second, "4 consumers", "4 DataLoaders", least=11),
    Figure("CPU per epoch", lambda m: m.cpu_seconds, "8 consumers", "1 consumer", most=1.15),
    Figure(
        "CPU per epoch", lambda m: m.cpu_seconds, "4 sharing 1 DataLoader", "1 DataLoader", most=1.1
    ),
    Figure("Memory for batches", memory_mib, "8 consumers", "1 consumer", most=2),
    Figure("Batches per second", batches_per_second, "tiny, consumer", "tiny, DataLoader", least=5),
    Figure(
        "Batches per second",
        batches_per_second,
        "tiny, consumer",
        "tiny, DataLoader of ready tensors",
    ),
]


PARTS = ("loaders", "start", "pace", "storage", "randaugment", "audio", "model", "locality")


def shrink(photos: Sequence[Path], folder: Path) -> list[Path]:
    folder.mkdir()
    for number, photo in enumerate(photos):
        Image.open(photo).convert("RGB").resize((TINY_SIZE,) * 2).save(folder / f"{number}.jpg")
    return sorted(folder.iterdir())


def report(results: dict[str, list[Measurement]]) -> bool:
    """Print Markdown tables, and return whether every goal that was measured holds."""
    print("| Setup | CPU ms per image | Images per second | Memory for batches, MiB |")
    print("| --- | --- | --- | --- |")
    for name, runs in results.items():
        cpu = spread([cpu_ms_per_image(m) for m in runs], 3)
        rate = spread([images_per_second(m) for m in runs], 0)
        # A DataLoader's batches are gone once the epoch ends, which is when memory is read.
        memory = (
            spread([memory_mib(m) for m in runs], 0)
            if SETUPS[name].kind in ("batchbus", "share")
            else ""
        )
        print(f"| {name} | {cpu} | {rate} | {memory} |")
    print()
    return goals.report(
        (
            Result(
                f"{title}: {over} / {under}",
                [
                    quantity(a) / quantity(b)
                    for a, b in zip(results[over], results[under], strict=True)
                ],
                least,
                most,
            )
            for title, quantity, over, under, least, most in FIGURES
            if over in results and under in results
        ),
        digits=2,
    )


def against_the_data_loader(photos: list[Path], full: Path, repeats: int, only: str) -> bool:
    results: dict[str, list[Measurement]] = {name: [] for name in SETUPS if only in name}
    with contextlib.ExitStack() as stack:
        tiny = link_out(shrink(photos, full.with_name("shrunk")), full.with_name("tiny"))
        trials = {
            name: Trial(SETUPS[name], tiny if SETUPS[name].size == TINY_SIZE else full, stack)
            for name in results
        }
        # The setups take turns, so that a machine whose speed drifts treats them alike.
        for repeat, name in itertools.product(range(repeats), results):
            result = trials[name].epoch()
            results[name].append(result)
            print(f"run {repeat + 1}, {name}: {result.seconds:.1f} s", file=sys.stderr)
    return report(results)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument("photos", type=Path, help="JPEG photos in class folders")
    parser.add_argument("--flac", type=Path, help="a folder with FLAC files, for the audio part")
    parser.add_argument("--repeats", type=int, default=3, choices=range(1, 100), metavar="N")
    parser.add_argument("--part", choices=PARTS, action="append", help="by default, all")
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="the loaders with this in the name"
    )
    options = parser.parse_args()
    photos = find_photos(options.photos)
    if not any(options.only in name for name in SETUPS):
        parser.error(f"--only matches none of: {'; '.join(SETUPS)}")
    print(f"{goals.machine()}. Medians, with their ranges.\n")
    with tempfile.TemporaryDirectory() as scratch:
        full = link_out(photos, Path(scratch, "full"))
        parts: dict[str, Callable[[], bool]] = {
            "loaders": lambda: against_the_data_loader(photos, full, options.repeats, options.only),
            "start": lambda: goals.report(first_batch.measure(options.photos, 3 * options.repeats)),
            "pace": lambda: goals.report(pacing.measure(full, SAMPLES)),
            "locality": lambda: goals.report(pacing.locality()),
            "storage": lambda: goals.report(storing.measure(photos, full, options.repeats)),
            "randaugment": lambda: goals.report(workloads.randaugment(full, options.repeats)),
            "audio": lambda: goals.report(
                workloads.audio(options.flac, Path(scratch), options.repeats)
            ),
            "model": lambda: goals.report(
                workloads.frozen_model(photos, Path(scratch), options.repeats)
            ),
        }
        usual = [part for part in PARTS if options.flac or part != "audio"]
        verdicts = [parts[part]() for part in options.part or usual]
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
