"""Each job chooses what its epochs hold, and that outlasts a server and a checkpoint."""

import collections
import json

import pytest

from processes import ALL, ClientError, indices, together
from sources import PLAIN, png, write_shards


def other(client_in, request):
    return client_in("java" if "python" in request.node.name else "python")


def test_a_subset_and_weights_hold_from_the_next_epoch_and_for_that_job_alone(
    common_stream, client
):
    job, neighbour = client().open("s", 8), client().open("s", 8)
    start = job.epoch(3)
    job.ask("set_subset", *range(10, 50))
    assert job.ask("len") == 26
    assert common_stream.is_whole_epoch(start + job.ask("take", ALL))
    assert job.ask("len") == 5
    mine, theirs = together(job, neighbour)
    assert sorted(indices(mine)) == [*range(10, 50)]
    assert common_stream.is_whole_epoch(theirs)

    job.ask("set_weights", *[{3: 9, 20: 3, 30: 1}.get(n, 0) for n in range(203)])
    mine, theirs = together(job, neighbour)
    assert collections.Counter(indices(mine)) == {20: 30, 30: 10}
    assert common_stream.is_intact(mine)
    assert common_stream.is_whole_epoch(theirs)

    for wrong, words in [
        (("set_subset", 203), "sample 203, and the stream's are 0 to 202"),
        (("set_subset", 5), "all samples of the subset have the weight 0"),
        (("set_weights", 1, 2), "2 weights for 203 samples"),
    ]:
        with pytest.raises(ClientError, match=words):
            job.ask(*wrong)
    assert len(indices(job.epoch())) == 40
    job.ask("clear")
    assert common_stream.is_whole_epoch(job.epoch())


@pytest.mark.parametrize("options", [(), ("--no-shuffle",)])
def test_a_selection_outlasts_its_server_and_resumes_in_the_other_language(
    stream, client, client_in, request, options
):
    server, job = stream(*options), client().open("s", 8)
    job.ask("set_weights", *[1, 0] * 100, 0, 0, 0)
    job.ask("set_subset", *range(100))
    epoch = job.epoch(3)
    job.ask("set_weights", *[1] * 203)
    job.ask("set_subset", 7, 9)
    server.kill()
    stream(*options)
    epoch += job.ask("take", 6)
    state = job.ask("state")
    assert json.loads(state)["format"] == 2
    resumed = other(client_in, request).open("s", 5)
    resumed.ask("restore", state)
    assert resumed.ask("len") == 20
    epoch += resumed.epoch()
    assert collections.Counter(indices(epoch)) == dict.fromkeys(range(0, 100, 2), 2)
    assert resumed.ask("len") == 1
    assert sorted(indices(resumed.epoch())) == [7, 9]


def test_lockstep_takes_a_new_subset_and_refuses_weights(stream, client):
    server = stream("--pace", "lockstep")
    job, neighbour = client().open("s", 8), client().open("s", 8)
    for subset in (range(10, 50), range(190, 203)):
        job.ask("set_subset", *subset)
        mine, theirs = together(job, neighbour)
        assert sorted(indices(mine)) == [*subset]
        assert server.is_whole_epoch(theirs)
    with pytest.raises(ClientError, match="need the free pace"):
        job.ask("set_weights", *[1] * 203)


def test_a_groups_mixture_goes_through_each_source_across_epochs_servers_and_states(
    serve, client_in, tmp_path
):
    for name, count in (("a", 90), ("b", 12)):
        (tmp_path / name).mkdir()
        write_shards(tmp_path / name, 1, count)
    options = (tmp_path / "a", "--mix", tmp_path / "b", *PLAIN, "--shuffle")
    server = serve(*options)

    def group(name):
        ranks = [client_in("python"), client_in("java")]
        for number, rank in enumerate(ranks):
            rank.ask("mixing", 40, 3, 1)
            rank.open("s", 4, place=(name, number, 2))
        return ranks

    def steps(ranks, count, begins=True):
        for rank in ranks:
            rank.start_epoch(count) if begins else rank.send("take", count)
        return [indices(step) for step in zip(*(rank.answer() for rank in ranks), strict=True)]

    first = group("first")
    had = steps(first, ALL) + steps(first, 2)
    server.kill()
    serve(*options)
    had += steps(first, ALL, begins=False) + steps(first, 1)
    second = group("second")
    for rank in second:
        rank.ask("restore", first[0].ask("state"))
    had += steps(second, ALL) + steps(second, ALL)
    assert [sum(n >= 90 for n in step) for step in had] == [2] * 20
    large, small = ([n for step in had for n in step if (n < 90) == x] for x in (True, False))
    assert sorted(large[:90]) == [*range(90)]
    assert len(set(large[90:])) == 30
    assert [sorted(small[at : at + 12]) for at in (0, 12, 24)] == [[*range(90, 102)]] * 3


@pytest.fixture
def incoming(tmp_path):
    (tmp_path / "incoming/a").mkdir(parents=True)

    def add(*numbers):
        for number in numbers:
            (tmp_path / f"incoming/a/{999 - number}.png").write_bytes(png(number))

    add(0)
    return add


def test_no_trigger_fires_twice_or_is_lost(serve, incoming, client, client_in, request, tmp_path):
    options = (tmp_path / "incoming", *PLAIN, "--shuffle", "--rescan")
    server, job = serve(*options), client().open("s", 2)
    policy = ("triggers", 5, 2, 8)
    job.ask(*policy, 30)
    job.send("trigger")
    incoming(1, 2, 3)
    assert not job.answers_within(0.6)
    server.kill()
    serve(*options)
    incoming(*range(4, 17))
    assert job.answer() == [0, [*range(5)], [*range(5)], -1]
    assert sorted(indices(job.epoch())) == [*range(5)]
    number, samples, new, _ = job.ask("trigger")
    assert (number, len(samples), new, job.ask("len")) == (1, 8, [*range(5, 10)], 4)
    assert sorted(indices(job.epoch())) == samples
    between = job.ask("state")
    start = job.epoch(1)
    inside = job.ask("state")
    job.ask("take", ALL)
    after = job.ask("state")

    resumed = other(client_in, request).open("s", 3)
    for state, first_pass in ((between, []), (inside, start), (after, None)):
        resumed.ask("restore", state)
        resumed.ask(*policy, 1)
        if first_pass is not None:
            assert resumed.ask("trigger") == [1, samples, new, 1]
            assert sorted(indices(first_pass + resumed.epoch())) == samples
        third = resumed.ask("trigger")
        assert (third[0], third[2:]) == (2, [[*range(10, 15)], -1])
        assert sorted(indices(resumed.epoch())) == third[1]
        assert set(third[1]) < set(range(5, 15))
    assert resumed.ask("trigger") is None


@pytest.mark.parametrize("condition", [0, -2])
def test_the_ranks_of_a_group_get_the_same_triggers(
    serve, incoming, client_in, tmp_path, condition
):
    serve(tmp_path / "incoming", *PLAIN, "--shuffle", "--rescan")
    ranks = [
        client_in(language).open("s", 2, place=("g", n, 2))
        for n, language in enumerate(["java", "python"])
    ]
    seen = []
    for rank in ranks:
        rank.ask("triggers", condition, 1, 100, 30)
    for wave in range(3):
        for number, rank in enumerate(ranks):  # More comes between their looks.
            rank.send("trigger")
            incoming(*range(1 + 6 * wave + 3 * number, 4 + 6 * wave + 3 * number))
        first, second = (rank.answer() for rank in ranks)
        assert first == second
        assert sorted(n for each in together(*ranks) for n in indices(each) if n >= 0) == first[1]
        seen += first[2]
    assert seen == [*range(len(seen))]
