"""Starts a stream of the built-in pipeline, or attaches to the one that is running."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
from numpy.typing import ArrayLike

from batchbus._api import split_labels
from batchbus._api.consumer import Consumer, open_consumer
from batchbus._api.dataset import StreamDataset
from batchbus._api.recipe_change import RecipeChange
from batchbus._batch.convert import choose_framework
from batchbus._client import seeding
from batchbus._client.connector import Connector
from batchbus._client.options import Options, check_options
from batchbus._errors import OptionError
from batchbus._launch import launcher
from batchbus._launch.finder import StreamFinder, parts_of
from batchbus._recipe import translate

if TYPE_CHECKING:
    from typing import Unpack

_Source = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def load(
    path: _Source | Mapping[Any, float],
    recipe: object = None,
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
    layout: Literal["classes", "sidecars", "unlabelled"] | None = None,
    media_column: str | None = None,
    label_column: str | None = None,
    box_format: str | None = None,
    box_column: str | None = None,
    mask_column: str | None = None,
    bucket_by: str | None = None,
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
    consumer has left. Each call gets the source as it is then.

    Args:
        path: A folder of images, audio or videos, a manifest, tar shards, Parquet, Arrow, COCO
            JSON, a YOLO folder, or images beside masks: a path, a URL, a pattern, or a list.
            A dict of such sources and their shares is a mixture.
        recipe: A built-in name, a recipe file, the steps of the field "image" as a list or a
            torchvision Compose, or a dict of fields that is shaped like a recipe file. A step may
            be any callable. By default that of `batchbus serve`.
        token: The secret for `peers` and `listen`, if it is not in BATCHBUS_TOKEN.

    The named options are those of `batchbus serve`, and the rest those of Consumer.
    """
    sources = [*path] if isinstance(path, Mapping) else [path]
    if isinstance(path, Mapping):
        if not path or options.get("shares") is not None:
            raise OptionError(
                'give a mixture as in {"web.tar": 0.7, "own.parquet": 0.3}, without shares='
            )
        options["shares"] = [*path.values()]
    translated = translate.translate_recipe(recipe, options)
    own_options, options = options, cast(Options, translated.consumer_options | dict(options))
    check_options(batch_size, options)
    dtype = dtype or ("uint8" if options.get("normalize") else None)
    names = [
        "::".join(map(_absolute, [each] if isinstance(each, str | os.PathLike) else each))
        for each in sources
    ]
    if classes is not None and not isinstance(classes, str | os.PathLike):
        raise OptionError("classes must name a file. Write the names into one, one to a line")
    counts = ",".join(str(len(parts_of(name))) for name in names)
    values = {
        "source": "::".join(names),
        "mixture": counts if isinstance(path, Mapping) else None,
        **translated.server_options,
        **_weight_options(weights),
        "dtype": dtype and translate.dtype_name(dtype),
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
        "layout": layout,
        "media-column": media_column,
        "label-column": label_column,
        "box-format": box_format,
        "box-column": box_column,
        "mask-column": mask_column,
        "bucket-by": bucket_by,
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
        "shuffle": None if shuffle is None else bool(shuffle),
        "ignore-exif": bool(ignore_exif),
        "balance-classes": bool(balance_classes),
        "rescan": bool(rescan),
        "on-demand": True,
        "idle-timeout": launcher.IDLE_TIMEOUT_S,
    }
    spec = {
        option: value if isinstance(value, bool) else str(value)
        for option, value in values.items()
        if value is not None
    }
    finder = StreamFinder(spec, token, bool(locality), batch_size)
    connector = Connector(finder.label, batch_size, options)
    finder.running_steps = translated.running_steps
    connector.locate, connector.adapt = finder, finder.adapt
    framework = choose_framework(options.get("framework"))
    connector.seed = seeding.of_torch() if seed is None else seeding.EXPLICIT
    dataset = StreamDataset(connector)
    finder.keeps_apart = seed is not None or bool(connector.seed.origin)
    change = RecipeChange(connector, finder, own_options)
    consumer = open_consumer(connector, framework, dataset, change)
    dataset.bind(consumer)
    try:
        split_labels.require_alike(dataset, finder.label, bool(classes or layout))
    except OptionError:
        consumer.close()
        raise
    return consumer


def _absolute(source: str | os.PathLike[str]) -> str:
    """The server has another working folder."""
    text = os.fspath(source)
    parts = [text] if os.path.exists(text) else parts_of(text)
    return "::".join(part if re.match(r"\w+://", part) else _real(part) for part in parts)


def _real(path: str) -> str:
    """A link to a file stays one: a manifest's paths start from where it is."""
    path = os.path.expanduser(path)
    folder, name = os.path.split(path)
    is_folder = os.path.isdir(path)
    return os.path.realpath(path) if is_folder else os.path.join(os.path.realpath(folder), name)


def _weight_options(weights: object) -> dict[str, str]:
    if weights is None:
        return {}
    if isinstance(weights, str | os.PathLike):
        return {"weights": _absolute(weights)}
    try:
        return {"weight-values": base64.b64encode(np.asarray(weights, "<f8").tobytes()).decode()}
    except (TypeError, ValueError):
        raise OptionError("weights must be a number for each sample, or a file of them") from None
