"""Clusters forbid programs in /tmp and writing to a home, and may know a user only by number."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

from processes import ROOT
from recipes import write_model
from sources import png

pytestmark = pytest.mark.usefixtures("stops_streams", "class_cache")

NAMESPACES = ["unshare", "--map-root-user", "--mount"]
RESTRICT = """set -e
restrict() { mount --rbind "$2" "$2" && mount -o "remount,bind,$1" "$2"; }
eval "$1"
shift
exec unshare --map-user=54321 --map-group=54321 "$@"
"""

JOB = """
import batchbus, os, pwd
assert os.getuid() not in [user.pw_uid for user in pwd.getpwall()]
print(list(batchbus.share([{"a": "b"}], "own")))
crop = {"step": "StartCrop", "samples": 192}
model = {"step": "Onnx", "model": "m.onnx", "output": "embedding"}
for source, recipe in ("data.parquet", "cifar-eval"), ("audio", {"audio": [crop, model]}):
    with batchbus.load(source, recipe, framework="numpy") as loader:
        print([batch[0].shape for batch in loader])
"""


@pytest.fixture
def run(tmp_path, sockets):
    if subprocess.run([*NAMESPACES, "mount", "--rbind", "/tmp", "/tmp"], timeout=60).returncode:
        pytest.skip("needs mount namespaces")
    programs = ROOT, sys.prefix, os.environ["JAVA_HOME"]
    if any(Path(folder).is_relative_to("/tmp") for folder in programs):
        pytest.skip("the checkout or its tools are in /tmp")
    for folder in "home", "audio":
        (tmp_path / folder).mkdir()
    soundfile.write(tmp_path / "audio/0.ogg", np.zeros(999), 8000)
    pq.write_table(pa.table({"image": [png(0)]}), tmp_path / "data.parquet", compression="zstd")
    write_model(tmp_path / "m.onnx", ("n", 1, 192))
    env = {name: os.environ[name] for name in ("PATH", "JAVA_HOME", "PYTHONPATH")}
    env |= {"HOME": str(tmp_path / "home"), "BATCHBUS_DIR": str(sockets)}

    def run(mounts, *command):
        command = [*NAMESPACES, "sh", "-c", RESTRICT, "sh", mounts, *command]
        return subprocess.run(
            command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=100
        )

    return run


def test_everything_runs_without_programs_in_tmp_a_home_or_a_name(run, tmp_path):
    mounts = 'restrict noexec /tmp; restrict ro "$HOME"; mount -t tmpfs none /var/tmp'
    mounts += "; restrict ro /dev/shm"
    result = run(mounts, sys.executable, "-c", JOB)
    assert result.stdout == "[{'a': 'b'}]\n[(1, 3, 32, 32)]\n[(1, 5)]\n", result.stderr


def test_nothing_is_unpacked_into_the_home_folder(run, tmp_path):
    result = run("restrict noexec /tmp; mount -t tmpfs none /var/tmp", ROOT / "batchbus", "doctor")
    assert "Batchbus can run here" in result.stdout
    assert [*(tmp_path / "home").iterdir()] == []


def test_a_full_temporary_folder_is_passed_over(run):
    mounts = "restrict noexec /tmp; mount -t tmpfs -o size=9m none /var/tmp"
    result = run(f"{mounts}; mount -t tmpfs none /dev/shm", ROOT / "batchbus", "doctor")
    assert "Batchbus can run here" in result.stdout


def test_without_any_folder_for_programs_the_remedy_is_named(run):
    mounts = "for each in /tmp /var/tmp /dev/shm; do restrict noexec $each; done"
    mounts += "; mkdir own; export JDK_JAVA_OPTIONS=-Djava.io.tmpdir=$PWD/own"
    lines = run(mounts, ROOT / "batchbus", "doctor").stdout.splitlines()
    assert ["Set TMPDIR" in line for line in lines if line.startswith("FAIL")] == [True, True]
    result = run(mounts.replace("mkdir", "mkdir -p"), ROOT / "batchbus", "check", "data.parquet")
    assert "Set TMPDIR" in result.stdout + result.stderr
