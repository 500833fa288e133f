"""Walks through everything that a loader's code can reach, and gives each path a text.

A config or a dataset counts only with the entries that some code reads. That code is found during
the walk, so the walk is repeated until it finds no more.
"""

import enum
import itertools
import pathlib
import time
import types
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from batchbus._errors import Error
from batchbus._identity import (
    code,
    contents,
    environment,
    files,
    libraries,
    objects,
    special,
    state,
)
from batchbus._identity.code import CodeWalker
from batchbus._identity.report import Identity, describe_value
from batchbus._identity.usage import CodeUsage, self_of

TIMEOUT_S = 30
_SCALARS = (type(None), bool, int, float, complex, str, range, slice, type(...))
_MAX_SHORT_ITEMS = 64
# Larger arrays and containers are compared now and then, and not before each batch.
_MAX_WATCHED_BYTES = 1 << 19
_MAX_WATCHED_ITEMS = 1 << 16


class TensorOnGpu(Error):
    """Its message is the path of the tensor."""


class WalkTimeout(Exception):
    pass


def identify(roots: Mapping[str, object], is_iterable: bool, rank: str) -> Identity:
    """Return what the named objects are made of.

    Args:
        is_iterable: Whether the generators outside its transforms may choose the samples.
    """
    deadline = time.monotonic() + TIMEOUT_S
    usage, digests, size = CodeUsage(), dict[int, Any](), -1
    while size != usage.size:
        size, walker = usage.size, ObjectWalker(usage, digests, deadline, is_iterable)
        for path, root in (*roots.items(), *libraries.process_settings()):
            walker.visit(root, path)
    walker.finish(rank)
    return walker.found


class ObjectWalker:
    def __init__(
        self, usage: CodeUsage, digests: dict[int, Any], deadline: float, is_iterable: bool
    ) -> None:
        self.found = Identity()
        self._usage = usage
        self._digests = digests  # Digests and their objects by id, kept across repeated walks.
        self._deadline = deadline
        self._generators_count = is_iterable
        self._code = CodeWalker(usage, self.found, self.visit, self.visit_item)
        self._seen: dict[object, tuple[str, object]] = {}
        self._texts: list[tuple[str, str, str | None]] = []

    def finish(self, rank: str) -> None:
        environment.describe(self.found, self._texts, self._usage.own, rank)
        state.describe(self.found, self._usage, list(self._code.kinds_in_use))
        self.found.objects = {id(value) for _, value in self._seen.values()}
        self.found.open_objects = {key for key in self._seen if isinstance(key, int)}

    def _check_deadline(self) -> None:
        if time.monotonic() > self._deadline:
            raise WalkTimeout

    def visit_item(self, container: Any, key: Any, path: str, holder: str | None) -> None:
        self.found.detector.item(container, key, container[key])
        if not (key == holder and self._is_lazy(container[key], None, key)):
            self.visit(container[key], path, holder)

    def _is_lazy(self, value: object, owner: type | None, name: str) -> bool:
        """Tell whether it is a handle that is opened on first use. Other values then name it."""
        return self._usage.assigns(owner, name) and (value is None or files.is_handle(value))

    def visit(self, value: Any, path: str, holder: str | None = None) -> None:
        """Pass a holder only if all code that can reach the value through it is known."""
        if type(value) in _SCALARS:
            self.found.put(path, describe_value(path, value))
            if type(value) is str:
                self._texts.append((path, value, holder))
            return
        self._check_deadline()
        try:
            if holder is None or not self._visit_entries(value, path, holder):
                self._visit_whole(value, path, holder)
        except (WalkTimeout, TensorOnGpu):
            raise
        except Exception as error:
            self._doubt(path, f"cannot be read ({type(error).__name__})")

    def _doubt(self, path: str, why: str) -> None:
        self.found.doubts.append(f"{path} {why}")

    def _is_new(self, key: object, value: object, path: str) -> bool:
        if key in self._seen:
            self.found.put(path, f"as {self._seen[key][0]}")
            return False
        self._seen[key] = (path, value)  # Held, so that no other object gets its id.
        return True

    def _visit_entries(self, value: Any, path: str, holder: str) -> bool:
        """If the code reads only certain entries of the value, visit those and return True."""
        entries = self._usage.entries(holder)
        if entries is None or not special.may_be_a_config(value):
            return False
        chosen = self._code.resolve(value, entries)
        if chosen is not None and self._is_new((id(value), holder), value, path):
            self._code.visit_entries(value, chosen, path)
        return chosen is not None

    def _visit_whole(self, value: Any, path: str, holder: str | None) -> None:
        kind = type(value)
        if isinstance(value, pathlib.PurePath):
            self.visit(str(value), path, holder)
        elif (text := special.text_for(value)) is not None:
            self.found.put(path, text)
        elif isinstance(value, enum.Enum):
            self.found.put(path, f"{kind.__qualname__}.{value.name}")
            self.visit(value.value, f"{path}.value")
        elif not self._code.visit(value, path):
            is_small = (
                kind is tuple and len(value) <= _MAX_SHORT_ITEMS
            )  # Equal tuples may or may not be one object, so their id is ignored.
            if is_small or self._is_new(id(value), value, path):
                self._visit_new(value, path, holder)

    def _visit_new(self, value: Any, path: str, holder: str | None) -> None:
        kind, put = type(value), self.found.put
        if objects.is_generator(value) and not self._generators_count:
            put(path, "a random generator")
            self.found.generators.append(value)
        elif libraries.has_external_state(kind) or special.is_used_up_by_reading(value):
            self._doubt(path, f"is a {kind.__name__}, whose contents cannot be compared")
        elif (described := files.describe_handle(value)) is not None:
            put(path, described + (special.position(value) if self._generators_count else ""))
        elif (parts := special.state_of(value, path)) is not None:
            self._code.visit_class(kind, path, constructs=False)
            self._visit_named(parts, path)
        elif not self._visit_buffer(value, path):
            self._visit_object(value, path, holder)

    def _visit_named(self, values: Mapping[str, object], path: str) -> None:
        for name, value in values.items():
            self.visit(value, f"{path}.{name}")

    def _digest(self, value: object, compute: Callable[[Any, Callable[[], None]], Any]) -> Any:
        if id(value) not in self._digests:
            self._digests[id(value)] = (compute(value, self._check_deadline), value)
        return self._digests[id(value)][0]

    def _visit_buffer(self, value: Any, path: str) -> bool:
        kind = type(value)
        if contents.is_tensor(value) and (value.is_cuda or value.device.type != "cpu"):
            raise TensorOnGpu(path)
        if kind.__name__ == "Table" and libraries.package_of(kind) == "pyarrow":
            self.found.put(path, self._digest(value, contents.of_arrow))
            return True
        if (array := contents.array_in(value)) is None:
            return False
        if kind is not np.ndarray and kind is not np.memmap:
            self.found.put(f"{path}.type", str(getattr(value, "dtype", kind.__name__)))
        if array.dtype.hasobject:
            self.found.put(f"{path}.shape", str(array.shape))
            self.visit(self._digest(value, lambda *_: array.ravel().tolist()), path)
        else:
            self.found.put(path, self._digest(value, lambda _, go: contents.of_array(array, go)))
            self._watch_array(value, array)
        if isinstance(value, np.ndarray) or contents.is_tensor(value):
            if kind not in (np.ndarray, np.memmap) and kind.__module__ != "torch":
                self._code.visit_class(kind, f"{path}.__class__", constructs=False)
            if not isinstance(value, np.memmap):
                self._visit_named(objects.instance_dict(value), path)
        return True

    def _watch_array(self, value: Any, array: Any) -> None:
        detector = self.found.detector
        if special.is_in_shared_memory(value, array):
            detector = self.found.shared_detector
            self.found.shared_memory.append(contents.bounds(array))
        if array.nbytes <= _MAX_WATCHED_BYTES:
            detector.result(array.tobytes)
        elif contents.is_tensor(value) and not value.is_inference():
            detector.result(lambda: value._version)

    def _visit_object(self, value: Any, path: str, holder: str | None) -> None:
        kind = type(value)
        if kind not in (list, tuple, dict):
            self._code.visit_class(kind, path, constructs=False)
        generators_count = self._generators_count
        self._generators_count &= not callable(value) or objects.is_dataset(kind)
        try:
            if isinstance(value, list | tuple | dict | set | frozenset):
                self._visit_items(value, path)
                self.visit(getattr(value, "default_factory", None), f"{path}.default")
            elif not objects.is_python_class(kind) and kind is not types.SimpleNamespace:
                self._visit_reduced(value, path)
                return
            self._visit_attributes(value, path, holder)
        finally:
            self._generators_count = generators_count

    def _visit_reduced(self, value: Any, path: str) -> None:
        """An object of a compiled class tells its state only as it would to pickle."""
        reduced = self._digest(value, lambda *_: special.reduced(value))
        self._visit_named(reduced, path)

    def _visit_attributes(self, value: Any, path: str, holder: str | None) -> None:
        kind: type = type(value)
        usage = self._usage
        own, ignored = objects.attributes(value), libraries.bookkeeping(type(value))
        if not own:
            return
        is_known = not usage.escapes(self_of(kind)) and not usage.is_reflected(holder)
        is_filtered = self._code.reads_by_name(kind)
        unknown = self._code.read_by_libraries(kind)
        if not is_filtered and any(objects.is_dataset(type(each)) for each in own.values()):
            usage.all.attributes |= code.library_names(kind)
        is_known &= is_filtered or not libraries.is_installed(kind.__module__)
        stored = objects.instance_dict(value)
        skips_unread = is_filtered and is_known and not usage.computes_names
        for name in sorted(own.keys() - ignored, key=str):
            if skips_unread and name not in usage.all.attributes:
                continue
            if isinstance(own[name], special.InjectedAttribute) or self._is_lazy(
                own[name], kind, f".{name}"
            ):
                continue
            if name in stored:
                self.found.detector.item(stored, name, own[name])
            held = f".{name}" if is_known and name not in unknown else None
            self.visit(own[name], f"{path}.{name}", held)

    def _visit_items(self, value: Any, path: str) -> None:
        base: Any = next(k for k in (list, tuple, dict, set, frozenset) if isinstance(value, k))
        count, detector = base.__len__(value), self.found.detector
        self.found.put(f"len({path})", f"{base.__name__} of {count}")
        detector.size(value)
        if base in (set, frozenset):
            self.visit(self._digest(value, lambda *_: sorted(value, key=repr)), path)
        elif count > _MAX_SHORT_ITEMS and not special.is_dataset_or_callable(
            next(_items(value, base))[1]
        ):
            self._visit_many(value, base, path)
        else:
            if base is dict:
                self._visit_keys(value, path)
            for number, (key, item) in enumerate(_items(value, base)):
                if type(value) in (list, dict):
                    detector.item(value, key, item)
                self.visit(
                    item, f"{path}[{describe_value('', key) if type(key) in _SCALARS else number}]"
                )

    def _visit_keys(self, value: Any, path: str) -> None:
        keys = [key for key, _ in _items(value, dict)]
        if not all(type(key) in _SCALARS for key in keys):
            self.visit(keys, f"{path}.keys()")
        elif len(keys) > 1 and not path.endswith(special.UNORDERED):
            self.found.put(f"the order of {path}", contents.short(ascii(keys).encode()))

    def _visit_many(self, value: Any, base: Any, path: str) -> None:
        def compute(_: object, check_deadline: Callable[[], None]) -> Any:
            plain = value if type(value) is base else list(_items(value, base))
            return contents.of_items(plain, check_deadline)

        text, others = self._digest(value, compute)
        self.found.put(path, text)
        if type(value) in (list, dict) and len(value) <= _MAX_WATCHED_ITEMS // (
            1 + 15 * (base is dict)
        ):
            self.found.detector.contents(value)
        for number, other in enumerate(others):
            if isinstance(other, type):
                self._code.visit_class(other, f"{path}[class {number}]", constructs=False)
            else:
                self.visit(other, f"{path}[object {number}]")
        # Visit the first items too, so that files which they name are noticed.
        for key, item in itertools.islice(_items(value, base), 2):
            self.visit((key, item) if base is dict else item, f"{path}[first]")


def _items(value: Any, base: Any) -> Iterator[tuple[Any, Any]]:
    if base is not dict:
        return enumerate(base.__iter__(value))
    return iter(value.items() if isinstance(value, OrderedDict) else dict.items(value))
