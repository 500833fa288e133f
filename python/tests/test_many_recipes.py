"""Jobs whose recipes differ: one server and one decode, and each gets the bytes of its recipe."""

import collections
import json
import os
import random
import sys
import time
import types
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
from PIL import Image

import batchbus
from batchbus._produce.context import seed_globals
from batchbus._steps import groups, saving
from pictures import film, save
from processes import cli, eventually, stop, streams

COUNT = 96
FLIP = "RandomHorizontalFlip"
JITTER = {"step": "ColorJitter", "brightness": 0.4, "hue": 0.1}

pytestmark = pytest.mark.usefixtures("stops_streams")


def crop(size):
    return {"step": "RandomResizedCrop", "size": size}


def augment(magnitude):
    return {"step": "RandAugment", "magnitude": magnitude}


@pytest.fixture
def photos(tmp_path):
    random = np.random.default_rng(1)
    for number in range(COUNT):
        (folder := tmp_path / "photos" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        save(random.integers(0, 256, (70 + number, 90, 3), "uint8"), folder / f"{number:02}.jpg")
    return tmp_path / "photos"


def load(source, recipe, batch_size=8, field="image", **options):
    options = {"fields": ("index", field), "framework": "numpy", **options}
    return batchbus.load(source, recipe, batch_size, **options)


def rows(batches):
    return [(int(n), zlib.crc32(row)) for batch in batches for n, row in zip(*batch, strict=True)]


@pytest.fixture
def unseeded(monkeypatch):
    """Loaders in this process act as jobs of their own, which all start at the same pass."""
    monkeypatch.setattr("batchbus._client.attachment.server_pids", set)


def together_and_alone(source, recipes, **options):
    """Alone, each epoch is one pass. In company, each block of 16 rows is."""
    passes_of = []
    for recipe in recipes:
        with load(source, recipe, seed=1, **options) as loader:
            passes_of.append(collections.defaultdict(set))
            for number in range(-(-len(loader.dataset) // 16)):
                for row in rows(loader):
                    passes_of[-1][row].add(number)
            stop(loader.stats()["name"])
    loaders = [load(source, recipe, seed=1, **options) for recipe in recipes]
    epochs = [sorted(rows(each)) for each in zip(*zip(*loaders, strict=True), strict=True)]
    assert [n for n, _ in epochs[0]] == [*range(len(loaders[0].dataset))]
    for sample in zip(*epochs, strict=True):
        assert set.intersection(*(known[row] for known, row in zip(passes_of, sample, strict=True)))
    assert len({*map(tuple, epochs)}) == len(recipes)
    return [loader.stats() for loader in loaders]


@pytest.mark.usefixtures("unseeded")
@pytest.mark.parametrize("shuffle", [True, False])
def test_each_recipe_gives_what_it_gives_alone_from_one_decode(photos, shuffle):
    recipes = [
        [crop(32), FLIP, JITTER, augment(5)],
        [crop(32), FLIP, JITTER, augment(9)],
        [crop(32), FLIP, augment(9), {"step": "RandomCrop", "size": 20}],
        {"image": {"views": 2, "dtype": "uint8", "steps": [crop(24)]}},
    ]
    stats = together_and_alone(photos, recipes, shuffle=shuffle)
    assert len({each["pid"] for each in stats}) == 1
    assert [(each["prepared"], each["counters"]["shared_samples"]) for each in stats] == [
        (COUNT, COUNT)
    ] * 4
    assert stats[0]["counters"]["decoded_samples"] == COUNT
    assert "3 other recipes: 100% of its samples" in cli("top", "--once").stdout


def test_recipes_that_begin_alike_draw_alike_whatever_follows(photos):
    """The later steps change nothing here, but draw numbers."""
    begin = [crop(16), FLIP, augment(9)]
    idle = {"step": "ColorJitter", "brightness": [1, 1], "p": 0.5}
    epochs = []
    for rest in [], [idle, idle], [{"step": "RandomCrop", "size": 16}, idle]:
        with load(photos, {"image": {"views": 2, "steps": begin + rest}}, seed=1) as loader:
            epochs.append(sorted(rows(loader)))
            stop(loader.stats()["name"])
    assert epochs[0] == epochs[1] == epochs[2]


def noisy(picture):
    return np.asarray(picture) + np.random.normal(size=(16, 16, 3)).astype("float32")


def shifted(by):
    return lambda array: array + by * np.random.random(3).astype("float32")


@pytest.mark.usefixtures("unseeded")
@pytest.mark.filterwarnings("ignore:these steps of the recipe run in Python")
def test_python_steps_that_recipes_begin_with_run_once(photos):
    recipes = [
        [crop(16), noisy],
        [crop(16), noisy, shifted(1)],
        [crop(16), noisy, shifted(1), shifted(2)],
        [crop(16), FLIP, noisy],
    ]
    stats = together_and_alone(photos, recipes)
    taken = [each["counters"]["python_shared"] for each in stats]
    assert (sum(taken), taken[-1]) == (2 * COUNT + COUNT, 0)


@pytest.mark.usefixtures("unseeded")
@pytest.mark.filterwarnings("ignore:these steps of the recipe run in Python")
def test_a_columns_steps_run_once_whatever_the_other_fields_are(photos):
    text = {"from": "label", "steps": [lambda label: label + np.random.random(2)]}
    recipes = [{"image": [crop(16), *more], "a": text, "b": text} for more in ([], [noisy])]
    loaders = [load(photos, recipe, seed=1, fields=("index", "a", "b")) for recipe in recipes]
    for ours, theirs in zip(*loaders, strict=True):
        np.testing.assert_equal(ours, theirs)
        assert (ours[1] != ours[2]).all()
    assert sum(each.stats()["counters"]["python_shared"] for each in loaders) == 2 * COUNT


def test_a_palette_with_alpha_is_not_passed_on():
    picture = Image.new("RGBA", (2, 2), (1, 2, 3, 4))
    assert saving.save(picture.quantize()) is None
    assert saving.save(picture.convert("RGB").quantize()) is not None


def test_a_step_draws_alike_in_jobs_with_and_without_torch(monkeypatch):
    pytest.importorskip("torch")
    seed_globals(1)
    expected = random.random()
    monkeypatch.delitem(sys.modules, "torch")
    seed_globals(1)
    assert random.random() == expected


class Remembers:
    def draw(self, picture):
        self.last = np.random.random()
        return np.full(2, self.last)

    def recall(self, array):
        return array - self.last


def test_a_step_is_not_shared_if_a_later_one_changes_what_it_reads():
    config = types.SimpleNamespace(gain=1, last=0)

    def scale(value):
        return value * config.gain

    def adjust(value):
        config.gain = value.std()
        return value

    assert [each.places for each in groups.cut([scale, adjust], "")] == [range(2)]
    assert len(groups.cut([scale, lambda value: value + config.gain], "")) == 2
    assert len(groups.cut([scale, Remembers().draw], "")) == 2


class Odd:
    def __init__(self, picture):
        self.array = np.asarray(picture, "float32")


def to_odd(picture):
    return Odd(picture)


@pytest.mark.usefixtures("unseeded")
@pytest.mark.filterwarnings("ignore:these steps of the recipe run in Python")
def test_steps_that_pass_on_more_than_arrays_run_for_each_recipe(photos):
    one, two = Remembers(), Remembers()
    recipes = [
        [crop(16), one.draw],
        [crop(16), two.draw, two.recall],
        [crop(16), to_odd, lambda odd: odd.array],
        [crop(16), to_odd, lambda odd: -odd.array],
    ]
    stats = together_and_alone(photos, recipes)
    assert [each["counters"]["python_shared"] for each in stats] == [0] * 4


@pytest.mark.usefixtures("unseeded")
@pytest.mark.filterwarnings("ignore:these steps of the recipe run in Python")
def test_a_step_that_hangs_after_common_ones_costs_only_its_own_job(photos):
    def hang(array):
        time.sleep(0 if array.shape == (70, 90, 3) else 1000)
        return 0

    with (
        load(photos, [np.asarray, hang]) as stuck,
        load(photos, [np.asarray, lambda array: len(array)], shuffle=True) as other,
        ThreadPoolExecutor() as threads,
    ):
        waiting = threads.submit(list, stuck)
        assert sorted(height for _, heights in other for height in heights) == [*range(70, 166)]
        assert waiting.running()
        stop(stuck.stats()["name"])
        assert isinstance(waiting.exception(), batchbus.Error)


@pytest.mark.usefixtures("unseeded")
def test_recipes_of_audio_share_too(tmp_path):
    for number in range(20):
        sweep = np.sin((1 + number) * np.arange(9000) ** 2 / 60_000) / 2
        soundfile.write(tmp_path / f"{number}.ogg", sweep, 8000)
    second = {"step": "RandomCrop", "seconds": 0.5}
    steps = [[second], [second, {"step": "Gain", "db": [-6, 6]}], [second | {"seconds": 0.25}]]
    stats = together_and_alone(tmp_path, [{"audio": each} for each in steps], field="audio")
    assert {each["counters"]["shared_samples"] for each in stats} == {20}


@pytest.mark.usefixtures("unseeded")
def test_recipes_of_video_share_too(tmp_path):
    for number in range(6):
        film(tmp_path / f"{number}.mp4", 20 + number)
    clip = {"step": "RandomClip", "frames": 4, "stride": 2}
    steps = [[clip, crop(16), JITTER], [clip, crop(16), JITTER, augment(9)], [clip | {"stride": 3}]]
    stats = together_and_alone(tmp_path, [{"video": each} for each in steps], field="video")
    assert {each["counters"]["decoded_samples"] for each in stats} == {6}


@pytest.mark.usefixtures("unseeded")
def test_a_slower_job_gets_whole_epochs_and_nothing_is_made_for_it_in_vain(photos):
    fast, slow = (load(photos, [crop(size)], 16) for size in (16, 24))
    epochs = [iter(slow)]
    seen = []
    for _ in range(12):
        for step, _ in enumerate(fast):
            if step % 3 == 0:
                if (batch := next(epochs[-1], None)) is None:
                    epochs.append(iter(slow))
                    batch = next(epochs[-1])
                seen += batch[0].tolist()
    assert [sorted(seen[at : at + COUNT]) for at in range(0, 4 * COUNT, COUNT)] == [
        [*range(COUNT)]
    ] * 4
    stats = slow.stats()
    assert stats["counters"]["shared_samples"] > 0.7 * stats["prepared"]


@pytest.mark.usefixtures("unseeded")
def test_a_failing_recipe_costs_only_its_own_job(photos):
    unsized = {"image": {"steps": [FLIP], "views": 2}}
    good, bad = (load(photos, steps) for steps in ([crop(16)], unsized))
    assert good.stats()["pid"] == bad.stats()["pid"]
    assert sorted(n for n, _ in rows(good)) == [*range(COUNT)]
    with pytest.raises(batchbus.StreamFailed, match="Add a crop"):
        list(bad)
    assert sorted(n for n, _ in rows(good)) == [*range(COUNT)]


@pytest.mark.usefixtures("unseeded")
def test_a_slow_recipe_does_not_hold_a_quick_one_up(photos):
    blur = {"step": "GaussianBlur", "kernel_size": 31, "sigma": 5}
    quick = load(photos, [crop(16)])
    slow = load(photos, [crop(160), *[blur] * 4, {"step": "CenterCrop", "size": 8}], 16)
    assert quick.stats()["pid"] == slow.stats()["pid"]
    next(batches := iter(slow))
    before = slow.stats()["counters"]["shared_samples"]
    for _ in range(3):
        assert len(rows(quick)) == COUNT
    assert len(rows(batches)) == COUNT - 16
    assert slow.stats()["counters"]["shared_samples"] <= before + 3 * 16  # Those under way.


@pytest.mark.usefixtures("unseeded")
def test_a_recipe_goes_with_its_memory_and_the_others_outlast_the_first(photos):
    first, second = (load(photos, [crop(size)]) for size in (16, 24))
    name, pid = first.stats()["name"], first.stats()["pid"]
    assert len(rows(first)) == COUNT
    first.close()
    stop(name)
    with open(f"/proc/{pid}/maps") as maps:
        eventually(lambda: maps.seek(0) or name not in maps.read())
    third = load(photos, [crop(32)])
    assert (len(rows(second)), len(rows(third))) == (COUNT, COUNT)
    assert {second.stats()["pid"], third.stats()["pid"]} == {pid}
    for each in second, third:
        stop(each.stats()["name"])
    eventually(lambda: not os.path.exists(f"/proc/{pid}/exe"))


@pytest.mark.usefixtures("unseeded")
def test_after_a_kill_each_job_finishes_its_epoch_on_one_new_server(photos):
    loaders = [load(photos, [crop(size)]) for size in (16, 24)]
    epochs = [iter(loader) for loader in loaders]
    starts = [[next(epoch)] for epoch in epochs]
    os.kill(loaders[0].stats()["pid"], 9)
    for start, epoch, size in zip(starts, epochs, (16, 24), strict=True):
        batches = start + list(epoch)
        assert sorted(n for n, _ in rows(batches)) == [*range(COUNT)]
        assert {batch[1].shape[-1] for batch in batches} == {size}
    assert len({loader.stats()["pid"] for loader in loaders}) == 1


@pytest.mark.usefixtures("unseeded")
def test_training_and_validation_share_the_listing_and_the_cache(photos):
    train = load(photos, "imagenet-train", size=16, cache="decoded")
    assert len(rows(train)) == COUNT
    tests = [load(photos, "imagenet-eval", size=size, cache="decoded") for size in (16, 24)]
    stop(train.stats()["name"])
    for epoch in zip(*zip(*tests, strict=True), strict=True):
        assert [n for n, _ in rows(epoch)] == [*range(COUNT)]
    counters = tests[0].stats()["counters"]
    assert (counters["decoded_misses"], counters["shared_samples"]) == (COUNT, COUNT)


def test_a_seeded_jobs_own_loaders_keep_their_orders_to_themselves(photos):
    first = load(photos, [crop(16)], seed=1)
    with pytest.warns(UserWarning, match="does not share"):
        second = load(photos, [crop(24)], seed=1)
    assert first.stats()["pid"] != second.stats()["pid"]


def test_set_recipe_takes_effect_at_the_next_epoch_with_the_state_intact(photos):
    loader = load(photos, "imagenet-train", size=16, seed=1)
    pid, batches = loader.stats()["pid"], iter(loader)
    first = [next(batches)]
    with pytest.raises(ValueError, match="no step"):
        loader.set_recipe(["Crop"])
    loader.set_recipe("imagenet-train", size=24)
    (photos / "a/new.jpg").write_bytes((photos / "a/00.jpg").read_bytes())
    first += batches
    batches = iter(loader)
    second = [next(batches)]
    state = loader.state_dict()
    second += batches
    loader.set_recipe("imagenet-eval")
    third = list(loader)
    orders = [[n for n, _ in rows(epoch)] for epoch in (first, second, third)]
    assert [sorted(order) for order in orders] == [[*range(COUNT)]] * 3
    assert len({*map(tuple, orders), tuple(range(COUNT))}) == 4
    assert [{b[1].shape[-1] for b in epoch} for epoch in (first, second, third)] == [
        {16},
        {24},
        {24},
    ]
    assert (state["epoch"], loader.state_dict()["epoch"], loader.stats()["pid"]) == (1, 3, pid)
    loader.close()
    (photos / "a/new.jpg").unlink()
    resumed = load(photos, "imagenet-train", size=16, seed=1)
    resumed.load_state_dict(state)
    resumed.set_recipe("imagenet-train", size=24)
    assert sorted(rows(resumed)) == sorted(rows(second[1:]))


def test_run_sweeps_over_recipe_files_in_one_server(photos, tmp_path):
    for size in 16, 24:
        recipe = f'image = [{{ step = "RandomResizedCrop", size = {size} }}]'
        (tmp_path / f"{size}.toml").write_text(recipe)
    job = (
        "import batchbus, json; loader = batchbus.Consumer(batch_size=8, framework='numpy');"
        "sizes = [images.shape[-1] for images, _ in loader];"
        "print(json.dumps([sizes, loader.stats()['pid']]))"
    )
    options = "--recipe", tmp_path / "{size}.toml", "--each", "size=16,24", "--each", "lr=1,2"
    logs = tmp_path / "logs"
    result = cli("run", photos, *options, "--logs", logs, "--", sys.executable, "-c", job, "{lr}")
    assert result.returncode == 0, result.stderr
    outputs = [json.loads(log.read_text()) for log in sorted(logs.iterdir())]
    assert [sizes for sizes, _ in outputs] == [[size] * 12 for size in (16, 16, 24, 24)]
    assert len({pid for _, pid in outputs}) == 1
    assert f"The jobs took {4 * COUNT} samples" in result.stdout
    assert not streams()
