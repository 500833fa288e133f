"""A Java job and a Python job that load the same share one stream, whoever starts it or ends."""

import json
import os
import select
import signal
import subprocess
from pathlib import Path

import pytest

import batchbus
from processes import ALL, DEADLINE_S, ROOT, Child, streams
from sources import write_shards

pytestmark = pytest.mark.usefixtures("stops_streams")

SAMPLES = 2000
RECIPE = [{"step": "Resize", "size": (2, 3)}, {"step": "RandomHorizontalFlip", "p": 0.25}]
RECIPE_FILE = """[image]
steps = [{ step = "Resize", size = [2, 3] }, { step = "RandomHorizontalFlip", p = 0.25 }]
"""


class JavaJob(Child):
    def __init__(self, source, recipe, log):
        command = [
            *(Path(os.environ["JAVA_HOME"], "bin/java"), "--enable-native-access=ALL-UNNAMED"),
            *("-XX:TieredStopAtLevel=1", "-cp", ROOT / "batchbus-cli/target/lib/*"),
            *(Path(__file__).with_name("LoadJob.java"), source, recipe),
        ]
        super().__init__(command, log, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def answer(self):
        assert select.select([self.process.stdout], [], [], DEADLINE_S)[0], "the job hangs"
        return json.loads(self.process.stdout.readline())

    def take(self, batches):
        self.process.stdin.write(b"%d\n" % batches)
        return self.answer()


@pytest.fixture
def source(tmp_path):
    """A pattern behind a link, which both languages must resolve alike."""
    (tmp_path / "shards").mkdir()
    write_shards(tmp_path / "shards", 2, SAMPLES // 2)
    (tmp_path / "link").symlink_to("shards")
    return str(tmp_path / "link/part-{00..01}.tar")


@pytest.fixture
def start_java(source, children, tmp_path):
    def start():
        (tmp_path / "recipe.toml").write_text(RECIPE_FILE)
        children.append(JavaJob(source, tmp_path / "recipe.toml", tmp_path / "java.log"))
        return children[-1]

    return start


def load(source):
    return batchbus.load(source, RECIPE, 10, shuffle=True, fields=("index",), framework="numpy")


def test_python_joins_javas_stream_and_finishes_its_epoch_when_that_jvm_ends(source, start_java):
    java = start_java()
    assert java.answer() == java.pid
    with load(source) as loader:
        assert loader.stats()["pid"] == java.pid
        batches = iter(loader)
        samples = next(batches)[0].tolist()
        assert len(java.take(1)) == 10
        java.process.stdin.close()
        assert java.wait() == 0, "the stream must not keep its JVM alive"
        assert loader.stats()["pid"] != java.pid
        samples += [each for (batch,) in batches for each in batch.tolist()]
        assert sorted(samples) == list(range(SAMPLES))


def test_java_joins_pythons_stream_and_starts_it_again_when_its_server_dies(source, start_java):
    with load(source) as loader:
        java, server = start_java(), loader.stats()["pid"]
        assert java.answer() == server
    samples = java.take(1)
    os.kill(server, signal.SIGKILL)
    assert sorted(samples + java.take(ALL)) == list(range(SAMPLES))
    assert [each["pid"] for each in streams()] == [java.pid]
