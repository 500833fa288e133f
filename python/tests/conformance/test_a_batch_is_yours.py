"""Promise 3: keep a batch or change it. Nobody else notices, and it never changes under you."""

import pytest

from processes import ALL, rows, together

# Rows of whole pages can be mapped side by side from anywhere; other rows share their end pages.
sizes = pytest.mark.parametrize("size", [128, 152], ids=["whole pages", "shared pages"])


@sizes
@pytest.mark.parametrize("manner", ["erase", "nick"])
def test_writing_into_batches_reaches_no_other_consumer_and_no_later_batch(
    stream, client, size, manner
):
    server = stream(size=size)
    writer, other = client().open("s", 11), client().open("s", 24)
    for _ in range(3):
        writer.start_epoch(ALL, manner)
        assert server.is_whole_epoch(other.epoch())
        assert server.is_whole_epoch(writer.answer())


def test_writing_a_kept_batch_leaves_its_neighbours_on_the_same_page_alone(common_stream, client):
    reader = client().open("s", 5)
    first = reader.epoch(1, "keep")
    reader.ask("take", 1, "keep", "nick")
    third = reader.ask("take", 1, "keep")
    assert common_stream.is_intact(first + third)
    reader.ask("take", ALL)
    kept = reader.ask("kept")
    assert [kept[0], kept[2]] == first + third
    assert [common_stream.is_intact([[row]]) for row in kept[1]] == [False, True, True, True, False]


@sizes
def test_a_hoarder_keeps_everything_intact_stalls_nobody_and_pins_little(stream, client, size):
    server = stream(size=size)
    hoarder, other = client().open("s", 12), client().open("s", 16)
    taken, resources = [], []
    for _ in range(5):
        hoarder.start_epoch(ALL, "keep")
        assert server.is_whole_epoch(other.epoch())
        taken += hoarder.answer()
        resources.append((len(hoarder.descriptors()), len(hoarder.pool_mappings())))
    assert hoarder.ask("kept") == taken
    assert server.is_intact(taken)
    assert len(rows(taken)) == 5 * 203
    assert len(set(resources)) == 1
    assert server.status()["memory_bytes"] < 203 * 3 * size**2


def test_thousands_of_small_batches_can_be_kept(stream, client):
    server, reader = stream(size=4), client().open("s", 1)
    taken = [batch for _ in range(15) for batch in reader.epoch(ALL, "keep")]
    assert reader.ask("kept") == taken
    assert server.is_intact(taken)
    assert len(taken) > 3000
    assert len(reader.pool_mappings()) == 1


def test_batches_outlive_their_consumer_while_others_reuse_the_pool(stream, client):
    server, reader = stream(), client().open("s", 16)
    taken = reader.epoch(2, "keep")
    reader.ask("close")
    other = client().open("s", 16)
    for _ in range(2):
        assert server.is_whole_epoch(other.epoch())
    assert reader.ask("kept") == taken
    assert server.is_intact(taken)


def test_a_pool_smaller_than_one_batch_still_serves_hoarders(stream, client):
    server = stream("--memory", "1M")
    readers = client().open("s", 64), client().open("s", 5), client().open("s", 4)
    epochs = together(*readers, manners=["keep"])
    assert all(server.is_whole_epoch(epoch) for epoch in epochs)
    assert [reader.ask("kept") for reader in readers] == epochs
    assert server.status()["memory_bytes"] <= 1 << 20
