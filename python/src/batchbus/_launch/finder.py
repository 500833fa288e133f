"""Finds the running stream that serves what load() was asked for, or starts it.

Only Java knows the options' defaults and the source's version, so the running servers of the
source are asked, and a new server names itself.
"""

import hashlib
import json
import os
import re
import warnings
from collections.abc import Mapping

from batchbus._errors import Error, users_frame
from batchbus._launch import launcher
from batchbus._os import socket_folder
from batchbus._protocol import queries, replies

# What a file says. A server that takes a dead one's place reads that file again.
_FROM_FILES = ("recipe", "model", "weights")
_DIFFERENCES_SHOWN = 3
_FIXED = ", in the fixed order"  # Follows the source in the identity of one node's stream.
# They decide which server a remote name means. Endpoints.java has the same list.
_ENDPOINTS = (
    "HF_ENDPOINT",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_PROFILE",
    "AWS_DEFAULT_PROFILE",
    "AWS_CONFIG_FILE",
)


class StreamFinder:
    def __init__(
        self, spec: Mapping[str, object], token: str | None, locality: bool, batch_size: int
    ) -> None:
        self.spec = {key: _as_utf8(value) for key, value in spec.items()}
        self.token = token
        variables = launcher.environment(None)
        self._endpoints = {name: variables.get(name) for name in _ENDPOINTS}
        self._locality = locality
        self._batch_size = batch_size
        self._first: replies.Welcome | None = None
        self._names: dict[str, str] = {}  # The latest stream for each node's ranks.
        source = "::".join(map(_without_secrets, parts_of(str(self.spec["source"]))))
        self.label = (
            re.sub(r"\W", "_", os.path.basename(source.rstrip("/")), flags=re.A)[:24] or "_"
        )
        # StreamNames.java starts the names of this source's streams in the same way.
        digest = hashlib.sha256(source.encode(errors="surrogateescape") + b"\0").hexdigest()
        self._prefix = f"{self.label}@{digest[:6]}"

    def __call__(self, node_ranks: str) -> str:
        """Return the name of a fitting stream, for those ranks of a job on several nodes."""
        # A loader stays with its stream, whatever has become of the source.
        name = self._names.get(node_ranks)
        if self._first is None or name is None or not socket_folder.is_running(name):
            name = self._names[node_ranks] = self._find_or_start(node_ranks)
        return name

    def _find_or_start(self, node_ranks: str) -> str:
        ranks = {"ranks": node_ranks, "locality": self._locality} if node_ranks else {}
        endpoints = "\n".join(f"{name}={value or ''}" for name, value in self._endpoints.items())
        request = json.dumps({**self.spec, **ranks, "endpoints": endpoints}).encode()
        others: dict[str, list[replies.Difference] | None] = {}
        if name := self._find(request, others):
            return name
        with socket_folder.start_lock(self._prefix):
            if name := self._find(request, others):
                return name
            command = ["serve", "--spec-from-input", "-"]
            name = launcher.start(command, request, self._server_variables())
        if self._first is None:
            self._warn_of_differences([found for found in others.values() if found])
        return name

    def _server_variables(self) -> dict[str, str]:
        """A server that takes a dead one's place must read from the same endpoints."""
        variables = {**launcher.environment(self.token), **self._endpoints}
        return {name: value for name, value in variables.items() if value is not None}

    def _find(
        self, request: bytes, others: dict[str, list[replies.Difference] | None]
    ) -> str | None:
        for name in socket_folder.with_label(self.label):
            if name.startswith(self._prefix) and name not in others:
                try:
                    others[name] = queries.differences(name, request)
                except Error:
                    others[name] = None  # It is frozen or going away.
                if others[name] == []:
                    return name
        return None

    def _warn_of_differences(self, others: list[list[replies.Difference]]) -> None:
        if not others:
            return
        nearest = min(others, key=len)
        if any(each.name == "dtype" for each in nearest):  # The recipe's text would repeat it.
            nearest = [each for each in nearest if each.name != "recipe"]
        nearest.sort(key=lambda each: each.name == "recipe")  # It is the longest.
        shown = "; ".join(
            f"{name}: {there} there, {here} here"
            for name, there, here in nearest[:_DIFFERENCES_SHOWN]
        )
        warnings.warn(
            f'this job does not share the running stream of "{self.label}" ({shown})',
            stacklevel=users_frame(),
        )

    def adapt(self, welcome: replies.Welcome) -> int:
        """Refuse a later server with other samples than the first, or another way to make them."""
        first = self._first = self._first or welcome
        changes = [
            f"the file of its {name}"
            for name in _FROM_FILES
            if first.settings.get(name) != welcome.settings.get(name)
        ]
        had, has = (each.epoch_info.identity.partition(_FIXED)[0] for each in (first, welcome))
        if had != has:
            changes.append(f"its source (it had {had}, and has come back with {has})")
        if changes:
            raise Error(
                f'the stream of "{self.label}" had to start again, and {changes[0]} has changed '
                "since this loader was made. Put it back, or make a new loader"
            )
        return self._batch_size


def parts_of(source: str) -> list[str]:
    """The brackets of an IPv6 address may hold the separator."""
    return re.split(r"::(?![0-9a-fA-F:]*\])", source)


def _as_utf8(value: object) -> object:
    """In an ASCII locale, Python spells each byte of an accent in a path as a surrogate."""
    if not isinstance(value, str):
        return value
    return value.encode(errors="surrogateescape").decode(errors="surrogateescape")


def _without_secrets(part: str) -> str:
    is_web = re.match(r"https?://", part, re.IGNORECASE)
    return re.sub(r"//[^/]*@", "//", part.partition("?")[0], count=1) if is_web else part
