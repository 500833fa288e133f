"""Finds the running stream that serves what load() was asked for, or starts it.

Only Java knows the options' defaults and the source's version, so the running servers of the
source are asked, and a new stream names itself. A server takes a further recipe if it can.
"""

import contextlib
import hashlib
import json
import os
import re
import warnings
from collections.abc import Callable, Mapping
from typing import NamedTuple

from batchbus._client import attachment
from batchbus._errors import Error, users_frame
from batchbus._launch import launcher
from batchbus._os import socket_folder
from batchbus._protocol import queries, replies

# What a file says. A server that takes a dead one's place reads that file again.
_FROM_FILES = ("recipe", "model", "weights")
_OF_RECIPE = ("recipe", "recipe-json", "size")
_DIFFERENCES_SHOWN = 3
# They decide which server a remote name means. Endpoints.java has the same list.
_ENDPOINTS = (
    "HF_ENDPOINT",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_PROFILE",
    "AWS_DEFAULT_PROFILE",
    "AWS_CONFIG_FILE",
)


class _Other(NamedTuple):
    pid: int
    differences: list[replies.Difference]


class StreamFinder:
    def __init__(
        self, spec: Mapping[str, object], token: str | None, locality: bool, batch_size: int
    ) -> None:
        self.spec = {key: _as_utf8(value) for key, value in spec.items()}
        self.token = token
        # A seeded job's own loaders of two recipes would change each other's order between runs.
        self.keeps_apart = False
        # A stream must start within this, so that it finds the host of its Python steps.
        self.running_steps: Callable[[], contextlib.AbstractContextManager[object]]
        self.running_steps = contextlib.nullcontext
        variables = launcher.environment(None)
        self._endpoints = {name: variables.get(name) for name in _ENDPOINTS}
        self._locality = locality
        self._batch_size = batch_size
        self._beside: str | None = None  # The stream of the recipe that this one replaces.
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
            with self.running_steps():
                name = self._names[node_ranks] = self._find_or_start(node_ranks)
        return name

    def _find_or_start(self, node_ranks: str) -> str:
        ranks = {"ranks": node_ranks, "locality": self._locality} if node_ranks else {}
        endpoints = "\n".join(f"{name}={value or ''}" for name, value in self._endpoints.items())
        spec = {**self.spec, **ranks, "endpoints": endpoints}
        if name := self._add_beside(spec):
            return name
        request = json.dumps(spec).encode()
        others: dict[str, _Other | None] = {}
        if name := self._find(request, others):
            return name
        with socket_folder.start_lock(self._prefix):
            if name := self._find(request, others) or self._add(request, others):
                return name
            command = ["serve", "--spec-from-input", "-"]
            name = launcher.start(command, request, self._server_variables())
        if self._first is None and self._beside is None:
            self._warn_of_differences([other.differences for other in others.values() if other])
        return name

    def _server_variables(self) -> dict[str, str]:
        """A server that takes a dead one's place must read from the same endpoints."""
        variables = {**launcher.environment(self.token), **self._endpoints}
        return {name: value for name, value in variables.items() if value is not None}

    def _find(self, request: bytes, others: dict[str, _Other | None]) -> str | None:
        for name in socket_folder.with_label(self.label):
            if name.startswith(self._prefix) and name not in others:
                try:
                    answer, pid = queries.compare(name, request)
                except Error:
                    others[name] = None  # It is frozen or going away.
                    continue
                if not answer.differences:
                    return name
                others[name] = _Other(pid, answer.differences)
        return None

    def _add(self, request: bytes, others: dict[str, _Other | None]) -> str | None:
        """Have a server of the same source with another recipe serve this one too."""
        asked = attachment.server_pids() if self.keeps_apart else set()
        for name, other in others.items():
            if other is not None and other.pid not in asked:
                asked.add(other.pid)
                with contextlib.suppress(Error):
                    if added := queries.compare(name, request, adds=True)[0].added:
                        return added
        return None

    def _add_beside(self, spec: Mapping[str, object]) -> str | None:
        if self._beside is None or self._first is not None:
            return None
        request = json.dumps({**spec, "same-listing": True}).encode()
        for name in *self._names.values(), self._beside:
            with contextlib.suppress(Error):
                answer = queries.compare(name, request, adds=True)[0]
                return answer.added if answer.differences else name
        return None

    def with_recipe(self, options: Mapping[str, object], beside: str) -> "StreamFinder":
        """Return one for the same source in the same order, with those options of a recipe."""
        assert self._first is not None
        spec = {key: value for key, value in self.spec.items() if key not in _OF_RECIPE}
        spec |= {**options, "shuffle": self._first.epoch_info.shuffled}
        finder = StreamFinder(spec, self.token, self._locality, self._batch_size)
        finder._endpoints, finder._beside = self._endpoints, beside
        return finder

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
        had, has = first.epoch_info.data, welcome.epoch_info.data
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
