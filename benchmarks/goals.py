"""Figures, their goals, and how both are printed."""

import importlib.metadata
import os
import re
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple


class Result(NamedTuple):
    title: str
    values: Sequence[float]
    least: float | None = None
    most: float | None = None
    is_published: bool = True  # False for what only a developer acts on.

    @property
    def holds(self) -> bool:
        most = float("inf") if self.most is None else self.most
        return (self.least or 0) <= statistics.median(self.values) <= most

    @property
    def goal(self) -> str:
        limits = {"at least": self.least, "at most": self.most}
        words = [f"{kind} {limit}" for kind, limit in limits.items() if limit is not None]
        return (", ".join(words) or "none") + ("" if self.holds else ": MISSED")


def spread(values: Sequence[float], digits: int) -> str:
    low, middle, high = min(values), statistics.median(values), max(values)
    extent = f" ({low:,.{digits}f} to {high:,.{digits}f})" if len(values) > 1 else ""
    return f"{middle:,.{digits}f}{extent}"


def report(results: Iterable[Result], digits: int = 3) -> bool:
    """Print a Markdown table, and return whether every goal holds."""
    print("| Figure | Measured | Goal |\n| --- | --- | --- |")
    verdicts = []
    for result in results:
        print(f"| {result.title} | {spread(result.values, digits)} | {result.goal} |", flush=True)
        verdicts.append(result.holds)
    print()
    return all(verdicts)


def machine(packages: Sequence[str] = ()) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    java = re.findall(r'JAVA_VERSION="(.*)"', Path(os.environ["JAVA_HOME"], "release").read_text())
    known = {each.name.lower(): each.version for each in importlib.metadata.distributions()}
    names = ("torch", "torchvision", "pillow", *packages)
    versions = [f"Java {java[0]}", *(f"{name} {known[name]}" for name in names if name in known)]
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {models[0] if models else os.uname().machine}; {', '.join(versions)}"
