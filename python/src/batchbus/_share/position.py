"""A shared loader's position in its epochs, and how a checkpoint stores it."""

import copy
import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from batchbus._client.reader_state import ReaderState
from batchbus._errors import OptionError
from batchbus._identity import contents

_KEY = "share"
_MAX_DIGESTS = 32


@dataclass
class EpochPosition:
    progress: ReaderState = field(default_factory=ReaderState)
    items_done: int | None = None  # The sampler's items that are done, if the job runs it.
    checksum: int = 0  # Of those items.
    # The seed of the epoch's random draws, then those of the generators that its sampler ran with.
    seeds: list[int] = field(default_factory=list)
    first_batch: list[str] = field(default_factory=list)  # Digests, for an iterable.
    listings: list[str] = field(default_factory=list)  # Digests of SampleListing.

    def copy(self) -> "EpochPosition":
        return replace(self, progress=copy.copy(self.progress))

    def at_next_epoch(self) -> "EpochPosition":
        progress = copy.copy(self.progress)
        progress.complete_epoch()
        progress.resumes = False
        return EpochPosition(progress)

    def state(self) -> dict[str, Any]:
        own = {"items": self.items_done, "order": self.checksum, "seeds": self.seeds}
        return self.progress.to_dict() | {
            _KEY: own | {"landmarks": self.first_batch, "data": self.listings}
        }

    @staticmethod
    def of(state: Mapping[str, Any]) -> "EpochPosition":
        progress = ReaderState.parse(state)
        if _KEY not in state:
            return EpochPosition(progress)
        try:
            own = state[_KEY]
            items = None if own["items"] is None else int(own["items"])
            seeds = [int(seed) % 2**47 for seed in own["seeds"]]
            if len(seeds) not in (0, 1, 4):
                raise ValueError
            digests, data = ([*map(str, own[key])] for key in ("landmarks", "data"))
            return EpochPosition(progress, items, int(own["order"]), seeds, digests, data)
        except (KeyError, TypeError, ValueError):
            message = "this is not a whole state from state_dict(). Use another checkpoint"
            raise OptionError(message) from None


def is_from_share(state: Mapping[str, Any]) -> bool:
    return _KEY in state


def digests_of(batch: object) -> list[str]:
    """Return a digest of each part of a batch. A "+" marks those whose rows differ."""
    found = []
    for _, leaf in zip(range(_MAX_DIGESTS), _leaves(batch), strict=False):
        rows = [hashlib.sha256(row).hexdigest() for row in leaf]
        found.append(
            "+" * (len({*rows}) > 1) + hashlib.sha256("".join(rows).encode()).hexdigest()[:10]
        )
    return found


def is_same_start(ours: list[str], theirs: list[str]) -> bool:
    """Compare first batches. A part that is equal in all rows, such as a pid, may differ."""
    pairs = list(zip(ours, theirs, strict=False))
    significant = [a == b for a, b in pairs if a.startswith("+") or b.startswith("+")]
    return ours == theirs or (bool(significant) and all(significant))


def _leaves(value: Any) -> Iterator[list[bytes]]:
    if contents.is_tensor(value):
        value = contents.as_array(value.cpu())
    if isinstance(value, np.ndarray):
        yield [np.asarray(row).tobytes() for row in np.atleast_1d(value)]
    elif isinstance(value, str | bytes | int | float):
        yield [repr(value).encode()]
    elif isinstance(value, list | tuple) and all(isinstance(x, str | int | float) for x in value):
        yield [repr(item).encode() for item in value]
    elif isinstance(value, list | tuple | Mapping) or hasattr(value, "__dict__"):
        items = value if isinstance(value, list | tuple | Mapping) else vars(value)
        for item in items.values() if isinstance(items, Mapping) else items:
            yield from _leaves(item)
