"""What one more consumer costs, and one tiny batch."""

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from folders import link_out
from goals import Result
from trial import Measurement, Setup, Trial

TINY_SIZE = 8


def _tiny(kind: str) -> Setup:
    return Setup(kind, jobs=1, batch_size=4, size=TINY_SIZE, workers=1)


SETUPS = {
    "1 DataLoader": Setup("dataloader", jobs=1),
    "4 sharing 1 DataLoader": Setup("share", jobs=4),
    "1 with a collate_fn": Setup("dataloader-collating", jobs=1),
    "4 sharing 1 with a collate_fn": Setup("share-collating", jobs=4),
    "1 consumer": Setup("batchbus", jobs=1),
    "8 consumers": Setup("batchbus", jobs=8),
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


def batches_per_second(m: Measurement) -> float:
    return m.batches / m.seconds


def memory_mib(m: Measurement) -> float:
    return m.batch_memory_bytes / 2**20


FIGURES = [
    Figure("CPU per epoch", lambda m: m.cpu_seconds, "8 consumers", "1 consumer", most=1.15),
    Figure(
        "CPU per epoch", lambda m: m.cpu_seconds, "4 sharing 1 DataLoader", "1 DataLoader", most=1.1
    ),
    Figure(
        "CPU per epoch",
        lambda m: m.cpu_seconds,
        "4 sharing 1 with a collate_fn",
        "1 with a collate_fn",
        most=1.15,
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


def shrink(photos: Sequence[Path], folder: Path) -> list[Path]:
    folder.mkdir()
    for number, photo in enumerate(photos):
        Image.open(photo).convert("RGB").resize((TINY_SIZE,) * 2).save(folder / f"{number}.jpg")
    return sorted(folder.iterdir())


def measure(photos: list[Path], full: Path, repeats: int) -> Iterator[Result]:
    results: dict[str, list[Measurement]] = {name: [] for name in SETUPS}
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
    for title, quantity, over, under, least, most in FIGURES:
        pairs = zip(results[over], results[under], strict=True)
        ratios = [quantity(a) / quantity(b) for a, b in pairs]
        yield Result(f"{title}: {over} / {under}", ratios, least, most)
