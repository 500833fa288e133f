"""Turns PyTorch's seed into the pass at which a job starts a stream that it has to itself."""

import itertools
import secrets
import sys
import weakref
from typing import Any, ClassVar, NamedTuple

_PASSES = 2**31
_STRIDE = 1_000_003
# PyTorch's own choice has 64 random bits, so a seed under this one was the user's.
_CHOSEN_UNDER = 2**48


class Seed(NamedTuple):
    first_pass: int
    origin: str = ""  # How the user chose it, for a job that has to share with another seed.
    is_drawn: bool = False


EXPLICIT = Seed(0)  # With seed=, the stream's own seed does the work.


class PendingSeeds:
    """The loaders of this process that have looked at their seed, and not yet drawn it.

    Those that are made one after another see the same number, but must not shuffle alike.
    """

    _seeds: ClassVar["weakref.WeakKeyDictionary[object, int]"] = weakref.WeakKeyDictionary()

    @classmethod
    def add(cls, loader: object, seed: Seed) -> Seed:
        while seed.is_drawn and seed.first_pass in cls._seeds.values():
            seed = seed._replace(first_pass=(seed.first_pass + _STRIDE) % _PASSES)
        cls._seeds[loader] = seed.first_pass
        return seed

    @classmethod
    def discard(cls, loader: object) -> None:
        cls._seeds.pop(loader, None)


class PassHistory:
    """What this process's earlier loaders have used of a stream, as a number that only grows.

    A script may make its loader anew for each epoch while the stream goes on. Unless it has seeded
    PyTorch alike again, the new loader must not get the batches that the old one had.
    """

    _by_stream: ClassVar[dict[tuple[object, int], dict[int, int]]] = {}

    def __init__(self, stream: object, first_pass: int, seed: Seed) -> None:
        self._used = self._by_stream.setdefault((stream, first_pass), {})
        self._own = seed.first_pass

    def used_by_others(self) -> int:
        earlier = itertools.takewhile(lambda seed: seed != self._own, self._used)
        return max((self._used[seed] for seed in earlier), default=0)

    def note(self, used: int) -> None:
        self._used[self._own] = used


def of_torch(generator: Any = None) -> Seed:
    """Look at the generator's next number, without drawing it."""
    torch = sys.modules.get("torch")
    if torch is None:
        return Seed(secrets.randbelow(_PASSES), is_drawn=True)
    call = "torch.manual_seed" if generator is None else "the generator's manual_seed"
    generator = generator or torch.default_generator
    clone = torch.Generator(generator.device).set_state(generator.get_state())
    chosen = generator.initial_seed()
    return Seed(draw(clone) % _PASSES, f"{call}({chosen})" if chosen < _CHOSEN_UNDER else "", True)


def draw(generator: Any = None) -> int:
    """Take a number as a DataLoader does when a pass starts, so that the next one differs."""
    torch = sys.modules.get("torch")
    if torch is None:
        return secrets.randbits(63)
    device = "cpu" if generator is None else generator.device
    return int(torch.empty((), dtype=torch.int64, device=device).random_(generator=generator))
