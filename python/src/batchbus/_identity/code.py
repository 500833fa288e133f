"""The part of the walk that goes through functions, classes and modules."""

import functools
import importlib.util
import os
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from batchbus._identity import bytecode, files, instructions, libraries, objects
from batchbus._identity.changes import changes_of
from batchbus._identity.report import Identity
from batchbus._identity.usage import CodeUsage, self_of

_RUN_ANY_CODE = {"eval", "exec", "globals", "locals", "__import__"}
_COMPILED = (
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.MethodWrapperType,
    types.ClassMethodDescriptorType,
)
_CACHE_WRAPPER = type(functools.cache(len))

Visit = Callable[[Any, str, str | None], None]
VisitItem = Callable[[Any, Any, str, str | None], None]


class ResolvedName(NamedTuple):
    name: str
    container: Any  # Where it is stored under that name; None for a method or a computed value.
    value: Any


class CodeWalker:
    def __init__(
        self, usage: CodeUsage, found: Identity, visit: Visit, visit_item: VisitItem
    ) -> None:
        self.kinds_in_use: dict[type, None] = {}  # The user's classes whose instances were found.
        self._usage = usage
        self._found = found
        self._visit = visit
        self._visit_item = visit_item
        self._done: dict[object, object] = {}

    def _is_first(self, value: object, *how: object) -> bool:
        key = (id(value), *how)
        is_first = key not in self._done
        self._done[key] = value
        return is_first

    def visit(self, value: Any, path: str) -> bool:
        """Return whether the value is code."""
        if isinstance(value, types.FunctionType):
            self._visit_function(value, path, None)
        elif isinstance(value, type):
            self.visit_class(value, path, constructs=True)
        elif isinstance(value, types.ModuleType):
            self._visit_module(value, path)
        elif isinstance(value, types.MethodType):
            self._visit_method(value, path)
        elif type(value) is functools.partial:
            self._visit_partial(value, path)
        elif isinstance(value, _CACHE_WRAPPER | staticmethod | classmethod):
            self._found.has_caches |= isinstance(value, _CACHE_WRAPPER)
            self._visit(value.__wrapped__, path, None)
        elif isinstance(value, _COMPILED):
            self._found.put(path, str(getattr(value, "__qualname__", value.__name__)))
            self._visit(getattr(value, "__self__", None), f"{path}.__self__", None)
        else:
            return False
        return True

    def _visit_module(self, module: types.ModuleType, path: str) -> None:
        if libraries.is_installed(module.__name__):
            self._found.put(path, f"{module.__name__} {libraries.release(module.__name__)}")
        elif self._is_first(module):
            for name in sorted(name for name in vars(module) if not name.startswith("__")):
                self._visit_item(vars(module), name, f"{path}.{name}", None)
            self._visit_compiled_module(module, path)

    def _visit_compiled_module(self, module: types.ModuleType, path: str) -> None:
        if (file := vars(module).get("__file__") or "").endswith(".so"):
            self._found.put(f"the file of {path}", files.stamp(os.stat(file)))

    def _visit_method(self, method: types.MethodType, path: str) -> None:
        function, target = method.__func__, method.__self__
        holder = None
        if isinstance(function, types.FunctionType) and not libraries.is_of_a_library(function):
            owner = target if isinstance(target, type) else type(target)
            self._visit_function(function, path, owner)
            holder = self_of(owner)
        else:
            self._visit(function, path, None)
        self._usage.all.attributes.add(method.__name__)
        self._visit(target, f"{path}.__self__", holder)

    def _visit_partial(self, partial: "functools.partial[Any]", path: str) -> None:
        function, names = partial.func, tuple[str, ...]()
        self._visit(function, path, None)
        code = function.__code__ if isinstance(function, types.FunctionType) else None
        if code is not None and not libraries.is_of_a_library(function):  # type: ignore[arg-type]
            names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        positional = names[: code.co_argcount] if code else ()
        given = [
            (positional[n] if n < len(positional) else str(n), value)
            for n, value in enumerate(partial.args)
        ]
        for name, value in (*given, *sorted(partial.keywords.items())):
            holder = instructions.local(code, name) if code and name in names else None
            self._visit(value, f"{path}.{name}", holder)

    def _visit_function(self, function: types.FunctionType, path: str, owner: type | None) -> None:
        code, module = function.__code__, function.__globals__.get("__name__", "")
        is_own = not libraries.is_installed(module)
        if is_own:
            self._usage.add(code, owner, is_own=True)
        self._found.put(path, f"{code.co_name} #{instructions.digest(code)}")
        if not self._is_first(function):
            return
        if is_own:
            self._visit_globals(function)
        else:
            self._visit_library(module, [function])
            if _is_exported(function):
                return
        for name, value in _captured(function):
            holder = instructions.local(code, name) if is_own else None
            self._visit(value, f"{path}.{name}", holder)
        for cell in function.__closure__ or ():
            self._found.detector.result(functools.partial(_id_in, cell))

    def _visit_library(self, module: str, functions: list[types.FunctionType]) -> None:
        self._found.parts[f"the library {module}"] = libraries.release(module)
        for name, value in libraries.settings(functions):
            if self._is_first(None, name):
                self._visit(value, name, None)

    def _visit_globals(self, function: types.FunctionType) -> None:
        space, reads = function.__globals__, bytecode.reads_of(function.__code__)
        for name in sorted(reads.variables):
            if name in space:
                if self._is_first(space, name):
                    self._visit_item(space, name, name, name)
            elif name in _RUN_ANY_CODE:
                self._found.doubts.append(
                    f"{function.__qualname__} calls {name}(), which may read anything"
                )
        if "import_module" in reads.attributes | reads.variables:
            self._found.doubts.append(f"{function.__qualname__} imports a module by its name")
        for name, level in sorted(reads.imports):
            name = importlib.util.resolve_name("." * level + name, space.get("__package__"))
            self._visit_import(name, reads.attributes)

    def _visit_import(self, name: str, attributes: set[str]) -> None:
        """An import inside a function may or may not have run."""
        top = name.partition(".")[0]
        spec = None if top in sys.modules else importlib.util.find_spec(top)
        is_missing = top not in sys.modules and spec is None
        is_library = spec is not None and (
            top in sys.stdlib_module_names or libraries.is_installed_path(spec.origin or "")
        )
        if is_missing or is_library or (top in sys.modules and libraries.is_installed(top)):
            return
        if name not in sys.modules:
            self._found.doubts.append(f"the module {name} is imported only as samples are read")
            return
        space = vars(sys.modules[name])
        if self._usage.computes_names:
            attributes = {name for name in space if not name.startswith("__")}
        for attribute in sorted(attributes & space.keys()):
            if self._is_first(space, attribute, "imported"):
                self._visit_item(space, attribute, f"{name}.{attribute}", None)

    def reads_by_name(self, kind: type) -> bool:
        """Tell whether a member counts only if some code names it, as for a dataset."""
        is_hugging_face = any(libraries.package_of(base) == "datasets" for base in kind.__mro__)
        is_own = not any(libraries.is_installed(base.__module__) for base in kind.__mro__[:-1])
        is_indexed = hasattr(kind, "__getitem__") and hasattr(kind, "__len__")
        return (objects.is_dataset(kind) and not is_hugging_face) or (is_own and is_indexed)

    def read_by_libraries(self, kind: type) -> set[str]:
        """Return the attributes that inherited library methods read. The walk skips those."""
        is_own = not libraries.is_installed(kind.__module__)
        return _library_reads(kind) if is_own and not self.reads_by_name(kind) else set()

    def visit_class(self, kind: type, path: str, constructs: bool) -> None:
        self._found.put(path, kind.__qualname__)
        if not self._is_first(kind, constructs):
            return
        for base in kind.__mro__[:-1]:
            if libraries.is_installed(base.__module__):
                self._visit_library_class(base)
            else:
                self._found.classes.setdefault(base.__qualname__, base)
        if not constructs and not libraries.is_installed(kind.__module__):
            self.kinds_in_use[kind] = None
        by_name = self.reads_by_name(kind) and not constructs
        names = {
            name for base in kind.__mro__[:-1] for name in vars(base)
        } - objects.IGNORED_MEMBERS
        names |= {"__init__", "__post_init__", "__new__"} if constructs else set()
        for name in sorted(names, key=lambda name: (not name.startswith("__"), name)):
            is_read = name.startswith("__") or name in self._usage.all.attributes
            if (
                not by_name
                or is_read
                or self._usage.escapes(self_of(kind))
                or self._usage.computes_names
            ):
                self._visit_member(kind, name, scans_libraries=by_name)

    def _visit_library_class(self, kind: type) -> None:
        if not self._is_first(kind, "library"):
            return
        functions = []
        for name, member in sorted(vars(kind).items()):
            for function in objects.functions_in(member):
                if libraries.is_of_a_library(function):
                    functions.append(function)
                elif name not in objects.IGNORED_MEMBERS:
                    self._visit_function(function, f"{kind.__name__}.{name}", None)
            if not name.startswith("_") and libraries.is_plain(member):
                self._visit(member, f"{kind.__name__}.{name}", None)
        self._visit_library(kind.__module__, functions)

    def _visit_member(self, kind: type, name: str, scans_libraries: bool = False) -> None:
        for base, member in objects.definitions(kind, name):
            path, functions = f"{base.__name__}.{name}", list(objects.functions_in(member))
            owner = None if isinstance(member, staticmethod) else kind
            if libraries.is_installed(base.__module__):
                # Dataset.__add__ only wraps its operands.
                for function in functions if scans_libraries and name != "__add__" else ():
                    self._usage.add(_unwrapped(function).__code__, owner, is_own=False)
            elif functions:
                for function in functions:
                    self._visit_function(function, path, owner)
            elif not _is_a_slot(member) and self._is_first(base, name):
                is_known = not self._usage.escapes(self_of(kind))
                is_known &= name not in self.read_by_libraries(kind)
                self._visit_item(vars(base), name, path, f".{name}" if is_known else None)

    def resolve(self, value: Any, names: set[str]) -> list[ResolvedName] | None:
        """Look the names up on the value. Return None if one of them may read the whole value."""
        kind = value if isinstance(value, type) else type(value)
        entries, todo, seen = [], sorted(names), set(names)
        for name in todo:
            if (entry := _look_up(value, kind, name)) is None:
                return None
            entries.append(entry)
            if entry.value is _METHOD:
                for _, member in objects.definitions(kind, name):
                    for function in objects.functions_in(member):
                        owner = None if isinstance(member, staticmethod) else kind
                        self._usage.add(function.__code__, owner, is_own=True)
                if (more := self._usage.entries(self_of(kind))) is None:
                    return None
                todo += sorted(more - seen)
                seen |= more
        return sorted(entries, key=lambda entry: entry.name)

    def visit_entries(self, value: Any, entries: list[ResolvedName], path: str) -> None:
        kind = value if isinstance(value, type) else type(value)
        if isinstance(value, types.ModuleType):
            if libraries.is_installed(value.__name__):
                self._visit_module(value, path)
            else:
                self._visit_compiled_module(value, path)
        else:
            self._found.put(path, kind.__qualname__)
            if value is not kind and not libraries.is_installed(kind.__module__):
                self.kinds_in_use[kind] = None
        for name, container, found in entries:
            if found is _METHOD:
                self._visit_member(kind, name)
            elif container is not None:
                self._visit_item(container, name, f"{path}.{name}", f".{name}")
            elif found is not _MISSING:
                self._visit(found, f"{path}.{name}", f".{name}")


_METHOD, _MISSING = object(), object()


def _look_up(value: Any, kind: type, name: str) -> ResolvedName | None:
    if name.startswith("["):
        name = name[1:]
        if not isinstance(value, Mapping) or not libraries.is_installed(
            _definer(kind, "__getitem__")
        ):
            return None
        if name not in value:
            return None if hasattr(value, "__missing__") else ResolvedName(name, None, _MISSING)
        return ResolvedName(name, value if isinstance(value, dict) else None, value[name])
    members = objects.definitions(kind, name)
    stored = {} if isinstance(value, type) else objects.instance_dict(value)
    is_computed = bool(members) and hasattr(type(members[0][1]), "__get__")
    if name in stored and not (is_computed and hasattr(type(members[0][1]), "__set__")):
        return ResolvedName(name, stored, stored[name])
    if members and not is_computed:
        return ResolvedName(name, vars(members[0][0]), members[0][1])
    is_own = [not libraries.is_installed(base.__module__) for base, _ in members]
    if members and all(is_own) and any(objects.functions_in(members[0][1])):
        return ResolvedName(name, None, _METHOD)
    if any(is_own) and not _is_a_slot(members[0][1]):
        return None
    found = getattr(value, name, _MISSING)
    is_method = callable(found) and not isinstance(value, types.ModuleType)
    return None if is_method or name.startswith("__") else ResolvedName(name, None, found)


def _definer(kind: type, name: str) -> str:
    return objects.definitions(kind, name)[0][0].__module__


def _is_a_slot(member: object) -> bool:
    kinds = types.MemberDescriptorType | types.GetSetDescriptorType
    return isinstance(member, kinds) or type(member).__name__ == "_tuplegetter"


@functools.lru_cache(maxsize=1024)
def library_names(kind: type) -> set[str]:
    """Return all names in the methods that a class has from libraries."""
    return libraries.names_in(_library_methods(kind))


@functools.lru_cache(maxsize=1024)
def _library_reads(kind: type) -> set[str]:
    codes = (method.__code__ for method in _library_methods(kind))
    return {name[1:] for code in codes for name in changes_of(code).consulted if name[0] == "."}


def _library_methods(kind: type) -> list[types.FunctionType]:
    bases = (base for base in kind.__mro__ if libraries.is_installed(base.__module__))
    members = (member for base in bases for member in vars(base).values())
    return [_unwrapped(method) for each in members for method in objects.functions_in(each)]


def _unwrapped(function: types.FunctionType) -> types.FunctionType:
    inner = vars(function).get("__wrapped__")
    return _unwrapped(inner) if isinstance(inner, types.FunctionType) else function


def _is_exported(function: types.FunctionType) -> bool:
    """Tell whether a library exports it by name. Its closure then holds nothing of the user's."""
    if not libraries.is_installed(function.__module__):
        return False
    found: Any = sys.modules.get(function.__module__)
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is function


def _captured(function: types.FunctionType) -> list[tuple[str, object]]:
    """Return its closure, its defaults and its attributes."""
    code, defaults = function.__code__, function.__defaults__ or ()
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    found = [
        (name, cell.cell_contents) for name, cell in cells if name != "__class__" and _id_in(cell)
    ]
    parameters = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
    found += zip(parameters, defaults, strict=False)
    found += sorted((function.__kwdefaults__ or {}).items())
    return found + sorted(item for item in vars(function).items() if not item[0].startswith("__"))


def _id_in(cell: types.CellType) -> int:
    try:
        return id(cell.cell_contents)
    except ValueError:
        return 0
