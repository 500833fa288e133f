"""Reads from a function's bytecode which names it uses, and how.

A holder names where a value is kept: ".name" for an attribute or constant key, "name" for a global,
and "SCOPE name" for a local. Every use that is not recognised counts as an escape, after which
anything may be read from the value. So an unknown instruction costs sharing, never correctness.
"""

import functools
import types
from dataclasses import dataclass, field

from batchbus._identity.instructions import Instruction, instructions_of, local, nested, parent_of

_ONLY_ASK_FOR_THE_TYPE = {"super", "isinstance", "issubclass", "id"}
_USE_OPERATORS = {"len", "iter", "enumerate", "type"}
_TAKE_A_NAME = {"getattr", "hasattr"}
_REFLECT = {"getattr", "vars", "asdict"}
_WRITE_MODES = {mode + rest for mode in "wax" for rest in ("", "b", "t", "+", "b+", "+b")}
_WRITE_METHODS = {"write_text", "write_bytes", "touch"}

ANYTHING = "*"


@dataclass
class Reads:
    attributes: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)  # Names of globals.
    imports: set[tuple[str, int]] = field(default_factory=set)  # (module, relative level)
    texts: set[str] = field(default_factory=set)
    entries: set[tuple[str, str]] = field(default_factory=set)  # (holder, name read on it)
    aliases: set[tuple[str, str]] = field(default_factory=set)  # (holder, local it is copied to)
    # (holder, callee, position or keyword)
    arguments: set[tuple[str, str, int | str]] = field(default_factory=set)
    operands: set[str] = field(default_factory=set)  # Called, indexed, iterated or tested.
    escapes: set[str] = field(default_factory=set)
    reflected: set[str] = field(default_factory=set)  # Read by a name that is computed.
    written: set[str] = field(default_factory=set)  # Holders and texts that name an output file.


@functools.lru_cache(maxsize=8192)
def reads_of(code: types.CodeType) -> Reads:
    reads = Reads()
    for inner in nested(code):
        _ReadScanner(code, instructions_of(inner), reads).run()
    return reads


class _ReadScanner:
    def __init__(self, scope: types.CodeType, ops: list[Instruction], reads: Reads) -> None:
        self._scope = scope
        self._ops = ops
        self._reads = reads
        self._lines: dict[int | None, list[str]] = {}  # Holders and strings, by line.
        self._literal_look_ups = 0

    def run(self) -> None:
        reads, ops = self._reads, self._ops
        for at, op in enumerate(ops):
            if op.kind == "attribute":
                reads.attributes.add(op.value)
            elif op.kind == "global":
                reads.variables.add(op.value)
            elif op.kind == "IMPORT_NAME":
                reads.imports.add((op.value, ops[at - 2].value or 0))
            elif op.kind == "IMPORT_FROM":
                reads.attributes.add(op.value)
            elif text := self._text(at):
                reads.texts.add(text)
                self._lines.setdefault(op.line, []).append(text)
            if holder := self._holder(at):
                self._lines.setdefault(op.line, []).append(holder)
                self._use(holder, at)
        if sum(op[:2] == ("global", "getattr") for op in ops) > self._literal_look_ups:
            reads.reflected.add(ANYTHING)
        if "super" in reads.variables and self._scope.co_argcount:
            reads.operands.add(local(self._scope, self._scope.co_varnames[0]))
        self._find_outputs()

    def _find_outputs(self) -> None:
        for held in self._lines.values():
            opens = "open" in held or ".open" in held
            if (opens and _WRITE_MODES & {*held}) or _WRITE_METHODS & {x[1:] for x in held}:
                self._reads.written.update(held)

    def _text(self, at: int) -> str | None:
        kind, value = self._ops[at][:2]
        return value if kind == "constant" and isinstance(value, str) else None

    def _holder(self, at: int) -> str | None:
        kind, value = self._ops[at][:2]
        if kind == "subscript":
            key = self._text(at - 1)
            return key and "." + key
        if kind == "local":
            return local(self._scope, value)
        return "." + value if kind == "attribute" else value if kind == "global" else None

    def _use(self, holder: str, at: int) -> None:
        reads, after = self._reads, self._ops[at + 1]
        if after.kind == "COPY" and self._ops[at + 2].kind == "attribute":  # As in x.a += 1.
            at, after = at + 1, self._ops[at + 2]
        key = self._text(at + 2) if after[:2] == ("attribute", "get") else None
        if key is not None and self._is_whole_argument(at + 2):
            self._read_unnamed(holder, key)
        elif after[:2] == ("attribute", "__dict__"):
            reads.escapes.add(holder)
            reads.reflected.add(holder)
        elif after.kind == "attribute":
            reads.entries.add((holder, after.value))
        elif (key := self._text(at + 1)) and self._ops[at + 2].kind == "subscript":
            reads.entries.add((holder, f"[{key}"))
        elif after.kind == "store":
            reads.aliases.add((holder, local(self._scope, after.value)))
        elif not (after.kind == "STORE_ATTR" or after.kind.endswith("_NONE")):
            self._use_in_expression(holder, at)

    def _read_unnamed(self, holder: str, name: str, bracket: str = "[") -> None:
        """Record an entry that get() or getattr() reads. What happens to the result is unknown."""
        self._reads.entries.add((holder, bracket + name))
        self._reads.attributes.add(name)
        self._reads.escapes.add("." + name)

    def _is_whole_argument(self, at: int) -> bool:
        parent = parent_of(self._ops, at)
        return parent is not None and self._ops[parent].kind == "CALL"

    def _use_in_expression(self, holder: str, at: int) -> None:
        reads, parent = self._reads, parent_of(self._ops, at)
        kind = "" if parent is None else self._ops[parent].kind
        starts = parent is not None and self._start(parent) == self._start(at)
        is_call = kind.startswith("CALL") or kind == "keywords"
        if kind == "GET_ITER" or (starts and (is_call or kind in ("subscript", "STORE_SUBSCR"))):
            reads.operands.add(holder)
        elif kind == "CONTAINS_OP" and parent == at + 1 and (key := self._tested_key(at)):
            reads.entries.add((holder, f"[{key}"))
        elif parent is None or (position := self._position_in_call(at, parent)) is None:
            reads.escapes.add(holder)
        elif position in [(name, 0) for name in _TAKE_A_NAME] and self._names_an_entry(at + 1):
            self._read_unnamed(holder, self._ops[at + 1].value, "")
            self._literal_look_ups += position[0] == "getattr"
        elif position[0] in _USE_OPERATORS:
            reads.operands.add(holder)
        elif position[0] not in _ONLY_ASK_FOR_THE_TYPE:
            reads.arguments.add((holder, *position))
            if position[0] in _REFLECT:
                reads.reflected.add(holder)

    def _tested_key(self, at: int) -> str | None:
        """Return the key of `"key" in value`."""
        first = next((n for n in range(at, -1, -1) if self._start(n) != self._start(at)), 0)
        return self._text(first) if self._start(first) == self._start(at + 1) else None

    def _position_in_call(self, at: int, parent: int) -> tuple[str, int | str] | None:
        """Return the callee's name, and the argument's position or keyword."""
        op, call = self._ops[parent], self._ops[parent + 1]
        has_keywords = op.kind == "keywords" or call.kind == "CALL_KW"
        position = self._argument(at, parent) if has_keywords or op.kind == "CALL" else None
        if position is None or not has_keywords or position[1] < call.value - len(op.value):
            return position
        return position[0], op.value[position[1] - call.value]

    def _names_an_entry(self, at: int) -> bool:
        return self._text(at) is not None and self._is_whole_argument(at)

    def _start(self, at: int) -> tuple[int, int] | None:
        span = self._ops[at].span
        return span and span[0]

    def _argument(self, at: int, call: int) -> tuple[str, int] | None:
        """Return None for a method of another object, since that may be a library's code."""
        position, start = 0, self._start(at)
        for earlier in range(at - 1, -1, -1):
            op = self._ops[earlier]
            if op.span is None and self._ops[earlier + 1].kind == "attribute":
                continue  # The attribute's span covers it.
            if op.span is None or start is None or "JUMP" in op.kind:
                return None
            if op.span[0] == self._start(call):
                receiver = self._ops[earlier - 1]
                is_ours = receiver.kind == "global" or receiver[:2] in (
                    ("local", "self"),
                    ("local", "cls"),
                )
                is_variable = op.kind == "global" or op.value in self._scope.co_freevars
                is_named = (is_variable and op.kind != "attribute") or (
                    op.kind == "attribute" and is_ours
                )
                return (op.value, position) if is_named else None
            if op.span[1] <= start:
                position, start = position + 1, op.span[0]
        return None
