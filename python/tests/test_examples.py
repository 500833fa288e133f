import subprocess
import sys

import pytest

import batchbus
from processes import ROOT

pytestmark = pytest.mark.users_jvm


@pytest.mark.timeout(400)
def test_pytorch_and_djl_learn_cifar_from_one_stream(data):
    command = [
        sys.executable,
        ROOT / "examples/compare.py",
        data / "cifar10",
        "--epochs=3",
        "--seeds=1",
    ]
    table = subprocess.check_output(command, text=True, timeout=380)
    accuracies = [float(cell) for cell in table.splitlines()[-1].split("|")[2:5]]
    assert min(accuracies) > 0.28, table  # Guessing gets 0.1.


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("example", "folder", "options", "jobs", "least"),
    [
        ("spoken_digits", "spoken-digits", "--epochs=20", 4, 0.8),
        ("frozen_encoder", "cifar10", "--encoder=resnet10t --untrained --size=32", 3, 0.2),
        ("mixed_regnets", "cifar10", "--size=32 --epochs=1", 2, 0.15),
    ],
)
def test_several_models_learn_from_one_recipe(
    data, stops_streams, example, folder, options, jobs, least
):
    command = [sys.executable, ROOT / f"examples/pytorch/{example}.py", data / folder]
    output = subprocess.check_output(command + options.split(), text=True, timeout=280)
    accuracies = [float(line.split()[-1]) for line in output.splitlines()]
    assert len(accuracies) == jobs
    assert min(accuracies) > least, output


def test_the_example_recipes_run(data, stops_streams):
    for name, folder, shape in [
        ("clmr", "formats/speech", (2, 1, 59049)),
        ("randaugment", "photos", (3, 224, 224)),
    ]:
        with batchbus.load(data / folder, ROOT / f"examples/recipes/{name}.toml", 4) as loader:
            assert next(iter(loader))[0].shape == (4, *shape)
