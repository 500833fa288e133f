"""top, ls --json, stats() and the Prometheus endpoint."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess
import threading
import time
import urllib.request

import numpy as np
import psutil
from prometheus_client.parser import text_string_to_metric_families

import batchbus
from processes import LAUNCHER, Child, cli, eventually


@contextlib.contextmanager
def reading(name, pause_s=0, **options):
    loader, done = batchbus.Consumer(name, 8, framework="numpy", **options), threading.Event()

    def read():
        while not done.is_set():
            any(done.wait(pause_s) for _ in loader)

    thread = threading.Thread(target=read)
    thread.start()
    try:
        yield loader
    finally:
        done.set()
        thread.join()
        loader.close()


def limited_by(loader, *kinds):
    return eventually(lambda: (stats := loader.stats())["bottleneck"].startswith(kinds) and stats)


def test_a_slow_job_and_a_slow_producer_are_each_named_as_the_limit(stream, produce):
    stream("--cache=decoded", size=8)
    with reading("s", 0.1) as loader:
        stats = limited_by(loader, "jobs: ")
        (job,) = stats["consumers"]
        assert (job["pid"], job["waiting_share"] < 0.05) == (os.getpid(), True)
        assert 0 < job["samples_per_second"] < 8 / 0.1 + 32
        assert 0 <= job["epoch_progress"] <= 1
        eventually(lambda: loader.stats()["cache_hit_share"] > 0)
        (listed,) = json.loads(cli("ls", "--json").stdout)
        assert listed.keys() == stats.keys()
        assert listed["consumers"][0].keys() == job.keys()

    def batches():
        for _ in range(20):
            time.sleep(0.05)
            yield np.zeros((8, 1))

    produce(batches, "slow")
    with reading("slow") as loader:
        (job,) = limited_by(loader, "storage: ", "cpu: ", "threads: ")["consumers"]
        assert job["waiting_seconds"] > 0.05


def test_in_lockstep_the_job_that_the_others_wait_for_is_named(stream, client):
    stream("--pace=lockstep", size=8)
    slow = client().open("s", 8)
    with reading("s") as loader:
        slow.epoch(1)
        assert f"pid {slow.pid}," in limited_by(loader, "job: ")["bottleneck"]
        slow.kill()  # Or the reader would end only after the stall timeout.


def test_a_slow_rank_is_named_beside_a_job_that_waits_less(stream):
    stream(size=8)
    ranks = {"group": "g", "world_size": 2}
    with (
        batchbus.Consumer("s", 8) as idle,
        reading("s", 0.2, rank=0, **ranks),
        reading("s", rank=1, **ranks),
    ):
        assert limited_by(idle, "job: ")["bottleneck"].endswith("a rank of their group")


def test_top_leaves_its_error_on_the_shells_screen(sockets):
    sockets.mkdir()
    sockets.chmod(0o755)
    ours, theirs = pty.openpty()
    with open(ours, "rb", 0) as screen, open(theirs, "wb") as terminal:
        options = {"env": os.environ | {"TERM": "xterm"}, "start_new_session": True, "timeout": 40}
        subprocess.run([LAUNCHER, "top"], stdout=terminal, stderr=terminal, check=False, **options)
        shown = bytearray()
        eventually(lambda: shown.extend(screen.read(9999)) or b"chmod 700" in shown)
    assert b"chmod 700" in shown.partition(b"\033[?1049l")[2]


def test_top_draws_on_a_terminal_with_the_gpu_and_leaves_it_as_it_was(
    stream, children, tmp_path, nvidia_smi
):
    nvidia_smi(os.getpid())
    stream(size=8)
    ours, theirs = pty.openpty()
    with reading("s", 0.05), open(ours, "rb", 0) as screen:
        top = Child(
            [LAUNCHER, "top"],
            tmp_path / "top.log",
            stdout=theirs,
            start_new_session=True,
            env=os.environ | {"TERM": "xterm"},
        )
        children.append(top)
        os.close(theirs)
        shown = bytearray()
        eventually(lambda: shown.extend(screen.read(9999)) or b"1: 87%, 2.0 GiB" in shown)
        assert re.search(rb"%d +\d+ +(\[#*-*\] \d+%%|idle|waiting)" % os.getpid(), shown)
        assert b"Limited by" in shown
        top.process.send_signal(signal.SIGTERM)
        eventually(lambda: shown.extend(screen.read(9999)) or shown.endswith(b"\033[?1049l"))
        plain = cli("top").stdout
    assert "SAMPLES/S" in plain
    assert "\033" not in plain


def test_prometheus_reads_the_same_figures_on_loopback_alone(stream, children, tmp_path):
    stream(size=8)
    children.append(
        Child([LAUNCHER, "metrics", "--port=0"], tmp_path / "metrics.log", stdin=subprocess.DEVNULL)
    )
    port = eventually(lambda: re.search(r":(\d+)/metrics", children[-1].output))[1]
    (listening,) = (
        each
        for each in psutil.Process(children[-1].pid).net_connections()
        if each.status == "LISTEN"
    )
    assert listening.laddr.ip.endswith("127.0.0.1")
    with batchbus.Consumer("s", 8) as loader, batchbus.Consumer("s", 8):
        count = sum(len(labels) for _, labels in loader)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{port}/metrics", timeout=20) as page:
            families = list(text_string_to_metric_families(page.read().decode()))
    values = {
        (each.name, each.labels.get("number")): each.value
        for family in families
        for each in family.samples
    }
    assert values["batchbus_stream_samples", None] == count
    assert values["batchbus_consumer_samples_taken_total", "1"] == count
    assert values["batchbus_consumer_samples_taken_total", "2"] == 0
    assert "Choose another --port" in cli("metrics", "--port", port).stderr
