"""RandAugment, boxes, masks, audio and a frozen model, each against its peers in the same run."""

import contextlib
import functools
import importlib
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest import mock

import torch

import annotated
import sounds
from folders import link_out
from goals import Result
from trial import Setup, Trial, status, stop_all

ENCODER = "regnetx_002"
RANDAUGMENT = Path(__file__).resolve().parent.parent / "examples/recipes/randaugment.toml"
_SOUNDS = 4000
_ENCODED = 1000
_ANNOTATED = 2000


def cpu_ms(setups: dict[str, Setup], folder: Path, repeats: int) -> dict[str, list[float]]:
    """Return the CPU for each sample. The setups take turns."""
    with contextlib.ExitStack() as stack:
        trials = {name: Trial(setup, folder, stack) for name, setup in setups.items()}
        rounds = [{name: trial.epoch() for name, trial in trials.items()} for _ in range(repeats)]
    return {
        name: [1000 * each[name].cpu_seconds / each[name].images for each in rounds]
        for name in setups
    }


def _against_the_fastest(
    what: str, costs: dict[str, list[float]], least: float
) -> Iterator[Result]:
    for name, ms in costs.items():
        yield Result(f"{what}, CPU ms per sample: {name}", ms, is_published=name == "Batchbus")
    ours = costs.pop("Batchbus")
    fastest = min(costs.values(), key=sum)
    yield Result(
        f"{what}: the fastest peer / Batchbus",
        [a / b for a, b in zip(fastest, ours, strict=True)],
        least,
    )


def randaugment(full: Path, repeats: int) -> Iterator[Result]:
    setups = {
        "torchvision on PIL": Setup("randaugment", 1),
        "torchvision v2 on tensors": Setup("randaugment-v2", 1),
        "Batchbus": Setup("batchbus", 1, options=("--recipe", str(RANDAUGMENT))),
    }
    return _against_the_fastest("RandAugment", cpu_ms(setups, full, repeats), 2.5)


def scenes(photos: list[Path], scratch: Path, repeats: int) -> Iterator[Result]:
    folder = annotated.write_scenes(photos, scratch / "scenes", _ANNOTATED)
    for task, title in (("ssd", "The SSD recipe"), ("segmentation", "The segmentation recipe")):
        setups = {
            "torchvision v2 on PIL": Setup(f"{task}-pil", 1, 16),
            "torchvision v2 on tensors": Setup(f"{task}-tensors", 1, 16),
            "Batchbus": Setup(f"load-{task}", 1, 16),
        }
        yield from _against_the_fastest(title, cpu_ms(setups, folder, repeats), 3)


def speech(flac: Path, scratch: Path, repeats: int) -> Iterator[Result]:
    folder = annotated.write_utterances(flac, scratch / "utterances", _ANNOTATED)
    setups = {
        "soundfile and transformers": Setup("whisper-soundfile", 1, 32),
        "Batchbus": Setup("load-whisper", 1, 32),
    }
    yield from _against_the_fastest("Whisper's features", cpu_ms(setups, folder, repeats), 2)
    with (
        tempfile.TemporaryDirectory() as sockets,
        mock.patch.dict(os.environ, BATCHBUS_DIR=sockets),
    ):
        try:
            plain, bucketed = (
                [100 * share for share in annotated.padding_shares(folder, key, repeats)]
                for key in (None, "audio_length")
            )
        finally:
            stop_all(sockets)
    yield Result("Percent of a batch that is padding, without buckets", plain)
    yield Result("The same with `bucket_by`", bucketed, most=10)


@functools.cache
def sounds_and_recipe(flac: Path | None, scratch: Path) -> tuple[Path, Path]:
    files = sorted(flac.resolve().rglob("*.flac")) if flac else []
    if not files:
        sys.exit("error: the audio part needs --flac, a folder with FLAC files")
    recipe = scratch / "audio.toml"
    mel = f"n_fft = {sounds.FFT}, hop_length = {sounds.HOP}, n_mels = {sounds.BANDS}"
    recipe.write_text(f"""audio = [
        "Mono",
        {{ step = "Resample", rate = {sounds.RATE} }},
        {{ step = "RandomCrop", seconds = {sounds.SECONDS} }},
        {{ step = "LogMel", {mel} }},
    ]""")
    return link_out(files, scratch / "flac", _SOUNDS), recipe


def audio(flac: Path | None, scratch: Path, repeats: int) -> Iterator[Result]:
    folder, recipe = sounds_and_recipe(flac, scratch)
    setups = {route: Setup(route, 1) for route in sounds.ROUTES if _runs(route, folder)}
    setups["Batchbus"] = Setup("batchbus", 1, options=("--recipe", str(recipe)))
    return _against_the_fastest("FLAC to log-mel", cpu_ms(setups, folder, repeats), 2)


def _runs(route: str, folder: Path) -> bool:
    try:
        sounds.Spectrograms(folder, route)[0]
    except (ImportError, OSError, RuntimeError) as error:
        print(f"{route} does not run here: {str(error).splitlines()[0]}\n")
        return False
    return True


def frozen_model(photos: Sequence[Path], scratch: Path, repeats: int) -> Iterator[Result]:
    encoder = importlib.import_module("timm").create_model(ENCODER, num_classes=0).eval()
    with warnings.catch_warnings(action="ignore"):
        example = (torch.zeros(2, 3, 224, 224),)
        torch.onnx.export(
            encoder,
            example,
            scratch / "encoder.onnx",
            dynamo=False,
            input_names=["x"],
            dynamic_axes={"x": [0]},
        )
    recipe = scratch / "encoder.toml"
    recipe.write_text("""image = [
        { step = "RandomResizedCrop", size = 224 },
        "RandomHorizontalFlip",
        { step = "Normalize", mean = [0.485, 0.456, 0.406], std = [0.229, 0.224, 0.225] },
        { step = "Onnx", model = "encoder.onnx" },
    ]""")
    folder = link_out(photos, scratch / "encoded", _ENCODED)
    runs, savings = [], []
    with contextlib.ExitStack() as stack:
        shared = Trial(Setup("batchbus", 4, options=("--recipe", str(recipe))), folder, stack)
        apart = Trial(Setup("batchbus-encoding", 4), folder, stack)
        for _ in range(repeats):
            before, cpu_before = _encoded(shared), shared.cpu_seconds()
            shared.epoch()
            runs.append((_encoded(shared) - before) / _ENCODED)
            ours = shared.cpu_seconds() - cpu_before  # With what it has prepared ahead.
            savings.append(apart.epoch().cpu_seconds / ours)
    yield Result(
        "Frozen model, 4 consumers: runs for each sample", runs, most=1.1, is_published=False
    )
    yield Result("Frozen model, CPU: in each of 4 jobs / in the stream", savings)


def _encoded(trial: Trial) -> int:
    """Return the samples that the model has run on, once it has got as far ahead as it may."""
    count = -1
    while count != (count := status(trial.sockets)["counters"]["model_samples"]):
        time.sleep(1)
    return int(count)
