"""What a walk through a loader finds."""

import hashlib
import operator
import re
from collections.abc import Callable, Sized
from typing import Any

_MAX_SHOWN = 60
_SECRET_NAME = re.compile(r"(?i)(token|secret|passw|pwd|key|auth|credential|cookie)[^.]*$")
_SECRET_TEXT = re.compile(r"://.*[?@]|^pipe:|\$\w")


def describe_value(path: str, value: object) -> str:
    """Return a short text for a plain value. A possible secret is replaced by its hash."""
    text = repr(value)
    is_text = isinstance(value, str | bytes)
    is_secret = is_text and (_SECRET_NAME.search(path) or _SECRET_TEXT.search(text[1:]))
    if len(text) <= _MAX_SHOWN and not is_secret:
        return text
    mark = "#" + hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:20]
    return mark if is_secret else f"...{text[-_MAX_SHOWN // 2 :]} {mark}"


class ChangeDetector:
    """A cheap check, run before each batch, of whether the script has changed its loader."""

    def __init__(self) -> None:
        self._containers: list[Any] = []
        self._keys: list[object] = []
        self._values: list[object] = []
        self._probes: list[tuple[Callable[[], object], object]] = []

    def item(self, container: object, key: object, value: object) -> None:
        self._containers.append(container)
        self._keys.append(key)
        self._values.append(value)

    def size(self, container: Sized) -> None:
        self.result(container.__len__)

    def contents(self, items: list[Any] | dict[Any, Any]) -> None:
        before = items.copy()

        def is_as_before() -> bool:
            try:
                return items == before
            except (ValueError, RuntimeError):  # A replaced array cannot be compared with ==.
                return False

        self.result(is_as_before)

    def result(self, probe: Callable[[], object]) -> None:
        self._probes.append((probe, probe()))

    def has_changed(self) -> bool:
        try:
            now = map(operator.getitem, self._containers, self._keys)
            if not all(map(operator.is_, now, self._values)):
                return True
        except LookupError:
            return True
        return any(probe() != result for probe, result in self._probes)


class Identity:
    def __init__(self) -> None:
        self.parts: dict[str, str] = {}  # A text for each path into the loader.
        self.doubts: list[str] = []
        self.counters: list[str] = []  # Variables that make a sample depend on earlier ones.
        self.write_only: list[str] = []  # Written by the loader, perhaps for the script to read.
        self.has_caches = False
        self.has_own_code = False  # It has code that is not from an installed library.
        self.stores: set[str] = set()  # The variables and .attributes that this code sets or fills.
        self.reads: set[str] = set()  # Those that it names.
        self.objects: set[int] = set()  # The ids of all that it reaches and that could change.
        self.open_objects: set[int] = set()  # Those of which it does more than read some entries.
        self.generators: list[Any] = []  # Augmentations' generators. Their states are ignored.
        self.shared_memory: list[tuple[int, int]] = []  # Address ranges that a fork would share.
        self.classes: dict[str, type] = {}  # The user's, by their qualified names.
        self.detector = ChangeDetector()  # Notices any change in this process.
        self.shared_detector = ChangeDetector()  # Notices changes to shared memory only.

    def put(self, path: str, text: str) -> None:
        while path in self.parts:
            path += "'"
        self.parts[path] = text


def digest(parts: dict[str, str]) -> str:
    return hashlib.sha256(ascii(sorted(parts.items())).encode()).hexdigest()
