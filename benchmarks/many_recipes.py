"""Four jobs whose recipes differ: on one server, each on its own, and on DataLoaders."""

import contextlib
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import numpy as np
from PIL import Image

from folders import SAMPLES, link_out
from goals import Result
from trial import Setup, Trial, statuses

_NORMALIZE = {"step": "Normalize", "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
_SIZES = (160, 224)
_MAGNITUDES = (5, 9)
_FILMS = 24
_CLIPS = 480
_FRAMES = 150


def images(full: Path, repeats: int) -> Iterator[Result]:
    grid = list(itertools.product(_SIZES, _MAGNITUDES))
    recipes = [
        {"image": [*_cropping(size), {"step": "RandAugment", "magnitude": strength}, _NORMALIZE]}
        for size, strength in grid
    ]
    setups = _shared_and_apart(recipes, batch_size=64)
    variants = tuple(json.dumps({"size": size, "magnitude": strength}) for size, strength in grid)
    setups.append(Setup("randaugment", 4, variants=variants))
    with contextlib.ExitStack() as stack:
        trials = [Trial(setup, full, stack) for setup in setups]
        rounds, decodes = [], []
        for _ in range(repeats):
            before = _decodes(trials[0])
            rounds.append([trial.epoch().cpu_seconds for trial in trials])
            decodes.append((_decodes(trials[0]) - before) / SAMPLES)
    title = "Four recipes for photos"
    yield Result(f"{title}, CPU: one server / four", [a / b for a, b, _ in rounds], most=0.6)
    yield Result(f"{title}, CPU: four DataLoaders / one server", [c / a for a, _, c in rounds], 8)
    yield Result(f"{title}: reads and decodes of each photo in an epoch", decodes, most=1.05)


def videos(photos: Sequence[Path], scratch: Path, repeats: int) -> Iterator[Result]:
    films = [_film(photo, scratch / f"films/a/{n}.mp4") for n, photo in enumerate(photos[:_FILMS])]
    folder = link_out(films, scratch / "clips", _CLIPS)
    clip = {"step": "RandomClip", "frames": 16, "stride": 4}
    jitter = {"step": "ColorJitter", "brightness": 0.4, "contrast": 0.4, "saturation": 0.4}
    recipes = [
        {"video": [clip, *_cropping(size), *colours, _NORMALIZE]}
        for size, colours in itertools.product(_SIZES, ([], [jitter]))
    ]
    with contextlib.ExitStack() as stack:
        shared, apart = (Trial(each, folder, stack) for each in _shared_and_apart(recipes, 8))
        ratios = [shared.epoch().cpu_seconds / apart.epoch().cpu_seconds for _ in range(repeats)]
    yield Result("Four recipes for videos, CPU: one server / four", ratios, most=0.4)


def _cropping(size: int) -> list[object]:
    return [{"step": "RandomResizedCrop", "size": size}, "RandomHorizontalFlip"]


def _shared_and_apart(recipes: Sequence[object], batch_size: int) -> list[Setup]:
    variants = tuple(json.dumps({"recipe": recipe}) for recipe in recipes)
    return [Setup("load", 4, batch_size, variants=variants, is_apart=x) for x in (False, True)]


def _decodes(trial: Trial) -> int:
    return int(statuses(trial.sockets)[0]["counters"]["decoded_samples"])


def _film(photo: Path, path: Path) -> Path:
    """Write five seconds of a pan across the photo, at the size of Kinetics' usual copies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    wide = np.asarray(Image.open(photo).convert("RGB").resize((456 + _FRAMES, 256 + _FRAMES)))
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", 30)
        stream.width, stream.height = 456, 256
        for at in range(_FRAMES):
            frame = av.VideoFrame.from_ndarray(wide[at : at + 256, at : at + 456].copy())
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path
