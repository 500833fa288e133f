"""Trains four audio classifiers on spoken digits, from one stream. Every fifth clip is held out."""

import argparse
import functools
from pathlib import Path

import torch
from torch import nn

import batchbus
import together

RECIPE = Path(__file__).resolve().parent.parent / "recipes/digits.toml"
UNAUGMENTED = {
    "audio": [
        "Mono",
        {"step": "Resample", "rate": 8000},
        {"step": "CenterCrop", "seconds": 1},
        {"step": "LogMel", "n_fft": 256, "hop_length": 128, "n_mels": 32},
        {"step": "Normalize", "mean": -60, "std": 30},
    ]
}
# The width, the depth and the kernel of each network.
NETWORKS = {"small": (32, 2, 5), "wide": (96, 2, 5), "deep": (48, 4, 3), "long": (48, 2, 11)}


def network(width: int, depth: int, kernel: int) -> nn.Module:
    layers: list[nn.Module] = [nn.Flatten(1, 2)]  # The bands become channels.
    for inputs in [32] + [width] * (depth - 1):
        layers += [nn.Conv1d(inputs, width, kernel), nn.BatchNorm1d(width), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveMaxPool1d(1), nn.Flatten(), nn.Linear(width, 10))


def train(folder: Path, epochs: int, name: str) -> float:
    clips = range(len(list(folder.glob("*/*.wav"))))
    torch.manual_seed(0)
    model = network(*NETWORKS[name])
    with batchbus.load(folder, RECIPE, 32, subset=[n for n in clips if n % 5]) as loader:
        together.fit(model, loader, epochs, 0.005)
    with batchbus.load(folder, UNAUGMENTED, 64, subset=clips[::5]) as loader:
        return together.accuracy(model, loader)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="WAV files, in a folder for each digit")
    parser.add_argument("--epochs", type=int, default=20)
    options = parser.parse_args()
    together.run(functools.partial(train, options.folder, options.epochs), list(NETWORKS))
