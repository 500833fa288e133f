"""Detection, segmentation and speech recognition, each against its usual route in Python."""

import importlib
import json
import random
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch.utils.data import DataLoader, Dataset
from torchvision import tv_tensors
from torchvision.transforms import v2

import batchbus

TASKS = ("ssd", "segmentation", "whisper")
RATE = 16_000
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_OBJECTS = 7  # COCO's average.


def _steps(task: str) -> list[Any]:
    """Return those of torchvision's reference scripts."""
    if task == "ssd":
        return [
            v2.RandomPhotometricDistort(),
            v2.RandomZoomOut({tv_tensors.Image: (123, 117, 104), "others": 0}),
            v2.RandomIoUCrop(),
            v2.RandomHorizontalFlip(),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            v2.SanitizeBoundingBoxes(),
            v2.ToPureTensor(),
        ]
    return [
        v2.RandomResize(260, 1040),
        v2.RandomHorizontalFlip(),
        v2.RandomCrop(480, pad_if_needed=True, fill={tv_tensors.Mask: 255, "others": 0}),
        v2.ToImage(),
        v2.ToDtype({tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64}, scale=True),
        v2.Normalize(_MEAN, _STD),
        v2.ToPureTensor(),
    ]


def write_scenes(photos: list[Path], folder: Path, count: int) -> Path:
    """Give links to the photos random boxes, and masks with an ellipse in each box."""
    chance, images, annotations = random.Random(0), [], []
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    for number in range(count):
        (folder / f"images/{number}.jpg").symlink_to(photo := photos[number % len(photos)])
        with Image.open(photo) as opened:
            width, height = opened.size
        mask = Image.new("P", (width, height))
        mask.putpalette(bytes(range(256)) * 3)
        for label in range(1, _OBJECTS + 1):
            across, down = chance.randint(9, width // 2), chance.randint(9, height // 2)
            left, top = chance.randint(0, width - across), chance.randint(0, height - down)
            ImageDraw.Draw(mask).ellipse((left, top, left + across, top + down), label, 255, 3)
            box = [left, top, across, down]
            annotations.append({"image_id": number, "category_id": label, "bbox": box})
        mask.save(folder / f"masks/{number}.png")
        images.append({"id": number, "file_name": f"{number}.jpg"})
    categories = [{"id": label} for label in range(1, _OBJECTS + 1)]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "boxes.json").write_text(json.dumps(coco))
    return folder


def write_utterances(flac: Path, folder: Path, count: int) -> Path:
    """Cut the speech into FLAC files of 1 to 30 seconds, and link to those repeatedly."""
    soundfile = importlib.import_module("soundfile")
    recordings = [soundfile.read(file, dtype="int16") for file in sorted(flac.rglob("*.flac"))]
    speech = np.concatenate(
        [sound for sound, rate in recordings if rate == RATE and sound.ndim == 1]
    )
    folder.mkdir()
    lengths = np.random.default_rng(0).integers(RATE, 30 * RATE, min(count, 200))
    for number in range(count):
        if number < len(lengths):
            soundfile.write(folder / f"{number}.flac", np.resize(speech, lengths[number]), RATE)
        else:
            (folder / f"{number}.flac").symlink_to(f"{number % len(lengths)}.flac")
    return folder


class _Scenes(Dataset[Any]):
    def __init__(self, folder: Path, task: str, on_tensors: bool) -> None:
        self._folder, self._task, self._on_tensors = folder, task, on_tensors
        self._transform = v2.Compose(_steps(task))
        self._objects = json.loads((folder / "boxes.json").read_text())["annotations"]

    def __len__(self) -> int:
        return len(self._objects) // _OBJECTS

    def __getitem__(self, number: int) -> Any:
        path = self._folder / f"images/{number}.jpg"
        if self._on_tensors:
            decode = importlib.import_module("torchvision.io").decode_image
            image: Any = tv_tensors.Image(decode(str(path), "RGB"))
        else:
            image = Image.open(path).convert("RGB")
        if self._task == "segmentation":
            mask = Image.open(self._folder / f"masks/{number}.png")
            return self._transform(image, tv_tensors.Mask(mask))
        objects = self._objects[number * _OBJECTS : (number + 1) * _OBJECTS]
        corners = torch.tensor([each["bbox"] for each in objects], dtype=torch.float32)
        corners[:, 2:] += corners[:, :2]
        size = v2.functional.get_size(image)
        boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=size)
        labels = torch.tensor([each["category_id"] for each in objects])
        return self._transform(image, {"boxes": boxes, "labels": labels})


class _Utterances(Dataset[Any]):
    def __init__(self, folder: Path) -> None:
        self._files = sorted(folder.iterdir())
        self._read = importlib.import_module("soundfile").read
        self._extract = importlib.import_module("transformers").WhisperFeatureExtractor()

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, number: int) -> Any:
        sound, rate = self._read(self._files[number], dtype="float32")
        return self._extract(sound, sampling_rate=rate).input_features[0], 0


def _as_lists(rows: list[Any]) -> Any:
    return tuple(zip(*rows, strict=True))


def open_loader(kind: str, source: Path, batch_size: int, workers: int) -> Iterable[Any]:
    """The kind is a task and its route, such as load-ssd or ssd-tensors."""
    if kind == "load-whisper":
        return batchbus.load(source, {"audio": ["WhisperLogMel"]}, batch_size, shuffle=True)
    if kind.startswith("load-"):
        path = source / "boxes.json" if kind == "load-ssd" else source
        steps = v2.Compose(_steps(kind.removeprefix("load-")))
        return batchbus.load(path, {"image": {"steps": steps, "max_pixels": 1 << 26}}, batch_size)
    task, route = kind.split("-")
    dataset = (
        _Utterances(source) if task == "whisper" else _Scenes(source, task, route == "tensors")
    )
    collate = _as_lists if task == "ssd" else None
    return DataLoader(
        dataset, batch_size, True, num_workers=workers, collate_fn=collate, persistent_workers=True
    )


def padding_shares(source: Path, bucket_by: str | None, epochs: int) -> Iterator[float]:
    """Yield the share of each epoch's batches that is padding."""
    fields = ("audio_length",)
    recipe = {"audio": ["Mono"]}
    with batchbus.load(
        source, recipe, 32, shuffle=True, bucket_by=bucket_by, fields=fields
    ) as loader:
        for _ in range(epochs):
            lengths = [batch for (batch,) in loader]
            padded = sum(len(batch) * int(batch.max()) for batch in lengths)
            yield 1 - sum(int(batch.sum()) for batch in lengths) / padded
