"""What makes crops of JPEGs quick changes no promise: the seek index, planes, and reduced sizes."""

import io
import shutil
import warnings

import numpy as np
import pytest
from PIL import Image, ImageOps
from torchvision import transforms

import batchbus
from pictures import noise, save, scene
from processes import stop
from recipes import step

pytestmark = pytest.mark.usefixtures("stops_streams")

ORIENTATION = 0x112
CROP = step("RandomResizedCrop", size=48)
KINDS = [
    {"subsampling": "4:4:4", "quality": 100},
    {"subsampling": "4:2:2", "restart_marker_blocks": 7},
    {"subsampling": "4:2:0", "optimize": True},
    {"subsampling": "4:2:0", "progressive": True},
]


def load(folder, steps, **options):
    fields = {"fields": ("index", "image"), "framework": "numpy", "dtype": "uint8"}
    return batchbus.load(folder, steps, 64, seed=1, **fields, **options)


def epochs(loader, count, between=lambda: None):
    """Return each epoch as {index: image}, and then the counters."""
    found = []
    with loader:
        for _ in range(count):
            found.append(
                {int(n): x.copy() for ns, xs in loader for n, x in zip(ns, xs, strict=True)}
            )
            between()
        stats = loader.stats()
    stop(stats["name"])
    return found, stats["counters"]


def turned(tag):
    exif = Image.Exif()
    exif[ORIENTATION] = tag
    return exif


def test_a_seed_gives_the_same_bytes_from_an_index_from_the_cache_and_without_either(tmp_path):
    for number, options in enumerate(2 * KINDS):
        picture = scene(*((1003, 1101) if number % 2 else (205, 310)), number)
        path = tmp_path / f"jpegs/{number}.jpg"
        save(picture, path, **{"quality": 95, "exif": turned(number + 1), **options})
    save(scene(1005, 1003)[..., 0], tmp_path / "jpegs/grey.jpg", quality=95)
    indexed, counters = epochs(load(tmp_path / "jpegs", [CROP]), 4)
    assert counters["seek_index_hits"] >= 3 * 7
    files = sum(path.stat().st_size for path in tmp_path.glob("jpegs/*"))
    assert 0 < counters["seek_index_bytes"] <= 0.03 * files
    for place in ("memory", "disk"):
        cached, counters = epochs(
            load(tmp_path / "jpegs", [CROP], cache="decoded", cache_in=place), 4
        )
        assert counters["decoded_hits"] >= 3 * 9
        np.testing.assert_equal(cached, indexed)


def test_an_index_is_not_used_for_another_file_of_the_same_size_and_date(tmp_path):
    files = []
    for seed in (1, 2):
        Image.fromarray(scene(200, 300, seed)).save(file := io.BytesIO(), "JPEG", quality=95)
        files.append(file.getvalue())
    (tmp_path / "jpegs").mkdir()
    path, size = tmp_path / "jpegs/0.jpg", max(map(len, files))
    path.write_bytes(files[0].ljust(size, b"\0"))
    shutil.copy2(path, tmp_path / "first")

    def replace():
        (tmp_path / "next").write_bytes(files[1].ljust(size, b"\0"))
        shutil.copystat(tmp_path / "first", tmp_path / "next")
        (tmp_path / "next").replace(path)

    crop = [step("CenterCrop", size=40), step("RandomVerticalFlip", p=1e-9)]
    found, _ = epochs(load(tmp_path / "jpegs", crop), 8, replace)
    for epoch, file in ((0, files[0]), (-1, files[1])):
        expected = np.asarray(Image.open(io.BytesIO(file)))[80:120, 130:170]
        np.testing.assert_array_equal(found[epoch][0].transpose(1, 2, 0), expected)


@pytest.mark.parametrize("options", [*KINDS[:3], {"quality": 1}], ids=["444", "422", "420", "tiny"])
def test_damage_below_a_crop_is_found_in_the_first_epoch(tmp_path, options):
    good = save(noise(160, 96), tmp_path / "jpegs/0.jpg", **options).read_bytes()
    (tmp_path / "jpegs/1.jpg").write_bytes(good[:-60] + good[-2:])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", batchbus.SkippedSampleWarning)
        found, _ = epochs(load(tmp_path / "jpegs", [step("CenterCrop", size=8)]), 2)
    assert [list(epoch) for epoch in found] == [[0], [0]]


def test_the_decoded_cache_takes_under_half_of_four_bytes_for_a_pixel_of_4_2_0(tmp_path):
    for number, options in enumerate(KINDS[2:]):
        save(scene(375, 500), tmp_path / f"jpegs/{number}.jpg", **options)
    _, counters = epochs(load(tmp_path / "jpegs", [CROP], cache="decoded"), 1)
    assert 0 < counters["decoded_bytes"] < 2 * (375 * 500 * 2)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_large_photos_agree_with_torchvision_at_every_reduction(tmp_path, data, interpolation):
    photos = sorted(data.glob("photos/*/*"))
    for tag in range(1, 9):
        mosaic = Image.new("RGB", (1496 + tag % 4, 1121 + tag % 3))
        for place in range(9):
            tile = Image.open(photos[20 * tag + place]).convert("RGB").resize((500, 375))
            mosaic.paste(tile, (place % 3 * 500, place // 3 * 375))
        path = tmp_path / f"jpegs/{tag}.jpg"
        save(mosaic, path, quality=92, subsampling=tag % 3, exif=turned(tag))
    how = transforms.InterpolationMode(interpolation)
    recipes = {
        f"side{side}": transforms.Compose(
            [transforms.CenterCrop(1001), transforms.Resize(side, how), transforms.ToTensor()]
        )
        for side in (166, 83, 41)  # Just over three pixels are left for each.
    }
    fields = {name: {"from": "image", "steps": steps} for name, steps in recipes.items()}
    with batchbus.load(tmp_path / "jpegs", fields, 8, fields=tuple(recipes)) as loader:
        (batch,) = loader
    upright = [
        ImageOps.exif_transpose(Image.open(path)) for path in sorted(tmp_path.glob("*/*.jpg"))
    ]
    for ours, (name, recipe) in zip(batch, recipes.items(), strict=True):
        errors = [
            255 * float((a - recipe(b)).abs().mean()) for a, b in zip(ours, upright, strict=True)
        ]
        print(f"{name}: mean {np.mean(errors):.2f}, worst photo {max(errors):.2f}")
        assert np.mean(errors) < 0.75
        assert max(errors) < 1.5


@pytest.mark.parametrize(("padding", "limit"), [(0, 1.5), (16, 0.75)])
def test_a_large_photo_keeps_its_frame(tmp_path, padding, limit):
    framed = ImageOps.expand(Image.new("RGB", (995, 995), (64, 64, 64)), 6, "white")
    path = save(framed, tmp_path / "jpegs/0.jpg")
    pad = [transforms.Pad(padding, padding_mode="edge")] if padding else []
    recipe = transforms.Compose([transforms.Resize(32), *pad, transforms.ToTensor()])
    with batchbus.load(path.parent, recipe, fields=("image",)) as loader:
        ((ours,),) = loader
    assert 255 * float((ours[0] - recipe(Image.open(path))).abs().mean()) < limit
