"""timm's transforms against timm's own results."""

import collections
import itertools
import random

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage, stats
from timm.data import auto_augment, create_transform
from timm.data import transforms as timms
from timm.data.random_erasing import RandomErasing
from torchvision import transforms

from batchbus._errors import OptionError
from batchbus._recipe.transforms import TransformTranslator
from pictures import noise, save, scene
from recipes import epoch, fields_from, link_copies, step

pytestmark = [pytest.mark.usefixtures("stops_streams"), pytest.mark.users_jvm]

NEAREST, BILINEAR, BICUBIC = (Image.Resampling[name] for name in ("NEAREST", "BILINEAR", "BICUBIC"))
PLAIN, INCREASING = (auto_augment.rand_augment_choices("", each) for each in (False, True))
WARPS = ["Rotate", "ShearX", "ShearY", "TranslateXRel", "TranslateYRel"]


@pytest.fixture(autouse=True)
def seeded():
    random.seed(1)
    np.random.seed(1)
    torch.manual_seed(1)


def augment(config, ops=None, **hparams):
    return auto_augment.rand_augment_transform(config, {"img_mean": (9, 80, 200), **hparams}, ops)


def levels_of(picture):
    return np.asarray(picture).transpose(2, 0, 1).astype(int)


def draws(tmp_path, picture, chains, count, dtype="uint8"):
    """Return that many images from each list of steps."""
    views = min(count, 50)
    folder = link_copies(save(picture, tmp_path / "images/0.png"), count // views)
    recipe = {
        name: {"from": "image", "views": views, "steps": steps, "dtype": dtype}
        for name, steps in chains.items()
    }
    return {name: x.reshape(count, *x.shape[2:]) for name, x in epoch(folder, recipe).items()}


def outcomes_of(transform, picture, count):
    return np.unique([levels_of(transform(picture)) for _ in range(count)], axis=0)


def nearest(outcomes, images):
    """Return the number of the outcome that each image is most like."""
    distinct, places = np.unique(images, axis=0, return_inverse=True)
    numbers = [np.abs(outcomes - image).sum((1, 2, 3)).argmin() for image in distinct]
    return np.array(numbers)[places.ravel()]


@pytest.mark.parametrize("config", ["m2", "m9", "m23-mmax30"])
def test_each_op_gives_timms_pixels_in_each_direction(tmp_path, config):
    array = scene(38, 46) // 4 * 3 + 20
    array[20:30, 5:20] = noise(10, 15) // 128 * 200 + 30  # Bicubic sums overshoot here.
    picture = Image.fromarray(array)
    cases = {name.lower(): (name, BICUBIC) for name in {*PLAIN, *INCREASING}}
    cases |= {
        f"{name}_{each.name}".lower(): (name, each)
        for name in WARPS
        for each in (NEAREST, BILINEAR)
    }
    chains = {
        field: [augment(f"rand-{config}-n1-p1", [name], interpolation=resample)]
        for field, (name, resample) in cases.items()
    }
    for field, images in draws(tmp_path, picture, chains, 20).items():
        outcomes = outcomes_of(chains[field][0], picture, 20)
        numbers = nearest(outcomes, images)
        assert len(set(numbers)) == len(outcomes), field
        errors = np.abs(outcomes[numbers] - images)
        name, resample = cases[field]
        if name not in WARPS:
            assert errors.max() == 0, field
        elif resample == NEAREST:  # A place on the line between two pixels may go to either.
            assert (errors > 0).mean() < 0.003, field
        else:
            assert errors.max() <= 1, field
            assert errors.mean() < 0.05, field


def test_ops_and_interpolations_are_chosen_as_often_as_timm_chooses_them(tmp_path):
    picture = Image.fromarray(scene(21, 26) // 4 * 3 + 20)
    weights = {"Invert": 6, "Posterize": 3, "SolarizeAdd": 1, "Equalize": 0}
    written = step("TimmRandAugment", num_ops=1, magnitude=7, fill=[9, 80, 200])
    cases = {
        "plain": (augment("rand-m7-n1"), written),
        "increasing": (
            augment("rand-m7-n1-p0.9-inc1"),
            written | {"increasing": True, "op_p": 0.9},
        ),
        "repeated": (augment("rand-m7-n3-p0.7", ["Invert", "Posterize"]),) * 2,
        "weighted": (augment("rand-m7-n2-p1", weights),) * 2,
    }
    served = draws(tmp_path, picture, {name: [ours] for name, (_, ours) in cases.items()}, 2000)
    for name, (transform, _) in cases.items():
        theirs = np.stack([levels_of(transform(picture)) for _ in range(2000)])
        outcomes, counts = np.unique(theirs, axis=0, return_counts=True)
        numbers = nearest(outcomes, served[name])
        assert np.abs(outcomes[numbers] - served[name]).max() <= 1, name
        seen = np.bincount(numbers, minlength=len(outcomes))
        assert stats.chi2_contingency([counts, seen]).pvalue > 0.001, name


def test_magnitudes_follow_timms_distributions(tmp_path):
    picture = Image.new("RGB", (40, 2), (100, 100, 100))
    configs = ["m9-mstd0.5", "m9-mstd3", "m1-mstd2", "m9-mstd3-mmax12", "m8-mstd101"]
    chains = {
        f"case{number}": [augment(f"rand-{config}-n1-p1", ["Brightness"])]
        for number, config in enumerate(configs)
    }
    chains["shift"] = [augment("rand-m5-mstd2-n1", ["TranslateXRel"], translate_pct=0.9)]
    for name, ours in draws(tmp_path, picture, chains, 1000).items():
        theirs = np.stack([levels_of(chains[name][0](picture)) for _ in ours])
        means = [x[:, 0].mean((1, 2)).round() for x in (ours, theirs)]
        assert stats.ks_2samp(*means, method="asymp").pvalue > 0.001, name


def test_a_random_interpolation_is_bilinear_or_bicubic_equally_often(tmp_path):
    picture = Image.fromarray(scene(30, 60))
    crop = timms.RandomResizedCropAndInterpolation((33, 21), (2, 2), interpolation="random")
    outcomes = outcomes_of(crop, picture, 30)
    images = draws(tmp_path, picture, {"image": [crop]}, 400)["image"]
    numbers = nearest(outcomes, images)
    assert len(outcomes) == 2
    assert np.abs(outcomes[numbers] - images).max() <= 1
    assert stats.binomtest(int(numbers.sum()), 400).pvalue > 0.001


def test_erasing_has_timms_boxes_and_values(tmp_path):
    picture = Image.new("RGB", (30, 24), "white")
    chains = {
        f"{mode}{most}": transforms.Compose(
            [transforms.ToTensor(), RandomErasing(0.7, mode=mode, max_count=most, device="cpu")]
        )
        for mode, most in itertools.product(("const", "rand", "pixel"), (1, 4))
    }
    for name, ours in draws(tmp_path, picture, chains, 800, "float32").items():
        theirs = np.stack([chains[name](picture) for _ in ours])
        covered = [~np.isclose(x, 1).all(1) for x in (ours, theirs)]
        for measure in (
            lambda mask: mask.sum(),
            lambda mask: mask.any(0).sum() - mask.any(1).sum(),
            lambda mask: mask.any(0).argmax(),
            lambda mask: mask.any(1).argmax(),
            lambda mask: ndimage.label(mask)[1],
        ):
            figures = [list(map(measure, masks)) for masks in covered]
            assert stats.ks_2samp(*figures, method="asymp").pvalue > 1e-4, name
        values = [np.unique(x[:, mask]) for x, mask in zip(ours, covered[0], strict=True)]
        if name.startswith("const"):
            assert set(np.concatenate(values)) == {0}
            continue
        assert stats.kstest(np.concatenate(values), "norm").pvalue > 1e-4, name
        sizes = collections.Counter(map(len, values))
        if name.startswith("rand"):
            assert set(sizes) == set(range(0, 3 * int(name[-1]) + 1, 3))
        else:
            assert sizes.keys().isdisjoint(range(1, 13))


def test_timms_training_transform_gives_images_like_its_own(tmp_path):
    picture = Image.fromarray(scene(50, 70))
    options = {"is_training": True, "auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25}
    chains = {
        "default": create_transform(24, **options),
        "script": create_transform(24, interpolation="random", re_mode="pixel", **options),
    }
    for name, ours in draws(tmp_path, picture, chains, 1500, "float32").items():
        theirs = np.stack([chains[name](picture) for _ in ours])
        for measure in (
            lambda x: x[:, 0].mean((1, 2)),
            lambda x: x[:, 1].std((1, 2)),
            lambda x: np.abs(np.diff(x[:, 2])).mean((1, 2)),
            lambda x: (np.abs(x).max(1) < 0.01).sum((1, 2)),  # The fill, and erasing.
        ):
            assert stats.ks_2samp(measure(ours), measure(theirs), method="asymp").pvalue > 1e-4, (
                name
            )


def test_timms_evaluation_transforms_give_its_pixels(tmp_path):
    pictures = [Image.fromarray(x) for x in (scene(70, 131), scene(93, 60, 1))]
    for number, picture in enumerate(pictures):
        save(picture, tmp_path / f"images/{number}.png")
    chains = {
        "center": create_transform(32),
        "bicubic": create_transform(32, interpolation="bicubic", crop_pct=0.95),
        "oblong": create_transform((3, 24, 40)),
        "squash": create_transform(32, crop_mode="squash"),
        "border": create_transform(32, crop_mode="border", crop_pct=1.0),
        "trimmed": create_transform(32, crop_border_pixels=5),
    }
    for name, images in epoch(tmp_path / "images", fields_from("image", **chains)).items():
        expected = np.stack([chains[name](picture) for picture in pictures])
        np.testing.assert_allclose(images, expected, atol=1.5 / 255 / 0.224, err_msg=name)


def altered(**attributes):
    transform = augment("rand-m9")
    vars(transform.ops[3]).update(attributes)
    return transform


class MyErasing(RandomErasing):
    pass


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (augment("rand-t3a"), "has the op Desaturate"),
        (altered(aug_fn=lambda image, *_, **__: image), "has the op Rotate"),
        (altered(magnitude=2), "ops whose settings differ"),
        (augment("rand-m9", img_mean=128), "a fillcolor of 3 levels"),
        (augment("rand-m9", interpolation=(NEAREST, BICUBIC)), "has interpolation="),
        (timms.RandomResizedCropAndInterpolation(8, interpolation="lanczos"), "has interpolation="),
        (timms.ResizeKeepRatio(8, random_scale_prob=0.5), "draws its size"),
        (auto_augment.auto_augment_transform("v0"), "the recipe has AutoAugment"),
        (RandomErasing(mode="pixel"), "draws floats"),
        (MyErasing(), "the recipe has MyErasing"),
    ],
)
def test_what_would_differ_from_timm_is_not_translated(transform, message):
    with pytest.raises(OptionError, match=message):
        TransformTranslator().translate(transforms.Compose([transform, transforms.ToTensor()]))
