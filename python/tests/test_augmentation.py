"""Each image step against torchvision's."""

import collections

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from scipy import stats
from torchvision import transforms
from torchvision.transforms import autoaugment, v2
from torchvision.transforms import functional as tf

import batchbus
from pictures import noise, save, scene
from recipes import epoch, fields_from, link_copies, only_stream, step

pytestmark = [pytest.mark.usefixtures("stops_streams"), pytest.mark.users_jvm]

NEAREST, BILINEAR, BICUBIC = (v2.InterpolationMode(x) for x in ("nearest", "bilinear", "bicubic"))
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.25, 0.3]


def levels_of(picture):
    return tf.pil_to_tensor(picture).numpy().astype(int)


def fixed(module):
    """Each has one outcome. The numbers are the largest error, and the share that may exceed it."""

    def affine(interpolation):
        return module.RandomAffine(
            (17, 17), None, (1.2, 1.2), (9, 9, -6, -6), interpolation, fill=(9, 80, 200)
        )

    return {
        "brighter": ([module.ColorJitter(brightness=(1.37, 1.37))], 0, 0),
        "flatter": ([module.ColorJitter(contrast=(0.6, 0.6))], 0, 0),
        "richer": ([module.ColorJitter(saturation=(1.8, 1.8))], 0, 0),
        "grey": ([module.Grayscale()], 0, 0),
        "grey_thrice": ([module.RandomApply([module.Grayscale(3)], 1)], 0, 0),
        "grey_by_chance": ([module.RandomGrayscale(1)], 0, 0),
        "blurred": ([module.GaussianBlur((9, 5), (1.4, 1.4))], 1, 0),
        "hardly_blurred": ([module.GaussianBlur(23, (0.3, 0.3))], 1, 0),
        "inverted": ([module.RandomInvert(1)], 0, 0),
        "solarized": ([module.RandomSolarize(100, 1)], 0, 0),
        "posterized": ([module.RandomPosterize(3, 1)], 0, 0),
        "stretched": ([module.RandomAutocontrast(1)], 0, 0),
        "equalized": ([module.RandomEqualize(1)], 0, 0),
        "sharpened": ([module.RandomAdjustSharpness(1.9, 1)], 0, 0),
        "upside_down": ([module.RandomVerticalFlip(1)], 0, 0),
        # Pillow finds the nearest pixel with 16 bits of fraction, so a few near a border differ.
        "turned": ([module.RandomRotation((25, 25), fill=7)], 0, 0.003),
        "turned_smoothly": ([module.RandomRotation((-100, -100), BILINEAR)], 1, 0),
        "warped": ([affine(NEAREST)], 0, 0.003),
        "warped_bilinear": ([affine(BILINEAR)], 1, 0),
        "warped_bicubic": ([affine(BICUBIC)], 1, 0),
        "smaller": ([module.Resize((31, 40), BICUBIC)], 1, 0),
        "larger": ([module.Resize(150, BICUBIC), module.CenterCrop(141)], 1, 0.001),
        "coarse": ([module.Resize((16, 32), NEAREST)], 0, 0),
        "twice": ([module.Resize(40), module.CenterCrop(50), module.Resize(29)], 2, 0),
        "between": ([module.CenterCrop(50), module.RandomInvert(1), module.Resize(33)], 1, 0),
        "chosen": ([module.RandomChoice([module.RandomInvert(1), affine(NEAREST)], [1, 0])], 0, 0),
    }


@pytest.mark.parametrize("module", [transforms, v2])
def test_each_step_gives_what_torchvision_gives_at_fixed_parameters(tmp_path, module):
    pictures = [Image.fromarray(x) for x in (scene(72, 96), scene(72, 96, 1) // 2 + 30)]
    for number, picture in enumerate(pictures):
        save(picture, tmp_path / f"images/{number}.png")
    cases = fixed(module)
    chains = {
        name: module.Compose([*steps, module.PILToTensor()]) for name, (steps, *_) in cases.items()
    }
    served = epoch(tmp_path / "images", fields_from("image", **chains))
    wrong = {}
    for name, (_, largest, share) in cases.items():
        expected = np.stack([chains[name](picture) for picture in pictures])
        assert (served[name].shape, served[name].dtype) == (expected.shape, expected.dtype)
        errors = np.abs(served[name].astype(int) - expected)
        if (errors > largest).mean() > share:
            wrong[name] = errors.max(), (errors > largest).mean()
    assert not wrong


def test_hue_and_steps_on_floats_agree_with_torchvisions_on_tensors(tmp_path):
    """On a PIL image, torchvision rounds the hue to 256 steps."""
    picture = Image.open(save(noise(40, 50), tmp_path / "images/0.png"))
    steps = {f"hue{n}": v2.ColorJitter(hue=(x, x)) for n, x in enumerate((-0.5, -0.13, 0.02, 0.4))}
    steps["solarized"] = v2.RandomSolarize(0.41, 1)
    steps["filled"] = v2.RandomAffine(0, scale=(0.2, 0.2), fill=0.6)
    chains = {name: v2.Compose([transforms.ToTensor(), each]) for name, each in steps.items()}
    for name, (image,) in epoch(tmp_path / "images", fields_from("image", **chains)).items():
        assert np.abs(image - chains[name](picture).numpy()).max() * 255 < 0.6, name


@pytest.mark.parametrize(
    "policy", [transforms.RandAugment(1, 13), transforms.TrivialAugmentWide(4, BILINEAR, 128)]
)
def test_a_policy_gives_each_of_torchvisions_outcomes_as_often(tmp_path, policy):
    picture = Image.fromarray(scene(38, 46) // 4 * 3 + 20)
    is_wide = isinstance(policy, transforms.TrivialAugmentWide)
    space = policy._augmentation_space(*([4] if is_wide else [31, (38, 46)]))
    odds = collections.Counter()
    for name, (sizes, is_signed) in space.items():
        sizes = [0] if not sizes.ndim else sizes.tolist() if is_wide else [sizes[13].item()]
        sizes += [-size for size in sizes if is_signed]
        for size in sizes:
            outcome = autoaugment._apply_op(picture, name, size, policy.interpolation, policy.fill)
            odds[levels_of(outcome).tobytes()] += 1 / len(sizes) / len(space)
    outcomes = np.stack([np.frombuffer(outcome, int) for outcome in odds])

    folder = link_copies(save(picture, tmp_path / "images/0.png"), 50)
    recipe = {"image": {"views": 60, "steps": [policy], "dtype": "uint8"}}
    images, counts = np.unique(
        epoch(folder, recipe)["image"].reshape(3000, -1), axis=0, return_counts=True
    )
    seen = np.zeros(len(outcomes))
    for image, count in zip(images, counts, strict=True):
        errors = np.abs(outcomes - image)
        nearest = errors.sum(1).argmin()
        assert (errors[nearest] > 1).mean() < 0.003
        seen[nearest] += count
    assert stats.chisquare(seen, np.array(list(odds.values())) * 3000).pvalue > 0.001


@pytest.mark.parametrize("name", ["imagenet", "cifar10", "svhn"])
def test_auto_augment_gives_each_of_torchvisions_outcomes_as_often(tmp_path, name):
    picture = Image.fromarray(scene(19, 23) // 4 * 3 + 20)
    policy = transforms.AutoAugment(transforms.AutoAugmentPolicy(name), BILINEAR, [9, 80, 200])
    space = policy._augmentation_space(10, (19, 23))

    def branches(image, op, chance, magnitude):
        sizes, is_signed = space[op]
        size = 0 if magnitude is None else sizes[magnitude].item()
        yield image, 1 - chance
        for signed in (size, -size if is_signed else size):
            yield autoaugment._apply_op(image, op, signed, BILINEAR, policy.fill), chance / 2

    odds, warped = collections.Counter(), set()
    for first, second in policy.policies:
        for between, chance in branches(picture, *first):
            for outcome, then in branches(between, *second):
                odds[levels_of(outcome).tobytes()] += chance * then / len(policy.policies)
                if any(op.startswith(("Shear", "Rotate")) for op, *_ in (first, second)):
                    warped.add(levels_of(outcome).tobytes())
    odds = +odds
    outcomes = np.stack([np.frombuffer(outcome, int) for outcome in odds])

    folder = link_copies(save(picture, tmp_path / "images/0.png"), 100)
    newer = v2.AutoAugment(policy.policy, BILINEAR, policy.fill)
    recipe = {
        field: {"from": "image", "views": 50, "steps": [each], "dtype": "uint8"}
        for field, each in {"older": policy, "newer": newer}.items()
    }
    served = np.concatenate(list(epoch(folder, recipe).values())).reshape(10_000, -1)
    seen = np.zeros(len(outcomes))
    for data, count in collections.Counter(map(bytes, served)).items():
        errors = np.abs(outcomes - np.frombuffer(data, "uint8"))
        nearest = errors.sum(1).argmin()
        # A warp may be off by one level, which the second change can enlarge.
        allowed = 1 if outcomes[nearest].tobytes() in warped else 0
        assert errors[nearest].clip(0, 5).mean() <= allowed
        seen[nearest] += count
    assert seen.all()
    assert stats.chisquare(seen, np.array(list(odds.values())) * 10_000).pvalue > 0.001

    policy.policies = [(("Invert", 1.0, None),)]  # Policies of its own run in Python.
    own = epoch(folder, {"image": {"steps": [policy], "dtype": "uint8"}})["image"]
    assert (own.reshape(100, -1) == 255 - levels_of(picture).ravel()).all()


def test_random_parameters_follow_torchvisions_distributions(tmp_path):
    array = np.full((33, 41, 3), (90, 60, 30), "uint8")
    array[4:9, 26:31] = 250
    picture = Image.fromarray(array)
    chains = {
        "jitter": [v2.ColorJitter(0.5, 0.6, 0.7), v2.RandomGrayscale(0.3)],
        "blur": [v2.RandomApply([v2.GaussianBlur(7)], 0.7)],
        "turn": [v2.RandomRotation((0, 70))],
        "affine": [v2.RandomAffine(10, (0.2, 0.1), (0.7, 1.1), 15)],
        "policy": [v2.RandAugment(3, 20)],
        "erase": [v2.ToImage(), v2.RandomErasing(0.8, value=200)],
    }
    recipe = {
        name: {"from": "image", "views": 50, "steps": steps, "dtype": "uint8"}
        for name, steps in chains.items()
    }
    served = epoch(link_copies(save(picture, tmp_path / "images/0.png"), 16), recipe)
    torch.manual_seed(1)
    for name, steps in chains.items():
        ours = served[name].reshape(-1, 3, 33, 41).astype(float)
        chain = v2.Compose([*steps, v2.PILToTensor()])
        theirs = np.stack([chain(picture) for _ in ours]).astype(float)
        for measure in (
            lambda x: x[:, 2].mean((1, 2)).round(),
            lambda x: x[:, 0].std((1, 2)).round(),
            lambda x: (x[:, 0] > 150).sum(1).argmax(1),
            lambda x: (x[:, 0] > 150).sum(2).argmax(1),
        ):
            assert stats.ks_2samp(measure(ours), measure(theirs), method="asymp").pvalue > 1e-4, (
                name
            )


def test_erasing_is_in_the_units_of_its_place_in_the_recipe(tmp_path):
    folder = link_copies(save(Image.new("RGB", (40, 30), "white"), tmp_path / "images/0.png"), 40)
    normalize = step("Normalize", mean=MEAN, std=STD)
    recipe = fields_from(
        "image",
        after=[normalize, step("RandomErasing", p=1)],
        before=[step("RandomErasing", p=1, value=[0, 0.5, 0.25]), normalize],
        noisy=[normalize, step("RandomErasing", p=1, value="random")],
        levels=[normalize, step("RandomErasing", p=1)],
    )
    recipe["levels"]["dtype"] = "uint8"
    pixels = {
        name: x.transpose(0, 2, 3, 1).reshape(-1, 3) for name, x in epoch(folder, recipe).items()
    }
    white = (1 - np.array(MEAN)) / STD
    covered = {name: x[~np.isclose(x, white, atol=1e-5).all(1)] for name, x in pixels.items()}
    assert np.unique(covered["after"]).tolist() == [0]
    np.testing.assert_allclose(
        np.unique(covered["before"], axis=0), [[-2, 0, -0.35 / 0.3]], atol=1e-6
    )
    assert stats.kstest(covered["noisy"].ravel(), "norm").pvalue > 0.001
    assert np.unique(pixels["levels"], axis=0).tolist() == [[102, 128, 153], [255, 255, 255]]


def test_presets_and_lists_of_torchvisions_steps_give_what_they_would(tmp_path):
    picture = Image.open(save(scene(300, 280), tmp_path / "images/0.png"))
    preset = torchvision.models.ResNet18_Weights.DEFAULT.transforms()
    erased = [v2.RGB(), v2.Normalize([0.5] * 3, [0.2] * 3), v2.RandomErasing(1, value=7)]
    served = epoch(tmp_path / "images", fields_from("image", preset=preset, erased=erased))
    np.testing.assert_allclose(served["preset"][0], preset(picture), atol=0.04)
    assert served["erased"].max() == pytest.approx(7)
    for recipe, message in [
        ([v2.ToImage], "the class ToImage"),
        ([v2.RandomApply([v2.MixUp()])], "MixUp cannot be inside"),
        ([v2.Compose([v2.ToImage()])] * 2, "a list of Composes"),
    ]:
        with pytest.raises(batchbus.Error, match=message):
            batchbus.load(tmp_path / "images", recipe)


def test_views_are_different_crops_of_one_decode_whatever_the_threads(tmp_path):
    picture = scene(90, 120)
    folder = link_copies(save(picture, tmp_path / "images/0.jpg"), 8)
    crop = [step("RandomCrop", size=24)]
    recipe = {
        "image": {"views": 3, "steps": crop, "dtype": "uint8"},
        "strong": {"from": "image", "steps": [*crop, "RandAugment", "RandomErasing"]},
    }
    served = epoch(folder, recipe, threads=1, cache="raw")
    status = only_stream()
    assert status["counters"]["raw_hits"] + status["counters"]["raw_misses"] <= status["prepared"]
    whole = np.asarray(Image.open(folder / "0.jpg"))
    windows = np.lib.stride_tricks.sliding_window_view(whole, (24, 24), (0, 1))
    crops = {window.tobytes() for line in windows for window in line}
    views = {view.tobytes() for row in served["image"] for view in row}
    assert served["image"].shape == (8, 3, 3, 24, 24)
    assert len(views) == 24
    assert views <= crops
    for name, again in epoch(folder, recipe, threads=3, max_skipped=1, buffer=3).items():
        np.testing.assert_array_equal(again, served[name])


def test_channels_last_means_strides_to_torch_and_a_shape_to_numpy(tmp_path):
    picture = Image.open(save(scene(70, 90), tmp_path / "images/0.png"))
    folder = link_copies(tmp_path / "images/0.png", 4)
    recipe = {"image": {"steps": [step("Normalize", mean=MEAN, std=STD)], "channels_last": True}}
    expected = tf.normalize(tf.to_tensor(picture), MEAN, STD).expand(4, -1, -1, -1)
    for options in ({}, {"normalize": True}):
        with batchbus.load(folder, recipe, 4, **options) as loader:
            ((images, _),) = loader
        assert images.is_contiguous(memory_format=torch.channels_last)
        torch.testing.assert_close(images, expected)
        with batchbus.load(folder, recipe, 4, framework="numpy", **options) as loader:
            ((images, _),) = loader
        assert images.flags.c_contiguous
        np.testing.assert_allclose(images, expected.permute(0, 2, 3, 1), atol=1e-5)


@pytest.mark.parametrize("channels_last", [False, True])
def test_each_consumer_mixes_its_own_batches_as_torchvision_does(tmp_path, channels_last):
    for number in range(5):
        save(noise(12, 16, number), tmp_path / f"images/{number % 3}/{number}.png")

    def load(*mixes, **options):
        recipe = {"image": {"steps": list(mixes), "channels_last": channels_last}}
        return batchbus.load(tmp_path / "images", recipe, 5, seed=1, **options)

    mixup, cutmix = v2.MixUp(alpha=0.4, num_classes=3), v2.CutMix(num_classes=3)
    with load() as plain, load(mixup) as blending, load(cutmix=1) as cutting:
        ((images, labels),) = plain
        shares = []
        for _ in range(300):
            ((mixed, soft),) = blending
            shares.append(soft[0, 0].item())
            params = {"lam": shares[-1], "labels": labels, "batch_size": 5}
            torch.testing.assert_close(mixed, mixup.transform(images, params))
            torch.testing.assert_close(soft, mixup.transform(labels, params))
        assert stats.kstest(shares, stats.beta(0.4, 0.4).cdf).pvalue > 0.001

        torch.manual_seed(1)
        shares, theirs = [], [cutmix.make_params([images])["lam_adjusted"] for _ in range(300)]
        for _ in range(300):
            ((mixed, soft),) = cutting
            rows, columns = (mixed != images).any(0).any(0).nonzero(as_tuple=True)
            box = (
                (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
                if len(rows)
                else [0] * 4
            )
            shares.append(1 - len(rows) / (12 * 16))
            params = {"box": box, "lam_adjusted": shares[-1], "labels": labels, "batch_size": 5}
            torch.testing.assert_close(mixed, cutmix.transform(images, params))
            torch.testing.assert_close(soft, cutmix.transform(labels, params))
        assert stats.ks_2samp(shares, theirs, method="asymp").pvalue > 0.001

        with load(v2.RandomChoice([cutmix, mixup])) as either:
            blends = [not torch.isin(x, images).all() for _ in range(100) for x, _ in either]
        assert 30 < sum(blends) < 70
        assert only_stream()["prepared"] < 100
        assert torch.equal(next(iter(plain))[0], images)
        with (
            pytest.raises(batchbus.Error, match="Raise num_classes"),
            load(mixup=1, num_classes=2) as few,
        ):
            list(few)
