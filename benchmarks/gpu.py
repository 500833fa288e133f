"""Trains on one GPU, from Batchbus and from pinned DataLoaders.

resnet: one ResNet-50 that is limited by its GPU. experiment: the paper's MobileNetV3-Small
trainers, on 8 loader cores.
"""

import argparse
import contextlib
import functools
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision import models

import batchbus
import goals
from folders import find_photos, link_out
from goals import Result
from job import open_loader
from trial import serving, stop_all

_CORES = sorted(os.sched_getaffinity(0))
_LOADER_CORES = _CORES[-8:]
_ROUNDS = 3
_PROCESSES = multiprocessing.get_context("spawn")


class _Trainer:
    def __init__(self, model: Any, options: argparse.Namespace, is_mixed: bool) -> None:
        torch.backends.cudnn.benchmark = True
        self._model = model.to(options.device)
        self._optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
        self._options = options
        self._is_mixed = is_mixed and options.device == "cuda"

    def rate(self, loader: Iterable[Any], may_start: Callable[[], bool] = lambda: True) -> float:
        """Return the samples per second. It trains while it waits, so that no loader gets ahead."""
        start, samples, steps = None, 0, 0
        while True:
            for images, labels in loader:
                loss, steps = self._step(images, labels), steps + 1
                if start is not None:
                    samples += len(images)
                    if time.perf_counter() - start >= self._options.seconds:
                        loss.item()
                        return samples / (time.perf_counter() - start)
                elif steps >= self._options.warm_up and may_start():
                    loss.item()
                    start = time.perf_counter()

    def _step(self, images: Any, labels: Any) -> Any:
        device = self._options.device
        images, labels = images.to(device, non_blocking=True), labels.to(device, non_blocking=True)
        self._optimizer.zero_grad()
        with torch.autocast(device, enabled=self._is_mixed, dtype=torch.bfloat16):
            loss: Any = torch.nn.functional.cross_entropy(self._model(images), labels % 1000)
        loss.backward()
        self._optimizer.step()
        return loss


def _data_loader(folder: Path, options: argparse.Namespace, workers: int) -> Any:
    loader: Any = open_loader("dataloader", str(folder), options.batch_size, 224, workers)
    loader.pin_memory = options.device == "cuda"
    return loader


def _resnet(folder: Path, options: argparse.Namespace) -> Iterator[Result]:
    """It trains in float32, so that the DataLoader too can keep up with the GPU."""
    trainer, size = _Trainer(models.resnet50(), options, is_mixed=False), options.batch_size
    resident = torch.randn(size, 3, 224, 224), torch.arange(size)
    ceiling = trainer.rate([[each.to(options.device) for each in resident]])
    yield Result("ResNet-50 without a loader: samples per second", [ceiling])
    rates = {}
    for workers in sorted({max(1, len(_CORES) * quarters // 4) for quarters in (1, 2, 3, 4)}):
        rates[workers] = trainer.rate(_data_loader(folder, options, workers))
        yield Result(f"The same on a DataLoader with {workers} workers", [rates[workers]])
    best = max(rates, key=rates.__getitem__)
    yield Result("The best of those / without a loader", [rates[best] / ceiling])
    load = functools.partial(batchbus.load, folder, "imagenet-train", size)
    ways: dict[str, Callable[[], batchbus.Consumer]] = {
        "share, with pin_memory": lambda: batchbus.share(_data_loader(folder, options, best)),
        "load, with pin_memory": lambda: load(pin_memory=options.device == "cuda"),
        "load, with device": lambda: load(device=options.device),
    }
    for title, open_way in ways.items():
        ratios = []
        for _ in range(_ROUNDS):
            own = trainer.rate(_data_loader(folder, options, best))
            with open_way() as loader:
                ratios.append(trainer.rate(loader) / own)
        yield Result(f"{title} / the DataLoader with {best} workers", ratios, least=0.99)


def _stay_on_loader_cores(_: int) -> None:
    os.sched_setaffinity(0, _LOADER_CORES)


def _train_mobilenet(
    folder: Path, options: argparse.Namespace, workers: int, warm: Any, number: int, rates: Any
) -> None:
    """Without workers, it reads the stream."""
    os.sched_setaffinity(0, _CORES[: -len(_LOADER_CORES)] or _CORES)
    torch.set_num_threads(1)
    if workers:
        loader = _data_loader(folder, options, workers)
        loader.worker_init_fn = _stay_on_loader_cores
    else:
        size, device = options.batch_size, options.device
        loader = batchbus.Consumer("bench", size, device=device, normalize=True, timeout=120)

    def all_are_warm() -> bool:
        warm[number] = True
        return all(warm)

    trainer = _Trainer(models.mobilenet_v3_small(), options, is_mixed=True)
    rates[number] = trainer.rate(loader, all_are_warm)


def _mobilenets(folder: Path, options: argparse.Namespace, count: int, workers: int) -> list[float]:
    """Return each trainer's samples per second."""
    with contextlib.ExitStack() as stack:
        if not workers:
            flags = "--dtype=uint8", f"--threads={len(_LOADER_CORES)}", f"--device={options.device}"
            prefix = "taskset", "--cpu-list", ",".join(map(str, _LOADER_CORES))
            stack.enter_context(serving(folder, os.environ["BATCHBUS_DIR"], *flags, prefix=prefix))
        warm, rates = _PROCESSES.Array("b", count), _PROCESSES.Array("d", count)
        jobs = [
            _PROCESSES.Process(
                target=_train_mobilenet, args=(folder, options, workers, warm, number, rates)
            )
            for number in range(count)
        ]
        for job in jobs:
            job.start()
            stack.callback(job.kill)
        while any(job.is_alive() for job in jobs) and not any(job.exitcode for job in jobs):
            time.sleep(0.2)
        if not all(rates[:]):
            sys.exit("error: a trainer failed; its output is above")
        return list(rates[:])


def _experiment(folder: Path, options: argparse.Namespace) -> Iterator[Result]:
    for count in options.trainers:
        title, has_goal = f"{count} x MobileNetV3-Small", count == 4
        even = max(1, len(_LOADER_CORES) // count)
        best = 0.0
        for workers in range(even, even + (3 if has_goal else 1)):
            rates = _mobilenets(folder, options, count, workers)
            best = max(best, statistics.mean(rates))
            yield Result(f"{title}, {workers} workers each: samples per second of each", rates)
        shared = _mobilenets(folder, options, count, workers=0)
        yield Result(f"{title} on one stream: samples per second of each", shared)
        goal = 2 if has_goal else None
        yield Result("The slowest of those / the best DataLoaders", [min(shared) / best], goal)


def _draw(folder: Path) -> list[Path]:
    """Make JPEGs of about the size and weight of ImageNet's."""
    folder.mkdir()
    random = np.random.default_rng(1)
    for number in range(200):
        coarse = Image.fromarray(random.integers(32, 224, (12, 16, 3), dtype="uint8"))
        grain = random.integers(-16, 16, (375, 500, 1))
        pixels = np.clip(np.asarray(coarse.resize((500, 375))) + grain, 0, 255).astype("uint8")
        Image.fromarray(pixels).save(folder / f"{number}.jpg", quality=92)
    return sorted(folder.iterdir())


def main() -> None:
    parts = {"resnet": _resnet, "experiment": _experiment}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("photos", type=Path, nargs="?", help="by default, it draws JPEGs")
    parser.add_argument("--seconds", type=float, default=10, help="of each measurement")
    parser.add_argument("--warm-up", type=int, default=30, help="the steps before each")
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument(
        "--trainers", type=int, nargs="+", default=[4, 1, 2, 8], choices=range(1, 9)
    )
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU. Check nvidia-smi")
    device = torch.cuda.get_device_name() if options.device == "cuda" else "No GPU"
    print(f"{device}; {goals.machine()}; {'real' if options.photos else 'drawn'} photos.\n")
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as sockets:
        os.environ["BATCHBUS_DIR"] = sockets
        photos = find_photos(options.photos) if options.photos else _draw(Path(scratch, "drawn"))
        folder = link_out(photos, Path(scratch, "full"))
        try:
            holds = goals.report(parts[options.part](folder, options))
        finally:
            stop_all(sockets)
    sys.exit(0 if holds else 1)


if __name__ == "__main__":
    main()
