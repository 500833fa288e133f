"""Encodes what a sampler yields for one batch as the 64-bit words of a request.

The first word is the number of keys, or 0 for a single one. The second is 0 if the keys follow as
integers, and else the size of their encoding. The last only keeps equal requests apart.
"""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from batchbus._batch.convert import AS_PRODUCED, to_python
from batchbus._produce.capture import UNSHAREABLE, UnshareableBatch, capture
from batchbus._protocol.batch_encoding import BatchEncoder, EncodedBatch, decode_batch

MAX_WORDS = 100_000  # So that a request fits into a frame.


def encode(keys: Any, generation: int) -> list[int]:
    if type(keys) is list and all(type(key) is int and 0 <= key < 2**63 for key in keys):
        words = [len(keys), 0, *keys]
    else:
        encoder = BatchEncoder(EncodedBatch(capture(keys, class_mode="whole"), 1, ""))
        data = np.zeros(encoder.size + -encoder.size % 4, "uint8")
        encoder.write(data)
        count = len(keys) if isinstance(keys, list) else 0
        words = [count, encoder.size, *data.view("<u4").tolist()]
    if len(words) > MAX_WORDS:
        raise UnshareableBatch(f"{UNSHAREABLE}a batch whose keys take over {MAX_WORDS} words")
    return [*words, generation]


def count(words: list[int]) -> int:
    return words[0]


def each(words: list[int]) -> Iterable[Hashable]:
    """Return a hashable value for each key. Equal keys give equal values."""
    if not words[1]:
        return words[2:-1]
    return map(repr, decode(words) if count(words) else [decode(words)])


def decode(words: list[int]) -> Any:
    if not words[1]:
        return words[2:-1]
    encoded = decode_batch(np.array(words[2:-1], "<u4").view("uint8"), 0)
    return to_python(encoded.root, AS_PRODUCED, {})
