"""Where a consumer is in its epochs. It outlasts a connection, and a checkpoint is a copy of it."""

import base64
import functools
import itertools
import warnings
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchbus._client.selection import Selection, numbers_in
from batchbus._client.trigger_log import TriggerLog
from batchbus._errors import OptionError, users_frame
from batchbus._protocol import requests
from batchbus._protocol.replies import EpochInfo, data_of

_FORMATS = (1, 2)  # A state is written in the first that can hold it.
_MAX_BYTES = 2_000_000_000
_MAX_PENDING = 4096
_SELECTIONS = ("selection", "next_selection")
_NUMBERS = ("epoch", "batches", "first_pass", "next_pass")


class ReaderState:
    def __init__(self) -> None:
        self.source = ""  # The identity of the source whose samples it counts.
        self.epoch = 0  # How many are complete.
        self.batches = 0  # Those of this epoch that have been handed over.
        self.resumes = False  # Whether the next pass goes on with this epoch.
        # What the job has set for this epoch, and for the next. Without any, its options hold.
        self.selection: Selection | None = None
        self.next_selection: Selection | None = None
        self.triggers: TriggerLog | None = None
        # Whether the bitmap is the marks of a drawn epoch, which the next epoch goes on from.
        self._has_marks = False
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

    @property
    def is_in_an_epoch(self) -> bool:
        """Whether the next pass is the rest of one."""
        return self.resumes and bool(self.batches if self._has_marks else self._bitmap())

    def begin(self, number: int, is_fixed: bool) -> bytes:
        """Start a pass, and return its request.

        In a fixed order, that names the very pass that the epoch gets, on every node.
        """
        goes_on = self.is_in_an_epoch
        if not self.resumes:
            self._forget_epoch()
        if not goes_on and self.next_selection is not None:
            if self.next_selection != self.selection:
                self._forget_marks()
            self.selection, self.next_selection = self.next_selection, None
        least_pass = self._first_pass if self.resumes or is_fixed else self._next_foreign_pass
        self.resumes = False
        request = requests.begin(number, least_pass, self._has_marks, goes_on)
        return requests.with_payload(self._bitmap(), request)

    def take_marks(self, marks: bytes) -> None:
        """Take what the server has sent as an epoch begins: nothing, unless that is drawn."""
        if marks:
            self._done, self._pending, self._has_marks = np.frombuffer(marks, "uint8"), [], True
        elif self._has_marks:
            self._forget_marks()

    def _forget_marks(self) -> None:
        self._done, self._pending, self._has_marks = np.zeros(0, "uint8"), [], False

    def abandon_epoch(self) -> None:
        self.resumes = False
        self._forget_epoch()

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
        if not self._has_marks:
            self._forget_marks()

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
        return np.isin(samples, numbers_in(self._bitmap()))

    def count(self) -> int:
        """Return the samples of this epoch that are done."""
        return int.from_bytes(self._bitmap(), "little").bit_count()

    def to_dict(self) -> dict[str, Any]:
        numbers = (self.epoch, self.batches, self._first_pass, self._next_pass)
        named = dict(zip(_NUMBERS, numbers, strict=True))
        more: dict[str, Any] = {"marks": 1} if self._has_marks else {}
        for key in _SELECTIONS:
            if (selection := getattr(self, key)) is not None:
                more[key] = _pack_selection(selection)
        if (log := self.triggers) is not None:
            more["trigger_ends"] = _pack(np.array(log.ends, "<i4").tobytes())
            more |= {"trigger_ms": log.since_ms, "trigger_epoch": log.first_epoch}
            more["trigger_samples"] = _pack(log.bitmap)
        head = {"format": _FORMATS[bool(more)], "source": self.source}
        return {**head, **named, "had": _pack(self._bitmap()), **more}

    @staticmethod
    def parse(state: Any) -> "ReaderState":
        damaged = OptionError("this is not a whole state from state_dict(). Use another checkpoint")
        if not isinstance(state, Mapping) or not isinstance(state.get("format"), int):
            raise damaged
        if state["format"] not in _FORMATS:
            raise OptionError(
                f"the state has format {state['format']}, and this release reads up to "
                f"{_FORMATS[-1]}. Upgrade Batchbus"
            )
        parsed = ReaderState()
        try:
            parsed._read(state)
        except (KeyError, TypeError, ValueError, zlib.error):
            raise damaged from None
        parsed.lose_server()
        return parsed

    def _read(self, state: Mapping[str, Any]) -> None:
        self.source = str(state["source"])
        numbers = (_number(state[name]) for name in _NUMBERS)
        self.epoch, self.batches, self._first_pass, self._next_pass = numbers
        self._done = np.frombuffer(_unpack(state["had"]), "uint8")
        self._has_marks = "marks" in state
        self.selection, self.next_selection = (
            Selection.decode(_unpack(state[key])) if key in state else None for key in _SELECTIONS
        )
        if "trigger_ends" in state:
            self.triggers = TriggerLog(
                tuple(np.frombuffer(_unpack(state["trigger_ends"]), "<i4").tolist()),
                _number(state["trigger_ms"]),
                _number(state["trigger_epoch"]),
                _unpack(state["trigger_samples"]),
                is_restored=True,
            )

    @staticmethod
    def of(state: Mapping[str, Any], epoch_info: EpochInfo) -> "ReaderState":
        parsed = ReaderState.parse(state)
        state = {**state, "source": epoch_info.in_full(state["source"])}
        theirs, ours = data_of(str(state["source"])), epoch_info.data
        if theirs == ours and state["source"] != epoch_info.identity and parsed.is_in_an_epoch:
            raise OptionError(
                "in the middle of an epoch, a job on several nodes resumes only on several, with "
                "the same seed, and under bucket_by with as many ranks and the same batch size. A "
                "job on one node resumes only on one. Use a state from an epoch's end"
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


def _number(value: object) -> int:
    if not isinstance(value, int) or not 0 <= value < 2**48:
        raise ValueError
    return value


def _pack(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, 1)).decode()


@functools.lru_cache(len(_SELECTIONS))  # A job may save many states with millions of weights.
def _pack_selection(selection: Selection) -> str:
    return _pack(selection.encode())


def _unpack(packed: str) -> bytes:
    inflater = zlib.decompressobj()
    content = inflater.decompress(base64.b64decode(packed), _MAX_BYTES)
    if not inflater.eof:
        raise ValueError
    return content
