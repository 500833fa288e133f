"""By default nobody waits: for a latecomer, a slow job, or one with other samples."""

import shutil

import pytest

from processes import ALL, ClientError, indices, rows, together

ORDERS = pytest.mark.parametrize("order", ["--shuffle", "--no-shuffle"])


@ORDERS
def test_paused_and_frozen_consumers_hold_nobody_up_and_lose_nothing(stream, client, order):
    server = stream(order, "--stall-timeout", "1h", "--memory", "16M")
    paused, frozen, fast = (client().open("s", size) for size in (8, 5, 16))
    starts = [paused.epoch(2), frozen.epoch(3, "keep")]
    frozen.freeze()
    assert all(server.is_whole_epoch(fast.epoch()) for _ in range(3))
    frozen.thaw()
    assert frozen.ask("kept") == starts[1]
    for reader, start in zip((paused, frozen), starts, strict=True):
        epoch = start + reader.ask("take", ALL)
        assert server.is_whole_epoch(epoch)
        assert (indices(epoch) == [*range(203)]) == (order == "--no-shuffle")


def test_a_latecomer_starts_at_once_and_shares_the_rest_of_the_way(stream, client):
    server = stream("--threads", 2)
    first, late = client().open("s", 16), client()
    first.epoch(6)
    epoch = late.open("s", 16).epoch(1)
    first.ask("take", ALL)
    assert server.is_whole_epoch(first.epoch())
    assert server.is_whole_epoch(epoch + late.ask("take", ALL))
    assert server.status()["prepared"] == 2 * 203


@ORDERS
@pytest.mark.parametrize("pace", ["free", "lockstep"])
def test_five_folds_share_one_preparation(stream, client_in, order, pace):
    server = stream(order, "--pace", pace)
    folds = [[index for index in range(203) if index % 5 != fold] for fold in range(5)]
    readers = [client_in("java" if fold == 1 else "python") for fold in range(5)]
    for reader, fold in zip(readers, folds, strict=True):
        reader.ask("subset", *fold)
        reader.open("s", 10)
    for epoch, fold, reader in zip(together(*readers), folds, readers, strict=True):
        assert server.is_intact(epoch)
        assert (indices(epoch) if order == "--no-shuffle" else sorted(indices(epoch))) == fold
        assert len(epoch) == reader.ask("len") == 17
    assert server.status()["prepared"] == 203


def test_a_subset_of_classes_decodes_nothing_else(serve, swatches, client, tmp_path):
    folder = shutil.copytree(swatches.folder, tmp_path / "images")
    for path in [*folder.glob("class[024]/*"), min(folder.glob("class1/*"))]:
        path.write_bytes(b"")
    server, reader = serve(folder, "--dtype", "uint8", "--size", 16), client()
    reader.ask("subset", "class3", "class1")
    wanted = [row for index in range(203) if (row := swatches.row(index, 16))[1] in (1, 3)][1:]
    assert sorted(rows(reader.open("s", 1).epoch())) == wanted
    assert reader.ask("len") == server.status()["prepared"] == len(wanted)
    assert server.status()["skipped"] == 1


def test_a_subset_that_the_stream_lacks_is_refused(common_stream, client):
    reader = client()
    for subset, words in [
        ((5, 203), "has sample 203, and the stream's are 0 to 202"),
        ((10**8,), "samples past the stream's 203"),
        (("cat",), 'no class "cat". Its 5 classes are: class0, '),
    ]:
        reader.ask("subset", *subset)
        with pytest.raises(ClientError, match=words):
            reader.open("s", 8)


def test_new_files_join_the_next_epoch_and_no_number_changes(serve, swatches, client, tmp_path):
    folder = shutil.copytree(swatches.folder, tmp_path / "images")
    options = folder, "--dtype", "uint8", "--size", 16, "--rescan"
    server = serve(*options)
    early, other = client().open("s", 8), client().open("s", 100)
    start = early.epoch(2)
    (folder / "a new class").mkdir()
    shutil.copy(min(folder.glob("class0/0*")), folder / "a new class/x.png")
    shutil.copy(min(folder.glob("class0/*")), folder / "class0/!first.png")
    known = [swatches.row(index, 16) for index in range(203)]
    grown = [*known, [203, 5, known[0][2]], [204, 0, known[0][2]]]
    assert sorted(rows(other.epoch())) == grown
    assert sorted(rows(start + early.ask("take", ALL))) == known
    start = early.epoch(3)
    server.kill()
    serve(*options)
    assert sorted(rows(start + early.ask("take", ALL))) == grown
    assert early.ask("len") == 26
