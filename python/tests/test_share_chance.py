"""What is independent without share stays so, and what a script has seeded alike stays alike."""

import random

import pytest
import torch
from torch.utils import data

import batchbus

pytestmark = [
    pytest.mark.usefixtures("stops_streams"),
    pytest.mark.filterwarnings("ignore:this loader gets a stream of its own"),
]


class Noisy(data.Dataset):
    def __init__(self, domain=0):
        self.domain = domain

    def __len__(self):
        return 40

    def __getitem__(self, index):
        return index, torch.rand(()).double() + self.domain


class Shuffling(data.Sampler):
    def __iter__(self):
        return iter(random.sample(range(40), 40))


def columns(batches):
    return [torch.cat(column).tolist() for column in zip(*batches, strict=True)]


def shared(domain=0, **options):
    return batchbus.share(data.DataLoader(Noisy(domain), 8, **options))


@pytest.mark.parametrize("domain", [0, 1])
def test_two_loaders_side_by_side_shuffle_and_augment_independently(domain):
    pairs = zip(shared(shuffle=True), shared(domain, shuffle=True), strict=True)
    (order, draws), (other_order, other_draws) = map(columns, zip(*pairs, strict=True))
    assert sorted(order) == sorted(other_order)
    assert order != other_order
    assert set(draws).isdisjoint(other_draws)


def test_equal_loaders_that_are_read_in_turn_augment_independently():
    loaders = [shared() for _ in range(3)]
    assert len({draw for loader in loaders for draw in columns(loader)[1]}) == 120


def test_a_loader_with_a_generator_has_exactly_that_generators_order():
    def own():
        return data.DataLoader(Noisy(), 8, True, generator=torch.Generator().manual_seed(5))

    plain, loader = own(), batchbus.share(own())
    for _ in range(2):
        assert columns(loader)[0] == columns(plain)[0]
    assert loader.stats()["prepared"] == 80


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"sampler": Shuffling()}])
def test_seeding_again_before_a_pass_repeats_it(options):
    torch.manual_seed(100)
    loader, passes = shared(**options), []
    for seed in 1, 2, 1:
        torch.manual_seed(seed)
        random.seed(seed)
        passes.append(columns(loader))
    assert passes[0] == passes[2] != passes[1]


def test_a_loader_draws_as_many_random_numbers_as_it_would():
    def state_after(wrap):
        torch.manual_seed(1)
        list(wrap(data.DataLoader(range(8), 2, True)))
        return torch.get_rng_state()

    assert torch.equal(state_after(batchbus.share), state_after(iter))
