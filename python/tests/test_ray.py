"""The short case on a real Ray cluster. heavy/test_cluster.py has the others."""

import pytest

import lab

WHOLE = list(range(960))


@pytest.mark.timeout(400)
def test_remote_workers_outlive_a_dead_node_and_a_cut_link(tmp_path):
    seen = lab.play("remote_workers", tmp_path, 390)
    assert seen["epochs"] == [WHOLE] * 4
    remote, redone = (
        [0] + [each[name] for each in seen["counters"]]
        for name in ("remote_samples", "remote_redone")
    )
    assert remote == sorted(set(remote)), "workers took part in each epoch"
    assert redone[1] < redone[2] < redone[3]
