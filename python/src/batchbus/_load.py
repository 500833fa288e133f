"""Starts a stream of the built-in pipeline, or attaches to the one that is running."""

from __future__ import annotations

import dataclasses
import hashlib
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, cast

import numpy as np
from numpy.typing import ArrayLike

from batchbus import _launcher, _options, _recipe, _seeding
from batchbus._connector import Connector
from batchbus._consumer import Consumer, open_consumer
from batchbus._cuda import choice
from batchbus._errors import OptionError
from batchbus._options import Options
from batchbus._present import choose_framework

if TYPE_CHECKING:
    from typing import Unpack

# These change how a stream is run, not what it gives.
_NOT_IN_THE_NAME = tuple(
    f"--{option}="
    for option in (
        *("threads", "memory", "max-skipped", "fetchers"),
        *("cache", "cache-size", "cache-in", "cache-dir"),
    )
)


@dataclasses.dataclass(frozen=True)
class Launch:
    """Starts a stream of the built-in pipeline."""

    name: str
    arguments: list[str]
    feed: bytes
    token: str | None = dataclasses.field(repr=False)
    locality: bool

    def __call__(self, part: str) -> str:
        name = self.name + (part and ".ranks-" + part.replace("/", "-of-"))
        ranks = [f"--ranks={part}", *["--locality"] * self.locality] if part else []
        command = ["serve", f"--name={name}", *ranks, *self.arguments]
        _launcher.ensure(name, lambda: _launcher.start(command, self.feed, self.token))
        return name


def load(
    path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    recipe: object = "imagenet-train",
    batch_size: int = 1,
    *,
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
    weights: ArrayLike | os.PathLike[str] | None = None,
    balance_classes: bool = False,
    rescan: bool = False,
    media_column: str | None = None,
    label_column: str | None = None,
    base: str | os.PathLike[str] | None = None,
    fetchers: int | None = None,
    shuffle_window: int | str | None = None,
    cache: Literal["off", "raw", "decoded"] | None = None,
    cache_size: int | str | None = None,
    cache_in: Literal["memory", "disk"] | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    cache_max_side: int | None = None,
    peers: Sequence[str] | None = None,
    locality: bool = False,
    listen: str | None = None,
    remote_threads: int | None = None,
    token: str | None = None,
    tls: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> Consumer:
    """Return a consumer of a source, prepared once for all who load it in the same way.

    The first caller starts the stream. It outlives that caller, and ends ten seconds after its last
    consumer has left.

    Args:
        path: A folder of images, audio or videos, a manifest, tar shards or Parquet files: a path,
            a URL, a pattern, or a list of them.
        recipe: A built-in name, a recipe file, the steps of the field "image" as a list or a
            torchvision Compose, or a dict of fields that is shaped like a recipe file.
        token: The secret for `peers` and `listen`, if it is not in BATCHBUS_TOKEN.

    The named options are those of `batchbus serve`, and the rest those of Consumer.
    """
    spelled = _recipe.spell(recipe)
    options = cast(Options, spelled.consumer_options | dict(options))
    _options.check(batch_size, options)
    dtype = dtype or ("uint8" if options.get("normalize") else None)
    if dtype is None and spelled.server_options.get("recipe") in _recipe.BUILT_IN:
        dtype = "float32"  # So that it shares with those who say so.
    source = "::".join(map(_absolute, [path] if isinstance(path, str | os.PathLike) else path))
    weights_file, feed = _weight_options(weights)
    values = {
        **spelled.server_options,
        "dtype": dtype and _recipe.dtype_name(dtype),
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
        "classes": classes and _absolute(classes),
        "memory": memory,
        "weights": weights_file,
        "media-column": media_column,
        "label-column": label_column,
        "base": base and _absolute(base),
        "fetchers": fetchers,
        "shuffle-window": shuffle_window,
        "cache": cache,
        "cache-size": cache_size,
        "cache-in": cache_in,
        "cache-dir": cache_dir and _absolute(cache_dir),
        "cache-max-side": cache_max_side,
        "peers": peers if peers is None or isinstance(peers, str) else ",".join(peers),
        "listen": listen,
        "remote-threads": remote_threads,
        "tls": tls and _absolute(tls),
    }
    arguments = [f"--{option}={value}" for option, value in values.items() if value is not None]
    arguments += [] if shuffle is None else ["--shuffle" if shuffle else "--no-shuffle"]
    flags = {"ignore-exif": ignore_exif, "balance-classes": balance_classes, "rescan": rescan}
    arguments += [f"--{flag}" for flag, is_set in flags.items() if is_set] + [source]
    name = _name_for(source, [*arguments, feed, spelled.version, *["locality"] * locality])
    extra = [f"--idle-timeout={_launcher.IDLE_TIMEOUT_S}", *["--seed=0"] * (seed is None)]
    if gpu := choice.id_of(options.get("device")):  # Jobs on other devices share the stream too.
        extra += [f"--device={gpu}", "--device-if-possible"]
    launch = Launch(name, [*extra, *arguments], feed.encode(), token, locality)
    connector = Connector(name, batch_size, options)
    connector.locate = launch
    framework = choose_framework(options.get("framework"))
    connector.seed = _seeding.of_torch() if seed is None else _seeding.EXPLICIT
    return open_consumer(connector, framework)


def _absolute(source: str | os.PathLike[str]) -> str:
    """The server has another working folder."""
    text = os.fspath(source)
    parts = [text] if os.path.exists(text) else re.split(r"::(?![0-9a-fA-F:]*\])", text)
    return "::".join(part if re.match(r"\w+://", part) else _real(part) for part in parts)


def _real(path: str) -> str:
    """A link to a file stays one: a manifest's paths start from where it is."""
    path = os.path.expanduser(path)
    folder, name = os.path.split(path)
    is_folder = os.path.isdir(path)
    return os.path.realpath(path) if is_folder else os.path.join(os.path.realpath(folder), name)


def _weight_options(weights: object) -> tuple[str | None, str]:
    """Return the file of the weights, and the server's input."""
    if weights is None:
        return None, ""
    if isinstance(weights, str | os.PathLike):
        return _absolute(weights), ""
    try:
        return "-", "\n".join(map(str, np.asarray(weights, "float64").reshape(-1).tolist()))
    except (TypeError, ValueError):
        raise OptionError("weights must be a number for each sample, or a file of them") from None


def _name_for(source: str, arguments: list[str]) -> str:
    defining = [argument for argument in arguments if not argument.startswith(_NOT_IN_THE_NAME)]
    digest = hashlib.sha256(os.fsencode("\0".join(defining))).hexdigest()
    return (
        re.sub(
            r"[^A-Za-z0-9_]", "_", os.path.basename(source.partition("?")[0].rstrip("/")) or "/"
        )[:24]
        + "-"
        + digest[:12]
    )
