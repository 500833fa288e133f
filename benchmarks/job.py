"""One training job without a model: it reads batches and touches every page of each.

Each line of input starts an epoch; the answer is the batches and the images that it read.
"""

import importlib
import mmap
import sys
from collections.abc import Iterable
from pathlib import Path

import torch
from torch.utils.data import DataLoader, TensorDataset
from torchvision import datasets, transforms

import batchbus

Loader = Iterable[tuple[torch.Tensor, torch.Tensor]]


def open_loader(kind: str, source: str, batch_size: int, size: int, workers: int) -> Loader:
    if kind == "batchbus":
        return batchbus.Consumer(source, batch_size, timeout=120)
    recipe = transforms.Compose(
        [
            transforms.RandomResizedCrop(size),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    if kind == "webdataset":
        shards = sorted(map(str, Path(source).glob("*.tar")))
        samples = importlib.import_module("webdataset").WebDataset(shards, shardshuffle=len(shards))
        rows = samples.shuffle(1000).decode("pil").to_tuple("jpg", "cls").map_tuple(recipe, None)
        return DataLoader(rows, batch_size, num_workers=workers, persistent_workers=True)
    dataset = datasets.ImageFolder(source, recipe)
    if kind == "tensors":
        dataset = TensorDataset(
            torch.rand(len(dataset), 3, size, size), torch.tensor(dataset.targets)
        )
    own = DataLoader(
        dataset, batch_size, shuffle=True, num_workers=workers, persistent_workers=True
    )
    return batchbus.share(own, "bench") if kind == "share" else own


def main() -> None:
    kind, source, *numbers = sys.argv[1:]
    torch.set_num_threads(1)  # Idle threads of the touching would spin, on either side.
    loader = open_loader(kind, source, *map(int, numbers))
    print(0, 0, flush=True)
    for _ in sys.stdin:
        batches = images_read = 0
        for images, _ in loader:
            images.view(-1)[:: mmap.PAGESIZE // images.element_size()].sum()
            batches += 1
            images_read += len(images)
        print(batches, images_read, flush=True)


if __name__ == "__main__":
    main()
