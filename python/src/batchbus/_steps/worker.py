"""A process that runs Python steps for one thread of the server. PythonRequest.java lays out its
shared memory."""

import math
import pickle
import random
import socket
import struct
import sys
import threading
import traceback
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchbus._identity import walker
from batchbus._produce.context import seed_generator, seed_globals
from batchbus._produce.opened_files import OpenedFileRecorder
from batchbus._produce.relay import Breakpoint, OutputRelay
from batchbus._steps import channel, groups, saving
from batchbus._steps.call import Form, StepCall
from batchbus._steps.channel import Item, Request
from batchbus._steps.groups import StepGroup
from batchbus._steps.results import NO_KEY, UnfitResult
from batchbus._steps.runner import StepRunner

_ALIGNMENT = 64
_ITEM_AT, _STEP_AT, _TABLE_AT = 0, 8, 64
_NUMBER = struct.Struct("q")
_MAX_TRACEBACK = 8000


class StepWorker:
    def __init__(
        self,
        connection: socket.socket,
        calls: Sequence[StepCall],
        step_groups: Sequence[Sequence[StepGroup]],
        opened: OpenedFileRecorder,
    ) -> None:
        self._connection = connection
        self._calls = calls
        self._groups = step_groups
        self._has_run: set[tuple[int, range]] = set()  # Groups, each with the number of its call.
        self._opened = opened
        self._requests = channel.RequestReader(connection)
        self._runners: dict[tuple[int, str], StepRunner] = {}
        self._relay = OutputRelay()
        self._sending = threading.Lock()

    def serve(self) -> None:
        """Answer requests until the server's end raises."""
        self._opened.start()
        threading.Thread(target=self._forward_output, daemon=True).start()
        while True:
            kind, text = self._answer(self._requests.read())
            self._opened.scan()
            sys.stdout.flush()  # Not under the lock: it waits while the pipe is full.
            with self._sending:
                self._send_output()  # Before the block, while its job is still reading.
                channel.send(self._connection, kind, text)

    def _forward_output(self) -> None:
        """A step that hangs, or that prints more than a pipe holds, must still be heard."""
        while True:
            self._relay.wait()
            with self._sending:
                self._send_output()

    def _send_output(self) -> None:
        for kind, text in self._relay.take():
            channel.send(self._connection, kind, text)

    def _answer(self, request: Request) -> tuple[str, str]:
        try:
            return channel.DONE, self._run(request)
        except UnfitResult as error:
            return channel.FAILED, str(error)
        except Breakpoint:
            return channel.FAILED, "it reached a breakpoint(). To debug it, call it in the job"
        except BaseException as error:
            return channel.FAILED, _describe(error)

    def _run(self, request: Request) -> str:
        key = (request.call, request.wanted)
        if key not in self._runners:
            call = self._calls[request.call]
            self._runners[key] = StepRunner(call, request.wanted, self._enter_step)
        runner = self._runners[key]
        values = (self._value(runner, request, number) for number in range(len(request.items)))
        if request.end_group is not None:
            return self._save(values, request)
        if not request.layout:
            return "\n".join(each.layout for each in runner.run_tail(next(values)))
        for number, value in enumerate(values):
            at = request.output_at + number * request.output_bytes // len(request.items)
            self._store(runner, value, request.layout, at)
        if (table := runner.table) is not None:
            bits = table.array.view(f"u{table.array.itemsize}")
            self._view(_TABLE_AT, np.uint32, bits.shape)[...] = bits
        return ""

    def _value(self, runner: StepRunner, request: Request, number: int) -> Any:
        """Return what the request's groups make of an item."""
        self._set(_ITEM_AT, number)
        item, call = request.items[number], self._calls[request.call]
        chosen = self._groups[request.call][request.first_group : request.end_group]
        while True:
            value = self._input(request.dtype, item, call.form)
            for group in chosen:
                _seed(group.places.start << 64 | item.seed, group.generators)
                value = runner.run(value, group.places)
            if not sum(self._add_generators(request.call, group) for group in chosen):
                return value

    def _add_generators(self, call: int, group: StepGroup) -> bool:
        """A step may make its generator in its first call, and then alike in every worker."""
        if (call, group.places) in self._has_run:
            return False
        self._has_run.add((call, group.places))
        try:
            found = groups.identify([self._calls[call].steps[n] for n in group.places]).generators
        except (walker.WalkTimeout, walker.TensorOnGpu):
            return False
        known = {id(generator) for generator in group.generators}
        group.generators.extend(generator for generator in found if id(generator) not in known)
        return len(group.generators) > len(known)

    def _save(self, values: Iterable[object], request: Request) -> str:
        """Return a line with the length of each, or nothing if no other recipe may have them."""
        room = self._requests.memory[request.output_at :][: request.output_bytes]
        lengths = []
        for value in values:
            saved = saving.save(value)
            if saved is None or len(saved) > len(room):
                return ""
            room[: len(saved)] = saved
            room = room[len(saved) :]
            lengths.append(str(len(saved)))
        self._opened.scan()
        # The steps may have kept what a file said, and a later job may see another file there.
        return "" if self._opened.has_seen_any else "\n".join(lengths)

    def _enter_step(self, place: int) -> None:
        self._set(_STEP_AT, place)

    def _set(self, at: int, number: int) -> None:
        _NUMBER.pack_into(self._requests.memory, at, number)

    def _view(self, at: int, dtype: Any, shape: Sequence[int]) -> NDArray[Any]:
        return np.frombuffer(self._requests.memory, dtype, math.prod(shape), at).reshape(shape)

    def _input(self, dtype: str, item: Item, form: Form) -> object:
        if dtype == "saved":
            return pickle.loads(self._requests.memory[item.input_at :][: item.shape[0]])
        if dtype not in ("text", "bytes"):
            return form.of(self._view(item.input_at, dtype, item.shape))
        if item.shape[0] < 0:
            return None
        data = bytes(self._requests.memory[item.input_at : item.input_at + item.shape[0]])
        return data.decode(errors="replace") if dtype == "text" else data

    def _store(self, runner: StepRunner, value: object, expected: str, at: int) -> None:
        levels = runner.levels_of(value)
        self._set(at, levels[1].shape[2] if levels else 0)
        at += _ALIGNMENT
        if levels is not None:
            _require_layout(levels[0], expected)
            self._view(at, np.uint8, levels[1].shape)[...] = levels[1]
            return
        made = runner.run_tail(value)
        keys = [line.partition(" ")[0] for line in expected.split("\n")]
        made.sort(key=lambda each: keys.index(each.key) if each.key in keys else len(keys))
        _require_layout("\n".join(each.layout for each in made), expected)
        for _, _, array in made:
            self._view(at, array.dtype.newbyteorder("="), array.shape)[...] = array
            at += array.nbytes + -array.nbytes % _ALIGNMENT


def _seed(seed: int, generators: list[Any]) -> None:
    seed_globals(seed)
    for generator in generators:
        seed_generator(generator, random.getrandbits(63))


def _require_layout(layout: str, expected: str) -> None:
    if layout != expected:
        raise UnfitResult(
            f"the steps gave {_shown(layout)}, and for the first sample {_shown(expected)}. "
            "Make all results alike, such as by a crop, a resize or padding"
        )


def _shown(layout: str) -> str:
    lines = (line.split() for line in layout.split("\n"))
    return ", ".join(
        f"{'' if key == NO_KEY else key + ' as '}{dtype} [{', '.join(shape)}]"
        for key, dtype, *shape in lines
    ).replace(f"{NO_KEY}.", "item ")


def _describe(error: BaseException) -> str:
    """Return the error, and then its traceback from the user's step on."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames or error.__traceback__))
    summary = traceback.format_exception_only(error)[-1].partition("\n")[0]
    return f"{summary[:500]}\n{text[-_MAX_TRACEBACK:]}"
