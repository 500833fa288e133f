"""What write.py has the release do, and test_released.py has this checkout go on with.

It runs on both, so it uses only public names and the helpers that the release's tests had.
"""

import itertools
import os
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile
from torch.utils import data

import batchbus
from pictures import save
from sources import png, write_manifest, write_shards, write_tar

HERE = Path(__file__).parent
COUNT = 40
AUGMENTED = ("--recipe", "cifar-train", "--dtype", "uint8", "--size", 8, "--seed", 5)


def write_sources(folder, count):
    """Write that many samples as a folder, a manifest, two tar shards and two Parquet files."""
    for number in range(count):
        (path := folder / f"images/{'ab'[2 * number // count]}").mkdir(parents=True, exist_ok=True)
        (path / f"{number:02}.png").write_bytes(png(number))
    write_manifest(folder, count)
    write_shards(folder, 2, count // 2)
    for part, numbers in enumerate(np.split(np.arange(count), 2)):
        table = pa.table({"image": [png(n) for n in numbers.tolist()], "label": numbers % 2})
        pq.write_table(table, folder / f"train-{part}.parquet", row_group_size=count // 4)


# Loader states. A reader of any kind gives batches of rows, which start with the sample's number.


class PythonReader:
    def __init__(self, loader):
        self.state, self.restore, self._loader = loader.state_dict, loader.load_state_dict, loader

    def begin(self):
        self._batches = iter(self._loader)

    def take(self, count):
        return [
            [[int(n), *(zlib.crc32(x) for x in more)] for n, *more in zip(*batch, strict=True)]
            for batch in itertools.islice(self._batches, count)
        ]


class JavaReader:
    def __init__(self, client):
        self._client = client

    def state(self):
        return self._client.ask("state")

    def restore(self, state):
        self._client.ask("restore", state)

    def begin(self):
        self._client.ask("begin")

    def take(self, count):
        return [[row[::2] for row in batch] for batch in self._client.ask("take", count)]


def _served(language, ranks, folder, fixture):
    """Return the reader of a whole stream, or that of the first of several nodes."""
    options = ("--ranks", ranks) if ranks else ()
    fixture("serve")(folder / "images", *AUGMENTED, *options)
    if language == "java":
        return JavaReader(fixture("client_in")("java").open("s", 4))
    return PythonReader(batchbus.Consumer("s", 4, framework="numpy", fields=("index", "image")))


def _loaded(source, folder, fixture):
    options = {"dtype": "uint8", "size": 8, "framework": "numpy", "fields": ("index", "image")}
    return PythonReader(batchbus.load(f"{folder}/{source}", "cifar-train", 4, seed=5, **options))


def _shared(kind, folder, fixture):
    rows = [(number,) for number in range(COUNT)]
    own, options = data.DataLoader(rows, 4, shuffle=True), {"seed": 5}
    if kind != "alone":
        place = {"RANK": 0, "WORLD_SIZE": 2, "LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1}
        for name, value in place.items():
            fixture("monkeypatch").setenv(name, str(value))
        options["distributed"] = True
    if kind == "sampler":
        own, options = data.DataLoader(rows, 4, sampler=data.DistributedSampler(rows, 2, 0)), {}
    return PythonReader(batchbus.share(own, "s", **options))


READERS = {
    "Consumer": (_served, "python", None),
    "Consumer on a node": (_served, "python", "0/2"),
    "BatchReader": (_served, "java", None),
    "BatchReader on a node": (_served, "java", "0/2"),
    "load of a folder": (_loaded, "images"),
    "load of a manifest": (_loaded, "all.csv"),
    "load of shards": (_loaded, "part-{00..01}.tar"),
    "load of Parquet": (_loaded, "train-{0..1}.parquet"),
    "share": (_shared, "alone"),
    "share on a node": (_shared, "group"),
    "DistributedSampler on a node": (_shared, "sampler"),
}


def open_reader(name, fixture):
    """`fixture` returns the value of a pytest fixture, by its name."""
    write_sources(folder := fixture("tmp_path"), COUNT)
    fixture("stops_streams")
    function, *arguments = READERS[name]
    return function(*arguments, folder, fixture)


# Shards that are sorted by class. The release shuffled them in windows of four.

SORTED_COUNT = 2000
IN_WINDOWS = ("--shuffle", "--shuffle-window", "4K", "--seed", 1)


def write_sorted_shards(folder):
    """Each of the 1,000 classes has two samples, and each of the 400 shards five."""
    for shard, numbers in enumerate(np.split(np.arange(SORTED_COUNT), 400)):
        members = []
        for n in numbers.tolist():
            members += [(f"{n}.png", png(n)), (f"{n}.cls", b"%d" % (n // 2))]
        write_tar(folder / f"{shard:03}.tgz", members)
    return folder


# Recipe files.


def run_recipe(medium, folder):
    """Return the fields that the recipe of that medium makes of three samples."""
    for number in range(3):
        if medium == "image":
            levels = np.arange(30 * 40 * 3).reshape(30, 40, 3) * (3 + number) // 7
            save(levels.astype(np.uint8), folder / f"{number}.png")
        else:
            sweep = np.sin((1 + number) * np.arange(9000) ** 2 / 60_000)
            soundfile.write(folder / f"{number}.wav", sweep / 2, 8000)
    names = {"image": ("image", "small"), "audio": ("audio",)}[medium]
    options = {"seed": 1, "shuffle": False, "framework": "numpy", "fields": names}
    with batchbus.load(folder, HERE / f"{medium}.toml", 3, **options) as loader:
        (batch,) = loader
    return dict(zip(names, batch, strict=True))


# Disk caches. Their keys hold a file's path or URL, so those must be the same in every run. A
# bucket's URL does not name its server, and a path through /proc does not name the working folder.

CWD = "/proc/self/cwd"
DECODED = ("--cache", "decoded", "--cache-in", "disk")
CACHES = {
    "raw": ("s3://data/all.csv",),
    "decoded": ("local.csv", *DECODED),
    "decoded-capped": ("local.csv", *DECODED, "--cache-max-side", 2),
    "tar-index": (CWD + "/part-{00..01}.tar",),
    "tar-index-remote": ("s3://data/part-{00..01}.tar",),
    "parquet-index": (CWD + "/train-{0..1}.parquet",),
    "parquet-index-remote": ("s3://data/train-{0..1}.parquet",),
}


def write_large_photo():
    """Write a JPEG of over a million pixels and its manifest into the working folder."""
    stripes = np.repeat(np.arange(1100 * 3).reshape(1, 1100, 3) * 37 % 256, 1000, 0)
    save(stripes.astype(np.uint8), Path("large.jpg"))
    Path("large.csv").write_text(f"path\n{CWD}/large.jpg\n")
    os.utime("large.jpg", (1, 1))


def enter_bucket(store, monkeypatch):
    """Return the folder that is both the working folder and the bucket `data`."""
    (folder := store.folder / "data").mkdir()
    monkeypatch.chdir(folder)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = dict.fromkeys(["CONFIG_FILE", "SHARED_CREDENTIALS_FILE"], str(folder / "none"))
    for name, value in (settings | {"ENDPOINT_URL": store.url}).items():
        monkeypatch.setenv("AWS_" + name, value)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    return folder


def stamp_of(folder):
    """Return what a listing holds of a folder: its inode, and its change time as Java spells it."""
    seconds, nanoseconds = divmod(folder.stat().st_ctime_ns, 10**9)
    fraction = f".{nanoseconds:09}".rstrip("0").rstrip(".")
    return f"{folder.stat().st_ino}/{np.datetime64(seconds, 's')}{fraction}Z"
