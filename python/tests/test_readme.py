"""The README's examples, as they stand there, and the manual's links."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from processes import LAUNCHER, ROOT, Child, cli, eventually

pytestmark = pytest.mark.users_jvm

BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
COMMANDS = [
    shlex.split(line, comments=True)
    for kind, text in BLOCKS
    if kind == "sh"
    for line in text.splitlines()
]


@pytest.fixture(autouse=True)
def photos(swatches, tmp_path, monkeypatch):
    (tmp_path / "photos").symlink_to(swatches.folder)
    monkeypatch.chdir(tmp_path)


def test_the_python_examples_run(script):
    first, second = (text for kind, text in BLOCKS if kind == "python")
    own = "from torch.utils.data import DataLoader\ndataset = list(range(100))\n"
    job = script(first + own + second + "print([len(batch) for batch in loader])")
    assert job.result() == [64, 36]
    assert "torch.Size([64, 3, 224, 224])" in job.output


def test_the_java_example_reads_what_the_command_before_it_serves(children, tmp_path):
    (serve,) = (words[1:] for words in COMMANDS if "serve" in words)
    children.append(Child([LAUNCHER, *serve], tmp_path / "log", stdin=subprocess.DEVNULL))
    eventually(lambda: "read it with" in children[-1].output)
    (text,) = (text for kind, text in BLOCKS if kind == "java")
    Path("Example.java").write_text(f"import io.batchbus.reader.*;\nvoid main() {{ {text} }}")
    java = [Path(os.environ["JAVA_HOME"], "bin/java"), "--enable-native-access=ALL-UNNAMED"]
    command = [*java, "-cp", ROOT / "batchbus-core/target/classes", "Example.java"]
    assert "[64, 3, 224, 224]" in subprocess.check_output(command, text=True, timeout=60)


@pytest.mark.parametrize(
    "words", [words[1:] for words in COMMANDS if words[0] == "batchbus"], ids=" ".join
)
def test_each_command_succeeds(words):
    """test_commands.py runs the demo, and test_install.py the installing."""
    Path("train.py").write_text(
        "import batchbus\nlist(batchbus.Consumer(batch_size=64, framework='numpy'))"
    )
    result = cli(*words, timeout=100)
    assert result.returncode == 0, result.stdout + result.stderr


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
