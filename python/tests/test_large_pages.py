"""Some AArch64 kernels have pages of 64 KiB. Here the client is told so, and is held to them."""

import pytest
import torch

import batchbus
from batchbus._os import mappings, views

PAGE = 64 << 10


@pytest.fixture
def calls(monkeypatch):
    """The calls on views, and by how much each is out of line with such pages."""
    made, unaligned = [], mappings.reserve

    def reserve(length):
        address = unaligned(length + PAGE)
        return address + -address % PAGE

    def checked(name, function):
        def call(address, length, *file):
            made.append((name, (address | length | sum(file[1:])) % PAGE))
            function(address, length, *file)

        return call

    monkeypatch.setattr(views, "PAGE", PAGE)
    monkeypatch.setattr(mappings, "reserve", reserve)
    for name in "map_copy_on_write", "allow_writes", "discard":
        monkeypatch.setattr(mappings, name, checked(name, getattr(mappings, name)))
    return made


@pytest.mark.parametrize("size", [152, 160])  # Rows of 160 end on pages of 4 KiB.
def test_views_use_whole_pages_and_keep_their_writes_apart(serve, swatches, calls, size):
    serve(swatches.folder, "--recipe", "imagenet-eval", "--size", size)
    with batchbus.Consumer("s", 203) as whole:
        ((expected, _),) = [(images.clone(), labels) for images, labels in whole]
    with batchbus.Consumer("s", 3, fields=("image", "index")) as loader:
        for _ in range(2):
            for images, index in loader:
                assert torch.equal(images, expected[index])
                images[0, 0, 0, 0] = images[-1, -1, -1, -1] = 99
    assert {name for name, _ in calls} == {"map_copy_on_write", "allow_writes", "discard"}
    assert [call for call in calls if call[1]] == []
