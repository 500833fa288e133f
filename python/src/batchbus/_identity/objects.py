"""Looks into objects and classes without running their code."""

import functools
import random
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from batchbus._identity import libraries

_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
# These members cannot affect a sample once the object exists.
IGNORED_MEMBERS = frozenset(
    f"__{name}__"
    for name in (
        *("init", "post_init", "new", "del", "repr", "init_subclass", "class_getitem", "module"),
        *("doc", "dict", "weakref", "slots", "slotnames", "annotations", "annotate_func", "eq"),
        *("annotations_cache", "dataclass_fields", "dataclass_params", "match_args", "hash"),
        *("orig_bases", "parameters", "abstractmethods", "firstlineno", "static_attributes"),
        *("replace", "type_params", "qualname"),
    )
) | {"_abc_impl"}


def is_python_class(kind: type) -> bool:
    """Tell whether no base class is compiled, so that an object's attributes are all its state."""
    return all(
        base.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE
        and not isinstance(vars(base).get("__new__"), types.BuiltinFunctionType)
        for base in kind.__mro__[:-1]
        if base.__module__ != "typing"
    )


def is_dataset(kind: type) -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and data.Dataset in kind.__mro__


def is_generator(value: object) -> bool:
    torch = sys.modules.get("torch")
    kinds = random.Random | np.random.Generator | np.random.RandomState | np.random.BitGenerator
    return isinstance(value, kinds) or (torch is not None and isinstance(value, torch.Generator))


def is_a_global_generator(value: object) -> bool:
    torch = sys.modules.get("torch")
    known = (
        vars(random)["_inst"],
        vars(np.random.mtrand)["_rand"],
        torch and torch.default_generator,
    )
    return any(value is each for each in known)


@functools.lru_cache(maxsize=1024)
def is_record(kind: type) -> bool:
    """Tell whether it is a class of the user's that only holds values."""
    acts = any({"__call__", "__getitem__", "__iter__"} & {*vars(base)} for base in kind.__mro__)
    is_own = not any(libraries.is_installed(base.__module__) for base in kind.__mro__[:-1])
    return is_own and not acts and is_python_class(kind)


def instance_dict(value: object) -> dict[str, Any]:
    try:
        found = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return found if isinstance(found, dict) else {}


def attributes(value: object) -> dict[str, Any]:
    found = dict(instance_dict(value))
    kind: type = type(value)
    for name, slot in _slots(kind):
        try:
            found[name] = slot.__get__(value)
        except AttributeError:
            continue
    return found


@functools.lru_cache(maxsize=1024)
def _slots(kind: type) -> list[tuple[str, Any]]:
    bases = (base for base in kind.__mro__ if "__slots__" in vars(base))
    members = (member for base in bases for member in vars(base).items())
    return [(name, slot) for name, slot in members if isinstance(slot, types.MemberDescriptorType)]


def definitions(kind: type, name: str) -> list[tuple[type, Any]]:
    """Return each definition of the name along the MRO, since a method may call super()."""
    return [(base, vars(base)[name]) for base in kind.__mro__[:-1] if name in vars(base)]


def functions_in(member: object) -> Iterator[types.FunctionType]:
    """Yield the functions behind a member of a class."""
    inner: list[Any] = [member]
    if isinstance(member, property):
        inner = [member.fget, member.fset]
    elif isinstance(member, staticmethod | classmethod):
        inner = [member.__func__]
    elif isinstance(member, functools.cached_property):
        inner = [member.func]
    yield from (each for each in inner if isinstance(each, types.FunctionType))
