"""One job on several nodes."""

import concurrent.futures
import itertools
import json
import socket
import time

import numpy as np
import pytest

import batchbus
from nodes import Job, flat, start_nodes
from pictures import noise, save
from processes import cli, indices, together

SMALL = ("--size", 8, "--threads", 1)


@pytest.fixture
def folder(tmp_path):
    for number in range(101):
        save(noise(12, 12, number), tmp_path / f"images/{number % 3}/{number:03}.png")
    return tmp_path / "images"


def test_any_layout_gives_the_same_global_batches_with_each_sample_once(serve, folder):
    nodes = start_nodes(serve, folder, [1, 3], *SMALL, "--epochs", 3)
    start_nodes(serve, folder, [4], *SMALL, prefix="one")
    spread, single = Job([1, 3], 4), Job([4], 4, "one")
    epochs = []
    for _ in range(2):
        ours, theirs = list(spread.steps()), list(single.steps())
        assert flat(ours) == list(range(101))
        assert len(ours) == len(spread.ranks[0]) == 7
        for step, expected in zip(ours, theirs, strict=True):
            np.testing.assert_equal(step, expected)
        epochs.append(ours)
    assert epochs[0][0].keys() != epochs[1][0].keys()
    assert [node.status()["prepared"] for node in nodes] == [2 * 26, 2 * 78]
    assert (len(spread.ranks[0].dataset), len(spread.ranks[0].sampler)) == (101, 26)


def test_bad_samples_and_subsets_leave_the_steps_equal(serve, folder):
    (folder / "0/000.png").write_bytes(b"")
    (folder / "0/003.png").write_bytes(b"")
    start_nodes(serve, folder, [2, 1], *SMALL)
    whole, part = Job([2, 1], 5), Job([2, 1], 2, name="part", subset=range(1, 101, 4))
    with pytest.warns(batchbus.SkippedSampleWarning):
        epochs = [whole.epoch(), whole.epoch(), part.epoch()]
    assert list(map(flat, epochs)) == [[*range(2, 101)]] * 2 + [[*range(5, 101, 4)]]
    assert list(map(len, epochs)) == [7, 7, 5]


def test_one_ranks_state_resumes_any_layout_and_a_killed_server_loses_nothing(serve, folder):
    start_nodes(serve, folder, [2, 1], *SMALL)
    first = Job([2, 1], 3)
    first.epoch()
    had = [sorted(step) for step in itertools.islice(first.steps(), 5)]
    state = json.loads(json.dumps(first.ranks[0].state_dict()))
    servers = start_nodes(serve, folder, [1, 3], *SMALL, prefix="new")
    second = Job([1, 3], 2, "new")
    for rank in second.ranks:
        rank.load_state_dict(state)
    steps = second.steps()
    had += [sorted(step) for step in itertools.islice(steps, 2)]
    servers[0].kill()
    serve(folder, "--ranks", "0/4", *SMALL, name="new0")
    assert flat([*had, *steps]) == list(range(101))
    assert flat(second.epoch()[:9]) == flat(first.epoch()[:8])  # The third epoch's first 72.


def test_a_state_moves_between_one_node_and_several_only_between_epochs(serve, folder):
    start_nodes(serve, folder, [1, 1], *SMALL)
    serve(folder, *SMALL)
    alone, job = batchbus.Consumer("s", 8), Job([1, 1], 4)
    list(alone)
    for rank in job.ranks:
        rank.load_state_dict(alone.state_dict())
    assert flat(job.epoch()) == list(range(101))
    alone.load_state_dict(job.ranks[0].state_dict())
    assert alone.state_dict()["epoch"] == 2
    next(steps := job.steps())
    with pytest.raises(batchbus.Error, match="Use a state from an epoch's end"):
        alone.load_state_dict(job.ranks[0].state_dict())
    steps.close()


def test_jobs_share_the_preparation_even_at_different_speeds_in_lockstep(serve, folder):
    (node, _) = start_nodes(serve, folder, [1, 1], *SMALL, "--pace", "lockstep", "--memory", "30K")
    fast, slow = (batchbus.Consumer("node0", size, framework="numpy") for size in (2, 3))

    def read(loader, pause):
        batches = [batch for _ in range(6) for batch in loader if not time.sleep(pause)]
        return np.concatenate([labels for _, labels in batches]).tolist()

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        labels = list(pool.map(read, (fast, slow), (0, 0.01)))
    assert labels[0] == labels[1]
    assert node.status()["prepared"] < 1.1 * 6 * 51


def test_both_languages_read_a_nodes_part_and_mark_its_repeats(stream, client, swatches):
    stream("--ranks", f"0/{swatches.count - 1}", name="a")
    stream("--ranks", f"1/{swatches.count - 1}", name="b")
    ranks = [client().open(name, 1, place=("job", 0, 1)) for name in "ab"]
    for _ in range(2):
        first, second = together(*ranks)
        assert [number < 0 for number in indices(first + second)] == [False, False, False, True]
        assert len(set(indices(first + second))) == 4


def test_what_a_job_on_several_nodes_cannot_do_is_refused(serve, folder, monkeypatch):
    start_nodes(serve, folder, [1], *SMALL)
    serve(folder, *SMALL)
    with pytest.raises(batchbus.Error, match="Leave offset and reorder out"):
        batchbus.Consumer("node0", reorder=True)
    with pytest.raises(batchbus.Error, match=r"ranks 0-0/1 .* this group has 2 ranks"):
        batchbus.Consumer("node0", group="g", rank=0, world_size=2)
    for name, value in {"RANK": 2, "WORLD_SIZE": 4, "LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 2}.items():
        monkeypatch.setenv(name, str(value))
    with pytest.raises(batchbus.Error, match="Serve it with --ranks 2-3/4"):
        batchbus.Consumer("s")
    with pytest.raises(batchbus.Error, match="needs a map-style dataset"):
        batchbus.share([np.zeros(3)], "list", distributed=True)
    assert "like 4-7/8" in cli("serve", folder, "--ranks", "3-2/8").stderr


TORCHRUN = """
    import json, sys
    import torch, torch.distributed as dist
    from torch.utils.data import DataLoader, DistributedSampler, TensorDataset
    import batchbus

    dist.init_process_group("gloo")
    images = batchbus.load(sys.argv[1], "cifar-train", 4, threads=1, fields=("index", "padding"))
    dataset = TensorDataset(torch.arange(50))
    own = DataLoader(dataset, 3, sampler=DistributedSampler(dataset))
    result = []
    for loader in (images, batchbus.share(own, "own", fields=(0, "padding"))):
        rows = []
        for numbers, padding in loader:
            dist.barrier()
            rows += numbers[~padding].tolist()
        everyones = [None] * dist.get_world_size()
        dist.all_gather_object(everyones, rows)
        result.append(sorted(sum(everyones, [])))
    is_odd = int(dist.get_rank() == 2)
    images.set_subset(range(is_odd, 40 + is_odd))
    for loader in images, batchbus.load(sys.argv[1], "cifar-eval", seed=is_odd):
        try:
            next(iter(loader))
        except batchbus.Error as error:
            rows = str(error)
        dist.all_gather_object(everyones, rows)
        result.append(next(each for each in everyones if isinstance(each, str)))
        rows = None
    if dist.get_rank() == 0:
        print(json.dumps(result))
    dist.destroy_process_group()
"""


def test_load_and_share_need_no_change_under_torchrun(script, folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    nodes = [
        script(
            TORCHRUN,
            folder,
            launcher=[*launcher, f"--node-rank={node}", f"--nproc-per-node={ranks}"],
            env={"GLOO_SOCKET_IFNAME": "lo"},
        )
        for node, ranks in enumerate([2, 1])
    ]
    loaded, shared, of_subsets, of_seeds = nodes[0].result()
    assert (loaded, shared) == (list(range(101)), list(range(50)))
    assert "Set the same subset" in of_subsets
    assert "Give all the same data, seed" in of_seeds


def test_slurm_tasks_are_ranks_and_a_batch_script_is_not(serve, folder, monkeypatch):
    serve(folder, *SMALL)
    for name, value in {"SLURM_PROCID": 0, "SLURM_NTASKS": 2, "SLURM_JOB_ID": 7}.items():
        monkeypatch.setenv(name, str(value))
    assert len(batchbus.Consumer("s")) == 101
    monkeypatch.setenv("SLURM_STEP_ID", "0")
    assert len(batchbus.Consumer("s")) == 51
