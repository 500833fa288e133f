"""Trains a RegNetX-002 and a RegNetX-004 on one stream. Each has its own speed and mixup."""

import argparse
import functools
import importlib
from pathlib import Path

import torch
from torchvision.transforms import v2

import batchbus
import together

MIXUP = {"regnetx_002": 0.0, "regnetx_004": 0.1}


def train(options: argparse.Namespace, name: str) -> float:
    ending = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5], [0.25])]
    augmenting = v2.Compose(
        [
            v2.RandomResizedCrop(
                options.size, (0.6, 1), interpolation=v2.InterpolationMode.BICUBIC
            ),
            v2.RandomHorizontalFlip(),
            v2.RandAugment(2, 5),
            *ending,
            v2.RandomErasing(0.25, value="random"),
        ]
    )
    torch.manual_seed(0)
    classes = len(list((options.folder / "train").iterdir()))
    model = importlib.import_module("timm").create_model(name, num_classes=classes)
    with batchbus.load(options.folder / "train", augmenting, 64, mixup=MIXUP[name]) as loader:
        together.fit(model, loader, options.epochs, 0.002)
    plain = v2.Compose([v2.Resize([options.size] * 2), *ending])
    with batchbus.load(options.folder / "test", plain, 200) as loader:
        return together.accuracy(model, loader)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the image folders train and test")
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=5)
    together.run(functools.partial(train, parser.parse_args()), list(MIXUP))
