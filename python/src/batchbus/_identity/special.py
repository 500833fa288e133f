"""Describes objects whose attributes are not their state: compiled ones, and some libraries'."""

import collections.abc
import dataclasses
import io
import json
import mmap
import os
import re
import sys
import types
import weakref
from typing import Any

import numpy as np

from batchbus._identity import contents, files, libraries, objects

# Dicts that a library fills from a set, so that their order differs between processes.
UNORDERED = ("._key2func", "._special_tokens_map", ".init_kwargs")
_HOLD_SETTINGS = {"argparse", "absl", "wandb", "ml_collections"}
_HOLD_SETTINGS |= {"accelerate", "lightning", "pytorch_lightning"}
_LOADER_TUNING = {"prefetch_factor", "pin_memory", "pin_memory_device", "timeout", "_iterator"}
_LOADER_TUNING |= {"_DataLoader__multiprocessing_context", "_IterableDataset_len_called"}


class InjectedAttribute:
    """An attribute that Batchbus has set on one of the user's objects. The walk skips it."""


def text_for(value: Any) -> str | None:
    """Return a text that describes the value completely; None if it must be walked."""
    kind = type(value)
    if libraries.is_lock_or_logger(kind) or kind is object or value is os.environ:
        return kind.__name__
    if objects.is_generator(value) and objects.is_a_global_generator(value):
        return "the global generator"
    if isinstance(value, np.generic | np.dtype | np.ufunc) or kind.__module__ == "typing":
        return repr(value)
    if isinstance(value, re.Pattern):
        return contents.short(ascii((value.pattern, value.flags)).encode())
    if libraries.package_of(kind) == "torch" and kind.__name__ in ("dtype", "device", "layout"):
        return repr(value)
    if kind.__name__ == "_ArrayFunctionDispatcher":
        return f"{value.__module__}.{value.__name__}"
    return None


def state_of(value: Any, path: str) -> dict[str, Any] | None:
    """Return the values that make up a known library object's state; None for other objects."""
    kind = type(value)
    name = f"{libraries.package_of(kind)}.{kind.__name__}"
    if name == "tokenizers.Tokenizer":
        return {"json": _tokenizer_text(value, path)}
    if name == "datasets.MemoryMappedTable" and value.nbytes > contents.MAX_READ_BYTES:
        buffers = (b for column in value.table.columns for b in column.chunk(0).buffers() if b)
        mapped = files.mapping_at(next(buffers).address)[1]
        return (
            {"table": value.table} if mapped is None else {"file": mapped, "replays": value.replays}
        )
    if name in ("datasets.MemoryMappedTable", "datasets.InMemoryTable"):
        return {"table": value.table}
    if name == "datasets.ConcatenationTable":
        return {"blocks": value.blocks}
    if name in ("omegaconf.DictConfig", "omegaconf.ListConfig"):
        return {"values": sys.modules["omegaconf"].OmegaConf.to_container(value, resolve=True)}
    if name == "webdataset.WebDataset":
        return _state_of_a_webdataset(value)
    if name == "transformers.DataCollatorForSeq2Seq" and value.model is not None:
        model = getattr(value.model, "module", value.model)  # It only shifts the labels.
        return objects.attributes(value) | {"model": (type(model).__name__, model.config.to_dict())}
    if name == "numpy.NpzFile":
        return {"file": value.zip.fp}
    if name.startswith("numba.") and hasattr(value, "py_func"):
        return {"function": value.py_func}
    return (
        _state_of_a_table(value, name)
        or _state_of_an_image(value, name)
        or _state_of_a_builtin(value)
    )


def _state_of_a_webdataset(dataset: Any) -> dict[str, Any] | None:
    """Leave out the random seed of its shard shuffle, which matters only if shards are sliced."""
    functions = [getattr(getattr(stage, "f", None), "__name__", "") for stage in dataset.pipeline]
    if any("slice" in name for name in functions):
        return None
    stages = list(dataset.pipeline)
    for number, stage in enumerate(stages):
        if functions[number] == "_shuffle" and stage.kw == {"seed": dataset.seed}:
            stages[number] = (stage.f, stage.args)
    return objects.attributes(dataset) | {"seed": None, "pipeline": stages}


def _state_of_a_table(value: Any, name: str) -> dict[str, Any] | None:
    if name == "pandas.DataFrame":
        columns = [value.iloc[:, number] for number in range(value.shape[1])]
        return {"index": value.index, "names": value.columns, "columns": columns}
    if name.startswith("pandas.") and hasattr(value, "to_numpy") and hasattr(value, "dtype"):
        index = value.index if name == "pandas.Series" else None
        categories = getattr(value.dtype, "categories", None)
        form = {"name": getattr(value, "name", None), "dtype": str(value.dtype)}
        return form | {"index": index, "categories": categories, "values": value.to_numpy()}
    return None


def _state_of_a_builtin(value: Any) -> dict[str, Any] | None:
    if libraries.package_of(type(value)) == "multiprocessing" and hasattr(value, "get_obj"):
        return {"value": value.get_obj()}
    if isinstance(value, weakref.ReferenceType):
        return {"target": value()}
    if isinstance(value, types.MappingProxyType):
        return {"items": dict(value)}
    if isinstance(value, collections.abc.MappingView):
        return {"items": list(value)}  # type: ignore[call-overload]
    if type(value) is io.BytesIO or type(value) is io.StringIO:
        return {"value": value.getvalue()}
    data = sys.modules.get("torch.utils.data")
    if data is not None and data.DataLoader in type(value).__mro__:
        own = objects.attributes(value)
        return {
            k: v for k, v in sorted(own.items()) if k not in _LOADER_TUNING and "__pl_" not in k
        }
    return None


def _tokenizer_text(tokenizer: Any, path: str) -> bytes:
    """Transformers sets its padding and truncation anew for each call, and leaves them there."""
    state = json.loads(tokenizer.to_str())
    if path.endswith("._tokenizer"):
        state["padding"] = state["truncation"] = None
    return json.dumps(state, sort_keys=True).encode()


def _state_of_an_image(value: Any, name: str) -> dict[str, Any] | None:
    image = sys.modules.get("PIL.Image")
    if image is not None and isinstance(value, image.Image):
        if getattr(value, "tile", None):  # It has not been read yet.
            return {"file": value.fp, "frame": value.tell()}
        pixels = {"pixels": value.tobytes(), "palette": value.getpalette()}
        return pixels | {"mode": value.mode, "size": value.size, "info": value.info}
    if name == "PIL.FreeTypeFont":
        return {"state": value.__getstate__()}
    if name == "cv2.CLAHE":
        return {"limit": value.getClipLimit(), "tiles": value.getTilesGridSize()}
    return None


def reduced(value: Any) -> dict[str, object]:
    parts = value.__reduce_ex__(5)
    if isinstance(parts, str):
        return {"name": parts}
    rest = (*parts[1:3], *(each and list(each) for each in parts[3:5]))
    named = dict(zip(("arguments", "state", "items", "pairs"), rest, strict=False))
    return named | {"maker": getattr(parts[0], "__qualname__", "")}


def may_be_a_config(value: Any) -> bool:
    kind = type(value)
    if isinstance(value, types.ModuleType | types.SimpleNamespace):
        return True
    if isinstance(value, type):
        return not libraries.is_installed(value.__module__)
    if value is os.environ or objects.is_dataset(kind) or libraries.has_external_state(kind):
        return False
    if isinstance(value, collections.abc.Mapping) or dataclasses.is_dataclass(kind):
        return True
    is_known = libraries.package_of(kind) in _HOLD_SETTINGS
    is_model = any(libraries.package_of(base) == "pydantic" for base in kind.__mro__)
    is_own = not libraries.is_installed(kind.__module__) and objects.is_python_class(kind)
    return is_known or is_model or is_own


def is_dataset_or_callable(value: object) -> bool:
    """Such values are walked one by one, even in a long container."""
    return callable(value) or objects.is_dataset(type(value))


def is_used_up_by_reading(value: object) -> bool:
    is_iterator = isinstance(value, collections.abc.Iterator) and not isinstance(value, io.IOBase)
    return is_iterator and not objects.is_python_class(type(value))


def position(file: Any) -> str:
    """Describe an open file's offset, since an iterable may continue reading from there."""
    is_open = isinstance(file, io.IOBase) and not file.closed and file.readable()
    return f", at {file.tell()}" if is_open and file.seekable() else ""


def is_in_shared_memory(value: Any, array: Any) -> bool:
    if not array.nbytes:
        return False
    if contents.is_tensor(value):
        return bool(value.is_shared())
    base = array
    while isinstance(base, np.ndarray) and base.base is not None:
        base = base.base
    kinds = (mmap.mmap, memoryview, *contents.C_DATA)
    if contents.is_tensor(base):
        return bool(base.is_shared())
    return isinstance(base, kinds) and files.mapping_at(array.ctypes.data) == ("rw-s", None)
