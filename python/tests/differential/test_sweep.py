"""Doubt is rare: jobs that were started separately find that their loaders are the same."""

import pytest

import differences

pytestmark = differences.marks("sweep")

LOADERS = [
    "image_folder",
    "in_memory",
    "timm",
    "mapped_texts",
    "tokenizing_collator",
    "webdataset",
    "albumentations",
    "hdf5",
    "memory_map",
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    jobs = [
        {
            "JOB_NUMBER": str(n),
            "JOB_OPTIONS": f"--lr 0.{n + 1} --log-dir logs/{n} --rank {n} --label-shift {n}",
            "PYTHONHASHSEED": str(n + 1),
        }
        for n in range(2)
    ]
    return differences.run(tmp_path_factory, "sweep", jobs)


@pytest.mark.parametrize("loader", LOADERS)
def test_jobs_that_differ_in_options_that_no_sample_reads_share_each_epoch(run, loader):
    first, second = run.each(f"two_epochs-{loader}")
    assert first.names == second.names, first.notices + second.notices
    assert [len(stream["consumers"]) for stream in first.streams] == [2, 2]
    for job in first, second:
        assert job.shared == job.plain
        assert [label for label, _ in job.plain[1]] == [*range(24)]


def test_jobs_that_differ_in_an_option_that_samples_read_get_their_own_data(run):
    first, second = run.each("two_epochs-shifted")
    assert first.shared == first.plain != second.plain == second.shared
    assert set(first.names).isdisjoint(second.names)
