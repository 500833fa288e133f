"""Installing gives a package that works from anywhere, on a machine without Java."""

import itertools
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import soundfile

from processes import ROOT, eventually
from recipes import write_model
from sources import png
from wheels import require_an_honest_tag, require_licences

VERSION = re.search("<revision>(.*)</revision>", (ROOT / "pom.xml").read_text())[1]

JOB = """
import sys, batchbus
assert batchbus.__file__.startswith(sys.prefix)
shared = list(batchbus.share([{"text": "a"}, None], "own"))
# Last, since ls must find this stream in the 10 s for which it outlives its consumers.
with batchbus.load(sys.argv[1], "imagenet-train", batch_size=64) as loader:
    print([(type(images).__name__, len(images)) for images, _ in loader])
print(shared)
"""

AUDIO_JOB = """
import batchbus
model = {"step": "Onnx", "model": "m.onnx", "output": "embedding"}
((rows, _),) = batchbus.load("audio", {"audio": [{"step": "StartCrop", "samples": 192}, model]})
print(rows.shape)
"""

MEL_JOB = """
import batchbus
list(batchbus.load("audio", {"audio": [{"step": "StartCrop", "samples": 800}, "LogMel"]}))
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
def test_the_wheel_of_a_fresh_clone_runs_the_main_job(swatches, sockets, tmp_path, store):
    """pip installs a folder or a git URL by way of this wheel, and a clone has nothing built."""
    checkout = copy_of_checkout(tmp_path)
    git = ["git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in "init", "add --all", "commit --no-gpg-sign --no-verify --message=all":
        subprocess.run([*git, *words.split()], check=True, capture_output=True, timeout=60)
    pip("wheel", "--no-build-isolation", "--wheel-dir", tmp_path, f"git+{checkout.as_uri()}")
    (wheel,) = tmp_path.glob(f"batchbus-{VERSION}-py3-none-*linux*.whl")
    require_an_honest_tag(wheel, tmp_path / "library")
    require_licences(wheel)
    home = tmp_path / "an environment"
    venv.create(home, symlinks=True)
    pip("install", "--ignore-installed", "--prefix", home, wheel)
    packages = Path(sysconfig.get_path("purelib", vars={"base": home}))
    for part in Path(np.__file__).parents[1].glob("numpy*"):
        (packages / part.name).symlink_to(part)

    def run(*command, **variables):
        bare = {
            **variables,
            "PATH": str(home / "bin"),
            "BATCHBUS_DIR": str(sockets),
            "HOME": str(tmp_path),
        }
        bare |= {"AWS_ENDPOINT_URL": store.url, "AWS_EC2_METADATA_DISABLED": "true"}
        return subprocess.check_output(command, env=bare, cwd=tmp_path, text=True, timeout=60)

    installed = sum(
        file.stat().st_size for file in packages.glob("batchbus/**/*") if file.is_file()
    )
    assert installed < 150 << 20

    batches = run("python", "-c", JOB, swatches.folder)
    assert batches == f"{[('ndarray', 64)] * 3 + [('ndarray', 11)]}\n[{{'text': 'a'}}, None]\n"
    assert swatches.folder.name in run("python", home / "bin/batchbus", "ls")
    assert os.access(home / "bin/batchbus", os.X_OK)

    # The first server has had later ones precompiled. They still find the Vector API.
    eventually(lambda: list(packages.glob("batchbus/_server/lib/server-*.aot")), 200)
    (tmp_path / "audio").mkdir()
    soundfile.write(tmp_path / "audio/0.wav", np.zeros(99), 8000)
    log = tmp_path / "classes.log"
    run("python", "-c", MEL_JOB, JDK_JAVA_OPTIONS=f"-Xlog:class+load:file={log}")
    assert "io.batchbus.cli.Main source: shared objects file" in log.read_text()
    assert "io.batchbus.pipeline.audio.VectorFourier " in log.read_text()

    # Its trimmed runtime has all that the optional modules need.
    (store.folder / "data").mkdir()
    for codec in "snappy", "zstd", "lz4", "brotli":
        table = pa.table({"image": [png(0)], "label": [7]})
        pq.write_table(table, store.folder / f"data/{codec}.parquet", compression=codec)
    job = "import batchbus, sys; print([int(y[0]) for _, y in batchbus.load(sys.argv[1])])"
    tables = "s3://data/{snappy,zstd,lz4,brotli}.parquet"
    assert run("python", "-c", job, tables) == "[7, 7, 7, 7]\n"
    pyarrow.feather.write_feather(table, store.folder / "data/lz4.feather", compression="lz4")
    assert run("python", "-c", job, "s3://data/lz4.feather") == "[7]\n"
    write_model(tmp_path / "m.onnx", ("n", 1, 192))
    assert run("python", "-c", AUDIO_JOB) == "(1, 5)\n"


POM = """<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>outside</groupId><artifactId>job</artifactId><version>1</version>
  <properties><maven.compiler.release>25</maven.compiler.release></properties>
  <dependencies><dependency>
    <groupId>io.batchbus</groupId><artifactId>batchbus-djl</artifactId><version>{version}</version>
  </dependency></dependencies>
  <build><plugins>{plugins}</plugins></build>
</project>"""

MAIN = """
import io.batchbus.djl.SharedDataset;
import io.batchbus.producer.BatchProducer;
import io.batchbus.reader.*;

void main() throws Exception {
  Thread.ofPlatform().start(() -> BatchProducer.of(List.of(new long[5]), "own").serve(1));
  for (String name : List.of("s", "own")) {
    try (BatchReader reader = BatchReader.from(name).batchSize(128).open()) {
      for (SharedBatch batch : reader) {
        try (batch) { IO.print(batch.size() + " "); }
      }
    }
  }
  try (SharedDataset dataset = SharedDataset.of("s", 1)) { IO.print(dataset.size().orElse(0)); }
}
"""


@pytest.mark.timeout(400)
def test_a_java_project_outside_the_checkout_uses_the_installed_artifacts(stream, tmp_path):
    def maven(folder, *arguments):
        command = [ROOT / "mvnw", "--batch-mode", "--quiet", "--file", folder / "pom.xml"]
        env = os.environ | {"MAVEN_OPTS": "-XX:+UseSerialGC -XX:TieredStopAtLevel=1"}
        subprocess.run([*command, *arguments], env=env, check=True, timeout=180)

    checkout = copy_of_checkout(tmp_path)
    maven(checkout, "install", "-Dmaven.test.skip", "--projects", "batchbus-djl", "--also-make")
    for module, kind in itertools.product(["core", "djl"], ["sources", "javadoc"]):
        name = f"batchbus-{module}"
        assert (checkout / f"{name}/target/{name}-{VERSION}-{kind}.jar").exists()
    pinned = (
        r"<artifactId>maven-(?:compiler|dependency|resources)-plugin</artifactId>\s*<version>.*"
    )
    plugins = [
        f"<plugin>{pin}</plugin>" for pin in re.findall(pinned, (ROOT / "pom.xml").read_text())
    ]
    project = tmp_path / "project"
    (project / "src/main/java").mkdir(parents=True)
    (project / "pom.xml").write_text(POM.format(plugins="".join(plugins), version=VERSION))
    (project / "src/main/java/Main.java").write_text(MAIN)
    maven(project, "compile", "dependency:copy-dependencies")
    stream()
    java = [Path(os.environ["JAVA_HOME"], "bin/java"), "--enable-native-access=ALL-UNNAMED"]
    command = [*java, "-cp", "target/classes:target/dependency/*", "Main"]
    assert subprocess.check_output(command, cwd=project, text=True, timeout=60) == "128 75 5 203"


def copy_of_checkout(folder):
    """A build there disturbs no test that runs beside this one."""
    return shutil.copytree(
        ROOT, folder / "checkout", ignore=shutil.ignore_patterns("target", "dist", ".git")
    )
