"""Promises 1 and 2: every sample once in each epoch, prepared once for all."""

import shutil
import time

import pytest

from processes import ALL, ClientError, eventually, indices, together


@pytest.fixture
def ahead(request, on_gpu):
    """The batches that the client takes before its loop asks for them."""
    return 2 if on_gpu and request.node.callspec.params["client"] == "python" else 0


def test_each_batch_size_gets_every_sample_once_and_a_short_last_batch(common_stream, client):
    reader = client()
    for batch_size in (1, 5, 16, 29, 64, 203, 1000):
        reader.open("s", batch_size)
        epoch = reader.epoch()
        assert common_stream.is_whole_epoch(epoch)
        whole, rest = divmod(203, batch_size)
        assert list(map(len, epoch)) == [batch_size] * whole + [rest] * (rest > 0)
        assert reader.ask("len") == len(epoch)
        reader.ask("close")


def test_drop_last_leaves_out_only_the_short_batch(common_stream, client):
    reader = client().open("s", 64, drop_last=True)
    for _ in range(2):
        epoch = reader.epoch()
        assert list(map(len, epoch)) == [64] * reader.ask("len") == [64] * 3
        assert len(set(indices(epoch))) == 192
        assert common_stream.is_intact(epoch)


def test_both_languages_share_one_preparation_at_different_batch_sizes(stream, client_in):
    server = stream(
        "--pace",
        "lockstep",
    )
    sizes = [("java", 7), ("java", 64), ("python", 16), ("python", 50)]
    readers = [client_in(language).open("s", size) for language, size in sizes]
    for _ in range(3):
        epochs = together(*readers)
        assert all(server.is_whole_epoch(epoch) for epoch in epochs)
        assert len({tuple(indices(epoch)) for epoch in epochs}) == 1
    assert server.status()["prepared"] == 3 * 203


def test_nothing_is_prepared_until_a_batch_is_asked_for_and_then_only_a_buffer(
    stream, client, ahead
):
    server, reader = stream("--buffer", 3, "--threads", 2), client().open("s", 16)
    reader.ask("begin")
    assert server.status()["prepared"] == 0
    reader.ask("take", 1)
    eventually(lambda: server.status()["prepared"] == (4 + ahead) * 16)
    time.sleep(0.3)
    assert server.status()["prepared"] == (4 + ahead) * 16


def test_a_fast_consumer_stays_within_the_buffer_of_a_slow_one(stream, client, ahead):
    stream("--pace", "lockstep", "--buffer", 3, "--threads", 2)
    fast, slow = client().open("s", 16), client().open("s", 16)
    slow.epoch(1)
    assert len(fast.epoch(4 + ahead)) == 4 + ahead
    fast.send("take", 1)
    assert not fast.answers_within(1)
    slow.ask("take", 1)
    assert len(fast.answer()) == 1


def test_a_consumer_that_joins_in_the_window_is_replayed_the_start(stream, client):
    server = stream("--pace", "lockstep", "--join-window", "50%")
    first, second = client().open("s", 16), client()
    start = first.epoch(5)
    second.open("s", 10).start_epoch()
    epoch = start + first.ask("take", ALL)
    assert server.is_whole_epoch(epoch)
    assert indices(second.answer()) == indices(epoch)
    assert server.status()["prepared"] == 203


def test_a_late_consumer_waits_for_the_next_epoch(stream, client):
    server = stream(
        "--pace",
        "lockstep",
    )
    first, late = client().open("s", 16), client()
    first.epoch(5)
    late.open("s", 10, timeout=1).start_epoch()
    assert not late.answers_within(2), "and it does not time out, for the server is alive"
    first.ask("take", ALL)
    second_epoch = first.epoch()
    assert indices(late.answer()) == indices(second_epoch)
    assert server.status()["prepared"] == 2 * 203


def test_a_consumer_that_joins_now_starts_mid_epoch_and_still_gets_everything(
    stream, client, ahead
):
    server = stream(
        "--pace",
        "lockstep",
    )
    first, late = client().open("s", 16), client()
    first.epoch(5)
    eventually(lambda: server.status()["consumers"][0]["samples_this_epoch"] == (5 + ahead) * 16)
    start = late.open("s", 16, join="now").epoch(1)
    late.send("take", ALL)
    assert first.ask("take", ALL)[ahead] == start[0]
    assert server.is_whole_epoch(start + late.answer())


@pytest.mark.parametrize("options", [("--no-shuffle",), ("--recipe", "imagenet-eval")])
def test_an_unshuffled_stream_keeps_its_order_even_for_who_joins_now(stream, client, options):
    stream("--pace", "lockstep", *options)
    first, late = client().open("s", 16), client()
    start = first.epoch(5)
    late_start = late.open("s", 9, join="now").epoch(1)
    late.send("take", ALL)
    assert indices(start + first.ask("take", ALL)) == list(range(203))
    assert indices(late_start + late.answer()) == list(range(203))


def test_exactly_len_batches_and_then_a_new_pass_is_a_whole_epoch(common_stream, client):
    reader = client().open("s", 29)
    epochs = [reader.epoch(reader.ask("len")) for _ in range(3)]
    assert all(common_stream.is_whole_epoch(epoch) for epoch in epochs)
    assert len({tuple(indices(epoch)) for epoch in epochs}) == 3


def test_passes_abandoned_again_and_again_cost_nothing_and_the_next_is_whole(stream, client):
    server, reader = stream(), client().open("s", 10)
    assert server.is_whole_epoch(reader.epoch())
    idle_servers = len(server.descriptors())

    def abandon(passes):
        for _ in range(passes):
            assert server.is_intact(reader.epoch(1))

    abandon(20)
    readers, mappings = len(reader.descriptors()), len(reader.pool_mappings())
    abandon(200)
    assert len(reader.descriptors()) == readers
    assert len(reader.pool_mappings()) <= mappings + 4  # A lane may come into use, in two parts.
    eventually(lambda: len(server.descriptors()) == idle_servers)  # Workers have images open.
    assert server.status()["memory_bytes"] < 16 << 20
    assert server.is_whole_epoch(reader.epoch())


def test_bad_samples_shorten_the_epoch_and_are_named_to_each_consumer(
    serve, swatches, client, tmp_path
):
    folder = shutil.copytree(swatches.folder, tmp_path / "images")
    bad = [0, *range(16, 32), 100, *range(192, 203)]  # Two blocks have no good row at all.
    for index in bad:
        next(folder.glob(f"*/{index:03}.png")).write_bytes(b"")
    serve(folder, "--dtype", "uint8", "--size", 152, "--no-shuffle")
    good = [swatches.row(index, 152) for index in range(203) if index not in bad]
    for reader in (client(), client()):
        reader.open("s", 6)
        for _ in range(2):
            assert reader.epoch() == [good[start : start + 6] for start in range(0, 174, 6)]
            assert reader.ask("len") == 29
        assert reader.output.count("class2/100.png: the file is empty") == 1
        reader.ask("close")


def test_epochs_count_for_each_consumer_and_then_the_server_ends(stream, client):
    server = stream("--pace", "lockstep", "--epochs", 2)
    first, second = client().open("s", 64), client()
    first.epoch(1)  # An abandoned pass does not count.
    first.epoch()
    second.open("s", 50)
    together(first, second)
    with pytest.raises(ClientError, match=r"StreamClosed: .* has served its 2 epochs"):
        first.epoch()
    last = second.epoch(ALL, "keep")
    assert server.wait() == 0
    assert server.is_whole_epoch(last)
    assert second.ask("kept") == last
