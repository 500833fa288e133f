"""What all the code of a loader does with each holder. It only grows, as more code is found."""

import collections
import dataclasses
import types

from batchbus._identity import bytecode
from batchbus._identity.bytecode import Reads


def self_of(kind: type) -> str:
    """Return the holder that stands for the first parameter of all of a class's methods."""
    return f"self of {id(kind)}"


class Usage:
    def __init__(self) -> None:
        self.all = Reads()
        self.own = Reads()  # Without the code of installed libraries.
        self._scanned: set[tuple[types.CodeType, type | None]] = set()
        self._entries: dict[str, set[str]] = collections.defaultdict(set)
        self._aliases: dict[str, set[str]] = collections.defaultdict(set)
        self._calls: dict[str, set[tuple[str, int]]] = collections.defaultdict(set)
        self._parameters: dict[str, set[tuple[str, ...]]] = collections.defaultdict(set)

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
        for holder, entry in reads.entries:
            self._entries[holder].add(entry)
        for holder, alias in reads.aliases:
            self._aliases[holder].add(alias)
        for holder, callee, position in reads.arguments:
            self._calls[holder].add((callee, position))
        names = code.co_varnames[: code.co_argcount]
        parameters = tuple(bytecode.local(code, name) for name in names)
        if names[:1] in (("self",), ("cls",)) or (owner is not None and names):
            # Behind a decorator, a method's class is unknown.
            self._aliases[self_of(owner or object)].add(parameters[0])
            parameters = parameters[1:]
        self._parameters[code.co_name].add(parameters)

    def _flow(self, holder: str) -> set[str] | None:
        """Return the holders that its value comes to; None if it goes to unknown code."""
        found, todo = {holder}, [holder]
        while todo:
            current = todo.pop()
            onward = set(self._aliases.get(current, ()))
            if current.startswith("self of"):
                onward.add(self_of(object))
            for callee, position in self._calls.get(current, ()):
                candidates = self._parameters.get(callee)
                if not candidates or any(len(each) <= position for each in candidates):
                    return None
                onward |= {each[position] for each in candidates}
            todo += onward - found
            found |= onward
        return None if found & self.all.escapes else found

    @property
    def computes_names(self) -> bool:
        """Whether the user's code reads some attribute by a name that it makes as it runs."""
        return bytecode.ANYTHING in self.own.reflected

    def is_reflected(self, holder: str | None) -> bool:
        holders = {holder, *self._aliases.get(holder or "", ())}
        return not holders.isdisjoint(self.all.reflected)

    def escapes(self, holder: str) -> bool:
        return self._flow(holder) is None

    def entries(self, holder: str) -> set[str] | None:
        """Return the names that are read on it, keys with a bracket first; None if any may be."""
        flow = self._flow(holder)
        if flow is None or flow & self.all.operands:
            return None
        return {entry for each in flow for entry in self._entries.get(each, ())}

    def counts_on(self, holder: str) -> bool:
        """Tell whether the user's code carries a value in it from one sample to the next."""
        own = self.own
        return holder in own.advanced and holder in own.consulted and holder not in own.reset
