"""Gives each fuzz target its past findings, and damaged copies of its seeds, the same each time."""

import random
import subprocess
import sys
from pathlib import Path

import pytest

FUZZ = Path(__file__).parents[2] / "fuzz"


def damaged(seed, generator):
    file = bytearray(seed)
    for _ in range(generator.randint(1, 3)):
        at = generator.randrange(min(len(file), generator.choice([64, 700, len(file)])))
        span = generator.choice([1, 1, 1, 2, 4, 40])
        other = generator.randrange(len(seed))
        changes = [bytes(span), b"\xff" * span, generator.randbytes(span), seed[other:][:99], b""]
        file[at : at + span] = generator.choice(changes)
        file += bytes(not file)
    return file[: generator.randrange(len(file))] if generator.random() < 0.1 else file


@pytest.mark.timeout(400)  # It may have to fetch a compiler.
@pytest.mark.parametrize(
    ("target", "copies"),
    [("guards", 60), ("containers", 100), ("decoders", 20), ("tar", 100), ("zip", 150)],
)
def test_no_damage_breaks_a_parser(tmp_path, target, copies):
    subprocess.run([sys.executable, FUZZ / "seeds.py", target, tmp_path], check=True)
    generator = random.Random(1)
    for seed in sorted(tmp_path.iterdir()):
        for number in range(copies):
            Path(f"{seed}-{number}").write_bytes(damaged(seed.read_bytes(), generator))
    files = [*FUZZ.glob(f"findings/{target}/*"), *sorted(file.name for file in tmp_path.iterdir())]
    run = subprocess.run(
        [FUZZ / "run", target, *files], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stderr.rpartition("Running: ")[2]
    assert run.stderr.count("Running: ") == len(files) > copies
