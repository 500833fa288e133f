"""Sources of numbered images, in each form, and a way to read them back."""

import io
import struct
import tarfile

import numpy as np
from PIL import Image

import batchbus
from processes import status_of

PLAIN = ("--recipe", "cifar-eval", "--dtype", "uint8", "--size", 4)


def png(number, weight=0):
    """Its first two channels spell the number. The weight is bytes that no decoder reads."""
    file = io.BytesIO()
    Image.new("RGB", (4, 4), (number % 256, number // 256, 0)).save(file, "PNG")
    return file.getvalue() + np.random.default_rng(number).bytes(weight)


def write_tar(path, members):
    with tarfile.open(path, "w:gz" if path.name.endswith("gz") else "w") as tar:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


def write_shards(folder, shards, each, suffix="tar", weight=0):
    for shard in range(shards):
        members = []
        for n in range(shard * each, (shard + 1) * each):
            members += [(f"{n:05}.png", png(n, weight)), (f"{n:05}.cls", b"%d" % shard)]
        write_tar(folder / f"part-{shard:02}.{suffix}", members)


def write_manifest(folder, count, weight=0):
    for number in range(count):
        (folder / f"{number}.png").write_bytes(png(number, weight))
    (folder / "all.csv").write_text(
        "path,label\n" + "".join(f"{n}.png,{n}\n" for n in range(count))
    )


def rows_of(loader):
    rows = []
    for image, *others in loader:
        numbers = (image[:, 0, 0, 0] + 256 * image[:, 1, 0, 0].astype(int)).tolist()
        columns = [each.tolist() if isinstance(each, np.ndarray) else each for each in others]
        rows += zip(numbers, *columns, strict=True) if columns else numbers
    return rows


def consumer(*fields, name="s", **options):
    return batchbus.Consumer(name, 50, framework="numpy", fields=("image", *fields), **options)


def read(*fields, **options):
    """Return an epoch: each image's number, with those fields if there are any."""
    with consumer(*fields, **options) as loader:
        return rows_of(loader)


def counters(name="s"):
    return status_of(name)["counters"]


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 * (crc & 1))
    return crc ^ 0xFFFFFFFF


def set_texts(listing, columns):
    """Append columns of texts to a saved listing. Each replaces an earlier one of its name."""

    def packed(text):
        return struct.pack(">i", len(text)) + text.encode()

    stored = listing.read_bytes()
    checked = stored[12:] + b"".join(
        packed(name) + struct.pack(">Bi", 2, len(texts)) + b"".join(map(packed, texts))
        for name, texts in columns.items()
    )
    listing.write_bytes(stored[:8] + struct.pack("<I", crc32c(checked)) + checked)
