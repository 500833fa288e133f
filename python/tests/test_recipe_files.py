"""Recipes as files."""

from pathlib import Path

import numpy as np
import pytest
import tomllib

import batchbus
from pictures import save, scene
from processes import cli
from recipes import epoch

FORMAT_1 = Path(__file__).with_name("released") / "image.toml"


def test_a_file_of_format_1_and_a_python_dict_say_the_same(serve, tmp_path, stops_streams):
    for number in range(5):
        save(scene(30, 40, number), tmp_path / f"images/{number}.png")
    fields = tomllib.loads(FORMAT_1.read_text())
    del fields["version"]
    expected = epoch(tmp_path / "images", fields)
    serve(tmp_path / "images", "--recipe", FORMAT_1, "--seed", 1, "--no-shuffle")
    with batchbus.Consumer("s", 5, framework="numpy") as loader:
        ((images, small, labels),) = loader
    assert (images.shape, images.dtype) == ((5, 2, 12, 16, 3), np.float16)
    assert (small.shape, small.dtype, labels.shape) == ((5, 3, 4, 5), np.float32, (5,))
    np.testing.assert_array_equal(images, expected["image"])
    np.testing.assert_array_equal(small, expected["small"])


def test_an_edited_file_is_another_recipe_and_another_layout_is_not(
    serve, swatches, tmp_path, stops_streams
):
    file = tmp_path / "r.toml"
    file.write_text('image = [{ step = "CenterCrop", size = 4 }]')
    serve(swatches.folder, "--recipe", file)
    with batchbus.load(swatches.folder, file) as loader:
        assert next(iter(loader))[0].shape[-1] == 4
    file.write_bytes('# é\r\n[[image.steps]]\r\nsize = 4.0\r\nstep = "CenterCrop"'.encode("utf-16"))
    assert "already running" in cli("serve", swatches.folder, "--name=s", "--recipe", file).stdout
    file.write_text('image = [{ step = "CenterCrop", size = 6 }]')
    assert "size=4" in cli("serve", swatches.folder, "--name=s", "--recipe", file).stderr
    with batchbus.load(swatches.folder, file) as loader:
        assert next(iter(loader))[0].shape[-1] == 6


def test_a_mistake_has_its_line_and_the_nearest_name_and_no_trace(tmp_path):
    """RecipeTest has the other mistakes."""
    (tmp_path / "r.toml").write_text('[image]\nsteps = [\n  "RandAugment",\n  "RandomFlipp",\n]')
    result = cli("serve", tmp_path, "--name=s", "--recipe", tmp_path / "r.toml")
    assert result.returncode == 2
    assert result.stderr.splitlines()[-1].startswith(
        f'error: {tmp_path}/r.toml, line 4: there is no step "RandomFlipp".'
    )
    with pytest.raises(batchbus.Error, match=r'no option "sise"\. Did you mean "size"'):
        batchbus.load(tmp_path, [{"step": "Resize", "sise": 3}])
    with pytest.raises(batchbus.Error, match='Did you mean "cifar-train"'):
        batchbus.load(tmp_path, "cifar_train")
