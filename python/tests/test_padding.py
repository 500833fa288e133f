"""Pad and RandomCrop's padding against torchvision's."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from torchvision import transforms
from torchvision.transforms import v2

import batchbus
from pictures import noise, save, scene
from recipes import epoch, fields_from, link_copies, step

pytestmark = [pytest.mark.usefixtures("stops_streams"), pytest.mark.users_jvm]

MODES = ("constant", "edge", "reflect", "symmetric")
COLOUR = (9, 80, 200)


def fixed(module, mode):
    def pad(padding):
        return module.Pad(padding, COLOUR, mode)

    return {
        "even": [pad(3)],
        "by_direction": [pad((1, 4))],
        "by_side": [
            module.RandomHorizontalFlip(1),
            pad((1, 2, 3, 5)),
            module.RandomVerticalFlip(1),
        ],
        "wider_than_the_image": [pad((40, 0, 33, 29))],
        "negative": [pad((-2, 3, 4, -1))],
        "one_pixel": [module.CenterCrop(1), pad(2)],
        "twice": [pad((2, 0)), pad((13, 3)), module.Pad(1, 77.9), module.CenterCrop((30, 50))],
        "cropped": [module.CenterCrop(7), pad(6), module.CenterCrop((11, 23))],
    }


@pytest.mark.parametrize("module", [transforms, v2])
def test_pad_gives_torchvisions_pixels(tmp_path, module):
    picture = Image.open(save(noise(9, 12), tmp_path / "images/0.png"))
    chains = {
        f"{mode}_{name}": module.Compose([*steps, module.PILToTensor()])
        for mode in MODES
        for name, steps in fixed(module, mode).items()
    }
    for name, (image,) in epoch(tmp_path / "images", fields_from("image", **chains)).items():
        np.testing.assert_array_equal(image, chains[name](picture), name)


def test_padding_goes_with_resizing_and_normalising(tmp_path):
    picture = Image.open(save(scene(40, 50), tmp_path / "images/0.png"))
    floats = [transforms.ToTensor(), v2.Normalize([0.4, 0.5, 0.6], [0.2, 0.25, 0.3])]
    chains = {"on_floats": v2.Compose([floats[0], v2.Pad(2, 0.6), floats[1]])}
    for mode in MODES:
        pad = v2.Pad((5, 9), COLOUR, mode)
        chains[f"{mode}_first"] = v2.Compose([pad, v2.Resize((31, 27)), *floats])
        chains[f"{mode}_last"] = v2.Compose([v2.Resize((31, 27)), pad, *floats])
    for name, (image,) in epoch(tmp_path / "images", fields_from("image", **chains)).items():
        np.testing.assert_allclose(image, chains[name](picture), atol=1.1 / 255 / 0.2, err_msg=name)


@pytest.mark.parametrize("module", [transforms, v2])
def test_a_padded_random_crop_gives_each_of_torchvisions_outcomes_as_often(tmp_path, module):
    picture = Image.open(save(noise(4, 5), tmp_path / "images/0.png"))
    crops = {}
    for mode in MODES:
        crops[f"{mode}_sides"] = module.RandomCrop(5, (1, 0, 2, 3), False, COLOUR, mode)
        crops[f"{mode}_needed"] = module.RandomCrop((7, 4), None, True, 50, mode)
        crops[f"{mode}_both"] = module.RandomCrop((8, 9), (1, 1, 0, 1), True, COLOUR, mode)
    recipe = {
        name: {"from": "image", "views": 50, "steps": [crop], "dtype": "uint8"}
        for name, crop in crops.items()
    }
    served = epoch(link_copies(tmp_path / "images/0.png", 8), recipe)
    torch.manual_seed(1)
    for name, crop in crops.items():
        theirs = np.stack(
            [np.asarray(crop(picture)).transpose(2, 0, 1).ravel() for _ in range(400)]
        )
        outcomes, counts = np.unique(theirs, axis=0, return_counts=True)
        ours, our_counts = np.unique(served[name].reshape(400, -1), axis=0, return_counts=True)
        np.testing.assert_array_equal(ours, outcomes, name)
        assert stats.chi2_contingency([counts, our_counts]).pvalue > 1e-4, name


def test_an_image_that_negative_padding_leaves_nothing_of_is_skipped(tmp_path):
    save(noise(6, 6), tmp_path / "images/large.png")
    save(noise(4, 9), tmp_path / "images/small.png")
    with pytest.warns(batchbus.SkippedSampleWarning, match="at 9 x 4, nothing is left of it"):
        served = epoch(tmp_path / "images", {"image": [step("Pad", padding=-2)]})
    assert served["image"].shape == (1, 3, 2, 2)
