import subprocess
import sys

import pytest

from processes import ROOT


@pytest.mark.timeout(400)
def test_pytorch_and_djl_learn_cifar_from_one_stream(data):
    command = [
        sys.executable,
        ROOT / "examples/compare.py",
        data / "cifar10",
        "--epochs=3",
        "--seeds=1",
    ]
    table = subprocess.check_output(command, text=True, timeout=380)
    accuracies = [float(cell) for cell in table.splitlines()[-1].split("|")[2:5]]
    assert min(accuracies) > 0.28, table  # Guessing gets 0.1.
