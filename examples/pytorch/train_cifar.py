"""Trains a small network on CIFAR-10, from the streams cifar-train and cifar-test.

With --folder it uses DataLoaders of its own instead. Nothing else changes.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

import batchbus

BATCH_SIZE = 64
LEARNING_RATE = 0.003


class Loader(Protocol):
    def __iter__(self) -> Iterator[Any]: ...
    def __len__(self) -> int: ...


def shared_loaders() -> tuple[Loader, Loader]:
    return batchbus.Consumer("cifar-train", BATCH_SIZE), batchbus.Consumer("cifar-test", 200)


def own_loaders(folder: Path) -> tuple[Loader, Loader]:
    augment = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()]
    normalise = [
        transforms.ToTensor(),
        transforms.Normalize([0.4914, 0.4822, 0.4465], [0.2470, 0.2435, 0.2616]),
    ]
    train = datasets.ImageFolder(folder / "train", transforms.Compose(augment + normalise))
    test = datasets.ImageFolder(folder / "test", transforms.Compose(normalise))
    return (
        DataLoader(train, BATCH_SIZE, shuffle=True, num_workers=1, persistent_workers=True),
        DataLoader(test, 200, num_workers=1, persistent_workers=True),
    )


def network() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in [(3, 16), (16, 32), (32, 64)]:
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs)]
        layers += [nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


def accuracy(model: nn.Module, loader: Loader) -> float:
    model.eval()
    with torch.no_grad():
        hits = torch.cat([model(images).argmax(1) == labels for images, labels in loader])
    return hits.float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=15)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path, help="CIFAR-10, as the image folders train and test")
    options = parser.parse_args()

    torch.manual_seed(options.seed)
    model = network()
    optimiser = torch.optim.Adam(model.parameters(), LEARNING_RATE)
    train, test = own_loaders(options.folder) if options.folder else shared_loaders()
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, options.epochs * len(train))
    for epoch in range(options.epochs):
        model.train()
        for images, labels in train:
            optimiser.zero_grad()
            loss: Any = nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            optimiser.step()
            schedule.step()
        print(f"epoch {epoch + 1}: accuracy {accuracy(model, test):.3f}", flush=True)


if __name__ == "__main__":
    main()
