"""The ranks of a group divide each epoch between them."""

import shutil

import numpy as np
import pytest

import batchbus
from processes import ClientError, indices, rows, together


def ranks(start, count, batch_size, name="job", **options):
    return [
        start().open("s", batch_size, place=(name, rank, count), **options) for rank in range(count)
    ]


def real(epochs):
    return [[row for row in rows(epoch) if row[0] >= 0] for epoch in epochs]


def test_groups_in_both_languages_and_a_single_consumer_share_one_stream(stream, client_in):
    server = stream("--pace", "lockstep")
    languages = iter(["python", "java", "python", "java", "python"])
    three = ranks(lambda: client_in(next(languages)), 3, 8, "three")
    two = ranks(lambda: client_in(next(languages)), 2, 50, "two", drop_last=True)
    single = client_in("python").open("s", 7)
    assert [rank.ask("len") for rank in three + two] == [9, 9, 9, 2, 2]
    for _ in range(2):
        *epochs, alone = together(*three, *two, single)
        assert server.is_whole_epoch(alone)
        assert server.is_whole_epoch(real(epochs[:3]))
        assert [list(map(len, epoch)) for epoch in epochs[:3]] == [[8] * 8 + [4]] * 3
        assert indices(epochs[2]).count(-1) == 1
        assert len(set(indices(epochs[3] + epochs[4]))) == 200
    assert server.status()["prepared"] == 2 * 203


def test_bad_samples_leave_marked_gaps_and_no_rank_a_step_short(serve, swatches, client, tmp_path):
    folder = shutil.copytree(swatches.folder, tmp_path / "copy")
    bad = {0, *range(30, 70), 200, 201, 202}
    for index, path in enumerate(sorted(folder.glob("*/*"))):
        if index in bad:
            path.write_bytes(b"")
    serve(folder, "--dtype", "uint8", "--size", 152, "--no-shuffle", "--memory", "2M")
    group = ranks(client, 2, 10)
    good = [swatches.row(index, 152) for index in range(203) if index not in bad]
    for _ in range(2):
        epochs = together(*group)
        assert [list(map(len, epoch)) for epoch in epochs] == [[10] * 10 + [2]] * 2
        assert sorted(rows(real(epochs))) == good
        assert [rank.ask("len") for rank in group] == [11, 11]


def test_ranks_that_all_look_at_a_batch_first_then_get_a_whole_epoch(common_stream, client):
    first, second = ranks(client, 2, 8)
    first.epoch(1)
    first.start_epoch()
    second.epoch(1)
    assert common_stream.is_whole_epoch(real([second.epoch(), first.answer()]))


def test_a_rank_that_never_attaches_or_reads_is_named(common_stream, client):
    lonely = client().open("s", 8, timeout=1, place=("a", 1, 3))
    with pytest.raises(
        ClientError, match=r"StreamFailed: .* ranks 0, 2 of a group of 3 did not att"
    ):
        lonely.epoch()
    lonely.open("s", 8, timeout=1, place=("b", 0, 2))
    client().open("s", 8, place=("b", 1, 2))
    with pytest.raises(
        ClientError, match=r"rank 1 of a group of 2 did not read .* distributed=False"
    ):
        lonely.epoch()


def test_a_rank_that_dies_is_named_and_other_consumers_go_on(common_stream, client):
    survivor, victim = ranks(client, 2, 8)
    single = batchbus.Consumer("s", 8)
    survivor.epoch(1)
    victim.epoch(1)
    victim.kill()
    with pytest.raises(ClientError, match="rank 1 of a group of 2 closed or died"):
        survivor.ask("take", 100)
    assert sum(len(labels) for _, labels in single) == 203
    single.close()
    assert common_stream.is_whole_epoch(survivor.open("s", 8).epoch())


def test_ranks_with_different_options_are_refused(common_stream, client):
    client().open("s", 8, place=("job", 0, 2))
    with pytest.raises(ClientError, match=r"rank 1 has .* batch size 4, .* others .* batch size 8"):
        client().open("s", 4, place=("job", 1, 2))


@pytest.mark.parametrize(("batch_size", "steps"), [(None, [4, 4, 3]), (3, [3, 3, 3, 1])])
def test_a_sequential_source_of_unknown_length_is_divided_too(produce, client, batch_size, steps):
    def batches():
        for start in range(0, 19, 4):
            index = np.arange(start, min(19, start + 4))
            yield {"image": np.ones((len(index), 2), "uint8"), "label": index, "index": index}

    produce(batches)
    epochs = together(*ranks(client, 2, batch_size))
    assert sorted(indices(real(epochs))) == [*range(19)]
    assert [list(map(len, epoch)) for epoch in epochs] == [steps] * 2
