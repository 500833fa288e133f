"""timm's training recipe, in timm's own loader and in Batchbus."""

import importlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch

import workloads
from goals import Result
from trial import Setup

_RECIPE = Path(__file__).resolve().parent.parent / "examples/recipes/timm.toml"


def open_loader(
    kind: str, source: str, batch_size: int, size: int, workers: int
) -> Iterable[tuple[torch.Tensor, torch.Tensor]]:
    """With its prefetcher, timm makes bytes on the CPU, and normalises and erases on a GPU."""
    data = importlib.import_module("timm.data")
    makes_bytes = kind == "timm-bytes"
    loader = data.create_loader(
        data.ImageDataset(source),
        (3, size, size),
        batch_size,
        is_training=True,
        auto_augment="rand-m9-mstd0.5-inc1",
        interpolation="random",
        re_prob=0.25,
        re_mode="pixel",
        num_workers=workers,
        use_prefetcher=makes_bytes,
        device=torch.device("cpu"),
    )
    batches: Iterable[tuple[torch.Tensor, torch.Tensor]] = loader.loader if makes_bytes else loader
    return batches


def measure(full: Path, repeats: int) -> Iterator[Result]:
    for what, kind, dtype in (("floats", "timm", "float32"), ("bytes", "timm-bytes", "uint8")):
        setups = {
            "timm": Setup(kind, 1),
            "Batchbus": Setup("batchbus", 1, options=("--recipe", str(_RECIPE), "--dtype", dtype)),
        }
        costs = workloads.cpu_ms(setups, full, repeats)
        title = f"timm's recipe, {what}"
        for name, ms in costs.items():
            yield Result(f"{title}, CPU ms per sample: {name}", ms, is_published=name == "Batchbus")
        ratios = [a / b for a, b in zip(costs["timm"], costs["Batchbus"], strict=True)]
        yield Result(f"{title}: timm / Batchbus", ratios, least=3 if what == "floats" else None)
