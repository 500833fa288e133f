"""CIFAR-10 images arrive in a folder, and two models retrain from one stream by two policies."""

import argparse
import functools
import random
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import nn

import batchbus
import together
from train_cifar import network

WAVES = 12


def deliver(files: list[Path], incoming: Path, pause: float) -> None:
    for number, file in enumerate(files, 1):
        (incoming / file.parent.name).mkdir(exist_ok=True)
        shutil.copyfile(file, incoming / file.parent.name / file.name)
        if number % max(1, len(files) // WAVES) == 0:
            time.sleep(pause)


def train(options: argparse.Namespace, incoming: Path, policy: str) -> float:
    torch.manual_seed(0)
    model = network()
    load = functools.partial(batchbus.load, classes=options.folder / "train")
    loader = load(incoming, "cifar-train", 32, rescan=True)
    triggers: Iterator[batchbus.Trigger]
    if policy == "latest":
        triggers = loader.triggers(samples=options.every, window=3, timeout=options.patience)
    else:
        probe = load(incoming, "cifar-eval", 200, rescan=True)
        when = functools.partial(does_badly, model, probe, options.every)
        triggers = loader.triggers(when=when, limit=2000, keep="by_label", timeout=options.patience)
    for trigger in triggers:
        together.fit(model, loader, options.epochs, 0.003)
        print(f"{policy}: trigger {trigger.number}, {len(trigger.samples)} images", file=sys.stderr)
    with load(options.folder / "test", "cifar-eval", 200) as test:
        return together.accuracy(model, test)


def does_badly(model: nn.Module, probe: batchbus.Consumer, least: int, new: Any) -> bool:
    probe.set_subset(new)
    return len(new) >= least and together.accuracy(model, probe) < 0.9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the image folders train and test")
    parser.add_argument(
        "--every", type=int, default=500, help="the fewest new images to retrain on"
    )
    parser.add_argument("--epochs", type=int, default=4, help="for each trigger")
    parser.add_argument("--pause", type=float, default=2, help="seconds between two deliveries")
    parser.add_argument("--patience", type=float, default=10, help="seconds to wait for a trigger")
    options = parser.parse_args()
    files = sorted((options.folder / "train").glob("*/*"))
    random.Random(0).shuffle(files)
    with tempfile.TemporaryDirectory() as folder:
        deliver(files[:10], Path(folder), 0)
        arrivals = threading.Thread(target=deliver, args=(files[10:], Path(folder), options.pause))
        arrivals.start()
        together.run(functools.partial(train, options, Path(folder)), ["latest", "balanced"])
        arrivals.join()


if __name__ == "__main__":
    main()
