"""How the scripts get a JDK 25 on a machine whose own Java is older."""

import functools
import http.server
import os
import shutil
import tarfile
import threading
from pathlib import Path

import pytest

from processes import cli

TOOLS = "bash curl dirname find flock gzip mkdir mv readlink rm tar"


@pytest.fixture
def machine(tmp_path):
    """The environment of a machine with only a JDK 17, and a loopback server for downloads."""
    for folder in ("bin", "old/bin", "downloads"):
        (tmp_path / folder).mkdir(parents=True)
    for tool in TOOLS.split():
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool) or pytest.skip(f"needs {tool}"))
    (tmp_path / "old/release").write_text('JAVA_VERSION="17.0.15"\n')
    (tmp_path / "old/bin/javac").touch(0o755)
    files = functools.partial(
        http.server.SimpleHTTPRequestHandler, directory=tmp_path / "downloads"
    )
    with http.server.HTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {
            "HOME": str(tmp_path),
            "PATH": f"{tmp_path}/old/bin:{tmp_path}/bin",
            "JAVA_HOME": str(tmp_path / "old"),
            "BATCHBUS_JDK_PATH": "",
            "BATCHBUS_JDK_URL": f"http://127.0.0.1:{server.server_port}/jdk.tar.gz",
        }
        server.shutdown()


def test_an_installed_jdk_25_is_found_beside_an_older_default(machine, tmp_path):
    (tmp_path / "zulu").symlink_to(os.environ["JAVA_HOME"])
    result = cli("--version", env=machine | {"BATCHBUS_JDK_PATH": f"/nowhere/*:{tmp_path}/*"})
    assert (result.stdout.split()[0], result.stderr) == ("batchbus", "")


def test_a_missing_jdk_is_fetched_once(machine, tmp_path):
    with tarfile.open(tmp_path / "downloads/jdk.tar.gz", "w:gz") as archive:
        for name in ("bin", "release"):
            link = tarfile.TarInfo(f"jdk-25/{name}")
            link.type, link.linkname = tarfile.SYMTYPE, str(Path(os.environ["JAVA_HOME"], name))
            archive.addfile(link)
    first, second = cli("--version", env=machine), cli("--version", env=machine)
    assert "fetching" in first.stderr
    assert (first.returncode, second.returncode, second.stderr) == (0, 0, "")


def test_without_a_jdk_one_line_says_what_to_install(machine):
    result = cli("--version", env=machine)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith(
        "error: no JDK 25 was found or could be fetched"
    )
