"""The loader that users iterate."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from batchbus import _group, _options, _wire
from batchbus._attachment import Attachment
from batchbus._errors import Error
from batchbus._lookalike import Sampler, Samples
from batchbus._options import Options
from batchbus._present import choose_framework, present
from batchbus._reader import Pass, Reader

if TYPE_CHECKING:
    from typing import Self, Unpack

_MAX_TIMEOUT_MS = 2**31 - 1
_MIN_TIMEOUT_MS = 1000


class Consumer:
    """Reads a running stream at its own batch size. Each pass is one epoch, with every sample once.

    A batch is yours: keep it or change it in place, and no other consumer notices.

    Args:
        name: The stream's name.
        batch_size: The rows in a batch. By default the producer's batches, or 1 for images.
        drop_last: Leave out an epoch's last batch if it is short.
        framework: The kind of tensor. By default "torch" if it is installed, else "numpy".
        fields: A tuple of names gives tuples; a mapping of new name to field gives dicts. By
            default a producer's batch as it is, or ("image", "label").
        batch_transform: Takes each batch in this process, and returns what the loop gets.
        pad_value: Fills up rows of unequal shape where batches are joined: a number, or a mapping
            of field to number.
        offset: Move that many rows from the start of each epoch to its end.
        reorder: Shuffle neighbouring batches. True, or a seed other than 0.
        join: If the others are past the join window of an epoch, "wait" for their next one,
            or start with them "now".
        timeout: Seconds to wait for the stream to appear (by default 3), for a server that has
            gone silent (by default 30; never under 1) and for another rank. It does not limit the
            wait for a batch.
        distributed: Whether the ranks of a torch.distributed job divide each epoch between them.
            By default they do, and a process that is no rank reads alone.
        group, rank, world_size: Form such a group by hand.
    """

    batch_sampler = None

    def __init__(
        self, name: str, batch_size: int | None = None, **options: Unpack[Options]
    ) -> None:
        _options.check(batch_size, options)
        self._set_up(name, options, choose_framework(options.get("framework")))
        self._attach(batch_size)

    def _set_up(self, name: str, options: Options, framework: str) -> None:
        self._name = name
        self._options = options
        self._framework = framework
        self._restore: Callable[[Any], Any] | None = None
        self._dataset: Any = None
        self._usual_group = _group.ALONE
        self._is_settled = False

    def _attach(
        self, batch_size: int | None, adapt: Callable[[_wire.Welcome], int | None] | None = None
    ) -> None:
        """Once the stream is known, adapt may refuse it, or choose another batch size."""
        options, group = self._options, self._find_group()
        timeout = options.get("timeout")
        timeout_ms = 0
        if timeout is not None:
            timeout_ms = int(min(max(timeout * 1000, _MIN_TIMEOUT_MS), _MAX_TIMEOUT_MS))
        terms = f"offset {options.get('offset', 0)}" + ", drop_last" * bool(
            options.get("drop_last")
        )
        request = _wire.attach(
            batch_size or 0, options.get("join") == "now", group, terms, timeout_ms
        )
        attachment = Attachment(self._name, request, timeout)
        try:
            chosen = adapt(attachment.welcome) if adapt else batch_size
            self._reader = Reader(self._name, attachment, chosen and int(chosen), group, options)
        except BaseException:
            attachment.detach()
            raise
        self._reattach = lambda consumer: consumer._attach(batch_size, adapt)
        weakref.finalize(self, self._reader.close_later)

    def _find_group(self) -> _wire.Group:
        options = self._options
        if (name := options.get("group")) is not None:
            return _wire.Group(name, options.get("rank") or 0, options.get("world_size") or 1)
        if options.get("distributed") is False:
            return _group.ALONE
        group = _group.detect()
        return self._usual_group if group == _group.ALONE else group

    def _current_reader(self) -> Reader:
        """A framework may start the other ranks only after the loader was made."""
        if not self._is_settled and self._find_group()[1:] != self._reader.group[1:]:
            earlier = self._reader
            self._reattach(self)  # type: ignore[no-untyped-call]
            earlier.close()
        return self._reader

    def _read(self, loop: Pass) -> Any:
        reader = self._current_reader()
        self._is_settled = True
        tree = reader.read(loop, aligned=self._framework == "numpy")
        if tree is None:
            raise StopIteration
        batch = present(tree, self._framework)
        batch = batch if self._restore is None else self._restore(batch)
        transform = self._options.get("batch_transform")
        return batch if transform is None else transform(batch)

    @property
    def batch_size(self) -> int | None:
        """The rows in a batch; None if they are the producer's, and it does not tell."""
        return self._reader.batch_size

    @property
    def dataset(self) -> Any:
        """That of the loader given to share. Otherwise it has only len(): the stream's samples."""
        return Samples(self._reader.sample_count) if self._dataset is None else self._dataset

    @property
    def sampler(self) -> Sampler:
        """It has only len(), this rank's samples, and a set_epoch that nobody needs to call."""
        reader = self._current_reader()
        samples = reader.sample_count()
        return Sampler(lambda: samples and -(-samples // reader.group.size))

    def __len__(self) -> int:
        """Return the batches in an epoch. It falls as bad samples become known."""
        count = self._current_reader().batch_count()
        if count is None:
            raise TypeError(f'the length of stream "{self._name}" is unknown at this batch size')
        return count

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        """Return one epoch. It starts at its first batch, and that ends an unfinished one."""
        return _Epoch(self)

    def close(self) -> None:
        """Leave the stream. Batches that you still hold stay valid."""
        self._is_settled = True
        self._reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise Error("a consumer cannot be copied or pickled. Make one in each process")

    def __repr__(self) -> str:
        return f"batchbus.Consumer({self._name!r}, batch_size={self.batch_size})"


class _Epoch:
    def __init__(self, consumer: Consumer) -> None:
        self._consumer = consumer
        self._pass = Pass()

    def __iter__(self) -> _Epoch:
        return self

    def __len__(self) -> int:
        return len(self._consumer)

    def __next__(self) -> Any:
        return self._consumer._read(self._pass)

    def __del__(self) -> None:
        self._consumer._reader.abandon(self._pass)
