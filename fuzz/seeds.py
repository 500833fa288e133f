"""seeds.py TARGET FOLDER: writes small valid files of many kinds, from which fuzzing starts."""

import gzip
import io
import struct
import sys
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import av
import numpy as np
import soundfile  # type: ignore[import-untyped]
from PIL import Image


def _picture(mode: str, width: int = 51, height: int = 37) -> Image.Image:
    coarse = np.random.default_rng(0).integers(0, 256, (6, 9, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((width, height)).convert(mode)


def _saved(picture: Image.Image, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def _jpegs() -> Iterator[bytes]:
    choices: list[dict[str, Any]] = [
        {"quality": 20},
        {"quality": 100, "optimize": True},
        {"progressive": True},
        {"restart_marker_blocks": 2},
    ]
    for options in choices:
        for sampling in ("4:4:4", "4:2:2", "4:2:0"):
            yield _saved(_picture("RGB"), "JPEG", subsampling=sampling, **options)
        for mode in ("L", "CMYK"):
            yield _saved(_picture(mode), "JPEG", **options)
    # Pillow cannot write other samplings. These have as many blocks in a unit, and as many units.
    for written, factors, side in [("4:2:2", 0x12, 32), ("4:2:0", 0x41, 64), ("4:2:0", 0x14, 64)]:
        file = bytearray(_saved(_picture("RGB", side, side), "JPEG", subsampling=written))
        file[file.index(b"\xff\xc0") + 11] = factors
        yield bytes(file)


def _tiled_tiff(tile: bytes, compression: int = 1, planar: int = 1) -> bytes:
    """Pillow writes neither tiles nor planes. All of this file's tiles are the same bytes."""
    tags = {256: 13, 257: 9, 258: 8, 259: compression, 262: 2, 277: 3}
    tags |= {284: planar, 322: 16, 323: 16}
    entries = [struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items()]
    entries += [struct.pack("<HHI4B", 324, 1, 3, 8, 8, 8, 0)]
    entries += [struct.pack("<HHII", 325, 3, 1, len(tile))]
    header = b"II*\0" + struct.pack("<I", 8 + len(tile)) + tile
    return header + struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4)


def guards() -> Iterator[bytes]:
    yield from _jpegs()
    for mode in ("1", "LA", "P", "RGB", "I;16"):
        yield _saved(_picture(mode, 13, 9), "PNG", compress_level=0)
    for mode in ("1", "LA", "P", "RGBA", "CMYK", "YCbCr", "I;16"):
        yield _saved(_picture(mode, 13, 9), "TIFF")
    for compression in ("tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg"):
        yield _saved(_picture("RGB", 20, 24), "TIFF", compression=compression, strip_size=500)
    for compression in ("group3", "group4"):
        yield _saved(_picture("1"), "TIFF", compression=compression)
    yield _saved(_picture("L", 13, 9), "TIFF", big_tiff=True)
    for planar in (1, 2):
        yield _tiled_tiff(bytes(range(256)) * 3, planar=planar)
    yield _tiled_tiff(_saved(_picture("RGB", 16, 16), "WEBP"), compression=50001)
    for lossless in (False, True):
        yield _saved(_picture("RGBA", 20, 24), "WEBP", lossless=lossless)


def _written(kind: str, subtype: str | None = None, samples: int = 2000) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, np.sin(np.arange(samples) / 9) / 2, 1000, subtype, format=kind)
    return file.getvalue()


def _muxed(kind: str, codec: str, **options: str) -> bytes:
    file = io.BytesIO()
    with av.open(file, "w", kind, options={"fflags": "bitexact"}) as container:
        stream: Any = container.add_stream(codec, 8000 if codec != "mpeg4" else 25, options)
        if stream.type == "audio":
            stream.layout = "mono"
            values = (np.arange(14000, dtype="float32")[None] // 1000) / 99
            sound = av.AudioFrame.from_ndarray(values, "flt", "mono")
            sound.rate, sound.pts = 8000, 0
            container.mux(stream.encode(sound))
        else:
            stream.width = stream.height = 16
            for level in range(0, 250, 25):
                picture = np.full((16, 16, 3), level, np.uint8)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode())
    return file.getvalue()


def containers() -> Iterator[bytes]:
    for kind in ("WAV", "RF64", "W64", "AIFF", "AU", "NIST"):
        yield _written(kind, "ULAW")
    yield _written("WAV", "MS_ADPCM")
    yield _written("CAF", "ALAC_16", 200)
    yield _written("FLAC", samples=9000)
    for frame_size in ("200", "576"):
        yield _muxed("flac", "flac", frame_size=frame_size)
    yield b"ID3\4\0\0\0\0\0\1\0" + _written("FLAC") + b"TAG" + bytes(125)
    for kind in ("ipod", "adts", "mpegts", "matroska"):
        yield _muxed(kind, "aac", b="4k")
    yield _muxed("mp3", "libmp3lame", b="8k")
    yield _muxed("ogg", "libopus", b="6k")
    for kind in ("mp4", "avi", "matroska", "mpegts"):
        yield _muxed(kind, "mpeg4", g="4", bf="1")


def decoders() -> Iterator[bytes]:
    yield from containers()
    exif = Image.Exif()
    exif[0x112] = 6
    for kind in ("JPEG", "PNG", "WEBP", "TIFF"):
        yield _saved(_picture("RGB", 13, 9), kind, exif=exif)
    for kind, mode in [("BMP", "P"), ("BMP", "RGB"), ("GIF", "P")]:
        yield _saved(_picture(mode, 13, 9), kind)
    yield _saved(
        _picture("RGB", 13, 9), "WEBP", save_all=True, append_images=[_picture("L", 13, 9)]
    )


def _archive(kind: int, members: dict[str, bytes | tuple[bytes, str]]) -> bytes:
    """A member is its content, or its type and the target of its link."""
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=kind) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
            else:
                member.type, member.linkname = content
                archive.addfile(member)
        return file.getvalue() + bytes(1024)


def tar() -> Iterator[bytes]:
    layouts: list[dict[str, bytes | tuple[bytes, str]]] = [
        {"a.jpg": b"A" * 600, "a.cls": b"1", "b.jpg": b"B", "b.cls": b"0"},
        {"v2.0/take 1.0.jpg": b"A", "é" * 48 + ".seg.png": b"", "v2.0/take 1.0.cls": b"7"},
        {"x": (tarfile.DIRTYPE, ""), "x/a.jpg": b"A", "x/._a.jpg": b"junk", "x/b.jpg": b"B"},
        {"a.jpg": b"A", "b.jpg": (tarfile.LNKTYPE, "a.jpg"), "x/c.jpg": (b"2", "../b.jpg")},
    ]
    for members in layouts:
        for kind in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
            yield _archive(kind, members)
    yield gzip.compress(_archive(tarfile.USTAR_FORMAT, layouts[0]), mtime=0)


def zips() -> Iterator[bytes]:
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2):
        for limit in (1 << 30, 9):  # Past it, sizes and offsets take the form of Zip64.
            file = io.BytesIO()
            with mock.patch("zipfile.ZIP64_LIMIT", limit), zipfile.ZipFile(file, "w") as archive:
                for name in ("cat/", "cat/1.jpg", "dög/2.jpg"):
                    archive.writestr(zipfile.ZipInfo(name), name * 20, method)
            yield file.getvalue()


TARGETS: dict[str, Callable[[], Iterator[bytes]]] = {
    "guards": guards,
    "containers": containers,
    "decoders": decoders,
    "tar": tar,
    "zip": zips,
}

if __name__ == "__main__":
    for number, seed in enumerate(TARGETS[sys.argv[1]]()):
        (Path(sys.argv[2]) / f"seed-{number}").write_bytes(seed)
