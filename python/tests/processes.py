"""Real servers and clients for the tests to drive."""

import concurrent.futures
import contextlib
import json
import os
import re
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import batchbus
from batchbus._os import socket_folder
from batchbus._protocol import queries, requests

ROOT = Path(__file__).resolve().parents[2]
LAUNCHER = ROOT / "batchbus"
DEADLINE_S = int(os.environ.get("BATCHBUS_TEST_DEADLINE_S", 40))  # Emulation needs more.
ALL = 10**6
# "real" or "fake" moves the whole conformance suite onto that kind of GPU.
TEST_GPU = os.environ.get("BATCHBUS_TEST_GPU")


def cli(*arguments, **options):
    command = [LAUNCHER, *map(str, arguments)]
    options.setdefault("timeout", DEADLINE_S)
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def eventually(condition, seconds=DEADLINE_S):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return result


class Child:
    def __init__(self, command, log, **options):
        self._log = log
        with log.open("wb") as file:
            options.setdefault("stdout", file)
            self.process = subprocess.Popen(list(map(str, command)), stderr=file, **options)
        self.pid = self.process.pid

    @property
    def output(self):
        return self._log.read_text()

    def wait(self):
        return self.process.wait(DEADLINE_S)

    def kill(self):
        self.process.kill()
        self.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED)  # Its threads stop one by one.

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def descriptors(self):
        """Return what it has open, apart from the memory figures that a JVM reads now and then."""
        targets = []
        for link in Path(f"/proc/{self.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                targets.append(os.readlink(link))
        return [target for target in targets if not re.search("cgroup|meminfo", target)]

    def pool_mappings(self):
        lines = Path(f"/proc/{self.pid}/maps").read_text().splitlines()
        return [line for line in lines if "memfd:batchbus" in line]

    def clean_up(self):
        self.kill()
        self.process.__exit__(None, None, None)
        print(self.output, end="")  # Shown if the test failed.


class Server(Child):
    def __init__(self, folder, name, options, log, env=None):
        self.name = name
        command = [LAUNCHER, "serve", folder, "--name", name, *options]
        super().__init__(command, log, stdin=subprocess.DEVNULL, env=env)

    def await_start(self):
        eventually(lambda: "read it with" in self.output or self.process.poll() is not None)
        assert self.process.poll() is None, self.output
        return self

    def status(self):
        return status_of(self.name)


class Script(Child):
    """A Python program. The last line of its output is its result, as JSON."""

    def __init__(self, path, arguments, log, launcher=(), env=None):
        command = [sys.executable, *launcher, path, *arguments]
        super().__init__(command, log, stdin=subprocess.DEVNULL, env=os.environ | (env or {}))

    def result(self, deadline_s=2.5 * DEADLINE_S):
        assert self.process.wait(deadline_s) == 0, self.output
        return json.loads(self.output.splitlines()[-1])


class ThreadedProducer:
    def __init__(self, batches, name, epochs, options):
        self.name = name
        self._pool = concurrent.futures.ThreadPoolExecutor(1)
        self.served = self._pool.submit(batchbus.Producer(batches, name, **options).serve, epochs)
        eventually(lambda: self._is_running() or self.served.done())

    def _is_running(self):
        return Path(os.environ["BATCHBUS_DIR"], self.name + ".sock").exists()

    def clean_up(self):
        if not self.served.done():
            stop(self.name)
        self.served.exception(DEADLINE_S)
        self._pool.shutdown()


def stop(name):
    """Do what `batchbus stop` does, without starting a JVM."""
    with (
        contextlib.suppress(batchbus.Error, OSError),
        socket_folder.connect(name, 0)[0] as connection,
    ):
        connection.settimeout(DEADLINE_S)
        connection.sendall(requests.hello() + bytes.fromhex("01000000 08"))
        connection.recv(1)


def status_of(name):
    """Return its entry in `batchbus ls --json`, without starting a JVM."""
    return queries.stats(name)


def streams():
    """Return what `batchbus ls --json` would, without starting a JVM."""
    found = []
    for socket in sorted(Path(os.environ["BATCHBUS_DIR"]).glob("*.sock")):
        with contextlib.suppress(batchbus.StreamNotFound, batchbus.StreamClosed):
            found.append(status_of(socket.stem))
    return found


class ClientError(Exception):
    """Its text starts with the kind of error that the client raised."""


class Client(Child):
    """A consumer in a process of its own. See puppet.py for the commands."""

    def __init__(self, language, log, env, options):
        if language == "python":
            command = [sys.executable, Path(__file__).with_name("puppet.py"), json.dumps(options)]
        else:
            classes = [ROOT / "batchbus-core/target" / name for name in ("classes", "test-classes")]
            command = [
                Path(os.environ["JAVA_HOME"], "bin/java"),
                "-cp",
                ":".join(map(str, classes)),
            ]
            command += [
                "--enable-native-access=ALL-UNNAMED",
                "-XX:+UseSerialGC",
                "-XX:-UsePerfData",
            ]
            command += ["-XX:TieredStopAtLevel=1", "io.batchbus.conformance.Puppet"]
        env = os.environ | (env or {})
        super().__init__(command, log, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env)

    def send(self, *words):
        self.process.stdin.write(" ".join(map(str, words)).encode() + b"\n")
        self.process.stdin.flush()

    def answers_within(self, seconds):
        return bool(select.select([self.process.stdout], [], [], seconds)[0])

    def answer(self):
        assert self.answers_within(DEADLINE_S), "the client hangs"
        answer = json.loads(self.process.stdout.readline())
        if isinstance(answer, dict):
            raise ClientError(f"{answer['error']}: {answer['message']}")
        return answer

    def ask(self, *words):
        self.send(*words)
        return self.answer()

    def open(self, name, batch_size, drop_last=False, join="wait", timeout=30, place=()):
        self.ask("open", name, batch_size, drop_last, join, timeout, *place)
        return self

    def start_epoch(self, batches=ALL, *manners):
        self.ask("begin")
        self.send("take", batches, *manners)
        return self

    def epoch(self, batches=ALL, *manners):
        return self.start_epoch(batches, *manners).answer()


def together(*clients, manners=()):
    """Have all of them read one epoch at the same time."""
    for client in clients:
        client.start_epoch(ALL, *manners)
    return [client.answer() for client in clients]


def rows(batches):
    return [row for batch in batches for row in batch]


def indices(batches):
    return [row[0] for row in rows(batches)]
