"""Weighted and class-balanced streams."""

import collections

import numpy as np
import pytest

import batchbus
from pictures import save, scene
from processes import cli

pytestmark = pytest.mark.usefixtures("stops_streams")


@pytest.fixture
def lopsided(tmp_path):
    """Two images of one class, and eighteen of another."""
    for number in range(20):
        save(scene(8, 8), tmp_path / "images" / ("a" if number < 2 else "b") / f"{number:02}.png")
    return tmp_path / "images"


def draws(loader, epochs):
    passes = [[int(index) for (batch,) in loader for index in batch] for _ in range(epochs)]
    assert {len(drawn) for drawn in passes} == {20}
    return passes, collections.Counter(index for drawn in passes for index in drawn)


def test_balanced_classes_come_equally_often_and_each_epoch_is_a_new_draw(lopsided):
    loader = batchbus.load(
        lopsided, "cifar-eval", 8, balance_classes=True, seed=1, fields=["index"]
    )
    passes, counts = draws(loader, 100)
    assert 900 < counts[0] + counts[1] < 1100
    assert len(counts) == 20
    assert len({tuple(sorted(drawn)) for drawn in passes}) > 90


def test_weights_count_and_a_bad_sample_is_drawn_again(lopsided):
    (lopsided / "b/05.png").write_bytes(b"")
    weights = np.array([1, 0, 0, 3, 0, 5] + [0] * 14)
    loader = batchbus.load(lopsided, "cifar-train", 8, weights=weights, seed=1, fields=["index"])
    with pytest.warns(batchbus.SkippedSampleWarning, match="05.png"):
        _, counts = draws(loader, 100)
    assert (sorted(counts), len(loader)) == ([0, 3], 3)
    assert 1400 < counts[3] < 1600
    loader.set_subset([0, 1, 2, 5])
    assert [index.tolist() for (index,) in loader] == [[0] * 4]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_weights_file_may_be_saved_as_editors_do(lopsided, tmp_path, encoding):
    lines = ["", " 0 ", "2.5E-1", *["0.0"] * 18, "", ""]
    (tmp_path / "w.txt").write_bytes("\r\n".join(lines).encode(encoding))
    loader = batchbus.load(lopsided, "cifar-eval", 8, weights=tmp_path / "w.txt", fields=["index"])
    assert draws(loader, 1)[1] == {1: 20}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("weight\n" + "1\n" * 20, 'line 1: "weight" is not a weight'),
        ("1\n0,5\n", 'line 2: "0,5" is not a weight'),
        ("-1\n", 'line 1: "-1" is not a weight'),
        ("1\n" * 19, "19 weights for 20 samples"),
        ("0\n" * 20, "not all 0"),
    ],
)
def test_a_wrong_weights_file_is_refused_by_its_line(lopsided, tmp_path, text, words):
    (tmp_path / "w.txt").write_text(text)
    result = cli("serve", lopsided, "--weights", tmp_path / "w.txt")
    assert (result.returncode, words in result.stderr) == (1, True), result.stderr


@pytest.mark.parametrize(
    ("subset", "words"),
    [
        ([], "no samples"),
        ([1, 1], "sample 1 twice"),
        ([-1], "sample -1"),
        ([0.5], "sample numbers"),
    ],
)
def test_a_senseless_subset_is_refused_before_anything_starts(subset, words):
    with pytest.raises(ValueError, match=words):
        batchbus.load("nowhere", subset=subset)
