"""The loader that users iterate."""

import importlib
import importlib.util
import numbers
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NoReturn, TypeVar

from numpy.typing import NDArray

from batchbus._attachment import Attachment
from batchbus._errors import Error, OptionError
from batchbus._reader import Pass, Reader

_MAX_BATCH_SIZE = 2**31 - 1
_Self = TypeVar("_Self", bound="Consumer")


class Consumer:
    """Reads a running stream at its own batch size. Each pass is one epoch, with every sample once.

    A batch is yours: keep it or change it in place, and no other consumer notices.

    Args:
        name: The stream's name.
        batch_size: The rows in a batch.
        drop_last: Leave out an epoch's last batch if it is short.
        framework: The kind of tensor. By default "torch" if it is installed, else "numpy".
        fields: A tuple of names gives tuples; a mapping of new name to field gives dicts.
            By default every field but "index", which for images is ("image", "label").
        batch_transform: Takes each batch in this process, and returns what the loop gets.
        join: If the others are past the join window of an epoch, "wait" for their next one,
            or start with them "now" and get the missed samples at the end.
        timeout: Seconds to wait for the stream to appear (by default 3) and for a server that has
            gone silent (by default 30; never under 1). It does not limit the wait for a batch.
    """

    def __init__(
        self,
        name: str,
        batch_size: int = 1,
        *,
        drop_last: bool = False,
        framework: Literal["torch", "numpy"] | None = None,
        fields: Sequence[str] | Mapping[str, str] | None = None,
        batch_transform: Callable[[Any], Any] | None = None,
        join: Literal["wait", "now"] = "wait",
        timeout: float | None = None,
    ) -> None:
        _check_options(batch_size, fields, join, timeout)
        if batch_transform is not None and not callable(batch_transform):
            raise OptionError(f"batch_transform must be a function, not {batch_transform!r}")
        self._transform = batch_transform
        self._name = name
        self._batch_size = int(batch_size)
        self._to_tensor = _converter(framework)
        self._keys = tuple(fields) if isinstance(fields, Mapping) else None
        attachment = Attachment(name, self._batch_size, join == "now", timeout)
        try:
            chosen = _field_numbers(name, [f.name for f in attachment.welcome.fields], fields)
        except Error:
            attachment.detach()
            raise
        self._reader = Reader(attachment, chosen, self._batch_size, drop_last)
        weakref.finalize(self, self._reader.close_later)

    def __len__(self) -> int:
        """Return the batches in an epoch. It falls as bad samples become known."""
        return self._reader.batch_count()

    def __iter__(self) -> Iterator[Any]:
        """Return one epoch. It starts at its first batch, and that ends an unfinished one."""
        return _Epoch(self)

    def close(self) -> None:
        """Leave the stream. Batches that you still hold stay valid."""
        self._reader.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise Error("a consumer cannot be copied or pickled. Make one in each process")

    def __repr__(self) -> str:
        return f"batchbus.Consumer({self._name!r}, batch_size={self._batch_size})"


class _Epoch:
    def __init__(self, consumer: Consumer) -> None:
        self._consumer = consumer
        self._pass = Pass()

    def __iter__(self) -> "_Epoch":
        return self

    def __len__(self) -> int:
        return len(self._consumer)

    def __next__(self) -> Any:
        consumer = self._consumer
        arrays = consumer._reader.read(self._pass)
        if arrays is None:
            raise StopIteration
        tensors = map(consumer._to_tensor, arrays)
        keys = consumer._keys
        batch = tuple(tensors) if keys is None else dict(zip(keys, tensors, strict=True))
        return batch if consumer._transform is None else consumer._transform(batch)

    def __del__(self) -> None:
        self._consumer._reader.abandon(self._pass)


def _check_options(batch_size: object, fields: object, join: object, timeout: object) -> None:
    if (
        not isinstance(batch_size, numbers.Integral)
        or isinstance(batch_size, bool)
        or not 1 <= int(batch_size) <= _MAX_BATCH_SIZE
    ):
        raise OptionError(
            f"batch_size must be a whole number from 1 to {_MAX_BATCH_SIZE}, not {batch_size!r}"
        )
    if fields is not None and (
        isinstance(fields, str) or not isinstance(fields, Sequence | Mapping) or not fields
    ):
        raise OptionError(
            f'fields must be like ("image", "label") or {{"x": "image"}}, not {fields!r}'
        )
    if join not in ("wait", "now"):
        raise OptionError(f'join must be "wait" or "now", not {join!r}')
    if timeout is not None and not (isinstance(timeout, numbers.Real) and float(timeout) >= 0):
        raise OptionError(f"timeout must be a number of seconds, not {timeout!r}")


def _converter(framework: str | None) -> Callable[[NDArray[Any]], Any]:
    if framework not in (None, "torch", "numpy"):
        raise OptionError(f'framework must be "torch" or "numpy", not {framework!r}')
    if framework != "numpy" and importlib.util.find_spec("torch") is not None:
        from_numpy: Callable[[NDArray[Any]], Any] = importlib.import_module("torch").from_numpy
        return from_numpy
    if framework == "torch":
        raise OptionError('PyTorch is not installed. Install it, or pass framework="numpy"')
    return lambda array: array


def _field_numbers(
    stream: str, offered: list[str], fields: Sequence[str] | Mapping[str, str] | None
) -> list[int]:
    if fields is None:
        fields = [name for name in offered if name != "index"]
    names = list(fields.values() if isinstance(fields, Mapping) else fields)
    for name in names:
        if name not in offered:
            raise OptionError(
                f'stream "{stream}" has no field {name!r}. It has: {", ".join(offered)}'
            )
    return [offered.index(name) for name in names]
