"""A server that was started on demand may be ended by a signal, and its jobs lose nothing."""

import contextlib
import signal

import psutil
import pytest
from torch.utils import data

import batchbus
from batchbus._launch import launcher
from batchbus._os import socket_folder
from processes import cli, eventually
from sources import write_manifest

pytestmark = pytest.mark.usefixtures("stops_streams")


@pytest.fixture(params=["load", "share"])
def make_loader(request, swatches):
    """Each loader's batches are the numbers of 203 samples, alone in a sequence."""
    if request.param == "load":
        return lambda: batchbus.load(swatches.folder, "cifar-eval", 8, fields=("index",))
    return lambda: batchbus.share(data.DataLoader([(n,) for n in range(203)], 8), "s")


def end(loader, ending):
    end_process(loader.stats()["pid"], ending)


def end_process(pid, ending):
    (server := psutil.Process(pid)).send_signal(ending)
    with contextlib.suppress(psutil.NoSuchProcess):
        eventually(lambda: server.status() == "zombie")


def doom_the_next_server(monkeypatch, tmp_path, ending):
    """Return a file that exists once a server has got the signal as it started."""
    doomed = tmp_path / "doomed"
    doomed.write_text(f'[ -e $0.done ] && exec "$@"; touch $0.done; kill -{ending.value} $$')
    command = ["/bin/sh", str(doomed), *launcher.command()]
    monkeypatch.setattr(launcher, "command", lambda: command)
    return doomed.with_suffix(".done")


def test_after_a_schedulers_sigterm_all_jobs_go_on_with_one_new_server(make_loader):
    jobs, seen = [make_loader(), make_loader()], [[], []]
    for step, batches in enumerate(zip(*jobs, strict=True)):
        for numbers, (batch,) in zip(seen, batches, strict=True):
            numbers += batch.tolist()
        if step == 2:
            end(jobs[0], signal.SIGTERM)
    assert seen == [[*range(203)]] * 2
    assert jobs[0].stats()["pid"] == jobs[1].stats()["pid"]


def test_a_job_between_epochs_survives_it_too(make_loader):
    loader = make_loader()
    for _ in range(2):
        end(loader, signal.SIGTERM)
        assert [n for (batch,) in loader for n in batch.tolist()] == [*range(203)]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_the_server_and_to_its_replacement_costs_a_job_nothing(
    make_loader, monkeypatch, tmp_path, ending
):
    loader, seen = make_loader(), []
    was_killed = doom_the_next_server(monkeypatch, tmp_path, ending)
    for step, (batch,) in enumerate(loader):
        seen += batch.tolist()
        if step == 2:
            end(loader, ending)
    assert seen == [*range(203)]
    assert was_killed.exists()


def test_a_server_that_is_always_killed_as_it_starts_is_a_failed_stream(swatches, monkeypatch):
    monkeypatch.setattr(launcher, "command", lambda: ["/bin/sh", "-c", "kill -9 $$"])
    with pytest.raises(batchbus.StreamFailed, match="killed as it started"):
        batchbus.load(swatches.folder)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_server_that_is_ended_as_it_lists_its_source_is_started_again(store, sockets, ending):
    def end_the_caller():
        (socket,) = sockets.glob("*.sock")
        connection, pid = socket_folder.connect(socket.stem, 0)
        connection.close()
        end_process(pid, ending)

    write_manifest(store.folder, 3)
    store.faults["all.csv"] = [end_the_caller]
    loader = batchbus.load(f"{store.url}/all.csv", "cifar-eval", 3, size=4)
    assert next(iter(loader))[1].tolist() == [0, 1, 2]
    assert not store.faults["all.csv"]


def test_a_stream_that_is_stopped_on_purpose_stays_stopped(swatches):
    loader = batchbus.load(swatches.folder, "cifar-eval", 8)
    assert cli("stop", loader.stats()["name"]).returncode == 0
    with pytest.raises(batchbus.StreamClosed):
        list(loader)
