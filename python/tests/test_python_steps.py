"""Python callables as steps of load's recipe, against plain torchvision."""

import os
import random
import signal
import sys
import time
import warnings
import wave
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import ImageOps
from torchvision import datasets, transforms, tv_tensors
from torchvision.transforms import v2

import batchbus
from pictures import noise, save
from processes import cli, eventually, stop, streams
from recipes import WEIGHTS, epoch, fields_from, only_stream, step, write_model

pytestmark = [
    pytest.mark.usefixtures("stops_streams"),
    pytest.mark.filterwarnings("ignore:these steps of the recipe run in Python"),
]

CROP = transforms.CenterCrop(8)
TENSOR = transforms.ToTensor()
NORMALIZE = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
FLOATS = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
COUNT = 37


def compose(*steps):
    return transforms.Compose(steps)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Pictures of many sizes. One is wider than any that the native steps make."""
    folder = tmp_path_factory.mktemp("photos")
    for number in range(COUNT):
        shape = (300, 5000) if number == 20 else (10 + number, 40 - number // 2)
        save(noise(*shape, number), folder / f"a/{number:02}.png")
    return folder


def plainly(folder, recipe):
    return np.stack([image for image, _ in datasets.ImageFolder(folder, recipe)])


def hosts(sockets):
    """Return the pids of all processes that hold steps: they have the folder open."""
    found = []
    for link in Path("/proc").glob("[0-9]*/fd/*"):
        try:
            if os.readlink(link) == str(sockets):
                found.append(int(link.parts[2]))
        except OSError:
            continue
    return found


def squeeze(picture):
    return picture.resize((9, 7))


def tell_type(value):
    return torch.tensor([isinstance(value, tv_tensors.Image), value.dtype == torch.uint8])


def test_a_compose_with_python_steps_gives_what_torchvision_gives(photos):
    """A step after the first Python one runs in Python too, so the results are exact."""
    recipes = {
        "picture": compose(CROP, ImageOps.invert, TENSOR, NORMALIZE),
        "first": compose(squeeze, transforms.PILToTensor()),
        "array": compose(CROP, lambda picture: np.array(picture)[::-1].copy(), TENSOR, NORMALIZE),
        "grey": compose(CROP, lambda picture: picture.convert("L"), TENSOR),
        "from_grey": compose(transforms.Grayscale(), lambda p: np.array([p.mode == "L", p.width])),
        "newer": compose(CROP, ImageOps.mirror, *FLOATS, v2.Normalize([0.5], [0.2])),
        "halves": compose(CROP, ImageOps.flip, v2.ToImage(), v2.ToDtype(torch.half, scale=True)),
        "lacking": compose(v2.Resize((6, 5), v2.InterpolationMode.HAMMING), TENSOR),
        "nested": compose(v2.RandomApply([v2.Resize((6, 5))], p=1), TENSOR),
        "unscaled": compose(CROP, v2.ToImage(), v2.ToDtype(torch.float32)),
        "wrapped": compose(v2.ToImage(), tell_type),
        "bare": compose(transforms.PILToTensor(), tell_type),
    }
    near = {
        "tensor": compose(CROP, TENSOR, lambda tensor: tensor.mul_(2)[:2], transforms.Lambda(abs)),
        "order": compose(TENSOR, NORMALIZE, transforms.CenterCrop(12)),
        "twice": compose(CROP, TENSOR, NORMALIZE, NORMALIZE),
    }
    ours = epoch(photos, fields_from("image", **recipes, **near))
    for name, recipe in recipes.items():
        np.testing.assert_array_equal(ours[name], plainly(photos, recipe), name, strict=True)
    for name, recipe in near.items():
        np.testing.assert_allclose(ours[name], plainly(photos, recipe), atol=1e-5, err_msg=name)


class TwoCrops:
    def __init__(self, first, second):
        self.first, self.second = first, second

    def __call__(self, picture):
        return [self.first(picture), self.second(picture)]


@pytest.mark.parametrize(
    "recipe",
    [
        compose(TENSOR, transforms.FiveCrop(4)),
        compose(v2.TenCrop(6), *FLOATS, v2.Normalize([0.5], [0.2])),
        TwoCrops(compose(CROP, TENSOR), compose(squeeze, TENSOR, transforms.FiveCrop(3))),
    ],
    ids=["five", "ten", "nested"],
)
def test_a_list_of_tensors_comes_as_from_a_dataloader(photos, recipe):
    theirs = torch.utils.data.DataLoader(datasets.ImageFolder(photos, recipe), 24)
    with batchbus.load(photos, recipe, 24, shuffle=False) as ours:
        for batch, (crops, labels) in zip(ours, theirs, strict=True):
            assert isinstance(batch[0], list)
            torch.testing.assert_close(batch, (crops, labels), atol=1e-6, rtol=0)


def test_a_function_gets_whole_levels_after_a_native_resize(photos):
    recipe = compose(transforms.Resize((9, 7)), TENSOR, lambda tensor: tensor * 255)
    ours = epoch(photos, {"image": recipe})["image"]
    np.testing.assert_allclose(ours, ours.round(), atol=1e-4)
    np.testing.assert_allclose(ours, plainly(photos, recipe), atol=1.001)


def test_a_grey_picture_gets_three_channels_where_torchvision_gives_it_those(photos):
    grey = [CROP, v2.Grayscale()]
    recipes = {
        "rgb": compose(*grey, v2.RGB(), TENSOR),
        "again": compose(*grey, v2.Grayscale(3), TENSOR),
        "broadcast": compose(*grey, *FLOATS, v2.Normalize([0.1, 0.2, 0.3], [1, 1, 1])),
    }
    ours = epoch(photos, fields_from("image", **recipes))
    for name, recipe in recipes.items():
        expected = plainly(photos, recipe)
        np.testing.assert_allclose(ours[name], expected, atol=0.005, err_msg=name, strict=True)


def test_a_transform_with_a_hook_or_its_own_forward_runs_in_python(photos):
    before, after, replaced = (transforms.CenterCrop(8) for _ in range(3))
    before.register_forward_pre_hook(lambda _, inputs: ImageOps.invert(*inputs))
    after.register_forward_hook(lambda _, __, picture: ImageOps.flip(picture))
    replaced.forward = squeeze
    crops = {"before": before, "after": after, "replaced": replaced}
    recipes = {name: compose(crop, TENSOR) for name, crop in crops.items()}
    ours = epoch(photos, fields_from("image", **recipes), shuffle=False)
    for name, recipe in recipes.items():
        np.testing.assert_array_equal(ours[name], plainly(photos, recipe), name, strict=True)


def test_a_list_of_steps_needs_no_to_tensor_and_has_the_options_of_a_field(photos, tmp_path):
    crop, normalize = step("CenterCrop", size=8), step("Normalize", mean=0.5, std=[1, 2, 4])
    model = step("Onnx", model=write_model(tmp_path / "m.onnx"), output="embedding")
    steps = [crop, ImageOps.invert]
    recipe = {
        "image": steps,
        **fields_from("image", normal=[*steps, normalize], embedding=[*steps, model]),
        "last": {"from": "image", "steps": steps, "channels_last": True, "dtype": "float16"},
        "bytes": {"from": "image", "steps": [*steps, normalize], "dtype": "uint8", "views": 2},
        "best": {"from": "embedding", "steps": [np.argmax]},
    }
    ours = epoch(photos, recipe)
    expected = plainly(photos, compose(CROP, ImageOps.invert, TENSOR))
    np.testing.assert_array_equal(ours["image"], expected, strict=True)
    np.testing.assert_allclose(ours["normal"], (expected - 0.5) / [[[1]], [[2]], [[4]]], atol=1e-6)
    np.testing.assert_allclose(ours["embedding"], expected.reshape(COUNT, -1) @ WEIGHTS, atol=1e-4)
    np.testing.assert_array_equal(ours["best"], ours["embedding"].argmax(1), strict=True)
    np.testing.assert_array_equal(ours["last"], expected.transpose(0, 2, 3, 1).astype("float16"))
    np.testing.assert_array_equal(ours["bytes"], np.stack([(expected * 255).round()] * 2, 1))


def test_the_consumer_still_normalizes_and_mixes(photos):
    recipe = compose(CROP, ImageOps.invert, TENSOR, NORMALIZE)
    expected = plainly(photos, recipe)
    with batchbus.load(photos, recipe, COUNT, normalize=True, shuffle=False) as loader:
        ((images, _),) = loader
    np.testing.assert_allclose(images, expected, atol=1e-5)
    with batchbus.load(photos, compose(recipe, v2.MixUp(num_classes=3)), COUNT) as loader:
        ((images, labels),) = loader
    assert labels.shape == (COUNT, 3)
    np.testing.assert_allclose(images.mean(0), expected.mean(0), atol=1e-5)


@pytest.mark.parametrize(
    "tail",
    [
        [v2.ToImage(), v2.ToDtype(torch.float32), v2.Normalize([123, 116, 103], [58, 57, 56])],
        [*FLOATS, NORMALIZE, v2.Normalize([0.5], [2])],
    ],
    ids=["unscaled", "twice"],
)
def test_the_consumer_normalizes_as_the_last_steps_would(photos, tail):
    recipe = compose(CROP, ImageOps.invert, *tail)
    ours = epoch(photos, {"image": recipe}, normalize=True)["image"]
    np.testing.assert_allclose(ours, plainly(photos, recipe), atol=1e-5)


@pytest.mark.parametrize("between", [[], [ImageOps.invert]], ids=["native", "python"])
def test_the_consumer_gives_no_field_the_normalize_of_another(photos, between):
    usual = compose(CROP, *between, TENSOR, NORMALIZE)
    other = compose(CROP, *between, TENSOR, transforms.Normalize([0.5], [0.5]))
    with pytest.raises(batchbus.Error, match="one Normalize for all of its pictures"):
        epoch(photos, fields_from("image", a=usual, b=other), normalize=True)
    recipe = fields_from("image", size=[lambda picture: picture.size], a=usual, b=usual)
    ours = epoch(photos, recipe, normalize=True)
    np.testing.assert_allclose(ours["b"], plainly(photos, usual), atol=1e-5)


def test_masks_and_boxes_beside_a_picture_keep_their_values(photos):
    def annotate(picture):
        boxes = tv_tensors.BoundingBoxes([[1.0, 2, 3, 4]], format="xyxy", canvas_size=(8, 8))
        return picture, tv_tensors.Mask(torch.full((1, 8, 8), 7, dtype=torch.uint8)), boxes

    with batchbus.load(photos, [CROP, annotate, NORMALIZE], 1, dtype="float16") as loader:
        (_, mask, boxes), _ = next(iter(loader))
    assert (mask.unique().tolist(), boxes.tolist()) == ([7], [[[1, 2, 3, 4]]])
    with pytest.raises(batchbus.Error, match="channels x height x width"):
        batchbus.load(photos, [CROP, lambda picture: (picture, np.ones(4)), NORMALIZE])


def test_load_says_once_which_steps_run_in_python_and_keeps_an_eval_order(photos):
    resize = transforms.Resize((5, 5), transforms.InterpolationMode.LANCZOS)
    recipe = compose(CROP, resize, transforms.PILToTensor())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        loaders = [batchbus.load(photos, recipe, COUNT, fields=["index"]) for _ in range(2)]
    assert [(str(each.message), each.filename) for each in caught] == [
        ("these steps of the recipe run in Python: Resize, PILToTensor (in image)", __file__)
    ]
    for loader in loaders:
        with loader:
            assert next(iter(loader))[0].tolist() == list(range(COUNT))


def tokenize(text):
    ids = [ord(letter) for letter in text.ljust(10)]
    return {"input_ids": ids, "attention_mask": np.arange(10) < len(text)}


def test_a_function_on_a_column_adds_fields_around_bad_files(tmp_path):
    for number in range(20):
        save(noise(10, 9 + number, number), tmp_path / f"{number}.png")
    (tmp_path / "0.png").write_bytes(b"")
    rows = "".join(f"{number}.png,größe {number},{number % 3}\n" for number in range(20))
    (tmp_path / "all.csv").write_text("path,caption,label\n" + rows)
    recipe = {
        "image": [lambda picture: picture.width],
        "tokens": {"from": "caption", "steps": [tokenize]},
        "shifted": {"from": "label", "steps": [lambda label: label + 0.5]},
    }
    with (
        pytest.warns(batchbus.SkippedSampleWarning),
        batchbus.load(tmp_path / "all.csv", recipe, 19, shuffle=False) as loader,
    ):
        ((widths, ids, masks, shifted, labels, *_),) = loader
    assert widths.tolist() == list(range(10, 29))
    assert ids.tolist() == [tokenize(f"größe {n}")["input_ids"] for n in range(1, 20)]
    assert (masks.dtype, masks.sum(1).tolist()) == (torch.bool, [7] * 9 + [8] * 10)
    assert shifted.tolist() == (labels + 0.5).tolist()


def test_a_recipe_may_read_only_the_columns_of_a_table(tmp_path):
    table = tmp_path / "texts.parquet"
    pq.write_table(pa.table({"caption": ["ab", None, "größe"]}), table)
    recipe = {"caption": lambda text: -1 if text is None else len(text)}
    assert epoch(table, recipe)["caption"].tolist() == [2, -1, 5]
    with pytest.raises(batchbus.Error, match=r'no column\. Did you mean "caption"'):
        batchbus.load(table, {"size": {"from": "captoin", "steps": [len]}})


def test_a_function_gets_audio_as_an_array(tmp_path):
    sound = np.arange(0, 3000, 10, dtype="<i2")
    with wave.open(str(tmp_path / "0.wav"), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(sound.tobytes())
    steps = [step("StartCrop", seconds=0.05), lambda samples: np.flip(samples, -1)]
    ours = epoch(tmp_path, {"audio": steps}, "audio_length")
    np.testing.assert_array_equal(ours["audio"], [[np.pad(sound / 2**15, (0, 100))[::-1]]])
    assert ours["audio_length"].tolist() == [300]


class Draws:
    def __init__(self):
        self.generator = np.random.default_rng()

    def __call__(self, _):
        return [random.random(), np.random.rand(), torch.rand(1).item(), self.generator.random()]


def test_a_seed_fixes_every_draw_and_no_two_are_equal(photos):
    import albumentations

    def two_epochs(**options):
        noisy = albumentations.Compose([albumentations.GaussNoise(p=1)])
        recipe = {
            "image": compose(CROP, lambda picture: noisy(image=np.array(picture))["image"], TENSOR),
            "draws": {"from": "image", "views": 2, "steps": [CROP, Draws()]},
        }
        with batchbus.load(photos, recipe, COUNT, shuffle=False, **options) as loader:
            batches = [[each.clone() for each in batch] for _ in range(2) for batch in loader]
        stop(only_stream()["name"])
        eventually(lambda: not streams())
        return [torch.cat(each) for each in zip(*batches, strict=True)]

    images, draws, _ = first = two_epochs(seed=1, threads=1)
    assert len(draws.unique()) == 2 * COUNT * 2 * 4
    assert len(images.flatten(1).unique(dim=0)) == 2 * COUNT
    assert all(map(torch.equal, first, two_epochs(seed=1, threads=3)))
    assert not torch.isin(two_epochs(seed=2)[1], draws).any()


class LateDraws:
    generator = None

    def __call__(self, _):
        self.generator = self.generator or np.random.default_rng(0)
        return self.generator.random(1)


@pytest.mark.filterwarnings("ignore:this recipe gets a stream of its own")
def test_a_generator_that_a_step_makes_in_its_first_call_is_seeded_too(photos):
    def draws(threads):
        recipe = {"draw": {"from": "image", "steps": [CROP, LateDraws()]}}
        with batchbus.load(photos, recipe, COUNT, shuffle=False, seed=1, threads=threads) as loader:
            values = [value for _ in range(2) for batch in loader for value in batch[0].tolist()]
            stop(loader.stats()["name"])
        return values

    values = draws(3)
    assert len({value for (value,) in values}) == 2 * COUNT
    assert values == draws(1)


JOB = """
    import json, pathlib, sys, time, types
    import batchbus

    folder, gate, factor = sys.argv[1], pathlib.Path(sys.argv[2]), int(sys.argv[3])
    args = types.SimpleNamespace(factor=factor, rate=time.time())
    steps = [lambda picture: picture.getpixel((0, 0))[0] * args.factor]
    loader = batchbus.load(folder, steps, 7, fields=["image"], framework="numpy")
    print("attached", flush=True)
    while not gate.exists():
        time.sleep(0.02)
    print(json.dumps(sorted(int(value) for (batch,) in loader for value in batch)))
"""


def test_equal_steps_share_and_outlive_the_job_that_forked_them(
    swatches, script, tmp_path, sockets
):
    def start(factor):
        job = script(JOB, swatches.folder, tmp_path / "gate", factor)
        eventually(lambda: "attached" in job.output or job.process.poll() is not None)
        return job

    first, second, third, other = map(start, (2, 2, 2, 3))
    assert sorted(len(stream["consumers"]) for stream in streams()) == [1, 3]
    first.kill()
    (tmp_path / "gate").touch()
    assert second.result() == third.result() == [2 * n for n in range(1, 204)]
    assert other.result() == [3 * n for n in range(1, 204)]
    assert hosts(sockets)
    for stream in streams():
        stop(stream["name"])
    eventually(lambda: not hosts(sockets))
    assert not list(sockets.glob("*.steps*"))


def test_steps_that_cannot_be_compared_get_a_stream_of_their_own(photos):
    numbers = iter(range(10**6))
    recipe = [lambda _: next(numbers)]
    with pytest.warns(UserWarning, match="a stream of its own, since .* cannot be compared"):
        loaders = [batchbus.load(photos, recipe) for _ in range(2)]
    assert [len(stream["consumers"]) for stream in streams()] == [1, 1]
    for loader in loaders:
        loader.close()


RANK = """
    import json, sys
    import batchbus

    ones = iter(lambda: 1, 0)  # It cannot be compared.
    with batchbus.load(sys.argv[1], [lambda picture: picture.height * next(ones)], 1) as loader:
        print(json.dumps([int(height) for height, _ in loader]))
"""


def test_the_ranks_of_a_job_divide_even_a_stream_of_their_own(photos, script):
    job = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "1"}
    ranks = [script(RANK, photos, env=job | {"RANK": n, "LOCAL_RANK": n}) for n in "01"]
    first, second = (rank.result() for rank in ranks)
    assert len(first) == len(second) == (COUNT + 1) // 2
    assert {*first, *second} == {*range(10, 10 + COUNT), 300} - {30}


def test_a_file_that_a_step_has_read_counts(photos, tmp_path):
    stem = str(tmp_path / "level")
    recipe = [CROP, lambda _: int(Path(stem + ".txt").read_text())]
    Path(stem + ".txt").write_text("1")
    with batchbus.load(photos, recipe):
        Path(stem + ".txt").write_text("22")
        with batchbus.load(photos, recipe):
            assert [len(stream["consumers"]) for stream in streams()] == [1, 1]


def test_a_killed_server_starts_again_but_not_with_changed_steps(swatches, sockets):
    def kill_server():
        os.kill(only_stream()["pid"], signal.SIGKILL)
        eventually(lambda: not hosts(sockets))

    shift, seen = [1000], []
    recipe = [lambda picture: picture.getpixel((0, 0))[0] + shift[0]]
    with batchbus.load(swatches.folder, recipe, 8) as loader:
        for number, (values, _) in enumerate(loader):
            seen += values.tolist()
            if number == 2:
                kill_server()
        assert sorted(seen) == list(range(1001, 1204))
        shift[0] = 0
        kill_server()
        with pytest.raises(batchbus.Error, match="have changed since this loader was made"):
            list(loader)


def test_set_recipe_keeps_its_steps_as_they_were_until_the_next_pass(photos, sockets):
    level = [1]
    recipe = [CROP, lambda _: level[0]]
    with batchbus.load(photos, [CROP], 64) as loader:
        loader.set_recipe(recipe)
        level[0] = 2
        eventually(lambda: len(streams()) == 1)  # As during a long validation.
        time.sleep(1)  # A host that nobody holds has ended by then.
        assert [values.tolist() for values, _ in loader] == [[1] * COUNT]
        loader.set_recipe(recipe)
        assert [values.tolist() for values, _ in loader] == [[2] * COUNT]
        loader.set_recipe([CROP, lambda _: 3])
    with pytest.raises(batchbus.StreamClosed, match="is closed"):
        loader.set_recipe(recipe)
    eventually(lambda: not hosts(sockets))


def test_what_a_step_prints_and_warns_of_reaches_the_job(photos, capsys):
    def chatty(picture):
        if picture.height == 46:
            print("the last one")
            print("x" * 2_000_000, file=sys.stderr)  # More than a pipe holds.
            warnings.warn("it is tall", RuntimeWarning, stacklevel=1)
        return picture.height

    with pytest.warns(RuntimeWarning, match="it is tall"):
        assert epoch(photos, {"image": chatty})["image"][-1] == 46
    printed = capsys.readouterr()
    assert printed.out.startswith("the last one\n")
    assert "xxx" in printed.err


def test_a_failing_step_spares_the_other_recipes_of_its_server(photos):
    with (
        batchbus.load(photos, [CROP], COUNT, shuffle=True) as plain,
        batchbus.load(photos, misbehave(sys.exit)) as failing,
    ):
        assert len({stream["pid"] for stream in streams()}) == 1
        with pytest.raises(batchbus.StreamFailed, match="unruly failed"):
            list(failing)
        for level in (1, 2):
            plain.set_recipe([CROP, lambda picture, level=level: picture.width * level])
            ((widths, _),) = plain
            assert widths.tolist() == [8 * level] * COUNT


def misbehave(how):
    def unruly(picture):
        return how() if picture.height == 15 else np.zeros(2)

    return [ImageOps.invert, unruly]


@pytest.mark.parametrize(
    ("how", "message"),
    [
        (lambda: 1 / 0, r"failed on \S*05.png: ZeroDivisionError(?s:.*)steps.py.*, in unruly"),
        (sys.exit, r"failed on \S*05.png: SystemExit"),
        (lambda: np.zeros(3), r"05.png: the steps gave float64 \[3\], and .* float64 \[2\]"),
        (lambda: None, r"05.png: it returned None"),
        (lambda: os.kill(os.getpid(), signal.SIGABRT), r"died on \S*05.png, of SIGABRT"),
        (lambda: time.sleep(1000), r"is still on \S*05.png after 17 s"),
    ],
    ids=["exception", "exit", "shape", "none", "crash", "hang"],
)
def test_a_failure_names_the_step_and_the_sample(photos, sockets, how, message):
    with (
        batchbus.load(photos, misbehave(how), stall_timeout=5) as loader,
        pytest.raises(batchbus.StreamFailed, match=f"the Python step unruly .*{message}"),
    ):
        list(loader)
    eventually(lambda: not hosts(sockets))


@pytest.mark.parametrize(
    ("recipe", "options", "message"),
    [
        ([lambda picture: picture.nothing], {}, r"00.png: AttributeError(?s:.*)steps.py.*<lambda>"),
        (compose(CROP, ImageOps.invert), {}, r"a PIL image. End the recipe with ToTensor"),
        (compose(transforms.FiveCrop(4)), {}, r"a PIL image. End the recipe with ToTensor"),
        ([lambda _: [np.zeros(1)] * 65], {}, "65 arrays, and the limit is 64. Stack"),
        ([lambda _: {"label": 1}], {}, 'the key "label", and another field has that name'),
        (compose(CROP, TENSOR, abs), {"dtype": "uint8"}, "floats, and the dtype is uint8"),
        ([squeeze, "RandomHorizontalFlip"], {}, "RandomHorizontalFlip after a step that runs in"),
        ([squeeze, transforms.ToTensor], {}, "the class ToTensor. Call it"),
        (compose(NORMALIZE, squeeze, TENSOR), {}, r"Put ToTensor\(\) before it"),
        (compose(v2.RandomApply([v2.RandomSolarize(0.5)]), TENSOR), {}, "counts from 0 to 255"),
        ([squeeze], {"listen": "127.0.0.1:9", "token": "x" * 32}, "remote workers cannot run"),
    ],
)
def test_a_mistake_is_an_error_before_the_first_batch(photos, sockets, recipe, options, message):
    with pytest.raises(batchbus.Error, match=message):
        batchbus.load(photos, recipe, **options)
    eventually(lambda: not hosts(sockets))


def test_a_recipe_file_cannot_have_python_steps(photos, tmp_path):
    (tmp_path / "r.toml").write_text('image = [{ step = "Python", host = "0123", call = 0 }]')
    result = cli("serve", photos, "--name=s", "--recipe", tmp_path / "r.toml")
    assert result.returncode == 2
    assert "line 1: only batchbus.load has Python steps" in result.stderr


def test_a_deleted_socket_of_the_steps_is_named(swatches, sockets):
    loader = batchbus.load(swatches.folder, compose(CROP, ImageOps.invert, TENSOR), 4)
    (socket,) = sockets.glob("*.steps")
    socket.unlink()
    with pytest.raises(batchbus.StreamFailed, match=r"was deleted\. Set BATCHBUS_DIR"):
        list(loader)
