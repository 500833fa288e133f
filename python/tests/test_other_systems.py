"""A script with share() runs on macOS and Windows. Here, Python loses what those systems lack."""

import os
import subprocess
import sys
import zipfile

import pytest

from processes import ROOT

LACKING = {
    "darwin": {
        "os": "memfd_create sched_getaffinity pidfd_open O_DIRECT",
        "socket": "SO_PEERCRED",
        "select": "epoll",
    },
    "win32": {
        "os": "fork register_at_fork geteuid getuid lockf memfd_create sched_getaffinity setsid "
        "pidfd_open O_DIRECT O_DIRECTORY O_CLOEXEC O_NONBLOCK WNOHANG sysconf pread",
        "signal": "SIGKILL SIGCHLD SIGHUP SIGUSR1 SIGBUS SIGPIPE SIGQUIT pthread_sigmask",
        "socket": "AF_UNIX SO_PEERCRED MSG_NOSIGNAL SCM_RIGHTS",
        "select": "poll POLLIN epoll",
        "mmap": "MAP_PRIVATE MAP_SHARED PROT_READ PROT_WRITE MAP_ANONYMOUS MADV_DONTNEED",
    },
}

SCRIPT = """
import ctypes, multiprocessing, subprocess, sys, tempfile, numpy
sys.platform = {system!r}
for module, names in {lacking!r}.items():
    for name in names.split():
        vars(__import__(module)).pop(name, None)
if sys.platform == "win32":
    sys.modules |= dict.fromkeys(["fcntl", "resource", "pwd", "termios"])
ctypes.CDLL = None

import batchbus, batchbus.tensorsocket
assert "wheel" in batchbus.__file__
train, val = [1, 2], [3]
assert batchbus.share(train) is train and batchbus.share(val, "val", seed=1) is val
for call in batchbus.load, batchbus.Consumer, lambda _: batchbus.Producer(train, "s").serve():
    try:
        call("photos")
    except batchbus.Error as error:
        print(str(error).partition(",")[0])
"""


@pytest.mark.parametrize(
    ("system", "platform"), [("darwin", "macosx_10_9_universal2"), ("win32", "win_amd64")]
)
def test_the_wheel_has_no_server_and_share_returns_the_loader(tmp_path, system, platform):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    env = os.environ | {"BATCHBUS_WHEEL_PLATFORM": platform}
    subprocess.run(build, cwd=ROOT, env=env, check=True, capture_output=True, timeout=60)
    (wheel,) = tmp_path.glob(f"batchbus-*-py3-none-{platform}.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "wheel")
    assert not (tmp_path / "wheel/batchbus/_server").exists()

    job = [sys.executable, "-c", SCRIPT.format(system=system, lacking=LACKING[system])]
    env = {"PYTHONPATH": str(tmp_path / "wheel")}
    result = subprocess.run(job, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=60)
    notice = "batchbus: Batchbus runs on Linux only, so share() returns the loader itself\n"
    assert (result.stderr, result.stdout) == (notice, "Batchbus runs on Linux only\n" * 3)
