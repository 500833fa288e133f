"""Promises 4 and 5: a failure costs a bounded pause or raises, and leaves nothing behind.

Where the stall time-out is an hour, only noticing the failure itself can let the test finish.
"""

import shutil
import signal

import pytest

from processes import ALL, TEST_GPU, ClientError, cli, eventually, indices


def test_a_killed_consumer_frees_its_blocks_and_holds_nobody_up(stream, client):
    server = stream("--pace", "lockstep", "--stall-timeout", "1h", "--memory", "5M")
    survivor = client().open("s", 8)
    for _ in range(4):  # Together they would hold more than the pool.
        victim = client().open("s", 8)
        victim.epoch(1, "keep")
        survivor.start_epoch()
        assert not survivor.answers_within(0.3)
        victim.kill()
        assert server.is_whole_epoch(survivor.answer())
    assert [consumer["pid"] for consumer in server.status()["consumers"]] == [survivor.pid]


def test_a_frozen_consumer_is_left_behind_and_reads_on_when_it_wakes(stream, client):
    server = stream("--pace", "lockstep", "--stall-timeout", "1h")
    sleeper, other = client().open("s", 8), client().open("s", 16)
    start = sleeper.epoch(2, "keep")
    sleeper.freeze()
    epochs = [other.epoch() for _ in range(3)]
    assert all(server.is_whole_epoch(epoch) for epoch in epochs)
    eventually(lambda: f"pid {sleeper.pid} is frozen" in server.output)
    sleeper.thaw()
    assert sleeper.ask("kept") == start
    epoch = start + sleeper.ask("take", ALL)
    assert server.is_whole_epoch(epoch)
    assert indices(epoch) == indices(epochs[0])


def test_a_consumer_that_stops_reading_holds_others_up_only_until_the_time_out(stream, client):
    server = stream("--pace", "lockstep", "--stall-timeout", "1s")
    idler, other = client().open("s", 8), client().open("s", 16)
    start = idler.epoch(2)
    assert server.is_whole_epoch(other.epoch())
    assert server.is_whole_epoch(start + idler.ask("take", ALL))


def test_a_consumer_that_never_starts_holds_nobody_up(stream, client):
    server = stream("--pace", "lockstep", "--stall-timeout", "1h")
    idler = client().open("s", 8)
    with_others = client().open("s", 16)
    assert server.is_whole_epoch(with_others.epoch())
    with_others.ask("close")
    assert server.is_whole_epoch(idler.epoch())


def test_a_killed_server_that_stays_away_is_an_error_and_its_name_is_free(stream, client):
    server = stream(
        "--pace",
        "lockstep",
    )
    reader, waiter = client().open("s", 8, timeout=2), client()
    start = reader.epoch(5)
    start += reader.ask("take", 1, "keep")
    waiter.open("s", 8, timeout=2).start_epoch()
    assert not waiter.answers_within(0.3)
    server.kill()
    reader.send("take", ALL)
    for each in (waiter, reader):
        with pytest.raises(ClientError, match=rf'StreamFailed: .*"s" \(pid {server.pid}\) died'):
            each.answer()
    assert reader.ask("kept") == start[-1:]

    again = stream(size=40)
    assert again.is_whole_epoch(client().open("s", 8).epoch())


def test_a_closed_consumer_lets_go_of_the_memory_with_its_last_batch(stream, client):
    server, reader = stream(), client()
    reader.open("s", 8).epoch(2, "keep")
    server.kill()
    reader.ask("close")
    assert TEST_GPU or reader.pool_mappings()  # There a batch is a copy.
    reader.ask("drop")
    reader.ask("begin")  # The last iterator may hold a batch.
    eventually(lambda: not reader.pool_mappings())
    eventually(lambda: not any("memfd" in target for target in reader.descriptors()))


def test_a_frozen_server_is_an_error_after_the_timeout(stream, client):
    server = stream()
    reader, newcomer = client().open("s", 8, timeout=2), client()
    reader.epoch(1)
    server.freeze()
    reader.send("take", ALL)
    newcomer.send("open", "s", 8, False, "wait", 1)
    for each in (reader, newcomer):
        with pytest.raises(ClientError, match=r"StreamFailed: .* has not answered for \d s"):
            each.answer()
    server.thaw()
    assert server.is_whole_epoch(reader.epoch())


@pytest.mark.parametrize("how", ["stop", signal.SIGTERM])
def test_a_stopped_stream_says_that_it_was_stopped(stream, client, sockets, how):
    server, reader = stream(), client().open("s", 8)
    reader.epoch(1)
    if how == "stop":
        assert cli("stop", "s").returncode == 0
        assert server.wait() == 0
    else:
        server.process.send_signal(how)
        server.wait()
    with pytest.raises(ClientError, match='StreamClosed: stream "s" was stopped'):
        reader.ask("take", ALL)
    assert list(sockets.iterdir()) == []


def test_a_bad_file_fails_every_consumer_by_name_if_asked(serve, swatches, client, tmp_path):
    folder = shutil.copytree(swatches.folder, tmp_path / "images")
    (folder / "class2/100.png").write_text("<html>")
    server = serve(folder, "--on-error", "fail", "--size", 8, "--no-shuffle")
    readers = [client().open("s", 8) for _ in range(2)]
    for reader in [reader.start_epoch() for reader in readers]:
        with pytest.raises(ClientError, match=r"StreamFailed: .*class2/100.png: it is not a JPEG"):
            reader.answer()
    assert server.wait() == 1


def test_a_missing_stream_is_named_with_those_that_run(stream, client):
    stream(name="train")
    stream(name="dead").kill()
    with pytest.raises(ClientError) as error:
        client().open("trian", 8, timeout=0)
    assert str(error.value) == (
        'StreamNotFound: no stream named "trian" (running: train). '
        "Start one with: batchbus serve DIR --name trian"
    )


def test_a_consumer_waits_for_a_stream_that_is_about_to_start(stream, client):
    reader = client()
    reader.send("open", "s", 8, False, "wait", 30)
    server = stream()
    reader.answer()
    assert server.is_whole_epoch(reader.epoch())
