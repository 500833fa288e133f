"""With share, Hugging Face's collators, datasets and Trainer give what they give without it."""

import pytest

import differences
from differences import joined

pytestmark = differences.marks("text")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return differences.run(tmp_path_factory, "text")


def test_a_second_job_masks_its_own_share_of_the_tokens(run):
    got = run["masking"]
    for jobs in got.plain, got.shared:
        assert [job.pop("masked") for job in jobs] == pytest.approx([0.15, 0.5], abs=0.06)
    assert got.shared == got.plain
    assert got.has_one_notice_of("mlm_probability"), got.notices


def test_a_second_job_gets_its_own_tokenizers_ids_as_a_batch_encoding(run):
    got = run["two_tokenizers"]
    assert got.shared == got.plain
    assert got.plain[0] != got.plain[1]
    assert {kind for batch in joined(got.shared) for kind in batch} == {"BatchEncoding"}
    assert got.has_one_notice_of("tokenizer"), got.notices


@pytest.mark.parametrize("options", ["whole", "split", "split_and_padded"])
def test_rows_are_padded_on_the_left_at_each_jobs_batch_size(run, options):
    got = run[f"left_padding-{options}"]
    assert got.shared == got.plain
    assert [len(job[0]["input_ids"]) for job in got.plain] == [8, 32]
    masks = joined(batch["attention_mask"] for batch in joined(got.plain))
    assert {(mask[0], mask[-1]) for mask in masks} == {(0, 1), (1, 1)}


def test_set_epoch_reshuffles_a_streaming_dataset_for_that_job_only(run):
    got = run["streaming_epochs"]
    assert got.shared == got.plain
    first, second, other_job = got.plain
    assert other_job == first != second


def test_a_streaming_dataset_that_stopped_at_step_six_goes_on_at_seven(run):
    got = run["streaming_resumed"]
    assert got.shared == got.plain
    before, after, next_epoch = got.plain
    assert sorted(joined(before + after)) == sorted(joined(next_epoch)) == [*range(40)]


@pytest.mark.parametrize("trainer", ["ours", "subclass"])
def test_the_trainer_reshuffles_and_resumes_a_streaming_dataset(run, trainer):
    got = run[f"trainer_streaming-{trainer}"]
    assert got.shared == got.plain
    batches = got.plain["whole"]["batches"]
    assert batches[:6] != batches[10:]
    assert got.plain["resumed"]["batches"] == batches[6:]


def test_the_trainer_has_the_same_losses_on_an_unshuffled_loader(run):
    got = run["trainer_in_order"]
    assert got.shared == got.plain
    assert got.plain["steps"] == 10


@pytest.mark.parametrize("trainer", ["ours", "subclass"])
def test_the_trainer_has_the_same_steps_and_rates_on_a_shuffled_loader(run, trainer):
    got = run[f"trainer_shuffled-{trainer}"]
    for key in "steps", "rates", "epochs":
        assert got.shared[key] == got.plain[key]
    assert [*map(len, got.shared["batches"])] == [*map(len, got.plain["batches"])]
    seen = joined(got.shared["batches"])
    assert sorted(seen[:50]) == sorted(seen[50:]) == [*range(50)]
    assert sorted(seen[:50]) != seen[:50] != seen[50:]


def test_the_trainer_evaluates_and_predicts_65_samples_at_batch_size_64(run):
    got = run["trainer_metrics"]
    assert got.shared == got.plain
    assert got.plain["evaluate"]["eval_rows"] == len(got.plain["predictions"]) == 65
    assert got.plain["evaluate"]["eval_loss"] > 0
