"""Compares the CPU of a native crop and a Python step with that of the crop and the function."""

import contextlib
import itertools
import os
import socket
import statistics
import struct
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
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
_WARM_UPS, _TURNS = 2, 10
_BATCHES_IN_A_TURN, _PICTURES_IN_A_TURN = 16, 50
_FILE_STRIDE = 7
_SETTLE_S = 0.2

Function = Callable[[Image.Image], Image.Image]
Side = Callable[[], float]  # Takes a turn, and returns the CPU ms for an image.


def _blur(picture: Image.Image) -> Image.Image:
    return picture.filter(ImageFilter.GaussianBlur(2))


_FUNCTIONS: dict[str, Function] = {"blur": _blur, "autocontrast": ImageOps.autocontrast}


def measure(folder: Path, repeats: int) -> Iterator[Result]:
    for name, function in _FUNCTIONS.items():
        with _stream(folder, []) as crop, _stream(folder, [function]) as both:
            sides = crop, _alone(folder, function), both
            for _ in range(_WARM_UPS):
                _take_turns(sides)
            costs = [_take_turns(sides) for _ in range(repeats)]
        title = f"A native crop and Pillow's {name} as a Python step"
        for part, values in zip(
            ("the crop", "the function", "both"), zip(*costs, strict=True), strict=True
        ):
            yield Result(f"{title}: CPU ms for {part}", values, is_published=part == "both")
        ratios = [together / (alone + own) for alone, own, together in costs]
        yield Result(f"{title}: CPU over the sum of the two", ratios, most=1.2)


def _take_turns(sides: Sequence[Side]) -> list[float]:
    """The turns are short, since the machine's speed drifts within seconds."""
    turns = [[side() for side in sides] for _ in range(_TURNS)]
    return [statistics.mean(own) for own in zip(*turns, strict=True)]


@contextlib.contextmanager
def _stream(folder: Path, functions: list[Function]) -> Iterator[Side]:
    """A turn counts all CPU of its processes since the last, and so what they prepare ahead."""
    recipe = transforms.Compose([*_CROP, *functions, *_TENSOR])
    with tempfile.TemporaryDirectory() as sockets, contextlib.ExitStack() as stack:
        stack.callback(stop_all, sockets)
        with mock.patch.dict(os.environ, BATCHBUS_DIR=sockets), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "these steps of the recipe run in Python")
            loader = stack.enter_context(batchbus.load(folder, recipe, 64))
        others = [*map(psutil.Process, server_pids(sockets)), *_hosts(sockets)]

        batches = itertools.chain.from_iterable(itertools.repeat(loader))
        counted = 0.0

        def turn() -> float:
            nonlocal counted
            start = time.process_time()
            count = sum(len(images) for images, _ in itertools.islice(batches, _BATCHES_IN_A_TURN))
            own = time.process_time() - start
            time.sleep(_SETTLE_S)
            workers = [child for each in others for child in each.children()]
            before, counted = counted, sum(sum(each.cpu_times()[:4]) for each in others + workers)
            return 1000 * (own + counted - before) / count

        yield turn


def _hosts(sockets: str) -> Iterator[psutil.Process]:
    for path in Path(sockets).glob("*.steps"):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(path))
            peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        yield psutil.Process(struct.unpack("iII", peer)[0])


def _alone(folder: Path, function: Function) -> Side:
    crop = transforms.Compose(_CROP)
    files = itertools.cycle(sorted(folder.glob("*/*"))[::_FILE_STRIDE])

    def turn() -> float:
        seconds = 0.0
        for file in itertools.islice(files, _PICTURES_IN_A_TURN):
            with Image.open(file) as photo:
                picture = crop(photo.convert("RGB"))
            before = time.thread_time()
            function(picture)
            seconds += time.thread_time() - before
        return 1000 * seconds / _PICTURES_IN_A_TURN

    return turn
