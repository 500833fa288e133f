"""Trains a small SSD on the scenes of compose_scenes.py, and prints its AP at an overlap of 0.5."""

import argparse
import json
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader
from torchvision import ops, tv_tensors
from torchvision.models.detection import anchor_utils, ssd
from torchvision.transforms import v2

import batchbus

FLOATS = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
AUGMENTATION = [
    v2.RandomZoomOut({tv_tensors.Image: (123, 117, 104), "others": 0}, (1.0, 1.3)),
    v2.RandomIoUCrop(min_scale=0.7),
    v2.RandomHorizontalFlip(),
    v2.SanitizeBoundingBoxes(),
]


class Scenes(torch.utils.data.Dataset[Any]):
    """What Batchbus takes the place of."""

    def __init__(self, folder: Path, transform: v2.Compose) -> None:
        self.folder, self.transform = folder, transform
        coco = json.loads((folder / "boxes.json").read_text())
        self.objects: list[list[Any]] = [[] for _ in coco["images"]]
        for each in coco["annotations"]:
            self.objects[each["image_id"]].append(each)

    def __len__(self) -> int:
        return len(self.objects)

    def __getitem__(self, number: int) -> Any:
        image = tv_tensors.Image(Image.open(self.folder / f"images/{number}.jpg"))
        stored = torch.tensor([each["bbox"] for each in self.objects[number]]).float()
        corners = ops.box_convert(stored, "xywh", "xyxy")
        boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=image.shape[1:])
        labels = torch.tensor([each["category_id"] for each in self.objects[number]])
        return self.transform(image, {"boxes": boxes, "labels": labels})


def loader(folder: Path, steps: list[Any], is_plain: bool) -> Any:
    transform = v2.Compose([*steps, *FLOATS])
    if not is_plain:
        return batchbus.load(folder / "boxes.json", transform, 16)
    return DataLoader(
        Scenes(folder, transform), 16, True, collate_fn=lambda rows: tuple(zip(*rows, strict=True))
    )


def detector() -> Any:
    widths = (3, 16, 32, 48, 48, 48)
    layers = zip(widths, widths[1:], (2, 2, 2, 1, 1), strict=False)
    backbone: Any = nn.Sequential(
        *(ops.Conv2dNormActivation(a, b, 3, step) for a, b, step in layers)
    )
    backbone.out_channels = [widths[-1]]
    anchors = anchor_utils.DefaultBoxGenerator([[2]], scales=[0.28, 0.45])
    return ssd.SSD(backbone, anchors, (64, 64), 3, detections_per_img=10)


def average_precision(model: Any, batches: Any) -> float:
    """Ranks the detections of all classes together."""
    found: list[tuple[float, bool]] = []
    objects = 0
    for images, targets in batches:
        for guess, truth in zip(model(images), targets, strict=True):
            fits = ops.box_iou(guess["boxes"], truth["boxes"]) >= 0.5
            fits &= guess["labels"][:, None] == truth["labels"]
            is_first = (fits & (fits.cumsum(0) == 1)).any(1)
            found += zip(guess["scores"].tolist(), is_first.tolist(), strict=True)
            objects += len(truth["labels"])
    hits = torch.tensor([is_hit for _, is_hit in sorted(found, reverse=True)])
    return float((hits.cumsum(0) / torch.arange(1, len(hits) + 1))[hits].sum()) / objects


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plain", action="store_true", help="use a DataLoader")
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    train, model = loader(options.scenes / "train", AUGMENTATION, options.plain), detector()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, options.epochs * len(train))
    for _ in range(options.epochs):
        for images, targets in train:
            optimizer.zero_grad()
            losses = model(images, targets)
            (losses["bbox_regression"] + losses["classification"]).backward()
            optimizer.step()
            schedule.step()
    with torch.no_grad():
        score = average_precision(model.eval(), loader(options.scenes / "test", [], options.plain))
    print(f"average precision {score:.3f}")


if __name__ == "__main__":
    main()
