"""Carries the classes of a batch's parts from a host to its jobs.

A ClassInfo is a class's name and an object's state. A job looks the class up by that name,
and fills a new object: no constructor is called with the host's data.
"""

import builtins
import collections
import contextlib
import copyreg
import enum
import importlib
import pathlib
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from batchbus._errors import Error


class UnknownClass(Error):
    """This process lacks the class of a part of a batch."""


def name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def state_of(value: Any) -> Any:
    """Return what a subclass of a container or a tensor has besides its items."""
    if getattr(value, "__dict__", None) is value:
        return {"__dict__": None}
    state = dict(getattr(value, "__dict__", {}))
    if isinstance(value, collections.UserDict | collections.UserList):
        del state["data"]
    if isinstance(value, collections.defaultdict) and (factory := value.default_factory):
        state["default_factory"] = factory.__name__ if factory.__module__ == "builtins" else factory
    if isinstance(value, dict):  # Some keep each item as an attribute too.
        state |= {key: None for key in state if key in value}
    return state


def content_of(value: Any) -> Any:
    """Return what stands for an object that is no container; NotImplemented if nothing can."""
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, pathlib.PurePath):
        return str(value)
    if isinstance(value, set | frozenset):
        return list(value)
    try:
        maker, arguments, state, *items = value.__reduce_ex__(2)
    except (TypeError, ValueError, AttributeError):
        return NotImplemented
    is_plain = maker is vars(copyreg)["__newobj__"] and len(arguments) == 1 and not any(items)
    return state if is_plain else NotImplemented


def rebuild(name: str, content: Any, state: Any, classes: Mapping[str, type]) -> Any:
    """The classes are the user's own, by their qualified names."""
    kind = _find(name, classes)
    if issubclass(kind, enum.Enum | pathlib.PurePath) or kind in (set, frozenset):
        return kind(content)
    if state is None:
        return _with_state(kind.__new__(kind), content)
    if hasattr(content, "as_subclass"):
        made = content.as_subclass(kind)
    elif isinstance(content, np.ndarray):
        made = content.view(kind)
    elif issubclass(kind, tuple):
        made = kind.__new__(kind, content)
    else:
        made = _container(kind, content, state)
    if "__dict__" in state:
        object.__setattr__(made, "__dict__", made)
    elif state:
        vars(made).update(state)
    return made


def _container(kind: Any, content: Any, state: dict[str, Any]) -> Any:
    made = kind.__new__(kind)
    if isinstance(made, collections.UserDict | collections.UserList):
        vars(made)["data"] = content
    elif isinstance(made, list):
        list.extend(made, content)
    else:
        base = collections.OrderedDict if isinstance(made, collections.OrderedDict) else dict
        for key, item in content.items():
            base.__setitem__(made, key, item)
        state |= {key: content[key] for key in state if key in content}
        if isinstance(made, collections.defaultdict) and "default_factory" in state:
            made.default_factory = getattr(builtins, state.pop("default_factory"))
    return made


def _with_state(made: Any, state: Any) -> Any:
    if state is not None and hasattr(made, "__setstate__"):
        made.__setstate__(state)
        return made
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    for name, value in ((attributes or {}) | (slots or {})).items():
        object.__setattr__(made, name, value)
    return made


def _find(name: str, classes: Mapping[str, type]) -> Any:
    module, _, qualified = name.partition(":")
    found: Any = sys.modules.get(module)
    if found is None and qualified not in classes:  # Pillow imports a format's module on first use.
        with contextlib.suppress(ImportError):
            found = importlib.import_module(module)
    for part in qualified.split("."):
        found = vars(found).get(part) if hasattr(found, "__dict__") else None
    if not isinstance(found := found or classes.get(qualified), type):
        raise UnknownClass(f"a batch holds a {qualified}, and this process has no such class")
    return found
