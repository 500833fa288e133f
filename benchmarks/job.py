"""One training job without a model: it reads batches and touches every page of each.

Each line of input starts an epoch; the answer is the batches and the images that it read.
"""

import importlib
import json
import mmap
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader, TensorDataset, default_collate
from torchvision import datasets, io, transforms
from torchvision.transforms import v2

import annotated
import batchbus
import sounds
import timm_recipe
from workloads import ENCODER

Loader = Iterable[tuple[torch.Tensor, torch.Tensor]]


class Encoding:
    """Runs the frozen model in the job, as each must without a step for it."""

    def __init__(self, images: Loader) -> None:
        self._images = images
        self._model = importlib.import_module("timm").create_model(ENCODER, num_classes=0).eval()

    @torch.inference_mode()
    def __iter__(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        for images, labels in self._images:
            parts = torch.split(images.contiguous(memory_format=torch.channels_last), 8)
            yield torch.cat([self._model(part) for part in parts]), labels


def open_dataset(kind: str, source: str, size: int, magnitude: int = 9) -> Any:
    if kind in sounds.ROUTES:
        return sounds.Spectrograms(Path(source), kind)
    on_tensors = kind.endswith("-v2")
    steps = v2 if on_tensors else transforms
    recipe = steps.Compose(
        [
            steps.RandomResizedCrop(size),
            steps.RandomHorizontalFlip(),
            *[steps.RandAugment(magnitude=magnitude)] * kind.startswith("randaugment"),
            v2.ToDtype(torch.float32, scale=True) if on_tensors else transforms.ToTensor(),
            steps.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225], inplace=on_tensors),
        ]
    )
    if on_tensors:
        return datasets.ImageFolder(source, recipe, loader=partial(io.decode_image, mode="RGB"))
    if kind == "webdataset":
        shards = sorted(map(str, Path(source).glob("*.tar")))
        samples = importlib.import_module("webdataset").WebDataset(shards, shardshuffle=len(shards))
        return samples.shuffle(1000).decode("pil").to_tuple("jpg", "cls").map_tuple(recipe, None)
    dataset = datasets.ImageFolder(source, recipe)
    if kind == "tensors":
        return TensorDataset(torch.rand(len(dataset), 3, size, size), torch.tensor(dataset.targets))
    return dataset


def collate(samples: list[tuple[torch.Tensor, int]]) -> Any:
    """PyTorch's own is the fastest in a worker, where it stacks straight into shared memory."""
    return default_collate(samples)


def open_loader(
    kind: str, source: str, batch_size: int, size: int, workers: int, variant: str = "{}"
) -> Loader:
    special = json.loads(variant)
    if kind == "load":
        return batchbus.load(source, special["recipe"], batch_size, timeout=120)
    if set(kind.split("-")) & set(annotated.TASKS):
        return annotated.open_loader(kind, Path(source), batch_size, workers)
    if kind.startswith("batchbus"):
        consumer = batchbus.Consumer(source, batch_size, timeout=120)
        return Encoding(consumer) if kind == "batchbus-encoding" else consumer
    if kind.startswith("timm"):
        return timm_recipe.open_loader(kind, source, batch_size, size, workers)
    own = DataLoader(
        open_dataset(kind, source, **{"size": size, **special}),
        batch_size,
        shuffle=kind != "webdataset",
        num_workers=workers,
        collate_fn=collate if kind.endswith("-collating") else None,
        persistent_workers=True,
    )
    return batchbus.share(own, "bench") if kind.startswith("share") else own


def main() -> None:
    kind, source, batch_size, size, workers, *variant = sys.argv[1:]
    torch.set_num_threads(1)  # Idle threads of the touching would spin, on either side.
    loader = open_loader(kind, source, int(batch_size), int(size), int(workers), *variant)
    print(0, 0, flush=True)
    for _ in sys.stdin:
        batches = images_read = 0
        for images, _ in loader:
            for each in [images] if isinstance(images, torch.Tensor) else images:
                memory = each.as_strided((each.numel(),), (1,))  # Whatever its axes' order.
                memory[:: mmap.PAGESIZE // each.element_size()].sum()
            batches += 1
            images_read += len(images)
        print(batches, images_read, flush=True)


if __name__ == "__main__":
    main()
