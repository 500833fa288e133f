"""Pastes CIFAR-10 pictures onto photos, and writes their boxes as COCO JSON and their masks."""

import argparse
import json
import random
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter

CLASSES = ("frog", "ship")
COUNTS = {"train": 1200, "test": 300}


def compose(photos: list[Image.Image], cifar: Path, folder: Path, count: int) -> None:
    chance = random.Random(count)
    objects = [sorted((cifar / name).iterdir()) for name in CLASSES]
    images, annotations = [], []
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    for number in range(count):
        width, height = chance.randint(64, 96), chance.randint(64, 96)
        scene, mask = chance.choice(photos).resize((width, height)), Image.new("L", (width, height))
        for half in range(2):  # One object in each half, so that none hides another.
            label, side = chance.randint(1, len(CLASSES)), chance.randint(20, 32)
            left = half * width // 2 + chance.randint(0, width // 2 - side)
            top = chance.randint(0, height - side)
            disc = Image.new("L", (side, side))
            ImageDraw.Draw(disc).ellipse((0, 0, side - 1, side - 1), 255)
            picture = Image.open(chance.choice(objects[label - 1])).resize((side, side))
            scene.paste(picture, (left, top), disc)
            mask.paste(label, (left, top), disc)
            box = [left, top, side, side]
            annotations.append({"image_id": number, "category_id": label, "bbox": box})
        scene.save(folder / f"images/{number}.jpg", quality=95)
        mask.save(folder / f"masks/{number}.png")
        images.append(
            {"id": number, "file_name": f"{number}.jpg", "width": width, "height": height}
        )
    categories = [{"id": label, "name": name} for label, name in enumerate(CLASSES, 1)]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "boxes.json").write_text(json.dumps(coco))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cifar", type=Path, help="has the image folders train and test")
    parser.add_argument("photos", type=Path, help="a folder with JPEGs")
    parser.add_argument("scenes", type=Path, help="the new folder")
    options = parser.parse_args()
    files = sorted(x for x in options.photos.rglob("*") if x.suffix.lower() in (".jpg", ".jpeg"))
    blur = ImageFilter.GaussianBlur(4)
    photos = [Image.open(file).convert("RGB").resize((96, 96)).filter(blur) for file in files]
    for split, count in COUNTS.items():
        compose(photos, options.cifar / split, options.scenes / split, count)


if __name__ == "__main__":
    main()
