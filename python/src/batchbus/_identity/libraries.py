"""Identifies the code of installed libraries by its file and version, and not by its bytecode."""

import contextlib
import csv
import functools
import glob
import hashlib
import os
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

from batchbus._identity import instructions

_STANDARD = os.path.dirname(os.__file__) + os.sep
_MAX_PLAIN_ITEMS = 256
_MAX_FOLLOWED = 2000
# The global settings of these packages are listed in `process_settings`. Any other package may be
# the user's own, so the globals that its functions can reach are compared.
_WELL_KNOWN = sys.stdlib_module_names | {
    *("torch", "torchvision", "torchaudio", "numpy", "pandas", "scipy", "PIL", "cv2", "h5py"),
    *("transformers", "tokenizers", "datasets", "accelerate", "lightning", "pytorch_lightning"),
    *("timm", "albumentations", "webdataset", "pyarrow", "fsspec", "sklearn", "batchbus"),
}
# Attributes that a library's objects keep about their past use, or that differ between processes.
_BOOKKEEPING = {
    "albumentations": {"params", "applied_in_replay", "_last_torch_seed", "_rng_initialized"},
    "datasets": {"_fingerprint", "_state_dict", "_batches", "_offsets", "download_checksums"},
    "transformers": {"deprecation_warnings", "_in_target_context_manager"},
    "pandas": {"_item_cache", "_cache", "_cacher", "_is_copy", "_flags"},
    "sklearn": {"_stop_words_id"},
    "fsspec": {"_pid", "_fs_token_", "_loop", "dircache", "_session", "_s3", "_s3creator"},
}
_LOCKS_AND_LOGGERS = {
    *("_thread.lock", "_thread.RLock", "_thread._local", "threading.Condition"),
    *("threading.Semaphore", "multiprocessing.SemLock", "logging.Logger", "logging.Handler"),
    *("logging.LoggerAdapter", "loguru.Logger", "tqdm.tqdm", "rich.Console"),
}
# The contents of these are in another thread or process, or can be read only once.
_EXTERNAL_STATE = {
    *("multiprocessing.BaseProxy", "multiprocessing.Queue", "multiprocessing.SimpleQueue"),
    *("multiprocessing._ConnectionBase", "multiprocessing.Event", "multiprocessing.SharedMemory"),
    *("queue.Queue", "threading.Thread", "threading.Event", "socket.socket", "subprocess.Popen"),
    *("concurrent.Executor", "ray.ActorHandle"),
}


def package_of(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def base_names(kind: type) -> set[str]:
    """Name the class and each of its bases as PACKAGE.CLASS."""
    return {f"{package_of(base)}.{base.__name__}" for base in kind.__mro__}


def is_lock_or_logger(kind: type) -> bool:
    """Locks and loggers cannot affect a sample."""
    return bool(base_names(kind) & _LOCKS_AND_LOGGERS)


def has_external_state(kind: type) -> bool:
    return bool(base_names(kind) & _EXTERNAL_STATE) or package_of(kind) == "batchbus"


def bookkeeping(kind: type) -> set[str]:
    return {name for base in kind.__mro__ for name in _BOOKKEEPING.get(package_of(base), ())}


def is_installed(module: object) -> bool:
    """Tell, by its name, whether a module is a library's rather than the user's."""
    if not isinstance(module, str) or module in ("__main__", "__mp_main__"):
        return False
    top = module.partition(".")[0]
    found = sys.modules.get(module) or sys.modules.get(top)
    if found is None:
        return top in _WELL_KNOWN or top.startswith("pybind11")
    path = vars(found).get("__file__") or vars(sys.modules.get(top, found)).get("__file__")
    if path is None:
        return top in sys.stdlib_module_names or is_installed_path(*vars(found).get("__path__", ()))
    return top == "batchbus" or is_installed_path(path)


def is_installed_path(path: str = "", *_: str) -> bool:
    return _is_in_an_environment(path) or any(
        path.startswith(folder + os.sep) and path in _installed_files(folder)
        for folder in map(os.path.abspath, sys.path)
    )


def _is_in_an_environment(path: str) -> bool:
    return path.startswith(_STANDARD) or "/site-packages/" in path or "/dist-packages/" in path


@functools.cache
def _installed_files(folder: str) -> set[str]:
    """Return what `pip install --target` has put there. The user's files may lie beside them."""
    files: set[str] = set()
    for record in glob.glob(os.path.join(glob.escape(folder), "*.dist-info", "RECORD")):
        with contextlib.suppress(OSError), open(record, encoding="utf-8", newline="") as rows:
            files.update(os.path.join(folder, row[0]) for row in csv.reader(rows) if row)
    return files


def release(module: str) -> str:
    """Return the version and file digest that identify a module's installed code."""
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names:
        return "standard"
    version = vars(sys.modules.get(top, sys)).get("__version__", "")
    return f"{version} {_digest_of(vars(sys.modules.get(module, sys)).get('__file__'))}"


@functools.cache
def _digest_of(path: str | None) -> str:
    """Cached, because the process keeps running the code that it imported if the file changes."""
    with contextlib.suppress(OSError):
        if path is not None and path.endswith(".py"):
            with open(path, "rb") as file:
                return "#" + hashlib.sha256(file.read()).hexdigest()[:12]
        return str(path and os.path.getsize(path))
    return ""


def names_in(functions: Iterable[types.FunctionType]) -> set[str]:
    codes = (code for each in functions for code in instructions.nested(each.__code__))
    return {name for code in codes for name in code.co_names}


def settings(functions: list[types.FunctionType]) -> Iterator[tuple[str, object]]:
    """Yield the globals of a library's functions that a script may have set or replaced."""
    todo, seen = list(functions), set(functions)
    for function in todo:
        top = _top(function.__globals__)
        for module, name, value in _globals_of(function):
            if isinstance(value, types.FunctionType):
                is_followed = top not in _WELL_KNOWN and _top(value.__globals__) == top
                if not is_of_a_library(value):
                    yield f"{module}.{name}", value
                elif is_followed and value not in seen and len(seen) < _MAX_FOLLOWED:
                    seen.add(value)
                    todo.append(value)
            elif not name.startswith("_"):
                is_its_config = top not in _WELL_KNOWN and package_of(type(value)) == top
                is_a_registry = top in _WELL_KNOWN and isinstance(value, list | dict)
                if (is_plain(value) and not is_a_registry) or (
                    is_its_config and is_plain(getattr(value, "__dict__", value))
                ):
                    yield f"{module}.{name}", value


def _globals_of(function: types.FunctionType) -> Iterator[tuple[str, str, object]]:
    """It also looks into the modules of the same package that the function names."""
    names, spaces = sorted(names_in([function])), [function.__globals__]
    for space in spaces:
        is_near = space is spaces[0] or _top(space) not in _WELL_KNOWN
        for name in filter(space.__contains__, names):
            value = space[name]
            if not isinstance(value, types.ModuleType):
                if is_near or isinstance(value, types.FunctionType):
                    yield space["__name__"], name, value
            elif is_near and _top(vars(value)) == _top(space):
                spaces += [] if any(vars(value) is each for each in spaces) else [vars(value)]


def _top(space: dict[str, Any]) -> str:
    return str(space.get("__name__")).partition(".")[0]


def is_of_a_library(function: types.FunctionType) -> bool:
    return is_installed(function.__globals__.get("__name__"))


def is_plain(value: object, depth: int = 3) -> bool:
    if value is None or type(value) in (bool, int, float, str):
        return True
    namespace = getattr(sys.modules.get("argparse"), "Namespace", types.SimpleNamespace)
    if isinstance(value, (namespace, types.SimpleNamespace)):
        value = vars(value)
    if not (depth and type(value) in (dict, list, tuple)):
        return False
    items: Any = [*value, *value.values()] if isinstance(value, dict) else value
    return len(items) <= _MAX_PLAIN_ITEMS and all(is_plain(each, depth - 1) for each in items)


def _autocast_type(torch: Any) -> object:
    if hasattr(torch, "get_autocast_dtype"):
        return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None
    return torch.get_autocast_cpu_dtype() if torch.is_autocast_cpu_enabled() else None


def process_settings() -> Iterator[tuple[str, object]]:
    """Yield the global settings that differ from their defaults. Importing alone changes none."""
    yield "python", ".".join(map(str, sys.version_info[:2])) + " -O" * sys.flags.optimize
    if (torch := sys.modules.get("torch")) and (dtype := _autocast_type(torch)) is not None:
        yield "torch.autocast", dtype
    collation = vars(sys.modules.get("torch.utils.data._utils.collate", sys))
    for kind, rule in collation.get("default_collate_fn_map", {}).items():
        if not isinstance(rule, types.FunctionType) or not is_of_a_library(rule):
            yield f"default_collate_fn_map[{getattr(kind, '__name__', kind)}]", rule
    for module, name, default in (
        ("torch", "get_default_dtype", "torch.float32"),
        ("torchvision", "get_image_backend", "PIL"),
        ("torchvision.tv_tensors._torch_function_helpers", "_must_return_subclass", "False"),
        ("PIL.ImageFile", "LOAD_TRUNCATED_IMAGES", "False"),
        ("PIL.Image", "MAX_IMAGE_PIXELS", "89478485"),
    ):
        value = vars(sys.modules.get(module, sys)).get(name, default)
        if (text := str(value() if callable(value) else value)) != default:
            yield f"{module}.{name}", text
