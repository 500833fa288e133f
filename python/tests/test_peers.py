"""The partitioned cache, and locality-aware loading."""

import collections
import itertools
import threading

import pyarrow.parquet
import pytest
import torch

import batchbus
from nodes import TOKEN, Job, flat, free_addresses, start_nodes
from pictures import noise, save
from processes import cli, eventually
from sources import write_tar

COUNT = 240
SMALL = ("--size", 8, "--threads", 1, "--cache-in", "memory", "--cache-size", "50M")


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("BATCHBUS_TOKEN", TOKEN)


@pytest.fixture
def files(store):
    paths = [save(noise(12, 12, number), store.folder / f"{number}.png") for number in range(COUNT)]
    (store.folder / "all.csv").write_text("path\n" + "".join(f"{path.name}\n" for path in paths))
    return paths


def start_peers(serve, source, tmp_path, *options, count=3):
    addresses = free_addresses(count)

    def own(node):
        return "--listen", addresses[node], "--cache-dir", tmp_path / f"cache{node}"

    return start_nodes(
        serve, source, [1] * count, *SMALL, "--peers", ",".join(addresses), *options, own=own
    )


def total(nodes, counter):
    return sum(node.status()["counters"][counter] for node in nodes)


@pytest.mark.parametrize("source", ["all.csv", "{0..5}.tar", "all.parquet"])
def test_storage_is_read_once_in_all_by_disjoint_caches(serve, store, files, tmp_path, source):
    for shard in range(6):
        members = [(path.name, path.read_bytes()) for path in files[shard::6]]
        write_tar(store.folder / f"{shard}.tar", members)
    table = pyarrow.table({"image": [path.read_bytes() for path in files]})
    pyarrow.parquet.write_table(table, store.folder / "all.parquet", row_group_size=20)
    nodes = start_peers(serve, f"{store.url}/{source}", tmp_path)
    job = Job([1] * 3, 8)
    for _ in range(3):
        assert flat(job.epoch()) == list(range(COUNT))
    size = sum(path.stat().st_size for path in files)
    samples = collections.Counter(filter(lambda each: _has_samples(store, *each), store.requests))
    assert set(samples.values()) == {1}, samples
    assert size <= total(nodes, "raw_bytes") < 1.9 * size
    assert total(nodes, "peer_hits") > COUNT
    assert total(nodes, "peer_misses") == 0


def _has_samples(store, name, start, length):
    """Each node reads the manifest, the start of a shard, and a Parquet file's footer."""
    is_footer = name == "all.parquet" and start + length > (store.folder / name).stat().st_size - 9
    return (
        name != "all.csv" and (start, length) not in [(0, 1), (0, 4), (0, 16384)] and not is_footer
    )


def test_locality_moves_little_and_changes_no_global_batch_or_gradient(
    serve, store, files, tmp_path
):
    nodes = start_peers(serve, f"{store.url}/all.csv", tmp_path, "--locality")
    start_nodes(serve, store.folder / "all.csv", [3], *SMALL, prefix="plain")
    near, plain = Job([1] * 3, 32), Job([3], 32, "plain")
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Conv2d(3, 4, 3), torch.nn.ReLU(), torch.nn.Flatten(), torch.nn.Linear(144, 5)
    ).double()

    def gradient(batches):
        """Average the ranks' gradients, as DistributedDataParallel does."""
        model.zero_grad()
        for numbers, _, images in batches:
            scores = model(torch.from_numpy(images).double())
            (
                torch.nn.functional.cross_entropy(scores, torch.from_numpy(numbers % 5)) / 3
            ).backward()
        return torch.cat([each.grad.flatten() for each in model.parameters()])

    for _ in range(4):
        for ours, theirs in zip(
            zip(*near.ranks, strict=True), zip(*plain.ranks, strict=True), strict=True
        ):
            assert flat(batch[0] for batch in ours) == flat(batch[0] for batch in theirs)
            assert set(ours[0][0]) != set(theirs[0][0])
            torch.testing.assert_close(gradient(ours), gradient(theirs), rtol=1e-9, atol=1e-12)
    assert 0 < total(nodes, "peer_hits") < 0.15 * 4 * COUNT


@pytest.mark.parametrize("fate", ["kill", "freeze"])
def test_a_dead_peer_only_means_going_to_storage(serve, store, files, tmp_path, fate):
    own, other = start_peers(serve, f"{store.url}/all.csv", tmp_path, count=2)
    loader = batchbus.Consumer("node0", 4, fields=("index",))
    batches = iter(loader)
    had = list(itertools.islice(batches, 3))
    getattr(other, fate)()
    with pytest.warns(UserWarning, match="so its samples come from storage"):
        rest, second = list(batches), list(loader)
    assert len({int(n) for (numbers,) in [*had, *rest] for n in numbers}) == COUNT // 2
    assert len(second) == len(loader)
    assert "so its samples come from storage" in own.output
    if fate == "freeze":
        other.thaw()
        before = total([own], "peer_hits")
        eventually(lambda: list(loader) and total([own], "peer_hits") > before)


def test_a_peer_that_lists_for_long_is_passed_over_until_it_is_done(serve, store, files):
    addresses, listed = free_addresses(2), threading.Event()
    options = (*SMALL, "--peers", ",".join(addresses), "--stall-timeout=600")

    def hold():
        listed.wait(100)

    store.faults["all.csv"].append(hold)
    serve(f"{store.url}/all.csv", *options, "--listen", addresses[1], name="slow", wait=False)
    try:
        eventually(lambda: not store.faults["all.csv"])
        own = serve(f"{store.url}/all.csv", *options, "--listen", addresses[0])
        store.faults["all.csv"] += [hold] * 5  # After 20 s of silence, the slow one asks again.
        loader = batchbus.Consumer("s", 8)
        with pytest.warns(UserWarning, match="still listing"):
            assert len(list(loader)) == COUNT // 8
        assert not total([own], "peer_hits")
    finally:
        listed.set()
    eventually(lambda: list(loader) and total([own], "peer_hits"))


def test_a_full_cache_sends_its_peers_to_storage(serve, store, files, tmp_path):
    addresses = free_addresses(2)
    nodes = start_nodes(
        serve,
        f"{store.url}/all.csv",
        [1, 1],
        "--size",
        8,
        "--cache-in",
        "memory",
        "--cache-size",
        "20K",
        "--peers",
        ",".join(addresses),
        own=lambda node: ("--listen", addresses[node]),
    )
    job = Job([1, 1], 8)
    assert flat(job.epoch()) == flat(job.epoch()) == list(range(COUNT))
    assert total(nodes, "peer_misses") > total(nodes, "peer_hits") > 0


def test_a_peer_with_another_token_dataset_or_place_is_refused_with_the_reason(
    serve, swatches, store, files, stops_streams
):
    addresses = free_addresses(3)
    serve(swatches.folder, *SMALL, "--peers", ",".join(addresses[:2]), "--listen", addresses[0])
    for options, reason in [
        ({"token": TOKEN.upper()}, "refuses: the token is wrong"),
        ({}, f"refuses: its dataset is {swatches.count} samples .* the caller's {COUNT} samples"),
        ({"peers": addresses[1::-1]}, "its place in --peers is 1 of 2, and the caller's 2 of 2"),
        ({"token": "short"}, "needs a token of 16"),
    ]:
        options = {"peers": addresses[:2], "listen": addresses[1], "cache_in": "memory", **options}
        with pytest.raises(batchbus.Error, match=reason):
            list(batchbus.load(store.folder / "all.csv", "cifar-train", 8, **options))
    result = cli("serve", swatches.folder, "--name=t", "--listen", addresses[0])
    assert "cannot listen at" in result.stderr
