"""Turns the recipe that load() was given into the server's options."""

import contextlib
import json
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from batchbus._client import rank_detection
from batchbus._client.options import Options
from batchbus._errors import OptionError
from batchbus._recipe import splitting, transforms
from batchbus._recipe.classes import is_compose
from batchbus._steps.starter import HostStarter

BUILT_IN = ("imagenet-train", "imagenet-eval", "cifar-train", "cifar-eval")

_MAX_CHARACTERS = 16 << 10


class TranslatedRecipe(NamedTuple):
    server_options: dict[str, object]
    consumer_options: dict[str, Any]
    # A server of the recipe must start within this, so that it finds the Python steps' host.
    running_steps: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext


def translate_recipe(recipe: object, options: Options | None = None) -> TranslatedRecipe:
    """The consumer's options tell whether it is one of several ranks."""
    if recipe is None:
        return TranslatedRecipe({}, {})
    if isinstance(recipe, str | os.PathLike):
        return _name_or_file(os.fspath(recipe))
    consumer_options: dict[str, Any] = {}
    in_python: list[splitting.SplitField] = []
    fields = {
        name: given if name == "version" else _field(name, given, consumer_options, in_python)
        for name, given in (recipe if isinstance(recipe, Mapping) else {"image": recipe}).items()
    }
    calls = [each.call for each in in_python]
    may_draw = any(each.python_step["random"] for each in in_python)
    host = HostStarter(calls, _group(options or {}), may_draw) if calls else None
    if host:
        for number, each in enumerate(in_python):
            each.python_step.update(host=host.name, call=number, groups=host.groups[number])
    text = json.dumps(_plain(fields), ensure_ascii=False)
    if len(text) > _MAX_CHARACTERS:
        raise OptionError(f"the recipe has over {_MAX_CHARACTERS} characters. Shorten it")
    translated = TranslatedRecipe({"recipe-json": text}, consumer_options)
    return translated._replace(running_steps=host.running) if host else translated


def _group(options: Options) -> str:
    if (name := options.get("group")) is not None:
        return name
    return "" if options.get("distributed") is False else rank_detection.detect(True).name


def _name_or_file(name: str) -> TranslatedRecipe:
    """The server has another working folder."""
    file = os.path.abspath(os.path.expanduser(name))
    return TranslatedRecipe(
        {"recipe": name if name in BUILT_IN or not os.path.isfile(file) else file}, {}
    )


def _field(
    name: str,
    given: object,
    consumer_options: dict[str, Any],
    in_python: list[splitting.SplitField],
) -> dict[str, object]:
    field = dict(given) if isinstance(given, Mapping) else {"steps": given}
    steps = field.get("steps")
    if callable(steps) and not is_compose(steps):
        steps = field["steps"] = [steps]
    if not isinstance(steps, list | tuple) and not is_compose(steps):
        raise OptionError(
            "the recipe must be a name such as 'imagenet-train', a file, a list of steps, a "
            f"torchvision Compose, a function, or a dict of fields with such steps, not {given!r}"
        )
    translator = transforms.TransformTranslator()
    if split := splitting.split(name, field):
        in_python.append(split)
    field["steps"] = split.steps if split else translator.translate(steps)
    consumer_options |= (split or translator).consumer_options
    if translator.ignore_index is not None:
        field.setdefault("ignore_index", translator.ignore_index)
    if dtype := field.pop("dtype", translator.dtype):
        field["dtype"] = dtype_name(dtype)
    return field


def dtype_name(dtype: object) -> str:
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def _plain(value: Any, key: str = "") -> object:
    """Return the value in the types that JSON has."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        # The server has another working folder.
        return os.path.abspath(os.path.expanduser(text)) if key == "model" else text
    if isinstance(value, bool | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, Mapping):
        return {str(name): _plain(each, name) for name, each in value.items() if each is not None}
    raise OptionError(f"the recipe has {value!r}. An option is a number, a text, or a list of them")
