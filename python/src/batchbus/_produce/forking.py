"""Runs a function in a forked process, where the user's lambdas need no pickling."""

import contextlib
import gc
import json
import multiprocessing
import os
import signal
import stat
import sys
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

from batchbus._errors import Error, OptionError, StreamClosed, StreamFailed, StreamNotFound
from batchbus._os import descriptors

NotifyReady = Callable[[], None]

# A stream that ends as it starts, because another rank has come and left, is started again.
_ERRORS: dict[str, type[Exception]] = {OptionError.__name__: OptionError} | {
    kind.__name__: StreamFailed for kind in (StreamClosed, StreamFailed, StreamNotFound)
}


def detach(work: Callable[[NotifyReady], None]) -> None:
    """Run the work in a detached process, and return once it says that it is ready, or ends.

    Its process has no parent, terminal or session in common with this one.
    """
    for stream in sys.stdout, sys.stderr:
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()  # Else the child's logs would repeat what is in the buffer.
    reading, writing = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About threads, as for a DataLoader's workers.
        child = os.fork()
    if not child:
        _run_child(work, writing)
    os.close(writing)
    try:
        with open(reading, "rb") as pipe:
            line = pipe.readline()
    finally:
        with contextlib.suppress(ChildProcessError):
            os.waitpid(child, 0)
    kind, message = json.loads(line) if line else ("", "")
    if kind:
        raise _ERRORS.get(kind, Error)(message)


def _run_child(work: Callable[[NotifyReady], None], pipe: int) -> NoReturn:
    def tell(kind: str, message: str) -> None:
        with contextlib.suppress(OSError), open(pipe, "w", closefd=False) as file:
            print(json.dumps([kind, message]), file=file)

    try:
        os.setsid()
        if os.fork():
            os._exit(0)
        _forget_parent(pipe)
        work(lambda: tell("", ""))
    except Exception as error:
        kind = type(error).__name__
        tell(kind, str(error) if isinstance(error, Error) else f"{kind}: {error}")
    finally:
        os._exit(0)  # The parent's exit handlers and finalizers are not ours to run.


def _forget_parent(pipe: int) -> None:
    gc.freeze()
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    _drop_descriptors(pipe)
    _reopen_files()
    os.register_at_fork(after_in_child=_reopen_files)
    # A daemon process cannot start workers, and the parent deletes its tempdir when it ends.
    process: Any = multiprocessing.current_process()
    process._config["daemon"] = False
    process._config.pop("tempdir", None)
    vars(multiprocessing.process)["_children"] = set()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # A fork does not inherit the thread pool.


def forget_rank() -> None:
    """Make a dataset that divides itself between the ranks give everything."""
    for variable in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"):
        os.environ.pop(variable, None)
    torch = sys.modules.get("torch")
    if torch and torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.GroupMember.WORLD = None


def _drop_descriptors(keep: int) -> None:
    """Close pipes, sockets and devices, whose other ends would wait. Keep the dataset's files."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in {0, 1, 2, *descriptors.all_open()} - {keep, nothing}:
        with contextlib.suppress(OSError):
            mode = 0 if number <= 2 else os.fstat(number).st_mode
            if number > 2 and os.readlink(f"/proc/self/fd/{number}").endswith("random"):
                continue
            if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISBLK(mode)):
                os.dup2(nothing, number, inheritable=number <= 2)


def _reopen_files() -> None:
    """A fork shares each file's offset, so one process's seek would move another's read."""
    for number in descriptors.all_open():
        with contextlib.suppress(OSError):
            flags = descriptors.flags_of(number)
            if stat.S_ISREG(os.fstat(number).st_mode) and flags & os.O_ACCMODE != os.O_WRONLY:
                flags &= os.O_ACCMODE | os.O_APPEND | os.O_DIRECT
                own = os.open(f"/proc/self/fd/{number}", flags)
                os.lseek(own, os.lseek(number, 0, os.SEEK_CUR), os.SEEK_SET)
                os.dup2(own, number, inheritable=os.get_inheritable(number))
                os.close(own)
