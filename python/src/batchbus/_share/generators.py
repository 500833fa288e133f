"""Runs a job's sampler with separate states of the global generators, seeded by the stream.

Jobs that share then ask for the same batches, and a checkpoint repeats its epoch's order.
"""

import contextlib
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

_MAX_REMEMBERED = 4096


class _GlobalGenerator(NamedTuple):
    state: Callable[[], Any]
    restore: Callable[[Any], object]
    seed: Callable[[int], object]
    draw: Callable[[], object]
    comparable: Callable[[Any], object]  # Turns a state into what can be compared.


def _generators() -> list[_GlobalGenerator]:
    torch = sys.modules["torch"]
    return [
        _GlobalGenerator(
            random.getstate, random.setstate, random.seed, random.random, lambda s: s[1]
        ),
        _GlobalGenerator(
            np.random.get_state,
            np.random.set_state,
            lambda seed: np.random.seed([seed % 2**32, 1]),
            np.random.random,
            lambda state: (state[1].tobytes(), state[2]),
        ),
        _GlobalGenerator(
            torch.get_rng_state,
            torch.set_rng_state,
            torch.default_generator.manual_seed,
            lambda: torch.rand(1, device="cpu"),
            lambda state: state.numpy().tobytes(),
        ),
    ]


_seeds_by_state: dict[int, int] = {}


def seeds_for(number: int) -> list[int]:
    """Return a seed for each generator. A generator state seen before gets its earlier seed."""
    while len(_seeds_by_state) > _MAX_REMEMBERED:
        del _seeds_by_state[next(iter(_seeds_by_state))]
    hashes = (hash(each.comparable(each.state())) for each in _generators())
    return [_seeds_by_state.setdefault(comparable, number) for comparable in hashes]


class SamplerGenerators:
    def __init__(self, seeds: list[int]) -> None:
        self._generators = _generators()
        outside = [each.state() for each in self._generators]
        for generator, seed in zip(self._generators, seeds, strict=True):
            generator.seed(seed)
        self._inside = self._exchange(outside)
        self._unused = {
            n: self._generators[n].comparable(state) for n, state in enumerate(self._inside)
        }

    def _exchange(self, states: list[Any]) -> list[Any]:
        before = [each.state() for each in self._generators]
        for generator, state in zip(self._generators, states, strict=True):
            generator.restore(state)
        return before

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        outside = self._exchange(self._inside)
        try:
            yield
        finally:
            self._inside = self._exchange(outside)
            for number, comparable in list(self._unused.items()):
                if self._generators[number].comparable(self._inside[number]) != comparable:
                    self._generators[number].draw()  # Advance the script's generator too.
                    del self._unused[number]
