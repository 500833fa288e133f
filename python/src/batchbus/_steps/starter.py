"""Names a recipe's Python steps by their identity, and sees to it that their host runs."""

import collections
import contextlib
import importlib
import secrets
import socket
import warnings
from collections.abc import Sequence

from batchbus._errors import Error, OptionError, users_frame
from batchbus._identity import report, walker
from batchbus._identity.report import Identity
from batchbus._os import socket_folder
from batchbus._produce import forking, opened_files
from batchbus._steps import channel, groups, host
from batchbus._steps.call import StepCall
from batchbus._steps.groups import StepGroup

_Inspection = tuple[Identity, list[list[StepGroup]]]

_ATTEMPTS = 4
_ANSWER_TIMEOUT_S = 30

_announced: set[str] = set()
_private_recipes = collections.Counter[str]()


class HostStarter:
    """`group` names the job, if it has several ranks. They share even steps that are in doubt."""

    def __init__(self, calls: Sequence[StepCall], group: str, may_draw: bool) -> None:
        self._calls = calls
        self._may_draw = may_draw
        for call in calls:
            _import(call)
        identity, found = _inspect(calls)
        self._fresh: _Inspection | None = identity, found  # Until the steps may have changed.
        self._digest = report.digest(identity.parts)
        self._doubt = _doubt(identity)
        # For each call, what the server compares with the first steps of other recipes.
        self.groups = [
            [each.digest for each in own if each.digest and not self._doubt] for own in found
        ]
        parts = {"steps": self._digest}
        if self._doubt:
            _private_recipes[self._digest] += 1
            parts |= {"job": group or secrets.token_hex(), "": str(_private_recipes[self._digest])}
        while True:
            self.name = report.digest(parts)[: groups.DIGITS]
            changed = opened_files.changed(host.opened_path(self.name))
            if not changed or not socket_folder.is_listening(self.name, host.SUFFIX):
                break
            parts = {"host": self.name} | changed

    def running(self) -> socket.socket:
        """Return a connection that keeps the host alive, for a server that is about to start."""
        fresh, self._fresh = self._fresh, None
        self._announce()
        return self._hold() or self._start(fresh)

    def _hold(self) -> socket.socket | None:
        connection = socket_folder.try_connect(self.name, host.SUFFIX)
        if connection is None:
            return None
        connection.settimeout(_ANSWER_TIMEOUT_S)
        with contextlib.suppress(OSError):
            connection.sendall(channel.HOLD, socket.MSG_NOSIGNAL)
            if connection.recv(1):
                return connection
        connection.close()  # It was just ending.
        return None

    def _start(self, fresh: _Inspection | None) -> socket.socket:
        identity, found = fresh or _inspect(self._calls)
        if not self._doubt and report.digest(identity.parts) != self._digest:
            raise Error(
                "the recipe's Python steps had to start again, and they, or what they read, have "
                "changed since this loader was made. Make a new loader"
            )
        with socket_folder.start_lock(self.name):
            for _ in range(_ATTEMPTS):
                if connection := self._hold():
                    return connection
                forking.detach(
                    lambda ready: host.run(self.name, self._calls, identity, found, ready)
                )
        raise Error("the process for the recipe's Python steps ends as it starts. Check the memory")

    def _announce(self) -> None:
        steps = "; ".join(f"{', '.join(call.names)} (in {call.field})" for call in self._calls)
        notices = [f"these steps of the recipe run in Python: {steps}"]
        if self._may_draw:
            notices[0] += ". They count as random, so pass shuffle=False for the source's order"
        if self._doubt:
            notices.append(f"this recipe gets a stream of its own, since {self._doubt}")
        for notice in notices:
            if notice not in _announced:
                _announced.add(notice)
                warnings.warn(notice, stacklevel=users_frame())


def _import(call: StepCall) -> None:
    try:
        importlib.import_module(call.form.module)
    except ImportError as error:
        raise OptionError(
            f"the recipe's {call.names[0]} takes {call.form.value}, "
            f"and {error.name} is not installed. Install it"
        ) from None


def _inspect(calls: Sequence[StepCall]) -> _Inspection:
    try:
        identity = groups.identify_fields({call.field: call.steps for call in calls})
        found = [groups.cut(call.steps[: call.tail], call.form.name) for call in calls]
        if not groups.are_apart([call.steps[: call.tail] for call in calls]):
            found = [[each._replace(digest="") for each in own] for own in found]
    except walker.WalkTimeout:
        found = [[StepGroup(range(call.tail), "", [])] for call in calls]
        identity = Identity()
        identity.doubts.append(f"its steps take over {walker.TIMEOUT_S} s to compare")
    except walker.TensorOnGpu as path:
        raise OptionError(
            f"the recipe's {path} is on the GPU, which a forked process cannot use. "
            "Apply that step to each batch with batch_transform"
        ) from None
    identity.put("the calls", ascii([call._replace(steps=[]) for call in calls]))
    identity.put("the groups", ascii([[each.places for each in own] for own in found]))
    return identity, found


def _doubt(identity: Identity) -> str | None:
    counters = [f"{name} changes as samples are read" for name in identity.counters]
    return next(iter(identity.doubts + counters), None)
