"""Steps move boxes and masks with the picture, as those of torchvision's transforms v2 do."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage, stats
from torchvision import tv_tensors
from torchvision.models import detection
from torchvision.transforms import v2

import batchbus
from pictures import save, scene
from recipes import epoch, link_copies, step
from rectangles import COLOURS, make_scenes, samples, write_both, write_lines

pytestmark = pytest.mark.usefixtures("stops_streams")

SCENES = make_scenes(8)
FILL = {tv_tensors.Mask: 255, "others": 0}


@pytest.fixture
def manifest(tmp_path):
    return write_both(SCENES, tmp_path)


def by_torchvision(steps, sample):
    corners = torch.tensor(sample.boxes, dtype=torch.float32).reshape(-1, 4)
    target = {
        "boxes": tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=sample.mask.shape),
        "labels": torch.tensor(sample.labels, dtype=torch.int64),
    }
    both = v2.Compose(steps)(Image.fromarray(sample.picture), target, tv_tensors.Mask(sample.mask))
    image, target, mask = both
    kept = (target["boxes"][:, 2:] > target["boxes"][:, :2]).all(1)
    return np.asarray(image), target["boxes"][kept], target["labels"][kept], mask.numpy()


def is_inner(mask, reach=1):
    """Return the pixels that are not at an edge between classes, or of the picture."""
    side = 2 * reach + 1
    lowest = ndimage.minimum_filter(mask.astype(int), side, mode="constant", cval=-1)
    return lowest == ndimage.maximum_filter(mask, side)


FIXED = {
    "flips and crops": [v2.RandomHorizontalFlip(1), v2.CenterCrop(41), v2.RandomVerticalFlip(1)],
    "crop, pad, resize": [v2.CenterCrop((30, 50)), v2.Pad((3, 9, 0, 4), FILL), v2.Resize((77, 40))],
    "resize, cut, pad": [
        v2.Resize(70, max_size=90),
        v2.Pad((-9, -7, 0, 0)),
        v2.Pad(5, FILL),
    ],
    "rotation": [v2.RandomRotation((25, 25), fill=FILL), v2.RandomHorizontalFlip(1)],
    "affine": [v2.RandomAffine((-10, -10), None, (1.3, 1.3), (8, 8, -5, -5), fill=FILL)],
    "random resize": [v2.RandomResize(99, 100)],
    "shortest size": [v2.RandomShortestSize(64, 80)],
    "scale jitter": [v2.ScaleJitter((150, 60), (0.731, 0.731))],
    "sanitize": [v2.Resize(30), v2.SanitizeBoundingBoxes(5.3, 49.5), v2.Resize(90)],
}


@pytest.mark.parametrize("name", FIXED)
def test_fixed_steps_agree_with_torchvision(manifest, name):
    found = samples(manifest, v2.Compose([*FIXED[name], v2.PILToTensor()]), box_format="xyxy")
    for (image, target, mask), sample in zip(found, SCENES, strict=True):
        their_image, boxes, labels, their_mask = by_torchvision(FIXED[name], sample)
        assert target["labels"].tolist() == labels.tolist()
        np.testing.assert_allclose(target["boxes"], boxes, atol=0.5)
        inner = is_inner(their_mask, 3 if name == "sanitize" else 1)
        np.testing.assert_array_equal(mask[inner], their_mask[inner])
        assert np.abs(image.transpose(1, 2, 0) - their_image.astype(int)).mean() < 1


RANDOM = {
    "ssd": [
        step("RandomZoomOut"),
        "RandomIoUCrop",
        "RandomHorizontalFlip",
        "SanitizeBoundingBoxes",
    ],
    "crops": [step("RandomResizedCrop", size=70), step("RandomCrop", size=64, padding=9)],
    "letterbox": [step("Letterbox", size=[70, 120], fill=0), "RandomVerticalFlip"],
    "shift": [
        step("RandomAffine", degrees=0, translate=0.3, scale=[0.8, 1.4]),
        step("Resize", size=80),
    ],
    "timm": [step("TimmRandAugment", ops=["TranslateXRel", "TranslateYRel"], fill=0, op_p=0.8)],
}


@pytest.mark.parametrize("name", RANDOM)
def test_labels_stay_on_their_objects_under_random_steps(manifest, name):
    seen = 0
    for image, target, mask in samples(manifest, RANDOM[name], 5, box_format="xyxy"):
        inner = is_inner(mask, 3)
        colours = np.vstack([COLOURS, np.zeros((252, 3))])
        assert np.abs(image.transpose(1, 2, 0) - colours[mask])[inner].max(initial=0) < 30
        for box, label in zip(target["boxes"], target["labels"], strict=True):
            rows, columns = np.nonzero(mask == label)
            if len(rows):
                seen += 1
                shown = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
                np.testing.assert_allclose(box, shown, atol=1.5)
        if name != "ssd":
            assert set(np.unique(mask)) - {0, 255} <= set(target["labels"])
    assert seen > 20


@pytest.mark.parametrize("name", ["RandAugment", "TrivialAugmentWide", "AutoAugment"])
def test_policies_move_the_labels(manifest, name):
    moved = 0
    for number, (_, target, mask) in enumerate(samples(manifest, [name], 8, box_format="xyxy")):
        moved += (mask != SCENES[number % 8].mask).any()
        assert set(np.unique(mask)) - {0, 255} <= set(target["labels"])
        for (left, top, right, bottom), label in zip(
            target["boxes"], target["labels"], strict=True
        ):
            rows, columns = np.nonzero(mask == label)
            assert ((columns >= left - 2) & (columns <= right + 1)).all()
            assert ((rows >= top - 2) & (rows <= bottom + 1)).all()
    assert moved > 3


@pytest.mark.parametrize("transform", [v2.RandomIoUCrop(), v2.RandomZoomOut(FILL)])
def test_random_crops_and_zooms_are_distributed_as_torchvisions(tmp_path, transform):
    sample, count = SCENES[0], 400
    save(sample.picture, tmp_path / "0.png")
    rows = [{"image": "0.png", "boxes": sample.boxes}] * count
    recipe = v2.Compose([transform, v2.PILToTensor()])
    found = samples(
        write_lines(tmp_path / "a.jsonl", rows), recipe, box_format="xyxy", label_column="none"
    )
    ours = [[*image.shape[1:], len(x["boxes"]), *x["boxes"][0]] for image, x in found]
    torch.manual_seed(0)
    drawn = (by_torchvision([transform], sample) for _ in range(count))
    theirs = [[*image.shape[:2], len(boxes), *boxes[0]] for image, boxes, _, _ in drawn]
    assert stats.ks_2samp(np.array(ours), np.array(theirs)).pvalue.min() > 0.001


def test_photometric_distort_gives_each_order_of_torchvisions(tmp_path):
    picture = scene(24, 32)
    folder = link_copies(save(picture, tmp_path / "images/0.png"), 120)
    distort = v2.RandomPhotometricDistort((1.1, 1.1), (1.4, 1.4), (0.6, 0.6), (0.04, 0.04), p=1)
    torch.manual_seed(0)
    tensor = torch.from_numpy(picture).permute(2, 0, 1)
    theirs = np.unique(np.stack([distort(tensor) for _ in range(200)]), axis=0).astype(int)
    ours = epoch(folder, {"image": v2.Compose([distort, v2.PILToTensor()])})["image"]
    errors = np.abs(ours[:, None] - theirs).mean((2, 3, 4))
    assert errors.min(1).max() < 1
    assert len(set(errors.argmin(1))) == len(theirs) == 12


def test_a_batch_goes_straight_into_torchvisions_detectors(manifest):
    model = detection.ssdlite320_mobilenet_v3_large(num_classes=4, weights_backbone=None)
    steps = [
        v2.RandomIoUCrop(),
        v2.ToImage(),
        v2.ToDtype(torch.float32, True),
        v2.SanitizeBoundingBoxes(),
    ]
    with batchbus.load(
        manifest, v2.Compose(steps), 4, box_format="xyxy", mask_column="none"
    ) as loader:
        images, targets = next(iter(loader))
        assert [len(x) for x in (images, targets)] == [4, 4]
        assert all(loss.isfinite() for loss in model(images, targets).values())


def test_masks_are_padded_with_the_ignore_index_and_lists_on_request(manifest):
    recipe = {"image": {"steps": [], "ignore_index": -100}}
    with batchbus.load(manifest, recipe, 8, pad_value={"image": 0.5}) as loader:
        ((images, masks),) = loader
    with batchbus.load(
        manifest, recipe, 8, box_format="xyxy", fields=("labels",), pad_value={"labels": -1}
    ) as loader:
        ((labels,),) = loader
    for image, mask, row, sample in zip(images, masks, labels, SCENES, strict=True):
        height, width = sample.mask.shape
        assert mask[:height, :width].tolist() == sample.mask.tolist()
        assert (mask == -100).sum() == (image[0] == 0.5).sum() == mask.numel() - height * width
        assert row.tolist() == [*sample.labels, -1, -1, -1][:3]


def test_two_recipes_of_one_server_each_move_their_own_labels(manifest):
    first = [step("RandomRotation", degrees=30)]
    options = {"box_format": "xyxy", "framework": "numpy", "dtype": "uint8"}
    with (
        batchbus.load(manifest, first, 1, **options) as one,
        batchbus.load(manifest, [*first, "RandomHorizontalFlip"], 1, **options) as other,
    ):
        assert one.stats()["pid"] == other.stats()["pid"]
        for batches in zip(one, other, strict=True):
            for (image,), _, (mask,) in batches:
                inner = is_inner(mask) & (mask != 255)
                np.testing.assert_array_equal(image.transpose(1, 2, 0)[inner], COLOURS[mask[inner]])
