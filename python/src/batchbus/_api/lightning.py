"""Makes Lightning follow a consumer's length, and restore it from the end of an epoch.

Lightning asks for a loader's length once, and loads a state only in the middle of an epoch. It has
no hook for either, so this wraps three of its methods. They treat other loaders as before.
"""

import functools
import sys
import warnings
from collections.abc import Callable
from typing import Any

from batchbus._client.reader_state import ReaderState
from batchbus._client.subscription import Subscription
from batchbus._errors import OptionError, users_frame

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")


def adapt() -> None:
    for package in _PACKAGES:
        if f"{package}.loops" in sys.modules:
            _adapt(package)


@functools.cache
def _adapt(package: str) -> None:
    loops = sys.modules[f"{package}.loops"]
    _run_after(loops, "_FitLoop", "_load_combined_loader_states", _restore)
    _run_after(loops, "_TrainingEpochLoop", "_on_after_fetch", _follow_training)
    _run_after(loops, "_EvaluationLoop", "_on_after_fetch", _follow_evaluation)


def _run_after(loops: object, name: str, method: str, addition: Callable[[Any], None]) -> None:
    kind = getattr(loops, name, None)
    if (original := getattr(kind, method, None)) is not None:

        @functools.wraps(original)
        def wrapper(loop: Any) -> None:
            original(loop)
            addition(loop)

        setattr(kind, method, wrapper)


def _subscription_of(loader: object) -> Subscription | None:
    """A loader from share() has none, and behaves as the user's own."""
    found = getattr(loader, "__dict__", {}).get("_subscription")
    return found if isinstance(found, Subscription) else None


def _restore(fit_loop: Any) -> None:
    combined, states = fit_loop._combined_loader, fit_loop._combined_loader_states_to_load
    stateful = [each for each in combined.flattened if hasattr(each, "load_state_dict")]
    if any(map(_subscription_of, stateful)) and len(states) == len(stateful):
        fit_loop._combined_loader_states_to_load = []
        for loader, state in zip(stateful, states, strict=True):
            if subscription := _subscription_of(loader):
                _restore_between_epochs(subscription, state)
    # The restored selection may have another length than Lightning has just seen.
    _set_limits(combined, fit_loop.trainer.limit_train_batches, is_reading=False)


def _restore_between_epochs(subscription: Subscription, state: Any) -> None:
    """The checkpoint may be from other data, since Lightning also fine-tunes from one."""
    try:
        parsed = ReaderState.parse(state)
        parsed.abandon_epoch()  # limit_train_batches ends an epoch before the loader does.
        epoch_info = subscription.current_reader().welcome.epoch_info
        subscription.restore(ReaderState.of(parsed.to_dict(), epoch_info))
    except OptionError as error:
        warnings.warn(f"the loader starts afresh, since {error}", stacklevel=users_frame())


def _follow_training(epoch_loop: Any) -> None:
    trainer, fit_loop = epoch_loop.trainer, epoch_loop.trainer.fit_loop
    combined, fetcher = fit_loop._combined_loader, fit_loop._data_fetcher
    if _set_limits(combined, trainer.limit_train_batches) and fetcher.length is not None:
        fetcher.length = fit_loop.max_batches = _length_of(combined)
        if isinstance(trainer.val_check_interval, float) and trainer.val_check_batch is not None:
            trainer.val_check_batch = max(1, int(fetcher.length * trainer.val_check_interval))


def _follow_evaluation(loop: Any) -> None:
    trainer, combined, fetcher = loop.trainer, loop._combined_loader, loop._data_fetcher
    limit = trainer.limit_test_batches if trainer.testing else trainer.limit_val_batches
    if not trainer.sanity_checking and _set_limits(combined, limit) and fetcher.length is not None:
        fetcher.length = _length_of(combined)


def _set_limits(combined: Any, limit: float, is_reading: bool = True) -> bool:
    """Return whether one has changed. Lightning's iterator shares the list."""
    before = list(combined.limits)
    for place, subscription in enumerate(map(_subscription_of, combined.flattened)):
        if subscription is not None:
            reader = subscription.reader
            count = reader.batches_of_latest_pass() if is_reading else reader.batch_count()
            if count:
                allowed = min(count, limit) if isinstance(limit, int) else int(count * limit)
                combined.limits[place] = max(1, allowed)
    return before != list(combined.limits)


def _length_of(combined: Any) -> Any:
    if combined._mode == "sequential":
        return sum(combined.limits)
    return min(combined.limits) if combined._mode == "min_size" else max(combined.limits)


def warn_if_it_ends_early(restored: ReaderState, step_rows: int) -> None:
    is_in_use = any(package in sys.modules for package in _PACKAGES)
    if is_in_use and restored.resumes and restored.count() < restored.batches * step_rows:
        warnings.warn(
            "this state is of smaller steps, and Lightning ends an epoch by its count of "
            "steps: it may leave out the end of this one. Change the batch size between epochs",
            stacklevel=users_frame(),
        )
