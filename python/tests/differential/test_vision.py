"""With share, loaders of timm, Albumentations and torchvision give what they give without it."""

import pytest

import differences

pytestmark = differences.marks("vision")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return differences.run(tmp_path_factory, "vision")


def test_a_second_timm_job_gets_its_own_size(run):
    got = run["timm_sweep"]
    assert got.shared == got.plain
    assert [job["shapes"][0][-1] for job in got.plain] == [160, 224]
    assert got.names[0] != got.names[1]
    assert len(got.notices) == 1


def test_a_second_timm_job_gets_its_own_randaugment_magnitude(run):
    got = run["timm_magnitudes"]
    assert got.shared == got.plain
    assert got.plain[0] != got.plain[1]
    assert got.has_one_notice_of("magnitude"), got.notices


def test_timms_prefetcher_and_its_to_tensor_give_the_same_values(run):
    got = run["timm_validation"]
    assert got.shared == got.plain


def test_timms_progressive_sizes_follow_set_epoch(run):
    got = run["timm_progressive_sizes"]
    shapes = [epoch["shapes"] for epoch in got.plain]
    assert [epoch["shapes"] for epoch in got.shared] == shapes
    assert (shapes[0][0][-1], shapes[2][0][-1]) == (16, 32)
    for shared, plain in zip(got.shared, got.plain, strict=True):
        assert len(set(shared["labels"])) == len(plain["labels"])


def test_a_transform_that_is_replaced_between_epochs_takes_effect(run):
    got = run["timm_replaced_transform"]
    assert got.shared == got.plain
    assert [outline["shapes"][0][-1] for outline, _ in got.plain] == [16, 24]


def test_one_job_turns_timms_mixup_off_while_another_keeps_mixing(run):
    got = run["timm_mixup_off"]
    assert got.shared == got.plain == [[True, 24], [True, 24], [False, 0], [True, 24]]
    assert got.names[0] == got.names[1]
    assert got.names[2] != got.names[3]


def test_a_second_job_gets_its_own_mixup_alpha(run):
    got = run["timm_mixup_alphas"]
    assert got.shared == got.plain == [24, 0]
    assert got.has_one_notice_of("mixup_alpha"), got.notices


@pytest.mark.parametrize("place", ["attribute", "wrapper", "closure", "random_apply"])
def test_a_second_job_gets_its_own_probability_of_augmenting(run, place):
    got = run[f"another_p-{place}"]
    assert got.shared == got.plain
    assert got.plain[0] != got.plain[1]
    assert got.has_one_notice_of(".p"), got.notices


def test_albumentations_never_repeats_a_draw_between_epochs_or_workers(run):
    got = run["albumentations_draws"]
    assert got.shared == got.plain == [128, 128]


@pytest.mark.parametrize("batching", ["lists", "unbatched"])
def test_boxes_and_masks_keep_their_types_and_are_flipped_after_the_loader(run, batching):
    got = run[f"boxes_and_masks-{batching}"]
    assert got.shared == got.plain
    assert "BoundingBoxes" in str(got.plain["loaded"])
    assert "Mask" in str(got.plain["loaded"])
    assert got.plain["flipped"] != got.plain["loaded"]
