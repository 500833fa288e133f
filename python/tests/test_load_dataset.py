"""What load tells of its samples: classes, targets and paths."""

import gc
import os
import signal

import numpy as np
import pytest
from torchvision import datasets

import batchbus
from processes import eventually
from sources import png

pytestmark = pytest.mark.usefixtures("stops_streams")


def test_a_folder_tells_what_an_image_folder_does_also_under_a_subset(swatches):
    theirs = datasets.ImageFolder(swatches.folder)
    options = {"fields": ("index", "path"), "subset": ["class1", "class4"]}
    with batchbus.load(swatches.folder, "cifar-eval", 64, **options) as loader:
        ((indices, paths),) = loader
        os.kill(loader.stats()["pid"], signal.SIGKILL)
        ours = loader.dataset
        assert (ours.classes, ours.class_to_idx) == (theirs.classes, theirs.class_to_idx)
    assert (len(ours), ours.targets) == (53, theirs.targets)
    assert [str(swatches.folder / path) for path in paths] == [theirs.imgs[i][0] for i in indices]


def test_the_dataset_outlives_its_loader_and_keeps_it_from_nothing(swatches):
    with batchbus.load(swatches.folder, "cifar-eval") as watcher:
        gc.disable()
        try:
            dataset = batchbus.load(swatches.folder, "cifar-eval").dataset
            eventually(lambda: len(watcher.stats()["consumers"]) == 1)
        finally:
            gc.enable()
        assert (len(dataset), len(dataset.classes)) == (203, 5)
        assert len(next(iter(watcher))) == 2


def test_labels_and_weights_may_fill_many_frames(tmp_path):
    count, names = 150_000, [f"class number {n:05}" for n in range(9000)]
    (tmp_path / "0.png").write_bytes(png(0))
    rows = (f"0.png,{names[n % len(names)]}\n" for n in range(count))
    (tmp_path / "all.csv").write_text("path,label\n" + "".join(rows))
    first, second = (
        batchbus.load(tmp_path / "all.csv", "cifar-eval", weights=np.ones(count)) for _ in range(2)
    )
    assert first.stats()["pid"] == second.stats()["pid"]
    assert second.dataset.classes == names
    assert second.dataset.targets == [n % len(names) for n in range(count)]


def test_a_source_without_names_or_labels_has_no_such_attribute(tmp_path):
    (tmp_path / "0.png").write_bytes(png(0))
    (tmp_path / "numbers.csv").write_text("path,label\n0.png,-1\n0.png,7\n")
    (tmp_path / "none.csv").write_text("path\n0.png\n")
    numbers, none = (
        batchbus.load(tmp_path / name, "cifar-eval").dataset for name in ("numbers.csv", "none.csv")
    )
    assert numbers.targets == [-1, 7]
    assert not hasattr(numbers, "classes")
    with pytest.raises(AttributeError, match="name it with label_column"):
        _ = none.targets
