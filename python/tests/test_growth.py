"""Sources that grow, and the triggers on them."""

import os
import signal
import threading
import time
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import batchbus
from pictures import save, scene
from sources import png, rows_of, write_tar

pytestmark = pytest.mark.usefixtures("stops_streams")


def load(source, *fields, batch_size=3, size=4, **options):
    options = {"size": size, "dtype": "uint8", "framework": "numpy", "rescan": True, **options}
    return batchbus.load(source, "cifar-eval", batch_size, fields=("image", *fields), **options)


def add(folder, *numbers):
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        (folder / f"{number:03}.png").write_bytes(png(number))


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def kill_server(loader):
    os.kill(loader.stats()["pid"], signal.SIGKILL)


def test_a_manifest_grows_by_whole_rows_and_keeps_its_labels(tmp_path):
    add(tmp_path, 0, 1, 2, 3)
    manifest = tmp_path / "all.csv"
    manifest.write_text("path,label,note\n000.png,dog,a\n001.png,eel,b\n")
    loader = load(manifest, "label", "note")
    rows = [(0, 0, "a"), (1, 1, "b")]
    assert rows_of(loader) == rows
    append(manifest, f"002.png,cat,{'long' * 500}\n003.png,ca")
    with pytest.warns(UserWarning, match="the last row .* has no line end"):
        assert rows_of(loader) == [*rows, (2, 2, "long" * 500)]
    append(manifest, "mel,d\n004.png,dog,e\n")
    with pytest.warns(batchbus.SkippedSampleWarning, match="004.png"):
        assert rows_of(loader)[3:] == [(3, 3, "d")]
    add(tmp_path, 4)
    assert rows_of(loader)[3:] == [(3, 3, "d"), (4, 0, "e")]
    assert len(loader.dataset) == 5
    kill_server(loader)
    assert [label for _, label, _ in rows_of(loader)] == [0, 1, 2, 3, 0]
    assert loader.dataset.classes == ["dog", "eel", "cat", "camel"]


@pytest.mark.parametrize("separator", ",\t")
def test_a_cell_of_several_lines_is_taken_once_its_quote_is_closed(tmp_path, separator):
    add(tmp_path, 0, 1)
    with (tmp_path / "all.csv").open("w", buffering=1) as manifest:
        manifest.write("path,note\n000.png,a\n".replace(",", separator))
        loader = load(manifest.name, "note")
        for part in f'001.png{separator}"one\n', "two\n":
            manifest.write(part)
            assert rows_of(loader) == [(0, "a")]
        manifest.write('three"\n')
    assert rows_of(loader) == [(0, "a"), (1, "one\ntwo\nthree")]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "row"), [("all.csv", "000.png,a\n"), ("all.jsonl", '{"image": "000.png"}\n')]
)
def test_a_manifest_may_grow_while_it_is_listed(tmp_path, name, row):
    add(tmp_path, 0)
    (tmp_path / name).write_text("path,label\n" * name.endswith("csv") + row)
    done = threading.Event()

    def write():
        with (tmp_path / name).open("a", buffering=1) as manifest:
            while not done.wait(0.003):
                manifest.write(row)

    (writer := threading.Thread(target=write)).start()
    try:
        loader = load(tmp_path / name, batch_size=500)
        sizes = [len(rows_of(loader)) for _ in range(3)]
    finally:
        done.set()
        writer.join()
    assert 1 < sizes[0] <= sizes[1] <= sizes[2]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("000.png,dog,1\n", "has shrunk from 2 samples to 1"),
        ("001.png,eel,2\n000.png,dog,1\n", "no longer starts with the same samples"),
        ("000.png,dog,1\n001.png,eel,2\n002.png,dog,0.5\n", "n as int64, and now as float64"),
    ],
)
def test_a_manifest_that_loses_or_changes_rows_is_an_error(tmp_path, text, words):
    add(tmp_path, 0, 1, 2)
    (tmp_path / "all.csv").write_text("path,label,n\n000.png,dog,1\n001.png,eel,2\n")
    loader = load(tmp_path / "all.csv")
    (tmp_path / "all.csv").write_text("path,label,n\n" + text)
    with pytest.raises(batchbus.StreamFailed, match=words):
        rows_of(loader)
    assert len(rows_of(load(tmp_path / "all.csv", rescan=False))) == text.count("\n")


def test_a_new_row_may_not_change_what_earlier_numbers_mean(tmp_path):
    add(tmp_path, 0, 1, 2)
    (tmp_path / "all.csv").write_text("path;n\n000.png;1.200\n")
    loader = load(tmp_path / "all.csv", "n")
    append(tmp_path / "all.csv", "001.png;2.500\n")
    assert rows_of(loader) == [(0, 1.2), (1, 2.5)]
    append(tmp_path / "all.csv", "002.png;1.200,5\n")
    with pytest.raises(batchbus.StreamFailed, match=r"1\.2 as the n of sample 0, .* as 1200\.0"):
        rows_of(loader)


def write_shard(path, numbers, name):
    if path.suffix == ".parquet":
        columns = {"image": [*map(png, numbers)], "label": [name] * len(numbers)}
        pq.write_table(pa.table(columns), path, compression="zstd")
    else:
        write_tar(
            path, [x for n in numbers for x in ((f"{n}.png", png(n)), (f"{n}.cls", name.encode()))]
        )


@pytest.mark.parametrize("suffix", ["tar", "tar.gz", "parquet"])
def test_shards_are_taken_once_they_are_whole_and_numbered_as_they_came(tmp_path, suffix):
    (shards := tmp_path / "shards").mkdir()
    write_shard(shards / f"m.{suffix}", range(4), "dog")
    loader = load(shards, "label", "index", shuffle=True)
    write_shard(late := shards / f"a.{suffix}", range(6, 9), "cat")
    content = late.read_bytes()
    late.write_bytes(content[: 2048 if suffix == "tar" else len(content) // 2])
    write_shard(shards / f"z.{suffix}", range(4, 6), "eel")
    rows = [(n, int(n >= 4) + (n >= 6), n) for n in range(9)]
    assert sorted(rows_of(loader)) == rows[:6]
    late.write_bytes(content)
    assert sorted(rows_of(loader)) == rows
    kill_server(loader)
    assert sorted(rows_of(loader)) == rows
    late.unlink()
    with pytest.raises(batchbus.StreamFailed, match="has shrunk from 9 samples to 6"):
        rows_of(loader)


def test_a_file_is_taken_once_it_is_whole_and_a_mended_one_is_not_bad_for_good(tmp_path):
    add(folder := tmp_path / "incoming/a", 0)
    photo = save(scene(64, 64), folder / "cut.jpg").read_bytes()
    (folder / "cut.jpg").write_bytes(photo[:-200])
    (folder / "trailer.jpg").write_bytes(photo + b"a camera's own data")
    with pytest.warns(UserWarning, match="1 unfinished file .*cut.jpg"):
        loader = load(tmp_path / "incoming", "path")

    def names():
        return [path[2:] for _, path in rows_of(loader)]

    with warnings.catch_warnings(), (folder / "open.png").open("wb") as file:
        warnings.simplefilter("error")
        file.write(png(1))
        file.flush()
        assert names() == ["000.png", "trailer.jpg"]
    (folder / "wrong.png").write_bytes(b"this is no picture at all")
    with pytest.warns(batchbus.SkippedSampleWarning, match="wrong.png"):
        assert names()[2:] == ["open.png"]
    (folder / "wrong.png").write_bytes(png(2))
    (folder / "cut.jpg").write_bytes(photo)
    assert names()[2:] == ["open.png", "wrong.png", "cut.jpg"]


def test_two_servers_number_a_folder_alike_and_validation_data_gets_its_labels(tmp_path):
    add(tmp_path / "train/dog", 0)
    add(tmp_path / "train/eel", 1)
    first, second = (load(tmp_path / "train", "label", "index", seed=n) for n in (1, 2))
    add(tmp_path / "train/eel", 2)
    rows_of(first)
    add(tmp_path / "train/cat", 3)
    assert rows_of(second) == rows_of(first) == [(0, 0, 0), (1, 1, 1), (2, 1, 2), (3, 2, 3)]
    for name, number in (("cat", 7), ("dog", 8), ("eel", 9)):
        add(tmp_path / "val" / name, number)
    assert rows_of(load(tmp_path / "val", "label", rescan=False)) == [(7, 2), (8, 0), (9, 1)]


def test_triggers_count_only_the_loaders_subset_and_a_job_may_refine_their_sets(tmp_path):
    for name, numbers in (("a", range(6)), ("b", range(6, 8)), ("held", range(8, 20))):
        add(tmp_path / "incoming" / name, *numbers)
    loader = load(tmp_path / "incoming", subset=["a", "b"])
    asked = []
    triggers = loader.triggers(
        when=lambda new: asked.append(new.tolist()) or len(new) > 1,
        limit=6,
        keep="by_label",
        start=7,
        timeout=0.5,
    )
    assert (list(triggers), asked) == ([], [[7]])
    add(tmp_path / "incoming/b", 20)
    trigger = next(triggers)
    assert (trigger.number, trigger.new_samples.tolist()) == (0, [7, 20])
    assert np.bincount(np.array(loader.dataset.targets)[trigger.samples]).tolist() == [3, 3]
    assert rows_of(loader) == trigger.samples.tolist()
    losses = torch.zeros(21, dtype=torch.bfloat16, requires_grad=True) + torch.eye(21)[20]
    loader.set_weights(losses)
    assert rows_of(loader) == [20] * 6
    add(tmp_path / "incoming/a", 21, 22)
    assert next(triggers).samples.tolist() == rows_of(loader)


def test_triggers_follow_the_arrivals_and_not_the_classes(tmp_path):
    add(tmp_path / "in/a", *range(20))
    add(tmp_path / "in/b", *range(20, 40))
    loader = load(tmp_path / "in", "label")
    probe = load(tmp_path / "in", "label", size=2)
    assert probe.stats()["pid"] == loader.stats()["pid"]
    for number in range(40, 60):
        add(tmp_path / "in" / "ab"[number % 2], number)
        time.sleep(0.02)  # The file system's clock is coarse.
    probe.set_subset([59])  # Its stream has yet to see that.
    sets = []
    for trigger in loader.triggers(samples=10, window=1, limit=16, timeout=0.3):
        probe.set_subset(trigger.samples)
        sets.append(rows_of(probe))
        assert sets[-1] == rows_of(loader)
    assert (len(sets[0]), {label for _, label in sets[0]}) == (16, {0, 1})
    assert sets[1:] == [[(n, n % 2) for n in range(at, at + 10)] for at in (40, 50)]


def test_the_rows_of_a_growing_manifest_may_have_several_labels_and_longer_lists(tmp_path):
    add(tmp_path, 0, 1)
    (tmp_path / "classes.txt").write_text("a\nb\nc\n")
    rows = tmp_path / "all.jsonl"
    rows.write_text('{"image": "000.png", "labels": ["a", "b"], "ids": [1]}')
    loader = load(rows, "label", "ids", classes=tmp_path / "classes.txt")
    append(rows, '\n{"image": "001.png", "labels": ["c"], "ids": [2, 3]}\n{"image": "0')
    with pytest.warns(UserWarning, match="no line end"):
        assert rows_of(loader) == [(0, [1, 1, 0], [1, 0]), (1, [0, 0, 1], [2, 3])]


def test_senseless_triggers_and_weights_are_refused(tmp_path):
    add(tmp_path / "a", 0, 1)
    loader = load(tmp_path / "a")
    for options, words in [
        ({}, "needs a condition"),
        ({"samples": 0}, "samples must be a whole number from 1"),
        ({"seconds": -1}, "seconds must be"),
        ({"samples": 1, "keep": "uniform"}, "Pass limit="),
        ({"samples": 1, "limit": 1, "keep": "best"}, "keep must be one of"),
    ]:
        with pytest.raises(ValueError, match=words):
            loader.triggers(**options)
    for weights, words in [
        ([1, -1], "sample 1 has the weight -1"),
        ([float("nan"), 1], "sample 0 has the weight nan"),
        ([0, 0], "no weight is over 0"),
        ({0: 1, 1: 1}, "a number for each sample"),
        ([1, 1, 1], "3 weights for 2 samples"),
    ]:
        with pytest.raises(ValueError, match=words):
            loader.set_weights(weights)
    with pytest.warns(UserWarning, match="does not share"):
        fixed = load(tmp_path / "a", rescan=False)
    with pytest.raises(ValueError, match="Pass rescan=True"):
        fixed.triggers(samples=1)
