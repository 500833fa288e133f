"""Finds the data-parallel job that this process is a rank of."""

import os
import sys

from batchbus._errors import OptionError
from batchbus._wire import Group

ALONE = Group("", 0, 1)


def detect() -> Group:
    """Ask torch.distributed, and before it is set up, the variables of torchrun and Lightning."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        rank, size = distributed.get_rank(), distributed.get_world_size()
    else:
        rank, size = _number("RANK", _number("LOCAL_RANK", -1)), _number("WORLD_SIZE", 1)
    if size < 2 or rank < 0:
        return ALONE
    if _number("LOCAL_WORLD_SIZE", size) != size:
        raise OptionError(
            f"this job has {size} ranks on several machines, and a group must be on one. Give each "
            "machine its own part of the data, and pass group=, rank= and world_size= for its ranks"
        )
    return Group(job_name(), rank, size)


def job_name() -> str:
    """No two jobs on a machine can have one port. Ranks without one were started by one parent."""
    port = os.environ.get("MASTER_PORT")
    restarts = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    return f"port {port}, start {restarts}" if port else f"children of {os.getppid()}"


def _number(variable: str, default: int) -> int:
    value = os.environ.get(variable, "").strip()
    if value and not value.lstrip("-").isdecimal():
        raise OptionError(f"{variable} is {value!r}. Make it a number, or pass distributed=False")
    return int(value) if value else default
