"""Runs a function in a forked process, where the user's lambdas need no pickling."""

import contextlib
import gc
import json
import multiprocessing
import os
import select
import signal
import stat
import sys
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

from batchbus._errors import Error, OptionError

Answer = Callable[[Any], None]

_RANK_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE")


def ask_child(
    work: Callable[[Answer], None], detached: bool, timeout_s: float | None = None
) -> Any:
    """Return what the work answers, as JSON carries it; None if it is silent or too slow.

    A detached child has no parent, terminal or session in common with this process, and works on
    after its answer. Any other is ended.
    """
    reading, writing = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About threads, as for a DataLoader's workers.
        child = os.fork()
    if not child:
        _be_child(work, writing, detached)
    os.close(writing)
    try:
        with open(reading, "rb") as pipe:
            poller = select.poll()
            poller.register(pipe, select.POLLIN)
            line = pipe.readline() if poller.poll(timeout_s and timeout_s * 1000) else b""
    finally:
        with contextlib.suppress(ProcessLookupError, ChildProcessError):
            if not detached:
                os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    kind, value = json.loads(line) if line else ("answer", None)
    if kind != "answer":
        raise (OptionError if kind == "option" else Error)(value)
    return value


def _be_child(work: Callable[[Answer], None], pipe: int, detached: bool) -> NoReturn:
    def tell(kind: str, value: Any) -> None:
        with contextlib.suppress(OSError), open(pipe, "w", closefd=False) as file:
            print(json.dumps([kind, value]), file=file)

    try:
        if detached:
            os.setsid()
            if os.fork():
                os._exit(0)
        _forget_parent(pipe)
        work(lambda value: tell("answer", value))
    except Exception as error:
        text = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        tell("option" if isinstance(error, OptionError) else "error", text)
    finally:
        os._exit(0)  # The parent's exit handlers and finalizers are not ours to run.


def _forget_parent(pipe: int) -> None:
    gc.freeze()
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    _drop_descriptors(pipe)
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    # A daemon could start no workers, and the parent deletes its temporary folder when it ends.
    process: Any = multiprocessing.current_process()
    process._config["daemon"] = False
    process._config.pop("tempdir", None)
    # A dataset that divides itself between the ranks must give everything here.
    for variable in _RANK_VARIABLES:
        os.environ.pop(variable, None)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # The parent's thread pool did not come along.
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            torch.distributed.GroupMember.WORLD = None


def _drop_descriptors(keep: int) -> None:
    """Files stay open for the dataset. A pipe, socket or device would keep somebody waiting."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in {0, 1, 2, *map(int, os.listdir("/proc/self/fd"))} - {keep, nothing}:
        with contextlib.suppress(OSError):
            mode = 0 if number <= 2 else os.fstat(number).st_mode
            if number > 2 and os.readlink(f"/proc/self/fd/{number}").endswith("random"):
                continue
            if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISBLK(mode)):
                os.dup2(nothing, number, inheritable=number <= 2)
