"""Runs recipes. One stream checks many steps, each as a field."""

import json

import numpy as np

import batchbus
from processes import cli


def step(name, **options):
    return {"step": name, **options}


def epoch(source, recipe, *more, **options):
    """Return each field of one epoch, in the source's order."""
    names = (*recipe, *more)
    options = {"seed": 1, "shuffle": False, "framework": "numpy", **options}
    with batchbus.load(source, recipe, 64, fields=names, **options) as loader:
        columns = zip(*loader, strict=True)
        return {name: np.concatenate(column) for name, column in zip(names, columns, strict=True)}


def fields_from(medium, **chains):
    return {name: {"from": medium, "steps": steps} for name, steps in chains.items()}


def only_stream():
    (stream,) = json.loads(cli("ls", "--json").stdout)
    return stream


def link_copies(first, count):
    for number in range(1, count):
        first.with_stem(str(number)).symlink_to(first)
    return first.parent
