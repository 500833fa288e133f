"""One changed line: batchbus.share(DataLoader(...), name)."""

import collections
import json
import os
import random
import re
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest
import torch
from torch.utils import data

import batchbus
from processes import eventually, status_of

pytestmark = pytest.mark.usefixtures("stops_streams")
Point = collections.namedtuple("Point", "x y")


class Numbers(data.Dataset):
    def __init__(self, count=50, transform=None, shift=0):
        self.count, self.transform, self.shift = count, transform, shift

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        value = torch.full((3, 2), float(index + self.shift))
        return (self.transform(value) if self.transform else value), index


class Counting(data.IterableDataset):
    def __iter__(self):
        worker = data.get_worker_info()
        return iter(range(worker.id, 20, worker.num_workers) if worker else range(20))


def labels(loader):
    return [label for _, batch in loader for label in batch.tolist()]


def host_of(name):
    return psutil.Process(int(re.search(r"pid (\d+)", status_of(name)["settings"]["source"])[1]))


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_eight_runs_of_one_script_prepare_the_data_once(script, tmp_path):
    program = """
    import json, multiprocessing, pathlib, sys, torch, batchbus
    folder = pathlib.Path(__file__).parent

    class Logged(torch.utils.data.Dataset):
        transform = staticmethod(lambda index: torch.rand(3) + index)
        def __len__(self):
            return 300
        def __getitem__(self, index):
            if torch.utils.data.get_worker_info():
                with open(folder / "reads", "a") as log:
                    print(index, file=log)
            return self.transform(index), index

    def run(number):
        own = torch.utils.data.DataLoader(Logged(), 5 + number, True, num_workers=1 + number % 2)
        loader = batchbus.share(own, "train", pace="lockstep")
        everybody.wait()
        epochs = [list(loader) for _ in range(2)]
        assert len(epochs[0]) == len(own) == len(loader) and len(epochs[0][0][0]) == 5 + number
        return [torch.cat([x for x, _ in epoch])[:, 0].tolist() for epoch in epochs]

    context = multiprocessing.get_context("fork")
    everybody = context.Barrier(8)
    with context.Pool(8) as pool:
        print(json.dumps(pool.map(run, range(8), 1)))
    """
    first, *others = script(program).result()
    assert others == [first] * 7
    assert [sorted(map(int, epoch)) for epoch in first] == [[*range(300)]] * 2
    assert not set(first[0]) & set(first[1])
    assert len((tmp_path / "reads").read_text().split()) == 600


@pytest.mark.parametrize("collate", ["None", "lambda rows: torch.tensor(rows)"])
def test_the_stream_outlives_its_starter_and_ends_after_its_last_consumer(collate):
    program = f"""if True:
    import os, torch, batchbus
    own = torch.utils.data.DataLoader(range(40), 4, num_workers=2, collate_fn={collate})
    list(own)
    loader = batchbus.share(own, "s")
    next(iter(loader))
    os._exit(0)  # PyTorch can take longer to exit than an idle stream lasts.
    """
    # It returns only if the host has let go of the pipes.
    subprocess.run([sys.executable, "-c", program], capture_output=True, check=True, timeout=100)
    with batchbus.Consumer("s") as loader:
        assert torch.cat([*loader, *loader]).tolist() == [*range(40)] * 2
        host = host_of("s")
        processes = [host, *host.children()]
    eventually(lambda: all(map(is_gone, processes)))


@pytest.mark.parametrize("workers", [0, 2])
def test_batches_are_what_the_loader_would_give(workers):
    samples = [
        {
            "image": np.full((2, 3), i, "float32").T,
            "name": f"n{i}",
            "point": Point(i, i / 2),
            "views": [torch.full((3,), i), torch.tensor(i), torch.ones(1).bfloat16()],
        }
        for i in range(11)
    ]
    for size in (3, 4):
        own = data.DataLoader(samples, size, num_workers=workers)
        with batchbus.share(own, "s") as shared:
            assert repr(list(shared)) == repr(list(own))
            assert (shared.dataset, shared.batch_size, len(shared.sampler)) == (samples, size, 11)


def test_workers_are_the_loaders_own_and_augment_differently():
    def init(worker):
        data.get_worker_info().dataset.shift = 100 * (worker + 1)

    def noise(value):
        return torch.tensor(
            [value[0, 0], random.random(), np.random.rand(), torch.rand(1)]
        ).double()

    own = data.DataLoader(Numbers(96, noise), 2, num_workers=2, worker_init_fn=init)
    with batchbus.share(own, "s") as loader:
        rows = torch.cat([batch for _ in range(4) for batch, _ in loader])
    assert set((rows[:, 0] // 100).tolist()) == {1, 2}
    assert len(rows[:, 1:].unique()) >= 3 * len(rows) - 3


def test_samplers_keep_their_meaning():
    def shared(name, **options):
        return batchbus.share(data.DataLoader(Numbers(), 8, **options), name)

    assert labels(shared("plain", drop_last=True)) == [*range(48)]
    assert sorted(labels(shared("subset", sampler=data.SubsetRandomSampler([9, 3])))) == [3, 9]
    weighted = data.WeightedRandomSampler([0, 1] + [0] * 48, 20)
    assert labels(shared("weighted", sampler=weighted)) == [1] * 20
    uneven = shared("uneven", sampler=data.WeightedRandomSampler([1, 3] + [0] * 48, 2000))
    assert 1400 < sum(labels(uneven)) < 1600
    orders = [
        labels(shared(name, shuffle=True, generator=torch.Generator().manual_seed(seed)))
        for name, seed in zip("abc", (1, 1, 2), strict=True)
    ]
    assert orders[0] == orders[1] != orders[2]


def test_a_collate_fn_gives_whole_batches_unless_it_is_said_to_make_rows():
    def time_first(rows):
        return np.array([[index for _, index in rows]] * 4)

    def ragged(rows):
        return tuple(zip(*rows, strict=True))

    def own(size, collate):
        return data.DataLoader(Numbers(10), size, num_workers=1, collate_fn=collate)

    assert [b.shape for b in batchbus.share(own(4, time_first), "whole")] == [
        (4, 4),
        (4, 4),
        (4, 2),
    ]
    assert next(iter(batchbus.share(own(5, time_first), "other"))).shape == (4, 5)
    with pytest.raises(
        batchbus.StreamFailed, match=r"not one row for each sample.*split_rows=False"
    ):
        list(batchbus.share(own(5, time_first), "wrong", split_rows=True))
    for size in (3, 4):  # At 3, three images of three channels look like three fields.
        assert repr(list(batchbus.share(own(size, ragged), "rows", split_rows=True))) == repr(
            list(own(size, ragged))
        )


def test_an_iterable_dataset_keeps_its_workers_and_its_batches():
    own = data.DataLoader(Counting(), 4, num_workers=2)
    assert repr(list(batchbus.share(own, "s"))) == repr(list(own))


def test_a_stream_of_another_kind_is_not_mistaken_for_the_loaders(stream):
    stream()
    assert labels(batchbus.share(data.DataLoader(Numbers(), 8), "s")) == [*range(50)]


@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 2}, {"num_workers": 1, "collate_fn": list}]
)
def test_an_exception_in_the_dataset_reaches_every_consumer_with_its_traceback(options):
    def fragile(value):
        if value[0, 0] == 7:
            raise ValueError("sample seven is broken")
        return value

    own = data.DataLoader(Numbers(transform=fragile), 4, **options)
    for loader in [batchbus.share(own, "s") for _ in range(2)]:
        with pytest.raises(batchbus.StreamFailed, match=r"(?s)in fragile.*sample seven is broken"):
            list(loader)


@pytest.mark.parametrize("victim", ["host", "worker", "server"])
def test_a_killed_process_takes_the_rest_along_and_the_epoch_goes_on_in_a_new_host(victim):
    own = data.DataLoader(Numbers(2000, lambda value: torch.rand(1).double()), 4, num_workers=2)
    loader = batchbus.share(own, "s")
    first, batches = list(loader), iter(loader)
    start = [next(batches) for _ in range(5)]
    host, server = host_of("s"), psutil.Process(status_of("s")["pid"])
    workers = [child for child in host.children() if child != server]
    os.kill({"host": host, "worker": workers[0], "server": server}[victim].pid, signal.SIGKILL)
    second = start + list(batches)
    assert labels(second) == [*range(2000)]
    assert not any(torch.equal(a, b) for (a, _), (b, _) in zip(first, second, strict=True))
    eventually(lambda: all(map(is_gone, [host, server, *workers])))


def test_a_dataset_that_keeps_killing_its_worker_is_an_error():
    own = data.DataLoader(Numbers(8, lambda _: os._exit(1)), 4, num_workers=1)
    with pytest.raises(batchbus.StreamFailed, match=r"its producer \(pid \d+\) died"):
        list(batchbus.share(own, "s", fingerprint="deadly"))


def test_a_loader_that_uses_cuda_is_told_to_use_a_producer():
    class OnTheGpu(torch.Tensor):
        is_cuda = True

    def forked(_):
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")

    for dataset in (
        data.TensorDataset(torch.ones(4).as_subclass(OnTheGpu)),
        Numbers(transform=lambda value: value.as_subclass(OnTheGpu)),
        Numbers(transform=forked),
    ):
        with pytest.raises(batchbus.Error, match=r"cannot use CUDA.*batchbus\.Producer"):
            list(batchbus.share(data.DataLoader(dataset), "s"))


def test_the_ranks_of_two_torchrun_jobs_form_groups_by_themselves(script, tmp_path):
    program = """
    import json, sys, torch, batchbus
    from torch import distributed
    from torch.utils.data import DataLoader, DistributedSampler

    distributed.init_process_group("gloo")
    rank, results = distributed.get_rank(), []
    samples = [(index, index) for index in range(21)]
    for name, collate in ("indexed", None), ("sequential", lambda rows: [torch.tensor(rows)[:, 0]]):
        own = DataLoader(samples, 4, sampler=DistributedSampler(samples), collate_fn=collate)
        loader = batchbus.share(own, name, fields=(0, "padding"))
        for epoch in range(2):
            loader.sampler.set_epoch(epoch)
            mine, both = [], [None, None]
            for values, padding in loader:
                distributed.barrier()
                mine.append(values[~padding].tolist())
            distributed.all_gather_object(both, mine)
            assert len(mine) == len(loader) == 3
            results.append(sorted(sum(both[0] + both[1], [])))
    if rank == 0:
        alone = batchbus.share(DataLoader(range(21)), "val", distributed=False)
        results.append(torch.cat(list(alone)).tolist())
        with open(sys.argv[1], "w") as file:
            json.dump(results, file)
    distributed.destroy_process_group()
    """
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    env = {"GLOO_SOCKET_IFNAME": "lo"}
    jobs = {
        path: script(program, path, launcher=launcher, env=env)
        for path in (tmp_path / "a", tmp_path / "b")
    }
    for path, job in jobs.items():
        assert job.process.wait(100) == 0, job.output
        assert json.loads(path.read_text()) == [[*range(21)]] * 5


def test_a_sampler_that_divides_is_followed_and_cannot_be_divided_again():
    class Repeated(data.DistributedSampler):
        pass

    own = data.DataLoader(Numbers(), sampler=Repeated(Numbers(), num_replicas=2, rank=0))
    assert labels(batchbus.share(own)) == labels(own)
    with pytest.raises(ValueError, match="Repeated gives only one rank's samples"):
        batchbus.share(own, distributed=True)
