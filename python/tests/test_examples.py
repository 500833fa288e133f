import itertools
import re
import subprocess
import sys

import pytest

import batchbus
from processes import ROOT


@pytest.fixture
def cifar(data, tmp_path):
    """Two classes that small models tell apart after seconds. Guessing gets 0.5."""
    for split, name in itertools.product(["train", "test"], ["frog", "ship"]):
        (tmp_path / "cifar" / split).mkdir(parents=True, exist_ok=True)
        (tmp_path / "cifar" / split / name).symlink_to(data / "cifar10" / split / name)
    return tmp_path / "cifar"


def run(example, *arguments):
    command = [sys.executable, ROOT / "examples" / example, *arguments]
    print(output := subprocess.check_output(command, text=True, timeout=380))
    return output.splitlines()


@pytest.mark.timeout(400)
def test_pytorch_and_djl_learn_cifar_from_one_stream(cifar):
    means = run("compare.py", cifar, "--epochs=3", "--seeds=1")[-1].split("|")[2:5]
    assert [float(mean) > 0.8 for mean in means] == [True] * 3


@pytest.mark.timeout(400)
@pytest.mark.usefixtures("stops_streams")
@pytest.mark.parametrize(
    ("example", "options", "jobs", "least"),
    [
        ("spoken_digits", "--epochs=20", 4, 0.8),
        ("frozen_encoder", "--encoder=resnet10t --untrained --size=32", 3, 0.8),
        ("retrain_cifar", "--every=200 --pause=0.5 --patience=4", 2, 0.8),
        ("mixed_regnets", "--size=32 --epochs=3", 2, 0.7),
    ],
)
def test_several_models_learn_from_one_recipe(data, cifar, example, options, jobs, least):
    folder = data / "spoken-digits" if example == "spoken_digits" else cifar
    lines = run(f"pytorch/{example}.py", folder, *options.split())
    assert [float(line.split()[-1]) > least for line in lines] == [True] * jobs


@pytest.mark.timeout(400)
@pytest.mark.usefixtures("stops_streams")
def test_the_trials_of_a_study_learn_and_share_their_decoding(cifar):
    lines = run("pytorch/optuna_study.py", cifar, "--trials=1", "--epochs=3", "--sizes", "24", "32")
    shares = [int(re.findall(r"(\d+)% decoded", x)[0]) for x in lines if x.startswith("trial")]
    assert (len(shares), max(shares) > 50) == (4, True)
    assert float(lines[-1].split()[-1]) > 0.75


def test_the_example_recipes_run(data, stops_streams):
    for name, folder, shape in [
        ("clmr", "formats/speech", (2, 1, 59049)),
        ("randaugment", "photos", (3, 224, 224)),
        ("timm", "photos", (3, 224, 224)),
    ]:
        with batchbus.load(data / folder, ROOT / f"examples/recipes/{name}.toml", 4) as loader:
            assert next(iter(loader))[0].shape == (4, *shape)


@pytest.mark.timeout(400)
@pytest.mark.usefixtures("stops_streams")
def test_a_detector_and_a_segmenter_learn(data, tmp_path):
    run("pytorch/compose_scenes.py", data / "cifar10", data / "photos", tmp_path / "scenes")
    for example in "detect_scenes", "segment_scenes":
        (line,) = run(f"pytorch/{example}.py", tmp_path / "scenes", "--epochs=3")
        assert float(line.split()[-1]) > 0.6
