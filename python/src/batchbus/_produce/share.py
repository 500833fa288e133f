"""Starts a stream of the user's own loader, or attaches to the one that is running."""

from __future__ import annotations

import functools
import os
import sys
import time
import warnings
from collections import UserDict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal

from batchbus import _directory, _group, _launcher, _options, _wire
from batchbus._connector import Connector
from batchbus._consumer import Consumer, open_consumer
from batchbus._cuda import choice
from batchbus._errors import Error, OptionError, users_frame
from batchbus._options import Options
from batchbus._present import AS_PRODUCED, choose_framework
from batchbus._produce import loaders, producer, server
from batchbus._produce.fingerprint import Fingerprint
from batchbus._produce.forking import Answer, ask_child

if TYPE_CHECKING:
    from typing import Unpack

# How long a host whose stream has ended may take to end by itself.
_EXIT_PATIENCE_S = 6


def share(
    loader: Iterable[Any] | Callable[[], Iterable[Any]],
    name: str,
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
    """Return a consumer of a loader, which runs once for all who share it under that name.

    The first caller forks a host for the loader. That outlives the caller, and ends ten seconds
    after the last consumer has left. Later callers must bring the same dataset.

    Args:
        loader: A DataLoader, or anything else that Producer takes.
        batch_size: By default the loader's.
        split_rows: True if the collate_fn makes one row of each sample. Each caller then keeps its
            own batch size; without it they all get the first caller's batches.
        fingerprint: Compare this text between callers, and not their datasets.

    The other named options are those of Producer, and count only for the first caller. The rest
    are those of Consumer.
    """
    _directory.check_name(name)
    _options.check(batch_size, options)
    source = loaders.source_for(loader, split_rows)
    marks = Fingerprint(loader, None if fingerprint is None else str(fingerprint))
    sampler, own_size, drop_last = None, 0, False
    if loaders.is_data_loader(loader):
        sampler, own_size, drop_last = loaders.batching(loader)
    options.setdefault("drop_last", drop_last)
    tuning = server.Tuning(
        seed,
        pace,
        buffer,
        join_window,
        stall_timeout,
        memory,
        idle_timeout=_launcher.IDLE_TIMEOUT_S,
        device=choice.id_of(options.get("device")),
    )

    def adapt(welcome: _wire.Welcome) -> int | None:
        _require_same(name, marks, welcome.settings)
        return batch_size or _batch_size(name, own_size, welcome.outline, bool(split_rows))

    def start(stream: str, part: str) -> None:
        if part and source.outline.sequential:
            raise OptionError(
                "a job on several nodes needs a map-style dataset, and with a collate_fn "
                "split_rows=True. Or give each node its own part of the data, and pass group=, "
                "rank= and world_size= for its ranks"
            )
        own_seed = (
            _seed_of(sampler, bool(part))
            if seed is None and loaders.is_data_loader(loader)
            else seed
        )
        terms = tuning._replace(seed=own_seed, ranks=part or None)
        ask_child(functools.partial(_host, stream, loader, source, terms, marks.parts), True)

    connector = Connector(name, batch_size or own_size or None, options)

    def locate(part: str) -> str:
        stream = name + (part and ".ranks-" + part.replace("/", "-of-"))
        _launcher.ensure(stream, lambda: start(stream, part))
        return stream

    connector.locate = locate
    connector.adapt = adapt
    connector.usual_group = _group_of(sampler)
    consumer = open_consumer(connector, choose_framework(options.get("framework") or AS_PRODUCED))
    consumer._dataset = getattr(loader, "dataset", None)
    consumer._restore = None if options.get("fields") else _mapping_class(marks.batch_class)
    return consumer


def _host(
    name: str,
    loader: object,
    source: loaders.Source,
    tuning: server.Tuning,
    marks: dict[str, str],
    answer: Answer,
) -> None:
    def leave_soon() -> None:
        time.sleep(_EXIT_PATIENCE_S)
        os._exit(1)  # The loader hangs.

    if server.start(name, source, tuning, {"source": server.source_text(loader), **marks}):
        filler = source.connect(name, leave_soon)
        answer(None)
        producer.run(name, source, filler, allow_gpu=False)


def _require_same(name: str, marks: Fingerprint, theirs: dict[str, str]) -> None:
    if "fingerprint" not in theirs:
        raise Error(
            f'stream "{name}" is running, and was not started by share(). Choose another name, or '
            f'read it with batchbus.Consumer("{name}")'
        )
    if differences := marks.differences(theirs):
        raise Error(
            f'stream "{name}" is running with other data:\n  '
            + "\n  ".join(differences)
            + "\nChoose another name. If it is the same data, pass the same fingerprint= everywhere"
        )


def _batch_size(name: str, own: int, outline: _wire.Outline, split_rows: bool) -> int | None:
    if not outline.sequential or (split_rows and outline.rows):
        return own or None
    if own and outline.batch_size not in (0, own):
        warnings.warn(
            f'stream "{name}" is delivered in whole batches of {outline.batch_size}, not {own}. '
            "If its batches are rows, pass split_rows=True everywhere",
            stacklevel=users_frame(),
        )
    return None


def _seed_of(sampler: Any, on_several_nodes: bool) -> int:
    """A script that seeds its sampler, or PyTorch, gets the same order each time."""
    if hasattr(sampler, "num_replicas"):
        return int(sampler.seed) % 2**63
    generator = getattr(sampler, "generator", None) or sys.modules["torch"].default_generator
    return 0 if on_several_nodes else int(generator.initial_seed()) % 2**63  # Ranks differ in it.


def _group_of(sampler: Any) -> _wire.Group:
    if getattr(sampler, "num_replicas", 1) in (1, None):
        return _group.ALONE
    return _wire.Group(_group.job_name(), sampler.rank, sampler.num_replicas)


def _mapping_class(names: list[str] | None) -> Callable[[Any], Any] | None:
    """Return the class of this process's own batches, if it is a UserDict like BatchEncoding."""
    found = names and getattr(sys.modules.get(names[0]), names[1], None)
    return found if isinstance(found, type) and issubclass(found, UserDict) else None
