"""Finds the data-parallel job that this process is a rank of."""

import itertools
import os
import sys

from batchbus._errors import Error, OptionError
from batchbus._protocol.requests import Group

ALONE = Group("", 0, 1)

_AGREEMENTS = itertools.count()


def rank_and_size(is_final: bool = True) -> tuple[int, int]:
    """Return the rank and the world size, by torch.distributed or else by the launcher.

    Lightning's first rank starts the others, so only they have variables before it fits. Those
    lack RANK, and count only once a batch is asked for: till then, all ranks have one len().
    """
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    rank, size = _number("RANK", -1), _number("WORLD_SIZE", 1)
    if rank < 0 and _is_a_slurm_task():
        rank, size = _number("SLURM_PROCID", -1), _slurm_tasks()
    elif rank < 0 and is_final:
        rank = _number("LOCAL_RANK", -1)
    return (0, 1) if size < 2 or rank < 0 else (rank, size)


def _is_a_slurm_task() -> bool:
    """A batch script and an interactive shell have SLURM_PROCID too, but are alone."""
    variables = os.environ
    is_in_a_step = "SLURM_STEP_ID" in variables or "SLURM_JOB_ID" not in variables
    return is_in_a_step and "SLURM_PTY_PORT" not in variables and _slurm_tasks() > 1


def _slurm_tasks() -> int:
    return _number("SLURM_STEP_NUM_TASKS", _number("SLURM_NTASKS", 0))


def detect(is_final: bool) -> Group:
    rank, size = rank_and_size(is_final)
    if size == 1:
        return ALONE
    local_size, local_rank = _size_and_rank_on_node(rank, size)
    if local_size == size:
        return Group(job_name(), rank, size)
    first = rank - local_rank
    if not (0 <= local_rank < local_size and 0 <= first <= size - local_size):
        raise OptionError(
            f"rank {rank} of {size} cannot be number {local_rank} of {local_size} on its node. "
            "Set LOCAL_RANK and LOCAL_WORLD_SIZE, and give each node neighbouring ranks"
        )
    return Group(job_name(), local_rank, local_size, f"{first}-{first + local_size - 1}/{size}")


def _size_and_rank_on_node(rank: int, size: int) -> tuple[int, int]:
    nodes = _number("SLURM_NNODES", 1) if _slurm_tasks() == size else 1
    local_size = _number(
        "LOCAL_WORLD_SIZE", size if size % max(1, nodes) else size // max(1, nodes)
    )
    return local_size, _number("LOCAL_RANK", _number("SLURM_LOCALID", rank % max(1, local_size)))


def job_name() -> str:
    """No two jobs can have one address. Ranks without one were started by one parent."""
    host, port = os.environ.get("MASTER_ADDR", "")[:100], os.environ.get("MASTER_PORT")
    restarts = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    if not port and "SLURM_STEP_ID" in os.environ:
        return f"SLURM step {os.environ.get('SLURM_JOB_ID')}.{os.environ['SLURM_STEP_ID']}"
    return f"{host}:{port}, start {restarts}" if port else f"children of {os.getppid()}"


class Agreement:
    """Compares a loader with that of the first rank to get there. Nobody waits for another."""

    def __init__(self) -> None:
        self._key = f"batchbus/{job_name().rpartition(' ')[2]}/{next(_AGREEMENTS)}"
        self._checks = itertools.count()

    def require(self, summary: str, remedy: str) -> None:
        torch = sys.modules.get("torch.distributed")
        if torch is None or not torch.is_available() or not torch.is_initialized():
            return
        store, key = (
            torch.distributed_c10d._get_default_store(),
            f"{self._key}/{next(self._checks)}",
        )
        if (first := store.compare_set(key, "", summary).decode()) != summary:
            raise Error(
                f"the nodes of this job disagree: this rank has {summary}, and another {first}. "
                f"{remedy}"
            )


def _number(variable: str, default: int) -> int:
    value = os.environ.get(variable, "").strip()
    if value and not value.lstrip("-").isdecimal():
        raise OptionError(f"{variable} is {value!r}. Make it a number, or pass distributed=False")
    return int(value) if value else default
