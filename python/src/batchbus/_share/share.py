"""share(), which replaces a loader with one that reads from a shared stream."""

from __future__ import annotations

import functools
import multiprocessing
import os
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, cast

from batchbus._api.consumer import Consumer
from batchbus._client.options import Options, check_options
from batchbus._errors import users_frame
from batchbus._os import socket_folder, system
from batchbus._produce import loaders, server
from batchbus._share import shared_loader
from batchbus._share.settings import ShareSettings

if TYPE_CHECKING:
    from typing import Unpack


def share(
    loader: Iterable[Any] | Callable[[], Iterable[Any]],
    name: str | None = None,
    batch_size: int | None = None,
    *,
    split_rows: bool | None = None,
    fingerprint: str | None = None,
    seed: int | None = None,
    pace: Literal["free", "lockstep"] | None = None,
    buffer: int | None = None,
    join_window: float | None = None,
    stall_timeout: float | str | None = None,
    memory: int | str | None = None,
    **options: Unpack[Options],
) -> Consumer:
    """Return the loader, with its work done once for all jobs whose loaders are the same.

    A job gets what its own loader would have given it, apart from the shuffle and the random
    draws. The first job forks a host for the loader. That outlives the job, and ends ten seconds
    after the last one has left. With BATCHBUS_OFF=1, and on other systems than Linux, this returns
    the loader itself.

    Args:
        loader: A DataLoader, a wrapper around one, or anything else that Producer takes.
        name: The stream's label. By default the class of the dataset.
        batch_size: By default the loader's.
        split_rows: True if the collate_fn makes one row of each sample, whatever else is in the
            batch. Jobs with different batch sizes then share too.
        fingerprint: Compare this text between jobs, and not their loaders.
        seed: Fixes the order and the random draws. Only jobs with the same one share.

    The other named options are those of Producer, and count only for the first job. The rest are
    those of Consumer.
    """
    if name is not None:
        socket_folder.check_name(name)
    check_options(batch_size, options)
    if (sharing := shared_loader.sharing_of(loader)) is not None:
        loader = sharing.own
    loaders.require_iterable(loader)
    caller = sys._getframe(1)
    settings = ShareSettings(
        name,
        batch_size,
        split_rows,
        None if fingerprint is None else str(fingerprint),
        server.ServerOptions(seed, pace, buffer, join_window, stall_timeout, memory),
        options,
        (caller.f_code.co_filename, caller.f_lineno),
    )
    if _is_off(bool(settings.needs_a_stream or options.get("batch_transform"))):
        return cast(Consumer, loader)
    shared = shared_loader.make(loader, settings)
    switcher = shared._batchbus.switcher
    switcher.switch_to(switcher.inspect())
    return shared


def _is_off(has_options: bool) -> bool:
    is_set = os.environ.get("BATCHBUS_OFF", "").strip().lower() not in ("", "0", "false", "no")
    if not is_set and system.is_linux():
        return False
    cause = "BATCHBUS_OFF is set" if is_set else "Batchbus runs on Linux only"
    if has_options:
        message = f"{cause}, so share() returns the loader itself, without its options"
        warnings.warn(message, stacklevel=users_frame())
    elif not is_set:
        _tell_once(f"batchbus: {cause}, so share() returns the loader itself")
    return True


@functools.cache
def _tell_once(notice: str) -> None:
    """A DataLoader's spawned workers may run the script again."""
    if multiprocessing.current_process().name == "MainProcess":
        print(notice, file=sys.stderr)
