"""Digests of arrays and of long lists, which hold nearly all of a dataset's bytes."""

import ctypes
import hashlib
import importlib
import mmap
import pathlib
import pickle
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from batchbus._identity import files, objects

# A larger array that is mapped from a file is identified by the file, and not read.
MAX_READ_BYTES = 64 << 20
C_DATA = (ctypes._SimpleCData, ctypes.Array, ctypes.Structure)
_CHUNK_BYTES = 16 << 20


def short(data: Any) -> str:
    return "#" + hashlib.sha256(data).hexdigest()[:20]


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and issubclass(type(value), torch.Tensor)


def as_array(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    plain = tensor.detach().as_subclass(torch.Tensor).resolve_conj().resolve_neg()
    plain = plain if plain.layout == torch.strided else plain.to_dense()
    if plain.is_floating_point() and plain.element_size() < 4 and plain.dtype != torch.float16:
        plain = plain.view(torch.int16 if plain.element_size() == 2 else torch.uint8)
    return plain.numpy()


def array_in(value: Any) -> Any:
    """Return its bytes or numbers without a copy; None if it is no buffer."""
    if is_tensor(value):
        return as_array(value)
    raw = (bytes, bytearray, memoryview, mmap.mmap, pickle.PickleBuffer, *C_DATA)
    if issubclass(type(value), raw):
        return np.frombuffer(value, "uint8")
    return value if isinstance(value, np.ndarray) else None


def bounds(array: Any) -> tuple[int, int]:
    """Return the addresses of its first byte and of the one after its last."""
    reaches = [(length - 1) * step for length, step in zip(array.shape, array.strides, strict=True)]
    below, above = (sum(pick(0, reach) for reach in reaches) for pick in (min, max))
    return array.ctypes.data + below, array.ctypes.data + above + array.itemsize


def of_array(array: Any, check_deadline: Callable[[], None]) -> str:
    """Describe an array by its dtype, shape and contents. It must hold no Python objects."""
    form = f"{array.dtype}{list(array.shape)}"
    if array.nbytes > MAX_READ_BYTES and (file := files.mapping_at(array.ctypes.data)[1]):
        return f"{form} {short(f'{file} {array.strides}'.encode())}"
    if array.size == 1:
        return f"{form} {array.item()!r}"
    rows = np.atleast_1d(np.asarray(array))
    step, total = max(1, _CHUNK_BYTES * len(rows) // max(1, rows.nbytes)), hashlib.sha256()
    for start in range(0, len(rows), step):
        check_deadline()
        total.update(
            np.ascontiguousarray(rows[start : start + step]).reshape(-1).view("uint8").data
        )
    return f"{form} #{total.hexdigest()[:20]}"


class _HashingSink:
    closed = False

    def __init__(self, check_deadline: Callable[[], None]) -> None:
        self.total = hashlib.sha256()
        self._check_deadline = check_deadline

    def write(self, data: Any) -> None:
        self._check_deadline()
        self.total.update(data)


def of_arrow(table: Any, check_deadline: Callable[[], None]) -> str:
    sink = _HashingSink(check_deadline)
    table = table.replace_schema_metadata(None)
    with importlib.import_module("pyarrow.ipc").new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return f"{table.num_rows} rows #{sink.total.hexdigest()[:20]}"


def of_items(items: Any, check_deadline: Callable[[], None]) -> tuple[str, list[object]]:
    """Return a long container's digest, and the objects in it that must be walked separately."""
    sink = _HashingSink(check_deadline)
    first = next(iter(items.values() if isinstance(items, dict) else items))
    pickler = (_SortingPickler if _holds_a_set(first) else _Pickler)(sink, check_deadline)
    pickler.dump(items)
    return f"#{sink.total.hexdigest()[:20]}", pickler.others


def _holds_a_set(item: Any) -> bool:
    inside = (
        item.values() if isinstance(item, dict) else item if isinstance(item, list | tuple) else ()
    )
    return any(isinstance(each, set | frozenset) for each in (item, *inside))


class _Pickler(pickle.Pickler):
    """Feeds a hash quickly, since pickle handles plain values in C. Its output is never loaded."""

    def __init__(self, sink: _HashingSink, check_deadline: Callable[[], None]) -> None:
        super().__init__(sink, 5)
        self.fast = True  # With a memo, equal lists would differ by which strings are one object.
        self.others: list[object] = []
        self._check_deadline = check_deadline
        self._seen: dict[int, tuple[int, object]] = {}

    def reducer_override(self, value: Any) -> Any:
        if value is tuple:
            return NotImplemented
        return tuple, (self._substitute(value),)

    def _substitute(self, value: Any) -> tuple[object, ...]:
        kind: type = type(value)
        if isinstance(value, pathlib.PurePath):
            return ("path", str(value))
        if isinstance(value, np.generic) or (kind is np.ndarray and not value.dtype.hasobject):
            return (value.dtype.str, of_array(np.asarray(value), self._check_deadline))
        if is_tensor(value) and kind is sys.modules["torch"].Tensor and value.device.type == "cpu":
            return (str(value.dtype), of_array(as_array(value), self._check_deadline))
        if isinstance(value, tuple) and not getattr(value, "__dict__", None):
            return (kind, *value)
        if id(value) in self._seen:
            return ("again", self._seen[id(value)][0])
        self._seen[id(value)] = (len(self._seen), value)
        if objects.is_record(kind):
            return (kind, objects.attributes(value))
        self.others.append(value)
        return ("other",)


class _SortingPickler(_Pickler):
    """Sorts sets, whose order differs between processes. That costs a call for each object."""

    def persistent_id(self, value: Any) -> Any:
        return sorted(value, key=repr) if type(value) in (set, frozenset) else None
