"""The Python and Java clients cut and mix batches alike. ClientVectorsTest reads the same file."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import batchbus
from batchbus._batch.mixing import BatchMixer
from batchbus._batch.nodes import ARRAY, DICT, Branch, Tensor
from batchbus._batch.split_mix import SplitMix
from processes import ROOT

LINES = (ROOT / "batchbus-core/src/test/resources/client-vectors.txt").read_text().splitlines()

JAVA_JOB = """
import io.batchbus.reader.*;
void main() {
  var options = BatchReader.from("s").batchSize(16).fields("image", "label", "index");
  try (BatchReader reader = options.reorder(-5).offset(3).mixup(0.4).cutmix(1).open()) {
    for (SharedBatch batch : reader) {
      try (batch) {
        float[] images = batch.tensor("image").toFloatArray();
        IO.println(List.of(
            Arrays.toString(batch.tensor("index").toLongArray()),
            Arrays.toString(batch.tensor("label").toFloatArray()),
            Arrays.toString(Arrays.copyOf(images, 64))));
      }
    }
  }
}
"""


def vectors(kind):
    found = [line.split()[1:] for line in LINES if line.startswith(kind)]
    assert found
    return found


def mixed(seed, epoch, number, mixup, cutmix, label_type):
    images = np.arange(2, dtype="float32").repeat(16 * 24).reshape(2, 1, 16, 24)
    fields = [
        Tensor(images, "float32", ARRAY),
        Tensor(np.arange(2, dtype=label_type), label_type, ARRAY),
    ]
    mixer = BatchMixer(float(mixup), float(cutmix), 2, int(seed))
    mixer.mix(Branch(DICT, fields, ("image", "label")), [], int(epoch), int(number))
    return fields[1].array[0, 0], fields[0].array[0].ravel() @ np.arange(16 * 24)


def test_reorder_draws_the_shared_vectors():
    for seed, draws in vectors("reorder"):
        random = SplitMix(int(seed))
        assert "".join(str(random.up_to(3)) for _ in draws) == draws


def test_mixup_and_cutmix_draw_the_shared_vectors():
    for *given, share, checksum in vectors("mix"):
        own_share, own_checksum = mixed(*given)
        assert own_share == pytest.approx(float(share), abs=1e-6)
        assert own_checksum == pytest.approx(float(checksum), abs=0.02)


def test_both_clients_make_the_same_batches_of_one_stream(serve, swatches, tmp_path):
    serve(swatches.folder, "--recipe", "imagenet-eval", "--size", 8, "--no-shuffle")
    (tmp_path / "Job.java").write_text(JAVA_JOB)
    java = [Path(os.environ["JAVA_HOME"], "bin/java"), "--enable-native-access=ALL-UNNAMED"]
    java += ["-XX:TieredStopAtLevel=1", "-cp", ROOT / "batchbus-core/target/classes"]
    lines = subprocess.check_output([*java, tmp_path / "Job.java"], timeout=60).splitlines()
    options = {"reorder": -5, "offset": 3, "mixup": 0.4, "cutmix": 1, "framework": "numpy"}
    loader = batchbus.Consumer("s", 16, fields=("image", "label", "index"), **options)
    firsts = []
    for (images, labels, index), theirs in zip(loader, map(json.loads, lines), strict=True):
        assert index.tolist() == theirs[0]
        assert labels.ravel() == pytest.approx(theirs[1], abs=1e-6)
        assert images.ravel()[:64] == pytest.approx(theirs[2], abs=1e-5)
        firsts.append(index[0])
    assert sorted(firsts) == [*range(3, 203, 16)] != firsts
