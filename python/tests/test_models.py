"""A frozen model as a step."""

import os

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import batchbus
from pictures import noise, save
from recipes import WEIGHTS, epoch, only_stream, step, write_model

pytestmark = pytest.mark.usefixtures("stops_streams")

CROP = step("RandomCrop", size=8)


def onnx_step(model, output="embedding"):
    return step("Onnx", model=model, output=output)


@pytest.fixture
def captioned(tmp_path):
    for number in range(70):
        save(noise(10, 10, number), tmp_path / f"{number}.png")
    rows = "".join(f'{number}.png,"größe, {number}"\n' for number in range(70))
    (tmp_path / "all.csv").write_text("path,caption\n" + rows)
    return tmp_path / "all.csv"


def test_four_consumers_get_the_output_of_one_run_for_each_block(captioned, tmp_path):
    model = write_model(tmp_path / "m.onnx")
    recipe = {
        "image": [CROP],
        "embedding": {"from": "image", "steps": [onnx_step(model)]},
        "best": {"from": "image", "steps": [onnx_step(model, "best")]},
    }
    fields = ("image", "embedding", "best", "caption", "index")
    loaders = [
        batchbus.load(captioned, recipe, 10, framework="numpy", fields=fields) for _ in range(4)
    ]
    for _ in range(20):
        for batches in zip(*loaders, strict=True):
            for images, embeddings, best, captions, numbers in batches:
                np.testing.assert_allclose(embeddings, images.reshape(10, -1) @ WEIGHTS, atol=1e-4)
                assert best.tolist() == embeddings.argmax(1).tolist()
                assert captions == [f"größe, {number}" for number in numbers]
    counters = only_stream()["counters"]
    assert 20 * 70 <= counters["model_samples"] < 1.2 * 20 * 70
    assert counters["model_runs"] < counters["model_samples"] / 8
    for loader in loaders:
        loader.close()


@pytest.mark.parametrize("batch", ["n", 1, 5])
def test_a_model_ends_a_field_with_views_around_bad_files_at_any_batch(captioned, tmp_path, batch):
    (tmp_path / "3.png").write_bytes(b"")
    model = write_model(tmp_path / "m.onnx", (batch, 3, "h", "w"))
    with pytest.warns(batchbus.SkippedSampleWarning):
        images = epoch(captioned, {"image": {"views": 2, "steps": [CROP]}})["image"]
    recipe = {"embedding": {"from": "image", "views": 2, "steps": [CROP, onnx_step(model)]}}
    with pytest.warns(batchbus.SkippedSampleWarning):
        embeddings = epoch(captioned, recipe)["embedding"]
    np.testing.assert_allclose(embeddings, images.reshape(69, 2, -1) @ WEIGHTS, atol=1e-4)


def test_a_model_that_does_not_fit_is_refused_at_the_start(captioned, tmp_path):
    model = write_model(tmp_path / "m.onnx")
    loose = write_model(tmp_path / "loose.onnx", ("n", 3, "h", "w"))
    small = step("CenterCrop", size=6)
    for steps, message in [
        (
            [small, onnx_step(model)],
            r"float32 \[batch, 3, 6, 6\] from .* float32 \[batch, 3, 8, 8\]",
        ),
        ([small, onnx_step(loose)], r"failed on \[2, 3, 6, 6\].* is \[batch, 3, any, any\]"),
        ([CROP, onnx_step(model, "embeding")], 'Did you mean "embedding"'),
        ([CROP, onnx_step(captioned)], r"cannot load .*all.csv as a model"),
    ]:
        with pytest.raises(batchbus.Error, match=message):
            batchbus.load(captioned, steps)


def test_a_changed_model_starts_another_stream_and_leaves_no_files(
    captioned, tmp_path, monkeypatch
):
    for name in ("home", "tmp"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", f"-Djava.io.tmpdir={tmp_path / 'tmp'}")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))  # Telemetry would keep an id there.
    monkeypatch.delenv("CI", raising=False)
    recipe = {"image": [step("CenterCrop", size=8), onnx_step(write_model(tmp_path / "m.onnx"))]}
    before = epoch(captioned, recipe)["image"]
    os.utime(write_model(tmp_path / "m.onnx", weights=-WEIGHTS), (1, 1))
    np.testing.assert_array_equal(epoch(captioned, recipe)["image"], -before)
    assert [*(tmp_path / "home").iterdir(), *(tmp_path / "tmp").glob("*/*")] == []


def test_a_real_model_agrees_with_the_reference_evaluator(data):
    model = data / "formats/onnx/ImageClassifier.onnx"
    recipe = {
        "image": [step("Normalize", mean=0.5, std=0.5)],
        "scores": {"from": "image", "steps": [step("Onnx", model=model)]},
    }
    served = epoch(data / "cifar10/test", recipe, "label")
    assert (served["scores"].argmax(1) == served["label"]).mean() > 0.4
    reference = ReferenceEvaluator(str(model))
    for image, scores in zip(served["image"][::200], served["scores"][::200], strict=True):
        ((expected,),) = reference.run(None, {reference.input_names[0]: image[None]})
        np.testing.assert_allclose(scores, expected, atol=1e-3)
