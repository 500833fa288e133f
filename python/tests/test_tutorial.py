"""The tutorial, followed as a reader would: each command must print what the page shows."""

import doctest
import os
import re
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from processes import ROOT

TUTORIAL = (ROOT / "docs/tutorial.md").read_text()
FILES = dict(re.findall(r"Save this as `(.+)`:\n\n```python\n((?s:.*?))^```", TUTORIAL, re.M))
COMMANDS = [
    command_and_output
    for block in re.findall(r"^```console\n(.*?)^```", TUTORIAL, re.M | re.S)
    for command_and_output in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M)
]


def test_the_only_block_that_is_not_run_here_installs_the_checkout():
    """test_install.py runs `pip install` on that folder. The tests' environment has the rest."""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", TUTORIAL, re.M | re.S)
    others = [text for kind, text in blocks if kind != "console" and text not in FILES.values()]
    assert others == ["pip install .\npip install torch pillow\n"]
    assert "`pip install .`" in (ROOT / "README.md").read_text()


@pytest.mark.timeout(400)
@pytest.mark.usefixtures("stops_streams")
def test_each_command_prints_what_the_tutorial_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(ROOT), os.pathsep)  # The launcher stands in for the wheel's.
    for name, text in FILES.items():
        Path(name).write_text(text)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    for command, shown in COMMANDS:
        printed = subprocess.check_output(["bash", "-c", command], text=True, timeout=200)
        assert doctest.OutputChecker().check_output(shown, printed, flags), f"{command}\n{printed}"
    assert len(list(Path("logs").iterdir())) == 2
    with Image.open("photos-preview.png") as preview:
        preview.verify()
