"""One of two jobs of a sweep. They are started separately, and only their options differ."""

import argparse
import os
import shlex
import struct

import albumentations
import datasets
import h5py
import numpy as np
import samples
import sides
import timm.data
import torch
import torchvision
import transformers
import webdataset
from albumentations.pytorch import ToTensorV2
from samples import PICTURES, pixels
from sides import FOLDER, scenario
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms
from torchvision.transforms import v2

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float)
parser.add_argument("--log-dir")
parser.add_argument("--rank", type=int)
parser.add_argument("--label-shift", type=int)
parser.add_argument("--size", type=int, default=16)
parser.add_argument("--max-length", type=int, default=8)
args = parser.parse_args(shlex.split(os.environ["JOB_OPTIONS"]))
IS_FIRST = sides.NUMBER == 0


def write_data():
    samples.write_pictures(FOLDER / "pictures")
    samples.write_shards(FOLDER)
    arrays = np.stack([pixels(index) for index in range(PICTURES)])
    np.save(FOLDER / "pictures.npy", arrays)
    with h5py.File(FOLDER / "pictures.h5", "w") as file:
        file["pictures"] = arrays
    (FOLDER / "MNIST/raw").mkdir(parents=True)
    for split in "train", "t10k":
        images = struct.pack(">4I", 0x803, PICTURES, 32, 32) + arrays[..., 0].tobytes()
        labels = struct.pack(">2I", 0x801, PICTURES) + bytes(range(PICTURES))
        (FOLDER / f"MNIST/raw/{split}-images-idx3-ubyte").write_bytes(images)
        (FOLDER / f"MNIST/raw/{split}-labels-idx1-ubyte").write_bytes(labels)
    texts = [samples.sentence(index, 1 + index % 9) for index in range(PICTURES)]
    table = datasets.Dataset.from_dict({"text": texts, "label": range(PICTURES)})
    table.save_to_disk(FOLDER / "texts")
    samples.bert_tokenizer().save_pretrained(FOLDER / "tokenizer")


def shuffled(dataset, **options):
    return DataLoader(dataset, 8, shuffle=True, **options)


class Photos(torchvision.datasets.ImageFolder):
    def __init__(self, args):
        steps = [transforms.RandomResizedCrop(args.size), transforms.RandAugment()]
        super().__init__(FOLDER / "pictures", transforms.Compose([*steps, transforms.ToTensor()]))
        self.args = args


def image_folder(_):
    return shuffled(Photos(args), num_workers=1)


def in_memory(_):
    steps = [v2.ToImage(), v2.RandomCrop(args.size), v2.ToDtype(torch.float32, scale=True)]
    dataset = torchvision.datasets.MNIST(FOLDER, transform=v2.Compose(steps))
    dataset.args = args
    return shuffled(dataset)


def timm_loader(_):
    dataset = timm.data.create_dataset("", str(FOLDER / "pictures"), is_training=True)
    dataset.args = args
    options = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "is_training": True}
    return timm.data.create_loader(dataset, args.size, 8, device=torch.device("cpu"), **options)


def mapped_texts(share):
    """The first job's map changes its tokenizer's truncation. The second only reads the cache."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(FOLDER / "tokenizer")
    limit, calls = args.max_length, FOLDER / "calls"

    def encode(rows):
        (calls / str(os.getpid())).touch()
        return tokenizer(rows["text"], truncation=True, max_length=limit)

    calls.mkdir(exist_ok=True)
    if not IS_FIRST:
        share.meet()
    dataset = datasets.load_from_disk(FOLDER / "texts")
    dataset = dataset.map(encode, batched=True, remove_columns="text")
    if IS_FIRST:
        share.meet()
    assert tokenizer.is_fast
    assert (calls / str(os.getpid())).exists() == IS_FIRST
    return shuffled(dataset, collate_fn=transformers.DataCollatorWithPadding(tokenizer))


class Tokenize:
    def __init__(self, args):
        self.args = args
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(FOLDER / "tokenizer")

    def __call__(self, rows):
        texts, labels = [row["text"] for row in rows], [row["label"] for row in rows]
        options = {"padding": "max_length", "truncation": True, "return_tensors": "pt"}
        batch = self.tokenizer(texts, max_length=self.args.max_length, **options)
        return batch["input_ids"], torch.tensor(labels)


def tokenizing_collator(_):
    loader = shuffled(datasets.load_from_disk(FOLDER / "texts"), collate_fn=Tokenize(args))
    if IS_FIRST:
        next(iter(loader))
    return loader


def shards(_):
    dataset = webdataset.WebDataset(samples.shards(FOLDER), shardshuffle=4).shuffle(8)
    pairs = dataset.decode("torchrgb").to_tuple("png", "cls")
    return DataLoader(pairs.map_tuple(lambda image: image[:, : args.size], int), 8)


class Configured(Dataset):
    def __init__(self, args):
        self.args = args

    def __len__(self):
        return PICTURES


class Augmented(Configured):
    def __init__(self, args):
        super().__init__(args)
        colours = [albumentations.ColorJitter(), albumentations.GaussNoise()]
        crop = albumentations.RandomCrop(args.size, args.size)
        steps = [crop, albumentations.OneOf(colours), albumentations.Normalize(), ToTensorV2()]
        self.aug = albumentations.Compose(steps)

    def __getitem__(self, index):
        return self.aug(image=pixels(index))["image"], index


class Hdf5(Configured):
    def __init__(self, args):
        super().__init__(args)
        self.path, self.file = FOLDER / "pictures.h5", None

    def __getitem__(self, index):
        if self.file is None:
            self.file = h5py.File(self.path)
        return self.file["pictures"][index, : self.args.size], index


class MemoryMap(Configured):
    def __init__(self, args):
        super().__init__(args)
        self.path, self.array = FOLDER / "pictures.npy", None

    def __getitem__(self, index):
        if self.array is None:
            self.array = np.load(self.path, mmap_mode="r")
        return np.array(self.array[index, : self.args.size]), index


class Shifted(Configured):
    def __getitem__(self, index):
        return pixels(index), index + self.args.label_shift


def touched_by_the_first(kind):
    def make(_):
        dataset = kind(args)
        if IS_FIRST:
            dataset[0]
        return shuffled(dataset)

    return make


@scenario(
    image_folder=image_folder,
    in_memory=in_memory,
    timm=timm_loader,
    mapped_texts=mapped_texts,
    tokenizing_collator=tokenizing_collator,
    webdataset=shards,
    albumentations=touched_by_the_first(Augmented),
    hdf5=touched_by_the_first(Hdf5),
    memory_map=touched_by_the_first(MemoryMap),
    shifted=lambda _: shuffled(Shifted(args)),
)
def two_epochs(share, make):
    loader, epochs = share(make(share)), []
    for _ in range(2):
        share.meet()
        rows = []
        for batch in loader:
            if isinstance(batch, transformers.BatchEncoding):
                lengths = batch["attention_mask"].sum(1).tolist()
                rows += zip(batch["labels"].tolist(), lengths, strict=True)
            else:
                rows += [(label, str(batch[0].shape)) for label in batch[1].tolist()]
        epochs.append(sorted(rows))
        share.meet()
        share.note_stream(loader)
    share.meet()
    return epochs


sides.once(write_data)
sides.main()
