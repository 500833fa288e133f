import fcntl
import gc
import importlib.metadata
import os
import secrets
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import batchbus
from pictures import Swatches
from processes import (
    ROOT,
    TEST_GPU,
    Client,
    Script,
    Server,
    ThreadedProducer,
    cli,
    rows,
    stop,
)
from store import Store

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["OMP_NUM_THREADS"] = "1"  # Idle threads would spin, and slow the tests beside them.


SIZE = 152  # Rows of this size end in the middle of a page.
QUICK_JVM = str(Path(__file__).with_name("quick_jvm"))
QUICK_PYTHON = str(Path(__file__).with_name("quick_python"))


def pytest_collection_modifyitems(items):
    """Start the tests with long deadlines first, so that none is left to run alone at the end."""
    items.sort(key=lambda item: item.get_closest_marker("timeout") is None)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Each search for garbage, here and in every fork, would walk through all the libraries."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_unconfigure():
    gc.unfreeze()  # Or native libraries report leaks at the exit.


@pytest.fixture(scope="session")
def class_cache(swatches, tmp_path_factory):
    """Builds the command line, and returns a file with the classes that a server loads."""
    result = cli("--version", timeout=None)
    assert result.returncode == 0, result.stderr
    cache = ROOT / "batchbus-cli/target/lib/tests.aot"  # The next build deletes it.
    if not cache.parent.exists():
        return None  # The kit of scripts/gpu-check brings a runtime of its own.
    with cache.with_suffix(".lock").open("w") as lock, pytest.MonkeyPatch.context() as patch:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        if not cache.exists():
            folder, part = tmp_path_factory.mktemp("training"), cache.with_suffix(".part")
            patch.setenv("BATCHBUS_DIR", str(folder / "sockets"))
            patch.setenv("BATCHBUS_TEST_JVM", QUICK_JVM)
            patch.setenv("QUICK_JVM_CACHE", f"-XX:AOTCacheOutput={part}")
            server = Server(swatches.folder, "s", ("--size", 8, "--epochs", 1), folder / "log")
            try:
                with batchbus.Consumer(server.await_start().name, 8, framework="numpy") as loader:
                    list(loader)
                assert server.process.wait(100) == 0
            finally:
                server.clean_up()
            part.rename(cache)
        # Or the first test with the users' JVM would start this in the background.
        (cache.parent / "precompiling").touch()
    return cache


@pytest.fixture(scope="session", autouse=True)
def _quick_jvm(class_cache):
    if class_cache:
        os.environ["BATCHBUS_TEST_JVM"] = QUICK_JVM
        os.environ["QUICK_JVM_CACHE"] = f"-XX:AOTCache={class_cache}"


@pytest.fixture(scope="session", autouse=True)
def _quick_python():
    os.environ["PYTHONPATH"] += f":{QUICK_PYTHON}"


@pytest.fixture(autouse=True)
def _users_jvm(request, monkeypatch):
    if request.node.get_closest_marker("users_jvm"):
        monkeypatch.delenv("BATCHBUS_TEST_JVM", raising=False)


@pytest.fixture(autouse=True)
def sockets(tmp_path, monkeypatch):
    """Every test has a socket folder of its own, with a path too long for a socket's address."""
    folder = tmp_path / ("sockets-" + "x" * 100)
    monkeypatch.setenv("BATCHBUS_DIR", str(folder))
    monkeypatch.setenv("BATCHBUS_CACHE_DIR", str(tmp_path / ".cache"))
    return folder


@pytest.fixture(scope="session")
def fake_driver(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    files = importlib.metadata.files("nvidia-cuda-runtime")
    (header,) = (file.locate() for file in files if file.name == "cuda.h")
    flags = ["-shared", "-fPIC", "-O1", "-Wall", "-Werror", "-Wl,-soname,libcuda.so.1"]
    source = Path(__file__).with_name("fake_gpu") / "driver.c"
    command = [os.environ["CC"], *flags, f"-I{header.parent}", source, "-o", "libcuda.so.1"]
    subprocess.run(command, cwd=folder, check=True, timeout=60)
    return folder


@pytest.fixture
def gpu(request, tmp_path, monkeypatch):
    """Gives the processes that the test starts a GPU. On the test driver, returns its log."""
    paths = [Path(__file__).with_name("fake_gpu"), os.environ["PYTHONPATH"]]
    monkeypatch.setenv("PYTHONPATH", ":".join(map(str, paths)))
    if TEST_GPU == "real":
        return None
    monkeypatch.setenv("LD_LIBRARY_PATH", str(request.getfixturevalue("fake_driver")), ":")
    monkeypatch.setenv("FAKE_CUDA_LOG", str(tmp_path / "copies"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return tmp_path / "copies"


@pytest.fixture
def on_gpu(request):
    """Whether the stream and its Python clients are on a GPU."""
    wanted = bool(TEST_GPU) or request.node.get_closest_marker("on_gpu") is not None
    if wanted:
        request.getfixturevalue("gpu")
    return wanted


@pytest.fixture(autouse=True)
def _forgets_torchs_seed():
    """A seeded job shares differently, so one test's seed must not reach the next."""
    yield
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(secrets.randbits(62) | 1 << 62)


@pytest.fixture
def children():
    started = []
    yield started
    for child in started:
        child.clean_up()


@pytest.fixture
def serve(children, tmp_path):
    def start(folder, *options, name="s", wait=True, env=None):
        server = Server(folder, name, options, tmp_path / f"{len(children)}.log", env)
        children.append(server)
        return server.await_start() if wait else server

    return start


@pytest.fixture
def produce(children):
    """Starts a Producer on a thread of the test's process."""

    def start(batches, name="s", epochs=None, **options):
        children.append(ThreadedProducer(batches, name, epochs, options))
        return children[-1]

    return start


@pytest.fixture
def script(children, tmp_path, stops_streams):
    """Starts a program, given as its path or its text."""

    def start(program, *arguments, **options):
        if isinstance(program, str):
            path = tmp_path / f"script{len(children)}.py"
            path.write_text(textwrap.dedent(program))
            program = path
        children.append(Script(program, arguments, tmp_path / f"{len(children)}.log", **options))
        return children[-1]

    return start


@pytest.fixture
def client_in(children, tmp_path, on_gpu):
    def start(language, env=None, **options):
        if on_gpu:
            options.setdefault("device", "cuda")
        children.append(Client(language, tmp_path / f"{len(children)}.log", env, options))
        return children[-1]

    return start


@pytest.fixture(params=["python", "java"])
def client(request, client_in):
    """Starts clients of one language. A test that uses it runs once for each."""
    return lambda: client_in(request.param)


@pytest.fixture(scope="session")
def swatches(tmp_path_factory):
    return Swatches(tmp_path_factory.mktemp("swatches"))


def _with_checks(server, swatches, size):
    def is_intact(batches):
        seen = rows(batches)
        return bool(seen) and all(row == swatches.row(row[0], size) for row in seen)

    def is_whole_epoch(batches):
        return sorted(rows(batches)) == [swatches.row(i, size) for i in range(swatches.count)]

    server.is_intact, server.is_whole_epoch = is_intact, is_whole_epoch
    return server


@pytest.fixture
def stream(serve, swatches, on_gpu):
    """Starts a stream of swatches."""

    def start(*options, size=SIZE, **more):
        options += ("--device", "cuda") * on_gpu
        server = serve(swatches.folder, "--dtype", "uint8", "--size", size, *options, **more)
        return _with_checks(server, swatches, size)

    return start


@pytest.fixture(scope="session")
def _common_server(swatches, tmp_path_factory):
    folder = tmp_path_factory.mktemp("common")
    env = os.environ | {"BATCHBUS_DIR": str(folder / "sockets"), "BATCHBUS_CACHE_DIR": str(folder)}
    server = Server(swatches.folder, "s", ("--dtype", "uint8", "--size", SIZE), folder / "log", env)
    try:
        yield _with_checks(server.await_start(), swatches, SIZE), env["BATCHBUS_DIR"]
    finally:
        server.clean_up()


@pytest.fixture
def common_stream(request, stream, on_gpu, monkeypatch):
    """What `stream()` starts, shared between the tests that only read it."""
    if on_gpu:
        return stream()
    server, sockets = request.getfixturevalue("_common_server")
    monkeypatch.setenv("BATCHBUS_DIR", sockets)
    return server


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("BATCHBUS_TEST_DATA"):
        pytest.skip("BATCHBUS_TEST_DATA is not set")
    return Path(os.environ["BATCHBUS_TEST_DATA"]).resolve()


@pytest.fixture
def stops_streams(sockets):
    """Ends the servers that load and share started in the test's socket folder."""
    yield
    for socket in sockets.glob("*.sock"):
        stop(socket.stem)


@pytest.fixture
def store(children, tmp_path):
    (tmp_path / "store").mkdir()
    children.append(Store(tmp_path / "store"))
    return children[-1]


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    """Puts a stand-in on the PATH, with two GPUs and a process on the second."""

    def install(pid=1):
        program = tmp_path / "bin/nvidia-smi"
        program.parent.mkdir()
        program.write_text(f"""#!/bin/sh
            case $1 in
              --query-gpu=uuid) printf 'GPU-a\\nGPU-b\\n' ;;
              --query-gpu=*) printf 'GPU-a, 0, [N/A]\\nGPU-b, 1, 87\\n' ;;
              *) echo '{pid}, GPU-b, 2048' ;;
            esac""")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", str(program.parent), ":")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    return install
