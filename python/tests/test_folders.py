"""Which files are samples, and what their numbers and labels are."""

import os
import unicodedata

import pytest
from PIL import Image
from torchvision import datasets

import batchbus
from pictures import save
from processes import cli, eventually


def make(folder, *names):
    """Write images whose red is their place among the names."""
    for number, name in enumerate(names):
        save(Image.new("RGB", (4, 4), (number, 0, 0)), folder / name, format="PNG")
    return folder


@pytest.fixture
def samples(serve):
    """Serves a folder, and returns the (red, label) of each sample in order."""

    def read(folder, *options, **more):
        read.server = serve(folder, "--recipe", "cifar-eval", "--dtype", "uint8", *options, **more)
        with batchbus.Consumer(
            "s", framework="numpy", fields=("image", "label", "index")
        ) as loader:
            rows = [
                (int(x[0, 0, 0, 0]), int(label[0]), int(index[0])) for x, label, index in loader
            ]
        assert [index for _, _, index in rows] == list(range(len(rows)))
        return [row[:2] for row in rows]

    return read


def test_samples_are_numbered_as_torchvision_numbers_them_in_any_locale(samples, tmp_path):
    names = ["b/2.png", "b/10.png", "b/Z.PNG", "b/a/1.png", "b/a-x/1.png", "b/a/c/1.png", "B/1.jpg"]
    names += ["b/z.png", "a b/1.png", "a/1.png", "10/1.png", "9/1.png", "é/ü.png", "猫/🐈.png"]
    names += ["猫/\uff21.png", os.fsdecode(b"b/latin\xe9.png")]
    folder = make(tmp_path / "données", *names)
    expected = [(image.getpixel((0, 0))[0], label) for image, label in datasets.ImageFolder(folder)]
    assert samples(folder, env={**os.environ, "LC_ALL": "C", "LANG": "C"}) == expected
    assert len(expected) == len(names)


def test_junk_pipes_and_loops_are_never_classes_or_samples(samples, tmp_path):
    junk = ["__MACOSX/cat/._1.png", ".ipynb_checkpoints/1.png", "cat/.ipynb_checkpoints/1.png"]
    junk += ["cat/._1.png", ".DS_Store", "cat/Thumbs.db", "cat/notes.txt", "@eaDir/1.png"]
    folder = make(tmp_path / "set/images", "cat/1.png", "dog/1.png", "../elsewhere/1.png", *junk)
    os.mkfifo(folder / "cat/pipe.png")
    for link, target in {"a": ".", "cat/up": "..", "cat/out": "../..", "b": "b"}.items():
        (folder / link).symlink_to(target)
    (folder / "emu").symlink_to("../elsewhere")
    assert samples(folder) == [(0, 0), (1, 1), (2, 2)]
    assert "warning:" not in samples.server.output


def test_a_folder_without_classes_has_label_zero(samples, tmp_path):
    folder = make(tmp_path / "images", "b.png", "a.png")
    (folder / "logs").mkdir()
    assert samples(folder) == [(1, 0), (0, 0)]


def test_whatever_is_left_out_is_named(samples, tmp_path):
    folder = make(tmp_path / "images", "a/1.png", "c/1.png", "loose.png", "a/phone.HEIC")
    (folder / "b").mkdir()
    assert samples(folder) == [(0, 0), (1, 2)]
    for words in ("loose.png) beside the class", "phone.HEIC) with an unsupported", "1 class (b)"):
        assert words in samples.server.output


@pytest.fixture
def split(tmp_path):
    make(tmp_path / "train", "ant/1.png", "bee/1.png", "éland/1.png")
    return make(tmp_path / "val", "ant/1.png", unicodedata.normalize("NFD", "éland/1.png"))


def test_validation_data_that_lacks_a_class_has_the_training_labels(samples, split):
    assert samples(split) == [(0, 0), (1, 2)]


def test_labels_can_be_pinned_to_the_training_folder(samples, split):
    assert samples(split, "--classes", split.parent / "train") == [(0, 0), (1, 2)]


@pytest.mark.parametrize(
    "content",
    [
        "éland\nbee\nant".encode(),
        "\r\néland \r\n\r\n\tbee\r\nant\r\n\r\n".encode("utf-8-sig"),
        "éland\rbee\rant\r".encode("utf-16"),
    ],
)
def test_labels_can_be_pinned_to_a_list_however_it_was_saved(samples, split, content):
    (split.parent / "classes.txt").write_bytes(content)
    assert samples(split, "--classes", split.parent / "classes.txt") == [(0, 2), (1, 0)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"ant\nbee\n", "land is not among the 2 classes (ant, bee) of --classes"),
        (b"ant\nant\n", 'names "ant" twice'),
        (b"\n", "names no class"),
        ("ant\néland".encode("latin-1"), "is not UTF-8 text"),
    ],
)
def test_a_class_list_that_does_not_fit_is_refused(split, content, message):
    (split.parent / "classes.txt").write_bytes(content)
    result = cli("serve", split, "--classes", split.parent / "classes.txt")
    assert result.returncode == 1
    assert message in result.stderr


def test_a_file_name_cannot_steer_a_terminal(serve, tmp_path):
    folder = make(tmp_path / 'a"\x1b[2J', "good.png")
    (folder / "\x1b]0;x\x07\n.png").touch()
    server = serve(folder)
    with pytest.warns(batchbus.SkippedSampleWarning) as caught, batchbus.Consumer("s") as loader:
        list(loader)
    eventually(lambda: "skipped" in server.output)
    for text in (server.output, str(caught[0].message), cli("ls").stdout):
        assert "\x1b" not in text
        assert "\\u001b[2J" in text
    assert server.status()["settings"]["source"] == str(folder)
