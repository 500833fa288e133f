"""Trains a small segmenter on the scenes of compose_scenes.py, and prints its mean IoU."""

import argparse
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader
from torchvision import ops, tv_tensors
from torchvision.transforms import v2

import batchbus

CLASSES, IGNORED = 3, 255
FLOATS = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
AUGMENTATION = [
    v2.RandomResize(56, 96),
    v2.RandomHorizontalFlip(),
    v2.RandomCrop(64, pad_if_needed=True, fill={tv_tensors.Mask: IGNORED, "others": 0}),
]


class Scenes(torch.utils.data.Dataset[Any]):
    """What Batchbus takes the place of."""

    def __init__(self, folder: Path, transform: v2.Compose) -> None:
        self.folder, self.transform = folder, transform

    def __len__(self) -> int:
        return len(list((self.folder / "images").iterdir()))

    def __getitem__(self, number: int) -> Any:
        image = Image.open(self.folder / f"images/{number}.jpg")
        mask = tv_tensors.Mask(Image.open(self.folder / f"masks/{number}.png"))
        image, mask = self.transform(image, mask)
        return image, mask[0].long()


def loader(folder: Path, steps: list[Any], is_plain: bool) -> Any:
    transform = v2.Compose([*steps, *FLOATS])
    if is_plain:
        return DataLoader(Scenes(folder, transform), 16, True)
    return batchbus.load(folder, transform, 16)


def segmenter() -> nn.Module:
    return nn.Sequential(
        ops.Conv2dNormActivation(3, 16, stride=2),
        ops.Conv2dNormActivation(16, 32, stride=2),
        ops.Conv2dNormActivation(32, 32, dilation=2),
        ops.Conv2dNormActivation(32, 32, dilation=3),
        nn.Conv2d(32, CLASSES, 1),
        nn.Upsample(scale_factor=4, mode="bilinear"),
    )


def mean_iou(model: nn.Module, batches: Any) -> float:
    counts = torch.zeros(CLASSES * CLASSES)
    for images, masks in batches:
        pairs = (masks * CLASSES + model(images).argmax(1))[masks != IGNORED]
        counts += pairs.bincount(minlength=len(counts))
    table = counts.view(CLASSES, CLASSES)
    return float((table.diag() / (table.sum(0) + table.sum(1) - table.diag())).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plain", action="store_true", help="use a DataLoader")
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    train, model = loader(options.scenes / "train", AUGMENTATION, options.plain), segmenter()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, options.epochs * len(train))
    for _ in range(options.epochs):
        for images, masks in train:
            optimizer.zero_grad()
            loss: Any = nn.functional.cross_entropy(model(images), masks, ignore_index=IGNORED)
            loss.backward()
            optimizer.step()
            schedule.step()
    with torch.no_grad():
        test = loader(options.scenes / "test", [v2.Resize((80, 80))], options.plain)
        print(f"mean IoU {mean_iou(model.eval(), test):.3f}")


if __name__ == "__main__":
    main()
