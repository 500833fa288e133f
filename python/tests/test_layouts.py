"""Folders, buckets and archives give what the tools that write them read back."""

import zipfile

import datasets
import pytest
from torchvision.datasets import ImageFolder

import batchbus
from processes import cli
from sources import PLAIN, counters, png, read


def write(folder, *names):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(png(number, 3000))
    return folder


def number_of(image):
    return image.getpixel((0, 0))[0]


def test_a_zip_archive_gives_what_torchvision_reads_once_it_is_unpacked(serve, store, tmp_path):
    names = ["b/2.png", "b/10.PNG", "b/a/1.png", "B/1.jpg", "a b/1.png", "é/ü.png", "猫/🐈.png"]
    folder = write(tmp_path / "pets", *names)
    methods = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2] * 3
    with zipfile.ZipFile(store.folder / "archive.zip", "w") as archive:
        for name, method in zip(names, methods, strict=False):
            archive.write(folder / name, f"pets/{name}", method)
            archive.writestr(f"__MACOSX/pets/{name}", b"junk")
    expected = [(number_of(image), label) for image, label in ImageFolder(folder)]
    for name, root in ("local", store.folder), ("remote", store.url):
        serve(f"{root}/archive.zip", *PLAIN, name=name)
        assert read("label", name=name) == read("label", name=name) == expected
    assert "raw_hits" not in counters("local")
    assert counters("remote")["raw_hits"] >= len(names)


def test_a_damaged_member_of_a_zip_archive_is_a_bad_sample(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "set.zip", "w") as archive:
        for number, name in enumerate(["cat/0.png", "dog/1.png"]):
            archive.writestr(name, png(number, 3000))
    stored = bytearray(path.read_bytes())
    stored[2000] ^= 1  # Among the bytes that no decoder reads.
    path.write_bytes(stored)
    result = cli("check", path)
    assert "set.zip/cat/0.png: it is damaged in the archive" in result.stdout
    assert "1 good, 1 bad" in result.stdout


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_metadata_gives_what_hugging_face_reads(serve, tmp_path, kind):
    folder = write(tmp_path / "set", "x/0.png", "y/1.png", "y/2.png", "y/unnamed.png")
    names = ["y/2.png", "x/0.png", "y/1.png"]
    table = datasets.Dataset.from_dict(
        {"file_name": names, "label": [5, 3, 5], "text": ["two, say", "zero", 'one "1"']}
    )
    {"csv": table.to_csv, "jsonl": table.to_json, "parquet": table.to_parquet}[kind](
        folder / f"metadata.{kind}"
    )
    oracle = datasets.load_dataset(
        "imagefolder", data_dir=str(folder), cache_dir=str(tmp_path / "cache"), split="train"
    )
    server = serve(folder, *PLAIN)
    assert read("label", "text") == [
        (number_of(row["image"]), row["label"], row["text"]) for row in oracle
    ]
    assert "left out 1 image that the metadata has no row for" in server.output


@pytest.mark.usefixtures("stops_streams")
def test_a_job_cannot_validate_on_other_labels_than_it_trains_on(tmp_path):
    training = write(tmp_path / "here/pets", "ant/0.png", "bee/1.png", "cat/2.png")
    validation = write(tmp_path / "there/val", "ant/0.png", "cat/1.png")
    words = '\'cat\' has the label 1 in "val", but 2 in "pets"'
    with batchbus.load(validation, "cifar-eval"), pytest.raises(ValueError, match=words):
        batchbus.load(training, "cifar-eval")
    with pytest.raises(batchbus.Error, match=f"For the same labels, pass --classes {training}"):
        batchbus.load(validation, "cifar-eval")
    with (
        batchbus.load(training, "cifar-eval"),
        batchbus.load(validation, "cifar-eval", classes=training) as loader,
    ):
        assert loader.dataset.targets == [0, 2]


def test_check_starts_with_how_it_understood_the_source(tmp_path):
    folder = write(tmp_path / "set", *(f"digits/{n}/0.png" for n in range(11)), "cover.png")
    result = cli("check", folder)
    assert result.stdout.splitlines()[:5] == [
        "layout:   class folders",
        "media:    the image files",
        f"labels:   the folders in {folder}/digits/",
        "fields:   index, path",
        f"left out: 1 image ({folder}/cover.png) beside the class folders. Move them into one",
    ]
    assert "the class 10 has the label 2" in result.stderr
    assert "--classes" in result.stderr
