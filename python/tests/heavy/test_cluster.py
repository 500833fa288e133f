"""Sweeps, training and peers on a real Ray cluster."""

import collections

import pytest

import lab
from nodes import flat

pytestmark = pytest.mark.timeout(900)
WHOLE = list(range(960))


def test_stopped_trials_and_a_dead_node_cost_the_other_trials_nothing(tmp_path):
    seen = lab.play("sweep", tmp_path, 890)
    assert seen["errors"] == 0
    assert min(seen["epochs"]) < max(seen["epochs"]) == 12, "ASHA stopped some"
    assert all(sight["whole"] for sight in seen["sights"])
    servers, trials = collections.defaultdict(set), collections.defaultdict(set)
    for sight in seen["sights"]:
        servers[sight["host"]].add(sight["server"])
        trials[sight["host"]].add(sight["trial"])
    assert [len(each) for each in servers.values()] == [1, 1, 1]
    assert max(map(len, trials.values())) > 2


def test_a_job_under_ray_train_reads_storage_once_and_locality_moves_little(tmp_path):
    seen = lab.play("training", tmp_path, 890)
    batches, shares = [], []
    for run in seen["runs"]:
        assert run["reads"] == len(WHOLE)
        epochs = [
            [flat(step) for step in zip(*epoch, strict=True)]
            for epoch in zip(*(rank["epochs"] for rank in run["ranks"]), strict=True)
        ]
        assert [flat(epoch) for epoch in epochs] == [WHOLE] * 10
        assert [rank["prepared"] for rank in run["ranks"]] == [10 * len(WHOLE) // 3] * 3
        batches.append(epochs)
        shares.append(
            sum(rank["counters"]["peer_bytes"] for rank in run["ranks"]) / (10 * seen["bytes"])
        )
    print(f"bytes from peers / bytes read: {shares[0]:.1%}, and with locality {shares[1]:.1%}")
    assert batches[0] == batches[1]
    assert shares[1] < 0.08 < 0.6 < shares[0]


def test_a_dead_peer_and_a_cut_link_only_mean_going_to_storage(tmp_path):
    seen = lab.play("lost_peers", tmp_path, 890)
    assert seen["epochs"] == [WHOLE] * 3
    assert len(WHOLE) == seen["reads"][0] < seen["reads"][1] < seen["reads"][2]
