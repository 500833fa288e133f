"""An epoch goes on from a checkpoint, and after the death of its server."""

import json
import random
import time

import pytest

from pictures import save, scene
from processes import ALL, ROOT, ClientError, indices, rows, together


def real(batches):
    return [[row for row in rows(batches) if row[0] >= 0]]


@pytest.mark.parametrize("options", [(), ("--no-shuffle",), ("--pace", "lockstep")])
def test_a_state_resumes_on_a_fresh_server_in_either_language(stream, client_in, options):
    epoch, state = [], None
    for number, (language, size, batches) in enumerate(
        [("python", 7, 5), ("java", 16, 4), ("python", 50, ALL)]
    ):
        server = stream(*options, name=f"s{number}")
        reader = client_in(language).open(server.name, size)
        if state:
            reader.ask("restore", state)
        epoch += reader.epoch(batches)
        state = reader.ask("state")
    assert server.is_whole_epoch(epoch)
    assert (indices(epoch) == [*range(203)]) == ("--no-shuffle" in options)
    assert "lockstep" in options or server.status()["prepared"] == 203 - 35 - 64
    assert json.loads(state)["epoch"] == 1
    reader.ask("restore", state)  # It was taken at the last batch.
    assert server.is_whole_epoch(reader.epoch())


def test_a_seeded_run_that_resumes_gets_the_bytes_of_one_that_did_not(serve, client, tmp_path):
    for number in range(40):
        save(scene(60, 80), tmp_path / "images" / f"{number}.jpg")

    def reader(name):
        serve(tmp_path / "images", "--size", 16, "--seed", 3, name=name)
        return client().open(name, 4)

    steady = reader("a")
    steady.epoch()
    steady.epoch(3)
    state = steady.ask("state")
    expected = [steady.ask("take", ALL), steady.epoch()]
    assert [len(rows(batches)) for batches in expected] == [28, 40]
    resumed = reader("b")
    resumed.ask("restore", state)
    assert [resumed.epoch(), resumed.epoch()] == expected


def test_a_group_resumes_at_another_world_size(common_stream, client):
    two = [client().open("s", 8, place=("two", rank, 2)) for rank in range(2)]
    start = [batch for rank in [rank.start_epoch(3) for rank in two] for batch in rank.answer()]
    state = two[0].ask("state")
    assert two[1].ask("state") == state
    three = [client().open("s", 10, place=("three", rank, 3)) for rank in range(3)]
    for rank in three:
        rank.ask("restore", state)
    rest = together(*three)
    assert [len(epoch) for epoch in rest] == [6] * 3
    assert common_stream.is_whole_epoch(real(start + rest[0] + rest[1] + rest[2]))

    three[1].ask("restore", state)
    three[0].epoch(1)
    with pytest.raises(ClientError, match=r"rank 1 .* resumes at another place"):
        three[1].epoch()


def test_a_stored_state_of_format_1_opens(stream, client):
    stream("--no-shuffle")
    reader = client().open("s", 100)
    reader.ask("restore", (ROOT / "python/tests/state-format-1.json").read_text().strip())
    assert indices(reader.epoch()) == [*range(21, 203)]


def test_a_state_that_does_not_fit_is_refused_and_changes_nothing(common_stream, client):
    reader = client().open("s", 8)
    start = reader.epoch(2)
    state = json.loads(reader.ask("state"))
    for change, words in [
        ({"format": 3}, "has format 3, and this release reads up to 2"),
        ({"source": "9 samples #00000000"}, "9 samples .*203 samples .* other numbers"),
        ({"had": state["had"][:8]}, "not a whole state"),
        ({"epoch": -1}, "not a whole state"),
    ]:
        with pytest.raises(ClientError, match=words):
            reader.ask("restore", json.dumps(state | change))
    assert common_stream.is_whole_epoch(start + reader.ask("take", ALL))


@pytest.mark.parametrize("options", [(), ("--no-shuffle",), ("--pace", "lockstep")])
def test_consumers_and_groups_outlive_their_server(stream, client_in, options):
    server = stream(*options)
    languages = ["python", "java"] * 2
    places = [(), (), ("job", 0, 2), ("job", 1, 2)]
    readers = [
        client_in(lang).open("s", 8, place=at) for lang, at in zip(languages, places, strict=True)
    ]
    starts = [reader.answer() for reader in [reader.start_epoch(2, "keep") for reader in readers]]
    server.kill()
    for reader in readers:
        reader.send("take", ALL)
    stream(*options)
    epochs = [start + reader.answer() for start, reader in zip(starts, readers, strict=True)]
    assert all(map(server.is_whole_epoch, [*epochs[:2], real(epochs[2] + epochs[3])]))
    assert [len(epoch) for epoch in epochs] == [26, 26, 13, 13]
    assert [reader.ask("kept") for reader in readers] == starts


def test_a_server_that_comes_back_with_other_samples_is_refused(stream, serve, swatches, client):
    server, reader = stream(), client().open("s", 8)
    reader.epoch(1)
    server.kill()
    serve(swatches.folder / "class1")
    with pytest.raises(ClientError, match=r"had 203 samples .* has come back with 50 samples"):
        reader.ask("take", ALL)


def count_whole_epochs(server, lives):
    whole = 0
    for reader, (epoch, subset) in lives.items():
        assert not epoch or server.is_intact(epoch)
        if len(rows(epoch)) >= len(subset):
            assert sorted(indices(epoch)) == list(subset)
            whole += 1
            epoch.clear()
            reader.ask("drop")
            reader.ask("begin")
    return whole


@pytest.mark.timeout(400)  # Five servers warm up. A hang meets the deadline of one answer first.
def test_chaos_leaves_every_epoch_whole(stream, client_in):
    """Real processes join, pause, freeze, resume, hoard and die, and so does the server."""
    chance = random.Random(7)
    server, lives, whole = stream("--memory", "24M"), {}, 0

    def join(state=None, epoch=(), subset=None):
        subset = subset or chance.choice([range(203), sorted(chance.sample(range(203), 90))])
        reader = client_in(chance.choice(["python", "python", "java"]))
        reader.ask("subset", *subset)
        reader.open("s", chance.randint(3, 40))
        if state:
            reader.ask("restore", state)
        reader.ask("begin")
        lives[reader] = list(epoch), subset

    for step in range(300):
        while len(lives) < 4:
            join()
        reader, dice = chance.choice(list(lives)), chance.random()
        epoch, subset = lives[reader]
        if step % 70 == 35:
            for each in lives:
                each.send("take", 1)
            server.kill()
            server = stream("--memory", "24M")
            for each, (batches, _) in lives.items():
                batches += each.answer()
        elif dice < 0.03:
            state = reader.ask("state")
            reader.kill()
            del lives[reader]
            join(state, epoch, subset)
        elif dice < 0.06:
            reader.freeze()
            time.sleep(0.05)
            reader.thaw()
        else:
            epoch += reader.ask(
                "take", chance.randint(1, 4), chance.choice(["erase", "nick", "keep"])
            )
        whole += count_whole_epochs(server, lives)
    assert whole >= 20
