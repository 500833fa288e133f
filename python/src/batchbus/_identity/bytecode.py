"""Reads from a function's bytecode which names it uses, and how.

A value is known by its holder: ".name" for an attribute or a constant key, "name" for a global,
and "SCOPE name" for a local. Every use that is not recognised counts as an escape, after which
anything may be read from the value. So an unknown instruction costs sharing, never correctness.
"""

import dis
import functools
import hashlib
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

_IGNORED = {"EXTENDED_ARG", "NOP", "PRECALL", "RESUME", "PUSH_NULL", "NOT_TAKEN", "LOAD_CLOSURE"}
_KINDS = {
    **dict.fromkeys(("LOAD_GLOBAL", "LOAD_NAME"), "global"),
    **dict.fromkeys(("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"), "attribute"),
    **dict.fromkeys(("LOAD_CONST", "LOAD_SMALL_INT"), "constant"),
    **dict.fromkeys(("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"), "local"),
    **dict.fromkeys(("STORE_FAST", "STORE_DEREF"), "store"),
    "BINARY_SUBSCR": "subscript",
}
_ONLY_ASK_FOR_THE_TYPE = {"super", "isinstance", "issubclass", "id"}
_USE_OPERATORS = {"len", "iter", "enumerate", "type"}
_TAKE_A_NAME = {"getattr", "hasattr"}
_REFLECT = {"getattr", "vars", "asdict"}
_WRITE_MODES = {mode + rest for mode in "wax" for rest in ("", "b", "t", "+", "b+", "+b")}
_WRITE_METHODS = {"write_text", "write_bytes", "touch"}
_CONSUME = {"pop", "popleft", "popitem"}

ANYTHING = "*"

Span = tuple[tuple[int, int], tuple[int, int]]


class _Step(NamedTuple):
    kind: str
    value: Any
    span: Span | None
    line: int | None


@dataclass
class Reads:
    attributes: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)  # The globals.
    imports: set[tuple[str, int]] = field(default_factory=set)  # With the level of each.
    texts: set[str] = field(default_factory=set)
    entries: set[tuple[str, str]] = field(default_factory=set)  # A holder, and a name read on it.
    aliases: set[tuple[str, str]] = field(default_factory=set)  # From a holder to a local.
    arguments: set[tuple[str, str, int]] = field(default_factory=set)  # Holder, callee, position.
    operands: set[str] = field(default_factory=set)  # Called, indexed, iterated or tested.
    escapes: set[str] = field(default_factory=set)
    reflected: set[str] = field(default_factory=set)  # Read by a name that is computed.
    assigned: set[str] = field(default_factory=set)
    advanced: set[str] = field(default_factory=set)  # Given a value that depends on its last one.
    consulted: set[str] = field(default_factory=set)  # Loaded other than to be advanced.
    reset: set[str] = field(default_factory=set)  # Given a constant.
    written: set[str] = field(default_factory=set)  # Holders and texts that name an output file.


def local(code: types.CodeType, name: str) -> str:
    return f"{digest(code)} {name}"


@functools.lru_cache(maxsize=8192)
def digest(code: types.CodeType) -> str:
    """Moving a function, within its file or to another, changes nothing."""
    names = (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars)
    counts = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags & 15)
    handlers = getattr(code, "co_exceptiontable", b"")
    text = repr((code.co_code, handlers, names, counts, _spell(code.co_consts)))
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def _spell(constant: object) -> object:
    if isinstance(constant, types.CodeType):
        return ["code", digest(constant)]
    if isinstance(constant, frozenset):  # Its order differs between processes.
        return ["set", sorted(map(repr, constant))]
    return tuple(map(_spell, constant)) if isinstance(constant, tuple) else constant


def nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested(constant)


@functools.lru_cache(maxsize=8192)
def reads_of(code: types.CodeType) -> Reads:
    reads = Reads()
    for inner in nested(code):
        _Scan(code, list(_steps(inner)), reads).run()
    return reads


def _steps(code: types.CodeType) -> Iterator[_Step]:
    cells = {*code.co_cellvars, *code.co_freevars}
    line, starts = None, dict(dis.findlinestarts(code))
    for instruction in dis.get_instructions(code):
        name, value = instruction.opname, instruction.argval
        line = starts.get(instruction.offset, line)
        where: Any = getattr(instruction, "positions", None)  # Python 3.10 has none.
        span = None if where is None or None in where else (where[::2], where[1::2])
        if "_FAST" in name and isinstance(value, tuple):  # Two in one, with the first one's span.
            kinds = ["store" if word == "STORE" else "local" for word in _verbs(name)]
            yield _Step(kinds[0], value[0], span, line)
            yield _Step(kinds[1], value[1], None, line)
        elif name.startswith("LOAD_FAST"):
            if value not in cells and name != "LOAD_FAST_AND_CLEAR":  # Those load no value.
                yield _Step("local", value, span, line)
        elif name == "BINARY_OP" and instruction.argrepr == "[]":
            yield _Step("subscript", None, span, line)
        elif name not in _IGNORED:
            yield _Step(_KINDS.get(name, name), value, span, line)


def _verbs(name: str) -> list[str]:
    return [word for word in name.split("_") if word in ("LOAD", "STORE")]


class _Scan:
    def __init__(self, scope: types.CodeType, steps: list[_Step], reads: Reads) -> None:
        self._scope = scope
        self._steps = [*steps, *[_Step("end", None, None, None)] * 3]
        self._reads = reads
        self._lines: dict[int | None, list[str]] = {}  # The holders and texts on each.
        self._literal_look_ups = 0

    def run(self) -> None:
        reads, steps = self._reads, self._steps
        for at, step in enumerate(steps):
            if step.kind == "attribute":
                reads.attributes.add(step.value)
            elif step.kind == "global":
                reads.variables.add(step.value)
            elif step.kind == "IMPORT_NAME":
                reads.imports.add((step.value, steps[at - 2].value or 0))
            elif step.kind == "IMPORT_FROM":
                reads.attributes.add(step.value)
            elif text := self._text(at):
                reads.texts.add(text)
                self._lines.setdefault(step.line, []).append(text)
            if holder := self._holder(at):
                self._lines.setdefault(step.line, []).append(holder)
                self._use(holder, at)
        self._find_changes()
        if sum(step[:2] == ("global", "getattr") for step in steps) > self._literal_look_ups:
            reads.reflected.add(ANYTHING)
        self._find_outputs()

    def _find_outputs(self) -> None:
        for held in self._lines.values():
            opens = "open" in held or ".open" in held
            if (opens and _WRITE_MODES & {*held}) or _WRITE_METHODS & {x[1:] for x in held}:
                self._reads.written.update(held)

    def _text(self, at: int) -> str | None:
        kind, value = self._steps[at][:2]
        return value if kind == "constant" and isinstance(value, str) else None

    def _holder(self, at: int) -> str | None:
        kind, value = self._steps[at][:2]
        if kind == "subscript":
            key = self._text(at - 1)
            return key and "." + key
        if kind == "local":
            return local(self._scope, value)
        return "." + value if kind == "attribute" else value if kind == "global" else None

    def _use(self, holder: str, at: int) -> None:
        reads, after = self._reads, self._steps[at + 1]
        if after.kind == "COPY" and self._steps[at + 2].kind == "attribute":  # As in x.a += 1.
            at, after = at + 1, self._steps[at + 2]
        key = self._text(at + 2) if after[:2] == ("attribute", "get") else None
        if key is not None and self._is_whole_argument(at + 2):
            self._read_unnamed(holder, key)
        elif after[:2] == ("attribute", "__dict__"):
            reads.escapes.add(holder)
            reads.reflected.add(holder)
        elif after.kind == "attribute":
            reads.entries.add((holder, after.value))
        elif (key := self._text(at + 1)) and self._steps[at + 2].kind == "subscript":
            reads.entries.add((holder, f"[{key}"))
        elif after.kind == "store":
            reads.aliases.add((holder, local(self._scope, after.value)))
        elif not (after.kind == "STORE_ATTR" or after.kind.endswith("_NONE")):
            self._use_in_expression(holder, at)

    def _read_unnamed(self, holder: str, name: str, bracket: str = "[") -> None:
        """The entry comes out of a call, so its own uses are unknown."""
        self._reads.entries.add((holder, bracket + name))
        self._reads.attributes.add(name)
        self._reads.escapes.add("." + name)

    def _is_whole_argument(self, at: int) -> bool:
        parent = self._parent(at)
        return parent is not None and self._steps[parent].kind == "CALL"

    def _parent(self, at: int) -> int | None:
        """Return the instruction that takes this one's value: the next whose source encloses it."""
        span = self._steps[at].span
        for later in range(at + 1, len(self._steps) if span else 0):
            other = self._steps[later].span
            if span and other and other[0] <= span[0] and span[1] <= other[1]:
                return later
        return None

    def _use_in_expression(self, holder: str, at: int) -> None:
        reads, parent = self._reads, self._parent(at)
        kind = "" if parent is None else self._steps[parent].kind
        starts = parent is not None and self._start(parent) == self._start(at)
        is_call = kind.startswith("CALL") or kind == "KW_NAMES"
        if kind == "GET_ITER" or (starts and (is_call or kind in ("subscript", "STORE_SUBSCR"))):
            reads.operands.add(holder)
        elif parent is None or kind != "CALL" or (place := self._argument(at, parent)) is None:
            reads.escapes.add(holder)
        elif place in [(name, 0) for name in _TAKE_A_NAME] and self._names_an_entry(at + 1):
            self._read_unnamed(holder, self._steps[at + 1].value, "")
            self._literal_look_ups += place[0] == "getattr"
        elif place[0] in _USE_OPERATORS:
            reads.operands.add(holder)
        elif place[0] not in _ONLY_ASK_FOR_THE_TYPE:
            reads.arguments.add((holder, *place))
            if place[0] in _REFLECT:
                reads.reflected.add(holder)

    def _names_an_entry(self, at: int) -> bool:
        return self._text(at) is not None and self._is_whole_argument(at)

    def _start(self, at: int) -> tuple[int, int] | None:
        span = self._steps[at].span
        return span and span[0]

    def _argument(self, at: int, call: int) -> tuple[str, int] | None:
        """Return the callee's name, and the argument's position."""
        position, start = 0, self._start(at)
        for earlier in range(at - 1, -1, -1):
            step = self._steps[earlier]
            if step.span is None or start is None or "JUMP" in step.kind:
                return None
            if step.span[0] == self._start(call):
                is_named = step.kind in ("global", "attribute")
                return (step.value, position) if is_named else None
            if step.span[1] <= start:
                position, start = position + 1, step.span[0]
        return None

    def _find_changes(self) -> None:
        reads, advancing = self._reads, set()
        for at, step in enumerate(self._steps):
            if step.kind == "attribute" and step.value in _CONSUME:
                holder = self._holder(at - 1)
                if holder and self._steps[at - 1].kind in ("attribute", "global"):
                    reads.advanced.add(holder)
                    reads.consulted.add(holder)
            if (target := self._target(step)) is None:
                continue
            reads.assigned.add(target)
            if target in self._lines.get(step.line, ()):
                reads.advanced.add(target)
                advancing.add((step.line, target))
            elif self._steps[at - 1 - (step.kind == "STORE_ATTR")].kind == "constant":
                reads.reset.add(target)
        for line, held in self._lines.items():
            reads.consulted.update(holder for holder in held if (line, holder) not in advancing)

    def _target(self, step: _Step) -> str | None:
        """Return the holder that it stores to, if that outlasts the call."""
        if step.kind == "store" and step.value in self._scope.co_freevars:
            return local(self._scope, step.value)
        if step.kind == "STORE_ATTR":
            return f".{step.value}"
        return str(step.value) if step.kind == "STORE_GLOBAL" else None
