"""The paper's experiment: MobileNetV3-Small trainers on one GPU, shared and with a loader each."""

import argparse
import contextlib
import itertools
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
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
from trial import serving

_LOADER_CORES = 8
_BATCH_SIZE = 128
_WARM_UP_STEPS = 20
_PROCESSES = multiprocessing.get_context("spawn")


def _batches(folder: Path | None, device: str, workers: int) -> Iterator[Any]:
    loader: Any
    if folder is None:
        loader = batchbus.Consumer("bench", _BATCH_SIZE, device=device, normalize=True, timeout=120)
    else:
        loader = open_loader("dataloader", str(folder), _BATCH_SIZE, 224, workers)
        loader.pin_memory = device != "cpu"
    for images, labels in itertools.chain.from_iterable(itertools.repeat(loader)):
        yield images.to(device, non_blocking=True), labels.to(device, non_blocking=True)


def _train(batches_of: tuple[Any, ...], seconds: float, ready: Any, rate: Any) -> None:
    """Keep training while the others warm up, so that no loader can build up a lead."""
    device = batches_of[1]
    torch.set_num_threads(1)
    torch.backends.cudnn.benchmark = True
    model = models.mobilenet_v3_small().to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    start, samples = None, 0
    for step, (images, labels) in enumerate(_batches(*batches_of)):
        optimizer.zero_grad()
        with torch.autocast(device, enabled=device != "cpu", dtype=torch.bfloat16):
            loss: Any = torch.nn.functional.cross_entropy(model(images), labels % 1000)
        loss.backward()
        optimizer.step()
        if step == (_WARM_UP_STEPS if device != "cpu" else 0):
            with ready.get_lock():
                ready.value -= 1
        if start is not None:
            samples += len(images)
            if time.perf_counter() - start >= seconds:
                loss.item()
                rate.value = samples / (time.perf_counter() - start)
                return
        elif not ready.value:
            loss.item()
            start = time.perf_counter()


def _rate(folder: Path, is_shared: bool, count: int, options: argparse.Namespace) -> float:
    """Return the samples per second of one model."""
    with tempfile.TemporaryDirectory() as sockets, contextlib.ExitStack() as stack:
        os.environ["BATCHBUS_DIR"] = sockets
        if is_shared:
            flags = ["--dtype=uint8", f"--threads={_LOADER_CORES}", f"--device={options.device}"]
            stack.enter_context(serving(folder, sockets, *flags))
        source = None if is_shared else folder, options.device, _LOADER_CORES // count
        ready, rates = _PROCESSES.Value("i", count), [_PROCESSES.Value("d") for _ in range(count)]
        jobs = [
            _PROCESSES.Process(target=_train, args=(source, options.seconds, ready, rate))
            for rate in rates
        ]
        for job in jobs:
            job.start()
            stack.callback(job.kill)
        while any(job.is_alive() for job in jobs):
            if any(job.exitcode for job in jobs):
                sys.exit("error: a trainer failed; its output is above")
            time.sleep(0.2)
        if not all(rate.value for rate in rates):
            sys.exit("error: a trainer failed; its output is above")
        return float(statistics.mean(rate.value for rate in rates))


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, nargs="?", help="by default, it draws JPEGs")
    parser.add_argument("--seconds", type=float, default=10, help="of each measurement")
    parser.add_argument(
        "--trainers", type=int, nargs="+", default=[1, 2, 4, 8], choices=range(1, 9)
    )
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU. Check nvidia-smi")
    device = torch.cuda.get_device_name() if options.device == "cuda" else "No GPU"
    print(f"{device}; {goals.machine()}; {'real' if options.photos else 'drawn'} photos.\n")
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        photos = find_photos(options.photos) if options.photos else _draw(Path(scratch, "drawn"))
        folder = link_out(photos, Path(scratch, "full"))
        for count in options.trainers:
            own, shared = (_rate(folder, is_shared, count, options) for is_shared in (False, True))
            title = (
                f"Samples per second per model, {count}: {shared:,.0f} shared / {own:,.0f} apart"
            )
            results.append(Result(title, [shared / own], least=2 if count == 4 else None))
    sys.exit(0 if goals.report(results, digits=2) else 1)


if __name__ == "__main__":
    main()
