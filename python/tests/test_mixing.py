"""Packed sources that are sorted by class."""

import itertools
import json
import re
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nodes import Job, flat, start_nodes
from processes import eventually
from released import cases
from sources import PLAIN, consumer, counters, png, read, rows_of

COUNT = cases.SORTED_COUNT
SHUFFLED = (*PLAIN, *cases.IN_WINDOWS)


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return cases.write_sorted_shards(tmp_path_factory.mktemp("sorted"))


def label_of(number):
    return number // 2


def mixing(epoch):
    """Return the classes in a batch of 50, as a share of those after a uniform shuffle."""
    assert sorted(epoch) == [*range(COUNT)]
    orders = epoch, np.random.default_rng(0).permutation(COUNT)
    got, uniform = (sum(map(len, map(set, label_of(np.reshape(o, (-1, 50)))))) for o in orders)
    return got / uniform


def test_local_shards_mix_from_the_first_epoch_and_a_seed_gives_one_order(serve, shards, tmp_path):
    epochs = []
    for name in "cold", "warm":
        assert "warning" not in serve(shards, *SHUFFLED, "--cache-size=800K", name=name).output
        with consumer(name=name) as loader:
            epochs.append(rows_of(loader))
        eventually(lambda name=name: counters(name)["raw_hits"] >= COUNT)
        assert counters(name)["raw_misses"] == 0
    assert epochs[0] == epochs[1]
    assert mixing(epochs[0]) >= 0.9
    shutil.rmtree(tmp_path / ".cache")
    with consumer(name="warm") as first, consumer(name="warm") as second:
        both = list(zip(rows_of(first), rows_of(second), strict=True))
    assert len(list(tmp_path.glob(".cache/*/*/raw/*/*"))) == COUNT
    assert min(mixing(epoch) for epoch in zip(*both, strict=True)) >= 0.9


def test_remote_parquet_tells_its_skew_and_is_downloaded_once(serve, store):
    table = pa.table({"image": [*map(png, range(COUNT))], "label": label_of(np.arange(COUNT))})
    pq.write_table(table, store.folder / "train.parquet", row_group_size=20)
    for name in "cold", "warm":
        server = serve(store.url + "/train.parquet", *SHUFFLED, name=name)
        assert ("sorted by class" in server.output) == (name == "cold")
        store.requests.clear()
        with consumer(name=name) as loader:
            assert mixing(rows_of(loader)) >= 0.9
        assert not store.requests
    # The entries of the old file are in the way of the new one's.
    pq.write_table(table[::-1], store.folder / "train.parquet", row_group_size=20)
    serve(store.url + "/train.parquet", *SHUFFLED)
    store.requests.clear()
    assert all(label == label_of(number) for number, label in read("label"))
    assert not store.requests


@pytest.mark.parametrize("option", ["--cache=off", "--cache-size=100K"])
def test_without_a_cache_that_holds_it_the_skew_is_told(serve, shards, option):
    output = serve(shards, *SHUFFLED, option).output
    told = re.search(r"sorted by class.* a batch of (\d+) has ([\d.]+) classes", output)
    with consumer() as loader:
        epoch = rows_of(loader)
    assert mixing(epoch) < 0.9
    size = int(told[1])
    batches = np.reshape(epoch[: COUNT // size * size], (-1, size))
    assert float(told[2]) == pytest.approx(np.mean([len(set(b)) for b in label_of(batches)]), 0.1)
    assert "Allow a raw cache of" in output


def test_nodes_agree_on_the_order_whatever_their_caches_hold(serve, shards):
    caches = ("--cache=raw",), ("--cache=off",)
    servers = start_nodes(serve, shards, [1, 1], *SHUFFLED, own=caches.__getitem__)
    assert ["very slow" in server.output for server in servers] == [False, True]
    assert mixing(np.concatenate(Job([1, 1], 25).epoch())) >= 0.9


def test_an_epoch_on_several_nodes_resumes_in_the_order_that_it_began_in(serve, shards):
    start_nodes(serve, shards, [1, 1], *SHUFFLED)
    job = Job([1, 1], 25)
    own = {"had": flat(itertools.islice(job.steps(), 2)), "state": job.ranks[0].state_dict()}
    for stored in own, json.loads((cases.HERE / "windows.json").read_text()):
        job.close()
        job = Job([1, 1], 25)
        for rank in job.ranks:
            rank.load_state_dict(stored["state"])
        assert flat([stored["had"], *job.epoch()]) == [*range(COUNT)]
    assert mixing(np.concatenate(job.epoch())) >= 0.9
