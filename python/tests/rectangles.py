"""Scenes whose objects are plain rectangles, so that a picture shows where its labels are."""

import json
from typing import NamedTuple

import numpy as np
from PIL import Image

import batchbus
from pictures import save

# By label. The background is grey, and padding black.
COLOURS = np.array([(90, 90, 90), (255, 0, 0), (0, 255, 0), (0, 0, 255)], "uint8")
NAMES = ("red", "green", "blue")


class Scene(NamedTuple):
    mask: np.ndarray
    boxes: list  # As xyxy.
    labels: list

    @property
    def picture(self):
        return COLOURS[self.mask]

    def xywh(self):
        return [[a, b, c - a, d - b] for a, b, c, d in self.boxes]

    def yolo(self):
        height, width = self.mask.shape
        return [
            [
                label - 1,
                (a + c) / 2 / width,
                (b + d) / 2 / height,
                (c - a) / width,
                (d - b) / height,
            ]
            for label, (a, b, c, d) in zip(self.labels, self.boxes, strict=True)
        ]


def make_scenes(count, seed=0):
    """Every fourth has no object. The others have up to one in each third of the picture."""
    chance, scenes = np.random.default_rng(seed), []
    for number in range(count):
        height, third = int(chance.integers(50, 90)), int(chance.integers(20, 35))
        scene = Scene(np.zeros((height, 3 * third), "uint8"), [], [])
        for place, label in enumerate(chance.permutation(3)[: 3 - number % 4] + 1):
            left, top = place * third + int(chance.integers(6)), int(chance.integers(20))
            right, bottom = left + int(chance.integers(10, 15)), top + int(chance.integers(12, 30))
            scene.mask[top:bottom, left:right] = label
            scene.boxes.append([left, top, right, bottom])
            scene.labels.append(int(label))
        scenes.append(scene)
    return scenes


def with_palette(mask):
    picture = Image.fromarray(mask, "P")
    picture.putpalette(np.random.default_rng(0).integers(0, 256, 768, "uint8").tobytes())
    return picture


def write_pictures(scenes, images, masks=None):
    for number, scene in enumerate(scenes):
        save(scene.picture, images / f"{number:03}.png")
        if masks:
            save(with_palette(scene.mask), masks / f"{number:03}.png")


def write_yolo(scenes, images, labels, names=NAMES):
    """Number the classes by their places in the names."""
    write_pictures(scenes, images)
    labels.mkdir(parents=True, exist_ok=True)
    for number, scene in enumerate(scenes):
        if scene.labels:
            rows = ([names.index(NAMES[place]), *box] for place, *box in scene.yolo())
            lines = (" ".join(map(str, row)) for row in rows)
            (labels / f"{number:03}.txt").write_text("\r\n".join(lines) + "\r\n\r\n")


def coco_of(scenes, ids=(1, 2, 3)):
    images = [
        {"id": 100 + n, "file_name": f"{n:03}.png", "height": len(x.mask), "width": len(x.mask.T)}
        for n, x in enumerate(scenes)
    ]
    annotations = [
        {"id": 10 * n + label, "image_id": 100 + n, "category_id": ids[label - 1], "bbox": box}
        for n, scene in enumerate(scenes)
        for label, box in zip(scene.labels, scene.xywh(), strict=True)
    ]
    categories = [{"id": id_, "name": name} for id_, name in zip(ids, NAMES, strict=True)]
    return {"images": images, "annotations": annotations, "categories": categories}


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_both(scenes, folder):
    """Return a manifest with boxes as xyxy, and masks."""
    write_pictures(scenes, folder / "images", folder / "masks")
    rows = [
        {"image": f"images/{n:03}.png", "mask": f"masks/{n:03}.png", "boxes": scene.boxes}
        | {"labels": [label - 1 for label in scene.labels]}
        for n, scene in enumerate(scenes)
    ]
    return write_lines(folder / "all.jsonl", rows)


def samples(source, steps=(), epochs=1, **options):
    """Return each sample's fields, as bytes and in the source's order."""
    options = {"seed": 1, "shuffle": False, "framework": "numpy", "dtype": "uint8", **options}
    with batchbus.load(source, steps, 1, **options) as loader:
        return [[field[0] for field in batch] for _ in range(epochs) for batch in loader]


def assert_boxes(found, scenes, labels=(1, 2, 3)):
    assert len(found) == len(scenes)
    for (image, target), scene in zip(found, scenes, strict=True):
        np.testing.assert_array_equal(image.transpose(1, 2, 0), scene.picture)
        np.testing.assert_allclose(target["boxes"], np.reshape(scene.boxes, (-1, 4)), atol=0.01)
        assert target["labels"].tolist() == [labels[label - 1] for label in scene.labels]
        assert tuple(target["orig_size"]) == scene.mask.shape


def assert_masks(found, scenes):
    assert len(found) == len(scenes)
    for (image, mask), scene in zip(found, scenes, strict=True):
        np.testing.assert_array_equal(image.transpose(1, 2, 0), scene.picture)
        np.testing.assert_array_equal(mask, scene.mask)
        assert mask.dtype == "int64"
