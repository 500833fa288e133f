"""Image folders whose right answers are known."""

import functools
import zlib
from fractions import Fraction

import numpy as np
from PIL import Image

import batchbus


def save(picture, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(path, **options)
    return path


def noise(height, width, seed=0, channels=3):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), dtype=np.uint8)


def scene(height, width, seed=0):
    """Return something like a photo: broad shapes and fine grain."""
    shapes = Image.fromarray(noise(9, 9, seed)).resize((width, height), Image.Resampling.BICUBIC)
    return (np.asarray(shapes) * 0.8 + noise(height, width, seed) * 0.2).astype(np.uint8)


class Swatches:
    """Each sample is one flat colour, so whatever the crop, every byte of its row is known."""

    count = 203
    per_class = 50

    def __init__(self, folder):
        self.folder = folder
        for index in range(self.count):
            path = folder / f"class{index // self.per_class}" / f"{index:03}.png"
            save(Image.new("RGB", (12, 12), self.colour(index)), path)

    @staticmethod
    def colour(index):
        return 1 + index, 250 - index, 1 + 7 * index % 250

    def row(self, index, size):
        return [index, index // self.per_class, _checksum(self.colour(index), size)]


@functools.cache
def _checksum(colour, size):
    return zlib.crc32(b"".join(bytes([level]) * size**2 for level in colour))


def served(server):
    """Return one epoch as {index: image as height x width x 3}."""
    with batchbus.Consumer(server.name, 16, framework="numpy", fields=("index", "image")) as loader:
        return {
            int(index): image.transpose(1, 2, 0).copy()
            for batch in loader
            for index, image in zip(*batch, strict=True)
        }


def film(path, frames, codec="libx264", *, uneven=False, turn=(), muxing=None, **options):
    """Write a pan across a scene, in which no two frames are alike."""
    import av

    path.parent.mkdir(parents=True, exist_ok=True)
    wide = (
        scene(48, 66 + 2 * frames) // 2 + scene(48, 3).mean(1, keepdims=True).astype("uint8") // 2
    )
    with av.open(path, "w", options=muxing or {}) as file:
        stream = file.add_stream(codec, 25, {"g": "12", "bf": "2", "b": "900k", **options})
        stream.width, stream.height = 66, 48
        if turn:
            stream.set_display_rotation(*turn)
        for number in range(frames):
            frame = av.VideoFrame.from_ndarray(wide[:, 2 * number : 2 * number + 66].copy())
            frame.pts, frame.time_base = number + uneven * (number // 7) ** 2, Fraction(1, 25)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path
