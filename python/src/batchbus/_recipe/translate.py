"""Turns the recipe that load() was given into the server's options."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from batchbus._errors import OptionError
from batchbus._recipe import transforms

BUILT_IN = ("imagenet-train", "imagenet-eval", "cifar-train", "cifar-eval")

_MAX_BYTES = 64 << 10


class TranslatedRecipe(NamedTuple):
    server_options: dict[str, object]
    consumer_options: dict[str, Any]


def translate_recipe(recipe: object) -> TranslatedRecipe:
    if recipe is None:
        return TranslatedRecipe({}, {})
    if isinstance(recipe, str | os.PathLike):
        return _name_or_file(os.fspath(recipe))
    consumer_options: dict[str, Any] = {}
    lines = []
    for name, given in (recipe if isinstance(recipe, Mapping) else {"image": recipe}).items():
        field = given if name == "version" else _field(given, consumer_options)
        lines.append(f"{_toml(str(name))} = {_toml(field)}")
    text = "\n".join(lines)
    if len(text) > _MAX_BYTES // 4:
        raise OptionError(f"the recipe has over {_MAX_BYTES // 4} characters. Shorten it")
    return TranslatedRecipe({"recipe-text": text}, consumer_options)


def _name_or_file(name: str) -> TranslatedRecipe:
    """The server has another working folder."""
    file = os.path.abspath(os.path.expanduser(name))
    return TranslatedRecipe(
        {"recipe": name if name in BUILT_IN or not os.path.isfile(file) else file}, {}
    )


def _field(given: object, consumer_options: dict[str, Any]) -> dict[str, object]:
    field = dict(given) if isinstance(given, Mapping) else {"steps": given}
    steps = field.get("steps")
    if not isinstance(steps, list | tuple) and not transforms.is_compose(steps):
        raise OptionError(
            "the recipe must be a name such as 'imagenet-train', a file, a list of steps, a "
            f"torchvision Compose, or a dict of fields with such steps, not {given!r}"
        )
    translator = transforms.TransformTranslator()
    field["steps"] = translator.translate(steps)
    consumer_options |= translator.consumer_options
    if dtype := field.pop("dtype", translator.dtype):
        field["dtype"] = dtype_name(dtype)
    return field


def dtype_name(dtype: object) -> str:
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def _toml(value: Any, key: str = "") -> str:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        if key == "model":  # The server has another working folder.
            text = os.path.abspath(os.path.expanduser(text))
        return json.dumps(text, ensure_ascii=False)
    if isinstance(value, bool | int | float):
        return repr(value).lower()
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, Mapping):
        entries = sorted((str(name), each) for name, each in value.items() if each is not None)
        return f"{{{', '.join(f'{_key(name)} = {_toml(each, name)}' for name, each in entries)}}}"
    raise OptionError(f"the recipe has {value!r}. An option is a number, a text, or a list of them")


def _key(name: str) -> str:
    return name if re.fullmatch(r"\w+", name, re.ASCII) else _toml(name)
