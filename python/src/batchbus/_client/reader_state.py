"""Where a consumer is in its epochs. It outlasts a connection, and a checkpoint is a copy of it."""

import base64
import itertools
import warnings
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchbus._errors import OptionError, users_frame
from batchbus._protocol.replies import EpochInfo

_FORMAT = 1
_MAX_BITMAP_BYTES = 1 << 28
_MAX_PENDING = 4096
_FIXED = ", in the fixed order"  # Follows the source in the identity of one node's stream.
_NUMBERS = ("epoch", "batches", "first_pass", "next_pass")


class ReaderState:
    def __init__(self) -> None:
        self.source = ""  # The identity of the source whose samples it counts.
        self.epoch = 0  # How many are complete.
        self.batches = 0  # Those of this epoch that have been handed over.
        self.resumes = False  # Whether the next pass goes on with this epoch.
        self._first_pass = 0  # The passes of earlier epochs come before this one.
        self._next_pass = 0  # All passes so far come before this one.
        self._next_foreign_pass = 0  # All that another server gave come before this one.
        self._done: NDArray[np.uint8] = np.zeros(0, "uint8")
        self._pending: list[Sequence[int]] = []

    def __copy__(self) -> "ReaderState":
        clone = ReaderState()
        vars(clone).update(vars(self), _pending=list(self._pending))
        return clone

    @property
    def has_begun(self) -> bool:
        return self.resumes or self._next_pass > 0

    def begin(self, is_fixed: bool) -> tuple[bytes, int]:
        """Start a pass. Return the samples to leave out, and the first pass that is surely new.

        In a fixed order, that pass is the very one that the epoch gets, on every node.
        """
        if self.resumes:
            self.resumes = False
            return self._bitmap(), self._first_pass
        self._forget_epoch()
        return b"", self._first_pass if is_fixed else self._next_foreign_pass

    @property
    def next_pass(self) -> int:
        return self._next_pass

    def avoid_passes_before(self, number: int) -> None:
        self._next_foreign_pass = max(self._next_foreign_pass, number)

    def saw_pass(self, number: int) -> None:
        self._next_pass = max(self._next_pass, number + 1)

    def mark(self, samples: Iterable[Sequence[int]]) -> None:
        self._pending += samples
        if len(self._pending) > _MAX_PENDING:
            self._flush_pending()

    def complete_epoch(self) -> None:
        self.epoch += 1
        self._forget_epoch()

    def lose_server(self) -> None:
        self.resumes = True
        self._next_foreign_pass = self._next_pass

    def _forget_epoch(self) -> None:
        self.batches, self._first_pass = 0, self._next_pass
        self._done, self._pending = np.zeros(0, "uint8"), []

    def _flush_pending(self) -> None:
        samples = np.fromiter(itertools.chain.from_iterable(self._pending), "int64")
        if len(samples):
            done = np.pad(self._done, (0, max(0, int(samples.max()) // 8 + 1 - len(self._done))))
            np.bitwise_or.at(done, samples >> 3, (1 << (samples & 7)).astype("uint8"))
            self._done = done
        self._pending = []

    def _bitmap(self) -> bytes:
        self._flush_pending()
        return self._done.tobytes()

    def has(self, samples: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Tell of each sample whether it is done."""
        self._flush_pending()
        return np.isin(samples, np.flatnonzero(np.unpackbits(self._done, bitorder="little")))

    def count(self) -> int:
        """Return the samples of this epoch that are done."""
        return int.from_bytes(self._bitmap(), "little").bit_count()

    def to_dict(self) -> dict[str, Any]:
        numbers = (self.epoch, self.batches, self._first_pass, self._next_pass)
        done = base64.b64encode(zlib.compress(self._bitmap(), 1)).decode()
        named = dict(zip(_NUMBERS, numbers, strict=True))
        return {"format": _FORMAT, "source": self.source, **named, "had": done}

    @staticmethod
    def parse(state: Mapping[str, Any]) -> "ReaderState":
        numbers, done = _parse(state)
        parsed = ReaderState()
        parsed.source = str(state["source"])
        parsed.epoch, parsed.batches, parsed._first_pass, parsed._next_pass = numbers
        parsed._done = np.frombuffer(done, "uint8")
        parsed.lose_server()
        return parsed

    @staticmethod
    def of(state: Mapping[str, Any], epoch_info: EpochInfo) -> "ReaderState":
        parsed = ReaderState.parse(state)
        state = {**state, "source": epoch_info.in_full(state["source"])}
        theirs, ours = (
            str(each).partition(_FIXED)[0] for each in (state["source"], epoch_info.identity)
        )
        if theirs == ours and state["source"] != epoch_info.identity and len(parsed._done):
            raise OptionError(
                "in the middle of an epoch, a job on several nodes resumes only on several, with "
                "the same seed, and a job on one only on one. Use a state from an epoch's end"
            )
        if theirs != ours:
            raise OptionError(
                f"the state is of a source with {state['source']!r}, and this stream has "
                f"{epoch_info.identity!r}, so its samples have other numbers or labels. Serve the "
                "same data, or start a new epoch without the state"
            )
        parsed.source = epoch_info.identity
        if epoch_info.sequential:
            parsed.resumes = False
            if parsed.batches:
                warnings.warn(
                    "a sequential source cannot resume in the middle of an epoch: the next pass is "
                    f"a whole one, and repeats {parsed.batches} batches",
                    stacklevel=users_frame(),
                )
        return parsed


def _parse(state: Any) -> tuple[list[int], bytes]:
    damaged = OptionError("this is not a whole state from state_dict(). Use another checkpoint")
    if not isinstance(state, Mapping) or not isinstance(state.get("format"), int):
        raise damaged
    if state["format"] != _FORMAT:
        raise OptionError(
            f"the state has format {state['format']}, and this release reads {_FORMAT}. "
            "Upgrade Batchbus"
        )
    try:
        numbers = [state[name] for name in _NUMBERS]
        inflater = zlib.decompressobj()
        done = inflater.decompress(base64.b64decode(state["had"]), _MAX_BITMAP_BYTES)
    except (KeyError, TypeError, ValueError, zlib.error):
        raise damaged from None
    are_sound = all(isinstance(number, int) and 0 <= number < 2**48 for number in numbers)
    if not (are_sound and inflater.eof and "source" in state):
        raise damaged
    return numbers, done
