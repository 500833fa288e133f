"""Reads from a function's bytecode what it stores for later calls.

A name is ".name" for an attribute of its own object, and else that of a global or a nonlocal.
"""

import functools
import types
from dataclasses import dataclass, field

from batchbus._identity.instructions import Instruction, instructions_of, nested, parent_of

_CONSUME = {"pop", "popleft", "popitem"}
_FILL = {"append", "extend", "add", "update", "setdefault"}
_SHUFFLE_THE_STACK = ("SWAP", "ROT_", "COPY", "DUP_TOP")


@dataclass
class Changes:
    assigned: set[str] = field(default_factory=set)
    computed: set[str] = field(default_factory=set)  # Assigned a value that is no constant.
    filled: set[str] = field(default_factory=set)  # Containers that it adds to.
    advanced: set[str] = field(default_factory=set)  # Given a value that depends on its last one.
    consulted: set[str] = field(default_factory=set)  # Read for another purpose than to update it.
    rewound: set[str] = field(default_factory=set)  # Assigned by __iter__ before it loads them.


@functools.lru_cache(maxsize=8192)
def changes_of(code: types.CodeType) -> Changes:
    changes = Changes()
    for inner in nested(code):
        _ChangeScanner(code, instructions_of(inner), changes).run()
    return changes


class _ChangeScanner:
    def __init__(self, scope: types.CodeType, ops: list[Instruction], changes: Changes) -> None:
        self._scope = scope
        self._ops = ops
        self._changes = changes
        self._own = {
            ("local", name) for name in ("self", *scope.co_varnames[: scope.co_argcount][:1])
        }
        self._loads = {at: name for at in range(len(ops)) if (name := self._loaded(at))}
        self._for_a_change: set[int] = set()

    def run(self) -> None:
        is_handling = False  # A counter of errors in an except block does not affect samples.
        for at, op in enumerate(self._ops):
            is_handling = op.kind == "PUSH_EXC_INFO" or (is_handling and op.kind != "RERAISE")
            if op.kind == "attribute" and at - 1 in self._loads:
                self._call(op.value, at - 1)
            elif op.kind == "STORE_SUBSCR":
                self._store_item(at, is_handling)
            elif name := self._stored(at):
                self._store(name, at, is_handling)
        loads = self._loads.items()
        self._changes.consulted.update(name for at, name in loads if at not in self._for_a_change)

    def _before(self, at: int) -> int:
        at -= 1
        while self._ops[at].kind.startswith(_SHUFFLE_THE_STACK):
            at -= 1
        return at

    def _loaded(self, at: int) -> str | None:
        kind, name = self._ops[at][:2]
        if kind == "attribute":
            return f".{name}" if self._ops[self._before(at)][:2] in self._own else None
        is_outside = kind == "global" or (kind == "local" and name in self._scope.co_freevars)
        return str(name) if is_outside else None

    def _stored(self, at: int) -> str | None:
        kind, name = self._ops[at][:2]
        if kind == "STORE_ATTR":
            is_in_place = self._before(at) < at - 1 and f".{name}" in self._on_line(at).values()
            return f".{name}" if is_in_place or self._ops[at - 1][:2] in self._own else None
        is_outside = kind == "STORE_GLOBAL" or (kind == "store" and name in self._scope.co_freevars)
        return str(name) if is_outside else None

    def _on_line(self, at: int) -> dict[int, str]:
        line = self._ops[at].line
        return {n: name for n, name in self._loads.items() if n < at and self._ops[n].line == line}

    def _call(self, method: str, load: int) -> None:
        name = self._loads[load]
        if method in _CONSUME:
            self._changes.advanced.add(name)
        elif method in _FILL and name.startswith("."):
            self._changes.filled.add(name)
            self._for_a_change.update([load] * (method != "setdefault"))

    def _store_item(self, at: int, is_handling: bool) -> None:
        start = (span := self._ops[at].span) and span[0]
        for load, name in self._on_line(at).items():
            if ((other := self._ops[load].span) and other[0]) == start:
                self._changes.filled.add(name)
                self._for_a_change.add(load)
                if self._ops[self._before(at)].kind == "BINARY_OP" and self._before(at) < at - 1:
                    self._changes.advanced.update([name] * (not is_handling))

    def _store(self, name: str, at: int, is_handling: bool) -> None:
        ops, changes = self._ops, self._changes
        changes.assigned.add(name)
        earlier = [n for n, loaded in self._loads.items() if n < at and loaded == name]
        if self._scope.co_name == "__iter__" and not earlier:
            changes.rewound.add(name)
        value = self._before(at) - (ops[at - 1][:2] in self._own and name.startswith("."))
        changes.computed.update([name] * (ops[value].kind != "constant"))
        operands = [n for n in earlier if n in self._on_line(at) and self._is_an_operand(n)]
        is_lazy = any(ops[n + 1].kind.endswith("_NONE") for n in earlier)
        if operands or (earlier and ops[value].kind == "BINARY_OP" and not is_lazy):
            changes.advanced.update([name] * (not is_handling))
            self._for_a_change.update(operands)

    def _is_an_operand(self, at: int) -> bool:
        parent = parent_of(self._ops, at)
        return parent is not None and self._ops[parent].kind == "BINARY_OP"
