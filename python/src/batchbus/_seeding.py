"""Turns PyTorch's seed into the pass at which a job starts a stream that it has to itself."""

import secrets
import sys
from typing import Any, NamedTuple

_PASSES = 2**31
# PyTorch's own choice has 64 random bits, so a seed under this one was the user's.
_CHOSEN_UNDER = 2**48


class Seed(NamedTuple):
    first_pass: int
    origin: str = ""  # How the user chose it, for a job that has to share with another seed.


EXPLICIT = Seed(0)  # With seed=, the stream's own seed does the work.


def of_torch(generator: Any = None) -> Seed:
    """Look at the generator's next number, without drawing it."""
    torch = sys.modules.get("torch")
    if torch is None:
        return Seed(secrets.randbelow(_PASSES))
    call = "torch.manual_seed" if generator is None else "the generator's manual_seed"
    generator = generator or torch.default_generator
    twin = torch.Generator(generator.device).set_state(generator.get_state())
    chosen = generator.initial_seed()
    return Seed(draw(twin) % _PASSES, f"{call}({chosen})" if chosen < _CHOSEN_UNDER else "")


def draw(generator: Any = None) -> int:
    """Take a number as a DataLoader does when a pass starts, so that the next one differs."""
    torch = sys.modules.get("torch")
    if torch is None:
        return secrets.randbits(63)
    device = "cpu" if generator is None else generator.device
    return int(torch.empty((), dtype=torch.int64, device=device).random_(generator=generator))
