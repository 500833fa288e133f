import json
import os
import pty
import re
import select
import subprocess
from pathlib import Path

import pytest

import batchbus
from processes import DEADLINE_S, LAUNCHER, cli, eventually


def test_ls_shows_streams_and_their_consumers(stream):
    assert json.loads(cli("ls", "--json").stdout) == []
    assert "no stream is running" in cli("ls").stdout
    server = stream(name="train")
    stream(name="dead").kill()
    with batchbus.Consumer("train", 50) as loader:
        list(loader)
        (status,) = json.loads(cli("ls", "--json").stdout)
        header, line = cli("ls").stdout.splitlines()
    expected = {"name": "train", "samples": 203, "prepared": 203, "pid": server.pid}
    assert {key: status[key] for key in expected} == expected
    (consumer,) = status["consumers"]
    assert (consumer["pid"], consumer["batch_size"], consumer["epochs_completed"]) == (
        os.getpid(),
        50,
        1,
    )
    assert header.split()[:4] == ["NAME", "PID", "SAMPLES", "PREPARED"]
    assert line.split()[:6] == ["train", str(server.pid), "203", "203", "0", "1"]


def test_ls_names_a_frozen_server_and_lists_the_rest(stream):
    frozen = stream(name="frozen")
    stream(name="well")
    frozen.freeze()
    result = cli("ls", "--json")
    assert [status["name"] for status in json.loads(result.stdout)] == ["well"]
    assert f"(pid {frozen.pid}) has not answered" in result.stderr


def test_of_eight_servers_started_at_once_one_serves(stream):
    servers = [stream(wait=False) for _ in range(8)]
    eventually(lambda: sum(server.process.poll() is None for server in servers) <= 1)
    (winner,) = (server for server in servers if server.process.poll() is None)
    assert winner.status()["pid"] == winner.pid
    for server in set(servers) - {winner}:
        assert server.wait() == 0
        assert f"already running with these settings (pid {winner.pid})" in server.output


def test_other_settings_under_one_name_are_an_error_that_shows_the_difference(stream):
    stream("--seed", 1)
    second = stream("--seed", 2, "--threads", 1, size=64, wait=False)
    assert second.wait() == 1
    assert "other settings: size is 152, not 64; seed is 1, not 2." in second.output


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("serve {}/nowhere", 1, "nowhere does not exist"),
        ("serve {}/class0/000.png", 1, "is one image, and no dataset"),
        ("serve {empty} --name s", 1, "holds no images"),
        ("serve {} --name ../s", 2, "is not a stream name"),
        ("serve {} --memory 1M", 1, "needs at least 2.3 MiB, and --memory allows 1.0 MiB"),
        ("serve {} --recipe imagenet", 2, 'Did you mean "imagenet-train"'),
        ("serve {} --dtype int64", 2, "Choose from: float32, float16, uint8"),
        ("serve {} --size 100000 --buffer 0", 2, "4,096, not 100000; --buffer must be from 1"),
        ("serve {} --join-window 2", 2, "--join-window must be from 0 to 1"),
        ("serve {} --stall-timeout soon", 2, "should be like 60s"),
        ("serve {} --sead 1", 2, "Possible solutions: --seed"),
        ("serve {} --batch-size 64", 2, "Each consumer chooses its own batch size"),
        ("stop s", 1, 'no stream named "s" (none is running)'),
    ],
)
def test_a_mistake_gets_its_cause_and_no_stack_trace(
    swatches, tmp_path, sockets, arguments, status, message
):
    (tmp_path / "empty").mkdir()
    result = cli(*arguments.format(swatches.folder, empty=tmp_path / "empty").split())
    assert result.returncode == status
    assert re.search("^error: ", result.stderr, re.MULTILINE)
    assert message in result.stderr
    assert "Exception" not in result.stderr
    assert list(sockets.glob("*")) == []


def test_serve_prints_plain_lines_into_a_file(stream):
    server = stream()
    with batchbus.Consumer("s", 50) as loader:
        next(iter(loader))
        eventually(lambda: "s: 1 consumer" in server.output)
        list(loader)
    cli("stop", "s")
    server.wait()
    assert '"s": 203 images in 5 classes' in server.output
    assert re.search(r'stream "s" was stopped: \d+ samples prepared, 0 skipped', server.output)
    assert "\x1b" not in server.output


def test_serve_draws_a_bar_on_a_terminal(swatches):
    screen, terminal = pty.openpty()
    command = [LAUNCHER, "serve", swatches.folder, "--name", "s", "--size", "8"]
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(
        command, stdout=terminal, env=environment, start_new_session=True
    ) as server:
        try:
            with batchbus.Consumer("s", 112, timeout=DEADLINE_S) as loader:
                epoch = iter(loader)
                next(epoch)
                shown = b""
                while b"epoch 1 [###########---------] 55%" not in shown:
                    assert select.select([screen], [], [], DEADLINE_S)[0]
                    shown += os.read(screen, 4096)
        finally:
            server.kill()
            os.close(screen)
            os.close(terminal)
    assert b"\r\x1b[K" in shown


@pytest.mark.timeout(300)
@pytest.mark.users_jvm
def test_the_demo_measures_both_ways_and_cleans_up():
    before = set(Path("/tmp").glob("batchbus-demo-*"))
    result = cli("demo", timeout=280)
    assert result.returncode == 0, result.stderr
    assert re.search(r"images delivered +6,144 +6,144\n", result.stdout)
    assert re.search(r"images decoded +6,144 +1,536\n", result.stdout)
    assert set(Path("/tmp").glob("batchbus-demo-*")) <= before
