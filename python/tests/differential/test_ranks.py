"""Each of two ranks gets exactly the batches that it gets without share."""

import pytest

import differences
from differences import joined

pytestmark = differences.marks("ranks")

in_both_orders = pytest.mark.parametrize("order", ["share_first", "prepare_first"])


@pytest.fixture(scope="module")
def same_on_each_rank(tmp_path_factory):
    common = differences.rendezvous() | {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    ranks = [common | {"RANK": rank, "LOCAL_RANK": rank} for rank in "01"]
    return differences.run(tmp_path_factory, "ranks", ranks).same


def first_epochs(ranks):
    return [joined(rank["epochs"][0]) for rank in ranks]


def test_a_sampler_that_divides_by_rank_reads_every_sample_once(same_on_each_rank):
    assert sorted(joined(first_epochs(same_on_each_rank("sampler-strided")))) == [*range(61)]


def test_model_parallel_peers_get_the_same_rows(same_on_each_rank):
    first, second = same_on_each_rank("sampler-peers")
    assert first == second
    assert first["epochs"][0] != first["epochs"][1]


def test_a_distributed_sampler_drops_the_odd_sample(same_on_each_rank):
    assert [*map(len, first_epochs(same_on_each_rank("sampler-drop_last")))] == [30, 30]


@pytest.mark.parametrize("kind", ["none", "shuffle"])
def test_ranks_without_a_sampler_each_read_everything(same_on_each_rank, kind):
    assert [*map(sorted, first_epochs(same_on_each_rank(f"sampler-{kind}")))] == [[*range(61)]] * 2


def test_a_webdataset_that_splits_by_node_gives_each_rank_its_shards(same_on_each_rank):
    first, second = same_on_each_rank("shards_by_node")
    assert sorted(joined(first[1] + second[1])) == [*range(24)]


@in_both_orders
def test_accelerate_accumulates_and_follows_a_schedule_sized_before_prepare(
    same_on_each_rank, order
):
    for rank in same_on_each_rank(f"accelerate_training-{order}"):
        assert rank["lengths"] == [20, 10]
        synced = [number for number, step in enumerate(rank["steps"], 1) if step["synced"]]
        assert synced == [4, 8, 10, 14, 18, 20]


@in_both_orders
def test_accelerate_gathers_101_samples_and_skips_first_batches(same_on_each_rank, order):
    for rank in same_on_each_rank(f"accelerate_evaluation-{order}"):
        assert joined(rank["gathered"]) == [*range(101)]
        assert rank["rest"] == rank["next"][3:] != []


@in_both_orders
def test_accelerate_deals_out_an_iterable_dataset(same_on_each_rank, order):
    for gathered in same_on_each_rank(f"accelerate_iterable-{order}"):
        assert joined(gathered) == [*range(37)]


@pytest.mark.parametrize("kind", ["in_order", "shuffled-ours", "shuffled-subclass"])
def test_the_trainer_has_the_same_steps_rates_and_losses(same_on_each_rank, kind):
    first, second = same_on_each_rank(f"trainer_{kind}")
    assert first["steps"] == second["steps"] == 6
    assert set(joined(first["batches"][:7] + second["batches"][:7])) == set(range(50))


def test_the_trainer_evaluates_and_predicts_each_sample_once(same_on_each_rank):
    for rank in same_on_each_rank("trainer_metrics"):
        assert rank["evaluate"]["eval_rows"] == len(rank["predictions"]) == 65
