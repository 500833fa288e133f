"""Sums up how a loader's code uses each holder (see bytecode.py), as the walk finds more code."""

import collections
import dataclasses
import itertools
import types

from batchbus._identity import bytecode
from batchbus._identity.bytecode import Reads
from batchbus._identity.changes import Changes, changes_of
from batchbus._identity.instructions import instructions_of, local, nested


def self_of(kind: type) -> str:
    """Return the holder that stands for the first parameter of all of a class's methods."""
    return f"self of {id(kind)}"


class CodeUsage:
    def __init__(self) -> None:
        self.all = Reads()
        self.own = Reads()  # Without the code of installed libraries.
        self._scanned: set[tuple[types.CodeType, type | None]] = set()
        self._own_code: list[tuple[types.CodeType, type | None]] = []
        self._assigned: set[tuple[type | None, str]] = set()
        self._entries: dict[str, set[str]] = collections.defaultdict(set)
        self._aliases: dict[str, set[str]] = collections.defaultdict(set)
        self._calls: dict[str, set[tuple[str, int | str]]] = collections.defaultdict(set)
        self._parameters: dict[str, list[dict[int | str, str]]] = collections.defaultdict(list)

    @property
    def size(self) -> int:
        return len(self._scanned) + len(self.all.attributes)

    def add(self, code: types.CodeType, owner: type | None, is_own: bool) -> None:
        if (code, owner) in self._scanned:
            return
        self._scanned.add((code, owner))
        reads = bytecode.reads_of(code)
        for total in (self.all, self.own) if is_own else (self.all,):
            for field in dataclasses.fields(Reads):
                getattr(total, field.name).update(getattr(reads, field.name))
        if code.co_name not in ("__init__", "__post_init__"):
            self._own_code += [(code, owner)] * is_own
            stored = changes_of(code).computed
            self._assigned |= {(owner if name.startswith(".") else None, name) for name in stored}
        for holder, entry in reads.entries:
            self._entries[holder].add(entry)
        for holder, alias in reads.aliases:
            self._aliases[holder].add(alias)
        for holder, callee, position in reads.arguments:
            self._calls[holder].add((callee, position))
        names = code.co_varnames[: code.co_argcount]
        parameters = tuple(local(code, name) for name in names)
        if names[:1] in (("self",), ("cls",)) or (owner is not None and names):
            # Behind a decorator, a method's class is unknown.
            self._aliases[self_of(owner or object)].add(parameters[0])
            parameters = parameters[1:]
        keywords = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        places: dict[int | str, str] = dict(enumerate(parameters))
        self._parameters[code.co_name].append(places | {key: local(code, key) for key in keywords})

    def _flow(self, holder: str) -> set[str] | None:
        """Return the holders that the value is copied to; None if it reaches unknown code."""
        found, todo = {holder}, [holder]
        while todo:
            current = todo.pop()
            onward = set(self._aliases.get(current, ()))
            if current.startswith("self of"):
                onward.add(self_of(object))
            for callee, position in self._calls.get(current, ()):
                candidates = self._parameters.get(callee)
                if not candidates or any(position not in each for each in candidates):
                    return None
                onward |= {each[position] for each in candidates}
            todo += onward - found
            found |= onward
        return None if found & self.all.escapes else found

    @property
    def computes_names(self) -> bool:
        """Whether the user's code reads an attribute by a name that it computes at run time."""
        return bytecode.ANYTHING in self.own.reflected

    @property
    def has_own_code(self) -> bool:
        return bool(self._own_code)

    @property
    def attributes_set(self) -> set[str]:
        return {
            f".{op.value}"
            for code, _ in self._own_code
            for inner in nested(code)
            for op in instructions_of(inner)
            if op.kind == "STORE_ATTR"
        }

    def is_reflected(self, holder: str | None) -> bool:
        holders = {holder, *self._aliases.get(holder or "", ())}
        return not holders.isdisjoint(self.all.reflected)

    def is_read_on_others(self, name: str) -> bool:
        """Tell whether some code reads that attribute on an object other than its own self."""
        own = {
            alias
            for holder, found in self._aliases.items()
            if holder.startswith("self of")
            for alias in found
        }
        return any(entry == name[1:] and holder not in own for holder, entry in self.all.entries)

    def escapes(self, holder: str) -> bool:
        return self._flow(holder) is None

    def entries(self, holder: str) -> set[str] | None:
        """Return the attributes, and keys as "[key", that are read on it; None if any may be."""
        flow = self._flow(holder)
        if flow is None or flow & self.all.operands:
            return None
        return {entry for each in flow for entry in self._entries.get(each, ())}

    def assigns(self, owner: type | None, name: str) -> bool:
        """Tell whether a method of that class, or else any function, stores to the name."""
        return (owner, name) in self._assigned or (None, name) in self._assigned

    def own_changes(self, owner: type | None, called_by_libraries: set[str]) -> Changes:
        """Return what the user's code stores in objects of that class; for None, in variables."""
        if owner is None:
            found = [changes_of(code) for code, _ in self._own_code]
        else:
            called = self.all.attributes | called_by_libraries
            codes = (code for code, kind in self._own_code if kind in (owner, None))
            found = [
                changes_of(c) for c in codes if c.co_name in called or c.co_name.startswith("__")
            ]
        total = Changes()
        for changes, field in itertools.product(found, dataclasses.fields(Changes)):
            names = getattr(changes, field.name)
            getattr(total, field.name).update(n for n in names if n.startswith(".") == bool(owner))
        return total
