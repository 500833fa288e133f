"""batchbus.load: the built-in pipeline with no server to start by hand."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import datasets, transforms
from torchvision.transforms import v2

import batchbus
from batchbus._recipe.translate import translate_recipe
from pictures import noise, save, scene
from processes import Child, cli, eventually, streams

pytestmark = pytest.mark.usefixtures("stops_streams")

JOB = """
import sys, batchbus
with batchbus.load(sys.argv[1], batch_size=16, framework="numpy", fields=["index"]) as loader:
    print("attached", flush=True)
    sys.stdin.read()
    assert sorted(i for (indices,) in loader for i in indices) == list(range(203))
"""


def test_eight_jobs_share_one_stream_that_outlives_its_starter_and_ends_by_itself(
    swatches, children, tmp_path
):
    def start(number):
        command = [sys.executable, "-c", JOB, swatches.folder]
        children.append(Child(command, tmp_path / f"job{number}.log", stdin=subprocess.PIPE))
        return children[-1]

    starters = [start(number) for number in range(8)]
    eventually(lambda: all("attached" in job.output for job in starters))
    jobs = [start(number) for number in range(8, 11)]
    eventually(lambda: all("attached" in job.output for job in jobs))
    for starter in starters:
        starter.kill()
    for job in jobs:
        job.process.stdin.close()
    assert [job.wait() for job in jobs] == [0] * 3
    (stream,) = streams()
    assert stream["prepared"] == 203
    eventually(lambda: streams() == [])


COUNTED_JOB = """
import os, pathlib, signal, sys, batchbus
def count(event, arguments):
    if event == "subprocess.Popen" and "serve" in arguments[1]:
        pathlib.Path(sys.argv[2], f"{os.getpid()}.starts").touch()
        if sys.argv[3:]:
            os.kill(os.getpid(), signal.Signals[sys.argv[3]])
sys.addaudithook(count)
with batchbus.load(sys.argv[1], batch_size=16, framework="numpy") as loader:
    print(len(next(iter(loader))[1]))
"""


def test_jobs_that_come_together_start_one_server(swatches, script, tmp_path):
    # An hour in place of five seconds, since a busy machine may take any time to start a JVM.
    patient = (
        "from batchbus._os import socket_folder as s; s._START_LOCK_TIMEOUT_S = 3600" + COUNTED_JOB
    )
    jobs = [script(patient, swatches.folder, tmp_path) for _ in range(4)]
    assert [job.result() for job in jobs] == [16] * 4
    assert len(list(tmp_path.glob("*.starts"))) == 1


@pytest.mark.parametrize("fate", ["SIGSTOP", "SIGKILL"])
def test_a_job_that_is_lost_while_it_starts_the_server_holds_nobody_back(
    swatches, script, tmp_path, fate
):
    script(COUNTED_JOB, swatches.folder, tmp_path, fate)
    eventually(lambda: list(tmp_path.glob("*.starts")))
    assert script(COUNTED_JOB, swatches.folder, tmp_path).result() == 16


def test_only_the_options_that_change_the_batches_give_another_stream(swatches, monkeypatch):
    monkeypatch.chdir(swatches.folder.parent)
    with (
        batchbus.load(swatches.folder, "cifar-eval", 4),
        batchbus.load(swatches.folder.name + "/", "cifar-eval", 9, threads=1, dtype=np.float32),
        batchbus.load(swatches.folder, "cifar-eval", 203, shuffle=True, dtype=torch.uint8) as other,
    ):
        images, labels = next(iter(other))
        assert sorted(len(stream["consumers"]) for stream in streams()) == [1, 2]
    assert images.dtype == torch.uint8
    assert labels.tolist() != sorted(labels.tolist())


@pytest.mark.parametrize("seed", [None, 3])
def test_a_rerun_repeats_itself_only_with_a_seed(swatches, seed):
    def run():
        with batchbus.load(swatches.folder, size=8, batch_size=203, seed=seed) as loader:
            return [next(iter(loader))[1].tolist() for _ in range(2)]

    first = run()
    assert first[0] != first[1]
    assert (run() == first) == (seed is not None)


def test_a_batch_transform_is_the_consumers_own(swatches):
    options = {"recipe": "cifar-eval", "batch_size": 203, "dtype": "uint8"}
    with (
        batchbus.load(swatches.folder, batch_transform=lambda b: b[0].zero_(), **options) as zeroed,
        batchbus.load(swatches.folder, **options) as plain,
    ):
        ((zeros, (images, _)),) = zip(zeroed, plain, strict=True)
    assert zeros.max() == 0 < images.min()


def test_a_failure_to_start_and_the_folders_warnings_reach_the_caller(tmp_path):
    with pytest.raises(batchbus.Error, match="nowhere does not exist"):
        batchbus.load(tmp_path / "nowhere")
    for name in ("2", "10"):
        save(noise(4, 4), tmp_path / f"--set $(x)/{name}/1.png")
    with pytest.raises(ValueError, match="--size must be from 1"):
        batchbus.load(tmp_path / "--set $(x)", size=0)
    with pytest.warns(UserWarning, match="the class 10 has the label 0") as caught:
        batchbus.load(tmp_path / "--set $(x)").close()
    assert caught[0].filename == __file__


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for number, shape in enumerate([(75, 100), (100, 61), (33, 33), (20, 90), (400, 300)]):
        save(scene(*shape, number), folder / f"{number % 2}/{number}.jpg", quality=95)
    return folder


FLOATS = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]


@pytest.mark.parametrize(
    "steps",
    [
        [transforms.Resize((40, 27)), transforms.ToTensor(), transforms.Normalize([0.5], [0.5])],
        [transforms.Resize(30), transforms.CenterCrop((21, 30)), transforms.PILToTensor()],
        [
            transforms.CenterCrop((50, 66)),
            transforms.RandomHorizontalFlip(1),
            transforms.ToTensor(),
        ],
        [v2.RandomHorizontalFlip(1), v2.CenterCrop(19), v2.Resize([24, 30]), v2.Compose(FLOATS)],
        [v2.RandomResizedCrop((9, 31), scale=(2, 3), ratio=(1.5, 2)), *FLOATS, v2.ToPureTensor()],
        [v2.Resize([30, 20]), v2.RandomCrop((36, 26), padding=3), *FLOATS],
    ],
)
def test_a_compose_gives_what_torchvision_gives(photos, steps):
    """Each of these random steps has only one possible outcome."""
    recipe = transforms.Compose(steps)
    theirs = datasets.ImageFolder(photos, recipe)
    with batchbus.load(photos, recipe, fields=("image", "index")) as loader:
        batches = list(loader)
    assert len(batches) == len(theirs)
    for (image,), index in batches:
        expected, _ = theirs[index]
        level = 1 if expected.dtype == torch.uint8 else 2 / 255 if expected.min() < 0 else 1 / 255
        assert (image.shape, image.dtype) == (expected.shape, expected.dtype)
        assert (image.float() - expected.float()).abs().max() < 1.5 * level


@pytest.mark.filterwarnings("ignore:these steps of the recipe run in Python")
def test_timms_transforms_give_what_timm_gives(photos):
    from timm.data import transforms as timms

    crop = transforms.CenterCrop(16)
    native = timms.MaybeToTensor(), timms.MaybePILToTensor(), timms.ToTensor(torch.uint8)
    for last in (*native, timms.ToTensor()):  # The last one's floats go from 0 to 255.
        recipe = transforms.Compose([crop, last])
        expected = torch.stack([image for image, _ in datasets.ImageFolder(photos, recipe)])
        with batchbus.load(photos, recipe, 5) as loader:
            ((images, _),) = loader
        torch.testing.assert_close(images, expected)


def test_a_compose_without_a_size_takes_images_as_they_are_if_they_agree(photos, tmp_path):
    recipe = transforms.Compose([transforms.PILToTensor()])
    save(noise(5, 7), tmp_path / "images/1.png")
    with batchbus.load(tmp_path / "images", recipe, framework="numpy") as loader:
        assert (next(iter(loader))[0][0].transpose(1, 2, 0) == noise(5, 7)).all()
    with (
        batchbus.load(photos, {"image": {"steps": recipe, "views": 2}}) as loader,
        pytest.raises(batchbus.StreamFailed, match=r"the first image 100 x 75\. Add a crop"),
    ):
        list(loader)


def test_a_crop_may_be_all_padding_and_an_image_too_small_for_it_is_skipped(tmp_path):
    save(Image.new("RGB", (1, 1)), tmp_path / "images/small.png")
    save(Image.new("RGB", (40, 2), "white"), tmp_path / "images/wide.png")
    recipe = v2.Compose([v2.RandomCrop((1, 40), padding=5), v2.ToImage()])
    with (
        batchbus.load(tmp_path / "images", recipe, seed=1) as loader,
        pytest.warns(batchbus.SkippedSampleWarning, match="at 1 x 1 it is too small"),
    ):
        brightest = {int(images.max()) for _ in range(60) for images, _ in loader}
    assert brightest == {0, 255}


class MyResize(transforms.Resize):
    pass


NAMESAKE = type("Resize", (transforms.Resize,), {"__module__": transforms.Resize.__module__})


@pytest.mark.parametrize(
    ("steps", "name"),
    [
        ([transforms.RandomPerspective()], "RandomPerspective"),
        ([MyResize(8)], "MyResize"),
        ([NAMESAKE(8)], "Resize"),
        ([lambda image: image], "<lambda>"),
        ([v2.Resize(8, v2.InterpolationMode.HAMMING)], "Resize"),
        ([transforms.RandomCrop(8, (1, -2))], "RandomCrop"),
        ([v2.Resize(None, max_size=9)], "Resize"),
        ([v2.ToImage(), v2.ToDtype(torch.float32)], "ToDtype"),
        ([transforms.RandomRotation(9, expand=True)], "RandomRotation"),
        ([*FLOATS, v2.Normalize([0], [1]), v2.RandomCrop(8, 2)], "RandomCrop"),
    ],
)
def test_what_the_pipeline_cannot_do_is_left_to_python(steps, name):
    """test_python_steps.py has the results."""
    translated = translate_recipe(transforms.Compose([*steps, v2.ToImage()]))
    last = json.loads(translated.server_options["recipe-json"])["image"]["steps"][-1]
    assert (last["step"], last["names"]) == ("Python", [name, "ToImage"])


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([transforms.Normalize([0], [1])], "Put ToTensor"),
        ([transforms.CenterCrop(5000)], r"CenterCrop has size = \[5000, 5000\]"),
    ],
)
def test_a_mistake_is_refused_by_name(photos, steps, message):
    with pytest.raises(batchbus.Error, match=message):
        batchbus.load(photos, transforms.Compose([*steps, transforms.ToTensor()]))


def test_load_starts_a_killed_server_again_but_not_a_stopped_one(swatches):
    loader = batchbus.load(swatches.folder, "cifar-train", 8, fields=["index"], offset=3, reorder=1)
    seen = []
    for step, (batch,) in enumerate(loader):
        seen += batch.tolist()
        if step in (2, 12):
            (stream,) = streams()
            os.kill(stream["pid"], signal.SIGKILL)
    assert sorted(seen) == [*range(203)]
    cli("stop", stream["name"])
    with pytest.raises(batchbus.StreamClosed, match="was stopped"):
        list(loader)


def test_a_bad_option_is_reported_without_a_stack_trace(tmp_path):
    with pytest.raises(ValueError, match=r"^--threads must be from 1 to 1,024, not 0$"):
        batchbus.load(tmp_path, threads=0)
