"""timm, Albumentations and torchvision. A job's loader stays open while the next one reads."""

import albumentations
import numpy as np
import sides
import timm.data
import torch
from samples import PICTURES, pixels, write_pictures
from sides import describe, samples, scenario
from torch.utils.data import DataLoader, Dataset
from torchvision import datasets, transforms, tv_tensors
from torchvision.transforms import v2

ROOT = sides.FOLDER / "pictures"


def timm_loader(size, **options):
    options = {"is_training": True, "num_workers": 0, "device": torch.device("cpu")} | options
    return timm.data.create_loader(timm.data.ImageDataset(str(ROOT)), size, 8, **options)


def outline(batches):
    return {
        "shapes": [[str(images.dtype), *images.shape] for images, _ in batches],
        "labels": sorted(label for _, labels in batches for label in labels.tolist()),
    }


@scenario
def timm_sweep(share):
    epochs = []
    for size, magnitude in (160, 5), (224, 9):
        loader = share(timm_loader(size, auto_augment=f"rand-m{magnitude}", num_workers=1))
        epochs.append(outline(share.epoch(loader)) | {"length": len(loader)})
    return epochs


@scenario
def timm_magnitudes(share):
    """Black pictures stay black but for SolarizeAdd, which adds a level that its magnitude sets."""
    levels = []
    for magnitude in 2, 9:
        loader = timm_loader(16, auto_augment=f"rand-m{magnitude}-n1-p1.0", color_jitter=None)
        steps = loader.dataset.transform.transforms
        (augment,) = (step for step in steps if isinstance(step, timm.data.RandAugment))
        augment.ops = [op for op in augment.ops if op.name == "SolarizeAdd"]
        steps.insert(0, lambda picture: picture.point(lambda _: 0))
        batches = share.epoch(share(loader))
        levels.append(torch.cat([images for images, _ in batches]).unique().tolist())
    return levels


@scenario
def timm_validation(share):
    prefetching = timm_loader(16, is_training=False)
    unscaled = transforms.Compose([transforms.CenterCrop(16), timm.data.transforms.ToTensor()])
    loaders = prefetching, DataLoader(datasets.ImageFolder(ROOT, unscaled), 8)
    return [describe(share.epoch(share(loader))) for loader in loaders]


@scenario
def timm_progressive_sizes(share):
    schedule = {
        "input_size_choices": [16, 32],
        "batch_size_choices": [6, 4],
        "batch_choice_schedule": "progressive",
        "batch_schedule_epochs": 3,
        "batch_schedule_spread": 0.3,
        "batch_schedule_random_mix": 0,
        "num_batches": 4,
    }
    loader, epochs = share(timm_loader(32, **schedule)), []
    for epoch in range(3):
        loader.batch_sampler.set_epoch(epoch)
        epochs.append(outline(share.epoch(loader)))
    return epochs


@scenario
def timm_replaced_transform(share):
    loader, epochs = share(timm_loader(16, is_training=False)), []
    for size in 16, 24:
        loader.dataset.transform = timm.data.create_transform(size, use_prefetcher=True)
        batches = share.epoch(loader)
        epochs.append([outline(batches), describe(batches)])
    return epochs


def mixing_loader(alpha):
    """A huge alpha mixes half and half, and a tiny one next to nothing."""
    mixup = timm.data.FastCollateMixup(alpha, label_smoothing=0, num_classes=PICTURES)
    return timm_loader(16, collate_fn=mixup)


def mixed_rows(batches):
    return sum(int((targets.amax(1) < 0.75).sum()) for _, targets in batches)


@scenario
def timm_mixup_off(share):
    stopping, mixing = share(mixing_loader(1000)), share(mixing_loader(1000))
    epochs = []
    for epoch in range(2):
        if epoch == 1:
            stopping.mixup_enabled = False
        epochs += [[job.mixup_enabled, mixed_rows(share.epoch(job))] for job in (stopping, mixing)]
    return epochs


@scenario
def timm_mixup_alphas(share):
    return [mixed_rows(share.epoch(share(mixing_loader(alpha)))) for alpha in (1000, 1e-7)]


class Pictures(Dataset):
    def __init__(self, transform):
        self.transform = transform

    def __len__(self):
        return PICTURES

    def __getitem__(self, index):
        return self.transform(pixels(index)), index


class Augmented(Dataset):
    def __init__(self, aug):
        self.aug = aug

    def __len__(self):
        return PICTURES

    def __getitem__(self, index):
        return self.aug(image=pixels(index))["image"], index


class Adapter:
    def __init__(self, pipeline):
        self.pipeline = pipeline

    def __call__(self, picture):
        return self.pipeline(image=picture)["image"]


def flip(p):
    return albumentations.Compose([albumentations.HorizontalFlip(p=p)])


def in_a_lambda(p):
    pipeline = flip(p)
    return Pictures(lambda picture: pipeline(image=picture)["image"])


def random_apply(p):
    return Pictures(v2.Compose([v2.ToImage(), v2.RandomApply([v2.Grayscale(3)], p)]))


@scenario(
    attribute=lambda p: Augmented(flip(p)),
    wrapper=lambda p: Pictures(Adapter(flip(p))),
    closure=in_a_lambda,
    random_apply=random_apply,
)
def another_p(share, dataset_for):
    loaders = (share(DataLoader(dataset_for(p), 8, shuffle=True)) for p in (0.0, 1.0))
    return [samples(share.epoch(loader)) for loader in loaders]


class Grey(Dataset):
    """One picture many times. One step draws from NumPy's generator, and one from Python's."""

    def __init__(self):
        self.noise = albumentations.Compose([albumentations.GaussNoise(p=1)])
        self.warp = albumentations.Compose([albumentations.Affine(rotate=(5, 40), p=1)])

    def __len__(self):
        return 64

    def __getitem__(self, _):
        picture = np.linspace(0.2, 0.8, 768, dtype=np.float32).reshape(16, 16, 3)
        return self.noise(image=picture)["image"], self.warp(image=picture)["image"]


@scenario
def albumentations_draws(share):
    # Unshared workers would each start from a copy of one generator, and repeat its draws.
    loader = share(DataLoader(Grey(), 8, shuffle=True, num_workers=2 * share.is_on))
    rows = samples(share.epoch(loader) + share.epoch(loader))
    return [len(set(column)) for column in zip(*rows, strict=True)]


class Scenes(Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        image = tv_tensors.Image(torch.from_numpy(pixels(index)[:24]).permute(2, 0, 1))
        corners = [[n, index, 5, 7] for n in range(1 + index % 3)]
        boxes = tv_tensors.BoundingBoxes(corners, format="XYWH", canvas_size=(24, 32))
        return image, {"boxes": boxes, "mask": tv_tensors.Mask(image[0] // 64), "id": index}


@scenario(
    lists={"batch_size": 2, "collate_fn": lambda batch: tuple(zip(*batch, strict=True))},
    unbatched={"batch_size": None},
)
def boxes_and_masks(share, options):
    batches = share.epoch(share(DataLoader(Scenes(), **options)))
    flipped = [v2.RandomHorizontalFlip(1)(batch) for batch in batches]
    return {"loaded": describe(batches), "flipped": describe(flipped)}


write_pictures(ROOT)
sides.main()
