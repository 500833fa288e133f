"""Every format gives the right pixels, and every bad file a skip that names it."""

import io
import itertools
import random
import struct
import warnings
import zlib
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image, ImageOps, TiffImagePlugin
from torchvision import transforms

import batchbus
from pictures import noise, save, scene, served
from processes import eventually
from recipes import link_copies

pytestmark = pytest.mark.users_jvm

SIDE = 125  # Not a multiple of any block size.
ORIENTATION = 0x112


@pytest.fixture
def decoded(serve):
    """Serves a flat folder, and returns {file name: pixels}. Squares of `size` are not resized."""

    def read(folder, *options, size=SIDE):
        options = ("--recipe", "cifar-eval", "--size", size, "--dtype", "uint8", *options)
        server = serve(folder, *options, "--max-skipped", 10**6, name=f"s{len(read.servers)}")
        read.servers.append(server)
        names = sorted(path.name for path in folder.iterdir())
        with warnings.catch_warnings(record=True) as read.warnings:
            warnings.simplefilter("always", batchbus.SkippedSampleWarning)
            return {names[index]: image for index, image in served(server).items()}

    read.servers = []
    return read


def as_pillow_reads(path):
    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith("I;16"):  # Pillow would clip.
            upright = Image.fromarray(np.rint(np.asarray(upright) / 257).astype(np.uint8))
        return upright.convert("RGBA" if upright.has_transparency_data else "RGB").convert("RGB")


def difference(ours, theirs):
    return np.abs(ours.astype(int) - np.asarray(theirs))


def encoded(picture, format, **options):
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()


def variants(side):
    """Yield (name, bytes) for each kind of file that Pillow can write."""
    rgb = Image.fromarray(scene(side, side))
    rgba = Image.merge("RGBA", [*rgb.split(), Image.fromarray(noise(side, side)[..., 0])])
    deep = Image.fromarray(np.asarray(rgb.convert("L")).astype(np.uint16) * 257)
    for sampling in ("4:4:4", "4:2:2", "4:2:0"):
        for name, options in {
            "plain": {"quality": 92},
            "coarse": {"quality": 20},
            "finest": {"quality": 100, "optimize": True},
            "progressive": {"quality": 92, "progressive": True},
            "restarts": {"quality": 98, "restart_marker_blocks": 3},
        }.items():
            yield f"{name}-{sampling}.jpg", encoded(rgb, "JPEG", subsampling=sampling, **options)
    yield "noise.jpg", encoded(Image.fromarray(noise(side, side)), "JPEG", quality=100)
    for mode in ("L", "CMYK"):
        yield f"{mode}.jpg", encoded(rgb.convert(mode), "JPEG", quality=98)
    for suffix, modes in {
        "png": ("1", "L", "LA", "P", "RGB", "RGBA"),
        "bmp": ("1", "L", "P", "RGB", "RGBA"),
        "gif": ("L", "P"),
        "tiff": ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK"),
        "webp": ("RGB", "RGBA"),
    }.items():
        for mode in modes:
            yield f"{mode}.{suffix}", encoded((rgba if "A" in mode else rgb).convert(mode), suffix)
    for suffix in ("png", "tiff"):
        yield f"16-bit.{suffix}", encoded(deep, suffix)
    for suffix in ("png", "gif"):
        yield f"see-through.{suffix}", encoded(rgb.convert("P"), suffix, transparency=140)
    for compression in ("tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg", "lzma", "zstd"):
        yield f"{compression}.tif", encoded(rgb, "TIFF", compression=compression)
    yield "fax.tif", encoded(rgb.convert("1"), "TIFF", compression="group4")
    yield "big.tif", encoded(rgb, "TIFF", big_tiff=True)
    yield "lossless.webp", encoded(rgb, "WEBP", lossless=True)
    for suffix in ("webp", "gif", "tiff", "png"):
        frames = {"save_all": True, "append_images": [ImageOps.invert(rgb)]}
        yield f"animated.{suffix}", encoded(rgb, suffix, **frames)
    yield "really-a-png.JPG", encoded(rgb, "PNG")
    yield "really-a-jpeg.PnG", encoded(rgb, "JPEG")
    yield "trailer.jpg", encoded(rgb, "JPEG", quality=95) + b"\0" * 999


def write_all(files, folder):
    folder.mkdir()
    for name, content in files:
        (folder / name).write_bytes(content)
    return folder


def test_every_kind_of_file_gives_the_pixels_that_pillow_gives(decoded, tmp_path):
    folder = write_all(variants(SIDE), tmp_path / "images")
    images = decoded(folder)
    errors = {
        p.name: difference(images[p.name], as_pillow_reads(p)).max() for p in folder.iterdir()
    }
    # Inks may round the other way.
    assert {name: error for name, error in errors.items() if error > ("CMYK" in name)} == {}


def webp_tiff(picture, across, down, *, tiled):
    """Pillow cannot write it. Tiles are all of one size, and the last strip is shorter."""
    parts = []
    for top, left in itertools.product(range(0, SIDE, down), range(0, SIDE, across)):
        bottom = top + down if tiled else min(top + down, SIDE)
        part = picture.crop((left, top, left + across, bottom))
        parts.append(encoded(part, "WEBP", lossless=True))
    sizes = [len(part) for part in parts]
    starts = list(itertools.accumulate(sizes, initial=8))
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags.update({256: SIDE, 257: SIDE, 258: (8, 8, 8), 259: 50001, 262: 2, 277: 3})
    if tiled:
        tags.update({322: across, 323: down, 324: starts[:-1], 325: sizes})
        return b"II*\0" + struct.pack("<I", starts[-1]) + b"".join(parts) + tags.tobytes(starts[-1])
    # Pillow takes the places of strips as counted from the end of the tags.
    tags.update({273: [start - 8 for start in starts[:-1]], 278: down, 279: sizes})
    return b"II*\0\x08\0\0\0" + tags.tobytes(8) + b"".join(parts)


def test_tiffs_of_webp_strips_and_tiles_give_their_pixels(decoded, tmp_path):
    picture = Image.fromarray(scene(SIDE, SIDE))
    strips = webp_tiff(picture, SIDE, 48, tiled=False)
    files = {
        "strips.tif": strips,
        "tiles.tif": webp_tiff(picture, 48, 32, tiled=True),
        "cut.tif": strips[:-20],
    }
    images = decoded(write_all(files.items(), tmp_path / "images"))
    errors = {name: difference(image, picture).max() for name, image in images.items()}
    assert errors == {"strips.tif": 0, "tiles.tif": 0}


def tiled_tiff(pixels, alpha_kind):
    """Its one tile is wider than the picture."""
    channels = pixels.shape[2]
    tile = np.pad(pixels, [(0, 128 - SIDE), (0, 128 - SIDE), (0, 0)]).tobytes()
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags.update({256: SIDE, 257: SIDE, 258: (8,) * channels, 262: channels // 2, 277: channels})
    tags.update({322: 128, 323: 128, 324: 8, 325: len(tile), 338: alpha_kind})
    return b"II*\0" + struct.pack("<I", 8 + len(tile)) + tile + tags.tobytes(8 + len(tile))


def test_tiled_tiffs_with_alpha_give_the_pixels_that_pillow_gives(decoded, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (SIDE, SIDE, 4), np.uint8)
    files = {
        "grey.tif": tiled_tiff(pixels[..., :2], 2),
        "plain.tif": tiled_tiff(pixels, 2),
        "premultiplied.tif": tiled_tiff(pixels, 1),
    }
    folder = write_all(files.items(), tmp_path / "images")
    errors = {
        n: difference(i, as_pillow_reads(folder / n)).max() for n, i in decoded(folder).items()
    }
    assert errors == dict.fromkeys(files, 0)


@pytest.mark.parametrize("kind", ["png", "exif", "jpeg", "webp", "gif", "tiff", "bmp"])
def test_real_files_of_every_format_agree_with_pillow(decoded, data, kind):
    folder = data / "formats" / kind
    images = decoded(folder, size=32)
    fit = transforms.Compose([transforms.Resize(32), transforms.CenterCrop(32)])
    for path in folder.iterdir():
        # Pillow cannot read that layout of the picture which rgb24.bmp holds too.
        oracle = folder / "rgb24.bmp" if path.name == "rgb32bf.bmp" else path
        error = difference(images[path.name], fit(as_pillow_reads(oracle)))
        assert error.max() <= 2, path.name


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff"])
def test_pictures_are_turned_upright_before_they_are_cropped(decoded, tmp_path, suffix):
    for tag in range(1, 9):
        exif = Image.Exif()
        exif[ORIENTATION] = tag
        # Cropping 35 to 32 leaves a different margin on each side.
        save(scene(32, 35), tmp_path / f"images/{tag}.{suffix}", exif=exif)
    upright, stored = (decoded(tmp_path / "images", *o, size=32) for o in [(), ["--ignore-exif"]])
    original = as_pillow_reads(tmp_path / f"images/1.{suffix}")
    for tag in range(1, 9):
        original.getexif()[ORIENTATION] = tag
        expected = transforms.CenterCrop(32)(ImageOps.exif_transpose(original))
        assert difference(upright[f"{tag}.{suffix}"], expected).max() == 0, tag
        assert (stored[f"{tag}.{suffix}"] == upright[f"1.{suffix}"]).all()


@pytest.mark.parametrize("recipe", ["imagenet-train", "imagenet-eval", "cifar-train"])
def test_one_pixel_wide_and_fifty_megapixel_images_keep_their_colour(serve, tmp_path, recipe):
    sizes = [(1, 1), (1, 5000), (5000, 1), (2, 3), (8660, 5774)]
    for number, size in enumerate(sizes):
        for suffix in ("jpg", "png"):
            picture = Image.new("RGB", size, (200, 100, 50))
            save(picture, tmp_path / f"images/{number}.{suffix}", compress_level=1)
    images = served(
        serve(tmp_path / "images", "--recipe", recipe, "--size", 32, "--dtype", "uint8")
    )
    assert len(images) == 2 * len(sizes)
    for image in images.values():
        assert difference(image[4:-4, 4:-4], [200, 100, 50]).max() <= 1


def test_the_memory_of_large_photos_is_given_back(serve, tmp_path):
    file = save(Image.new("L", (8000, 6000)), tmp_path / "images/0.jpg")
    server = serve(link_copies(file, 4), "--recipe", "imagenet-eval", "--size", 8, "--threads", 4)
    assert len(served(server)) == 4
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    peak = 1024 * int(status.partition("VmHWM:")[2].split()[0])
    eventually(lambda: psutil.Process(server.process.pid).memory_info().rss < peak - 100e6)


def png_claiming(width, height):
    content = bytearray(encoded(Image.new("RGB", (8, 8)), "PNG"))
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return content


def test_each_bad_file_is_skipped_with_its_name_and_the_reason(decoded, tmp_path):
    picture = Image.fromarray(scene(SIDE, SIDE))
    jpeg, bmp, gif = (encoded(picture, format, quality=95) for format in ("JPEG", "BMP", "GIF"))
    frame = jpeg.index(b"\xff\xc0") + 5
    bad = {
        "empty.jpg": (b"", "the file is empty"),
        "page.jpg": (b"<html>404</html>", "it is not a JPEG, PNG"),
        "netpbm.ppm": (encoded(picture, "PPM"), "it is not a JPEG, PNG"),
        "cut.jpg": (jpeg[:-200], "the JPEG is cut off"),
        "hollow.jpg": (jpeg[:2000] + jpeg[-4000:], "premature end"),
        "header.jpg": (jpeg[:100], "cut off within its header"),
        "huge.jpg": (jpeg[:frame] + b"\xff" * 4 + jpeg[frame + 4 :], "claims 65535 x 65535"),
        "huge.png": (png_claiming(2**32 - 1, 2**32 - 1), "claims 4294967295 x 4294967295"),
        "large.png": (png_claiming(14_000, 14_000), "cannot decode the PNG"),
        "flat.png": (png_claiming(0, 8), "claims 0 x 8"),
        "huge.bmp": (bmp[:18] + struct.pack("<ii", 30_000, 30_000) + bmp[26:], "30000|BMP"),
        "huge.gif": (gif[:6] + b"\xff" * 4 + gif[10:], "claims 65535 x 65535"),
        "float.tif": (encoded(picture.convert("F"), "TIFF"), "floating-point"),
    }
    folder = write_all([("good.jpg", jpeg), *((n, c) for n, (c, _) in bad.items())], tmp_path / "x")
    (folder / "dangling.jpg").symlink_to("nowhere")
    with (folder / "giant.jpg").open("wb") as file:
        file.truncate(2 << 30)
    reasons = {name: reason for name, (_, reason) in bad.items()}
    reasons |= {"dangling.jpg": "broken link", "giant.jpg": "the limit is 1.0 GiB"}

    assert list(decoded(folder)) == ["good.jpg"]
    messages = [str(warning.message) for warning in decoded.warnings]
    for name, reason in reasons.items():
        (message,) = (message for message in messages if f"{folder / name}: " in message)
        assert any(words in message for words in reason.split("|")), message
    assert {warning.filename.rsplit("/")[-1] for warning in decoded.warnings} == {"pictures.py"}
    assert decoded.servers[0].status()["skipped"] == len(reasons)


def test_a_file_cut_off_anywhere_is_skipped_or_else_whole(decoded, tmp_path):
    generator = random.Random(1)
    files = []
    for name, content in variants(SIDE):
        lengths = {len(content) - lost for lost in (0, 1, 2, 5, 30)}
        lengths |= {generator.randrange(len(content)) for _ in range(12)}
        files += [(f"{len(content) - length}~{name}", content[:length]) for length in lengths]
    images = decoded(write_all(files, tmp_path / "images"))
    assert images.keys() >= {name for name, _ in files if name.startswith("0~")}
    assert len(images) < len(files) / 2
    wrong = [n for n, image in images.items() if (image != images[f"0~{n.split('~')[1]}"]).any()]
    assert wrong == []


def test_a_jpeg_without_its_end_marker_is_read_only_if_it_is_whole(decoded, tmp_path):
    files = []
    for name, content in variants(SIDE):
        if content.endswith(b"\xff\xd9") and name.endswith(".jpg"):
            data, last_scan = content[:-2], content.rindex(b"\xff\xda")
            # A last byte of zero may as well be padding, so such a file counts as cut off.
            kind = "cut" if data[-1] == 0 and data[-2] != 0xFF else "whole"
            files.append((f"marked~{name}", content))
            for number, padding in enumerate([b"", bytes(2), bytes(50_000), b"\xff" * 999]):
                files.append((f"{kind}{number}~{name}", data + padding))
                for end in (len(data) - 2, len(data) - 30, len(data) // 2, last_scan):
                    files.append((f"cut{number}-{end}~{name}", data[:end] + padding))
            files.append((f"cut-page~{name}", data[:-300] + b"<html>Timed out</html>" * 999))
    images = decoded(write_all(files, tmp_path / "images"), size=16)
    assert images.keys() == {name for name, _ in files if not name.startswith("cut")}
    assert sum(name.startswith("whole") for name in images) > 60
    for name, image in images.items():
        assert (image == images[f"marked~{name.split('~')[1]}"]).all(), name


def test_no_damage_to_a_file_ends_the_server(decoded, tmp_path):
    generator = random.Random(2)
    files = []
    for name, content in variants(SIDE):
        for number in range(40):
            damaged = bytearray(content)
            reach = len(content) if number % 2 else min(len(content), 700)  # Often the header.
            for _ in range(generator.randint(1, 4)):
                damaged[generator.randrange(reach)] = generator.choice(
                    [0, 255, generator.randrange(256)]
                )
            files.append((f"{number}-{name}", damaged))
    images = decoded(write_all(files, tmp_path / "images"), size=16)
    status = decoded.servers[0].status()
    assert status["skipped"] > 100
    assert len(images) + status["skipped"] == len(files)


@pytest.mark.parametrize(
    ("good", "bad", "options", "message"),
    [
        (1, 101, (), r"over the limit of 100 bad samples\..*raise --max-skipped"),
        (9, 3, ("--max-skipped", 2), "over the limit of 2 bad samples"),
        (0, 3, (), "every sample is bad"),
    ],
)
@pytest.mark.filterwarnings("ignore::batchbus.SkippedSampleWarning")
def test_too_many_bad_files_fail_the_stream(serve, tmp_path, good, bad, options, message):
    jpeg = encoded(Image.new("RGB", (8, 8)), "JPEG")
    files = [(f"{number}.jpg", jpeg * (number < good)) for number in range(good + bad)]
    server = serve(write_all(files, tmp_path / "images"), "--size", 8, *options)
    with pytest.raises(batchbus.StreamFailed, match=message):
        served(server)
    assert server.wait() == 1
