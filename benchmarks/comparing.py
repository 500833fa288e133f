"""Batchbus and every peer: with more and more jobs, and in other situations."""

import dataclasses
import functools
import importlib
import itertools
import multiprocessing
import os
import statistics
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import contenders
import crowd
import sounds
import storing
import workloads
from contenders import Order
from crowd import Cell, Outcome
from folders import SAMPLES
from goals import Result, spread

JOB_COUNTS = (1, 2, 4, 8)
ONE_JOB = "CPU for an image, one job: "
_CORES = len(os.sched_getaffinity(0))
_ONE_LOADER = ("Batchbus share", "tensorsocket")  # For all jobs, so it gets all cores.

Outcomes = dict[str, dict[int, Outcome]]


def cell_of(loader: str, source: Path, jobs: int, batch_size: int = 64, **more: Any) -> Cell:
    workers = _CORES if loader in _ONE_LOADER else max(1, _CORES // jobs)
    return Cell(loader, [Order(source, batch_size, workers, **more)] * jobs)


def warm(cell: Cell) -> Cell:
    """Batchbus indexes each JPEG in its first epoch. No peer is quicker in a later one."""
    return cell._replace(warm_up_samples=SAMPLES) if cell.loader == "Batchbus" else cell


def measure(cell: Cell, repeats: int) -> Outcome:
    outcome = crowd.measure(cell, repeats)
    news = f"{spread(outcome.rates, 0)} a second, {spread(outcome.cpu_ms, 2)} ms"
    news += f", {outcome.memory_mib:,.0f} MiB, first batch in {outcome.first_batch_s:.1f} s"
    print(f"{cell.loader} x {len(cell.orders)}: {news}", file=sys.stderr, flush=True)
    return outcome


def _prepare(loader: str, full: Path) -> dict[str, Any]:
    """Give a peer its form of the files, and return its options."""
    if loader == "webdataset":
        storing.pack_shards(full)
    elif loader == "FFCV":
        importlib.import_module("ffcv")
        writer = multiprocessing.get_context("fork").Process(
            target=contenders.write_ffcv, args=(full,)
        )
        writer.start()
        writer.join()
    return (
        {"class_path": contenders.djl_class_path(full.with_name("jars"))} if loader == "DJL" else {}
    )


def ratios_of(over: Sequence[float], under: Sequence[float]) -> list[float]:
    """The windows are not pairs, so return the medians' ratio, between the two extreme ones."""
    middle = statistics.median(over) / statistics.median(under)
    return [min(over) / max(under), middle, max(over) / min(under)]


def peers(full: Path, repeats: int, only: str) -> Outcomes:
    """A column at a time, so that the figures which are compared lie close together in time."""
    outcomes: Outcomes = {}
    options = functools.cache(lambda loader: _prepare(loader, full))
    failed: set[str] = set()
    loaders = [name for name in contenders.CONTENDERS if only in name]
    for jobs, loader in itertools.product(JOB_COUNTS, loaders):
        if loader in failed:
            continue
        try:
            outcome = measure(warm(cell_of(loader, full, jobs, options=options(loader))), repeats)
            outcomes.setdefault(loader, {})[jobs] = outcome
        except (ImportError, crowd.Failure) as error:
            failed.add(loader)
            print(f"{loader} does not run here with {jobs} or more jobs: {error}\n")
    return outcomes


def publish(outcomes: Outcomes, plot: Path) -> str:
    """Draw the plot and return the table, without the DataLoader, which has a part of its own."""
    shown = {loader: row for loader, row in outcomes.items() if loader != "DataLoader"}
    _plot(shown, plot)
    return table(shown)


def table(outcomes: Outcomes) -> str:
    most = JOB_COUNTS[-1]
    titles = ("Images a second", "MiB of memory", "Seconds to the first batch")
    rows = [["Loader", "CPU ms for an image, 1 job", *(f"{each}, {most} jobs" for each in titles)]]
    rows.append(["---"] * len(rows[0]))
    for loader, row in outcomes.items():
        cells = [""] * len(titles)
        if many := row.get(most):
            cells = [spread(many.rates, 0), f"{many.memory_mib:,.0f}", f"{many.first_batch_s:.1f}"]
        rows.append([loader, spread(row[1].cpu_ms, 2), *cells])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + "\n"


def against_the_best(outcomes: Outcomes) -> Result:
    others = {name: row[1].cpu_ms for name, row in outcomes.items() if "Batchbus" not in name}
    best = min(others, key=lambda name: statistics.median(others[name]))
    ratios = ratios_of(others[best], outcomes["Batchbus"][1].cpu_ms)
    return Result(f"{ONE_JOB}the best peer ({best}) / Batchbus", ratios, 1)


def _plot(outcomes: Outcomes, file: Path) -> None:
    matplotlib = importlib.import_module("matplotlib")
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure = importlib.import_module("matplotlib.figure").Figure((10, 3.8), layout="constrained")
    cost, speed = figure.subplots(1, 2)
    order = sorted(outcomes, key=lambda name: -statistics.median(outcomes[name][1].cpu_ms))
    colours = dict(zip(outcomes, ["black", *matplotlib.color_sequences["tab10"]], strict=False))
    for name in order:
        costs, row = outcomes[name][1].cpu_ms, outcomes[name]
        middle = statistics.median(costs)
        errors = [[middle - min(costs)], [max(costs) - middle]]
        cost.barh(name, middle, xerr=errors, color=colours[name], ecolor="grey")
        cost.annotate(
            f"{middle:.2f}", (max(costs), name), (3, 0), textcoords="offset points", va="center"
        )
        rates = [statistics.median(each.rates) for each in row.values()]
        speed.plot(list(row), rates, "o-", color=colours[name], label=name, markersize=3)
    cost.set(title="One job: less is better", xlabel="CPU ms for an image")
    cost.margins(x=0.16)
    speed.set(
        title="All jobs together: more is better",
        xscale="log",
        yscale="log",
        xlabel="jobs",
        ylabel="images a second",
    )
    speed.set_xticks(JOB_COUNTS, map(str, JOB_COUNTS))
    speed.tick_params("x", which="minor", bottom=False, labelbottom=False)
    speed.yaxis.set_major_formatter("{x:,.0f}")
    speed.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, reverse=True)
    figure.savefig(file, metadata={"Date": None, "Creator": None})


def situations(full: Path, flac: Path | None, repeats: int) -> Iterator[Result]:
    def compare(title: str, theirs: Cell, ours: Cell) -> Result:
        peer, own = (measure(cell, repeats).rates for cell in (theirs, ours))
        name = theirs.orders[0].options.get("route", theirs.loader)
        return Result(f"{title} ({name})", ratios_of(own, peer))

    def both(jobs: int, batch_size: int = 64, peer: str = "DataLoader v2") -> list[Cell]:
        return [cell_of(loader, full, jobs, batch_size) for loader in (peer, "Batchbus")]

    for title, is_in in {"four folds of 75%": False, "four disjoint quarters": True}.items():
        subsets = [[n for n in range(SAMPLES) if (n % 4 == part) == is_in] for part in range(4)]
        cells = [
            cell._replace(
                orders=[dataclasses.replace(cell.orders[0], subset=each) for each in subsets]
            )
            for cell in both(4)
        ]
        yield compare(f"Subsets: {title}", *cells)
    with storing.slow_store(storing.write_manifest(full)) as url:
        for jobs in (1, 4):
            ours = cell_of("Batchbus", full, jobs, url=url, options={"cache": "off"})
            yield compare(
                f"A store 30 ms away, no cache, {jobs} job{'s' * (jobs > 1)}",
                cell_of("DataLoader v2", full, jobs, url=url),
                ours,
            )
    trainings = {
        "four small CNNs": (4, ["small"]),
        "two MobileNetV3-Small": (2, ["mobilenetv3_small_100"]),
        "a RegNetX-002 and a RegNetX-004": (2, ["regnetx_002", "regnetx_004"]),
    }
    for title, (jobs, models) in trainings.items():
        yield compare(
            f"Training {title}",
            *(cell._replace(models=models) for cell in both(jobs, 16, "DataLoader")),
        )
    if flac:
        folder, recipe = workloads.sounds_and_recipe(flac, full.parent)
        theirs = cell_of("DataLoader", folder, 4, 32, options={"route": sounds.ROUTES[1]})
        ours = cell_of("Batchbus", folder, 4, 32, options={"recipe": recipe})
        yield compare(
            "Training four small CNNs on FLAC",
            theirs._replace(models=["audio"]),
            ours._replace(models=["audio"]),
        )
