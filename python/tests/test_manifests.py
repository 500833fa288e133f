"""Manifests against the tools that write and read them. ManifestLayoutsTest has the many forms."""

import collections
import csv
import json
import re

import numpy as np
import pytest
import soundfile

import batchbus
from processes import cli
from recipes import epoch, step
from sources import png

pytestmark = pytest.mark.usefixtures("stops_streams")

RATE = 8000


def write_lines(file, rows):
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return file


def write_sets(folder, sets):
    (folder / "0.png").write_bytes(png(0))
    (folder / "1.png").write_bytes(png(200))
    rows = ({"path": f"{n % 2}.png", "labels": labels} for n, labels in enumerate(sets))
    return write_lines(folder / "all.jsonl", rows)


@pytest.mark.parametrize("cache", ["off", "raw"])
def test_each_segment_is_what_soundfile_reads_from_its_offset(tmp_path, cache):
    sound = np.random.default_rng(0).uniform(-0.5, 0.5, 3 * RATE)
    rows = []
    for name in ("long.wav", "long.flac"):
        soundfile.write(tmp_path / name, sound, RATE)
        times = [(0, 0.5), (1.2345, 0.25), (2.75, 1), (2.5, None), (None, 0.1)]
        rows += [{"audio_filepath": name, "offset": at, "duration": span} for at, span in times]
    late = {"audio_filepath": "long.wav", "offset": 24000, "duration": 1}
    source = write_lines(tmp_path / "all.jsonl", [*rows, late])
    recipe = {"audio": [step("StartCrop", samples=RATE)]}
    with pytest.warns(UserWarning, match="offset is 24000.00 seconds, and the file has only 3.00"):
        served = epoch(source, recipe, "audio_length", cache=cache, cache_dir=tmp_path / "cache")
    for row, (ours,), length in zip(rows, *served.values(), strict=True):
        start, count = int((row["offset"] or 0) * RATE), int((row["duration"] or 3) * RATE)
        theirs, _ = soundfile.read(tmp_path / row["audio_filepath"], count, start, dtype="float32")
        np.testing.assert_array_equal(ours[:length], theirs)
        assert not ours[length:].any()


def test_parts_of_one_recording_in_other_columns_are_refused(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(RATE), RATE)
    (tmp_path / "events.csv").write_text("filename,onset,offset\na.wav,0,0.5\na.wav,0.5,1\n")
    with pytest.raises(batchbus.Error, match=r'line 3, names a\.wav again with another "onset"'):
        epoch(tmp_path / "events.csv", {"audio": [step("StartCrop", samples=RATE)]})


@pytest.mark.parametrize(
    "dialect",
    [
        {"delimiter": ","},
        {"delimiter": "\t"},
        {"delimiter": "\t", "quoting": csv.QUOTE_ALL},
        {"delimiter": "\t", "quoting": csv.QUOTE_NONE, "quotechar": None},
    ],
)
def test_captions_come_back_as_the_csv_module_wrote_them(tmp_path, dialect):
    random = np.random.default_rng(0)
    pieces = ['"', '"', ",", "a", "b c", "0.png", "http://x/y"]
    pieces += ["\t", "\n"] * (dialect.get("quoting") != csv.QUOTE_NONE)
    texts = ["".join(random.choice(pieces, random.integers(1, 5))).strip() for _ in range(500)]
    texts = [
        text for text in texts if not re.search(r"\n.*(png|/y).*[,\t]", text)
    ]  # Such is a row.
    (tmp_path / "0.png").write_bytes(png(0))
    with (tmp_path / "all.txt").open("w", newline="") as file:
        csv.writer(file, **dialect).writerows([("path", "caption"), *(("0.png", t) for t in texts)])
    with batchbus.load(tmp_path / "all.txt", "cifar-eval", 500, fields=["caption"]) as loader:
        assert [list(captions) for (captions,) in loader] == [texts]


def test_multi_hot_labels_have_targets_subsets_and_mixup(tmp_path):
    sets = [["ant", "cat"], ["bee"], [], ["cat", "bee"]] * 15_000  # They fill several frames.
    source = write_sets(tmp_path, sets)
    options = {"framework": "numpy", "fields": ("image", "label"), "size": 1}
    with batchbus.load(source, "cifar-eval", 4, **options) as plain:
        assert plain.dataset.classes == ["ant", "bee", "cat"]
        assert plain.dataset.targets == [[0, 2], [1], [], [1, 2]] * 15_000
        images, labels = next(iter(plain))
        assert labels.dtype == "float32"
        assert labels.tolist() == [[1, 0, 1], [0, 1, 0], [0, 0, 0], [0, 1, 1]]
        with batchbus.load(source, "cifar-eval", 4, subset=["cat"], **options) as cats:
            assert len(cats.dataset) == 30_000
        with batchbus.load(source, "cifar-eval", 4, mixup=5, **options) as mixing:
            mixed_images, mixed_labels = next(iter(mixing))
    share = mixed_labels[0, 0]
    assert 0 < share < 1
    for mixed, rows in (mixed_images, images), (mixed_labels, labels):
        blend = share * rows + (1 - share) * np.roll(rows, 1, 0)
        np.testing.assert_allclose(mixed, blend, atol=1e-5)


def test_balancing_draws_each_class_of_multi_hot_labels_equally_often(tmp_path):
    source = write_sets(tmp_path, [[0]] * 2700 + [[0, 1]] * 270 + [[2]] * 30)
    options = {"framework": "numpy", "fields": ["label"], "size": 1, "seed": 0}
    with batchbus.load(source, "cifar-eval", 3000, balance_classes=True, **options) as loader:
        ((labels,),) = loader
    drawn = collections.Counter(map(tuple, labels.tolist()))
    expected = {(1, 0, 0): 1000 * 2700 / 2970, (1, 1, 0): 1000 + 1000 * 270 / 2970, (0, 0, 1): 1000}
    assert drawn == pytest.approx(expected, rel=0.1)


def test_check_counts_a_sample_for_each_of_its_classes(tmp_path):
    source = write_sets(tmp_path, [["a", "b"], ["b"], []])
    with source.open("a") as file:
        file.write('{"path": null, "labels": ["c"]}\n' * 2)
    result = cli("check", source)
    assert re.findall(r"^\d +(\w) +(\d) +0$", result.stdout, re.M) == [("a", "1"), ("b", "2")]
    assert "left out: 2 rows without a path" in result.stdout
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "3 good, 0 bad")
    assert cli("preview", source, "--output", tmp_path / "sheet.png").returncode == 0
