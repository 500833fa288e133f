"""Derives the seeds of a shared loader's streams from the generators that the loader would use."""

import secrets
import sys
from typing import Any

from batchbus._client import rank_detection, seeding
from batchbus._produce import loaders
from batchbus._share.delivery import DeliveryPlan
from batchbus._share.settings import ShareSettings


class LoaderSeeds:
    def __init__(self, settings: ShareSettings) -> None:
        self.draws = 0  # One for each epoch that has begun on a stream.
        self._is_explicit = settings.server_options.seed is not None

    def peek(self, loader: Any, epoch: int) -> seeding.Seed:
        """Return the seed for a new stream, without advancing any generator."""
        if self._is_explicit:
            return seeding.Seed(epoch + self.draws)
        generator = None  # PyTorch's global one.
        if loaders.is_data_loader(loader):
            own = getattr(loaders.batching(loader)[0], "generator", None)
            generator = own if isinstance(own, sys.modules["torch"].Generator) else loader.generator
        seed = seeding.of_torch(generator)
        # Ranks differ in their seeds on purpose, and keep their samplers' order.
        return seed._replace(origin="") if rank_detection.rank_and_size()[1] > 1 else seed

    def draw(self, loader: Any, plan: DeliveryPlan) -> int:
        """Draw from the generators as the loader would, so that the next stream's seed differs."""
        self.draws += 1
        if not loaders.is_data_loader(loader):
            return secrets.randbits(63)
        seed = seeding.draw(loader.generator)
        if plan.is_numbered and plan.shuffled:
            seeding.draw(getattr(loaders.batching(loader)[0], "generator", None))
        return seed
