"""Turns the recipe that load() was given into the server's options."""

import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from batchbus._errors import OptionError
from batchbus._recipe import transforms

BUILT_IN = ("imagenet-train", "imagenet-eval", "cifar-train", "cifar-eval")

_MAX_CHARACTERS = 16 << 10


class TranslatedRecipe(NamedTuple):
    server_options: dict[str, object]
    consumer_options: dict[str, Any]


def translate_recipe(recipe: object) -> TranslatedRecipe:
    if recipe is None:
        return TranslatedRecipe({}, {})
    if isinstance(recipe, str | os.PathLike):
        return _name_or_file(os.fspath(recipe))
    consumer_options: dict[str, Any] = {}
    fields = {
        name: given if name == "version" else _field(given, consumer_options)
        for name, given in (recipe if isinstance(recipe, Mapping) else {"image": recipe}).items()
    }
    text = json.dumps(_plain(fields), ensure_ascii=False)
    if len(text) > _MAX_CHARACTERS:
        raise OptionError(f"the recipe has over {_MAX_CHARACTERS} characters. Shorten it")
    return TranslatedRecipe({"recipe-json": text}, consumer_options)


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
