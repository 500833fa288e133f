"""Epochs are the script's: its samplers, its changes to the loader, and its checkpoints."""

import itertools
import json
import multiprocessing
import os
import random
import signal

import pytest
import torch
from torch.utils import data

import batchbus

pytestmark = [
    pytest.mark.usefixtures("stops_streams"),
    pytest.mark.filterwarnings("ignore:this loader gets a stream of its own"),
]


class Numbers(data.Dataset):
    def __init__(self, ids=range(40)):
        self.ids, self.shift = list(ids), 0

    def __len__(self):
        return len(self.ids)

    def __getitem__(self, index):
        return self.ids[index] + self.shift, os.getpid(), random.random()


class Lines(data.IterableDataset):
    def __init__(self, count=40):
        self.count = count

    def __iter__(self):
        return (
            (n, os.getpid(), random.random()) for n in random.sample(range(self.count), self.count)
        )


class Halves(data.Sampler):
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __len__(self):
        return 20

    def __iter__(self):
        return iter(range(self.epoch % 2, 40, 2))


class Buckets(data.Sampler):
    def __len__(self):
        return 10

    def __iter__(self):
        order = random.sample(range(40), 40)
        return (order[start : start + 3 + start % 2 * 2] for start in STARTS)


STARTS = [n // 2 * 8 + n % 2 * 3 for n in range(10)]


class Unrepeatable(data.Sampler):
    def __len__(self):
        return 40

    def __iter__(self):
        return iter(random.Random().sample(range(40), 40))


def collate(rows):
    return data.default_collate(rows)


def numbers(batches):
    """The batches must have been made in another process."""
    batches = list(batches)
    assert os.getpid() not in [pid for _, pids, _ in batches for pid in pids.tolist()]
    return [batch[0].tolist() for batch in batches]


def joined(batches):
    return sorted(number for batch in batches for number in batch)


def saved(loader):
    return json.loads(json.dumps(loader.state_dict()))


def test_set_epoch_on_a_sampler_takes_effect_and_equal_jobs_do_the_work_once():
    jobs = [batchbus.share(data.DataLoader(Numbers(), 4, sampler=Halves()), "s") for _ in range(2)]
    for epoch in range(2):
        for job in jobs:
            job.sampler.set_epoch(epoch)
            assert joined(numbers(job)) == [*range(epoch, 40, 2)]
    assert jobs[0].stats()["prepared"] == 40


def test_jobs_that_make_the_same_change_go_on_sharing_and_the_others_keep_their_data():
    first, second, third = (batchbus.share(data.DataLoader(Numbers(), 8)) for _ in range(3))
    first.dataset.shift = second.dataset.shift = 100
    assert [joined(numbers(job))[0] for job in (first, second, third)] == [100, 100, 0]
    assert first.stats()["name"] == second.stats()["name"] != third.stats()["name"]
    first.collate_fn = len
    assert list(first) == [8] * 5


@pytest.mark.parametrize("workers", [0, 1])
def test_a_change_in_the_middle_of_an_epoch_shows_when_it_would(workers):
    def run(loader):
        seen = []
        for step, batch in enumerate(itertools.chain(loader, loader)):
            loader.dataset.shift += 100 * (step == 1)
            seen.append(batch[0].tolist())
        return seen

    plain, own = (data.DataLoader(Numbers(), 8, num_workers=workers) for _ in range(2))
    assert run(batchbus.share(own)) == run(plain)


def test_a_sampler_that_sets_the_datasets_size_for_each_batch_is_followed():
    class Scales(data.Sampler):
        def __init__(self, dataset):
            self.dataset = dataset

        def __iter__(self):
            for step in range(3):
                self.dataset.shift = 100 * step
                yield [step]

    dataset = Numbers()
    with pytest.warns(UserWarning, match="changes it in the middle of an epoch"):
        batches = list(batchbus.share(data.DataLoader(dataset, batch_sampler=Scales(dataset))))
    assert [batch[0].item() for batch in batches] == [0, 101, 202]


def test_shared_memory_that_the_first_job_changes_is_not_the_other_jobs():
    def job():
        shift = multiprocessing.Value("i", 0)
        loader = data.DataLoader(range(4), 4, num_workers=1, collate_fn=lambda _: shift.value)
        return shift, batchbus.share(loader)

    (shift, first), (_, second) = job(), job()
    assert first.stats()["name"] == second.stats()["name"]
    shift.value = 7
    assert [*first, *second, *second] == [7, 0, 0]


LOADERS = {
    "rows": lambda size=4: data.DataLoader(Numbers(), size, True),
    "collated": lambda size=4: data.DataLoader(Numbers(), size, True, collate_fn=collate),
    "subset": lambda size=4: data.DataLoader(
        Numbers(range(-5, 40)), size, sampler=data.SubsetRandomSampler(range(5, 45))
    ),
    "sampler": lambda size=4: data.DataLoader(Numbers(), size, sampler=Unrepeatable()),
    "batches": lambda size=4: data.DataLoader(Numbers(), batch_sampler=Buckets(), num_workers=1),
    "iterable": lambda size=4: data.DataLoader(Lines(), 4),
}


@pytest.mark.parametrize("kind", LOADERS)
def test_a_job_resumes_in_the_middle_of_an_epoch_twice(kind):
    seen, state = [], None
    for size, steps in (4, 3), (5, 2), (3, None):
        with batchbus.share(LOADERS[kind](size)) as loader:
            if state is not None:
                loader.load_state_dict(state)
            seen += numbers(itertools.islice(loader, steps))
            state = saved(loader)
            if steps is None:
                assert joined(numbers(loader)) == joined(seen) == [*range(40)]
    assert (state["epoch"], state["batches"]) == (1, 0)


@pytest.mark.parametrize("kind", ["collated", "batches", "iterable"])
def test_an_epoch_goes_on_when_its_server_is_terminated(kind):
    loader = batchbus.share(LOADERS[kind](), buffer=1)
    batches = iter(loader)
    seen = numbers(itertools.islice(batches, 2))
    os.kill(loader.stats()["pid"], signal.SIGTERM)
    assert joined(seen + numbers(batches)) == joined(numbers(loader)) == [*range(40)]


@pytest.mark.parametrize("kind", ["rows", "collated", "batches"])
def test_a_loader_that_is_made_anew_for_each_epoch_never_repeats_one(kind):
    draws = []
    for _ in range(3):
        loader = batchbus.share(LOADERS[kind]())  # The last one is still attached.
        draws += [draw for batch in loader for draw in batch[2].tolist()]
    assert len(set(draws)) == 120


@pytest.mark.parametrize("kind", ["collated", "batches", "iterable"])
def test_the_seed_fixes_the_run_of_a_job_that_is_alone(kind):
    def run(seed):
        torch.manual_seed(seed)
        with batchbus.share(LOADERS[kind]()) as loader:
            return [batch[2].tolist() for _ in range(2) for batch in loader]

    assert run(1) == run(1) != run(2)


def test_a_seed_that_is_shared_with_another_is_told_of_and_seed_separates_them():
    torch.manual_seed(1)
    with batchbus.share(LOADERS["rows"]()) as first:
        torch.manual_seed(2)
        with pytest.warns(UserWarning, match=r"manual_seed\(2\) does not fix.*seed="):
            list(batchbus.share(LOADERS["rows"]()))
        assert batchbus.share(LOADERS["rows"](), seed=2).stats()["name"] != first.stats()["name"]


@pytest.mark.parametrize("kind", ["collated", "batches", "iterable"])
def test_a_job_that_comes_late_starts_without_waiting_for_the_epochs_end(kind):
    first = batchbus.share(LOADERS[kind](), "s", join_window=0, stall_timeout=1000)
    batches = iter(first)
    seen = numbers(itertools.islice(batches, 5))
    with batchbus.share(LOADERS[kind](), "s") as late:
        assert joined(numbers(late)) == [*range(40)]
    assert joined(seen + numbers(batches)) == [*range(40)]


@pytest.mark.parametrize("kind", ["rows", "batches"])
def test_two_loops_over_one_loader_each_get_a_whole_epoch(kind):
    loader = batchbus.share(LOADERS[kind]())
    loops = zip(*zip(loader, loader, strict=True), strict=True)
    assert [joined(numbers(batches)) for batches in loops] == [[*range(40)]] * 2


def test_a_state_of_a_rank_resumes_any_number_of_ranks():
    def rank(number, ranks):
        sampler = data.DistributedSampler(Numbers(), ranks, number)
        return batchbus.share(data.DataLoader(Numbers(), 2, sampler=sampler))

    before = [rank(number, 2) for number in range(2)]
    seen = [batch for each in before for batch in numbers(itertools.islice(each, 4))]
    for each in [rank(number, 3) for number in range(3)]:
        each.load_state_dict(saved(before[0]))
        seen += numbers(each)
    assert joined(seen) == [*range(40)]


def test_a_state_counts_the_batches_that_a_prefetching_wrapper_has_handed_over():
    class Prefetching:
        def __init__(self):
            self.loader = LOADERS["rows"]()

        def __iter__(self):
            return (batch for batch, _ in itertools.pairwise(itertools.chain(self.loader, [None])))

    first, second = (batchbus.share(Prefetching()) for _ in range(2))
    seen = numbers(itertools.islice(first, 3))
    second.load_state_dict(saved(first))
    assert joined(seen + numbers(second)) == [*range(40)]


def test_a_state_of_another_fold_is_refused_and_one_of_another_transform_is_not():
    def fold(ids):
        return batchbus.share(data.DataLoader(Numbers(ids), 4))

    first = fold(range(20))
    next(iter(first))
    with pytest.raises(ValueError, match="other samples, such as another fold"):
        fold(range(20, 40)).load_state_dict(saved(first))
    with pytest.warns(UserWarning, match="whole epoch, and repeats 1 batches"):
        fold(reversed(range(20))).load_state_dict(saved(first))
    again = fold(range(20))
    again.dataset.shift = 100
    again.load_state_dict(saved(first))
    assert joined(numbers(again)) == [*range(104, 120)]


def test_the_states_of_the_first_release_open():
    head = {"format": 1, "epoch": 2, "batches": 2, "first_pass": 2, "next_pass": 3}
    indexed = head | {"source": "40 samples", "had": "eAH7DwABAAEA"}  # The first eight samples.
    for sampler in None, data.DistributedSampler(Numbers(), 1, 0):
        loader = batchbus.share(data.DataLoader(Numbers(), 4, sampler=sampler))
        loader.load_state_dict(indexed)
        assert joined(numbers(loader)) == [*range(8, 40)]
        assert saved(loader)["epoch"] == 3
    loader = batchbus.share(LOADERS["collated"]())
    with pytest.warns(UserWarning, match="repeats 2 batches"):
        loader.load_state_dict(head | {"source": "sequential", "had": "eAEDAAAAAAE="})
    assert joined(numbers(loader)) == [*range(40)]


def test_an_iterable_whose_order_does_not_repeat_says_so_and_gives_a_whole_epoch():
    class Unseeded(data.IterableDataset):
        def __iter__(self):
            return iter(Unrepeatable())

    first, second = (batchbus.share(data.DataLoader(Unseeded(), 8)) for _ in range(2))
    next(iter(first))
    second.load_state_dict(saved(first))
    with pytest.warns(UserWarning, match="does not repeat its first batch"):
        assert sorted(torch.cat(list(second)).tolist()) == [*range(40)]


def test_a_datasets_own_state_is_refused_while_a_host_reads_it():
    class Stateful(Lines):
        def state_dict(self):
            return {}

    loader = batchbus.share(data.DataLoader(Stateful(), 4))
    for _ in loader:
        with pytest.raises(batchbus.Error, match="Save the shared loader's state_dict"):
            loader.dataset.state_dict()
    assert loader.dataset.state_dict() == {}


def test_a_change_after_an_epochs_last_batch_adds_no_batch():
    loader, seen = batchbus.share(data.DataLoader(Numbers(), 20)), []
    for batch in loader:
        seen += batch[0].tolist()
        loader.dataset.shift = 100 * (len(seen) == 40)
    assert seen == [*range(40)]
    assert joined(numbers(loader)) == [*range(100, 140)]


def test_a_new_batch_size_on_the_batch_sampler_takes_effect():
    loader = batchbus.share(data.DataLoader(Numbers(), 10))
    loader.batch_sampler.batch_size, loader.batch_sampler.drop_last = 16, True
    assert [*map(len, numbers(loader))] == [16, 16]


def test_a_write_into_a_long_list_in_the_middle_of_an_epoch_shows_without_workers():
    loader = batchbus.share(data.DataLoader(Numbers(range(200)), 100))
    batches = iter(loader)
    next(batches)
    loader.dataset.ids[150] = -1
    with pytest.warns(UserWarning, match="in the middle of an epoch"):
        assert next(batches)[0][50] == -1
