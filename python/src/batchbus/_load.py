"""Starts a stream of the built-in pipeline, or attaches to the one that is running."""

import hashlib
import os
import re
import subprocess
import tempfile
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from batchbus import _compose, _directory, _launcher
from batchbus._consumer import Consumer
from batchbus._errors import Error, OptionError, StreamClosed, StreamNotFound

_IDLE_TIMEOUT_S = 10
_ATTEMPTS = 3
_MISUSE = 2
# These change how a stream is run, not what it gives.
_NOT_IN_THE_NAME = ("--threads=", "--memory=", "--max-skipped=")


def load(
    path: str | os.PathLike[str],
    recipe: object = "imagenet-train",
    batch_size: int = 1,
    *,
    drop_last: bool = False,
    framework: Literal["torch", "numpy"] | None = None,
    fields: Sequence[str] | Mapping[str, str] | None = None,
    batch_transform: Callable[[Any], Any] | None = None,
    join: Literal["wait", "now"] = "wait",
    timeout: float | None = None,
    size: int | None = None,
    dtype: object = None,
    seed: int | None = None,
    epochs: int | None = None,
    threads: int | None = None,
    shuffle: bool | None = None,
    pace: str | None = None,
    buffer: int | None = None,
    join_window: float | None = None,
    stall_timeout: float | str | None = None,
    on_error: Literal["skip", "fail"] | None = None,
    max_skipped: int | None = None,
    classes: str | os.PathLike[str] | None = None,
    ignore_exif: bool = False,
    memory: int | str | None = None,
) -> Consumer:
    """Return a consumer of an image folder, prepared once for all who load it in the same way.

    The first caller starts the stream. It outlives that caller, and ends ten seconds after its last
    consumer has left.

    Args:
        path: A folder of images, with or without class subfolders.
        recipe: The name of a built-in recipe, or a torchvision Compose.

    The options up to timeout are those of Consumer, and the rest those of `batchbus serve`.
    """
    source = os.path.realpath(os.path.expanduser(path))
    values = {
        **_recipe_options(recipe, dtype),
        "size": size,
        "seed": seed,
        "epochs": epochs,
        "threads": threads,
        "pace": pace,
        "buffer": buffer,
        "join-window": join_window,
        "stall-timeout": stall_timeout,
        "on-error": on_error,
        "max-skipped": max_skipped,
        "classes": None if classes is None else os.path.realpath(os.path.expanduser(classes)),
        "memory": memory,
    }
    arguments = [f"--{option}={value}" for option, value in values.items() if value is not None]
    arguments += [] if shuffle is None else ["--shuffle" if shuffle else "--no-shuffle"]
    arguments += ["--ignore-exif"] * bool(ignore_exif) + [source]
    name = _name_for(source, arguments)
    attempts = 0
    while True:
        if not _directory.is_running(name):
            _start(name, arguments)
        try:
            return Consumer(
                name,
                batch_size,
                drop_last=drop_last,
                framework=framework,
                fields=fields,
                batch_transform=batch_transform,
                join=join,
                timeout=timeout,
            )
        except Error as error:
            # It may have ended just now. If another caller's start failed, ours will tell why.
            gone = isinstance(error, StreamClosed | StreamNotFound) or not _directory.is_running(
                name
            )
            attempts += 1
            if not gone or attempts == _ATTEMPTS:
                raise


def _recipe_options(recipe: object, dtype: object) -> dict[str, object]:
    chosen = (
        None if dtype is None else str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    )
    if isinstance(recipe, str):
        return {"recipe": recipe, "dtype": chosen or "float32"}
    steps, given = _compose.spell(recipe)
    return {"steps": steps, "dtype": chosen or given}


def _name_for(source: str, arguments: list[str]) -> str:
    defining = [argument for argument in arguments if not argument.startswith(_NOT_IN_THE_NAME)]
    digest = hashlib.sha256(os.fsencode("\0".join(defining))).hexdigest()
    return re.sub(r"[^A-Za-z0-9_]", "_", os.path.basename(source) or "/")[:40] + "-" + digest[:12]


def _start(name: str, arguments: list[str]) -> None:
    """Return once a server of that name is ready. Of several started at once, one stays."""
    command = [*_launcher.command(), "serve", f"--name={name}", f"--idle-timeout={_IDLE_TIMEOUT_S}"]
    with tempfile.TemporaryFile("a+b") as log:
        server = subprocess.Popen(
            command + arguments,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd="/",
            env=os.environ | {"BATCHBUS_DIR": _directory.folder_path()},
            start_new_session=True,  # The caller's Ctrl-C must not reach it.
        )
        threading.Thread(target=server.wait, name="batchbus-reaper", daemon=True).start()
        assert server.stdout is not None
        with server.stdout:
            ready = server.stdout.readline()
        status = 0 if ready else server.wait()
        log.seek(0)
        output = log.read().decode(errors="replace")
    if not ready:
        reason = re.search(r"^error: (.*)", output, re.MULTILINE)
        kind = OptionError if status == _MISUSE else Error
        raise kind(reason[1] if reason else f"the server ended with status {status}: {output}")
    for warning in re.findall(r"^warning: (?!skipped )(.*)", output, re.MULTILINE):
        warnings.warn(warning, stacklevel=3)
