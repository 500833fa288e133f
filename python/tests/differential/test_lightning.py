"""Lightning on two ranks has the batches, rates and metrics that it has without share."""

import pytest

import differences
from differences import joined

pytestmark = differences.marks("fitting")


@pytest.fixture(scope="module")
def same_on_each_rank(tmp_path_factory):
    return differences.run(tmp_path_factory, "fitting", [differences.rendezvous()], 2).same


def test_a_schedule_sized_before_fit_is_the_same_on_each_rank(same_on_each_rank):
    first, second = same_on_each_rank("loaders_passed")
    assert first["length"] == second["length"] == 16
    assert first["rates"] == second["rates"]


@pytest.mark.parametrize("scenario", ["loaders_passed", "loaders_from_hooks"])
def test_fit_validate_and_predict_divide_the_data_between_ranks(same_on_each_rank, scenario):
    first, second = same_on_each_rank(scenario)
    assert first["steps"] == second["steps"] == 16
    assert first["batches"]["train 0"] != first["batches"]["train 1"]
    assert set(joined(first["batches"]["train 1"] + second["batches"]["train 1"])) == {*range(61)}
    assert first["validated"] == second["validated"] != []
    assert len(joined(first["predicted"] + second["predicted"])) == 31
