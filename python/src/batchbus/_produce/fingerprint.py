"""Tells whether two callers of share() bring the same data. It is best effort."""

import contextlib
import functools
import hashlib
import importlib
import itertools
import json
import random
import re
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from batchbus._errors import Error
from batchbus._produce import loaders
from batchbus._produce.capture import NEEDS_A_PRODUCER
from batchbus._produce.forking import Answer, ask_child
from batchbus._produce.indexed import fetch

_SAMPLES = 3
_MAX_PARTS = 12  # Of a sample.
_MAX_DEPTH = 6
_REDRAWS = 8
_TIMEOUT_S = 20
_MAX_TEXT = 1500
_SAMPLE = "sample "
_TRANSFORMS = ("transform", "transforms", "target_transform")


class Fingerprint:
    """Named texts. Samples are read in a child, so that this process opens and seeds nothing."""

    def __init__(self, loader: Any, given: str | None) -> None:
        self._loader = loader
        for path, owned in _attributes(_datasets(loader)):
            if _is_on_gpu(owned):
                raise Error(f"the loader's {path} is on the GPU. {NEEDS_A_PRODUCER}")
        probed = self._probe(draws=1 if given is None else 0)
        self.batch_class: list[str] | None = probed.get("class")
        self.parts = {"fingerprint": _short(given)} if given is not None else _outward(loader)
        self.parts |= probed.get("parts", {})

    def differences(self, theirs: Mapping[str, str]) -> list[str]:
        ours = self.parts
        if ours["fingerprint"] != theirs["fingerprint"]:
            names = ["fingerprint"]
        else:
            names = [name for name in ours if theirs.get(name, ours[name]) != ours[name]]
        if names and all(name.startswith(_SAMPLE) for name in names):
            steady = self._probe(_REDRAWS).get("parts", {})
            names = [name for name in names if steady.get(name) == ours[name]]
        return [f"{name}: {theirs[name]} there, {ours[name]} here" for name in names]

    def _probe(self, draws: int) -> dict[str, Any]:
        if not loaders.is_data_loader(self._loader):
            return {}
        work = functools.partial(_examine, self._loader, draws)
        return ask_child(work, detached=False, timeout_s=_TIMEOUT_S) or {}


def _outward(loader: Any) -> dict[str, str]:
    """Describe what shows without reading a sample."""
    datasets = _datasets(loader)
    parts = {
        "fingerprint": "automatic",
        "type": " of ".join(_name(dataset) for dataset in datasets[:_MAX_PARTS]),
    }
    if loaders.is_data_loader(loader):
        sampler = loaders.batching(loader)[0]
        indices, shuffled = loaders.selection(sampler)
        subsets = [vars(d)["indices"] for d in datasets if "indices" in getattr(d, "__dict__", ())]
        subsets += [indices] if isinstance(indices, list) else []
        parts |= {
            "length": str(loaders.length(loader.dataset) or "unknown"),
            "subset": ", ".join(map(_summary, subsets)) or "none",
            "order": ("shuffled" if shuffled else "in order") if indices else _name(sampler),
            "collate_fn": _name(loader.collate_fn),
        }
        if hasattr(sampler, "weights"):
            parts["order"] += f" of {len(sampler)} by {_summary(sampler.weights)}"
    elif isinstance(loader, list | tuple):
        parts["length"] = str(len(loader))
        parts |= dict(itertools.islice(_leaves(loader[:1], _SAMPLE + "batches"), _MAX_PARTS))
    owned = [(path, step) for path, step in _attributes(datasets) if path.endswith(_TRANSFORMS)]
    spelled = "; ".join(f"{path}={_spell(step)}" for path, step in owned if step is not None)
    parts["transforms"] = _short(spelled or "none")
    return parts


def _datasets(loader: Any) -> list[Any]:
    """Return the dataset, and those that it wraps."""
    found = [loader.dataset if loaders.is_data_loader(loader) else loader]
    for dataset in found:
        own = getattr(dataset, "__dict__", {})
        inner = [own["dataset"]] if "dataset" in own else own.get("datasets")
        if isinstance(inner, list | tuple) and len(found) < _MAX_PARTS:
            found += inner[:_MAX_PARTS]
    return found


def _attributes(datasets: list[Any]) -> Iterator[tuple[str, Any]]:
    for dataset in datasets:
        yield from getattr(dataset, "__dict__", {}).items()


def _is_on_gpu(value: Any) -> bool:
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    tensors = value[:_MAX_PARTS] if isinstance(value, list | tuple) else [value]
    tensors = value.parameters() if isinstance(value, torch.nn.Module) else tensors
    return any(isinstance(tensor, torch.Tensor) and tensor.is_cuda for tensor in tensors)


def _examine(loader: Any, draws: int, answer: Answer) -> None:
    """Answer with the parts of some samples that come out the same in each of the draws."""
    found: dict[str, Any] = {}
    with contextlib.suppress(Exception):  # If it matters, the stream will report it.
        drawn = [_draw(loader.dataset, _SAMPLES) for _ in range(draws)]
        views = [
            dict(part for path, s in d for part in itertools.islice(_leaves(s, path), _MAX_PARTS))
            for d in drawn
        ]
        found["parts"] = {
            path: text
            for path, text in (views[0].items() if views else ())
            if all(view.get(path) == text for view in views)
        }
        if loader.batch_sampler is not None:
            samples = drawn[0] if drawn else _draw(loader.dataset, 1)
            batch = loader.collate_fn([samples[0][1]])
            if isinstance(batch, Mapping):
                found["class"] = [type(batch).__module__, type(batch).__qualname__]
    answer(found)


def _draw(dataset: Any, count: int) -> list[tuple[str, Any]]:
    torch = importlib.import_module("torch")
    random.seed(0)
    np.random.seed(0)
    torch.default_generator.manual_seed(0)
    if isinstance(dataset, torch.utils.data.IterableDataset):
        return [(f"{_SAMPLE}{i}", sample) for i, sample in zip(range(count), dataset, strict=False)]
    last = len(dataset) - 1
    indices = sorted({0, last // 2, last})[:count]
    return [(f"{_SAMPLE}{index}", fetch(dataset, [index])[0]) for index in indices]


def _leaves(value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping | list | tuple) and depth < _MAX_DEPTH:
        for key, child in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _leaves(child, f"{path}[{key!r}]", depth + 1)
    elif value is None or isinstance(value, int | float | str | bytes):
        yield path, _short(repr(value), 80)
    elif hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        yield path, _summary(value)


def _summary(values: Any) -> str:
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if "bfloat16" in str(values.dtype) else values
    array = np.asarray(values)
    data = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
    return f"{array.dtype}{list(array.shape)} #{hashlib.sha256(data).hexdigest()[:8]}"


def _name(thing: Any) -> str:
    thing = thing.func if isinstance(thing, functools.partial) else thing
    return str(getattr(thing, "__name__", type(thing).__name__))


def _spell(step: Any, depth: int = 0) -> str:
    """Describe a transform without anything that differs between processes."""
    if depth == _MAX_DEPTH:
        return _name(step)
    if isinstance(step, list | tuple):
        return f"[{', '.join(_spell(item, depth + 1) for item in step[:100])}]"
    if isinstance(step, types.FunctionType):
        code = step.__code__
        constants = [c for c in code.co_consts if isinstance(c, int | float | str | tuple)]
        text = json.dumps([code.co_code.hex(), code.co_names, repr(constants)])
        return f"{step.__name__} #{hashlib.sha256(text.encode()).hexdigest()[:8]}"
    own = getattr(step, "__dict__", {})
    if inner := own.get("transforms", own.get("lambd")):
        return f"{_name(step)}({_spell(inner, depth + 1)})"
    if not any("__repr__" in vars(kind) for kind in type(step).__mro__[:-1]):
        simple = {k: v for k, v in own.items() if isinstance(v, int | float | str | tuple)}
        text = f"{_name(step)}{ {k: v for k, v in simple.items() if k[0] != '_'} or '' }"
    else:
        text = repr(step)
    return re.sub(r" at 0x[0-9a-fA-F]+|(?<=\s)\s+", "", text).replace("\n", " ")


def _short(text: str, most: int = _MAX_TEXT) -> str:
    text = text.replace("\0", "\\0").encode(errors="backslashreplace").decode()
    if len(text) <= most:
        return text
    return f"{text[:most]}... #{hashlib.sha256(text.encode()).hexdigest()[:8]}"
