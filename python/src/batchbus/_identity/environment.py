"""What a loader depends on outside its process's objects: files, variables and the rank."""

import os
import re

from batchbus._identity import files
from batchbus._identity.bytecode import Reads
from batchbus._identity.report import Identity, describe_value

_ASK_FOR_THE_RANK = {"get_rank", "get_world_size", "PartialState", "get_node_local_rank"}
_ASK_FOR_A_VARIABLE = {"environ", "getenv"}
_IN_A_COMMAND = re.compile(r"\$\{?(\w+)")  # A shell expands it, as in webdataset's "pipe:".


def describe(
    found: Identity, held: list[tuple[str, str, str | None]], own: Reads, rank: str
) -> None:
    """Each entry of `held` is the path, value and holder of a string in the loader's objects."""
    texts = held + [(describe_value("", text), text, text) for text in sorted(own.texts)]
    names = own.attributes | own.variables
    _describe_files(
        found, [(path, text) for path, text, holder in texts if holder not in own.written]
    )
    variables = {name for _, text, _ in texts for name in _IN_A_COMMAND.findall(text[:4096])}
    variables |= {text for _, text, _ in texts if names & _ASK_FOR_A_VARIABLE}
    for name in sorted(variables & os.environ.keys()):
        found.put(f"${name}", describe_value(name, os.environ[name]))
    if names & _ASK_FOR_THE_RANK:
        found.put("rank", rank)
    if "hash" in own.variables:
        found.put("PYTHONHASHSEED", str(hash("a text")))


def _describe_files(found: Identity, texts: list[tuple[str, str]]) -> None:
    paths = files.PathDescriber()
    for path, text in texts:
        if described := paths.describe(text):
            found.put(f"the file of {path}", described)
