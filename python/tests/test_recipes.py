"""The recipes against torchvision's."""

import collections

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from torchvision import datasets, transforms

import batchbus
from pictures import noise, save, scene, served
from recipes import link_copies

IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
CIFAR = [0.4914, 0.4822, 0.4465], [0.2470, 0.2435, 0.2616]


def errors_in_levels(server, folder, steps, statistics):
    """Return each image's mean and largest difference from torchvision's."""
    recipe = transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(*statistics)])
    theirs = datasets.ImageFolder(folder, recipe)
    levels = 255 * torch.tensor(statistics[1]).view(3, 1, 1)
    errors = []
    with batchbus.Consumer(server.name) as loader:
        for (image, label), (expected, expected_label) in zip(loader, theirs, strict=True):
            assert label == expected_label
            error = (image[0].float() - expected).abs() * levels
            errors.append((error.mean().item(), error.max().item()))
    return np.array(errors).T


def test_imagenet_eval_agrees_with_torchvision_on_real_photos(serve, data):
    server = serve(data / "photos", "--recipe", "imagenet-eval")
    steps = [transforms.Resize(256), transforms.CenterCrop(224)]
    means, peaks = errors_in_levels(server, data / "photos", steps, IMAGENET)
    print(f"mean {means.mean():.3f}, worst image {means.max():.3f}, worst pixel {peaks.max():.3f}")
    assert means.max() < 0.5
    assert peaks.max() < 1.5


@pytest.mark.parametrize(
    ("recipe", "size", "resize", "dtype", "statistics"),
    [
        ("imagenet-eval", 224, 256, "float32", IMAGENET),
        ("imagenet-eval", 299, 341, "float16", IMAGENET),
        ("imagenet-eval", 1, 1, "float32", IMAGENET),
        ("cifar-eval", 32, 32, "float32", CIFAR),
    ],
)
def test_eval_recipes_agree_with_torchvision_at_any_shape(
    serve, tmp_path, recipe, size, resize, dtype, statistics
):
    shapes = [(375, 500), (500, 333), (256, 257), (259, 256), (32, 32), (7, 90), (1500, 1100)]
    for number, shape in enumerate(shapes):
        save(scene(*shape, number), tmp_path / f"images/{number % 3}/{number}.jpg", quality=95)
    server = serve(tmp_path / "images", "--recipe", recipe, "--size", size, "--dtype", dtype)
    steps = [transforms.Resize(resize), transforms.CenterCrop(size)]
    _, peaks = errors_in_levels(server, tmp_path / "images", steps, statistics)
    assert peaks.max() < 1.5


def ramps(width, height):
    """Return a picture whose red is each pixel's x, and whose green its y."""
    x, y = np.meshgrid(np.arange(width), np.arange(height))
    return np.stack([x, y, noise(height, width)[..., 0]], axis=-1).astype(np.uint8)


def crop_of(image):
    """Recover (top, left, height, width, flipped) from an enlarged crop of the ramps."""
    left, right, top, bottom = map(int, (image[0, 0, 0], image[0, -1, 0], *image[[0, -1], 0, 1]))
    return top, min(left, right), bottom - top + 1, abs(right - left) + 1, left > right


@pytest.mark.parametrize(("width", "height"), [(64, 48), (40, 64), (64, 9)])
def test_random_resized_crops_follow_torchvisions_distribution(serve, tmp_path, width, height):
    picture = Image.fromarray(ramps(width, height))
    folder = link_copies(save(picture, tmp_path / "images/0.png"), 4000)
    images = list(served(serve(folder, "--size", 64, "--dtype", "uint8", "--seed", 1)).values())
    ours = np.array([crop_of(image) for image in images])

    torch.manual_seed(1)
    draw = transforms.RandomResizedCrop.get_params
    theirs = np.array([draw(picture, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(4000)])
    for quantity in (
        *(lambda crops, column=column: crops[:, column] for column in range(4)),
        lambda crops: crops[:, 2] * crops[:, 3],
        lambda crops: crops[:, 2] / crops[:, 3],
    ):
        assert stats.ks_2samp(quantity(ours), quantity(theirs), method="asymp").pvalue > 0.001
    assert stats.binomtest(ours[:, 4].sum(), 4000).pvalue > 0.001

    for image, (*box, flipped) in zip(images[:100], ours.tolist(), strict=False):
        expected = np.asarray(transforms.functional.resized_crop(picture, *box, [64, 64]))
        assert np.abs((image[:, ::-1] if flipped else image).astype(int) - expected).max() <= 1


def test_cifar_train_is_each_padded_crop_and_flip_equally_often(serve, tmp_path):
    picture = noise(32, 32)
    padded = np.pad(picture, [(4, 4), (4, 4), (0, 0)])
    crops = [padded[y : y + 32, x : x + 32] for y in range(9) for x in range(9)]
    possible = {crop[:, ::step].tobytes() for crop in crops for step in (1, -1)}
    folder = link_copies(save(picture, tmp_path / "images/0.png"), 4000)
    server = serve(folder, "--recipe", "cifar-train", "--dtype", "uint8", "--seed", 1)
    counts = collections.Counter(image.tobytes() for image in served(server).values())
    assert set(counts) == possible
    assert stats.chisquare(list(counts.values())).pvalue > 0.001


def test_floats_are_the_normalised_bytes_and_padding_is_normalised_black(serve, tmp_path):
    folder = link_copies(save(noise(32, 32), tmp_path / "images/0.png"), 20)
    levels, floats, halves = (
        served(serve(folder, "--recipe", "cifar-train", "--seed", 1, "--dtype", dtype, name=dtype))
        for dtype in ("uint8", "float32", "float16")
    )
    for index, image in levels.items():
        np.testing.assert_allclose(floats[index], (image / 255 - CIFAR[0]) / CIFAR[1], atol=1e-5)
        np.testing.assert_array_equal(halves[index], floats[index].astype(np.float16), strict=True)
