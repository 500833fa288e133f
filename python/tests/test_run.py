"""batchbus run."""

import json
import re
import signal
import subprocess
import sys

import psutil
import pytest

from processes import LAUNCHER, Child, cli, eventually

JOB = """
import json, os, pathlib, sys, time
import batchbus

loader = batchbus.Consumer(batch_size=8, framework="numpy")
start = time.time()
pathlib.Path(f"{os.getpid()}.here").touch()
while len(list(pathlib.Path().glob("*.here"))) < 2:
    time.sleep(0.01)
rows = sum(len(labels) for _ in range(3) for _, labels in loader)
gpu, locale = os.environ["CUDA_VISIBLE_DEVICES"], os.environ.get("LC_ALL")
print(json.dumps([sys.argv[1:], rows, gpu, locale, start, time.time()]))
sys.exit(3 * (sys.argv[1] == "--lr=2"))
"""


def test_a_grid_runs_some_at_a_time_over_the_gpus_and_no_shell_reads_a_value(
    swatches, tmp_path, nvidia_smi, monkeypatch
):
    nvidia_smi()
    monkeypatch.delenv("LC_ALL", raising=False)
    (tmp_path / "job.py").write_text(JOB)
    odd = "$(touch x); {lr} \033[2J'"
    grid = ["--each", "lr=1,2", "--each", f"text=a\\,b,{odd}", "--jobs=2", "--size=8", "--name=s"]
    command = [sys.executable, "job.py", "--lr={lr}", "{text}", '{"on": "{stream}"}']
    result = cli("run", swatches.folder, *grid, "--", *command, cwd=tmp_path)
    logs = sorted(tmp_path.glob("batchbus-logs/*/*.log"))
    jobs = [json.loads(log.read_text()) for log in logs]
    assert [job[0] for job in jobs] == [
        [f"--lr={lr}", text, '{"on": "s"}'] for lr in (1, 2) for text in ("a,b", odd)
    ]
    assert {(job[1], job[3]) for job in jobs} == {(3 * swatches.count, None)}
    assert [job[2] for job in jobs[:2]] == ["GPU-a", "GPU-b"]
    assert max(sum(other[4] <= job[4] < other[5] for other in jobs) for job in jobs) == 2
    assert (
        re.findall(rf"(ok|exit 3) +[\d.]+ s +{3 * swatches.count} ", result.stdout)
        == ["ok"] * 2 + ["exit 3"] * 2
    )
    assert (result.returncode, "\033" in result.stdout, (tmp_path / "x").exists()) == (
        1,
        False,
        False,
    )
    assert "A stream for each would have used" in result.stdout
    assert cli("ls", "--json").stdout.strip() == "[]"


def test_ctrl_c_leaves_nothing_running(swatches, children, tmp_path):
    stubborn = (
        'trap "" INT TERM; (setsid sleep 300 & echo $! > $0.pid); echo $$ >> $0.pid; exec sleep 300'
    )
    command = [
        LAUNCHER,
        "run",
        swatches.folder,
        "--name=s",
        "--each=n=a,b,c",
        "--jobs=2",
        "--",
        "sh",
        "-c",
        stubborn,
        "{n}",
    ]
    run = Child(
        command,
        tmp_path / "run.log",
        cwd=tmp_path,
        stdin=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    children.append(run)
    pids = eventually(
        lambda: (
            len(all_ := " ".join(file.read_text() for file in tmp_path.glob("*.pid")).split()) == 4
            and all_
        )
    )
    processes = [psutil.Process(int(pid)) for pid in pids]
    run.process.send_signal(signal.SIGINT)
    assert run.wait() == 130
    eventually(
        lambda: not any(each.is_running() and each.status() != "zombie" for each in processes)
    )
    assert re.findall("stopped|not started", run.output) == ["stopped", "stopped", "not started"]
    assert cli("ls", "--json").stdout.strip() == "[]"


def test_a_job_that_cannot_start_does_not_stop_the_others(swatches, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5")
    grid = ["--name=s", "--each=p=sleep,no-such-program,echo"]
    result = cli("run", swatches.folder, *grid, "--", "{p}", "1", cwd=tmp_path)
    fates = re.findall(r"p=\S+  +(ok|cannot start|stopped|not started)", result.stdout)
    assert (result.returncode, fates) == (1, ["ok", "cannot start", "ok"])
    assert 'cannot start "no-such-program"' in result.stderr
    assert re.findall(r"on GPU (.)", result.stdout)[0] == "4"


def test_a_log_that_cannot_be_written_is_named(swatches, tmp_path):
    (tmp_path / "1.log").mkdir()
    result = cli("run", swatches.folder, "--name=s", "--logs", tmp_path, "--", "true")
    assert re.search(r"cannot write .*1.log \(Is a directory\).* --logs", result.stderr)


def test_the_orphans_of_jobs_do_not_pile_up(swatches, tmp_path):
    job = "(true & echo $! > pid); while [ -e /proc/$(cat pid) ]; do sleep 0.05; done; exit 7"
    command = ["timeout", "20", "sh", "-c", job]
    assert "exit 7" in cli("run", swatches.folder, "--name=s", "--", *command, cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "there is no command"),
        ("--each lr=1,,2 -- echo {lr}", "must be like lr=0.1,0.01"),
        ("--each lr=1 -- echo {rl}", "does not use --each lr"),
        ("--epochs 3 -- echo", "Leave --epochs"),
        ("-- no-such-program", "Check the command after --"),
    ],
)
def test_a_mistake_gets_its_remedy(swatches, tmp_path, arguments, message):
    result = cli("run", swatches.folder, "--name=s", *arguments.split(), cwd=tmp_path)
    assert result.returncode > 0
    assert message in result.stderr
