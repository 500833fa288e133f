"""Trains three heads on the embeddings of one frozen encoder, which runs in the stream."""

import argparse
import functools
import importlib
import tempfile
import warnings
from pathlib import Path

import torch
from torch import nn

import batchbus
import together

HIDDEN_WIDTHS = {"linear": 0, "narrow": 64, "wide": 512}
NORMALIZE = {"step": "Normalize", "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def export(name: str, pretrained: bool, size: int, file: Path) -> None:
    encoder = importlib.import_module("timm").create_model(name, pretrained, num_classes=0).eval()
    example = (torch.zeros(2, 3, size, size),)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            encoder, example, file, dynamo=False, input_names=["x"], dynamic_axes={"x": [0]}
        )


def train(options: argparse.Namespace, encoder: Path, name: str) -> float:
    def recipe(*augmentation: str) -> object:
        resize = {"step": "Resize", "size": [options.size] * 2}
        steps = [resize, *augmentation, NORMALIZE, {"step": "Onnx", "model": encoder}]
        return {"embedding": {"from": "image", "steps": steps}}

    torch.manual_seed(0)
    hidden = [nn.LazyLinear(width), nn.ReLU()] if (width := HIDDEN_WIDTHS[name]) else []
    head = nn.Sequential(
        nn.LazyBatchNorm1d(),
        *hidden,
        nn.LazyLinear(len(list((options.folder / "train").iterdir()))),
    )
    with batchbus.load(options.folder / "train", recipe("RandomHorizontalFlip"), 64) as loader:
        together.fit(head, loader, options.epochs, 0.003)
    with batchbus.load(options.folder / "test", recipe(), 64) as loader:
        return together.accuracy(head, loader)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the image folders train and test")
    parser.add_argument("--encoder", default="resnet18.a1_in1k", help="a model of timm")
    parser.add_argument("--untrained", action="store_true", help="download no weights")
    parser.add_argument("--size", type=int, default=128)
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "encoder.onnx")
        export(arguments.encoder, not arguments.untrained, arguments.size, file)
        together.run(functools.partial(train, arguments, file), list(HIDDEN_WIDTHS))
