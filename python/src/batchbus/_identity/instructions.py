"""A function's bytecode, in terms that are the same in each release of Python."""

import dis
import functools
import hashlib
import types
from collections.abc import Iterator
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

Span = tuple[tuple[int, int], tuple[int, int]]


class Instruction(NamedTuple):
    kind: str
    value: Any
    span: Span | None
    line: int | None


def local(code: types.CodeType, name: str) -> str:
    return f"{digest(code)} {name}"


@functools.lru_cache(maxsize=8192)
def digest(code: types.CodeType) -> str:
    """Hash the code without its file name and line numbers, so that moving it changes nothing."""
    names = (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars)
    counts = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags & 15)
    handlers = getattr(code, "co_exceptiontable", b"")
    text = repr((code.co_code, handlers, names, counts, _canonical(code.co_consts)))
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def _canonical(constant: object) -> object:
    if isinstance(constant, types.CodeType):
        return ["code", digest(constant)]
    if isinstance(constant, frozenset):  # Its order differs between processes.
        return ["set", sorted(map(repr, constant))]
    return tuple(map(_canonical, constant)) if isinstance(constant, tuple) else constant


def nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested(constant)


def instructions_of(code: types.CodeType) -> list[Instruction]:
    """Append a few placeholders, so that callers can look ahead without checking the length."""
    return [*_instructions(code), *[Instruction("end", None, None, None)] * 3]


def _instructions(code: types.CodeType) -> Iterator[Instruction]:
    cells = {*code.co_cellvars, *code.co_freevars}
    line, starts = None, dict(dis.findlinestarts(code))
    for instruction in dis.get_instructions(code):
        name, value = instruction.opname, instruction.argval
        line = starts.get(instruction.offset, line)
        where: Any = getattr(instruction, "positions", None)  # Python 3.10 has none.
        span = None if where is None or None in where else (where[::2], where[1::2])
        if "_FAST" in name and isinstance(value, tuple):  # Two fused; the span is the first's.
            kinds = ["store" if word == "STORE" else "local" for word in _verbs(name)]
            yield Instruction(kinds[0], value[0], span, line)
            yield Instruction(kinds[1], value[1], None, line)
        elif name.startswith("LOAD_FAST"):
            if value not in cells and name != "LOAD_FAST_AND_CLEAR":  # Those load no value.
                yield Instruction("local", value, span, line)
        elif name == "BINARY_OP" and instruction.argrepr == "[]":
            yield Instruction("subscript", None, span, line)
        elif name == "KW_NAMES":
            yield Instruction("keywords", code.co_consts[instruction.arg or 0], span, line)
        elif name.startswith("INPLACE_") or name in (
            "BINARY_ADD",
            "BINARY_SUBTRACT",
            "BINARY_MODULO",
        ):
            yield Instruction("BINARY_OP", None, span, line)
        elif name not in _IGNORED:
            yield Instruction(_KINDS.get(name, name), value, span, line)


def _verbs(name: str) -> list[str]:
    return [word for word in name.split("_") if word in ("LOAD", "STORE")]


def parent_of(instructions: list[Instruction], at: int) -> int | None:
    """Return the instruction that takes this one's value: the next whose source encloses it."""
    span = instructions[at].span
    for later in range(at + 1, len(instructions) if span else 0):
        other = instructions[later].span
        if span and other and other[0] <= span[0] and span[1] <= other[1]:
            return later
    return None
