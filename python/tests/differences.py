"""Runs a program of differential/jobs, and hands the tests what it got with and without share.

Python with a framework takes seconds to start, so each program holds many scenarios and runs once
for all the tests that judge it.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from processes import Child, stop

TESTS = Path(__file__).parent
DEADLINE_S = 700


def marks(program):
    """Return the marks of the tests that judge a program. They keep them on one pytest worker."""
    return [pytest.mark.timeout(DEADLINE_S + 100), pytest.mark.xdist_group(program)]


class Outcome:
    """One process's results of a scenario. `streams` has the stream's figures after each epoch."""

    def __init__(self, plain, shared):
        self.plain, self.shared = plain["result"], shared["result"]
        self.streams = shared["streams"]
        self.names = [stream["name"] for stream in self.streams]
        self.notices = [text for text in shared["warnings"] if text not in plain["warnings"]]

    def has_one_notice_of(self, word):
        return len(self.notices) == 1 and word in self.notices[0]


class Run:
    def __init__(self, folder, processes):
        self._folder, self._processes = folder, processes

    def __getitem__(self, scenario):
        (outcome,) = self.each(scenario)
        return outcome

    def same(self, scenario):
        """Return what each process got, which must be what it gets without share."""
        outcomes = self.each(scenario)
        assert [got.shared for got in outcomes] == [got.plain for got in outcomes]
        return [got.shared for got in outcomes]

    def each(self, scenario):
        """Return every process's outcome. A loader that ran in its job would prove nothing."""
        plain, shared = self._reports(scenario, "plain"), self._reports(scenario, "shared")
        jobs = {report["pid"] for report in shared}
        for report in shared:
            assert report["streams"] or report["makers"], "nothing tells who made the samples"
            assert all(stream["prepared"] for stream in report["streams"]), report
            assert jobs.isdisjoint(report["makers"]), f"not shared: {report['warnings']}"
        assert all(jobs.issuperset(report["makers"]) for report in plain)
        return [Outcome(*pair) for pair in zip(plain, shared, strict=True)]

    def _reports(self, scenario, side):
        paths = [self._folder / f"{scenario}.{side}.{n}.json" for n in range(self._processes)]
        reports = [json.loads(path.read_text()) for path in paths if path.exists()]
        if errors := [report["error"] for report in reports if "error" in report]:
            pytest.fail(f"{scenario} failed on the {side} side:\n" + "\n".join(errors), False)
        if len(reports) < len(paths):
            logs = "\n".join(log.read_text()[-4000:] for log in self._folder.glob("*.log"))
            pytest.fail(f"{scenario} never ended on the {side} side:\n{logs}", False)
        return reports


def run(tmp_path_factory, program, variables=({},), processes=None):
    """Start the program once for each set of variables. It may start further processes itself."""
    folder, processes = tmp_path_factory.mktemp(program), processes or len(variables)
    _launch(folder, program, variables, processes)
    return Run(folder, processes)


def _launch(folder, program, variables, processes):
    common = {
        "BATCHBUS_DIR": str(folder / "sockets"),
        "BATCHBUS_CACHE_DIR": str(folder / "cache"),
        "HF_HOME": str(folder / "huggingface"),
        "NO_ALBUMENTATIONS_UPDATE": "1",
        "PYTHONPATH": f"{os.environ['PYTHONPATH']}:{TESTS}",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    command = [sys.executable, TESTS / f"differential/jobs/{program}.py", folder, processes]
    deadline = time.monotonic() + DEADLINE_S
    with contextlib.ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setenv(
            "BATCHBUS_DIR", common["BATCHBUS_DIR"]
        )
        stack.callback(stop_streams)
        jobs = []
        for number, own in enumerate(variables):
            options = {"env": os.environ | common | own, "cwd": folder, "start_new_session": True}
            jobs.append(Child(command, folder / f"{number}.log", **options))
            stack.callback(_end_with_its_children, jobs[-1])
        with contextlib.suppress(subprocess.TimeoutExpired):  # Its missing reports fail the tests.
            for job in jobs:
                job.process.wait(deadline - time.monotonic())


def _end_with_its_children(job):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(job.pid, signal.SIGKILL)
    job.wait()


def stop_streams():
    for path in Path(os.environ["BATCHBUS_DIR"]).glob("*.sock"):
        stop(path.stem)


def rendezvous():
    """Return the variables that tell ranks where to meet."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(server.getsockname()[1])}


def joined(batches):
    return [row for batch in batches for row in batch]
