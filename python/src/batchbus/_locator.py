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

from batchbus import _directory, _inquiry, _launcher, _wire
from batchbus._errors import Error, users_frame

# What a file says. A server that takes a dead one's place reads that file again.
_FROM_FILES = ("recipe", "model", "weights")
_DIFFERENCES_SHOWN = 3


class Locator:
    def __init__(
        self, spec: Mapping[str, object], token: str | None, locality: bool, batch_size: int
    ) -> None:
        self.spec = spec
        self.token = token
        self._locality = locality
        self._batch_size = batch_size
        self._first_settings: Mapping[str, str] | None = None
        source = "::".join(map(_without_secrets, parts_of(str(spec["source"]))))
        self.label = re.sub(r"\W", "_", os.path.basename(source.rstrip("/")), flags=re.A)[:24] or "_"
        self._prefix = f"{self.label}@{hashlib.sha256(os.fsencode(source)).hexdigest()[:6]}"

    def __call__(self, part: str) -> str:
        """Return the name of a fitting stream, for those ranks of a job on several nodes."""
        ranks = {"ranks": part, "locality": self._locality} if part else {}
        request = json.dumps({**self.spec, **ranks}).encode()
        others: dict[str, list[_wire.Difference] | None] = {}
        if name := self._find(request, others):
            return name
        with _directory.turn_to_start(self._prefix):
            if name := self._find(request, others):
                return name
            command = ["serve", "--spec-from-input", f"--name-prefix={self._prefix}", "-"]
            name = _launcher.persist(lambda: _launcher.start(command, request, self.token))
        if self._first_settings is None:
            self._tell_of([found for found in others.values() if found])
        return name

    def _find(self, request: bytes, others: dict[str, list[_wire.Difference] | None]) -> str | None:
        for name in _directory.with_label(self.label):
            if name.startswith(self._prefix) and name not in others:
                try:
                    others[name] = _inquiry.differences(name, request)
                except Error:
                    others[name] = None  # It is frozen or going away.
                if others[name] == []:
                    return name
        return None

    def _tell_of(self, others: list[list[_wire.Difference]]) -> None:
        if others:
            nearest = min(others, key=len)
            # A recipe's text is long, and its size and type say more if they differ too.
            nearest = sorted(nearest, key=lambda each: each.name == "recipe")[:_DIFFERENCES_SHOWN]
            shown = "; ".join(f"{name}: {there} there, {here} here" for name, there, here in nearest)
            warnings.warn(
                f'this job does not share the running stream of "{self.label}" ({shown})',
                stacklevel=users_frame(),
            )

    def adapt(self, welcome: _wire.Welcome) -> int:
        """Refuse a later server that prepares the samples in another way than the first."""
        first = self._first_settings = self._first_settings or welcome.settings
        for name in _FROM_FILES:
            if first.get(name) != welcome.settings.get(name):
                raise Error(
                    f'the stream of "{self.label}" had to start again, and the file of its {name} '
                    "has changed since this loader was made. Put it back, or make a new loader"
                )
        return self._batch_size


def parts_of(source: str) -> list[str]:
    """The brackets of an IPv6 address may hold the separator."""
    return re.split(r"::(?![0-9a-fA-F:]*\])", source)


def _without_secrets(part: str) -> str:
    is_web = re.match(r"https?://", part, re.IGNORECASE)
    return re.sub(r"//[^/]*@", "//", part.partition("?")[0], count=1) if is_web else part
