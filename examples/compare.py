"""Trains the PyTorch and the DJL example at once from one stream, and PyTorch alone without it."""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
BATCHBUS = HERE.parent / "batchbus"
PYTORCH = HERE / "pytorch" / "train_cifar.py"
DJL = HERE / "djl" / "run"


@contextlib.contextmanager
def running(*command: object) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def serving(folder: Path, name: str, *options: object) -> Iterator["subprocess.Popen[str]"]:
    with running(BATCHBUS, "serve", folder, "--name", name, *options) as server:
        if not (server.stdout and server.stdout.readline()):
            sys.exit(1)  # The server has said why.
        yield server


def accuracy(trainer: "subprocess.Popen[str]") -> float:
    output, _ = trainer.communicate()
    if trainer.returncode:
        sys.exit("error: a trainer failed; its output is above")
    return float(output.split()[-1])


def training_stream() -> Any:
    streams = json.loads(subprocess.check_output([BATCHBUS, "ls", "--json"]))
    return next(stream for stream in streams if stream["name"] == "cifar-train")


def train_together(folder: Path, epochs: int, seed: int) -> tuple[float, float, float]:
    """Return both accuracies, and the samples prepared over those that one trainer took."""
    # With the window open all epoch, whoever starts second is replayed what it missed.
    options = ("--pace", "lockstep", "--join-window", 1, "--seed", seed)
    with (
        serving(folder / "train", "cifar-train", "--recipe", "cifar-train", *options),
        serving(folder / "test", "cifar-test", "--recipe", "cifar-eval", *options),
        running(DJL, epochs, seed) as djl,
    ):
        while djl.poll() is None and not training_stream()["consumers"]:
            time.sleep(0.1)  # Its first run builds it.
        with running(sys.executable, PYTORCH, "--epochs", epochs, "--seed", seed) as pytorch:
            accuracies = accuracy(pytorch), accuracy(djl)
        stream = training_stream()
        return *accuracies, stream["prepared"] / (epochs * stream["samples"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="CIFAR-10, as the image folders train and test")
    parser.add_argument("--epochs", type=int, default=15)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()

    rows = []
    print("| Seed | PyTorch, DataLoader | PyTorch, stream | DJL, same stream | Prepared / taken |")
    print("| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as sockets:
        os.environ.update(BATCHBUS_DIR=sockets, OMP_NUM_THREADS="1")
        for seed in range(options.seeds):
            alone = ("--epochs", options.epochs, "--seed", seed, "--folder", options.folder)
            with running(sys.executable, PYTORCH, *alone) as trainer:
                rows.append(
                    (accuracy(trainer), *train_together(options.folder, options.epochs, seed))
                )
            print(f"| {seed} |", *(f"{value:.3f} |" for value in rows[-1]), flush=True)
    columns = list(zip(*rows, strict=True))
    print("| Mean |", *(f"{statistics.mean(column):.3f} |" for column in columns))
    if len(rows) > 1:
        print("| Deviation |", *(f"{statistics.stdev(column):.3f} |" for column in columns))


if __name__ == "__main__":
    main()
