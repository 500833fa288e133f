"""The README's examples, as they stand there, and the manual's links."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from PIL import Image

import batchbus
from processes import LAUNCHER, ROOT, Child, cli, eventually, rows

BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
COMMANDS = [
    shlex.split(line, comments=True)
    for kind, text in BLOCKS
    if kind == "sh"
    for line in text.splitlines()
]
SHAPES = [f"[{count}, 3, 224, 224]" for count in (64, 64, 64, 11)]


@pytest.fixture(autouse=True)
def photos(swatches, tmp_path, monkeypatch):
    (tmp_path / "photos").symlink_to(swatches.folder)
    monkeypatch.chdir(tmp_path)


def test_the_python_examples_give_whole_epochs(script):
    first, second = (text for kind, text in BLOCKS if kind == "python")
    own = "from torch.utils.data import DataLoader\ndataset = list(range(100))\n"
    last = "print([batch.tolist() for batch in loader] + [loader.stats()['prepared']])"
    job = script(first + own + second + last)
    *batches, prepared = job.result()
    assert re.findall(r"torch.Size\((.*)\)", job.output) == 3 * SHAPES
    assert [len(batch) for batch in batches] == [64, 36]
    assert sorted(rows(batches)) == [*range(100)] != rows(batches)
    assert prepared >= 100


@pytest.mark.users_jvm
def test_the_java_example_reads_what_the_command_before_it_serves(children, tmp_path):
    (serve,) = (words[1:] for words in COMMANDS if "serve" in words)
    children.append(Child([LAUNCHER, *serve], tmp_path / "log", stdin=subprocess.DEVNULL))
    eventually(lambda: "read it with" in children[-1].output)
    (text,) = (text for kind, text in BLOCKS if kind == "java")
    Path("Example.java").write_text(f"import io.batchbus.reader.*;\nvoid main() {{ {text} }}")
    java = [Path(os.environ["JAVA_HOME"], "bin/java"), "--enable-native-access=ALL-UNNAMED"]
    command = [*java, "-cp", ROOT / "batchbus-core/target/classes", "Example.java"]
    output = subprocess.check_output(command, text=True, timeout=60)
    assert re.findall(r"\[[\d, ]+]", output) == SHAPES


def run(name, *more):
    """Return what the README's command of that name prints."""
    (words,) = (words[1:] for words in COMMANDS if words[:2] == ["batchbus", name])
    result = cli(*words, *more, timeout=100)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_each_command_has_a_test_here():
    """test_commands.py runs the demo, and test_install.py the installing."""
    names = [words[1] for words in COMMANDS if words[0] == "batchbus"]
    assert sorted(names) == ["check", "doctor", "preview", "profile", "run", "top"]


@pytest.mark.users_jvm
def test_doctor_finds_that_this_machine_can_run_it():
    assert re.search(r"^ok +Images ", output := run("doctor"), re.M)
    assert "FAIL" not in output


def test_check_counts_bad_files_and_classes():
    output = run("check")
    counts = re.findall(r"^\d +class\d +(\d+) +(\d+)$", output, re.M)
    assert counts == [("50", "0")] * 4 + [("3", "0")]
    assert output.splitlines()[-1] == "203 good, 0 bad"


def test_preview_draws_the_samples(swatches):
    assert "wrote photos-preview.png" in run("preview")
    with Image.open("photos-preview.png") as sheet:
        tiles = {colour for count, colour in sheet.convert("RGB").getcolors(10**6) if count > 9999}
    assert len(tiles & set(map(swatches.colour, range(swatches.count)))) >= 4


def test_profile_names_the_limit_and_the_cores_for_several_jobs():
    output = run("profile", "--time=1s")
    assert "The limit is" in output
    assert float(re.search(r"^all +([\d.]+)", output, re.M)[1]) > 0
    assert re.search(r"^8 +[\d.,]+ +[\d.,]+ ", output, re.M), output


def test_run_gives_each_job_its_rate_and_a_whole_epoch():
    Path("train.py").write_text(
        "import sys, batchbus\n"
        "loader = batchbus.Consumer(batch_size=64, framework='numpy')\n"
        "print(*sys.argv[1:], sum(len(labels) for _, labels in loader))"
    )
    run("run")
    logs = sorted(Path("batchbus-logs").glob("*/*.log"))
    assert [log.read_text() for log in logs] == ["--lr 0.1 203\n", "--lr 0.01 203\n"]


def test_top_shows_a_stream_and_its_job(stream):
    stream(name="swatches", size=8)
    with batchbus.Consumer("swatches", 8, framework="numpy"):
        output = run("top")
    assert "swatches" in output
    assert re.search(rf"\b{os.getpid()}\b", output)


def test_every_link_in_the_manual_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                assert anchor in [
                    re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles
                ], (page, anchor)
