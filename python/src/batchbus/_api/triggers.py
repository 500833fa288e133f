"""Looks at a growing source until a trigger fires, and fixes that trigger's training set.

All ranks of a group look together, and the server tells each what rank 0 has decided.
"""

import numbers
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from batchbus._client.options import require_whole
from batchbus._client.selection import Selection, numbers_in
from batchbus._client.subscription import Subscription
from batchbus._client.trigger_log import TriggerLog
from batchbus._errors import Error, OptionError
from batchbus._protocol import replies, requests

_KEEPS = ("newest", "uniform", "by_label", "by_trigger")
_GIVE_UP = 2**31 - 1  # In place of a trigger's end: the loop has waited long enough.
_MIN_PAUSE_S, _MAX_PAUSE_S = 0.2, 5.0
_PAUSE_FACTOR = 4  # A source that is slow to list is left alone for this many times as long.


@dataclass(frozen=True, eq=False)
class Trigger:
    """A training set of a growing source. The loader's passes give it until the next trigger.

    Attributes:
        number: It counts from 0, and goes on after a checkpoint.
        samples: The numbers of the training set's samples, in rising order.
        new_samples: The numbers of those that have come since the trigger before.
        resumed: Whether it had fired before the checkpoint, and its training was not finished.
        epochs_done: How many of its epochs were complete in that checkpoint; otherwise 0.
    """

    number: int
    samples: NDArray[np.int64] = field(repr=False)
    new_samples: NDArray[np.int64] = field(repr=False)
    resumed: bool = False
    epochs_done: int = 0


@dataclass(frozen=True)
class TriggerPolicy:
    """The arguments of Consumer.triggers."""

    samples: int | None
    seconds: float | None
    when: Callable[[NDArray[np.int64]], object] | None
    window: int | None
    limit: int | None
    keep: str
    epochs: int
    start: int
    timeout: float | None

    def __post_init__(self) -> None:
        if self.samples is None and self.seconds is None and self.when is None:
            raise OptionError("a trigger needs a condition. Pass samples=, seconds= or when=")
        for name in ("samples", "window", "limit"):
            if (count := getattr(self, name)) is not None:
                require_whole(name, count, 1)
        require_whole("epochs", self.epochs, 0)
        require_whole("start", self.start, 0)
        for name in ("seconds", "timeout"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, numbers.Real) and float(value) > 0):
                raise OptionError(f"{name} must be a number of seconds over 0, not {value!r}")
        if self.when is not None and not callable(self.when):
            raise OptionError("when must be a function of the new samples' numbers")
        if self.keep not in _KEEPS:
            raise OptionError(f"keep must be one of {', '.join(_KEEPS)}, not {self.keep!r}")
        if self.keep != "newest" and self.limit is None:
            raise OptionError("keep says which samples a limit keeps. Pass limit= too")


class TriggerLoop(Iterator[Trigger]):
    def __init__(self, subscription: Subscription, policy: TriggerPolicy) -> None:
        if not subscription.reader.welcome.epoch_info.grows:
            raise OptionError(
                "triggers need a source that grows. Pass rescan=True, or serve it with --rescan"
            )
        self._subscription = subscription
        self._state = subscription.state
        self._policy = policy

    def __next__(self) -> Trigger:
        state = self._state
        log = state.triggers or TriggerLog((), _now_ms())
        if log.is_restored:  # This server may not have seen all samples of the log yet.
            self._subscription.ask(requests.look(0), replies.Looked)
        done, last = state.epoch - log.first_epoch, len(log.ends) - 1
        if log.is_restored and log.bitmap and (done < self._policy.epochs or state.is_in_an_epoch):
            new = self._new_in(log, last, log.end_of(last))
            state.triggers = log._replace(is_restored=False)
            return Trigger(last, numbers_in(log.bitmap), new, True, done)
        state.triggers = log = log._replace(bitmap=b"", is_restored=False)
        self._pick([log.end_of(last)] * 2, is_cut=True)  # The server may refuse it.
        if (end := self._wait(log)) == _GIVE_UP:
            raise StopIteration
        return self._fire(log, end)

    def _wait(self, log: TriggerLog) -> int:
        """Return where the next trigger ends."""
        started, timeout = time.monotonic(), self._policy.timeout
        size, end, new = 0, 0, np.zeros(0, "int64")
        while True:
            since = time.monotonic()
            looked, _ = self._subscription.ask(requests.look(end), replies.Looked)
            if looked.trigger_end:
                return looked.trigger_end
            pause = min(max(_PAUSE_FACTOR * (time.monotonic() - since), _MIN_PAUSE_S), _MAX_PAUSE_S)
            before = len(new)
            if looked.source_samples != size:
                size = looked.source_samples
                new = self._new_in(log, len(log.ends), size)
            end = self._end_among(new, len(new) > before)
            end = end and max(end, looked.unordered)
            if not end and timeout is not None and time.monotonic() - started >= timeout:
                end = _GIVE_UP
            time.sleep(0 if end else pause)

    def _end_among(self, new: NDArray[np.int64], has_grown: bool) -> int:
        """Return where a trigger ends among those new samples, or 0 if none fires."""
        policy, log = self._policy, self._state.triggers
        assert log is not None
        if policy.samples and len(new) >= policy.samples:
            return int(new[policy.samples - 1]) + 1
        is_due = policy.seconds is not None and _now_ms() - log.since_ms >= 1000 * policy.seconds
        if is_due and not len(new):
            self._state.triggers = log._replace(since_ms=_now_ms())
            return 0
        fires = is_due or (has_grown and policy.when is not None and policy.when(new.copy()))
        return int(new[-1]) + 1 if fires else 0

    def _fire(self, log: TriggerLog, end: int) -> Trigger:
        number, ends = len(log.ends), (*log.ends, end)
        first = max(0, len(ends) - (self._policy.window or len(ends)))
        later = ends[first:] if self._policy.keep == "by_trigger" else [end]
        bitmap = self._pick([log.end_of(first - 1), *later], is_cut=True, seed=number)
        new = self._new_in(log, number, end)
        self._state.abandon_epoch()
        self._subscription.select(Selection(bitmap=bitmap))
        self._state.triggers = TriggerLog(ends, _now_ms(), self._state.epoch, bitmap)
        return Trigger(number, numbers_in(bitmap), new)

    def _new_in(self, log: TriggerLog, number: int, end: int) -> NDArray[np.int64]:
        first = min(end, max(self._policy.start, log.end_of(number - 1)))
        return numbers_in(self._pick([first, end]))

    def _pick(self, bounds: list[int], is_cut: bool = False, seed: int = 0) -> bytes:
        limit, keep = (self._policy.limit, self._policy.keep) if is_cut else (0, "newest")
        request = requests.pick(bounds, limit or 0, keep.upper(), seed)
        answer, bitmap = self._subscription.ask(request, replies.Picked)
        if answer.refusal:
            raise Error(answer.refusal)
        return bitmap


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
