"""Several sources in one stream."""

import collections
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import batchbus
from nodes import Job, start_nodes
from pictures import save
from processes import DEADLINE_S, ROOT, cli, streams
from rectangles import coco_of, make_scenes, write_json, write_pictures
from sources import PLAIN, png, rows_of, write_shards, write_tar

pytestmark = pytest.mark.usefixtures("stops_streams")


def load(sources, *fields, batch_size=10, **options):
    options = {"size": 4, "dtype": "uint8", "framework": "numpy", **options}
    return batchbus.load(sources, "cifar-eval", batch_size, fields=("image", *fields), **options)


def folder(path, **classes):
    for name, numbers in classes.items():
        (path / name).mkdir(parents=True)
        for number in numbers:
            (path / name / f"{number}.png").write_bytes(png(number))
    return path


def table(path, numbers, options=None, **columns):
    pq.write_table(pa.table({"image": [*map(png, numbers)], **columns}), path, **options or {})
    return path


def test_shards_on_the_web_parquet_and_a_folder_mix_with_their_classes_united(store, tmp_path):
    for shard in range(4):
        members = [
            member
            for n in range(25 * shard, 25 * shard + 25)
            for member in ((f"{n}.png", png(n, 9000)), (f"{n}.cls", b"dog" if n % 2 else b"eel"))
        ]
        write_tar(store.folder / f"web-{shard}.tar", members)
    curated = table(
        tmp_path / "curated.parquet",
        range(100, 130),
        {"compression": "zstd", "row_group_size": 7},
        label=["cat", "dog"] * 15,
    )
    own = folder(tmp_path / "own", ant=range(200, 204), eel=range(204, 210))
    sources = {store.url + "/web-{0..3}.tar": 0.6, curated: 0.3, own: 0.1}
    loader = load(sources, "label", "source", epoch_length=50, shuffle_window="200K")
    assert loader.dataset.classes == ["ant", "cat", "dog", "eel"]
    assert loader.dataset.sources == [*map(str, sources)]
    assert (len(loader), len(loader.dataset), len(loader.dataset.targets)) == (5, 50, 140)
    rows = [row for _ in range(10) for row in rows_of(loader)]
    for at in range(0, 500, 10):
        assert collections.Counter(row[2] for row in rows[at : at + 10]) == {0: 6, 1: 3, 2: 1}
    truth = {n: ("dog" if n % 2 else "eel", 0) for n in range(100)}
    truth |= {n: ("dog" if n % 2 else "cat", 1) for n in range(100, 130)}
    truth |= {n: ("ant" if n < 204 else "eel", 2) for n in range(200, 210)}
    assert {n: (loader.dataset.classes[label], source) for n, label, source in rows} == truth
    for source, size in enumerate((100, 30, 10)):
        drawn = [n for n, _, each in rows if each == source]
        assert {len(set(drawn[at : at + size])) for at in range(0, len(drawn), size)} == {size}


def test_jobs_with_other_shares_in_both_languages_have_one_stream(tmp_path):
    a, b = (folder(tmp_path / x, x=range(at, at + 1500)) for x, at in (("a", 0), ("b", 1500)))
    jobs = [load({a: 7, b: 3}, "source"), load({a: 0.5, b: 0.5}, "source")]
    batches = list(zip(*jobs, strict=True))
    assert [sum(each[n][1].sum() for each in batches) for n in range(2)] == [900, 1500]
    (stream,) = streams()
    assert stream["prepared"] < 1.4 * 3000
    (tmp_path / "Job.java").write_text("""
        void main(String[] paths) {
          var reader = io.batchbus.serve.BatchServer.of(paths[0]).mix(paths[1]).recipe("cifar-eval")
              .size(4).dtype(io.batchbus.ElementType.UINT8).shares(1, 4).epochLength(50).load()
              .fields("source").batchSize(50).open();
          long ones = LongStream.of(reader.iterator().next().tensor("source").toLongArray()).sum();
          IO.println(List.of(reader.stats().pid(), ones, reader.sources().size()));
        }""")
    java = [Path(os.environ["JAVA_HOME"], "bin/java"), "-cp", ROOT / "batchbus-cli/target/lib/*"]
    output = subprocess.check_output([*java, tmp_path / "Job.java", a, b], timeout=DEADLINE_S)
    assert json.loads(output) == [stream["pid"], 40, 2]


def test_texts_and_lists_of_any_length_unite_and_a_field_that_one_lacks_is_named(tmp_path):
    a = table(tmp_path / "a.parquet", [0, 1], text=["x", None], ids=[[1, 2], [3, 4]], url=["u"] * 2)
    b = table(tmp_path / "b.parquet", [2, 3], text=["y" * 900, ""], ids=[[5], [6, 7, 8]])
    with pytest.warns(UserWarning, match=r"field url, which .*a.parquet has and .*b.parquet lacks"):
        loader = load({a: 1, b: 1}, "text", "ids", "ids_length")
    assert sorted(rows_of(loader)) == [
        (0, "x", [1, 2, 0], 2),
        (1, None, [3, 4, 0], 2),
        (2, "y" * 900, [5, 0, 0], 1),
        (3, "", [6, 7, 8], 3),
    ]


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        (
            {"label": ["x"], "score": ["high"]},
            "score is float64 in .*a.parquet, and text in .*b.parquet",
        ),
        ({"score": [0.5]}, "a.parquet has classes with names, and .*b.parquet has no labels"),
        ({"label": [0], "score": [0.5]}, "b.parquet has labels that are numbers without names"),
    ],
)
def test_sources_that_disagree_are_refused_with_both_sides(tmp_path, columns, words):
    a = table(tmp_path / "a.parquet", [0], label=["x"], score=[0.5])
    with pytest.raises(batchbus.Error, match=words):
        load({a: 1, table(tmp_path / "b.parquet", [1], **columns): 1})


def test_a_list_of_classes_names_the_labels_that_are_numbers(tmp_path):
    (tmp_path / "shards").mkdir()
    write_shards(tmp_path / "shards", 2, 1)
    (tmp_path / "classes.txt").write_text("dog\ncat\n")
    sources = {tmp_path / "shards": 1, folder(tmp_path / "own", cat=[7], dog=[8]): 1}
    loader = load(sources, "label", classes=tmp_path / "classes.txt")
    assert sorted(rows_of(loader)) == [(0, 0), (1, 1), (7, 1), (8, 0)]


def test_validation_data_gets_the_labels_of_its_training_datas_mixture(tmp_path):
    train = folder(tmp_path / "train", cat=[0], dog=[1])
    with load({train: 1, folder(tmp_path / "more", ant=[2], dog=[3]): 1}):
        assert rows_of(load(folder(tmp_path / "val", cat=[4], dog=[5]), "label")) == [
            (4, 1),
            (5, 2),
        ]


def test_boxes_are_united_by_name_and_each_source_has_its_own_kind_of_mask(tmp_path):
    scenes, files = make_scenes(4), []
    for name, ids in (("a", (1, 2, 3)), ("b", (9, 5, 1))):
        write_pictures(scenes, tmp_path / name)
        files.append(write_json(tmp_path / name / "all.json", coco_of(scenes, ids)))
    found = [x for _, each in batchbus.load(dict.fromkeys(files, 1), [], 2) for x in each]
    assert sorted(each["labels"].tolist() for each in found) == sorted(
        [x.labels for x in scenes] * 2
    )

    for name, values in (("binary", (0, 255, 255)), ("classes", (2, 3, 255))):
        save(np.zeros((18, 9, 3), "uint8"), tmp_path / name / "images/0.png")
        save(
            np.tile(np.repeat(values, 6).astype("uint8"), (9, 1)).T, tmp_path / name / "masks/0.png"
        )
    loader = batchbus.load(
        {tmp_path / "binary": 1, tmp_path / "classes": 1}, [], 1, fields=["mask"]
    )
    assert sorted(mask.unique().tolist() for (mask,) in loader) == [[0, 1], [2, 3, 255]]


def test_a_subset_and_weights_hold_within_each_source_and_a_bad_sample_is_replaced(tmp_path):
    a, b = folder(tmp_path / "a", x=range(10, 20)), folder(tmp_path / "b", y=range(20, 30))
    (a / "x/10.png").write_bytes(b"")
    loader = load({a: 3, b: 1}, epoch_length=40, cache="decoded")
    with pytest.warns(batchbus.SkippedSampleWarning, match="10.png"):
        counts = collections.Counter(rows_of(loader))
    assert (counts[10], counts.total(), sum(counts[n] for n in range(20, 30))) == (0, 40, 10)
    loader.set_subset([1, 2, 10, 11])
    loader.set_weights([1] * 11 + [0] * 9)
    assert collections.Counter(rows_of(loader)) == {11: 15, 12: 15, 20: 10}
    with pytest.raises(ValueError, match=r"leave no sample of .*b\. Choose some"):
        loader.set_subset(["x"])


@pytest.mark.parametrize(
    ("shares", "options", "words"),
    [
        ((1, -1), {}, "a number from 0 up for each source"),
        ((0, 0), {}, "not all 0"),
        ((1, float("nan")), {}, "a number from 0 up"),
        ((1, 0.001), {"epoch_length": 10}, "too short for any of"),
        ((1, 1), {"pace": "lockstep"}, "a mixture excludes"),
    ],
)
def test_senseless_shares_are_refused(tmp_path, shares, options, words):
    sources = folder(tmp_path / "a", x=[0]), folder(tmp_path / "b", x=[1])
    with pytest.raises(batchbus.Error, match=words):
        load(dict(zip(sources, shares, strict=True)), **options)


def test_a_job_on_several_nodes_mixes_and_selects(serve, tmp_path):
    a, b = folder(tmp_path / "a", x=range(100, 160)), folder(tmp_path / "b", x=range(200, 210))
    assert "one for each" in cli("serve", a, "--mix", b, "--shares", "1,2,3").stderr
    options = ("--mix", b, "--shares", "75%, 25%", "--epoch-length", 40, *PLAIN)
    start_nodes(serve, a, [1, 1], *options)
    job = Job([1, 1], 4, fields=("index",))

    def epoch():
        return [
            [n for (each,) in step for n in each.tolist()] for step in zip(*job.ranks, strict=True)
        ]

    steps = epoch() + epoch()
    assert [sum(n >= 60 for n in step) for step in steps] == [2] * 10
    assert collections.Counter(n for step in steps for n in step) == {
        n: 1 + (n >= 60) for n in range(70)
    }
    for rank in job.ranks:
        rank.set_weights([n in (5, 65) for n in range(70)])
    assert collections.Counter(n for step in epoch() for n in step) == {5: 30, 65: 10}


@pytest.mark.filterwarnings("error")
def test_a_list_of_classes_is_a_file_and_each_source_may_lack_some(tmp_path):
    sources = {folder(tmp_path / "a", cat=[0]): 1, folder(tmp_path / "b", dog=[1]): 1}
    with pytest.raises(ValueError, match="classes must name a file"):
        load(sources, classes=["dog", "cat"])
    (tmp_path / "classes.txt").write_text("dog\ncat\n")
    loader = load(sources, "label", classes=tmp_path / "classes.txt")
    assert sorted(rows_of(loader)) == [(0, 1), (1, 0)]
