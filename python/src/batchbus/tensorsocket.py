"""The interface of the `tensorsocket` package, by the authors of the paper, on a Batchbus stream.

Ports only name the stream: nothing listens on the network.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from batchbus._api.consumer import Consumer
from batchbus._errors import OptionError, StreamClosed
from batchbus._os import socket_folder
from batchbus._produce import loaders, producer, server
from batchbus._produce.context import ProducerContext

__all__ = ["SharedLoader", "TensorConsumer", "TensorProducer"]

_Port = int | str

# How long a consumer waits for its producer to start, and join() for a consumer that has not.
_START_UP_S = 120
_LINGER_S = 2


def _stream_name(port: _Port) -> str:
    if not str(port).strip().isdecimal():
        raise OptionError(f"port must be a number, not {port!r}")
    return f"tensorsocket-{int(port)}"


class TensorProducer:
    """Serves a loader. Iterate it once for each epoch, and then call join().

    Args:
        rubber_band_pct: The share of an epoch in which a consumer may still join it.
        pack_fn: Takes each batch, and returns what is shared.
        consumer_max_buffer_size: How many batches consumers may drift apart.

    The ports after the first, producer_batch_size and max_tensor_length have no effect.
    """

    def __init__(
        self,
        data_loader: Iterable[Any],
        port: _Port = 5555,
        ack_port: _Port = 5556,
        heart_ports: tuple[_Port, _Port] = (4444, 4445),
        rubber_band_pct: float = 0.005,
        pack_fn: Callable[[Any], Any] | None = None,
        consumer_max_buffer_size: int = 10,
        producer_batch_size: int = 8,
        max_tensor_length: int = 150,
    ) -> None:
        self.epoch = 0
        self._loader: Any = data_loader
        source = loaders.sequential(data_loader, split_rows=True, for_all_ranks=True)
        source = source if pack_fn is None else source.mapped(pack_fn)
        server_options = server.ServerOptions(
            buffer=consumer_max_buffer_size, join_window=rubber_band_pct
        )
        shown = {"source": server.source_text(data_loader)}
        self._writer = producer.open_stream(_stream_name(port), source, server_options, shown)
        self._steps = source.steps(self._writer, ProducerContext())

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> "TensorProducer":
        return self

    def __next__(self) -> None:
        """Share one batch, once a consumer wants it."""
        with self._writer.reporting_errors():
            ended = next(self._steps, True)
        if ended:
            self.epoch += 1
            raise StopIteration

    def join(self) -> None:
        """End the stream. Consumers still get the batches that have been shared."""
        with contextlib.closing(self._writer), contextlib.suppress(StreamClosed):
            self._writer.has_request_within(_LINGER_S)
            self._writer.end_stream("has had all the epochs of its producer")


class TensorConsumer:
    """Reads a TensorProducer's batches. It is its own iterator, and each loop is a whole epoch.

    Args:
        unpack_fn: Takes what was shared, and returns what the loop gets.
        batch_size: None for the producer's batches.
    """

    def __init__(
        self,
        port: _Port = 5555,
        ack_port: _Port = 5556,
        heart_ports: tuple[_Port, _Port] = (4444, 4445),
        unpack_fn: Callable[[Any], Any] | None = None,
        batch_size: int | None = 64,
    ) -> None:
        self.epoch = 0
        self.batch_count = 0  # In this epoch.
        self.batch_size = batch_size
        self._name = _stream_name(port)
        self._unpack = unpack_fn
        self._consumer: Consumer | None = None
        self._batches: Iterator[Any] | None = None
        if socket_folder.is_running(self._name):
            self._attached()

    def _attached(self) -> Consumer:
        if self._consumer is None:
            socket_folder.connect(self._name, _START_UP_S)[0].close()
            self._consumer = Consumer(
                self._name, self.batch_size, batch_transform=self._unpack, distributed=False
            )
        return self._consumer

    def __len__(self) -> int:
        return len(self._attached())

    def __iter__(self) -> "TensorConsumer":
        self._end_epoch()
        return self

    def __next__(self) -> Any:
        if self._batches is None:
            self._batches, self.batch_count = iter(self._attached()), 0
        try:
            batch = next(self._batches)
        except StopIteration:
            self._end_epoch()
            raise
        self.batch_count += 1
        return batch

    def _end_epoch(self) -> None:
        self.epoch += self._batches is not None
        self._batches = None


class SharedLoader(TensorConsumer):
    """The consumer of the paper's Figure 3. By default it gets the producer's own batches."""

    def __init__(
        self,
        port: _Port = 5555,
        ack_port: _Port = 5556,
        heart_ports: tuple[_Port, _Port] = (4444, 4445),
        unpack_fn: Callable[[Any], Any] | None = None,
        batch_size: int | None = None,
    ) -> None:
        super().__init__(port, ack_port, heart_ports, unpack_fn, batch_size)
