"""Producer, which serves batches from the user's own process."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any, Literal

from batchbus._client.options import require_whole
from batchbus._cuda import devices, driver
from batchbus._errors import Error, OptionError, StreamClosed
from batchbus._os import socket_folder
from batchbus._produce import server
from batchbus._produce.block_writer import BlockWriter
from batchbus._produce.context import ProducerContext
from batchbus._produce.loaders import Source, source_for


class Producer:
    """Serves any iterable of batches as a stream. It runs in this process, so it may use a GPU.

    Args:
        batches: An iterable, of which each pass is an epoch, or a function that returns one for
            each epoch. An iterator, such as a generator, is a single epoch.
        name: What consumers call the stream.
        split_rows: Whether consumers may cut the batches to their own batch size. By default they
            may if the batches look like rows and no collate_fn made them.
        seed: Fixes the order of a map-style DataLoader.
        device: The GPU that the stream is served on. Tensors that are on it already stay there.

    The other options are those of `batchbus serve`.
    """

    def __init__(
        self,
        batches: Iterable[Any] | Callable[[], Iterable[Any]],
        name: str,
        *,
        split_rows: bool | None = None,
        seed: int | None = None,
        pace: Literal["free", "lockstep"] | None = None,
        buffer: int | None = None,
        join_window: float | None = None,
        stall_timeout: float | str | None = None,
        memory: int | str | None = None,
        device: object = None,
    ) -> None:
        socket_folder.check_name(name)
        self._name = name
        self._shown = {"source": server.source_text(batches)}
        self._source = source_for(batches, split_rows)
        self._options = server.ServerOptions(seed, pace, buffer, join_window, stall_timeout, memory)
        devices.number_of(device)  # Raises if there is no such GPU.
        self._device = device

    def serve(self, epochs: int | None = None) -> None:
        """Block until every consumer has had that many epochs, or until the stream is stopped.

        An exception of the loader reaches the consumers, and is then raised here.
        """
        if epochs is not None:
            require_whole("epochs", epochs, 1)
        if not self._source.is_repeatable:
            if epochs not in (None, 1):
                raise OptionError(
                    f"an iterator has one epoch, not {epochs}. Pass a function that returns a new "
                    "one, such as the generator function itself"
                )
            epochs = 1
        options = self._options._replace(epochs=epochs)
        if (gpu := devices.number_of(self._device)) is not None:
            options = options._replace(device=driver.id_of(gpu), writes_on_gpu=True)
        writer = open_stream(self._name, self._source, options, self._shown)
        writer.gpu_number = gpu
        with (
            contextlib.closing(writer),
            contextlib.suppress(StreamClosed),
            writer.reporting_errors(),
        ):
            self._source.run(self._name, writer, ProducerContext())


def open_stream(
    name: str, source: Source, options: server.ServerOptions, shown: dict[str, str]
) -> BlockWriter:
    if not server.start(name, source, options, shown):
        raise Error(
            f'stream "{name}" is already running. Choose another name, or run: batchbus stop {name}'
        )
    return BlockWriter(name, fills=not source.has_workers)
