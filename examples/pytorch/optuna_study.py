"""An Optuna study over learning rate, resolution and augmentation. Its trials share one decode."""

import argparse
import functools
import tempfile
from pathlib import Path

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from torch import nn
from torchvision.transforms import v2

import batchbus
import together

WORKERS = 4


def network(classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for before, after in (3, 16), (16, 32), (32, 64):
        layers += [nn.Conv2d(before, after, 3, 2, 1), nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))


def objective(options: argparse.Namespace, trial: optuna.Trial) -> float:
    rate = trial.suggest_float("rate", 1e-3, 3e-2, log=True)
    size = trial.suggest_categorical("size", options.sizes)
    magnitude = trial.suggest_int("magnitude", 0, 12, step=3)
    steps = [v2.RandomResizedCrop(size, (0.6, 1)), v2.RandAugment(2, magnitude), v2.ToTensor()]
    with batchbus.load(options.folder / "train", v2.Compose(steps), 64) as loader:
        model = network(len(loader.dataset.classes))
        together.fit(model, loader, options.epochs, rate)
        stats = loader.stats()
    shared = stats["counters"].get("shared_samples", 0) / stats["prepared"]
    print(f"trial {trial.number}, {trial.params}: {shared:.0%} decoded with other recipes")
    plain = v2.Compose([v2.Resize([size] * 2), v2.ToTensor()])
    with batchbus.load(options.folder / "test", plain, 200) as loader:
        return together.accuracy(model, loader)


def study_in(journal: str) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    storage = JournalStorage(JournalFileBackend(journal))
    return optuna.create_study(
        storage=storage, study_name="sweep", direction="maximize", load_if_exists=True
    )


def work(options: argparse.Namespace, journal: str, _: str) -> float:
    """Run some trials, and return the best accuracy so far."""
    study = study_in(journal)
    study.optimize(functools.partial(objective, options), options.trials)
    return study.best_value


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the image folders train and test")
    parser.add_argument("--sizes", type=int, nargs="+", default=[24, 32, 48])
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--trials", type=int, default=3, help=f"for each of {WORKERS} workers")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        whole = study_in(file := f"{folder}/journal")
        names = [f"worker {number}" for number in range(WORKERS)]
        together.run(functools.partial(work, arguments, file), names)
        print(f"best: {whole.best_params}, accuracy {whole.best_value:.3f}")
