"""Compares the CPU of a native crop and a Python step with that of the crop and the function."""

import contextlib
import os
import socket
import struct
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import psutil
from PIL import Image, ImageFilter, ImageOps
from torchvision import transforms

import batchbus
from goals import Result
from trial import server_pids, stop_all

_CROP = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
_TENSOR = [
    transforms.ToTensor(),
    transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
]
_TIMED_PICTURES = 500

Function = Callable[[Image.Image], Image.Image]


def _blur(picture: Image.Image) -> Image.Image:
    return picture.filter(ImageFilter.GaussianBlur(2))


_FUNCTIONS: dict[str, Function] = {"blur": _blur, "autocontrast": ImageOps.autocontrast}


def measure(folder: Path, repeats: int) -> Iterator[Result]:
    for name, function in _FUNCTIONS.items():
        with _stream(folder, []) as crop, _stream(folder, [function]) as both:
            crop(), both()  # They warm up.
            costs = [(crop(), _own_ms(folder, function), both()) for _ in range(repeats)]
        title = f"A native crop and Pillow's {name} as a Python step"
        for part, values in zip(
            ("the crop", "the function", "both"), zip(*costs, strict=True), strict=True
        ):
            yield Result(f"{title}: CPU ms for {part}", values, is_published=part == "both")
        ratios = [together / (alone + own) for alone, own, together in costs]
        yield Result(f"{title}: CPU over the sum of the two", ratios, most=1.2)


@contextlib.contextmanager
def _stream(folder: Path, functions: list[Function]) -> Iterator[Callable[[], float]]:
    """Yield what reads an epoch, and returns the CPU ms of all processes for each image."""
    recipe = transforms.Compose([*_CROP, *functions, *_TENSOR])
    with tempfile.TemporaryDirectory() as sockets, contextlib.ExitStack() as stack:
        stack.callback(stop_all, sockets)
        with mock.patch.dict(os.environ, BATCHBUS_DIR=sockets), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "these steps of the recipe run in Python")
            loader = stack.enter_context(batchbus.load(folder, recipe, 64))
        others = [*map(psutil.Process, server_pids(sockets)), *_hosts(sockets)]

        def cpu_seconds() -> float:
            workers = [child for each in others for child in each.children()]
            return time.process_time() + sum(sum(each.cpu_times()[:4]) for each in others + workers)

        def epoch() -> float:
            before = cpu_seconds()
            count = sum(len(images) for images, _ in loader)
            return 1000 * (cpu_seconds() - before) / count

        yield epoch


def _hosts(sockets: str) -> Iterator[psutil.Process]:
    for path in Path(sockets).glob("*.steps"):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(path))
            peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        yield psutil.Process(struct.unpack("iII", peer)[0])


def _own_ms(folder: Path, function: Function) -> float:
    crop, seconds = transforms.Compose(_CROP), 0.0
    files = sorted(folder.glob("*/*"))
    chosen = files[:: max(1, len(files) // _TIMED_PICTURES)]
    for file in chosen:
        with Image.open(file) as photo:
            picture = crop(photo.convert("RGB"))
        before = time.thread_time()
        function(picture)
        seconds += time.thread_time() - before
    return 1000 * seconds / len(chosen)
