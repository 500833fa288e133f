import os
import textwrap
from pathlib import Path

import pytest

from pictures import Swatches
from processes import Client, Script, Server, ThreadedProducer, cli, rows, stop

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}
os.environ["OMP_NUM_THREADS"] = "1"  # Idle threads would spin, and slow the tests beside them.


@pytest.fixture(scope="session", autouse=True)
def _built():
    result = cli("--version", timeout=None)
    assert result.returncode == 0, result.stderr


@pytest.fixture(autouse=True)
def sockets(tmp_path, monkeypatch):
    """Every test has a socket folder of its own, with a path too long for a socket's address."""
    folder = tmp_path / ("sockets-" + "x" * 100)
    monkeypatch.setenv("BATCHBUS_DIR", str(folder))
    return folder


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
def client_in(children, tmp_path):
    def start(language):
        children.append(Client(language, tmp_path / f"{len(children)}.log"))
        return children[-1]

    return start


@pytest.fixture(params=["python", "java"])
def client(request, client_in):
    """Starts clients of one language. A test that uses it runs once for each."""
    return lambda: client_in(request.param)


@pytest.fixture(scope="session")
def swatches(tmp_path_factory):
    return Swatches(tmp_path_factory.mktemp("swatches"))


@pytest.fixture
def stream(serve, swatches):
    """Starts a stream of swatches. At the default size, rows end in the middle of a page."""

    def start(*options, size=152, **more):
        server = serve(swatches.folder, "--dtype", "uint8", "--size", size, *options, **more)

        def is_intact(batches):
            return all(row == swatches.row(row[0], size) for row in rows(batches))

        def is_whole_epoch(batches):
            return sorted(rows(batches)) == [swatches.row(i, size) for i in range(swatches.count)]

        server.is_intact, server.is_whole_epoch = is_intact, is_whole_epoch
        return server

    return start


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
