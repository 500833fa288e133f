"""Where the kernel does not tell which pages were written, both clients give copies."""

import os
import subprocess
from pathlib import Path

import pytest


@pytest.mark.parametrize("language", ["python", "java"])
def test_without_a_page_map_no_batch_is_a_view(common_stream, client_in, tmp_path, language):
    shim, source = tmp_path / "shim.so", Path(__file__).with_name("no_pagemap.c")
    command = [os.environ["CC"], "-shared", "-fPIC", source, "-o", shim]
    subprocess.run(command, check=True, timeout=60)

    def private_mappings(env):
        reader = client_in(language, env).open("s", 11)
        assert common_stream.is_whole_epoch(reader.epoch(100, "nick"))
        assert common_stream.is_intact(reader.epoch(2, "keep"))
        return [line for line in reader.pool_mappings() if line.split()[1].endswith("p")]

    assert private_mappings({}) != []
    assert private_mappings({"LD_PRELOAD": str(shim)}) == []
