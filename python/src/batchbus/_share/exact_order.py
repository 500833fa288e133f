"""Notices when a script relies on getting exactly the order that its seed gives.

That is so if it gives the sampler a generator, or seeds PyTorch again before a pass. Such a shuffle
runs in the job, since a stream's order depends on who else reads it.
"""

import sys
import warnings
from typing import Any

from batchbus._errors import users_frame
from batchbus._produce import loaders


class ExactOrder:
    def __init__(self, loader: Any) -> None:
        self.is_always_needed = False
        self.is_needed = _has_a_generator(loader)  # For the present pass.
        self._first_seed = _fresh_seed(loader)
        self._passes = 0

    def begin_pass(self, loader: Any) -> bool:
        """Return whether the script has seeded PyTorch for this pass."""
        seed, self._passes = _fresh_seed(loader), self._passes + 1
        is_seeded = seed is not None
        if self._passes == 1:  # A script that is seeded once may not have drawn anything yet.
            is_seeded &= seed != self._first_seed
            self._first_seed = None if is_seeded or self.is_needed else seed
        elif is_seeded and seed == self._first_seed and _shuffles(loader):
            self._first_seed = None
            warnings.warn(
                f"this pass has the order of the seed {seed}, and the first had the stream's. "
                "For equal orders, give the loader a generator, and seed that",
                stacklevel=users_frame(),
            )
        self.is_needed = _has_a_generator(loader) or (is_seeded and _shuffles(loader))
        return is_seeded


def _shuffles(loader: Any) -> bool:
    """Tell whether the loader has one of PyTorch's shuffling samplers."""
    if not loaders.is_plain_data_loader(loader):
        return False
    data = sys.modules["torch.utils.data"]
    kinds = (data.RandomSampler, data.SubsetRandomSampler, data.WeightedRandomSampler)
    return type(loaders.batching(loader)[0]) in kinds


def _has_a_generator(loader: Any) -> bool:
    return _shuffles(loader) and loaders.batching(loader)[0].generator is not None


def _fresh_seed(loader: Any) -> int | None:
    """Return the seed of the loader's generator, if nothing has been drawn since that was set."""
    if not loaders.is_data_loader(loader):
        return None
    torch = sys.modules["torch"]
    generator = loader.generator or torch.default_generator
    seed = int(generator.initial_seed())
    fresh = torch.Generator(generator.device).manual_seed(seed)
    return seed if torch.equal(generator.get_state(), fresh.get_state()) else None
