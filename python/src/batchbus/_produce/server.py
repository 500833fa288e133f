"""Starts the server of a producer's stream."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from batchbus._launch import launcher
from batchbus._produce.loaders import Source, is_data_loader

_MAX_SETTING = 2000


class ServerOptions(NamedTuple):
    """The options that a producer has in common with `batchbus serve`."""

    seed: int | None = None
    pace: str | None = None
    buffer: int | None = None
    join_window: float | None = None
    stall_timeout: float | str | None = None
    memory: int | str | None = None
    epochs: int | None = None
    idle_timeout: float | None = None
    device: str | None = None
    ranks: str | None = None
    writes_on_gpu: bool | None = None


def start(name: str, source: Source, options: ServerOptions, shown: Mapping[str, str]) -> bool:
    """Return False if the name is taken."""
    epoch_info = source.epoch_info
    values = {
        **options._asdict(),
        "samples": epoch_info.samples,
        "batches": epoch_info.batches,
        "batch_size": epoch_info.batch_size,
        "workers": source.workers,
    }
    arguments = ["host", f"--name={name}"]
    arguments += [f"--{k.replace('_', '-')}={v}" for k, v in values.items() if v is not None]
    flags = {
        "sequential": epoch_info.sequential,
        "shuffled": epoch_info.shuffled,
        "rows": epoch_info.rows,
    }
    flags |= {"requested": epoch_info.takes_requests, "drop-last": source.drops_last}
    flags |= {"weighted": source.is_weighted, "on-demand": options.idle_timeout is not None}
    arguments += [f"--{flag}" for flag, is_set in flags.items() if is_set]
    # Not as arguments, which every user of the machine can read.
    texts = [text for pair in shown.items() for text in pair]
    feed = "".join(text[:_MAX_SETTING].replace("\0", "") + "\0" for text in texts)
    return launcher.start(arguments, feed.encode(errors="replace")) == "ready"


def source_text(loader: object) -> str:
    """Name the source for `batchbus ls`."""
    kind = type(loader).__name__
    if is_data_loader(loader):
        kind += f"({type(vars(loader)['dataset']).__name__})"
    return f"{kind} in pid {os.getpid()}"
