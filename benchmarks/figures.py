"""Measures Batchbus and its peers against the goals, and writes the performance page."""

import argparse
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import comparing
import first_batch
import goals
import identifying
import many_recipes
import memory
import pacing
import python_step
import selecting
import sharing
import standard
import storing
import timm_recipe
import trial
import workloads
from folders import SAMPLES, find_photos, link_out
from goals import Result

_PAGE = Path(__file__).resolve().parents[1] / "docs/performance.md"
# Each part, and the decimal places of its figures.
_PARTS = {
    "standard": 2,
    "caches": 2,
    "sizes": 2,
    "peers": 2,
    "situations": 2,
    "sharing": 2,
    "start": 3,
    "identity": 2,
    "pace": 3,
    "selection": 2,
    "storage": 3,
    "memory": 2,
    "recipes": 2,
    "clips": 2,
    "steps": 2,
    "timm": 2,
    "randaugment": 3,
    "scenes": 2,
    "audio": 3,
    "speech": 2,
    "model": 3,
    "locality": 3,
}
_OF_FLAC = ("audio", "speech")
_PEERS = ("nvidia-dali-cuda130", "spdl", "grain", "webdataset", "ffcv", "tensorsocket")


def _parts(options: argparse.Namespace, scratch: Path) -> dict[str, Callable[[], Iterable[Result]]]:
    photos, repeats = find_photos(options.photos), options.repeats
    full = link_out(photos, scratch / "full")

    def peers() -> list[Result]:
        outcomes = comparing.peers(full, repeats, options.only)
        print(comparing.table(outcomes), end="")
        if options.write:
            _write("loaders", comparing.publish(outcomes, _PAGE.with_name("peers.svg")))
        return [] if options.only else [comparing.against_the_best(outcomes)]

    return {
        "standard": lambda: standard.photos(full, repeats),
        "caches": lambda: standard.caches(full, repeats),
        "sizes": lambda: standard.sizes(photos, scratch, repeats),
        "peers": peers,
        "situations": lambda: comparing.situations(full, options.flac, repeats),
        "sharing": lambda: sharing.measure(photos, full, repeats),
        "start": lambda: first_batch.measure(options.photos, 3 * repeats),
        "identity": lambda: identifying.measure(photos, scratch, repeats),
        "pace": lambda: pacing.measure(full, SAMPLES),
        "selection": lambda: selecting.measure(photos, scratch, repeats),
        "storage": lambda: storing.measure(photos, full, repeats),
        "memory": lambda: memory.measure(photos),
        "recipes": lambda: many_recipes.images(full, repeats),
        "clips": lambda: many_recipes.videos(photos, scratch, repeats),
        "steps": lambda: python_step.measure(full, repeats),
        "timm": lambda: timm_recipe.measure(full, repeats),
        "randaugment": lambda: workloads.randaugment(full, repeats),
        "audio": lambda: workloads.audio(options.flac, scratch, repeats),
        "scenes": lambda: workloads.scenes(photos, scratch, repeats),
        "speech": lambda: workloads.speech(options.flac, scratch, repeats),
        "model": lambda: workloads.frozen_model(photos, scratch, repeats),
        "locality": pacing.locality,
    }


def _publish(part: str, results: Sequence[Result], conditions: str) -> None:
    """Write the figures without their goals, and the conditions that the page's opening lacks."""
    table = "| Figure | Measured |\n| --- | --- |\n"
    for result in results:
        if result.is_published:
            table += f"| {result.title} | {goals.spread(result.values, _PARTS[part])} |\n"
    usual = re.findall(r"^\*(.*)\.\*$", _PAGE.read_text(), re.MULTILINE)[0].split("; ")
    unusual = "; ".join(each for each in conditions.split("; ") if each not in usual)
    _write(part, f"{table}\n*{unusual}.*\n" if unusual else table)


def _write(mark: str, text: str) -> None:
    """Replace what stands between that mark and the next end mark."""
    marks = re.compile(rf"(<!-- {mark} -->\n).*?(<!-- end -->)", re.DOTALL)
    _PAGE.write_text(marks.sub(lambda old: old[1] + text + old[2], _PAGE.read_text(), 1))


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument("photos", type=Path, help="JPEG photos in class folders")
    parser.add_argument("--flac", type=Path, help="a folder with FLAC files, for audio")
    parser.add_argument("--repeats", type=int, default=3, choices=range(1, 100), metavar="N")
    parser.add_argument("--part", choices=_PARTS, action="append", help="by default, all")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--only", default="", metavar="TEXT", help="the peers with this in the name"
    )
    choice.add_argument(
        "--write", action="store_true", help=f"put the results into docs/{_PAGE.name}"
    )
    options = parser.parse_args()
    if not options.flac and set(options.part or ()) & set(_OF_FLAC):
        parser.error("that part needs --flac")
    os.environ["OMP_NUM_THREADS"] = "1"
    trial.precompile()
    verdicts = []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BATCHBUS_CACHE_DIR"] = f"{scratch}/cache"
        parts = _parts(options, Path(scratch))
        for part in options.part or [
            each for each in _PARTS if options.flac or each not in _OF_FLAC
        ]:
            results = list(parts[part]())
            verdicts.append(goals.report(results, _PARTS[part]))
            is_once = part in ("pace", "memory", "locality") or options.repeats == 1
            repeats = "one run" if is_once else f"{options.repeats} repeats"
            conditions = f"{goals.machine(_PEERS if part == 'peers' else ())}; {repeats}"
            print(f"{conditions}\n", flush=True)
            if options.write:
                _publish(part, results, conditions)
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
