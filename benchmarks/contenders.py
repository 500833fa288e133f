"""Every loader of the comparison, on one recipe: a random crop, a flip, normalised floats."""

import http.client
import importlib
import itertools
import math
import os
import random
import subprocess
import threading
import urllib.parse
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, Subset
from torchvision import datasets, io
from torchvision.transforms import v2

import batchbus
from job import open_dataset

SIZE = 224
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
_ROOT = Path(__file__).resolve().parents[1]
_FETCHERS = 96

Batches = Iterable[Any]  # Each starts with its inputs.


@dataclass(frozen=True)
class Order:
    """What one job asks of its loader."""

    source: Path  # A folder of classes. Its other forms lie beside it.
    batch_size: int
    workers: int
    subset: list[int] | None = None
    url: str = ""  # Of a manifest of the same files.
    options: dict[str, Any] = field(default_factory=dict)


_ON_TENSORS = v2.Compose([v2.RandomResizedCrop(SIZE), v2.RandomHorizontalFlip()])
_SCALE = 1 / (255 * torch.tensor(STD).view(3, 1, 1))
_BIAS = -(torch.tensor(MEAN) / torch.tensor(STD)).view(3, 1, 1)


def _augmented(data: bytes) -> Any:
    """torchvision's fastest route: its own decoder, and bytes for as long as possible."""
    return _ON_TENSORS(io.decode_image(torch.frombuffer(bytearray(data), dtype=torch.uint8), "RGB"))


def _augmented_file(path: str) -> Any:
    return _augmented(Path(path).read_bytes())


def _normalised(batches: Batches) -> Iterator[Any]:
    """Bytes cross between processes more cheaply than floats, so the job converts them."""
    buffer = torch.empty(0)
    for images, *_ in batches:
        if buffer.shape != images.shape:
            buffer = torch.empty_like(images, dtype=torch.float32)
        yield (buffer.copy_(images).mul_(_SCALE).add_(_BIAS),)


def _endless(loader: Batches) -> Iterator[Any]:
    return itertools.chain.from_iterable(itertools.repeat(loader))


def _files(order: Order) -> list[str]:
    return sorted(map(str, order.source.glob("*/*")))


def _loader(dataset: Any, order: Order, workers: int = 0, shuffle: bool = True) -> Any:
    return DataLoader(
        dataset if order.subset is None else Subset(dataset, order.subset),
        order.batch_size,
        shuffle=shuffle,
        num_workers=workers or order.workers,
        persistent_workers=True,
        multiprocessing_context="fork",
    )


def _standard(order: Order) -> Batches:
    kind = order.options.get("route", "dataloader")
    return _endless(_loader(open_dataset(kind, str(order.source), SIZE), order, workers=2))


def _tuned_loader(order: Order) -> Any:
    dataset = (
        _Remote(order) if order.url else datasets.ImageFolder(order.source, loader=_augmented_file)
    )
    return _loader(dataset, order)


class _Remote(Dataset[tuple[Any, int]]):
    """Fetches a batch's files all at once, on connections that it keeps."""

    def __init__(self, order: Order) -> None:
        self._host = urllib.parse.urlsplit(order.url).netloc
        self._paths = ["/" + os.path.relpath(file, order.source.parent) for file in _files(order)]
        self._own = threading.local()
        self._pool: ThreadPoolExecutor | None = None

    def __len__(self) -> int:
        return len(self._paths)

    def __getitems__(self, numbers: list[int]) -> list[tuple[Any, int]]:
        self._pool = self._pool or ThreadPoolExecutor(_FETCHERS)
        return [(_augmented(data), 0) for data in self._pool.map(self._fetch, numbers)]

    def _fetch(self, number: int) -> bytes:
        if not hasattr(self._own, "connection"):
            self._own.connection = http.client.HTTPConnection(self._host)
        self._own.connection.request("GET", self._paths[number])
        return bytes(self._own.connection.getresponse().read())


def _webdataset(order: Order) -> Batches:
    shards = sorted(map(str, order.source.with_name("shards").glob("*.tar")))
    samples = importlib.import_module("webdataset").WebDataset(shards, shardshuffle=len(shards))
    samples = samples.shuffle(1000).to_tuple("jpg", "cls").map_tuple(_augmented, int)
    return _normalised(_endless(_loader(samples, order, shuffle=False)))


def _dali(order: Order) -> Batches:
    dali = importlib.import_module("nvidia.dali")
    pipeline = dali.Pipeline(order.batch_size, order.workers, device_id=None)
    with pipeline:
        files, _ = dali.fn.readers.file(file_root=str(order.source), shuffle_after_epoch=True)
        images = dali.fn.decoders.image_random_crop(files, device="cpu", random_area=[0.08, 1])
        images = dali.fn.resize(images, size=[SIZE, SIZE], antialias=True)
        mean, std = ([255 * each for each in values] for values in (MEAN, STD))
        flips = dali.fn.random.coin_flip()
        pipeline.set_outputs(
            dali.fn.crop_mirror_normalize(images, mean=mean, std=std, mirror=flips)
        )
    while True:
        yield (torch.from_numpy(np.asarray(pipeline.run()[0].as_tensor())),)


def _crop(width: int, height: int) -> str:
    """RandomResizedCrop's box, as FFmpeg spells it."""
    for _ in range(10):
        area = width * height * random.uniform(0.08, 1)
        ratio = math.exp(random.uniform(math.log(3 / 4), math.log(4 / 3)))
        across, down = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if 0 < across <= width and 0 < down <= height:
            left, top = random.randint(0, width - across), random.randint(0, height - down)
            return f"{across}:{down}:{left}:{top}"
    return f"{width}:{height}"


def _spdl(order: Order) -> Batches:
    media, files = importlib.import_module("spdl.io"), _files(order)

    def decode(path: str) -> Any:
        packets = media.demux_image(path)
        steps = f"crop={_crop(packets.width, packets.height)},scale={SIZE}:{SIZE}:flags=bilinear"
        steps += random.choice(["", ",hflip"]) + ",format=rgb24"
        return media.decode_packets(packets, filter_desc=steps)

    def collate(frames: list[Any]) -> tuple[Any]:
        return (media.to_torch(media.convert_frames(frames)).permute(0, 3, 1, 2),)

    builder = importlib.import_module("spdl.pipeline").PipelineBuilder()
    builder.add_source(file for _ in itertools.count() for file in random.sample(files, len(files)))
    builder.pipe(decode, concurrency=order.workers).aggregate(order.batch_size).pipe(collate)
    pipeline = builder.add_sink(3).build(num_threads=order.workers + 1)
    with pipeline.auto_stop():
        yield from _normalised(pipeline.get_iterator(timeout=120))


def _grain(order: Order) -> Batches:
    grain = importlib.import_module("grain")
    samples = grain.MapDataset.source(_files(order)).shuffle(random.getrandbits(31)).repeat()
    reading = grain.ReadOptions(order.workers, prefetch_buffer_size=2 * order.batch_size)
    batches = (
        samples.map(_augmented_file)
        .to_iter_dataset(reading)
        .batch(order.batch_size, batch_fn=torch.stack)
    )
    return _normalised((images,) for images in batches)


def write_ffcv(source: Path) -> None:
    """FFCV reads only its own file, into which the photos are encoded again at full size."""
    fields = importlib.import_module("ffcv.fields")
    columns = {"image": fields.RGBImageField("jpg"), "label": fields.IntField()}
    writer = importlib.import_module("ffcv.writer").DatasetWriter(f"{source}.beton", columns)
    writer.from_indexed_dataset(datasets.ImageFolder(source))


def _ffcv(order: Order) -> Batches:
    ffcv, steps, decoders = (
        importlib.import_module(f"ffcv{part}") for part in ("", ".transforms", ".fields.decoders")
    )
    image = [decoders.RandomResizedCropRGBImageDecoder((SIZE, SIZE)), steps.RandomHorizontalFlip()]
    scaling = steps.NormalizeImage(255 * np.array(MEAN), 255 * np.array(STD), np.float32)
    pipelines = {
        "image": [*image, scaling, steps.ToTensor(), steps.ToTorchImage()],
        "label": [decoders.IntDecoder()],
    }
    shuffled = ffcv.loader.OrderOption.RANDOM
    return _endless(
        ffcv.Loader(
            f"{order.source}.beton",
            order.batch_size,
            order.workers,
            order=shuffled,
            pipelines=pipelines,
        )
    )


def djl_class_path(scratch: Path) -> str:
    subprocess.run([_ROOT / "examples/djl/run", "--build"], check=True)
    copying = [
        "dependency:copy",
        "-Dartifact=ai.djl:basicdataset:0.36.0",
        f"-DoutputDirectory={scratch}",
    ]
    subprocess.run(
        [_ROOT / "mvnw", "--quiet", "--batch-mode", "--non-recursive", *copying],
        cwd=_ROOT,
        check=True,
        capture_output=True,
    )
    return f"{_ROOT}/examples/djl/target/lib/*:{scratch}/*"


def _djl(order: Order) -> Batches:
    """The job is a Java program, which prints a line for each batch."""
    command = [
        f"{os.environ['JAVA_HOME']}/bin/java",
        "--enable-native-access=ALL-UNNAMED",
        "-XX:+UseSerialGC",
        "-Xmx1g",
    ]
    command += ["-cp", order.options["class_path"], f"{_ROOT}/benchmarks/DjlJob.java"]
    command += [str(order.source), str(order.batch_size), str(order.workers)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as java:
        yield from ((torch.empty(int(line), 1),) for line in java.stdout or ())


def _ports(order: Order) -> tuple[int, int, tuple[int, int]]:
    data, acks, out, back = order.options["ports"]
    return data, acks, (out, back)


def produce_for_tensorsocket(order: Order) -> None:
    module: Any = importlib.import_module("tensorsocket.producer")
    module.LOCALHOST = "tcp://127.0.0.1"  # It would take pickles on every interface.
    # On a CPU it pickles all of a producer batch with each part of it, so a small one is fastest.
    producer = module.TensorProducer(_tuned_loader(order), *_ports(order), producer_batch_size=2)
    for _ in _endless(producer):
        pass


def _tensorsocket(order: Order) -> Batches:
    consumer = importlib.import_module("tensorsocket.consumer").TensorConsumer
    return _normalised(_endless(consumer(*_ports(order), batch_size=order.batch_size)))


def _load(order: Order) -> Batches:
    options = {"recipe": "imagenet-train", "subset": order.subset, **order.options}
    return _endless(
        batchbus.load(order.url or order.source, batch_size=order.batch_size, **options)
    )


def _share(order: Order) -> Batches:
    """The same tuned DataLoader as tensorsocket's, with the job's own conversion."""
    return _normalised(_endless(batchbus.share(_tuned_loader(order), "bench")))


# Each with the module that a job imports before its clock starts.
CONTENDERS: dict[str, tuple[Callable[[Order], Batches], str]] = {
    "Batchbus": (_load, "batchbus"),
    "Batchbus share": (_share, "batchbus"),
    "DataLoader": (_standard, "torch"),
    "DataLoader v2": (lambda order: _normalised(_endless(_tuned_loader(order))), "torch"),
    "DALI": (_dali, "nvidia.dali"),
    "SPDL": (_spdl, "spdl.pipeline"),
    "Grain": (_grain, "grain"),
    "webdataset": (_webdataset, "webdataset"),
    "FFCV": (_ffcv, "ffcv"),
    "DJL": (_djl, "torch"),
    "tensorsocket": (_tensorsocket, "tensorsocket"),
}
