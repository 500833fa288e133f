"""Runs a server in a control group of its own, where the kernel kills it past a memory limit."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

import batchbus
from trial import serving

MIB = 1 << 20


@dataclass(frozen=True)
class CappedServer:
    pid: int

    def consumer(self, batch_size: int = 64, **options: Any) -> batchbus.Consumer:
        return batchbus.Consumer("bench", batch_size, framework="numpy", timeout=300, **options)

    def peak_bytes(self) -> int:
        """Return the most that it has had resident. That counts its pool, but no cached files."""
        return self._status("VmHWM")

    def resident_bytes(self) -> int:
        return self._status("VmRSS")

    def cpu_seconds(self) -> float:
        return float(sum(psutil.Process(self.pid).cpu_times()[:2]))

    def _status(self, key: str) -> int:
        facts = Path(f"/proc/{self.pid}/status").read_text()
        return 1024 * int(facts.partition(f"{key}:")[2].split()[0])


@contextlib.contextmanager
def capped(source: object, cap_bytes: int, *options: object) -> Iterator[CappedServer]:
    """Serve that source with empty caches. If the server dies, its consumers raise."""
    with tempfile.TemporaryDirectory() as scratch, _limited(cap_bytes) as prefix:
        os.environ["BATCHBUS_DIR"] = scratch
        with serving(source, scratch, f"--cache-dir={scratch}", *options, prefix=prefix) as server:
            yield CappedServer(server.pid)


@contextlib.contextmanager
def _limited(cap_bytes: int) -> Iterator[list[object]]:
    """Yield the words that run a command under that limit, in the same process."""
    own = re.search(r"^\d+:memory:/(.*)$", Path("/proc/self/cgroup").read_text(), re.MULTILINE)
    if not own:  # Version 2 of control groups, where systemd makes them.
        limits = [f"--property=MemoryMax={cap_bytes}", "--property=MemorySwapMax=0"]
        yield ["systemd-run", "--user", "--scope", "--quiet", *limits]
        return
    group = Path(tempfile.mkdtemp(prefix="batchbus-", dir=Path("/sys/fs/cgroup/memory", own[1])))
    try:
        (group / "memory.limit_in_bytes").write_text(str(cap_bytes))
        (group / "memory.swappiness").write_text("0")
        yield ["sh", "-c", 'echo $$ >"$0" && exec "$@"', group / "cgroup.procs"]
    finally:
        group.rmdir()
