"""Each way of installing gives a package that works from anywhere, on a machine without Java."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest

from processes import ROOT

JOB = """
import sys, batchbus
assert batchbus.__file__.startswith(sys.prefix)
with batchbus.load(sys.argv[1], "imagenet-train", batch_size=64) as loader:
    print([(type(images).__name__, len(images)) for images, _ in loader])
"""


def pip(*arguments):
    command = [
        sys.executable,
        "-m",
        "pip",
        *map(str, arguments),
        "--quiet",
        "--no-deps",
        "--no-index",
    ]
    subprocess.run(command, check=True, timeout=280)


@pytest.mark.timeout(400)
@pytest.mark.usefixtures("stops_streams")
@pytest.mark.parametrize("source", ["wheel", "folder", "git"])
def test_the_installed_package_runs_the_main_job(source, swatches, sockets, tmp_path):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    requirement = f"git+{ROOT.as_uri()}" if source == "git" else ROOT
    if source == "wheel":
        pip("wheel", "--no-build-isolation", "--wheel-dir", tmp_path, ROOT)
        (requirement,) = tmp_path.glob("batchbus-*-py3-none-manylinux_2_34_*.whl")
    home = tmp_path / "an environment"
    venv.create(home, symlinks=True)
    pip("install", "--no-build-isolation", "--ignore-installed", "--prefix", home, requirement)
    packages = Path(sysconfig.get_path("purelib", vars={"base": home}))
    for part in Path(np.__file__).parents[1].glob("numpy*"):
        (packages / part.name).symlink_to(part)

    def run(*command):
        bare = {"PATH": str(home / "bin"), "BATCHBUS_DIR": str(sockets)}
        return subprocess.check_output(command, env=bare, cwd=tmp_path, text=True, timeout=60)

    batches = run("python", "-c", JOB, swatches.folder)
    assert batches == f"{[('ndarray', 64)] * 3 + [('ndarray', 11)]}\n"
    assert swatches.folder.name in run("python", home / "bin/batchbus", "ls")
    assert os.access(home / "bin/batchbus", os.X_OK)
